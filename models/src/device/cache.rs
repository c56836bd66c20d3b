//! Keys and values on a device. The engine's pages hold only their places here.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::{Device, Result, Tensor};

use super::{Weights, indices};
use crate::decoder::PAGE;

/// Copying one stretch of rows costs about as much as scattering this many.
const ROWS_FOR_A_COPY: usize = 12;

pub struct Cache {
    /// For each block, a row for each slot: the keys of every head, and then the values.
    pub layers: Vec<Tensor>,
    pub places: Arc<Places>,
}

/// Hands out the cache's pages.
pub struct Places(Mutex<Ledger>);

struct Ledger {
    /// The lowest goes first, so that a long prompt's pages tend to be neighbours.
    free: BTreeSet<usize>,
    /// From one page to another, before the next step.
    copies: Vec<(usize, usize)>,
}

/// One page of the cache, which is free again once this is dropped.
pub struct Place {
    pub index: usize,
    places: Arc<Places>,
}

impl Cache {
    pub fn new(model: &Weights, pages: usize) -> Result<Self> {
        let shape = (pages * PAGE, 2 * model.config.kv_width());
        // Metal rounds a buffer up to a power of two, unless it is copied from the processor.
        let maker = if model.device.is_metal() { &Device::Cpu } else { &model.device };
        let layers =
            (0..model.config.layers()).map(|_| Tensor::zeros(shape, model.dtype, maker)?.to_device(&model.device));
        let ledger = Ledger { free: (0..pages).collect(), copies: Vec::new() };
        Ok(Self { layers: layers.collect::<Result<_>>()?, places: Arc::new(Places(Mutex::new(ledger))) })
    }

    /// Makes the copies that are owed. All are read before any is written, as a source may have been handed out again.
    pub fn settle(&self) -> Result<()> {
        let (from, to): (Vec<_>, Vec<_>) = std::mem::take(&mut self.places.ledger().copies).into_iter().unzip();
        if from.is_empty() {
            return Ok(());
        }
        let by_page = |layer: &Tensor| layer.reshape(((), PAGE * layer.dim(1)?));
        let from = indices(from.into_iter().map(Some), self.layers[0].device())?;
        let to = Destination::new(&to, &by_page(&self.layers[0])?)?;
        self.layers.iter().map(by_page).try_for_each(|pages| {
            let pages = pages?;
            to.write(&pages.index_select(&from, 0)?, &pages)
        })
    }
}

impl Places {
    /// A page of any content, or one that will be a copy of `original`.
    pub fn take(self: &Arc<Self>, original: Option<&Place>) -> crate::error::Result<Place> {
        let mut ledger = self.ledger();
        let index = ledger.free.pop_first().ok_or_else(|| crate::Error::engine("the device's cache is full"))?;
        ledger.copies.retain(|(_, to)| *to != index);
        ledger.copies.extend(original.map(|original| (original.index, index)));
        Ok(Place { index, places: Arc::clone(self) })
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.places.ledger().free.insert(self.index);
    }
}

/// The rows of a table that some rows are written to.
pub enum Destination {
    /// The first row and the length of each stretch of neighbours.
    Stretches(Vec<(usize, usize)>),
    /// For each value, its row. This is one launch, but a GPU then goes through the rows one after another.
    Scattered(Tensor),
}

impl Destination {
    pub fn new(rows: &[usize], table: &Tensor) -> Result<Self> {
        let stretches: Vec<_> = rows.chunk_by(|a, b| a + 1 == *b).map(|rows| (rows[0], rows.len())).collect();
        if stretches.len() <= rows.len().div_ceil(ROWS_FOR_A_COPY) {
            return Ok(Self::Stretches(stretches));
        }
        let column = indices(rows.iter().copied().map(Some), table.device())?.unsqueeze(1)?;
        column.broadcast_as((rows.len(), table.dim(1)?))?.contiguous().map(Self::Scattered)
    }

    pub fn write(&self, rows: &Tensor, table: &Tensor) -> Result<()> {
        match self {
            Self::Scattered(places) => table.scatter_set(places, rows, 0),
            Self::Stretches(stretches) => stretches
                .iter()
                .try_fold(0, |done, &(first, len)| {
                    table.slice_set(&rows.narrow(0, done, len)?, 0, first).map(|()| done + len)
                })
                .map(drop),
        }
    }
}
