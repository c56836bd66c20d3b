//! Corpus generation, and its offline composer.

use commonweal_agents::script::Script;
use commonweal_scenarios::corpus::{Composer, Corpus};
use serde_json::json;

use crate::Lab;
use crate::corpus::seeds;
use crate::lab::NoSettings;

pub(super) fn add_to(lab: Lab) -> Lab {
    lab.scenario_with_files::<Corpus>(seeds::from_study, seeds::anchor).brain("composer", |NoSettings {}| {
        let phrasebook = blake3::hash(Composer::phrasebook().as_bytes()).to_hex();
        Ok(Script::new("composer", Composer::answer).with_settings(json!({ "phrasebook": phrasebook.as_str() })))
    })
}
