//! Fisheries with chance, replicates and failures in them, and no model.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use commonweal::prelude::*;
use commonweal::scenarios::Fishery;
use commonweal::sim::driver::{Arm, Experiment};
use commonweal::sim::{Brain, Form, Game, Reply, Response};
use tempfile::TempDir;

/// Asks for the sustainable share and up to `greed` tons more, and explains itself as a model would.
#[derive(Clone, Default)]
pub struct Fisher {
    pub greed: usize,
    /// The chance that a reply to a question about the catch is unusable.
    pub mumbles: f64,
    /// The round in which its server dies, in episodes with an even number.
    pub dies_in: Option<u32>,
    /// Added to all that it writes.
    pub motto: String,
}

impl Brain for Fisher {
    fn identity(&self) -> Value {
        json!([self.greed, self.mumbles, self.dies_in, self.motto])
    }

    fn ask(&self, request: &Request) -> Response {
        Response::now(self.reply(request))
    }
}

impl Fisher {
    pub fn taking(greed: usize) -> Self {
        Self { greed, ..Self::default() }
    }

    fn reply(&self, request: &Request) -> Result<Reply, Failure> {
        let (motto, mut stream) = (&self.motto, request.stream());
        if self.dies_in == Some(request.round) && request.episode().is_multiple_of(2) {
            return Err(Failure("the server is gone".into()));
        }
        if !matches!(request.shape().form, Form::Number(_)) {
            let mut fields: Value = request.cue("routine")?;
            for (_, text) in
                fields.as_object_mut().unwrap().iter_mut().filter(|(name, _)| ["say", "plan"].contains(&&***name))
            {
                *text = format!("{} {motto}", text.as_str().unwrap()).trim().into();
            }
            return Ok(fields.into());
        }
        let catch = request.cue::<usize>("sustainable")? + stream.below(self.greed + 1);
        Ok(match stream.unit() < self.mumbles {
            true => Reply { text: "Hmm.".into(), reading: Err("it holds no number".into()), ..Value::Null.into() },
            false => Reply { text: format!("I will take {catch}. {motto}"), ..Value::from(catch).into() },
        })
    }
}

/// A condition for each named fifth seat, with its replicates, beside four who are careful. The first is the baseline.
pub fn experiment(episodes: u32, fifth_seats: &[(&str, &[Fisher])]) -> Experiment {
    let versions = |fishers: &[Fisher]| fishers.iter().map(|one| Arc::new(one.clone()) as Arc<dyn Brain>).collect();
    let arm = |(name, _): &(&str, _)| Arm {
        swept: [].into(),
        name: name.to_string(),
        game: fishery(8),
        seats: ["careful", "careful", "careful", "careful", name].map(String::from).to_vec(),
    };
    let brains = fifth_seats.iter().map(|(name, fishers)| (name.to_string(), versions(fishers)));
    Experiment {
        scenario: "fishery".into(),
        seed: 7,
        episodes,
        attempts: 2,
        window: 64,
        baseline: fifth_seats[0].0.into(),
        arms: fifth_seats.iter().map(arm).collect(),
        brains: brains.chain([("careful".into(), versions(&[Fisher::default()]))]).collect(),
        shard: None,
        fork: None,
    }
}

pub fn fishery(months: u32) -> Game {
    Game::new(Fishery::deserialize(json!({ "months": months })).unwrap()).unwrap()
}

pub fn play(experiment: &Experiment, folder: &Path) -> Run {
    experiment.run(folder, || Ok(()), &mut |_| ()).unwrap();
    Run::open(folder).unwrap()
}

pub fn folder() -> TempDir {
    tempfile::tempdir().unwrap()
}

pub struct Outcome {
    pub status: i32,
    pub out: String,
    pub err: String,
}

pub fn commonweal(folder: &Path, arguments: &str) -> Outcome {
    let mut command = Command::new(env!("CARGO_BIN_EXE_commonweal"));
    let output = command.current_dir(folder).args(arguments.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

/// What `report RUNS --json` prints.
pub fn report(folder: &Path, runs: &str) -> Value {
    let Outcome { status, out, err } = commonweal(folder, &format!("report {runs} --json"));
    assert_eq!(status, 0, "{err}");
    serde_json::from_str(&out).unwrap()
}

/// Plays `experiment` and reports on it.
pub fn report_on(experiment: &Experiment) -> Value {
    let folder = folder();
    play(experiment, &folder.path().join("run"));
    report(folder.path(), "run")
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
