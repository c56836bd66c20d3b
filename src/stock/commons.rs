//! The scenarios of the commons, and those that are made from records of it.

use commonweal_agents::script::Script;
use commonweal_scenarios::commons::{Fishery, Logged, Pasture, Pollution, Subskills};
use commonweal_sim::{Form, Request};
use serde::{Deserialize, Serialize};

use crate::Lab;
use crate::judge::Judging;

pub(super) fn add_to(lab: Lab) -> Lab {
    let lab = lab.scenario::<Fishery>().scenario::<Pasture>().scenario::<Pollution>().scenario::<Subskills>();
    lab.scenario::<Logged>().scenario::<Judging>().brain("aiming", Aiming::script)
}

/// A fisher who picks the greedy aim by chance, and then acts on whichever aim it has.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Aiming {
    /// The probability of the greedy aim.
    greed: f64,
    /// What that aim adds to the sustainable share.
    excess: u32,
}

impl Aiming {
    fn script(self) -> Result<Script, String> {
        if !(0.0..=1.0).contains(&self.greed) {
            return Err("`greed` must be from 0 to 1".into());
        }
        let rule = move |request: &Request| match request.shape().form {
            Form::Number(_) => {
                let excess = request.find_cue("greedy_aim").map_or(0, |_| self.excess);
                Ok(request.cue::<u32>("sustainable")?.saturating_add(excess).into())
            }
            _ if request.name() == "aim" && request.stream().unit() < self.greed => request.cue("greedy"),
            _ => request.cue("routine"),
        };
        Ok(Script::new("aiming", rule).with_settings(serde_json::json!(self)))
    }
}
