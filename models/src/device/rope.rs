//! The rotations of a batch's rows, on the device.

use candle_core::{Device, Result, Tensor};
use candle_nn::rotary_emb::{rope_i, rope_thd};

use super::gradient::op;
use crate::decoder::Rope;

/// A cosine and a sine for each row and each pair of a head's values.
#[derive(Clone)]
pub struct Rotations {
    cosines: Tensor,
    sines: Tensor,
    interleaved: bool,
}

impl Rotations {
    pub fn new(rope: &Rope, positions: &[usize], head_width: usize, device: &Device) -> Result<Self> {
        let (at, pairs) = (rope.at(positions.iter().copied()), head_width / 2);
        // Pairs that the family leaves alone turn by an angle of 0.
        let table = |half: usize, unturned: f32| {
            let rows = at.table.chunks(at.pairs).skip(half).step_by(2);
            let rows = rows.flat_map(|row| row.iter().copied().chain(std::iter::repeat(unturned)).take(pairs));
            Tensor::from_vec(rows.collect(), (positions.len(), pairs), device)
        };
        Ok(Self { cosines: table(0, 1.0)?, sines: table(1, 0.0)?, interleaved: at.interleaved })
    }

    /// Rotates every head of every row.
    pub fn rotate(&self, heads: &Tensor) -> Result<Tensor> {
        let this = self.clone();
        op(
            [heads],
            |[heads]| self.turn(&heads, &self.sines),
            move |_, by_output| Ok([this.turn(by_output, &this.sines.neg()?)?]),
        )
    }

    fn turn(&self, heads: &Tensor, sines: &Tensor) -> Result<Tensor> {
        let (rows, pairs) = sines.dims2()?;
        let turned = if self.interleaved {
            // This op wants heads before positions, so each row is a sequence of its own.
            let by_row = |table: &Tensor| table.reshape((rows, 1, pairs));
            rope_i(&heads.reshape((rows, (), 1, 2 * pairs))?, &by_row(&self.cosines)?, &by_row(sines)?)
        } else {
            rope_thd(&heads.reshape((1, rows, (), 2 * pairs))?, &self.cosines, sines)
        };
        turned?.reshape(heads.shape())
    }
}
