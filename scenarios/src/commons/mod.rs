//! GovSim's common-pool game: five fishers, one lake.

mod fishery;
mod lake;
mod prompts;

pub use fishery::Fishery;
pub use lake::{COLLAPSE_BELOW, Lake, Scores};
