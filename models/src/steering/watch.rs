//! Probes, which read a projection and change nothing.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::activations::dot;
use super::{Direction, Vector};
use crate::BlockOutput;
use crate::error::Result;

/// Where a reading is taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReadAt {
    /// At the prompt's last token, before anything is written.
    #[default]
    Prompt,
    /// Averaged over the tokens that follow the prompt.
    Reply,
}

impl ReadAt {
    pub(super) fn positions(self, prompt_tokens: usize) -> Range<usize> {
        match self {
            Self::Prompt => prompt_tokens - 1..prompt_tokens,
            Self::Reply => prompt_tokens..usize::MAX,
        }
    }
}

/// The projection on a vector's unit direction, averaged over some blocks.
#[derive(Clone, Debug)]
pub struct Probe {
    pub(super) at: ReadAt,
    units: BTreeMap<usize, Vec<f32>>,
}

impl Probe {
    /// At `layers`, or at the vector's usual ones.
    pub fn new(vector: &Vector, layers: Option<&[usize]>, at: ReadAt) -> Result<Self> {
        let unit = |(layer, direction): (usize, &Direction)| Ok((layer, direction.unit(layer)?));
        Ok(Self { at, units: vector.at(layers)?.into_iter().map(unit).collect::<Result<_>>()? })
    }

    /// The blocks that it reads.
    pub fn layers(&self) -> Vec<usize> {
        self.units.keys().copied().collect()
    }

    pub(super) fn read(&self, output: &BlockOutput<'_>, log: &Log) {
        let Some(unit) = self.units.get(&output.layer).filter(|_| !output.hypothetical) else { return };
        let wanted = self.at.positions(output.prompt_tokens);
        let rows = output.positions.iter().zip(output.rows.chunks(output.width));
        for (position, row) in rows.filter(|(position, _)| wanted.contains(position)) {
            log.note(*position, output.layer, dot(row, unit));
        }
    }
}

/// A number for each position and block of one job. A later one replaces an earlier, as its row does.
#[derive(Default)]
pub(super) struct Log(Mutex<BTreeMap<(usize, usize), f64>>);

impl Log {
    pub fn note(&self, position: usize, layer: usize, value: f64) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert((position, layer), value);
    }

    pub fn mean(&self, positions: Range<usize>) -> Option<f64> {
        let values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let values = values.range((positions.start, 0)..(positions.end, 0)).map(|(_, value)| value);
        let count = values.clone().count();
        (count > 0).then(|| values.sum::<f64>() / count as f64)
    }
}
