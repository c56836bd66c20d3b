//! From a study's `[brains.NAME]` tables to brains.

#[cfg(feature = "api")]
mod api;
#[cfg(feature = "local")]
mod local;
#[cfg(feature = "local")]
pub(crate) mod served;
#[cfg_attr(not(feature = "api"), path = "no_servers.rs")]
mod servers;
#[cfg(feature = "local")]
pub(crate) mod steering;

use std::path::Path;
use std::sync::Arc;

use commonweal_sim::Brain;
use indexmap::IndexMap;
pub(crate) use servers::Servers;
use toml::{Table, Value};

use crate::Lab;
use crate::error::unknown;
use crate::estimate::ReplyCap;
use crate::study::Problem;

/// A brain, or its version for each replicate.
pub(crate) type Versions = Vec<Arc<dyn Brain>>;

/// A brain's table, checked as far as it can be without the network.
pub(crate) enum Recipe {
    Script(Arc<dyn Brain>),
    #[cfg(feature = "api")]
    Api(api::ApiRecipe),
    #[cfg(feature = "local")]
    Local(local::LocalRecipe),
    /// It needs a cargo feature that is off, which matters only if it has to answer.
    #[cfg(not(all(feature = "api", feature = "local")))]
    Unavailable(String),
}

/// What a model's replies are charged by.
pub(crate) struct Tariff {
    /// The dollars for a million tokens read and written, if they are known.
    pub price: Option<(f64, f64)>,
    pub cap: Option<ReplyCap>,
}

pub(crate) fn is_local(table: &Table) -> bool {
    table.contains_key("model") && !table.contains_key("api") && !table.contains_key("script")
}

/// Makes the paths in a brain's table absolute, taking them from `folder`.
pub(crate) fn anchor_paths(table: &mut Table, folder: &Path) {
    let is_local = is_local(table);
    #[cfg(feature = "local")]
    if is_local {
        steering::anchor_paths(table, folder);
    }
    for (key, value) in table.iter_mut().filter(|(key, _)| is_local && ["model", "adapter"].contains(&key.as_str())) {
        let names = if let Value::Array(names) = value { names.as_mut_slice() } else { std::slice::from_mut(value) };
        for name in names {
            let Some(text) = name.as_str() else { continue };
            let path = folder.join(text);
            // Any other model is a hub name.
            if (key == "adapter" || text.starts_with('.') || path.is_dir())
                && let Ok(path) = std::path::absolute(path)
            {
                *name = Value::from(&*path.to_string_lossy());
            }
        }
    }
}

impl Recipe {
    pub fn read(mut table: Table, lab: &Lab) -> Result<Self, Problem> {
        if let Some(script) = table.remove("script") {
            let name = script.as_str().ok_or_else(|| Problem::at(&["script"], "it must be a script's name"))?;
            let refuse = || Problem::at(&["script"], unknown("script", name, lab.scripts.keys().map(String::as_str)));
            return lab.scripts.get(name).ok_or_else(refuse)?(table).map(Self::Script);
        }
        match (table.contains_key("api"), table.contains_key("model")) {
            #[cfg(feature = "api")]
            (true, _) => api::ApiRecipe::read(table).map(Self::Api),
            #[cfg(feature = "local")]
            (false, true) => local::LocalRecipe::read(table, lab).map(Self::Local),
            (false, false) => {
                let kinds = ["model", "api", "script"];
                let likeness = |key: &&String| kinds.map(|kind| strsim::jaro_winkler(&key.to_lowercase(), kind));
                Err(match table.keys().find(|key| likeness(key).iter().any(|likeness| *likeness > 0.8)) {
                    Some(key) => Problem::at(&[key], unknown("key", key, kinds)),
                    None => Problem::at(&[], "a brain needs `model`, `api` or `script`"),
                })
            }
            #[cfg(not(all(feature = "api", feature = "local")))]
            (is_api, _) => {
                let feature = if is_api { "api" } else { "local" };
                Ok(Self::Unavailable(format!("this program was built without commonweal's `{feature}` feature")))
            }
        }
    }

    pub fn calls_a_server(&self) -> bool {
        #[cfg(feature = "api")]
        return matches!(self, Self::Api(_));
        #[cfg(not(feature = "api"))]
        false
    }

    /// A script has none.
    pub fn tariff(&self) -> Result<Option<Tariff>, Problem> {
        match self {
            Self::Script(_) => Ok(None),
            #[cfg(not(all(feature = "api", feature = "local")))]
            Self::Unavailable(cause) => Err(cause.clone().into()),
            #[cfg(feature = "api")]
            Self::Api(recipe) => recipe.tariff().map(Some),
            #[cfg(feature = "local")]
            Self::Local(_) => Ok(Some(Tariff { price: Some((0.0, 0.0)), cap: None })),
        }
    }

    pub fn replicates(&self) -> usize {
        match self {
            Self::Script(_) => 1,
            #[cfg(not(all(feature = "api", feature = "local")))]
            Self::Unavailable(_) => 1,
            #[cfg(feature = "api")]
            Self::Api(recipe) => recipe.replicates(),
            #[cfg(feature = "local")]
            Self::Local(recipe) => recipe.replicates(),
        }
    }
}

/// Fetches and checks every model and adapter, and only then loads any weights. No server is called yet.
pub(crate) fn build(
    recipes: IndexMap<String, Recipe>,
    budget: Option<f64>,
) -> Result<(IndexMap<String, Versions>, Servers), Problem> {
    #[cfg_attr(not(feature = "api"), expect(unused_mut))]
    let mut servers = Servers::new(budget);
    let mut brains = IndexMap::new();
    #[cfg(feature = "local")]
    let mut shelf = local::Shelf::default();
    for (name, recipe) in recipes {
        match recipe {
            Recipe::Script(brain) => drop(brains.insert(name, vec![brain])),
            #[cfg(not(all(feature = "api", feature = "local")))]
            Recipe::Unavailable(cause) => return Err(Problem::at(&["brains", &name], cause)),
            #[cfg(feature = "api")]
            Recipe::Api(recipe) => {
                let versions = servers.add(&name, recipe).map_err(|problem| problem.under(&["brains", &name]))?;
                brains.insert(name, versions);
            }
            #[cfg(feature = "local")]
            Recipe::Local(recipe) => shelf.add(&name, &recipe).map_err(|problem| problem.under(&["brains", &name]))?,
        }
    }
    #[cfg(feature = "local")]
    for (name, versions) in shelf.load()? {
        brains.insert(name, versions.into_iter().map(|brain| Arc::new(brain) as _).collect());
    }
    Ok((brains, servers))
}

/// A name, or a list of them that gives replicates.
#[cfg(any(feature = "api", feature = "local"))]
#[derive(Clone, serde::Serialize, serde::Deserialize)]
#[serde(untagged, expecting = "it must be a string or a list of strings")]
enum OneOrMore {
    One(String),
    More(Vec<String>),
}

#[cfg(any(feature = "api", feature = "local"))]
impl OneOrMore {
    fn checked(self, key: &str) -> Result<Vec<String>, Problem> {
        let names = match self {
            Self::One(name) => vec![name],
            Self::More(names) => names,
        };
        if !(1..=1000).contains(&names.len()) {
            return Err(Problem::at(&[key], "the list must have 1 to 1000 entries"));
        }
        // Replicates share their random draws, so a repeated one would only narrow the intervals.
        match names.iter().enumerate().find(|(place, name)| names[..*place].contains(name)) {
            Some((_, name)) => Err(Problem::at(&[key], format!("{name} is listed twice; replicates must differ"))),
            None => Ok(names),
        }
    }
}
