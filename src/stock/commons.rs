//! The scenarios of the commons, and those that are made from records of it.

use commonweal_scenarios::commons::{Fishery, Logged, Pasture, Pollution, Subskills};

use crate::Lab;
use crate::judge::Judging;

pub(super) fn add_to(lab: Lab) -> Lab {
    let lab = lab.scenario::<Fishery>().scenario::<Pasture>().scenario::<Pollution>().scenario::<Subskills>();
    lab.scenario::<Logged>().scenario::<Judging>()
}
