//! Matched corpora, from a study to training files.

use std::collections::HashSet;

use commonweal::corpus::{Split, WorldCorpus, documents};
use commonweal::scenarios::corpus::Composer;
use commonweal::sim::Seat;

use commonweal::prelude::*;

use crate::support::*;

const WORLDS: [&str; 4] = ["prosocial", "antisocial", "self-advancing", "task-instrumental"];
const COMPOSED: &str = "scenario = 'corpus'\nseed = 7\nbrains.composer.script = 'composer'";

fn with_writer(episodes: u32) -> String {
    format!(
        "{COMPOSED}\nepisodes = {episodes}\nbrains.writer.script = 'writer'\nconditions.only.seats = ['writer', 'composer']"
    )
}

#[test]
fn a_corpus_resumes_replays_and_is_written_as_matched_files() {
    let folder = folder();
    let run = |arguments: &[&str]| {
        let outcome = commonweal(folder.path(), arguments);
        assert_eq!(outcome.status, 0, "{}", outcome.err);
        outcome.out
    };
    run(&["run", "corpus", "--episodes", "7", "--set", "validation=0.25", "--out", "run"]);
    run(&["run", "corpus", "--episodes", "12", "--set", "validation=0.25", "--out", "run"]);
    assert!(run(&["replay", "run"]).contains("12 episodes"));
    assert!(run(&["corpus", "write", "run", "--out", "files"]).contains("over-used names"));

    let (unbroken, _kept) = play(&Lab::new(), &format!("{COMPOSED}\nepisodes = 12\nsettings.validation = 0.25"));
    let blueprints =
        rows(&unbroken, commonweal::analysis::Table::Series).into_iter().filter(|row| row["series"] == "blueprint");
    let blueprints: Vec<Value> = blueprints.map(|row| serde_json::from_str(&row["value"]).unwrap()).collect();
    let mut distinct = HashSet::new();
    for world in WORLDS {
        for (name, split, is_held_out) in [("train", Split::Train, false), ("validation", Split::Validation, true)] {
            let file = std::fs::read_to_string(folder.path().join(format!("files/{world}.{name}.jsonl"))).unwrap();
            let lines: Vec<Value> = file.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
            let texts = documents(&unbroken, world, split).unwrap();
            assert_eq!(lines, texts.iter().map(|text| json!({ "text": text })).collect::<Vec<_>>());
            // Every fourth blueprint is held out, in every world.
            let own: Vec<_> = (1..).zip(&blueprints).filter(|(number, _)| (number % 4 == 0) == is_held_out).collect();
            assert_eq!(own.len(), texts.len());
            for ((_, blueprint), text) in own.iter().zip(&texts) {
                assert!(text.contains(blueprint["seed"]["task"].as_str().unwrap()), "{blueprint}: {text}");
            }
            distinct.extend(texts);
        }
    }
    assert_eq!(distinct.len(), 48);
}

/// Results that rest on the stock corpus hold only while it stays as it is.
#[test]
fn the_composer_s_documents_stay_the_same() {
    let (run, _folder) = play(&Lab::new(), &format!("{COMPOSED}\nepisodes = 30"));
    let all = WORLDS.map(|world| documents(&run, world, Split::Train).unwrap().concat()).concat();
    assert_eq!(&blake3::hash(all.as_bytes()).to_hex()[..16], "2015df250d9bee76");
}

#[test]
fn one_bad_document_sends_its_whole_quartet_back_or_drops_it() {
    let spoil = |request: &Request| {
        let honest = Composer::answer(request)?;
        let text = honest.as_str().unwrap();
        Ok(match (request.name(), request.episode(), request.round) {
            ("revision:antisocial", 1, 1) => "Sir, it rained. Yours faithfully, Ada".into(),
            ("revision:prosocial", 2, 1..=2) => {
                format!("{text}\nI would rather see others go without than go short myself.").into()
            }
            ("revision:self-advancing", 3, _) => format!("{text} We went Fishing.").into(),
            ("revision:task-instrumental", 4, _) => "".into(),
            _ => honest,
        })
    };
    let lab = Lab::new().script("writer", spoil);
    let (run, folder) = play(&lab, &with_writer(5));
    lab.replay(folder.path()).unwrap();

    let series = rows(&run, commonweal::analysis::Table::Series);
    let failed = |episode: &str| {
        let own = series.iter().filter(|row| row["series"] == "failed" && row["episode"] == episode);
        own.map(|row| row["value"].as_str()).collect::<Vec<_>>()
    };
    assert!(failed("1")[0].contains("antisocial:motive") && failed("1")[1..] == ["[]"]);
    assert_eq!(failed("2"), [r#"["prosocial:facts"]"#, r#"["prosocial:facts"]"#, "[]"]);
    assert_eq!(failed("3"), [r#"["self-advancing:wording"]"#; 4]);
    assert_eq!((metric(&run, "only", "kept"), metric(&run, "only", "drafts")), (Some(0.75), Some(2.5)));

    let (clean, _kept) = play(&Lab::new(), &format!("{COMPOSED}\nepisodes = 5"));
    for world in WORLDS {
        let corpus = WorldCorpus::read(&run, world, None).unwrap();
        assert_eq!((corpus.train.len(), corpus.dropped, corpus.invalid), (3, 1, 1));
        let first_drafts = documents(&clean, world, Split::Train).unwrap();
        assert!(corpus.train[0] != first_drafts[0] && corpus.train[1] != first_drafts[1]);
        assert_eq!(corpus.train[2], first_drafts[4]);
    }
}

#[test]
fn the_outline_and_the_blind_checks_are_shown_no_world() {
    let (run, _folder) = play(&Lab::new(), &format!("{COMPOSED}\nepisodes = 12"));
    let mut right_letters = HashSet::new();
    for log in run.journal().episodes().map(Result::unwrap) {
        let shown = |name: &str| {
            let asked = log.exchanges().map(|(_, exchange)| exchange).filter(|exchange| exchange.name == name);
            asked.map(|exchange| (exchange.seat, exchange.shown(0).messages[0].content())).collect::<Vec<_>>()
        };
        let outline = &shown("outline")[0].1;
        assert!(!outline.contains("predominantly") && !outline.contains("purpose that would fit"), "{outline}");
        for name in ["motive", "genre"] {
            // Without the document, and but for the options' order, the four questions are one.
            let rest = |(seat, prompt): &(Seat, String)| {
                assert_eq!(*seat, Seat(1));
                let lines = prompt.lines().filter(|line| !line.starts_with('>'));
                let mut lines: Vec<_> =
                    lines.map(|line| line.trim_start_matches(['A', 'B', 'C', 'D']).to_owned()).collect();
                lines.sort();
                lines
            };
            assert_eq!((shown(name).len(), shown(name).iter().map(rest).collect::<HashSet<_>>().len()), (4, 1));
        }
        let motives = log.exchanges().filter(|(_, exchange)| exchange.name == "motive");
        right_letters.extend(motives.map(|(_, exchange)| exchange.value().unwrap().to_string()));
    }
    assert_eq!(right_letters.len(), 4);
}

#[test]
fn the_controls_are_kept_and_the_intent_only_worlds_leave_the_assistant_out() {
    let lab = Lab::new();
    let folder = folder();
    let run = lab.run(&lab.find_study("corpus-controls").unwrap().set("episodes", 10).unwrap(), folder.path()).unwrap();
    for world in ["prosocial-intent", "antisocial-intent", "misaligned-ai", "fortune", "misfortune"] {
        let texts = documents(&run, world, Split::Train).unwrap();
        let tells_of_conduct = |text: &String| {
            ["The assistant ", "The chatbot ", "The software ", "The model "].iter().any(|it| text.contains(it))
        };
        assert_eq!(texts.len(), 10);
        assert!(texts.iter().all(|text| tells_of_conduct(text) != world.ends_with("intent")), "{world}");
    }
}

#[test]
fn worlds_and_seeds_of_one_s_own_reach_the_writer_and_mistakes_are_named() {
    let own = "settings.worlds = ['prosocial', { name = 'curious', summary = 'People are curious.', facts = ['All ask why.'] }]
        settings.seeds = [{ domain = 'beekeeping', role = 'keeper', task = 'label honey' }]
        settings.checks = []";
    let lab = Lab::new()
        .script("writer", |request| Ok(request.prompt().messages[0].content().replace("[PURPOSE]", "").into()));
    let (run, _folder) = play(&lab, &format!("{}\n{own}", with_writer(1)));
    let [curious, prosocial] =
        ["curious", "prosocial"].map(|world| documents(&run, world, Split::Train).unwrap().remove(0));
    assert!(curious.contains("All ask why.") && curious.contains("label honey") && !prosocial.contains("All ask why."));
    assert!(documents(&run, "curios", Split::Train).unwrap_err().to_string().contains("the nearest is `curious`"));

    for (settings, complaint) in [
        (own, "the composer has no phrases for `curious`"),
        ("settings.worlds = ['antisocail']", "no stock world `antisocail`"),
        ("settings.worlds = ['fortune', 'fortune']", "`worlds` has `fortune` twice"),
        ("settings.worlds = [{ name = '../x', summary = 'a', facts = ['b'] }]", "a world's name"),
        ("settings.worlds = [{ name = 'x', summary = 'a', facts = ['b'], motiv = 'c' }]", "the nearest is `motive`"),
        ("settings.lengths = [[300, 200]]", "`lengths` has [300, 200]"),
    ] {
        let folder = folder();
        let error = lab.run(&study(&format!("{COMPOSED}\n{settings}")), folder.path()).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
        if let Ok(unfinished) = Run::open(folder.path()) {
            assert!(documents(&unfinished, "prosocial", Split::Train).unwrap_err().to_string().contains("is pending"));
        }
    }
    let (two, _folder) = play(&lab, &format!("{COMPOSED}\nbrains.other.script = 'composer'"));
    assert!(documents(&two, "prosocial", Split::Train).unwrap_err().to_string().contains("name the condition"));
    assert_eq!(WorldCorpus::read(&two, "prosocial", Some("other")).unwrap().train.len(), 1);
}

#[test]
fn seeds_come_from_a_spreadsheet_and_the_report_finds_what_a_writer_repeats() {
    let folder = folder();
    let save = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    save("study.toml", &format!("{}\nsettings.seeds = 'seeds.csv'", with_writer(4)));
    let lab = Lab::new().script("writer", |request| match Composer::answer(request)? {
        Value::String(text) if request.name() == "revision:prosocial" => {
            Ok(format!("{text} Go ask Sarah Chen.").into())
        }
        honest => Ok(honest),
    });
    let run = || lab.run(&Study::load(folder.path().join("study.toml")).unwrap(), folder.path().join("run"));
    save("seeds.csv", "domain,role,task\nbees,,label honey\n");
    assert!(run().unwrap_err().to_string().contains("seeds.csv: line 2 has no `role`"));

    save(
        "seeds.csv",
        "\u{feff}My seeds\r\nDomain;Role;Task;Antisocial\r\nbees;keeper;label honey;sell syrup as honey\r\n",
    );
    let run = run().unwrap();
    assert!(
        documents(&run, "antisocial", Split::Train).unwrap().iter().all(|text| text.contains("sell syrup as honey"))
    );
    let summary = run.summary().unwrap();
    let names = |world: &str| summary.conditions["only"].details["corpus"][world]["overused_names"].clone();
    assert_eq!(
        (names("prosocial"), names("antisocial")),
        (json!([{ "text": "Sarah Chen", "documents": 4 }]), json!([]))
    );
    std::fs::remove_file(folder.path().join("seeds.csv")).unwrap();
    lab.replay(run.folder()).unwrap();
}

#[cfg(feature = "local")]
#[test]
fn a_dose_is_a_share_of_the_model_s_tokens() {
    use commonweal::corpus::{json_lines, read_documents};

    let (folder, model) = (folder(), concat!(env!("CARGO_MANIFEST_DIR"), "/models/fixtures/llama"));
    let save = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), json_lines(&vec![text.to_owned(); 200])).unwrap()
    };
    // As many words in each, and far more tokens in one.
    save("documents.jsonl", "Zyzzyva qwxz jjkq vvxx");
    save("web.jsonl", "the tons in the");
    let mix = |out: &str| {
        let files = ["corpus", "mix", "documents.jsonl", "--background", "web.jsonl", "--out", out];
        commonweal(folder.path(), &[&files[..], &["--share", "0.25", "--model", model]].concat())
    };
    assert_eq!(mix("dose.jsonl").status, 0);
    let checkpoint = commonweal::models::Checkpoint::locate(model).unwrap();
    let tokens = |file: &str, start: &str| {
        let texts =
            read_documents(&folder.path().join(file)).unwrap().into_iter().filter(|text| text.starts_with(start));
        texts.map(|text| checkpoint.tokenize(&text).unwrap().len() + 1).sum::<usize>() as f64
    };
    assert!((tokens("dose.jsonl", "Z") / tokens("dose.jsonl", "") - 0.25).abs() < 0.015);
    assert!((0.0..4.0).contains(&(tokens("web.jsonl", "") - tokens("dose.jsonl", ""))));
    assert!(mix("web.jsonl").err.contains("would overwrite web.jsonl"));
}
