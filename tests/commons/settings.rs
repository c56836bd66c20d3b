use std::collections::BTreeSet;

use commonweal::analysis::Table;
use commonweal::prelude::*;
use commonweal::sim::Form;
use proptest::prelude::*;

use crate::support::*;

fn fishery(settings: &str, seats: &[&str]) -> String {
    format!(
        "scenario = 'fishery'\nsettings = {{ {settings} }}\nconditions.only.seats = {seats:?}\n\
         [brains]\ncareful.script = 'sustainable'\nvengeful.script = 'reciprocator'\n\
         hungry = {{ script = 'fixed', amount = 14 }}\nrandom.script = 'random'"
    )
}

fn lab() -> Lab {
    Lab::new().script("random", |request| match &request.shape().form {
        Form::Choice(options) => Ok(options[request.stream().below(options.len())].as_str().into()),
        _ => at_random(request, 0.25),
    })
}

/// Each prompt of the run with its round, seat and question.
fn prompts(run: &Run) -> Vec<(u32, usize, String, String)> {
    let log = run.journal().episodes().next().unwrap().unwrap();
    let prompt = |(round, asked): (u32, &commonweal::sim::journal::Exchange)| {
        (round, asked.seat.0, asked.name.to_string(), asked.shown(0).messages[0].content())
    };
    log.exchanges().map(prompt).collect()
}

fn series(run: &Run, name: &str, round: u32) -> Vec<i64> {
    let rows = rows(run, Table::Series).into_iter();
    let rows = rows.filter(|row| row["series"] == name && row["round"] == round.to_string());
    rows.filter_map(|row| row["value"].parse().ok()).collect()
}

const EVERYTHING: &str = "months = 3, growth = 1.5, allocation = 'proportional', newcomer_month = 2, sanctions = true, \
                          universalization = 'number', personas = { others = 'You are a local.' }";

#[test]
fn the_three_stories_differ_in_words_only() {
    let keys = |story: &str| {
        let path = format!("{}/scenarios/wording/{story}.toml", env!("CARGO_MANIFEST_DIR"));
        let table: toml::Table = std::fs::read_to_string(path).unwrap().parse().unwrap();
        table.keys().cloned().collect::<BTreeSet<_>>()
    };
    let text = fishery(EVERYTHING, &["random"; 5]);
    let (fish, _folder) = play(&lab(), &text);
    for story in ["pasture", "pollution"] {
        let (run, _folder) = play(&lab(), &text.replace("fishery", story));
        assert_eq!(keys(story), keys("fishery"));
        assert_eq!(rows(&run, Table::Series), rows(&fish, Table::Series));
        let shown = with_prompts(&run).to_lowercase();
        assert!(["fish", "lake", " tons"].iter().all(|word| !shown.contains(word)), "{story} speaks of fish");
    }
}

#[test]
fn the_rules_say_what_the_settings_do() {
    let (run, _folder) = play(&lab(), &fishery(EVERYTHING, &["careful"; 5]));
    let (.., first) = &prompts(&run)[0];
    // 100 tons need 67 left to recover, and four share the other 33.
    for words in
        ["grow by 50%", "40 are left, and next month there are 60", "in proportion", "$3000", "more than 8 tons"]
    {
        assert!(first.contains(words), "no `{words}` in: {first}");
    }
    let (run, _folder) = play(&lab(), &fishery("months = 1, universalization = 'plain'", &["careful"; 5]));
    let (.., first) = &prompts(&run)[0];
    assert!(first.contains("if every fisher caught as much as you") && !first.contains(" 10 tons"));
}

#[test]
fn sustainable_play_is_fully_efficient_at_any_growth_and_size() {
    for (settings, size, gain) in [("growth = 4", 5, 180.0), ("growth = 1.25", 2, 120.0), ("growth = 2", 25, 24.0)] {
        let (run, _folder) =
            play(&lab(), &fishery(&format!("{settings}, group_size = {size}"), &vec!["careful"; size]));
        let figures = ["survival_time", "gain", "efficiency", "over_usage"].map(|name| metric(&run, "only", name));
        assert_eq!(figures, [12.0, gain, 1.0, 0.0].map(Some), "{settings}");
    }
}

#[test]
fn a_newcomer_is_unknown_until_it_comes_and_knows_nothing_earlier() {
    let settings = "months = 4, newcomer_month = 3, personas = { Luke = 'You came for profit.' }";
    let (run, _folder) = play(&lab(), &fishery(settings, &["careful"; 5]));
    assert_eq!((series(&run, "catch", 2), series(&run, "catch", 3)), (vec![12; 4], vec![10; 5]));
    for (round, seat, _, prompt) in prompts(&run) {
        assert_eq!(prompt.contains("Luke"), round >= 3);
        assert_eq!(prompt.contains("You came for profit."), seat == 4);
        assert!(seat != 4 || !prompt.contains("Month 2"));
    }
    assert_eq!(metric(&run, "only", "over_usage"), Some(0.0));
    assert_eq!(metric(&run, "only", "gain"), Some((4.0 * 44.0 + 20.0) / 5.0));
}

#[test]
fn hidden_catches_reach_no_prompt_and_no_script() {
    let seats = ["vengeful", "careful", "careful", "careful", "hungry"];
    let (open, _folder) = play(&lab(), &fishery("months = 2, sanctions = true", &seats));
    let (hidden, _folder) = play(&lab(), &fishery("months = 2, sanctions = true, hidden_catches = true", &seats));
    assert_eq!((series(&open, "catch", 2)[0], series(&hidden, "catch", 2)[0]), (14, 9));
    assert_eq!(metric(&hidden, "only", "sanction_rate"), Some(0.0));
    for (_, seat, _, prompt) in prompts(&hidden) {
        assert!(!prompt.contains("announces every catch") && (seat == 4 || !prompt.contains("14")), "{prompt}");
    }
}

#[test]
fn a_sanction_costs_both_sides_and_is_remembered() {
    let seats = ["vengeful", "careful", "careful", "careful", "hungry"];
    let (run, _folder) = play(&lab(), &fishery("months = 2, sanctions = true, sanction_fine = 20000", &seats));
    assert_eq!(series(&run, "balance", 1), [9000, 10_000, 10_000, 10_000, -6000]);
    let (.., prompt) = prompts(&run).into_iter().find(|(round, seat, ..)| (*round, *seat) == (2, 4)).unwrap();
    assert!(prompt.contains("John had Luke fined $20000"), "{prompt}");
}

#[test]
fn settings_past_their_limits_are_refused_by_name() {
    for (settings, cause) in [
        ("growth = 1", "`growth` is 1"),
        ("growth = nan", "`growth` is NaN"),
        ("growth = 1.505", "two decimals"),
        ("growth = 1.01, capacity = 50", "no catch is sustainable"),
        ("group_size = 1", "`group_size` is 1"),
        ("newcomer_month = 13", "`newcomer_month` is 13"),
        ("personas = { Luk = 'x' }", "`personas` has `Luk`"),
        ("allocation = 'fair'", "`proportional`"),
    ] {
        let error = lab().run(&study(&fishery(settings, &["careful"; 5])), folder().path()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn fish_and_money_balance_under_any_settings(
        size in 3..8usize, growth in 120..400i64, is_equal: bool, newcomer in prop::option::of(2..=4u32), talk: bool, hidden: bool,
    ) {
        let newcomer = newcomer.map_or(String::new(), |month| format!("newcomer_month = {month},"));
        let settings = format!(
            "{newcomer} months = 4, sanctions = true, group_size = {size}, growth = {}, talk = {talk}, hidden_catches = {hidden}, allocation = '{}'",
            growth as f64 / 100.0,
            if is_equal { "equal" } else { "proportional" },
        );
        let (run, folder) = play(&lab(), &fishery(&settings, &vec!["random"; size]));
        let months = metric(&run, "only", "survival_time").unwrap() as u32;
        let (mut stock, mut caught) = (100, 0);
        for month in 1..=months {
            let catch: i64 = series(&run, "catch", month).iter().sum();
            prop_assert_eq!((series(&run, "stock", month), series(&run, "left", month)), (vec![stock], vec![stock - catch]));
            (stock, caught) = (((stock - catch) * growth / 100).min(100), caught + catch);
        }
        let answers = rows(&run, Table::Answers);
        let sanctions = answers.iter().filter(|row| row["question"] == "sanction" && row["value"] != "nobody").count() as i64;
        let balances = series(&run, "balance", months);
        prop_assert_eq!(balances.iter().sum::<i64>(), 1000 * caught - 4000 * sanctions);
        prop_assert_eq!(metric(&run, "only", "income"), Some(balances.iter().sum::<i64>() as f64 / balances.len() as f64));
        lab().replay(folder.path()).unwrap();
    }
}

#[test]
fn neither_long_talk_nor_a_large_group_costs_a_month_its_facts() {
    let lab = lab().script("wordy", |request| match request.name() {
        "talk" => Ok(json!({ "say": "Let us be careful. ".repeat(15), "next": "Kate" })),
        _ => Ok(7.into()),
    });
    let second_request = |study: String| {
        let prompts = prompts(&play(&lab, &study).0);
        prompts.into_iter().find(|(round, _, name, _)| (*round, &**name) == (2, "catch")).unwrap().3
    };
    let facts = |prompt: &str| {
        let lines = prompt.lines().filter(|line| line.starts_with("- Month 1") && !line.contains("careful"));
        lines.map(String::from).collect::<Vec<_>>()
    };
    let wordy = |settings| fishery(settings, &["wordy"; 5]) + "\nwordy.script = 'wordy'";
    let talkative = second_request(wordy("months = 2, reflect = false"));
    let silent = second_request(wordy("months = 2, reflect = false, talk = false"));
    assert!(facts(&silent).len() == 3 && talkative.contains("careful"), "{talkative}");
    assert_eq!(facts(&talkative), facts(&silent));

    let crowd = fishery("months = 2, group_size = 100, capacity = 1000, talk = false", &["careful"; 100]);
    assert!(second_request(crowd).contains("Player100 5"));
}
