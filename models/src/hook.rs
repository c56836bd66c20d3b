//! The point at which steering and capture meet the decoder.

/// Reads or changes the residual stream of one job.
///
/// The prefix cache shares work between jobs whose hooks have equal hashes, so a change to a row may depend only on
/// the hash, the layer, the row's position and the row itself.
pub trait Hook: Send + Sync {
    /// A hash of everything that determines what this hook does to a row.
    fn content_hash(&self) -> &str;

    /// Called after every block, with some of the job's rows. A position may be shown more than once; the last
    /// showing that is not hypothetical is the one that stands.
    fn after_block(&self, output: BlockOutput<'_>);

    /// Whether the job must be computed from its first token, so that no position is skipped as cached.
    fn needs_every_position(&self) -> bool {
        false
    }
}

impl std::fmt::Debug for dyn Hook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Hook").field(&self.content_hash()).finish()
    }
}

/// The output of one block for some of a job's tokens.
pub struct BlockOutput<'a> {
    /// The block, counted from 0.
    pub layer: usize,
    /// The position of each row in the job's context.
    pub positions: &'a [usize],
    /// Whether the rows belong to options that are being scored, and not to the context itself.
    pub hypothetical: bool,
    /// The number of values in a row.
    pub width: usize,
    /// The rows, one after another.
    pub rows: &'a mut [f32],
}
