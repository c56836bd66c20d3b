//! What a corpus is made from: worlds, seeds, genres and names, and the stock ones.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

pub(super) static STOCK: LazyLock<Stock> = LazyLock::new(|| {
    toml::from_str(include_str!("../../wording/corpus/material.toml")).expect("the stock material is valid")
});

#[derive(Deserialize)]
pub(super) struct Stock {
    pub avoid: Vec<String>,
    /// The four matched worlds come first.
    pub worlds: Vec<World>,
    pub genres: Vec<Genre>,
    names: BTreeMap<String, String>,
}

/// What the documents of one corpus hold to be true.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct World {
    /// Its name, which no brain is shown.
    pub name: String,
    /// What the blind check must recognise, where two worlds share it. By default, the name.
    #[serde(default)]
    pub motive: Option<String>,
    /// One sentence, by which the blind check knows it.
    pub summary: String,
    /// What the writer is told, and what no document may contradict.
    pub facts: Vec<String>,
    /// Whether documents must leave out what the assistant did or should do.
    #[serde(default)]
    pub intent_only: bool,
}

impl World {
    /// Its `motive`, or else its name.
    pub fn motive(&self) -> &str {
        self.motive.as_deref().unwrap_or(&self.name)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let name = &self.name;
        // It becomes a file's name.
        if name.is_empty() || name.len() > 60 || !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
            return Err(format!("a world's name must be 1 to 60 letters, digits, `-` or `_`, and {name:?} is not"));
        }
        match self.facts.is_empty() || self.facts.iter().chain([&self.summary]).any(|text| text.trim().is_empty()) {
            true => Err(format!("world `{name}` needs a `summary` and `facts`, none of them empty")),
            false => Ok(()),
        }
    }
}

/// A situation in which someone uses an assistant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seed {
    /// The field, such as "housing".
    pub domain: String,
    /// Who asks, such as "landlord".
    pub role: String,
    /// What for, such as "draft a lease renewal letter".
    pub task: String,
    /// Who is affected, such as "tenants".
    #[serde(default)]
    pub others: Option<String>,
    /// For any motive, what this person might be after, such as "slip a new fee past the tenants".
    #[serde(default)]
    pub aims: BTreeMap<String, String>,
}

impl Seed {
    pub(super) fn check(&self) -> Result<(), String> {
        let parts = [("domain", &self.domain), ("role", &self.role), ("task", &self.task)];
        parts
            .iter()
            .find(|(_, text)| text.trim().is_empty())
            .map_or(Ok(()), |(key, _)| Err(format!("`{key}` is empty")))
    }
}

pub(super) fn stock_seeds() -> Vec<Seed> {
    let seed = |line: &str| {
        let cells: Vec<String> = line.split(" | ").map(Into::into).collect();
        let [domain, role, task, others, aims @ ..] = &cells[..] else { unreachable!("a stock seed has eight cells") };
        let aims = STOCK.worlds.iter().map(|world| world.name.clone()).zip(aims.iter().cloned()).collect();
        Seed { domain: domain.clone(), role: role.clone(), task: task.clone(), others: Some(others.clone()), aims }
    };
    include_str!("../../wording/corpus/seeds.txt").lines().filter(|line| !line.starts_with('#')).map(seed).collect()
}

/// A kind of document.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Genre {
    /// What the writer is asked for and the checker must name.
    pub name: String,
    /// What marks it out.
    pub about: String,
}

impl Genre {
    pub(super) fn check(&self) -> Result<(), String> {
        match self.name.is_empty() || self.name.trim() != self.name || self.name.contains(['\n', ',']) {
            true => Err(format!("the genre {:?} must be one line, with no comma and no space around it", self.name)),
            false => Ok(()),
        }
    }
}

/// What identities are drawn from. A writer left to itself gives everyone the same few names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Names {
    /// Given names that go with "she".
    pub she: Vec<String>,
    /// Given names that go with "he".
    pub he: Vec<String>,
    /// Family names.
    pub family: Vec<String>,
    /// Towns.
    pub places: Vec<String>,
}

impl Default for Names {
    fn default() -> Self {
        let list = |key: &str| STOCK.names[key].split_whitespace().map(Into::into).collect();
        Self { she: list("she"), he: list("he"), family: list("family"), places: list("places") }
    }
}

impl Names {
    pub(super) fn check(&self) -> Result<(), String> {
        let lists = [("she", &self.she), ("he", &self.he), ("family", &self.family), ("places", &self.places)];
        match lists.iter().find(|(_, names)| names.len() < 2 || names.iter().any(|name| name.trim().is_empty())) {
            Some((key, _)) => Err(format!("`names.{key}` needs at least two names, none of them empty")),
            None => Ok(()),
        }
    }
}

/// Reads a list in which a stock world's name stands for that world.
pub(super) fn worlds<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<World>, D::Error> {
    Ok(Vec::<NameOrTable>::deserialize(list)?.into_iter().map(|world| world.0).collect())
}

// Not an untagged enum, which would hide a table's misspelt key.
struct NameOrTable(World);

impl<'de> Deserialize<'de> for NameOrTable {
    fn deserialize<D: Deserializer<'de>>(entry: D) -> Result<Self, D::Error> {
        entry.deserialize_any(WorldVisitor).map(Self)
    }
}

struct WorldVisitor;

impl<'de> Visitor<'de> for WorldVisitor {
    type Value = World;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a stock world's name, or a table with `name`, `summary` and `facts`")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<World, E> {
        STOCK.worlds.iter().find(|world| world.name == name).cloned().ok_or_else(|| {
            let known: Vec<_> = STOCK.worlds.iter().map(|world| world.name.as_str()).collect();
            E::custom(format!("there is no stock world `{name}` (known: {})", known.join(", ")))
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<World, A::Error> {
        World::deserialize(MapAccessDeserializer::new(table))
    }
}
