//! Gives fused ops a backward pass, so that candle's autograd only has to follow a block's wiring.
//!
//! Left to itself, autograd passes no gradient through a fused op, and computes one for every frozen weight.

use std::sync::{Mutex, PoisonError};

use candle_core::backend::BackendStorage;
use candle_core::{
    CpuStorage, CudaStorage, CustomOp2, Layout, MetalStorage, Result, Shape, Storage, Tensor, Var, bail,
};

/// `forward(inputs)`, for one or two inputs. If one tracks gradients, so does the result, and `backward` is given the
/// inputs and the gradient by the result. Neither function sees a tensor that tracks them.
pub fn op<const N: usize>(
    inputs: [&Tensor; N],
    forward: impl FnOnce([Tensor; N]) -> Result<Tensor>,
    backward: impl Fn([Tensor; N], &Tensor) -> Result<[Tensor; N]> + Send + Sync + 'static,
) -> Result<Tensor> {
    const { assert!(N == 1 || N == 2) };
    let output = forward(inputs.map(Tensor::detach))?;
    if !inputs.iter().any(|input| input.track_op()) {
        return Ok(output);
    }
    let is_plain = output.is_contiguous() && output.layout().start_offset() == 0;
    let output = Mutex::new(Some(if is_plain { output } else { output.force_contiguous()? }));
    inputs[0].apply_op2(inputs[N - 1], Computed::<N, _> { output, backward })
}

/// Runs `function`, and takes the gradient by its result back to that by its input.
pub fn pull_back(
    input: &Tensor,
    by_output: Tensor,
    function: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let input = Var::from_tensor(input)?;
    let root = op(
        [&function(&input)?],
        |[output]| Tensor::zeros(1, output.dtype(), output.device()),
        move |_, _| Ok([by_output.clone()]),
    )?;
    let Some(by_input) = root.backward()?.remove(&input) else { bail!("no gradient reached the input") };
    Ok(by_input.detach())
}

/// An op whose result is known already.
struct Computed<const N: usize, B> {
    output: Mutex<Option<Tensor>>,
    backward: B,
}

impl<const N: usize, B> Computed<N, B> {
    fn hand_over<S: BackendStorage>(&self, of_device: fn(&Storage) -> Option<&S>) -> Result<(S, Shape)> {
        let output = self.output.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(output) = output else { bail!("an op ran twice") };
        let (storage, layout) = output.storage_and_layout();
        let Some(storage) = of_device(&storage) else { bail!("an op's result is on another device than its input") };
        Ok((storage.try_clone(layout)?, layout.shape().clone()))
    }
}

impl<const N: usize, B: Fn([Tensor; N], &Tensor) -> Result<[Tensor; N]>> CustomOp2 for Computed<N, B> {
    fn name(&self) -> &'static str {
        "computed"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        self.hand_over(|storage| if let Storage::Cpu(storage) = storage { Some(storage) } else { None })
    }

    fn cuda_fwd(&self, _: &CudaStorage, _: &Layout, _: &CudaStorage, _: &Layout) -> Result<(CudaStorage, Shape)> {
        self.hand_over(|storage| if let Storage::Cuda(storage) = storage { Some(storage) } else { None })
    }

    fn metal_fwd(&self, _: &MetalStorage, _: &Layout, _: &MetalStorage, _: &Layout) -> Result<(MetalStorage, Shape)> {
        self.hand_over(|storage| if let Storage::Metal(storage) = storage { Some(storage) } else { None })
    }

    fn bwd(&self, a: &Tensor, b: &Tensor, _: &Tensor, by_output: &Tensor) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let inputs = std::array::from_fn(|index| [a, b][index].detach());
        let mut by_inputs = (self.backward)(inputs, &by_output.detach().contiguous()?)?.into_iter();
        Ok((by_inputs.next(), by_inputs.next()))
    }
}
