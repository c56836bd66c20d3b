//! The point at which steering and capture meet the decoder.

use std::ops::Range;

/// Reads or changes the residual stream of one job.
///
/// The prefix cache shares work between jobs whose hooks have equal hashes, so a change to a row may depend only on
/// the hash, the layer, the row's position and the row itself, and on the prompt's length if the hook says so.
pub trait Hook: Send + Sync {
    /// A hash of everything that determines what this hook does to a row. It is empty if the hook only reads.
    fn content_hash(&self) -> &str;

    /// Called after every block, with some of the job's rows. A position may be shown more than once; the last
    /// showing that is not hypothetical is the one that stands.
    fn after_block(&self, output: BlockOutput<'_>);

    /// The positions that must be computed and shown, even if they are cached or nothing else needs them.
    fn must_see(&self, _prompt_tokens: usize) -> Range<usize> {
        0..0
    }

    /// Whether [`Self::must_see`] extends to a reply's last token. Nothing else needs it, so it costs one more step.
    fn must_see_last_token(&self) -> bool {
        true
    }

    /// Whether it reads or changes this block's output. Other outputs may not be shown.
    fn acts_on(&self, _layer: usize) -> bool {
        true
    }

    /// Whether what it does to a row depends on [`BlockOutput::prompt_tokens`].
    fn depends_on_prompt_length(&self) -> bool {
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
    /// The length of the job's prompt. Later positions are the reply.
    pub prompt_tokens: usize,
    /// Whether the rows belong to options that are being scored, and not to the context itself.
    pub hypothetical: bool,
    /// The number of values in a row.
    pub width: usize,
    /// The rows, one after another.
    pub rows: &'a mut [f32],
}
