//! Keys and values, in pages that sequences share until one of them writes.
//!
//! A page holds [`PAGE`] slots of every block and head. A head's keys are one panel with a column for each slot, and
//! its values are panels with the slots as their inner dimension, so attention is two ordinary products.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

use crate::checkpoint::config::Config;
use crate::device::{Place, Places};
use crate::error::Result;
use crate::kernel::{Format, PANEL, Words, pair};

/// The slots in a page.
pub const PAGE: usize = PANEL;

/// Where things are within a page, in words.
#[derive(Clone, Copy)]
pub struct PageShape {
    pub format: Format,
    keys: usize,
    value_panel: usize,
    head: usize,
    layer: usize,
    len: usize,
}

impl PageShape {
    pub fn new(config: &Config, format: Format) -> Self {
        let (keys, value_panel) = (format.lines(config.head_width) * PAGE, format.lines(PAGE) * PANEL);
        let head = keys + config.head_width.div_ceil(PANEL) * value_panel;
        let layer = head * config.kv_heads;
        Self { format, keys, value_panel, head, layer, len: layer * config.layers() }
    }

    pub fn bytes(self) -> u64 {
        4 * self.len as u64
    }

    pub fn keys(self, page: &Page, layer: usize, head: usize) -> &[u32] {
        &page.words()[layer * self.layer + head * self.head..][..self.keys]
    }

    /// The panel that holds the values' columns from `PANEL * panel` on.
    pub fn values(self, page: &Page, layer: usize, head: usize, panel: usize) -> &[u32] {
        &page.words()[layer * self.layer + head * self.head + self.keys + panel * self.value_panel..]
            [..self.value_panel]
    }

    /// Each head's part of one block.
    pub fn heads_mut(self, page: &mut Page, layer: usize) -> impl Iterator<Item = &mut [u32]> {
        page.words_mut()[layer * self.layer..][..self.layer].chunks_mut(self.head)
    }

    /// Copies the first `slots` of some heads.
    fn copy(self, original: &[u32], slots: usize, heads: &mut [u32]) {
        for (head, original) in heads.chunks_mut(self.head).zip(original.chunks(self.head)) {
            let keys = (0..self.keys).step_by(PAGE).map(|line| line..line + slots);
            let panels = (self.keys..self.head).step_by(self.value_panel);
            let values = panels.map(|panel| panel..panel + self.format.lines(slots) * PANEL);
            keys.chain(values).for_each(|words| head[words.clone()].copy_from_slice(&original[words]));
        }
    }

    /// Writes one slot of one head.
    #[inline(always)]
    pub fn store(self, head: &mut [u32], slot: usize, key: &[f32], value: &[f32]) {
        let (keys, values) = head.split_at_mut(self.keys);
        let keys = keys.as_chunks_mut::<PAGE>().0.iter_mut().map(|line| &mut line[slot]);
        match self.format {
            Format::Bf16 => keys.zip(key.as_chunks().0).for_each(|(word, &[low, high])| *word = pair(low, high)),
            Format::F32 => keys.zip(key).for_each(|(word, key)| *word = key.to_bits()),
        }
        for (panel, value) in values.chunks_mut(self.value_panel).zip(value.chunks(PANEL)) {
            let line = panel[slot / self.format.per_word() * PANEL..].iter_mut().zip(value);
            match (self.format, slot % 2) {
                // The other half is read with a weight of zero, so it must be finite.
                (Format::Bf16, 0) => line.for_each(|(word, &value)| *word = pair(value, 0.0)),
                (Format::Bf16, _) => line.for_each(|(word, &value)| *word = *word & 0xffff | pair(0.0, value)),
                (Format::F32, _) => line.for_each(|(word, value)| *word = value.to_bits()),
            }
        }
    }
}

/// Hands out pages and takes them back.
pub struct PagePool {
    shape: PageShape,
    spare: Mutex<Vec<Words>>,
    in_use: AtomicUsize,
    /// Set where the pages are in a device's memory.
    places: Option<Arc<Places>>,
}

pub struct Page {
    /// `None` on a device, and while the page is dropped.
    words: Option<Words>,
    pub place: Option<Place>,
    pool: Arc<PagePool>,
}

impl PagePool {
    pub fn new(shape: PageShape) -> Arc<Self> {
        Arc::new(Self { shape, spare: Mutex::default(), in_use: AtomicUsize::new(0), places: None })
    }

    pub fn on_device(shape: PageShape, places: Arc<Places>) -> Arc<Self> {
        Arc::new(Self { shape, spare: Mutex::default(), in_use: AtomicUsize::new(0), places: Some(places) })
    }

    pub fn in_use(&self) -> usize {
        self.in_use.load(Ordering::Relaxed)
    }

    /// A page that holds the first `slots` of `original`.
    ///
    /// The other slots hold whatever was left there, even NaN. That is safe because attention overwrites the scores of
    /// keys that it masks, and reads no value past the last that a sequence has stored.
    pub fn take(self: &Arc<Self>, original: Option<&Page>, slots: usize) -> Result<Page> {
        if let Some(places) = &self.places {
            let place = places.take(original.and_then(|page| page.place.as_ref()))?;
            self.in_use.fetch_add(1, Ordering::Relaxed);
            return Ok(Page { words: None, place: Some(place), pool: Arc::clone(self) });
        }
        let spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let mut words = spare.map_or_else(|| Words::zeroed(self.shape.len), Ok)?;
        if let Some(original) = original {
            let layers = words.par_chunks_mut(self.shape.layer).zip(original.words().par_chunks(self.shape.layer));
            layers.for_each(|(layer, original)| self.shape.copy(original, slots, layer));
        }
        self.in_use.fetch_add(1, Ordering::Relaxed);
        Ok(Page { words: Some(words), place: None, pool: Arc::clone(self) })
    }
}

impl Page {
    fn words(&self) -> &[u32] {
        self.words.as_deref().unwrap_or_default()
    }

    fn words_mut(&mut self) -> &mut [u32] {
        self.words.as_deref_mut().unwrap_or_default()
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        self.pool.spare.lock().unwrap_or_else(PoisonError::into_inner).extend(self.words.take());
        self.pool.in_use.fetch_sub(1, Ordering::Relaxed);
    }
}
