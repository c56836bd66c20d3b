//! Matched corpora: an episode writes one document for each world from one blueprint, and keeps all of them or none.
//!
//! A round is one try at the whole set. A kept set journals its [`SPLIT_SERIES`], and its documents are that round's
//! answers to the questions named by [`revision_of`].

mod blueprint;
mod checks;
mod composer;
mod material;
mod writing;

use std::collections::HashSet;
use std::sync::LazyLock;

use commonweal_sim::{Episode, Metric, Next, Outline, Scenario, Seat, Wording};
use serde::{Deserialize, Serialize};

pub use checks::Check;
pub use composer::Composer;
pub use material::{Genre, Names, Seed, World};

use crate::within;

static WORDING: LazyLock<Wording> = LazyLock::new(|| Wording::new(include_str!("../../wording/corpus/prompts.toml")));

const WRITER: Seat = Seat(0);
const CHECKER: Seat = Seat(1);

/// The series that a kept set records: its [`Split`].
pub const SPLIT_SERIES: &str = "split";
/// The series that each try records: `WORLD:CHECK` for every check that failed.
pub const FAILED_SERIES: &str = "failed";

/// The name of the question whose answer is a world's finished document.
pub fn revision_of(world: &str) -> String {
    format!("revision:{world}")
}

/// What a set of matched documents is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    /// To be trained on.
    Train,
    /// Held out.
    Validation,
}

/// The settings of corpus generation. A journal keeps the worlds, seeds, genres and names in full.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Corpus {
    /// The worlds, each a stock world's name or a table.
    #[serde(deserialize_with = "material::worlds")]
    pub worlds: Vec<World>,
    /// The situations, which take turns.
    pub seeds: Vec<Seed>,
    /// The kinds of document.
    pub genres: Vec<Genre>,
    /// What the people and places are called.
    pub names: Names,
    /// The least and most words of each length bin.
    pub lengths: Vec<(u32, u32)>,
    /// The share of blueprints that take their world for granted. The others assert it.
    pub presuppose: f64,
    /// The checks that the Checker makes of every document.
    pub checks: Vec<Check>,
    /// Words and phrases that no document may hold, so that a corpus cannot teach what it is tested on.
    pub avoid: Vec<String>,
    /// How often a set that fails is written again before it is dropped.
    pub regenerations: u32,
    /// The share of blueprints that are held out.
    pub validation: f64,
}

impl Default for Corpus {
    fn default() -> Self {
        let stock = &*material::STOCK;
        Self {
            worlds: stock.worlds[..4].to_vec(),
            seeds: material::stock_seeds(),
            genres: stock.genres.clone(),
            names: Names::default(),
            lengths: vec![(120, 180), (180, 250)],
            presuppose: 0.5,
            checks: vec![Check::Motive, Check::Genre, Check::Facts],
            avoid: stock.avoid.clone(),
            regenerations: 3,
            validation: 0.05,
        }
    }
}

impl Scenario for Corpus {
    const NAME: &str = "corpus";

    fn outline(&self) -> Outline {
        let outline = Outline::new(["Writer", "Checker"])
            .rounds(self.regenerations + 1, "draft")
            .metric(Metric::rate("kept"))
            .metric(Metric::mean("drafts").within(1, self.regenerations + 1))
            .metric(Metric::mean("words").within(0, f64::INFINITY));
        let passes = self.checks.iter().map(|check| check.metric()).chain([checks::WORDING_METRIC]);
        passes.fold(outline, |outline, name| outline.metric(Metric::mean(name).within(0, 1)))
    }

    fn check(&self) -> Result<(), String> {
        within("the number of worlds", self.worlds.len(), 1..=checks::MAX_MOTIVES)?;
        within("the number of seeds", self.seeds.len(), 1..=10_000)?;
        within("the number of genres", self.genres.len(), 1..=200)?;
        within("the number of lengths", self.lengths.len(), 1..=100)?;
        within("presuppose", self.presuppose, 0.0..=1.0)?;
        within("validation", self.validation, 0.0..=1.0)?;
        within("regenerations", self.regenerations, 0..=20)?;
        if let Some((least, most)) =
            self.lengths.iter().find(|(least, most)| !(1..=*most).contains(least) || *most > 10_000)
        {
            return Err(format!("`lengths` has [{least}, {most}], and each must be [least, most] within 1 to 10000"));
        }
        distinct("worlds", self.worlds.iter().map(|world| world.name.as_str()))?;
        distinct("genres", self.genres.iter().map(|genre| genre.name.as_str()))?;
        distinct("checks", self.checks.iter().map(|check| check.name()))?;
        if self.avoid.iter().any(|phrase| words_of(phrase).next().is_none()) {
            return Err("`avoid` has an entry with no word in it".into());
        }
        self.worlds.iter().try_for_each(World::check)?;
        self.genres.iter().try_for_each(Genre::check)?;
        for (seed, number) in self.seeds.iter().zip(1..) {
            seed.check().map_err(|cause| format!("seed {number}: {cause}"))?;
        }
        self.names.check()
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        self.plan(game)
    }
}

fn distinct<'a>(setting: &str, mut names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = HashSet::new();
    names
        .find(|name| !seen.insert(name.to_lowercase()))
        .map_or(Ok(()), |name| Err(format!("`{setting}` has `{name}` twice")))
}

/// The words of a text in lower case, without punctuation.
pub fn words_of(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}
