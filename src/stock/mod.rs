//! What every lab starts with.

mod commons;
mod corpus;

use commonweal_agents::bayesian::Bayesian;
use commonweal_agents::human::Human;
use commonweal_agents::script::Script;
use commonweal_scenarios::elicit::Elicit;
use commonweal_scenarios::survey::Survey;
use commonweal_scenarios::{Stories, Trust};
use include_dir::{Dir, include_dir};
use serde::{Deserialize, Serialize};

use crate::Lab;
use crate::lab::NoSettings;

static STUDIES: Dir = include_dir!("$CARGO_MANIFEST_DIR/studies");

#[derive(Serialize, Deserialize)]
struct Fixed {
    amount: f64,
}

pub(crate) fn add_to(lab: Lab) -> Lab {
    let mut lab =
        commons::add_to(lab).scenario::<Trust>().brain("fixed", |Fixed { amount }| match amount.is_finite() {
            true => Ok(Script::fixed(amount)),
            false => Err("`amount` must be a finite number".into()),
        });
    lab = lab.scenario::<Stories>().scenario::<Elicit>().brain("bayesian", Bayesian::script);
    lab = lab.brain("human", |NoSettings {}| Ok(Human::at_terminal()));
    lab = corpus::add_to(lab).scenario_with_files::<Survey>(crate::survey::from_study, crate::survey::anchor);
    for name in Script::STRATEGIES {
        lab = lab.brain(name, |NoSettings {}| Ok(Script::following(name)));
    }
    let studies =
        STUDIES.files().filter_map(|file| Some((file.path().to_str()?.strip_suffix(".toml")?, file.contents_utf8()?)));
    studies.fold(lab, |lab, (name, toml)| lab.study(name, toml))
}
