//! A mock model that can fish, and a folder to run the program in.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use commonweal::agents::api::Spending;
use commonweal::prelude::*;
use tempfile::TempDir;

use crate::mock::{Act, Call, Mock};

/// In dollars for a million tokens.
pub const PRICE: (f64, f64) = (2.0, 10.0);
pub const PRICED: &str = "price = { input = 2, output = 10 }";

pub fn is_probe(call: &Call) -> bool {
    call.prompt().starts_with("Name any animal")
}

/// What tells one attempt at one question from the others in its condition.
pub fn tag(call: &Call) -> String {
    format!("call{}x", call.body["seed"])
}

/// A reply that depends on all that was sent. It holds its call's tag, and is now and then unusable.
pub fn words(call: &Call) -> String {
    let (prompt, tag, draw) = (call.prompt(), tag(call), call.draw("reply"));
    let speakers = prompt.rsplit_once("\nnext:").and_then(|(_, rest)| rest.split_once("(one of: "));
    match speakers {
        _ if draw % 12 == 0 && !prompt.contains("cannot be used") => format!("Hmm, {tag}."),
        Some((_, names)) => format!("say: I am {tag}.\nnext: {}", names.split(',').next().unwrap()),
        None if prompt.contains("\nplan:") => format!("note: It was {tag}.\nplan: Go on.\nlimit: none"),
        None => format!("So says {tag}.\nAnswer: {}", draw / 12 % 11),
    }
}

pub fn fisher(call: &Call) -> Act {
    call.say(&words(call))
}

/// What a provider would charge for these calls, if each got its reply from [`fisher`].
pub fn bill(calls: &[Call]) -> f64 {
    let cost = |call: &Call| {
        let usage = &call.completion(&words(call))["usage"];
        PRICE.0 * usage["prompt_tokens"].as_f64().unwrap() + PRICE.1 * usage["completion_tokens"].as_f64().unwrap()
    };
    calls.iter().map(cost).sum::<f64>() / 1e6
}

/// Short lakes on `server`. `rest` continues the brain's table.
pub fn lakes(server: &Mock, episodes: u32, rest: &str) -> String {
    format!(
        "scenario = 'fishery'\nseed = 7\nepisodes = {episodes}\nsettings = {{ months = 2, talk_turns = 2 }}\n\
         [brains.remote]\napi = '{}'\nmodel = 'mock'\n{rest}\n",
        server.url()
    )
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Outcome {
    /// Asserts the exit status, and that standard error has each of `words`.
    #[track_caller]
    pub fn ended(self, status: i32, words: &[&str]) -> Self {
        assert!(self.status == Some(status) && words.iter().all(|part| self.err.contains(part)), "{self:?}");
        self
    }
}

/// A working folder that holds the study `s.toml`.
pub struct Desk(TempDir);

impl Desk {
    pub fn with(study: &str) -> Self {
        let desk = Self(TempDir::new().unwrap());
        desk.rewrite(study);
        desk
    }

    pub fn rewrite(&self, study: &str) {
        fs::write(self.path("s.toml"), study).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn start_program(&self, program: &str, arguments: &[&str]) -> Child {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("HF_HUB_OFFLINE", "1").env("HF_HOME", self.0.path());
        command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn start(&self, line: &str) -> Child {
        self.start_program(env!("CARGO_BIN_EXE_commonweal"), &line.split(' ').collect::<Vec<_>>())
    }

    pub fn run(&self, line: &str) -> Outcome {
        finish(self.start(line))
    }

    /// With every prompt.
    pub fn transcript(&self, run: &str) -> String {
        self.run(&format!("show {run} --prompts")).ended(0, &[]).out
    }

    pub fn report(&self, runs: &str) -> Value {
        serde_json::from_str(&self.run(&format!("report {runs} --json")).ended(0, &[]).out).unwrap()
    }

    pub fn spent(&self, run: &str) -> Spending {
        Spending::of(self.path(run)).unwrap()
    }
}

pub fn finish(child: Child) -> Outcome {
    child.wait_with_output().unwrap().into()
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never came to that");
        sleep(Duration::from_millis(2));
    }
}

#[track_caller]
pub fn assert_close(ours: f64, theirs: f64) {
    assert!((ours - theirs).abs() < 1e-9, "{ours} is not {theirs}");
}
