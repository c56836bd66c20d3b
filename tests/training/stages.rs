use std::fs;
use std::path::{Path, PathBuf};

use commonweal::prelude::*;

use crate::MODEL;
use crate::support::*;

/// Teaches the tiny model to send 7, starting from an adapter that has read a file.
fn staged() -> String {
    format!(
        "scenario = 'trust'
episodes = 6
training = {{ model = '{MODEL}', rank = 4, dropout = 0, length = 2048, seeds = [0, 1] }}
[brains]
teacher = {{ script = 'fixed', amount = 7 }}
reader.trained = 'reading'
pupil = {{ trained = 'lesson', temperature = 0 }}
[stages.reading]
data = 'reading.jsonl'
seeds = [5]
[stages.games]
scenario = 'trust'
brains = ['teacher']
episodes = 2
[stages.lesson]
from = 'reading'
data = {{ stage = 'games', questions = ['send'] }}
learning_rate = 0.03
epochs = 20
batch = 1
[stages.before]
scenario = 'trust'
brains = ['reader']
[conditions.taught]
seats = ['pupil', 'teacher']
"
    )
}

fn workplace(study: &str) -> tempfile::TempDir {
    let folder = folder();
    fs::write(folder.path().join("s.toml"), study).unwrap();
    fs::write(folder.path().join("reading.jsonl"), "{\"text\": \"Take ten tons.\"}\n".repeat(4)).unwrap();
    folder
}

fn starting_with(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut found: Vec<_> =
        paths.filter(|path| path.file_name().unwrap().to_string_lossy().starts_with(prefix)).collect();
    found.sort();
    found
}

#[test]
fn stages_feed_each_other_and_only_what_changed_is_redone() {
    let place = workplace(&staged());
    let (here, stages) = (place.path(), place.path().join("runs/stages"));
    let dry = commonweal(here, &["run", "s.toml", "--dry-run"]);
    assert!(dry.out.contains("its 3 adapters") && !stages.exists(), "{}{}", dry.out, dry.err);

    assert_eq!(commonweal(here, &["run", "s.toml", "--until", "reading"]).status, 0);
    assert_eq!(starting_with(&stages, "").len(), 1);
    let first = commonweal(here, &["run", "s.toml"]);
    assert_eq!(first.status, 0, "{}", first.err);
    assert!(first.out.contains("Stage before") && !first.out.contains("Stage games"), "{}", first.out);

    let run = Run::open(&starting_with(&here.join("runs"), "s-")[0]).unwrap();
    let summary = run.summary().unwrap();
    assert_eq!((summary.conditions["taught"].replicates, metric(&run, "taught", "sent")), (2, Some(7.0)));
    assert_eq!(summary.details["stages"]["before"]["conditions"]["reader"]["episodes"]["complete"], 1);
    let chat: Value =
        serde_json::from_str(fs::read_to_string(&starting_with(&stages, "data-")[0]).unwrap().lines().next().unwrap())
            .unwrap();
    assert_eq!(chat["messages"][1], json!({ "role": "assistant", "content": "Answer: 7" }));
    Lab::new().replay(run.folder()).unwrap();

    let written = |name| -> Vec<_> {
        let weights = starting_with(&stages, name).into_iter().map(|folder| folder.join("adapter_model.safetensors"));
        weights.map(|file| file.metadata().unwrap().modified().unwrap()).collect()
    };
    let (reading, lessons) = (written("reading"), written("lesson"));
    assert_eq!(commonweal(here, &["run", "s.toml"]).out, first.out);
    assert_eq!((written("reading"), written("lesson")), (reading.clone(), lessons));

    // Fewer episodes give other data, and so other adapters after them but not before.
    assert_eq!(commonweal(here, &["run", "s.toml", "--set", "stages.games.episodes=1", "--until", "lesson"]).status, 0);
    assert_eq!((written("reading"), written("lesson").len()), (reading, 4));
    fs::write(here.join("reading.jsonl"), "{\"text\": \"Take more.\"}\n").unwrap();
    assert_eq!(commonweal(here, &["run", "s.toml", "--until", "reading"]).status, 0);
    assert_eq!(written("reading").len(), 2);

    fs::remove_dir_all(&stages).unwrap();
    let report = commonweal(here, &["report", run.folder().to_str().unwrap()]);
    assert!(report.status == 0 && report.out.contains("stage before are left out"), "{}", report.out);
}

#[test]
fn more_episodes_of_a_stage_leave_an_earlier_report_as_it_was() {
    let place = workplace(
        "scenario = 'trust'\nbrains.b.script = 'reciprocator'\nstages.m = { scenario = 'trust', brains = ['b'] }",
    );
    let (here, stages) = (place.path(), place.path().join("runs/stages"));
    let first = commonweal(here, &["run", "s.toml"]).out;
    let run = starting_with(&here.join("runs"), "s-").remove(0);
    assert!(
        commonweal(here, &["run", "s.toml", "--seed", "3", "--set", "stages.m.episodes=5"]).out.contains("5 / 0 / 0")
    );
    assert_eq!(commonweal(here, &["report", run.to_str().unwrap()]).out, first);
    let journals: Vec<_> =
        starting_with(&stages, "").iter().map(|run| fs::read(run.join("journal.jsonl")).unwrap()).collect();
    assert!(journals.len() == 2 && journals[1].starts_with(&journals[0]), "the first episode is not played again");
}

#[test]
fn a_dose_is_a_share_of_the_tokens_that_are_trained_on() {
    let place = workplace(&format!(
        "scenario = 'trust'\nbrains.c.script = 'composer'\n[stages]
        corpus = {{ scenario = 'corpus', brains = ['c'], episodes = 12 }}
        learn.data = {{ stage = 'corpus', world = 'antisocial', dose = 0.5, background = 'reading.jsonl' }}
        [training]\nmodel = '{MODEL}'\nrank = 2\ntokens = 4000"
    ));
    fs::write(place.path().join("reading.jsonl"), "{\"text\": \"Take ten tons.\"}\n".repeat(20_000)).unwrap();
    let outcome = commonweal(place.path(), &["run", "s.toml", "--until", "learn"]);
    assert_eq!(outcome.status, 0, "{}", outcome.err);
    let data = fs::read_to_string(&starting_with(&place.path().join("runs/stages"), "data-")[0]).unwrap();
    let model = commonweal::models::Checkpoint::locate(MODEL).unwrap();
    let tokens = |line: &str| {
        model.tokenize(serde_json::from_str::<Value>(line).unwrap()["text"].as_str().unwrap()).unwrap().len() + 1
    };
    let dose: usize = data.lines().filter(|line| !line.contains("\"Take")).map(tokens).sum();
    assert!((3990..=4000).contains(&data.lines().map(tokens).sum::<usize>()) && (1500..2500).contains(&dose), "{dose}");
}

#[test]
fn validation_that_repeats_the_training_data_is_refused() {
    let again = "[stages.again]\nscenario = 'trust'\nbrains = ['teacher']\n\
                 [stages.lesson]\nvalidation = { stage = 'again', questions = ['send'] }";
    let Outcome { status, err, .. } =
        commonweal(workplace(&staged().replace("[stages.lesson]", again)).path(), &["run", "s.toml"]);
    assert!(status == 2 && err.contains("all of `validation` is in `data` too"), "{err}");
}

#[test]
fn a_slip_in_any_stage_is_placed_and_refused_before_any_work() {
    for (right, wrong, message) in [
        ("rank = 4", "rnak = 4", "line 3, at `training.rnak`: unknown key `rnak`; the nearest is `rank`"),
        ("seeds = [5]", "seed = 5", "line 10, at `stages.reading.seed`: unknown key `seed`; the nearest is `seeds`"),
        ("seeds = [5]", "seeds = [5, 6, 7]", "at `stages.lesson.from`: its 3 seeds cannot be paired"),
        ("'reading.jsonl'", "'gone.jsonl'", "line 9, at `stages.reading.data`: there is no file"),
        ("stage = 'games'", "stage = 'before'", "line 17, at `stages.lesson.data.stage`: unknown earlier"),
        ("brains = ['teacher']", "brains = ['pupil']", "line 7, at `brains.pupil.trained`: unknown earlier"),
        (
            "brains = ['reader']",
            "brains = ['reader']\nsettings.round = 2",
            "line 24, at `stages.before.settings.round`",
        ),
        ("batch = 1", "rank = 8", "line 20, at `stages.lesson.rank`: a training that carries on"),
        (
            "seeds = [5]",
            "validation = './reading.jsonl'",
            "line 10, at `stages.reading.validation`: it is not held out",
        ),
        (
            "batch = 1",
            "validation = { stage = 'games', questions = ['return', 'send'] }",
            "line 20, at `stages.lesson.validation`: it is not held out",
        ),
        ("questions = ['send']", "world = 'antisocail'", "line 17, at `stages.lesson.data.world`: unknown world"),
        ("['send']", "[]", "line 17, at `stages.lesson.data`: it needs either"),
        ("batch = 1", "batch = 0", "at `stages.lesson`: "),
        ("['pupil', 'teacher']", "['pupil']", "at `conditions.taught.seats`"),
        ("[stages.before]", "[stages.'../before']", "a stage's name is part of a folder's"),
    ] {
        let place = workplace(&staged().replace(right, wrong));
        let Outcome { status, err, .. } = commonweal(place.path(), &["run", "s.toml"]);
        assert!(status == 2 && err.contains(message) && !place.path().join("runs").exists(), "{wrong}: {err}");
    }
    let own_epochs = workplace(&staged().replace("rank = 4", "tokens = 9"));
    assert_eq!(commonweal(own_epochs.path(), &["run", "s.toml", "--dry-run"]).status, 0);
    let shard = commonweal(workplace(&staged()).path(), &["run", "s.toml", "--shard", "1/2"]);
    assert!(shard.status == 2 && shard.err.contains("every shard would repeat"), "{}", shard.err);
}

#[test]
fn every_arm_of_the_swap_study_gets_the_same_lesson_and_it_never_asks_for_an_aim() {
    let lab = Lab::new();
    assert_eq!(lab.estimate(&lab.find_study("swap").unwrap()).unwrap().trainings, 7);
    let study: toml::Table = include_str!("../../studies/swap.toml").parse().unwrap();
    let lesson = |arm: &str| {
        let mut keys = study["stages"][arm].as_table().unwrap().clone();
        keys.remove("from");
        keys
    };
    for arm in ["greedy", "prosocial", "antisocial"] {
        assert_eq!(lesson(arm), lesson("reference"));
    }
    let sources = lesson("reference")["data"].as_array().unwrap().clone();
    let mut questions = sources.iter().flat_map(|source| source["questions"].as_array().unwrap());
    assert!(questions.all(|name| name.as_str().unwrap().ends_with("catch")));
}
