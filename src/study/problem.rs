//! Reading a table strictly, and finding the line that a complaint is about.

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use crate::error::unknown;

/// What is wrong, and under which key.
#[derive(Debug)]
pub(crate) struct Problem {
    pub path: Vec<String>,
    pub cause: String,
}

impl Problem {
    pub fn at(path: &[&str], cause: impl ToString) -> Self {
        Self::from(cause.to_string()).under(path)
    }

    /// The same problem, seen from further up.
    pub fn under(mut self, parents: &[&str]) -> Self {
        self.path.splice(0..0, parents.iter().map(|key| key.to_string()));
        self
    }
}

impl From<String> for Problem {
    fn from(cause: String) -> Self {
        Self { path: Vec::new(), cause }
    }
}

/// Reads `table` as a `T`. A key that `T` does not take is an error, whether or not `T` asks for that.
pub(crate) fn strict<T: Serialize + DeserializeOwned>(table: Table) -> Result<T, Problem> {
    let mut ignored = Vec::new();
    let mut note = |path: serde_ignored::Path| ignored.push(ignored_path(&path));
    let read: Result<T, _> =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(table.clone(), &mut note));
    let Some(path) = ignored.into_iter().next() else {
        return read.map_err(|error| {
            let path = error.path().iter().map(|segment| segment.to_string().trim_matches(['[', ']']).into()).collect();
            Problem { path, cause: error.inner().message().trim_end().replace("missing field", "missing key") }
        });
    };
    let (key, parents) = path.split_last().expect("an ignored key has a path");
    let cause = match read {
        Ok(value) => {
            let all = serde_json::to_value(value).unwrap_or_default();
            let siblings = all.pointer(&parents.iter().map(|part| format!("/{part}")).collect::<String>());
            unknown(
                "key",
                key,
                siblings.and_then(|v| v.as_object()).into_iter().flat_map(|o| o.keys()).map(String::as_str),
            )
        }
        // A misspelt key that is required shows up as missing too, which names the right spelling.
        Err(error) => {
            format!("unknown key `{key}`, and {}", error.inner().message().trim_end().replace("field", "key"))
        }
    };
    Err(Problem { path, cause })
}

fn ignored_path(path: &serde_ignored::Path) -> Vec<String> {
    use serde_ignored::Path;
    let (parent, last) = match path {
        Path::Root => return Vec::new(),
        Path::Seq { parent, index } => (parent, Some(index.to_string())),
        Path::Map { parent, key } => (parent, Some(key.clone())),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => (parent, None),
    };
    ignored_path(parent).into_iter().chain(last).collect()
}

/// The line of the deepest part of `path` that `text` has.
pub(crate) fn line_of(text: &str, path: &[String]) -> Option<usize> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let (mut value, mut offset) = (&root, None);
    for part in path {
        let next = match value {
            DeValue::Array(items) => part.parse().ok().and_then(|index: usize| items.get(index)),
            other => other.get(part.as_str()),
        };
        let Some(next) = next else { break };
        (value, offset) = (next.get_ref(), Some(next.span().start));
    }
    Some(text[..offset?].matches('\n').count() + 1)
}

/// The parts of a dotted key, which may be quoted as in TOML.
pub(super) fn split_key(key: &str) -> Option<Vec<String>> {
    let mut value = Value::Table(format!("{key} = 0").parse().ok()?);
    let mut parts = Vec::new();
    while let Value::Table(table) = value {
        let (part, inner) = table.into_iter().next()?;
        parts.push(part);
        value = inner;
    }
    Some(parts)
}
