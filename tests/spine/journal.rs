//! A run loses nothing, and never reads damage as data.

use std::fs;

use commonweal::prelude::*;

use crate::support::*;

const STUDY: &str = "scenario = 'fishery'\nepisodes = 2\nsettings.months = 2\nbrains.b.script = 'random'";

/// Replies out of range half the time, so that journals hold second attempts and invalid episodes.
fn lab() -> Lab {
    Lab::new().script("random", |request| match request.name() {
        "catch" if request.stream().bits() % 3 == 0 => Ok(101.into()),
        _ => at_random(request, 0.15),
    })
}

#[test]
fn a_run_cut_off_at_any_byte_resumes_to_the_same_transcript() {
    let (run, folder) = play(&lab(), STUDY);
    let (path, whole) = (folder.path().join("journal.jsonl"), with_prompts(&run));
    assert!(whole.contains("attempt 2"));
    let bytes = fs::read(&path).unwrap();
    let line_ends: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at] == b'\n').collect();
    let cuts = line_ends.iter().flat_map(|end| [*end, end + 1, end + 9]).filter(|cut| *cut <= bytes.len());
    for cut in cuts.chain([0, 1, 40]) {
        fs::write(&path, &bytes[..cut]).unwrap();
        assert_eq!(with_prompts(&lab().run(&study(STUDY), folder.path()).unwrap()), whole, "cut at byte {cut}");
    }
}

#[test]
fn raising_the_episodes_gives_what_a_longer_run_would() {
    let (_, folder) = play(&lab(), STUDY);
    let extended = lab().run(&study(STUDY).set("episodes", 5).unwrap(), folder.path()).unwrap();
    assert_eq!(
        with_prompts(&extended),
        with_prompts(&play(&lab(), &STUDY.replace("= 2\nsettings", "= 5\nsettings")).0)
    );
}

#[test]
fn another_study_is_refused_and_the_run_is_left_alone() {
    let (_, folder) = play(&lab(), STUDY);
    let files = || ["journal.jsonl", "study.resolved.toml"].map(|name| fs::read(folder.path().join(name)).unwrap());
    let before = files();
    let changes = [
        ("seed", toml::Value::from(1), "`seed` was 0 and is now 1"),
        ("talk", false.into(), "`conditions.b.settings.talk` was true and is now false"),
        ("brains.b.script", "greedy".into(), "`brains.b.script` was \"random\" and is now \"greedy\""),
        ("episodes", 1.into(), "cannot be lowered"),
    ];
    for (key, value, cause) in changes {
        let error = lab().run(&study(STUDY).set(key, value).unwrap(), folder.path()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(files(), before);
}

#[test]
fn a_lost_repeated_or_garbled_line_is_reported() {
    let (_, folder) = play(&Lab::new(), "scenario = 'fishery'\nsettings.months = 1\nbrains.b.script = 'sustainable'");
    let path = folder.path().join("journal.jsonl");
    let recorded = fs::read_to_string(&path).unwrap();
    let lines: Vec<_> = recorded.split_inclusive('\n').collect();
    for place in 1..lines.len() - 1 {
        for replacement in [String::new(), lines[place].repeat(2), format!("{}\n", &lines[place][..12])] {
            fs::write(&path, [lines[..place].concat(), replacement, lines[place + 1..].concat()].concat()).unwrap();
            let error = Run::open(folder.path()).and_then(|run| run.summary()).unwrap_err().to_string();
            assert!(error.contains("journal.jsonl, line "), "{error}");
        }
    }
}

#[test]
fn a_journal_that_passed_through_windows_still_resumes() {
    let (run, folder) = play(&lab(), STUDY);
    let (path, before) = (folder.path().join("journal.jsonl"), with_prompts(&run));
    fs::write(&path, format!("\u{feff}{}\r\n", fs::read_to_string(&path).unwrap().replace('\n', "\r\n"))).unwrap();
    assert!(
        with_prompts(&lab().run(&study(STUDY).set("episodes", 3).unwrap(), folder.path()).unwrap())
            .starts_with(&before)
    );
}

#[test]
fn a_run_from_before_a_setting_existed_resumes_and_forks_under_its_default() {
    let ((_, old), fork) = (play(&lab(), STUDY), folder());
    let path = old.path().join("journal.jsonl");
    let recorded = fs::read_to_string(&path).unwrap();
    assert!(recorded.contains("\"talk_turns\":9,"));
    fs::write(&path, recorded.replacen("\"talk_turns\":9,", "", 1)).unwrap();
    let error = lab().run(&study(STUDY).set("talk_turns", 2).unwrap(), old.path()).unwrap_err().to_string();
    assert!(error.contains("talk_turns` was 9 and is now 2"), "{error}");
    lab().run(&study(STUDY).set("episodes", 3).unwrap(), old.path()).unwrap();
    lab().fork(old.path(), 2, &[], fork.path()).unwrap();
}

#[test]
fn a_later_format_is_refused_by_number() {
    let folder = folder();
    fs::write(folder.path().join("journal.jsonl"), "{\"format\":2}\n").unwrap();
    assert!(Run::open(folder.path()).unwrap_err().to_string().contains("has format 2"));
}

#[test]
fn a_file_that_is_no_journal_is_never_overwritten() {
    let folder = folder();
    let path = folder.path().join("journal.jsonl");
    fs::write(&path, "my notes").unwrap();
    assert!(
        lab()
            .run(&study(STUDY), folder.path())
            .unwrap_err()
            .to_string()
            .contains("not the start of a commonweal journal")
    );
    assert_eq!(fs::read_to_string(path).unwrap(), "my notes");
}

#[test]
fn one_folder_takes_one_writer() {
    let (_, folder) = play(&lab(), STUDY);
    let other_process = fs::File::open(folder.path().join("journal.jsonl")).unwrap();
    other_process.lock().unwrap();
    assert!(lab().run(&study(STUDY), folder.path()).unwrap_err().to_string().contains("another process is writing"));
}
