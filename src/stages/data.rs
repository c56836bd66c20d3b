//! What a training stage learns from: a file, a corpus's documents, or the replies in an earlier run.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use commonweal_input::records::{self, Record};
use commonweal_models::Checkpoint;
use commonweal_models::train::MAX_DATA_MEGABYTES;
use commonweal_sim::journal::Exchange;
use commonweal_sim::{Form, Role, Shape, as_written};
use serde::{Deserialize, Serialize};
use serde_json::json;
use toml::Value;

use super::Outputs;
use crate::corpus::{Split, documents, json_lines, mix, read_documents, token_counter};
use crate::error::unknown;
use crate::files::{is_same_file, replace_file};
use crate::study::{Problem, strict};
use crate::{Error, Run};

#[derive(Serialize, Deserialize)]
struct Source {
    stage: String,
    /// Of a corpus, whose documents are taken.
    world: Option<String>,
    /// The share of the tokens of `background` that those documents replace.
    dose: Option<f64>,
    background: Option<PathBuf>,
    /// The names of the questions whose replies are taken.
    questions: Option<Vec<String>>,
}

pub(super) struct Data(Kind);

enum Kind {
    File(PathBuf),
    Stages(Vec<Source>, Split),
}

/// A file that `train` can read, with a hash of its content.
pub(super) struct Written {
    pub path: PathBuf,
    pub hash: String,
}

impl Data {
    pub fn read(value: Value, split: Split, folder: &Path, planned: &Outputs) -> Result<Self, Problem> {
        let source = |value| {
            let Value::Table(table) = value else {
                return Err(Problem::at(&[], "it must be a file's name, `{ stage = ... }` or a list of such tables"));
            };
            let mut source: Source = strict(table)?;
            if !planned.runs.contains_key(&source.stage) {
                let cause = unknown("earlier playing stage", &source.stage, planned.runs.keys().map(String::as_str));
                return Err(Problem::at(&["stage"], cause));
            }
            let worlds = || planned.worlds[&source.stage].iter().map(String::as_str);
            if let Some(world) = source.world.as_ref().filter(|world| !worlds().any(|known| known == *world)) {
                return Err(Problem::at(&["world"], unknown("world", world, worlds())));
            }
            source.background = source.background.map(|file| folder.join(file));
            source.check().map(|()| source)
        };
        Ok(Self(match value {
            Value::String(name) if folder.join(&name).is_file() => Kind::File(folder.join(name)),
            Value::String(name) => return Err(no_file(&folder.join(name)).into()),
            Value::Array(values) if values.is_empty() => return Err(Problem::at(&[], "the list is empty")),
            Value::Array(values) => Kind::Stages(values.into_iter().map(source).collect::<Result<_, _>>()?, split),
            value => Kind::Stages(vec![source(value)?], split),
        }))
    }

    pub fn reads(&self, stage: &str) -> bool {
        matches!(&self.0, Kind::Stages(sources, _) if sources.iter().any(|source| source.stage == stage))
    }

    /// Whether it is a list with a dose in it, which cannot be mixed to a number of tokens.
    pub fn has_dose_among_others(&self) -> bool {
        matches!(&self.0, Kind::Stages(sources, _) if sources.len() > 1 && sources.iter().any(|one| one.dose.is_some()))
    }

    /// Whether some text would be in both. Only a corpus holds a part of itself out.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Kind::File(ours), Kind::File(theirs)) => is_same_file(ours, theirs),
            (Kind::File(file), Kind::Stages(sources, _)) | (Kind::Stages(sources, _), Kind::File(file)) => {
                sources.iter().flat_map(|source| &source.background).any(|background| is_same_file(file, background))
            }
            (Kind::Stages(ours, _), Kind::Stages(theirs, _)) => {
                ours.iter().any(|source| theirs.iter().any(|other| source.overlaps(other)))
            }
        }
    }

    /// What comes from stages is written under `root`, where it can be looked at. A dose is mixed to `tokens`, since
    /// a training that took those from a larger mixture would get its dose by chance.
    pub fn write(
        &self,
        made: &Outputs,
        base: &Checkpoint,
        root: &Path,
        tokens: Option<usize>,
    ) -> Result<Written, Error> {
        let (sources, split) = match &self.0 {
            Kind::Stages(sources, split) => (sources, *split),
            Kind::File(path) => {
                let hash = File::open(path).and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
                let hash = hash.map_err(|error| Error::Input(format!("{}: {error}", path.display())))?;
                return Ok(Written { path: path.clone(), hash: hash.to_string() });
            }
        };
        let mut text = String::new();
        for source @ Source { stage, .. } in sources {
            let lines = source.json_lines(&Run::open(&made.runs[stage])?, split, base, tokens)?;
            if lines.is_empty() {
                let kind = if split == Split::Train { "training" } else { "validation" };
                return Err(Error::Input(format!("stage `{stage}` gave no {kind} data; raise its `episodes`")));
            }
            text += &lines;
        }
        let hash = blake3::hash(text.as_bytes()).to_string();
        let path = root.join(format!("data-{}.jsonl", &hash[..16]));
        fs::create_dir_all(root).map_err(|error| Error::Input(format!("{}: {error}", root.display())))?;
        replace_file(&path, &text)?;
        Ok(Written { path, hash })
    }
}

impl Written {
    /// How many of its texts and chats are in `other` too, and how many it has.
    pub fn shared_with(&self, other: &Self) -> Result<(usize, usize), Error> {
        let (ours, theirs) = (self.digests()?, HashSet::<_>::from_iter(other.digests()?));
        Ok((ours.iter().filter(|digest| theirs.contains(*digest)).count(), ours.len()))
    }

    fn digests(&self) -> Result<Vec<blake3::Hash>, Error> {
        let digest = |record: &Record| {
            blake3::hash(json!([record.get(&["text"]), record.list("messages")]).to_string().as_bytes())
        };
        let records = records::read_within(MAX_DATA_MEGABYTES, &self.path, &["text"]);
        Ok(records
            .map_err(|cause| Error::Input(format!("{}: {cause}", self.path.display())))?
            .iter()
            .map(digest)
            .collect())
    }
}

impl Source {
    fn check(&self) -> Result<(), Problem> {
        if self.world.is_some() == self.questions.is_some() || self.questions.as_ref().is_some_and(Vec::is_empty) {
            return Err(Problem::at(&[], "it needs either a corpus's `world`, or the `questions` to learn from"));
        }
        match (self.dose, &self.background, &self.world) {
            (None, None, _) => Ok(()),
            (Some(dose), ..) if !(0.0..=1.0).contains(&dose) => Err(Problem::at(&["dose"], "it must be from 0 to 1")),
            (Some(_), Some(file), Some(_)) if file.is_file() => Ok(()),
            (Some(_), Some(file), Some(_)) => Err(Problem::at(&["background"], no_file(file))),
            _ => Err(Problem::at(&[], "`dose`, `background` and `world` go together")),
        }
    }

    fn overlaps(&self, other: &Self) -> bool {
        let is_asked = |name| other.questions.iter().flatten().any(|other| other == name);
        let backgrounds = self.background.as_ref().zip(other.background.as_ref());
        (self.stage == other.stage && self.questions.iter().flatten().any(is_asked))
            || backgrounds.is_some_and(|(ours, theirs)| is_same_file(ours, theirs))
    }

    fn json_lines(&self, run: &Run, split: Split, base: &Checkpoint, tokens: Option<usize>) -> Result<String, Error> {
        let Some(world) = &self.world else { return chats(run, self.questions.as_deref().unwrap_or_default()) };
        let documents = documents(run, world, split)?;
        Ok(json_lines(&match self.dose.zip(self.background.as_ref()) {
            Some((dose, file)) => mix(&documents, &read_documents(file)?, dose, tokens, token_counter(base))?.texts,
            None => documents,
        }))
    }
}

fn no_file(path: &Path) -> String {
    format!("there is no file {}", path.display())
}

/// Each valid first reply to these questions, after the prompt that its seat was shown.
fn chats(run: &Run, questions: &[String]) -> Result<String, Error> {
    let (mut chats, mut asked) = (String::new(), indexmap::IndexSet::new());
    for log in run.journal().episodes() {
        for (_, exchange) in log?.exchanges() {
            asked.insert(exchange.name.to_string());
            if !questions.iter().any(|name| *name == *exchange.name) {
                continue;
            }
            let prompt = exchange.shown(0);
            if prompt.is_raw() || exchange.shape.probabilities {
                let name = &exchange.name;
                return Err(Error::Input(format!(
                    "question `{name}` is raw text or asks for probabilities, and is no chat"
                )));
            }
            let Some(reply) = first_reply(exchange) else { continue };
            let turns = prompt.messages.iter().map(|message| (message.role, message.content()));
            let turns = turns
                .chain([(Role::Assistant, reply)])
                .map(|(role, content)| json!({ "role": role, "content": content }));
            chats += &format!("{}\n", json!({ "messages": turns.collect::<Vec<_>>() }));
        }
    }
    match questions.iter().find(|name| !asked.contains(*name)) {
        Some(name) => Err(Error::Input(unknown("question", name, asked.iter().map(String::as_str)))),
        None => Ok(chats),
    }
}

/// A script gives a bare value, which is written out as the instruction asks.
fn first_reply(exchange: &Exchange) -> Option<String> {
    let reply = &exchange.attempts[0].reply;
    let value = reply.reading.as_ref().ok()?;
    Some(match &exchange.shape.form {
        _ if !reply.text.is_empty() => reply.text.clone(),
        Form::Record(fields) => {
            let lines = fields.iter().map(|field| format!("{}: {}", field.name, as_written(&value[&*field.name])));
            lines.collect::<Vec<_>>().join("\n")
        }
        Form::Number(_) | Form::Choice(_) if !exchange.shape.verbatim => {
            format!("{} {}", Shape::ANSWER_LABEL, as_written(value))
        }
        _ => as_written(value).into(),
    })
}
