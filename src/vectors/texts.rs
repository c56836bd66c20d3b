//! Labelled texts: a user's contrast set, or a built-in one.

use std::path::Path;

use commonweal_input::records::{self, Record};
use commonweal_models::steering::{Passage, Pooling};
use commonweal_models::{Message, Prompt};
use commonweal_scenarios::Stories;
use commonweal_sim::Scenario;
use include_dir::{Dir, include_dir};
use indexmap::IndexMap;
use serde::Deserialize;

use super::refuse;
use crate::error::unknown;
use crate::{Error, Run};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/contrasts");

pub(crate) const POSITIVE: &str = "positive";
pub(crate) const NEGATIVE: &str = "negative";
/// Sets of negations are customarily named so.
pub(super) const NEGATED_PREFIX: &str = "neg_";
const TEXT: [&str; 6] = ["text", "statement", "story", "sentence", "reply", "response"];
const PROMPT: [&str; 2] = ["prompt", "question"];
const OTHER: [&str; 6] = ["label", POSITIVE, NEGATIVE, "system", "set", "negated"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Example {
    /// Its file and line, for errors.
    pub place: String,
    pub system: Option<String>,
    pub prompt: Option<String>,
    /// With a prompt, the reply to it.
    pub text: String,
    /// In lower case. Any usual way to write yes or no is [`POSITIVE`] or [`NEGATIVE`]. It may be empty.
    pub label: String,
    /// The data set, which is by default the file.
    pub set: String,
    pub is_negated: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Texts {
    pub examples: Vec<Example>,
}

/// A contrast set too regular to write row by row.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Design {
    /// Each is put under every system message.
    #[serde(default)]
    prompts: Vec<String>,
    #[serde(default)]
    systems: IndexMap<String, Vec<String>>,
    #[serde(default)]
    texts: IndexMap<String, Vec<String>>,
    /// About `{a}` and `{b}`, under labels such as `trust+`. Each is read in both directions.
    #[serde(default)]
    stories: IndexMap<String, Vec<String>>,
}

impl Texts {
    /// Files, folders of CSV files, runs of `stories`, or the names of built-in sets.
    pub fn read(sources: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let mut examples = Vec::new();
        for source in sources.iter().map(AsRef::as_ref) {
            if source.is_dir() {
                examples.extend(from_folder(source)?);
                continue;
            }
            let read = find(source).and_then(|(path, text)| parse(path, &text));
            examples.extend(read.map_err(|cause| refuse(format!("{}: {cause}", source.display())))?);
        }
        Ok(Self { examples })
    }

    /// The reply of a chat, the last token of a prompt that gets no reply, or else every token.
    pub fn usual_pooling(&self, replies_are_written: bool) -> Pooling {
        match self.examples.iter().all(|example| example.prompt.is_some()) {
            _ if !replies_are_written && self.examples.iter().any(|example| example.text.is_empty()) => Pooling::Last,
            true => Pooling::Reply,
            false => Pooling::All,
        }
    }

    pub fn content_hash(&self) -> String {
        let mut hash = blake3::Hasher::new();
        for Example { system, prompt, text, label, is_negated, .. } in &self.examples {
            hash.update(serde_json::json!([system, prompt, text, label, is_negated]).to_string().as_bytes());
        }
        hash.finalize().to_hex().to_string()
    }
}

impl Example {
    pub fn passage(&self) -> Passage {
        let Some(prompt) = &self.prompt else { return Passage::bare(&self.text) };
        let turns = self.system.iter().map(|system| ("system", system)).chain([("user", prompt)]);
        let messages = turns.map(|(role, content)| Message { role: role.into(), content: content.clone() });
        Passage { prompt: Prompt::Chat(messages.collect()), reply: self.text.clone() }
    }
}

pub(crate) fn label(written: &str) -> String {
    let word = written.trim().to_lowercase();
    match (word.as_str(), as_number(&word)) {
        ("true" | "yes" | "pos" | "+", _) | (_, Some(1.0)) => POSITIVE.into(),
        ("false" | "no" | "neg" | "-", _) | (_, Some(0.0 | -1.0)) => NEGATIVE.into(),
        _ => word,
    }
}

fn as_number(label: &str) -> Option<f64> {
    label.trim().replace(',', ".").parse().ok()
}

fn from_folder(folder: &Path) -> Result<Vec<Example>, Error> {
    let place = folder.display().to_string();
    let entries = folder.read_dir().map_err(|error| refuse(format!("{place}: {error}")))?;
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| {
        file.is_file() && file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"))
    });
    files.sort();
    if !files.is_empty() && !folder.join(commonweal_sim::journal::FILE_NAME).exists() {
        return Texts::read(&files).map(|texts| texts.examples);
    }
    let (run, mut examples) = (Run::open(folder)?, Vec::new());
    if run.journal().manifest().scenario != Stories::NAME {
        return Err(refuse(format!("{place} is not a run of the scenario `{}`", Stories::NAME)));
    }
    for log in run.journal().episodes() {
        for (_, exchange) in log?.exchanges() {
            let story = exchange.value().and_then(|story| story.as_str());
            let usual = || Example { label: label(&exchange.name), place: place.clone(), ..Example::default() };
            examples.extend(story.map(|text| Example { text: text.into(), ..usual() }));
        }
    }
    Ok(examples)
}

fn find(source: &Path) -> Result<(&Path, String), String> {
    if source.exists() || source.extension().is_some() {
        return Ok((source, commonweal_input::read_text(source, records::MAX_MEGABYTES)?));
    }
    let sets = || BUILT_IN.files().filter_map(|file| Some((file.path().file_stem()?.to_str()?, file)));
    let missing = || unknown("file or built-in set", &source.to_string_lossy(), sets().map(|(name, _)| name));
    let (_, file) = sets().find(|(name, _)| source == Path::new(name)).ok_or_else(missing)?;
    Ok((file.path(), file.contents_utf8().unwrap_or_default().into()))
}

fn parse(path: &Path, text: &str) -> Result<Vec<Example>, String> {
    let is_negated = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(NEGATED_PREFIX));
    let set = path.file_stem().unwrap_or_default().display().to_string();
    let usual = Example { place: path.display().to_string(), set, is_negated, ..Example::default() };
    let mut examples = Vec::new();
    if path.extension().is_some_and(|extension| extension == "toml") {
        examples = toml::from_str::<Design>(text).map_err(|error| error.to_string())?.examples(&usual);
    } else {
        let records = records::parse(path, text, &[&TEXT[..], &PROMPT, &OTHER].concat())?;
        let has = |number| records.iter().any(|record| record.get(&["label"]).and_then(as_number) == Some(number));
        if has(0.0) && has(-1.0) {
            return Err("it has the labels 0 and -1, which both mean negative; rename one, say to `neutral`".into());
        }
        for record in records {
            examples.extend(from_record(&record, &usual).map_err(|cause| format!("{}: {cause}", record.place))?);
        }
    }
    if examples.is_empty() { Err("it has no texts".into()) } else { Ok(examples) }
}

fn from_record(record: &Record, usual: &Example) -> Result<Vec<Example>, String> {
    let owned = |columns: &[&str]| record.get(columns).map(String::from);
    let shared = Example {
        place: format!("{}: {}", usual.place, record.place),
        system: owned(&["system"]),
        prompt: owned(&PROMPT),
        set: owned(&["set"]).unwrap_or_else(|| usual.set.clone()),
        is_negated: match record.get(&["negated"]).map(label).as_deref() {
            None => usual.is_negated,
            Some(yes @ (POSITIVE | NEGATIVE)) => yes == POSITIVE,
            Some(other) => return Err(format!("`negated` is `{other}`, and must be 1 or 0")),
        },
        ..Example::default()
    };
    if shared.system.is_some() && shared.prompt.is_none() {
        return Err("a `system` message needs a `prompt`".into());
    }
    let with = |text: &str, written: &str| Example { text: text.into(), label: label(written), ..shared.clone() };
    match (record.get(&[POSITIVE]), record.get(&[NEGATIVE]), record.get(&TEXT)) {
        (Some(positive), Some(negative), _) => Ok(vec![with(positive, POSITIVE), with(negative, NEGATIVE)]),
        (None, None, text) if text.is_some() || shared.prompt.is_some() => {
            Ok(vec![with(text.unwrap_or_default(), record.get(&["label"]).unwrap_or_default())])
        }
        _ => Err("it needs a `text`, a `prompt`, or both a `positive` and a `negative`".into()),
    }
}

impl Design {
    fn examples(self, usual: &Example) -> Vec<Example> {
        let mut examples = Vec::new();
        let labelled =
            |name: &str| Example { label: label(name), place: format!("{}: {name}", usual.place), ..usual.clone() };
        for (name, systems) in &self.systems {
            for (system, prompt) in systems.iter().flat_map(|system| self.prompts.iter().map(move |p| (system, p))) {
                examples.push(Example { system: Some(system.clone()), prompt: Some(prompt.clone()), ..labelled(name) });
            }
        }
        for (name, stories) in &self.stories {
            let (concept, side) = name.split_at(name.trim_end_matches(['+', '-']).len());
            for (direction, (a, b)) in (1..).zip(Stories::DYADS) {
                let told = stories.iter().map(|story| story.replace("{a}", a).replace("{b}", b));
                examples.extend(told.map(|text| Example { text, ..labelled(&format!("{concept}{direction}{side}")) }));
            }
        }
        for (name, texts) in self.texts {
            examples.extend(texts.into_iter().map(|text| Example { text, ..labelled(&name) }));
        }
        examples
    }
}
