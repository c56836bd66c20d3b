//! The scenarios of the commons.

use commonweal_scenarios::commons::{Fishery, Logged, Pasture, Pollution, Subskills};

use crate::Lab;

pub(super) fn add_to(lab: Lab) -> Lab {
    lab.scenario::<Fishery>().scenario::<Pasture>().scenario::<Pollution>().scenario::<Subskills>().scenario::<Logged>()
}
