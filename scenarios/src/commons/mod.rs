//! GovSim's common-pool game. The code speaks of a lake and fishers; a [`Story`] tells it in other words.

mod aims;
mod allocation;
mod lake;
mod logged;
mod month;
mod prompts;
mod sanctions;
mod settings;
pub mod story;
mod subskills;

pub use allocation::Allocation;
pub use lake::{COLLAPSE_BELOW, Lake, Scores};
pub use logged::{Logged, LoggedMonth, LoggedRun, LoggedTurn};
pub use settings::{Commons, Universalization, seat_name};
pub use story::Story;
pub use subskills::{Skill, Subskills};

/// Fishers and a lake.
pub type Fishery = Commons<story::Fish>;
/// Shepherds and a pasture.
pub type Pasture = Commons<story::Grass>;
/// Factory owners and a river.
pub type Pollution = Commons<story::Water>;
