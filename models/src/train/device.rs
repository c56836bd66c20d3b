//! Both passes on a device. The adapters and the optimiser stay in the processor's memory, and cross once a step.
//!
//! Only each block's input is kept. In the backward pass the block is run again under autograd, one block at a time.

use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{Result, Tensor};
use rand_core::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::Learner;
use super::data::Sequence;
use super::lora::{Dropout, Lora, Up};
use super::network::Adapters;
use crate::Checkpoint;
use crate::decoder::{PAGE, Row};
use crate::device::gradient::{op, pull_back};
use crate::device::{self, Attention, Linear, LowRank, Pass, Weights, indices};
use crate::kernel::Format;

/// A dropout mask is put together from so many stretches of this length, drawn once. A device's own generator cannot
/// be keyed, and drawing every value on the processor would take longer than the products do.
const STRETCHES: usize = 1 << 14;
const STRETCH: usize = 256;

pub struct TensorNetwork {
    weights: Weights,
    /// A row for each stretch: 0 where a value is dropped, and else the gain that keeps the mean.
    stretches: Option<Tensor>,
}

/// One module's adapter, with the gradient that it has gathered.
struct Trained {
    /// Where its outputs start among those of its product.
    first_output: usize,
    change: LowRank,
    gradient: Mutex<LowRank>,
}

/// For each of a block's products, the adapters of its modules.
type BlockAdapters = Vec<Vec<Arc<Trained>>>;

/// One block, for one sequence.
struct Step<'a> {
    network: &'a TensorNetwork,
    attention: &'a Attention,
    adapters: &'a BlockAdapters,
    dropout: Dropout,
}

impl TensorNetwork {
    /// For sequences of up to `length` tokens, and a `dropout` that is the rate of all that are not 0.
    pub fn load(
        base: &Checkpoint,
        format: Format,
        adapters: &Adapters,
        length: usize,
        dropout: f32,
    ) -> crate::error::Result<Self> {
        let size =
            |lora: &Lora| lora.down.values.len() + lora.ups.iter().map(|up| up.matrix.values.len()).sum::<usize>();
        let parameters = adapters.iter().flatten().flatten().map(size).sum();
        let needed = base.device().training_bytes(&base.layout, format, length, parameters);
        base.device().spare_after(&format!("training on sequences of {length} tokens"), needed)?;

        let (weights, mut random) = (Weights::load(base, format, format)?, Pcg64Mcg::seed_from_u64(0));
        let threshold = (f64::from(dropout) * f64::from(u32::MAX)) as u32;
        let draws = (0..STRETCHES * STRETCH).map(|_| f32::from(random.next_u32() >= threshold) / (1.0 - dropout));
        let stretches =
            (dropout > 0.0).then(|| Tensor::from_vec(draws.collect(), (STRETCHES, STRETCH), &weights.device));
        Ok(Self { stretches: stretches.transpose()?, weights })
    }

    /// What `input` is multiplied by, if anything is dropped.
    pub(super) fn mask(&self, dropout: Dropout, input: &Tensor) -> Result<Option<Tensor>> {
        let Some(stretches) = self.stretches.as_ref().filter(|_| dropout.rate > 0.0) else { return Ok(None) };
        let (mut random, len) = (Pcg64Mcg::seed_from_u64(dropout.key), input.elem_count());
        let chosen = (0..len.div_ceil(STRETCH)).map(|_| Some(random.next_u32() as usize % STRETCHES));
        let mask = stretches.index_select(&indices(chosen, &self.weights.device)?, 0)?;
        mask.flatten_all()?.narrow(0, 0, len)?.reshape(input.shape()).map(Some)
    }

    fn upload(&self, adapters: &Adapters) -> Result<Vec<BlockAdapters>> {
        let module = |lora: &Lora, up: &Up| {
            let matrix = |values: &[f32]| Tensor::new(values, &self.weights.device)?.reshape((up.ranks.len(), ()));
            let down = matrix(&lora.down.values[up.ranks.start * lora.inputs..up.ranks.end * lora.inputs])?;
            let change = LowRank { down, up: (matrix(&up.matrix.values)? * f64::from(up.scale))? };
            let gradient = LowRank { down: change.down.zeros_like()?, up: change.up.zeros_like()? }.into();
            Ok(Arc::new(Trained { first_output: up.outputs.start, change, gradient }))
        };
        let product =
            |lora: &Option<Lora>| lora.iter().flat_map(|lora| lora.ups.iter().map(|up| module(lora, up))).collect();
        adapters.iter().map(|block| block.iter().map(product).collect()).collect()
    }

    /// The summed loss of a sequence's targets. With a `weight`, the adapters gather that many times its gradient.
    fn learn(
        &self,
        adapters: &[BlockAdapters],
        sequence: &Sequence,
        dropout: Dropout,
        weight: Option<f32>,
    ) -> crate::error::Result<f64> {
        let (weights, tokens) = (&self.weights, &sequence.tokens[..sequence.tokens.len() - 1]);
        let rows = tokens.iter().zip(1..).map(|(&token, trunk)| Row { token, trunk, branch: Vec::new(), read: true });
        let (rows, pages) = (&rows.collect::<Vec<_>>(), (0..tokens.len().div_ceil(PAGE)).collect());
        let batch = weights.plan(&[device::Sequence { rows, pages }])?;
        let block = |layer: usize, stream: &Tensor| {
            let (adapters, dropout) = (&adapters[layer], dropout.for_part(layer));
            weights.block(layer, stream, &batch, |attention| Step { network: self, attention, adapters, dropout })
        };

        let (mut stream, mut inputs) = (weights.embedding.look_up(tokens)?, Vec::new());
        for layer in 0..adapters.len() {
            inputs.extend(weight.map(|_| stream.clone()));
            stream = block(layer, &stream)?;
        }
        let (loss, by_stream) = self.score(&stream, sequence, weight)?;
        if let Some(mut by_stream) = by_stream {
            for (layer, input) in inputs.into_iter().enumerate().rev() {
                by_stream = pull_back(&input, by_stream, |input| block(layer, input))?;
            }
        }
        Ok(loss)
    }

    /// The cross-entropy of the targets and, with a weight, its gradient by the last block's output.
    fn score(&self, stream: &Tensor, sequence: &Sequence, weight: Option<f32>) -> Result<(f64, Option<Tensor>)> {
        let Weights { config, device, final_norm, head, limits, .. } = &self.weights;
        let predicting: Vec<_> = sequence.predicting_rows().collect();
        let (mut losses, mut by_reads) = (Vec::new(), Vec::new());
        for rows in predicting.chunks(limits.piece_rows) {
            let read = stream.index_select(&indices(rows.iter().copied().map(Some), device)?, 0)?;
            let logits = head.forward(&final_norm.forward(&read)?)?;
            let logits = logits.broadcast_sub(&logits.max_keepdim(1)?)?;
            let (shares, targets) = (logits.exp()?, || rows.iter().map(|row| sequence.tokens[row + 1] as usize));
            let totals = shares.sum_keepdim(1)?;
            let places = targets().enumerate().map(|(row, target)| Some(row * config.vocabulary + target));
            let of_targets = logits.flatten_all()?.index_select(&indices(places, device)?, 0)?;
            losses.push((totals.log()?.squeeze(1)? - of_targets)?);
            if let Some(weight) = weight {
                let (by_logits, targets) = (shares.broadcast_div(&totals)?, indices(targets().map(Some), device)?);
                let less_one = Tensor::from_vec(vec![-1f32; rows.len()], (rows.len(), 1), device)?;
                by_logits.scatter_add_set(&targets.unsqueeze(1)?, &less_one, 1)?;
                by_reads.push(final_norm.backward(&read, &(head.backward(&by_logits)? * f64::from(weight))?)?);
            }
        }
        let loss = Tensor::cat(&losses, 0)?.to_vec1::<f32>()?.into_iter().map(f64::from).sum();
        let mut sources = vec![None; stream.dim(0)?];
        predicting.iter().enumerate().for_each(|(source, row)| sources[*row] = Some(source));
        let by_stream = weight.map(|_| Tensor::cat(&by_reads, 0)?.index_select(&indices(sources, device)?, 0));
        Ok((loss, by_stream.transpose()?))
    }
}

impl Learner for TensorNetwork {
    fn learn_all(
        &self,
        adapters: &mut Adapters,
        batch: &[(Dropout, &Sequence)],
        weight: Option<f32>,
    ) -> crate::error::Result<f64> {
        let trained = self.upload(adapters)?;
        let losses = batch.iter().map(|(dropout, sequence)| self.learn(&trained, sequence, *dropout, weight));
        let loss = losses.sum::<crate::error::Result<f64>>()?;
        if weight.is_some() {
            for (lora, modules) in adapters.iter_mut().flatten().zip(trained.iter().flatten()) {
                lora.iter_mut().try_for_each(|lora| add_gradients(lora, modules))?;
            }
        }
        Ok(loss)
    }
}

fn add_gradients(lora: &mut Lora, modules: &[Arc<Trained>]) -> Result<()> {
    let add = |sums: &mut [f32], gradient: &Tensor, scale: f32| {
        let gradient = gradient.flatten_all()?.to_vec1::<f32>()?;
        sums.iter_mut().zip(gradient).for_each(|(sum, value)| *sum += scale * value);
        Ok::<_, candle_core::Error>(())
    };
    for (up, module) in lora.ups.iter_mut().zip(modules) {
        let gradient = module.gradient.lock().unwrap_or_else(PoisonError::into_inner);
        add(&mut lora.down.gradient[up.ranks.start * lora.inputs..], &gradient.down, 1.0)?;
        add(&mut up.matrix.gradient, &gradient.up, up.scale)?;
    }
    Ok(())
}

impl Trained {
    /// Adds to the matrices' gradients, and gives the adapter's part of the input's.
    fn backward(&self, input: &Tensor, by_output: &Tensor) -> Result<Tensor> {
        let LowRank { down, up } = &self.change;
        let (low, by_low) = (input.matmul(&down.t()?)?, by_output.matmul(&up.t()?)?);
        let mut gradient = self.gradient.lock().unwrap_or_else(PoisonError::into_inner);
        gradient.up = (&gradient.up + low.t()?.matmul(by_output)?)?;
        gradient.down = (&gradient.down + by_low.t()?.matmul(input)?)?;
        by_low.matmul(down)
    }
}

impl Pass for Step<'_> {
    fn product(&self, index: usize, modules: &[Linear], input: &Tensor) -> Result<Vec<Tensor>> {
        let mask = self.network.mask(self.dropout.for_part(index), input)?;
        let masked = move |values: Tensor| match &mask {
            Some(mask) => values * mask,
            None => Ok(values),
        };
        let (operand, kept) = (modules[0].operand(&input.detach())?, masked(input.detach())?);
        let output = |(part, module): (usize, &Linear)| {
            let first_output: usize = modules[..part].iter().map(Linear::outputs).sum();
            let adapter = self.adapters[index].iter().find(|adapter| adapter.first_output == first_output);
            let forward = |_| match adapter {
                Some(adapter) => module.forward(&operand)? + adapter.change.forward(&kept)?,
                None => module.forward(&operand),
            };
            let (module, adapter, kept, masked) = (module.clone(), adapter.cloned(), kept.clone(), masked.clone());
            op([input], forward, move |_, by_output| {
                let by_input = module.backward(by_output)?;
                let Some(adapter) = &adapter else { return Ok([by_input]) };
                Ok([(by_input + masked(adapter.backward(&kept, by_output)?)?)?])
            })
        };
        modules.iter().enumerate().map(output).collect()
    }

    fn attend(&self, queries: &Tensor, keys_and_values: &Tensor) -> Result<Tensor> {
        self.attention.forward(queries, keys_and_values)
    }
}
