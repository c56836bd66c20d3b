//! The model's own chat template, rendered as transformers renders it.

use std::collections::BTreeMap;
use std::path::Path;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, Value};
use regex::Regex;

use super::named_token;
use crate::Message;
use crate::checkpoint::Json;
use crate::error::{Error, Result};

const THINK_OPEN: &str = "<think>";
pub const THINK_CLOSE: &str = "</think>";
const NAME: &str = "chat template";

pub struct ChatTemplate {
    environment: Environment<'static>,
    /// Whether `enable_thinking` turns a think block on and off.
    switchable: bool,
}

/// A chat up to the start of the assistant's turn.
#[derive(Debug, PartialEq)]
pub struct Rendered {
    pub text: String,
    /// Whether it ends inside a think block.
    pub thinks: bool,
}

impl ChatTemplate {
    /// The template in `file` where that exists, or else the tokenizer config's.
    pub fn load(file: &Path, config: &Json) -> Result<Option<Self>> {
        if file.exists() {
            let source = std::fs::read_to_string(file).map_err(|e| Error::file(file, e))?;
            return Self::compile(&source, config).map(Some).map_err(|e| Error::file(file, e));
        }
        let source = match config.value("chat_template") {
            Some(serde_json::Value::Array(named)) => {
                named.iter().find(|entry| entry["name"] == "default").and_then(|entry| entry["template"].as_str())
            }
            single => single.and_then(|source| source.as_str()),
        };
        source.map(|source| Self::compile(source, config).map_err(|e| config.error(e))).transpose()
    }

    fn compile(source: &str, config: &Json) -> std::result::Result<Self, minijinja::Error> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| Err::<(), _>(invalid(message)));
        environment.add_function("strftime_now", fixed_date);
        // It writes tool calls, which no job has, and its spacing differs from Python's: better an error than that.
        environment.remove_filter("tojson");
        for name in config.fields.keys().filter(|name| name.ends_with("_token")) {
            if let Some(token) = named_token(config, name) {
                environment.add_global(name.clone(), token.to_owned());
            }
        }
        // The `generation` block only marks text for training. An `if` keeps its effect on white space.
        let marker = Regex::new(r"(\{%[-+]?\s*)(?:generation|(end)generation)(\s*[-+]?%\})").expect("a valid pattern");
        let plain = marker.replace_all(source, |tag: &regex::Captures<'_>| {
            format!("{}{}{}", &tag[1], if tag.get(2).is_some() { "endif" } else { "if true" }, &tag[3])
        });
        environment.add_template_owned(NAME, plain.into_owned())?;
        Ok(Self { environment, switchable: source.contains("enable_thinking") && source.contains(THINK_CLOSE) })
    }

    pub fn render(&self, messages: &[Message], thinking: Option<bool>) -> Result<Rendered> {
        let wanted = thinking == Some(true);
        let variables = BTreeMap::from([
            ("messages", Value::from(Serde(messages))),
            ("add_generation_prompt", true.into()),
            ("enable_thinking", wanted.into()),
            ("tools", ().into()),
            ("documents", ().into()),
        ]);
        let text = self.environment.get_template(NAME).and_then(|template| template.render(variables));
        let mut text = text.map_err(|e| Error::job(format!("the model's chat template refused the messages: {e}")))?;
        let opened = text.trim_end().ends_with(THINK_OPEN);
        if opened && thinking == Some(false) {
            return Err(Error::job("`thinking` is false, but this model's chat template always thinks"));
        }
        if wanted && !opened {
            if !self.switchable {
                return Err(Error::job("`thinking` is true, but this model's chat template has no thinking mode"));
            }
            text.extend([THINK_OPEN, "\n"]);
        }
        Ok(Rendered { text, thinks: opened || wanted })
    }
}

fn invalid(message: String) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message)
}

/// Always 26 July 2024, the date that Llama 3's templates fall back on, so that a prompt is the same on any day.
fn fixed_date(format: &str) -> std::result::Result<String, minijinja::Error> {
    let fields = [("%Y", "2024"), ("%m", "07"), ("%d", "26"), ("%-d", "26"), ("%b", "Jul"), ("%B", "July")];
    let date = fields.iter().fold(format.to_owned(), |date, (field, value)| date.replace(field, value));
    if date.contains('%') { Err(invalid(format!("strftime_now(\"{format}\") is not implemented"))) } else { Ok(date) }
}
