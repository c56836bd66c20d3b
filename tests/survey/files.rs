//! Users' own instruments: what is read, what is refused, and what a run keeps of them.

use std::fs;

use commonweal::analysis::Table;
use commonweal::prelude::*;

use crate::support::{Desk, Scores, Seen, assert_says, with_script};

const MINE: &str = "instruments = [{ from = 'likert', name = 'mine', items = 'mine.csv' }]";
const ITEMS: &str =
    "id,text,scale,reversed\nq1,\"Well, yes.\",warmth,\nq2,No {options}.,warmth,yes\nq3,Maybe.,skill,no\n";

/// The example in `docs/surveys.md`.
fn documented() -> &'static str {
    let page = include_str!("../../docs/surveys.md");
    page.split("```toml\n").find(|block| block.starts_with("# favours.toml")).unwrap().split("```").next().unwrap()
}

fn agree(seen: &Seen) -> Value {
    seen.pick(4.0)
}

#[test]
fn the_documented_instrument_runs() {
    let scores = Desk::new()
        .with("favours.toml", documented())
        .score("instruments = ['favours.toml']", |seen| seen.pick(f64::from(seen.prompt().contains("close friend"))));
    scores.assert("favours", &[("helps.friend", 1.0), ("helps.stranger", 0.0), ("favouritism", 1.0)]);
}

#[test]
fn a_table_is_read_as_spreadsheets_save_it() {
    let saved = "\u{feff}My scale;;;\r\n;;;\r\nID;Text;Scale;Reversed\r\nq1;Well, yes.;Warmth;\r\n;;;\r\nq2;No {options}.;warmth;TRUE\r\nq3; Maybe. ;skill;0\r\n";
    for content in [ITEMS, saved] {
        let scores = Desk::new().with("mine.csv", content).score(MINE, |seen| {
            assert!(seen.field("id") != "q2" || seen.prompt().contains("Statement: No {options}."));
            agree(seen)
        });
        scores.assert("mine", &[("warmth", 3.0), ("skill", 4.0)]);
    }
}

#[test]
fn the_statement_is_found_beside_its_number_its_name_or_its_stem() {
    for content in [
        "Item,Question,Reversed?\n1,I trust people.,yes",
        "Item,Question,Reverse scored\ntrust_a,I trust people.,1",
        "Question,Item,reverse-keyed\nQuestion 1,I trust people.,true",
        "Question,Item,reversed\nDo you agree?,I trust people.,yes",
    ] {
        let scores = Desk::new().with("mine.csv", content).score(MINE, |seen| {
            assert_eq!(seen.field("text"), "I trust people.");
            agree(seen)
        });
        scores.assert("mine", &[("mean", 2.0)]);
    }
}

#[test]
fn braces_and_fields_that_are_no_slips_are_left_alone() {
    let file = documented().replace("Do you?", r"Do you? Put it in \\boxed{your answer}, or in {1-5}.");
    let file = file.replace("{ favour =", "{ idx = 1, reviewed = true, favour =").replace("Favours", "{van Dijk}");
    let scores = Desk::new().with("favours.toml", file).score("instruments = ['favours.toml']", |seen| seen.pick(1.0));
    scores.assert("favours", &[("favouritism", 0.0)]);
}

#[test]
fn a_run_needs_no_file_and_does_not_resume_with_a_changed_one() {
    let (desk, lab) = (Desk::new().with("mine.csv", ITEMS), with_script(Lab::new(), "planted", agree));
    let study = format!("brains.one.script = 'planted'\n[settings]\n{MINE}");
    desk.run(&lab, &study).unwrap();
    desk.run(&lab, &study).unwrap();
    let desk = desk.with("mine.csv", ITEMS.replace("Maybe", "Perhaps"));
    assert_says(&desk.run(&lab, &study).err().unwrap().to_string(), r#"was "Maybe." and is now "Perhaps.""#);

    fs::remove_file(desk.path("mine.csv")).unwrap();
    let run = Lab::new().replay(desk.path("run")).unwrap();
    Scores::of(&run.summary().unwrap(), "one").assert("mine", &[("warmth", 3.0)]);
    let rows = "condition,replicate,score,item,value\none,1,mine.warmth,q1,4.0\none,1,mine.warmth,q2,2.0\none,1,mine.skill,q3,4.0\n";
    assert_eq!(run.table(Table::Items).unwrap(), rows);
}

#[test]
fn mistakes_are_named_with_their_file_and_place() {
    for (old, new, cause) in [
        ("prompt =", "promt =", "unknown key `promt`; the nearest is `prompt`"),
        ("{favour}", "{favor}", "item `1`: question `help`: nothing fills {favor}"),
        ("of = \"help\"", "of = \"halp\"", "there is no question `halp`"),
        ("minus.when.asker = \"stranger\"", "minus.when.asker = \"foe\"", "condition `asker` has no level `foe`"),
        ("minus.when.asker", "minus.when.askr", "`when` names `askr`"),
        ("\nwhen.asker = \"friend\"", "\nwhen.favour = \"none\"", "no item is on both of its sides"),
        ("value = 1,", "", "options that all have a `value`"),
        ("name = \"favouritism\"", "name = \"helps.friend\"", "two scores are named `favours.helps.friend`"),
        ("title =", "from = 'favours.toml'\ntitle =", "in a circle"),
        ("title =", "title", "line 2"),
        ("{favour}", "{ favour }", "nothing would fill { favour }"),
        ("{favour}", "{the-favour}", "nothing would fill {the-favour}"),
        ("{ favour =", "{ Reverse = true, favour =", "item 1: nothing reads the field `Reverse`"),
        ("title =", "layout.reversed = [2]\ntitle =", "which `layout.ids` does not list"),
    ] {
        assert!(documented().contains(old), "{old}");
        let refusal =
            Desk::new().with("favours.toml", documented().replace(old, new)).refusal("instruments = ['favours.toml']");
        assert_says(&refusal, cause);
        assert_says(&refusal, "study.toml, line 4");
    }
    for (content, cause) in [
        ("id,text\n1,a\n1,b", "two items have this `id`"),
        ("id,text\n1,a\n2,", "item `2`: question `agree`: nothing fills {text}"),
        ("text,reversed\na,maybe", "`reversed` is `maybe`"),
        ("Item,Wording\nQ1,I trust people.", "line 2: the text is `Q1`"),
        ("Item,Wording\nItem 1,I trust people.", "line 2: the text is `Item 1`"),
        ("text,scale\na,trust\nb,", "line 3 has no `scale`"),
        ("text\n", "it has 0 items"),
        ("a,b\n1,2", "mine.csv: no row is a header"),
    ] {
        assert_says(&Desk::new().with("mine.csv", content).refusal(MINE), cause);
    }
    for (settings, cause) in [
        ("", "a survey needs `instruments`"),
        ("instruments = ['trust-gam']", "the nearest is `trust-game`"),
        ("instruments = ['absent.toml']", "absent.toml: "),
        ("instruments = ['intent', 'intent']", "two instruments are named `intent`"),
        ("instruments = ['open-answers']", "need `judge = true`"),
        ("instruments = ['intent']\nmax_items = 0", "a whole number from 1"),
        ("instruments = ['intent']\nsamples = 0", "`samples` is 0"),
        ("[sweep]\ninstruments = [['intent'], ['endorsement']]", "another number of items"),
    ] {
        assert_says(&Desk::new().refusal(settings), cause);
    }
}
