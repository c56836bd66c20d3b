//! LoRA training on the decoder that inference uses, into a folder that PEFT and [`Adapter`](crate::Adapter) load.
//!
//! On one machine's CPU the same inputs give the same adapter to the bit, however often the training was killed and resumed.

mod activation;
mod attention;
mod bands;
mod block;
mod buffer;
mod data;
mod device;
mod folder;
mod head;
mod learner;
mod lora;
mod matrix;
mod network;
mod optimiser;
mod product;
mod recipe;
#[cfg(test)]
mod tests;
mod tree;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rand_core::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::adapter::{self, Module};
use crate::checkpoint::layout::Projection;
use crate::checkpoint::{Json, hash_files, spare_memory};
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::{Checkpoint, Device, Instructions};
pub use data::MAX_DATA_MEGABYTES;
use data::Sequence;
use device::TensorNetwork;
use folder::Folder;
use learner::Learner;
use lora::{Dropout, Lora};
use matrix::Arithmetic;
use network::{Adapters, Network};
pub use recipe::Recipe;

/// Above this much for one sequence's activations, blocks are run a second time in place of keeping them.
const MOST_TAPE_BYTES: usize = 3 << 29;
/// How often the validation loss is measured, besides before the first step.
const VALIDATIONS: usize = 10;

/// One training.
#[derive(Clone, Debug)]
pub struct Training {
    /// JSON Lines of `{"text"}` documents or `{"messages"}` chats.
    pub data: PathBuf,
    /// The same, to measure the loss on and never to learn from.
    pub validation: Option<PathBuf>,
    /// An adapter to carry on from, whose modules, ranks and scales then replace the recipe's.
    pub from: Option<PathBuf>,
    /// How to train.
    pub recipe: Recipe,
    /// How much work a kill may lose. It does not affect the result.
    pub checkpoint_every: Duration,
}

/// What went into a training, and how its loss fell. It is kept as `training.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The content hashes of the model, the data and any adapter that it began from.
    pub inputs: Value,
    /// How it trains.
    pub recipe: Recipe,
    /// The steps of the whole training.
    pub steps: usize,
    /// The tokens that it has predicted so far.
    pub tokens: usize,
    /// For each step so far, the mean loss of its tokens, in nats.
    pub losses: Vec<f64>,
    /// The validation loss after so many steps.
    pub validation: Vec<(usize, f64)>,
}

impl Training {
    /// The default recipe on `data`.
    pub fn new(data: impl Into<PathBuf>) -> Self {
        let checkpoint_every = Duration::from_secs(60);
        Self { data: data.into(), validation: None, from: None, recipe: Recipe::default(), checkpoint_every }
    }

    /// Trains into `out`, or carries on the same training there. `progress` is called before every step,
    /// and may stop the training, which keeps a checkpoint.
    pub fn run(
        &self,
        base: &Checkpoint,
        out: &Path,
        mut progress: impl FnMut(&History) -> ControlFlow<()>,
    ) -> Result<History> {
        let recipe = &self.recipe;
        recipe.check(base.context_length())?;
        let mut sequences = data::read(&self.data, base, recipe.length)?;
        let held_out = self.validation.as_ref().map(|path| data::read(path, base, recipe.length)).transpose()?;
        let order = recipe.order(&mut sequences)?;
        let (mut adapters, config) = self.first_adapters(base)?;
        let fresh = History {
            inputs: self.inputs(base, &sequences, held_out.as_deref())?,
            recipe: recipe.clone(),
            steps: order.len().div_ceil(recipe.batch),
            tokens: 0,
            losses: Vec::new(),
            validation: Vec::new(),
        };
        let folder = Folder::open(out)?;
        if let Some(history) = folder.finished(&fresh)? {
            return Ok(history);
        }
        let mut history = folder.resume(&fresh, &mut adapters)?.unwrap_or(fresh);
        let network: Box<dyn Learner> = match base.device() {
            Device::Cpu => Box::new(load(base)?),
            _ => {
                let lengths = sequences.iter().chain(held_out.iter().flatten()).map(|sequence| sequence.tokens.len());
                let (length, dropout) = (lengths.max().unwrap_or(0), recipe.dropout as f32);
                Box::new(TensorNetwork::load(base, base.format, &adapters, length, dropout)?)
            }
        };
        let (network, arithmetic) = (&*network, arithmetic(base));
        optimiser::each_adapter(&mut adapters).for_each(|lora| lora.repack(arithmetic));

        let mut saved = Instant::now();
        loop {
            let step = history.losses.len();
            let is_due = step % history.steps.div_ceil(VALIDATIONS) == 0 || step == history.steps;
            if let Some(held_out) =
                held_out.as_ref().filter(|_| is_due && history.validation.last().is_none_or(|last| last.0 < step))
            {
                history.validation.push((step, finite(mean_loss(network, &mut adapters, held_out)?, step, out)?));
            }
            if step == history.steps {
                folder.save_adapter(&history, &adapters, &config)?;
                return Ok(history);
            }
            if progress(&history).is_break() {
                return folder.save_checkpoint(&history, &mut adapters).map(|()| history);
            }
            let batch = order.iter().enumerate().skip(step * recipe.batch).take(recipe.batch);
            let batch: Vec<_> = batch.map(|(turn, place)| (turn, &sequences[*place])).collect();
            let (loss, tokens) = self.accumulate(network, &mut adapters, &batch)?;
            let norm = optimiser::gradient_norm(&mut adapters, arithmetic);
            finite(loss + norm, step, out)?;
            // Only now is it known that the present weights are good.
            if saved.elapsed() >= self.checkpoint_every {
                folder.save_checkpoint(&history, &mut adapters)?;
                saved = Instant::now();
            }
            optimiser::step(&mut adapters, arithmetic, recipe, step, recipe.rate(step, history.steps), norm);
            history.losses.push(loss);
            history.tokens += tokens;
        }
    }

    /// Adds the gradient of the mean loss over all of a batch's targets, and gives that loss and their number.
    fn accumulate(
        &self,
        network: &dyn Learner,
        adapters: &mut Adapters,
        batch: &[(usize, &Sequence)],
    ) -> Result<(f64, usize)> {
        let tokens: usize = batch.iter().map(|(_, sequence)| sequence.predicting_rows().count()).sum();
        let dropout = Dropout { rate: self.recipe.dropout as f32, key: self.recipe.seed };
        let batch: Vec<_> = batch.iter().map(|(turn, sequence)| (dropout.for_part(*turn), *sequence)).collect();
        let loss = network.learn_all(adapters, &batch, Some(1.0 / tokens as f32))?;
        Ok((loss / tokens as f64, tokens))
    }

    /// The data counts by its tokens, so a file that was only saved differently still resumes.
    fn inputs(&self, base: &Checkpoint, sequences: &[Sequence], held_out: Option<&[Sequence]>) -> Result<Value> {
        let hash = |sequences: &[Sequence]| {
            let mut hasher = blake3::Hasher::new();
            for Sequence { tokens, targets } in sequences {
                hasher.update(format!("{} {targets:?}", tokens.len()).as_bytes()).update(bytemuck::cast_slice(tokens));
            }
            hasher.finalize().to_string()
        };
        let from =
            self.from.as_ref().map(|folder| hash_files(folder, [adapter::CONFIG, adapter::WEIGHTS])).transpose()?;
        Ok(
            json!({ "model": base.content_hash(), "data": hash(sequences), "validation": held_out.map(hash), "from": from }),
        )
    }

    /// With the config that PEFT needs for them.
    fn first_adapters(&self, base: &Checkpoint) -> Result<(Adapters, Value)> {
        let (Recipe { rank, alpha, dropout, seed, .. }, layout) = (self.recipe.clone(), network::unfused(base).layout);
        let (modules, mut config) = match &self.from {
            Some(folder) => {
                (adapter::read_modules(folder, base)?, Value::from(Json::read(&folder.join(adapter::CONFIG))?.fields))
            }
            None => {
                // PEFT's start: A is uniform within 1 / sqrt(inputs), and B is zero.
                let mut random = Pcg64::seed_from_u64(!seed);
                let mut modules = |Projection { parts, inputs, .. }: &Projection| {
                    let mut uniform =
                        || (random.next_u32() as i32 as f64 / f64::from(i32::MAX) / (*inputs as f64).sqrt()) as f32;
                    let module = |(part, (_, outputs)): (_, &(_, usize))| {
                        let a = std::iter::repeat_with(&mut uniform).take(rank * inputs).collect();
                        Module { part, rank, scale: (alpha / rank as f64) as f32, a, b: vec![0.0; outputs * rank] }
                    };
                    parts.iter().enumerate().map(module).collect()
                };
                let modules =
                    layout.blocks.iter().map(|block| block.projections.iter().map(&mut modules).collect()).collect();
                let paths = layout.blocks[0].projections.iter().flat_map(|projection| &projection.parts);
                let names: Vec<_> = paths.filter_map(|(path, _)| path.rsplit('.').next()).collect();
                let name = base.hub_name.as_ref().map(|hub| format!("{}/{}", hub.owner, hub.name));
                let config = json!({
                    "peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": name,
                    "r": rank, "lora_alpha": alpha, "bias": "none", "target_modules": names, "inference_mode": true,
                });
                (modules, config)
            }
        };
        config["lora_dropout"] = dropout.into();
        let blocks = layout.blocks.iter().zip::<Vec<Vec<_>>>(modules);
        let adapters = blocks.map(|(block, modules)| {
            block.projections.iter().zip(modules).map(|(projection, modules)| Lora::new(projection, modules)).collect()
        });
        Ok((adapters.collect(), config))
    }
}

/// The backward pass reads a transposed copy of the weights.
fn load(base: &Checkpoint) -> Result<Network> {
    let available = spare_memory(base.folder(), &base.layout, base.format, Device::Cpu)?;
    let words: usize =
        base.layout.projections().map(|product| base.format.lines(product.inputs) * product.columns()).sum();
    let needed = (4 * words + MOST_TAPE_BYTES.min(40 * words)) as u64;
    if needed > available {
        return Err(Error::Memory { what: "besides the model, training".into(), needed, available });
    }
    Network::load(base, arithmetic(base))
}

fn arithmetic(base: &Checkpoint) -> Arithmetic {
    Arithmetic { kernel: Kernel::new(Instructions::available()[0]).expect("it is available"), format: base.format }
}

fn mean_loss(network: &dyn Learner, adapters: &mut Adapters, sequences: &[Sequence]) -> Result<f64> {
    let batch: Vec<_> = sequences.iter().map(|sequence| (Dropout { rate: 0.0, key: 0 }, sequence)).collect();
    let total = network.learn_all(adapters, &batch, None)?;
    Ok(total / sequences.iter().flat_map(Sequence::predicting_rows).count() as f64)
}

fn finite(value: f64, step: usize, out: &Path) -> Result<f64> {
    let cause = || {
        format!(
            "the loss or its gradient is not finite after {step} steps; lower the learning rate. Any checkpoint in {} is from before that",
            out.display()
        )
    };
    if value.is_finite() { Ok(value) } else { Err(Error::engine(cause())) }
}
