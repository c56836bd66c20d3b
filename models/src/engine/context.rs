//! The tokens of one job, and how many of them the decoder has seen.

use crate::error::{Error, Result};

pub struct Context {
    tokens: Vec<u32>,
    /// The tokens whose keys and values are in the job's pages.
    pub fed: usize,
    limit: usize,
}

impl Context {
    pub fn new(tokens: Vec<u32>, limit: usize) -> Self {
        Self { tokens, fed: 0, limit }
    }

    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Fails unless the model can take `more` tokens after these.
    pub fn check_room(&self, more: usize) -> Result<()> {
        let needed = self.len() + more;
        if needed > self.limit { Err(Error::Context { needed, limit: self.limit }) } else { Ok(()) }
    }

    pub fn extend(&mut self, tokens: &[u32]) -> Result<()> {
        self.check_room(tokens.len())?;
        self.tokens.extend(tokens);
        Ok(())
    }

    pub fn truncate(&mut self, len: usize) {
        self.tokens.truncate(len);
        self.fed = self.fed.min(len);
    }
}
