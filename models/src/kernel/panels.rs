//! The layout of a product's right operand: weights, keys and values.
//!
//! A panel holds [`PANEL`] columns as a run of lines, with one 32-bit word for each column in a line. A word is one
//! f32, or two bf16 values that are neighbours along the inner dimension. A tile reads a panel from front to back.

use std::ops::{Deref, DerefMut, Range};

use memmap2::MmapMut;

use crate::error::{Error, Result};

/// The columns in a panel.
pub const PANEL: usize = 64;

/// How values are stored in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Bf16,
    F32,
}

impl Format {
    /// The lines that hold `depth` values of each column.
    pub fn lines(self, depth: usize) -> usize {
        depth.div_ceil(self.per_word())
    }

    pub fn per_word(self) -> usize {
        match self {
            Self::Bf16 => 2,
            Self::F32 => 1,
        }
    }
}

/// Two values rounded to the nearest bf16, ties to even, in one word.
#[inline(always)]
pub fn pair(low: f32, high: f32) -> u32 {
    let round = |value: f32| {
        let bits = value.to_bits();
        if value.is_nan() { 0x7fc0 } else { (bits + 0x7fff + (bits >> 16 & 1)) >> 16 }
    };
    round(low) | round(high) << 16
}

/// Zeroed words that are aligned for vector loads, on huge pages where the system has them.
pub struct Words(MmapMut);

impl Words {
    pub fn zeroed(len: usize) -> Result<Self> {
        let bytes = len * size_of::<u32>();
        let map = MmapMut::map_anon(bytes).map_err(|e| Error::engine(format!("cannot allocate {bytes} bytes: {e}")))?;
        // Only a hint: ordinary pages work too.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self(map))
    }
}

impl Deref for Words {
    type Target = [u32];

    #[inline]
    fn deref(&self) -> &[u32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Words {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// A matrix as panels, one after another. Columns past the last are zero.
pub struct Panels {
    pub format: Format,
    pub depth: usize,
    pub words: Words,
}

impl Panels {
    pub fn zeroed(format: Format, depth: usize, columns: usize) -> Result<Self> {
        Ok(Self { format, depth, words: Words::zeroed(format.lines(depth) * columns.next_multiple_of(PANEL))? })
    }

    /// The words in one panel.
    pub fn panel_len(&self) -> usize {
        self.format.lines(self.depth) * PANEL
    }

    pub fn count(&self) -> usize {
        self.words.len() / self.panel_len()
    }

    pub fn panel(&self, index: usize) -> &[u32] {
        &self.words[index * self.panel_len()..][..self.panel_len()]
    }

    /// Some `lines` of a panel, in even stretches of at most `most`: the lines before each, its words, and the words
    /// that come next. After the last stretch, those are the first of the next panel.
    pub fn stretches(
        &self,
        index: usize,
        lines: Range<usize>,
        most: usize,
    ) -> impl Iterator<Item = (usize, &[u32], &[u32])> {
        let (count, all) = (lines.len(), &*self.words);
        let stretch = count.div_ceil(count.div_ceil(most));
        let words = move |index: usize, done: usize| {
            let start = index * self.panel_len() + (lines.start + done) * PANEL;
            all.get(start..start + stretch.min(count - done) * PANEL).unwrap_or_default()
        };
        (0..count).step_by(stretch).map(move |done| {
            let next = if done + stretch < count { words(index, done + stretch) } else { words(index + 1, 0) };
            (done, words(index, done), next)
        })
    }

    /// Writes words of one column, starting at line `first`.
    pub fn set_column(&mut self, column: usize, first: usize, words: &[u32]) {
        let start = column / PANEL * self.panel_len() + first * PANEL;
        for (line, word) in self.words[start..][..words.len() * PANEL].as_chunks_mut::<PANEL>().0.iter_mut().zip(words)
        {
            line[column % PANEL] = *word;
        }
    }

    /// Writes one word for each column.
    pub fn set_line(&mut self, line: usize, words: &[u32]) {
        let panel_len = self.panel_len();
        for (panel, words) in self.words.chunks_mut(panel_len).zip(words.chunks(PANEL)) {
            panel[line * PANEL..][..words.len()].copy_from_slice(words);
        }
    }

    pub fn read_column(&self, column: usize, values: &mut [f32]) {
        let words = self.panel(column / PANEL).as_chunks::<PANEL>().0.iter().map(|line| line[column % PANEL]);
        match self.format {
            Format::F32 => values.iter_mut().zip(words).for_each(|(value, word)| *value = f32::from_bits(word)),
            Format::Bf16 => values.as_chunks_mut().0.iter_mut().zip(words).for_each(|(values, word)| {
                *values = [f32::from_bits(word << 16), f32::from_bits(word & 0xffff_0000)];
            }),
        }
    }
}
