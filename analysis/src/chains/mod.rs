//! What iterated-learning chains say about a prior.

use commonweal_sim::journal::{Journal, JournalError};

use crate::Summary;

/// Adds the figures of every condition that declares chains.
pub(crate) fn extend(_summary: &mut Summary, _journal: &Journal) -> Result<(), JournalError> {
    Ok(())
}
