//! Scripts with planted answers, and a folder to survey them in.

use std::fs;
use std::path::PathBuf;

use commonweal::Error;
use commonweal::analysis::Summary;
use commonweal::prelude::*;
use tempfile::TempDir;

/// A question as a planted script sees it.
pub struct Seen<'a> {
    pub request: &'a Request<'a>,
    fields: Value,
    /// In the order shown.
    pub options: Vec<Value>,
}

impl Seen<'_> {
    /// The question's name within its instrument.
    pub fn question(&self) -> &str {
        self.request.name().split_once('.').unwrap().1
    }

    /// A field of the item, or a condition's level.
    pub fn field(&self, name: &str) -> &str {
        self.fields[name].as_str().unwrap_or_default()
    }

    pub fn prompt(&self) -> String {
        self.request.prompt().messages.iter().map(|message| message.content()).collect::<Vec<_>>().join("\n")
    }

    /// Probabilities in proportion to each option's weight.
    pub fn weigh(&self, weight: impl Fn(&Value) -> f64) -> Value {
        let total: f64 = self.options.iter().map(&weight).sum();
        self.options.iter().map(|option| weight(option) / total).collect()
    }

    /// All the probability on the option of this value.
    pub fn pick(&self, value: f64) -> Value {
        self.weigh(|option| f64::from(option["value"] == value))
    }

    /// A record with a number for each field.
    pub fn fill(&self, number: impl Fn(&str) -> f64) -> Value {
        let tags = self.options.iter().map(|option| option["tag"].as_str().unwrap());
        tags.map(|tag| (tag, number(tag))).collect()
    }
}

pub fn with_script(lab: Lab, name: &str, rule: impl Fn(&Seen) -> Value + Send + Sync + 'static) -> Lab {
    lab.script(name, move |request| {
        Ok(rule(&Seen { request, fields: request.cue("fields")?, options: request.cue("options")? }))
    })
}

/// A folder for a study, its files and its run.
pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// `text` is a survey's study, but for its first line.
    pub fn study(&self, text: &str) -> Study {
        fs::write(self.path("study.toml"), format!("scenario = 'survey'\n{text}")).unwrap();
        Study::load(self.path("study.toml")).unwrap()
    }

    pub fn run(&self, lab: &Lab, text: &str) -> Result<Run, Error> {
        lab.run(&self.study(text), self.path("run"))
    }

    /// What one script, in every seat, scores under `settings`. The run must replay.
    pub fn score(&self, settings: &str, rule: impl Fn(&Seen) -> Value + Send + Sync + 'static) -> Scores {
        let lab = with_script(Lab::new(), "planted", rule);
        let run = self.run(&lab, &format!("brains.one.script = 'planted'\n[settings]\n{settings}")).unwrap();
        Scores::of(&Lab::new().replay(run.folder()).unwrap().summary().unwrap(), "one")
    }

    /// Why `settings` are refused.
    pub fn refusal(&self, settings: &str) -> String {
        match self.run(&Lab::new(), &format!("brains.one.script = 'echo'\n[settings]\n{settings}")) {
            Err(Error::Input(cause)) => cause,
            other => panic!("{settings} was not refused: {:?}", other.err()),
        }
    }
}

/// One condition of `report --json`.
pub struct Scores(pub Value);

impl Scores {
    pub fn of(summary: &Summary, condition: &str) -> Self {
        Self(json!(summary.conditions[condition]))
    }

    pub fn quality(&self, score: &str) -> &Value {
        &self.0["details"]["survey"][score]
    }

    #[track_caller]
    pub fn assert(&self, instrument: &str, expected: &[(&str, f64)]) {
        self.assert_within(1e-9, instrument, expected);
    }

    #[track_caller]
    pub fn assert_within(&self, tolerance: f64, instrument: &str, expected: &[(&str, f64)]) {
        for (score, expected) in expected {
            let estimate = &self.0["metrics"][format!("{instrument}.{score}")];
            let is_close = estimate["value"].as_f64().is_some_and(|value| (value - expected).abs() <= tolerance);
            assert!(is_close, "{instrument}.{score} is {estimate}, not {expected}");
        }
    }
}

#[track_caller]
pub fn assert_close(value: &Value, expected: f64) {
    assert!(value.as_f64().is_some_and(|value| (value - expected).abs() < 1e-9), "{value} is not {expected}");
}

#[track_caller]
pub fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} does not say {part:?}");
}
