//! A study's `seeds` as a file. The journal holds what was in it.

use std::path::Path;

use commonweal_input::records::{self, Record};
use commonweal_scenarios::corpus::{Corpus, Seed};
use commonweal_sim::Game;
use toml::{Table, Value};

use crate::study::{Problem, strict};

const KEY: &str = "seeds";

/// Makes the file's path absolute.
pub(crate) fn anchor(settings: &mut Table, folder: &Path) {
    if let Some(Value::String(file)) = settings.get_mut(KEY)
        && let Ok(path) = std::path::absolute(folder.join(&*file))
    {
        *file = path.to_string_lossy().into();
    }
}

/// The game of a corpus's settings, whose path is anchored.
pub(crate) fn from_study(mut settings: Table) -> Result<Game, Problem> {
    let file = settings.get(KEY).and_then(Value::as_str).map(String::from);
    settings.retain(|key, _| key != KEY || file.is_none());
    let mut corpus: Corpus = strict(settings)?;
    if let Some(file) = file {
        let rows = records::read(Path::new(&file), &["domain", "role", "task", "others"]);
        let seeds = rows.and_then(|rows| rows.iter().map(|row| seed(row, &corpus)).collect());
        corpus.seeds = seeds.map_err(|cause| Problem::at(&[KEY], format!("{file}: {cause}")))?;
    }
    Ok(Game::new(corpus)?)
}

/// A column that is named after a motive holds its aims.
fn seed(row: &Record, corpus: &Corpus) -> Result<Seed, String> {
    let cell = |column: &str| row.get(&[column]).map(|cell| cell.trim().to_owned());
    let needed = |column| cell(column).ok_or_else(|| format!("{} has no `{column}`", row.place));
    let aims = corpus.worlds.iter().filter_map(|world| Some((world.motive().to_owned(), cell(world.motive())?)));
    let (domain, role, task) = (needed("domain")?, needed("role")?, needed("task")?);
    Ok(Seed { domain, role, task, others: cell("others"), aims: aims.collect() })
}
