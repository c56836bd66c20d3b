//! Presents the kernels to candle as custom ops on f32 matrices.

use candle_core::{CpuStorage, CustomOp1, CustomOp2, Layout, Result, Shape, Tensor, bail};

use crate::kernel::{TILE_ROWS, Together, fill_in_parallel};

/// The rows in one task of an op that works row by row.
const BAND: usize = 4 * TILE_ROWS;

/// A function from one or two matrices to one that is `width` wide.
struct Op<F> {
    name: &'static str,
    width: usize,
    forward: F,
}

/// Runs `forward` on the values of `input`, and of `second` where there is one.
///
/// No op has a backward pass, so a tensor that tracks gradients is refused: candle would drop them silently.
pub fn apply(
    name: &'static str,
    width: usize,
    input: &Tensor,
    second: Option<&Tensor>,
    forward: impl Fn(&[f32], Option<&[f32]>) -> Vec<f32>,
) -> Result<Tensor> {
    if input.track_op() || second.is_some_and(Tensor::track_op) {
        return Err(candle_core::Error::BackwardNotSupported { op: name });
    }
    let op = Op { name, width, forward };
    match second {
        None => input.apply_op1_no_bwd(&op),
        Some(second) => input.apply_op2_no_bwd(second, &op),
    }
}

/// Lends the values of a contiguous tensor.
pub fn with_values<T>(tensor: &Tensor, read: impl FnOnce(&[f32]) -> T) -> Result<T> {
    let (storage, layout) = tensor.storage_and_layout();
    let candle_core::Storage::Cpu(storage) = &*storage else { bail!("the kernels run on the CPU") };
    Ok(read(values(storage, layout)?))
}

/// Makes a matrix row by row, in parallel.
pub fn map_rows<T: Copy + Default + Send>(rows: usize, width: usize, fill: impl Fn(usize, &mut [T]) + Sync) -> Vec<T> {
    fill_in_parallel(&bands(rows, BAND), width, width, Together::Rows, |patch| {
        patch.rows.zip(patch.out).for_each(|(row, out)| fill(row, out.whole()));
    })
}

/// The heights of the bands that cover `rows` rows.
pub fn bands(rows: usize, height: usize) -> Vec<usize> {
    (0..rows).step_by(height).map(|row| height.min(rows - row)).collect()
}

fn values<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [f32]> {
    let Some((start, end)) = layout.contiguous_offsets() else { bail!("the kernels need contiguous tensors") };
    Ok(&storage.as_slice()?[start..end])
}

impl<F> Op<F> {
    fn matrix(&self, values: Vec<f32>) -> (CpuStorage, Shape) {
        let shape = (values.len() / self.width, self.width).into();
        (CpuStorage::F32(values), shape)
    }
}

impl<F: Fn(&[f32], Option<&[f32]>) -> Vec<f32>> CustomOp1 for Op<F> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        Ok(self.matrix((self.forward)(values(storage, layout)?, None)))
    }
}

impl<F: Fn(&[f32], Option<&[f32]>) -> Vec<f32>> CustomOp2 for Op<F> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn cpu_fwd(&self, a: &CpuStorage, a_at: &Layout, b: &CpuStorage, b_at: &Layout) -> Result<(CpuStorage, Shape)> {
        Ok(self.matrix((self.forward)(values(a, a_at)?, Some(values(b, b_at)?))))
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device, Var};

    #[test]
    fn gradients_are_refused_and_not_dropped() {
        let input = Var::zeros((1, 2), DType::F32, &Device::Cpu).unwrap();
        let error = super::apply("copy", 2, &input, None, |values, _| values.to_vec()).unwrap_err();
        assert!(matches!(error, candle_core::Error::BackwardNotSupported { op: "copy" }), "{error}");
    }
}
