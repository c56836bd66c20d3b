//! The order of a block's parts, whatever they are computed with.
//!
//! Each part takes a residual to add to its result. `norm` also takes which of the block's norms is meant.

use crate::checkpoint::config::Wiring;

impl Wiring {
    /// What the queries, keys and values are made from.
    pub fn attention_input<T: Clone, E>(
        self,
        stream: &T,
        norm: impl Fn(usize, &T, Option<&T>) -> Result<T, E>,
    ) -> Result<T, E> {
        match self {
            Self::PreNorm | Self::Parallel => norm(0, stream, None),
            Self::PostNorm => Ok(stream.clone()),
        }
    }

    /// The block's output, given its input and [`Self::attention_input`].
    pub fn finish<T, E>(
        self,
        stream: &T,
        attention_input: &T,
        norm: impl Fn(usize, &T, Option<&T>) -> Result<T, E>,
        attend: impl FnOnce(Option<&T>) -> Result<T, E>,
        mlp: impl FnOnce(&T, Option<&T>) -> Result<T, E>,
    ) -> Result<T, E> {
        match self {
            Self::PreNorm => {
                let stream = attend(Some(stream))?;
                mlp(&norm(1, &stream, None)?, Some(&stream))
            }
            Self::PostNorm => {
                let stream = norm(0, &attend(None)?, Some(stream))?;
                norm(1, &mlp(&stream, None)?, Some(&stream))
            }
            Self::Parallel => mlp(attention_input, Some(&attend(Some(stream))?)),
        }
    }
}
