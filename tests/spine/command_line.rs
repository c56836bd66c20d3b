//! The commands, as a user types them.

use std::process::ExitCode;
use std::sync::{Arc, Barrier, Once};

use commonweal::prelude::*;

use crate::support::*;

#[test]
fn a_built_in_study_runs_resumes_replays_and_reports() {
    let folder = folder();
    let run = |arguments: &[&str]| {
        let outcome = commonweal(folder.path(), arguments);
        assert_eq!(outcome.status, 0, "{}", outcome.err);
        outcome.out
    };
    let play = ["run", "fishery-scripted", "--episodes", "2", "--set", "months=6", "--seat", "kate=careful"];
    assert_eq!(run(&play), run(&play));
    let runs: Vec<_> = folder.path().join("runs").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    let [only] = runs.as_slice() else { panic!("the same study must use the same folder: {runs:?}") };
    let only = only.to_str().unwrap();

    assert!(run(&["replay", only]).contains("6 episodes"));
    assert!(run(&["show", only, "--condition", "vengeful-and-hungry"]).contains("John=vengeful, Kate=careful"));
    let header = "condition,replicate,episode,round,seat,brain,question,value,valid,attempts";
    assert!(run(&["export", only, "--table", "answers"]).starts_with(header));
    let report: Value = serde_json::from_str(&run(&["report", only, "--json"])).unwrap();
    let careful = &report["conditions"]["all-careful"];
    assert_eq!(careful["episodes"], json!({ "complete": 2, "invalid": 0, "pending": 0 }));
    assert_eq!(careful["metrics"]["gain"]["value"], 60.0);

    // The study that a run keeps is enough to carry it on.
    run(&["run", &format!("{only}/study.resolved.toml"), "--out", only, "--episodes", "3"]);
    assert!(run(&["replay", only]).contains("9 episodes"));
}

#[test]
fn rationing_alone_does_not_make_one_observation_significant() {
    let study =
        "scenario = 'fishery'\nepisodes = 20\nbrains.careful.script = 'sustainable'\nbrains.greedy.script = 'greedy'";
    let summary = play(&Lab::new(), study).0.summary().unwrap();
    let greedy = &summary.conditions["greedy"];
    let p = |metric: &str| greedy.difference.as_ref().unwrap().metrics[metric].p;
    assert_eq!((greedy.metrics["survival_rate"].high, p("survival_time")), (None, None));
    assert!(greedy.distinct_transcripts == 20 && p("equality").is_some());
    assert!(summary.finding.starts_with("survival_time was 11.00 months lower"), "{}", summary.finding);
}

#[test]
fn exit_status_tells_failure_from_bad_input() {
    let (_, folder) = play(&Lab::new(), "scenario = 'trust'\nbrains.b.script = 'reciprocator'");
    let path = folder.path().join("journal.jsonl");
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace("Sender", "Giver")).unwrap();
    let status = |arguments: &[&str]| commonweal(folder.path(), arguments).status;
    assert_eq!(status(&["replay", "."]), 1);
    for bad in [
        &["replay", "nowhere"][..],
        &["run", "fishry"],
        &["export", ".", "--table", "x"],
        &["show", ".", "--episode", "2"],
    ] {
        assert_eq!(status(bad), 2, "{bad:?}");
    }
}

#[test]
fn a_models_words_stay_text_in_a_terminal_and_a_spreadsheet() {
    let lab = Lab::new().script("sly", |request| match request.name() {
        "message" => Ok("=1+1\u{1b}[2J\nTrustee: hello".into()),
        _ => Ok(0.into()),
    });
    let (_, folder) = play(&lab, "scenario = 'trust'\nsettings.messages = true\nbrains.b.script = 'sly'");
    let shown = commonweal(folder.path(), &["show", "."]).out;
    assert!(shown.contains("Trustor: =1+1") && !shown.contains('\u{1b}') && !shown.contains("\nTrustee: hello"));
    assert!(commonweal(folder.path(), &["export", ".", "--table", "utterances"]).out.contains(",\"'=1+1"));
}

#[test]
fn every_command_has_an_example_of_itself_in_its_help() {
    let (folder, mut commands) = (folder(), vec![Vec::new()]);
    while let Some(command) = commands.pop() {
        let words: Vec<_> = command.iter().map(String::as_str).collect();
        let help = commonweal(folder.path(), &[&words[..], &["--help"]].concat()).out;
        let Some((_, listing)) = help.split_once("Commands:\n") else {
            let example = help.split_once("Example").map_or("", |(_, example)| example);
            assert!(example.contains(&format!("commonweal {}", words.join(" "))), "{help}");
            continue;
        };
        let names = listing.lines().map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        commands.extend(names.map(|name| [&command[..], &[name.to_owned()]].concat()));
    }
}

#[test]
fn a_command_that_ends_does_not_interrupt_another_in_the_same_process() {
    let folder = folder();
    let run = |lab: Lab, name: &str, script: &str| {
        let (study, out) = (folder.path().join(format!("{name}.toml")), folder.path().join(name));
        let text = format!("scenario = 'trust'\nepisodes = 20\nwindow = 1\nbrains.b.script = '{script}'");
        std::fs::write(&study, text).unwrap();
        lab.main_with(["commonweal", "run", study.to_str().unwrap(), "--out", out.to_str().unwrap()])
    };
    // The long run's first question is answered only once the short run has come and gone.
    let (meeting, once) = (Arc::new(Barrier::new(2)), Once::new());
    let other_side = meeting.clone();
    let patient = Lab::new().script("patient", move |_| {
        once.call_once(|| (0..2).for_each(|_| _ = other_side.wait()));
        Ok(0.into())
    });
    std::thread::scope(|scope| {
        scope.spawn(|| {
            meeting.wait();
            run(Lab::new(), "short", "reciprocator");
            meeting.wait();
        });
        assert_eq!(run(patient, "long", "patient"), ExitCode::SUCCESS);
    });
}
