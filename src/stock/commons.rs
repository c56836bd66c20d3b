//! The scenarios of the commons.

use commonweal_scenarios::Fishery;

use crate::Lab;

pub(super) fn add_to(lab: Lab) -> Lab {
    lab.scenario::<Fishery>()
}
