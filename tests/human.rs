//! A person takes a seat through standard input.

use std::io::Write;
use std::process::{Command, Stdio};

use commonweal::prelude::*;

const STUDY: &str = r#"
    scenario = "fishery"
    settings = { months = 1, reflect = false }
    brains.me.script = "human"
    brains.careful.script = "sustainable"
    conditions.lake.seats = ["me", "careful", "careful", "careful", "careful"]
"#;

#[test]
fn slips_are_asked_again_and_leaving_keeps_the_game_for_later() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("s.toml"), STUDY).unwrap();
    let play = |typed: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_commonweal"));
        command.current_dir(&folder).args(["run", "s.toml", "--out", "run"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    };

    let (status, screen) = play("\nlots\n400\n-1\ntwelve\r\n");
    assert!(screen.contains("You are John.") && screen.contains("400 is outside the range 0 to 100"), "{screen}");
    assert!(status == Some(1) && screen.contains("the input ended") && !screen.contains("to go"), "{screen}");

    assert_eq!(play("Sorry, I took 12.\nNobody\n").0, Some(0));
    let run = Lab::new().replay(folder.path().join("run")).unwrap();
    let transcript = run.transcript().unwrap();
    assert!(transcript.contains("catch = John 12,") && transcript.contains("John: Sorry, I took 12."), "{transcript}");
    assert_eq!(run.summary().unwrap().brains["me"].reask_rate, 0.0);

    std::fs::write(folder.path().join("s.toml"), format!("episodes = 3\n{STUDY}")).unwrap();
    let (_, screen) = play("10\nHello.\nNobody\n");
    assert_eq!(screen.matches("episode 2, round 1").count(), 2, "{screen}");
    assert!(screen.rfind("episode 2, round 1") < screen.find("episode 3, round 1"), "{screen}");
}
