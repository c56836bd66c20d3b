//! Branching a finished run.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use commonweal::analysis::Table;
use commonweal::prelude::*;

use crate::support::*;

const STUDY: &str = r#"
    scenario = "fishery"
    episodes = 3
    brains.fickle.script = "fickle"
    brains.hungry = { script = "fixed", amount = 40 }
    conditions.lake.seats = ["fickle", "fickle", "fickle", "fickle", "fickle"]
"#;

type Questions = Arc<Mutex<Vec<(u32, String)>>>;

/// Like a server, `fickle` does not give the same reply twice. The rounds that it is asked about are noted.
fn lab() -> (Lab, Questions) {
    let (asked, calls) = (Arc::new(Mutex::new(Vec::new())), AtomicU64::new(0));
    let log = asked.clone();
    let lab = Lab::new().script("fickle", move |request| {
        log.lock().unwrap().push((request.round, request.name().to_owned()));
        request.cue("routine").or_else(|_| Ok((3 + calls.fetch_add(1, Ordering::SeqCst) % 7).into()))
    });
    (lab, asked)
}

#[test]
fn a_fork_keeps_the_past_and_asks_only_what_has_changed() {
    let (lab, asked) = lab();
    let ((parent, parent_folder), folder) = (play(&lab, STUDY), folder());
    asked.lock().unwrap().clear();
    let fork = lab.fork(parent_folder.path(), 5, &[("luke", "hungry")], folder.path()).unwrap();

    let early = |run| rows(run, Table::Answers).into_iter().filter(|row| row["round"].parse::<u32>().unwrap() < 5);
    assert!(early(&fork).eq(early(&parent)));
    let asked = asked.lock().unwrap();
    assert!(asked.iter().all(|(round, name)| *round > 5 || *round == 5 && name != "catch"), "{asked:?}");
    assert_eq!(metric(&parent, "lake", "survival_time"), Some(12.0));
    assert!((5.0..9.0).contains(&metric(&fork, "lake", "survival_time").unwrap()));
    Lab::new().replay(folder.path()).unwrap();
}

#[test]
fn a_fork_that_changes_nothing_is_the_same_run_and_calls_no_brain() {
    let (lab, asked) = lab();
    let ((parent, parent_folder), folder) = (play(&lab, STUDY), folder());
    asked.lock().unwrap().clear();
    let fork = lab.fork(parent_folder.path(), 2, &[("Luke", "fickle")], folder.path()).unwrap();
    let after_headings =
        |run| with_prompts(run).lines().filter(|line| !line.starts_with("seats")).collect::<Vec<_>>().join("\n");
    assert_eq!(after_headings(&fork), after_headings(&parent));
    assert!(asked.lock().unwrap().is_empty());
}

#[test]
fn a_fork_of_a_fork_keeps_both_pasts() {
    let (lab, _) = lab();
    let ((_, parent), first, second) = (play(&lab, STUDY), folder(), folder());
    lab.fork(parent.path(), 3, &[("Luke", "hungry")], first.path()).unwrap();
    let run = lab.fork(first.path(), 4, &[("Luke", "fickle")], second.path()).unwrap();
    let is_lukes_catch = |row: &Row| (&*row["episode"], &*row["seat"], &*row["question"]) == ("1", "Luke", "catch");
    let catches = rows(&run, Table::Answers).into_iter().filter(is_lukes_catch).take(4);
    assert!(catches.map(|row| row["value"] == "40").eq([false, false, true, false]));
    let condition = &run.journal().manifest().conditions[0];
    assert_eq!([2, 3, 4].map(|round| condition.brain(Seat(4), round)), ["fickle", "hungry", "fickle"]);
}

#[test]
fn a_fork_is_refused_past_the_horizon_onto_its_parent_and_after_its_study_changed() {
    let (lab, _) = lab();
    let ((_, parent), folder) = (play(&lab, STUDY), folder());
    let refusal = |round, out| lab.fork(parent.path(), round, &[("Luke", "hungry")], out).unwrap_err().to_string();
    assert!(refusal(13, folder.path()).contains("month 1 to 12, not at 13"));
    assert!(refusal(5, parent.path()).contains("this is another run"));
    let path = parent.path().join("study.resolved.toml");
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace("seed = 0", "seed = 1")).unwrap();
    assert!(refusal(5, folder.path()).contains("`seed` was 0 and is now 1"));
}

#[test]
fn a_script_sees_a_change_that_is_in_its_cues_and_not_in_its_prompt() {
    #[derive(Default, serde::Serialize, serde::Deserialize)]
    struct Whisper {}
    impl Scenario for Whisper {
        const NAME: &str = "whisper";

        fn outline(&self) -> Outline {
            Outline::new(["First", "Second"]).metric(Metric::mean("heard"))
        }

        fn start(&self, game: &mut Episode) -> Next<Self> {
            let question = || Question::number("number", 0..=9u32, "Name a number.");
            game.ask(Seat(0), question()).then(move |_: &Self, game, said| {
                game.ask(Seat(1), question().cue("echo", said)).then(|_: &Self, game, heard| {
                    game.measure("heard", heard);
                    Next::done()
                })
            })
        }
    }
    let study = "scenario = 'whisper'\nconditions.only.seats = ['one', 'echo']\n[brains]\necho.script = 'echo'
        one = { script = 'fixed', amount = 1 }\nnine = { script = 'fixed', amount = 9 }";
    let lab = Lab::new().scenario::<Whisper>();
    let ((_, parent), folder) = (play(&lab, study), folder());
    let fork = lab.fork(parent.path(), 1, &[("First", "nine")], folder.path()).unwrap();
    assert_eq!(metric(&fork, "only", "heard"), Some(9.0));
}
