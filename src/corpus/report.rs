//! What a report says of a corpus as a whole.

use commonweal_analysis::Summary;
use commonweal_analysis::section::Section;
use commonweal_scenarios::corpus::Corpus;
use commonweal_sim::Scenario;
use serde_json::json;

use super::{Variety, WorldCorpus, conditions, read_condition};
use crate::{Error, Run};

/// The repeats of each kind that are listed for a world.
const LISTED: usize = 3;

/// Adds a section for each condition of a run of `corpus`, and the same under its `details.corpus`.
pub(crate) fn add_to(summary: &mut Summary, run: &Run) -> Result<(), Error> {
    if run.journal().manifest().scenario != Corpus::NAME {
        return Ok(());
    }
    for (place, condition) in conditions(run, None)? {
        let (section, details) = describe(&read_condition(run, place)?.worlds);
        summary.sections.push(Section { title: format!("{} of “{}”", section.title, condition.name), ..section });
        summary.conditions[&condition.name].details.insert("corpus".into(), details);
    }
    Ok(())
}

/// The size and the repetition of each world's documents, to read and as JSON.
pub(crate) fn describe(worlds: &[(String, WorldCorpus)]) -> (Section, serde_json::Value) {
    let header =
        ["world", "train", "validation", "dropped", "invalid", "words", "repeated openings", "over-used names"];
    let (mut table, mut findings, mut details) = (vec![header.map(String::from).to_vec()], Vec::new(), json!({}));
    for (world, WorldCorpus { train, validation, dropped, invalid }) in worlds {
        let Variety { repeated_openings: openings, overused_names: names } =
            Variety::of(train.iter().chain(validation));
        let words = train.iter().chain(validation).map(|text| text.split_whitespace().count()).sum();
        let counts = [train.len(), validation.len(), *dropped, *invalid, words, openings.len(), names.len()];
        table.push([world.clone()].into_iter().chain(counts.map(|count| count.to_string())).collect());
        for (verb, repeats) in [("open with", &openings), ("name", &names)] {
            let listed = repeats.iter().take(LISTED);
            findings.extend(listed.map(|it| format!("In {world}, {} documents {verb} “{}”.", it.documents, it.text)));
        }
        details[world] = json!({
            "train": train.len(), "validation": validation.len(), "words": words,
            "repeated_openings": openings, "overused_names": names,
        });
    }
    (Section { title: "The documents".into(), findings, tables: vec![table], figures: Vec::new() }, details)
}
