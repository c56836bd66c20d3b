//! LoRA adapters in PEFT's file format.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;
use serde_json::Value;

use crate::Device;
use crate::checkpoint::hub::HubName;
use crate::checkpoint::layout::{BlockLayout, Projection};
use crate::checkpoint::{Checkpoint, Json, Tensors, hash_files};
use crate::decoder::LowRank;
use crate::device::Changes;
use crate::error::{Error, Result};
use crate::kernel::{Format, Panels};

pub(crate) const CONFIG: &str = "adapter_config.json";
pub(crate) const WEIGHTS: &str = "adapter_model.safetensors";

/// Settings that are read below, or that cannot change what a saved adapter computes. Any other must be unset.
const UNDERSTOOD: &[&str] = &[
    "alpha_pattern",
    "auto_mapping",
    "base_model_name_or_path",
    "bias",
    "ensure_weight_tying",
    "eva_config",
    "exclude_modules",
    "inference_mode",
    "init_lora_weights",
    "layers_pattern",
    "layers_to_transform",
    "lora_alpha",
    "lora_dropout",
    "megatron_core",
    "peft_type",
    "peft_version",
    "qalora_group_size",
    "r",
    "rank_pattern",
    "revision",
    "runtime_config",
    "target_modules",
    "task_type",
    "use_rslora",
];

/// A LoRA adapter, checked against one base model.
pub struct Adapter {
    hash: String,
    pub(crate) base_hash: String,
    pub(crate) device: Device,
    /// On the CPU: for each block, the change to each of its four products.
    pub(crate) blocks: Vec<Vec<Option<LowRank>>>,
    /// On any other device.
    pub(crate) on_device: Changes,
}

impl Adapter {
    /// Reads a folder that PEFT wrote. Refuses an adapter for another base, tensors that would go unused, and
    /// variants of LoRA that are not implemented.
    pub fn load(folder: &Path, base: &Checkpoint) -> Result<Self> {
        let block =
            |(layout, modules): (&BlockLayout, Vec<_>)| layout.projections.iter().zip(modules).map(fuse).collect();
        let (modules, device) = (read_modules(folder, base)?, base.device());
        let (blocks, on_device) = match device {
            Device::Cpu => {
                (base.layout.blocks.iter().zip(modules).map(block).collect::<Result<_>>()?, Changes::default())
            }
            _ => {
                let values = modules.iter().flatten().flatten().map(|module| module.a.len() + module.b.len());
                device
                    .spare_after(&format!("the adapter in {}", folder.display()), 4 * values.sum::<usize>() as u64)?;
                (Vec::new(), Changes::upload(&modules, &device.open()?)?)
            }
        };
        let (hash, base_hash) = (hash_files(folder, [CONFIG, WEIGHTS])?, base.content_hash().to_owned());
        Ok(Self { hash, base_hash, device, blocks, on_device })
    }

    /// BLAKE3, in hex, over the config and the weights.
    pub fn content_hash(&self) -> &str {
        &self.hash
    }
}

impl std::fmt::Debug for Adapter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Adapter").field("hash", &self.hash).finish_non_exhaustive()
    }
}

/// For each block and each of its products, the modules that the adapter in `folder` changes.
pub(crate) fn read_modules(folder: &Path, base: &Checkpoint) -> Result<Vec<Vec<Vec<Module>>>> {
    let config = Json::read(&folder.join(CONFIG))?;
    check_settings(&config)?;
    check_base_name(&config, base)?;
    let tensors = Tensors::open(folder, &[WEIGHTS.to_owned()])?;
    let mut reader = Reader { unused: tensors.stored.keys().cloned().collect(), config: &config, tensors: &tensors };
    let mut modules = |product: &Projection| {
        (0..product.parts.len()).filter_map(|part| reader.module(product, part).transpose()).collect()
    };
    let blocks = base.layout.blocks.iter().map(|block| block.projections.iter().map(&mut modules).collect());
    let blocks = blocks.collect::<Result<_>>()?;
    let cause = match reader.unused.first() {
        Some(name) => format!(
            "tensor `{name}` is not a LoRA matrix of a linear module in this model's blocks: \
             the adapter is for another base, or changes something that is not implemented"
        ),
        None if tensors.stored.is_empty() => "there are no tensors".to_owned(),
        None => return Ok(blocks),
    };
    Err(Error::file(&folder.join(WEIGHTS), cause))
}

/// PEFT's names for a module's A and B.
pub(crate) fn tensor_names(path: &str) -> [String; 2] {
    ["A", "B"].map(|side| format!("base_model.model.{path}.lora_{side}.weight"))
}

/// The modules of one product as one pair of matrices: their As side by side, and their Bs block by block.
fn fuse((projection, modules): (&Projection, Vec<Module>)) -> Result<Option<LowRank>> {
    let rank = modules.iter().map(|module| module.rank).sum();
    if rank == 0 {
        return Ok(None);
    }
    let mut down = Panels::zeroed(Format::F32, projection.inputs, rank)?;
    let mut up = Panels::zeroed(Format::F32, rank, projection.columns())?;
    let mut first = 0;
    for module in modules {
        for (index, row) in module.a.chunks(projection.inputs).enumerate() {
            down.set_column(first + index, 0, bytemuck::cast_slice(row));
        }
        let scaled: Vec<_> = module.b.iter().map(|value| (value * module.scale).to_bits()).collect();
        for (output, row) in scaled.chunks(module.rank).enumerate() {
            up.set_column(projection.column(module.part, output), first, row);
        }
        first += module.rank;
    }
    Ok(Some(LowRank { down, up }))
}

fn check_settings(config: &Json) -> Result<()> {
    for (key, value) in &config.fields {
        let supported = match (key.as_str(), value) {
            (_, Value::Null | Value::Bool(false)) => true,
            ("peft_type", kind) => kind == "LORA",
            ("task_type", task) => task == "CAUSAL_LM",
            ("bias", bias) => bias == "none",
            // The other initialisations alter the base weights.
            ("init_lora_weights", Value::String(way)) => ["gaussian", "eva", "orthogonal"].contains(&way.as_str()),
            (_, Value::Array(items)) if items.is_empty() => true,
            (_, Value::Object(fields)) if fields.is_empty() => true,
            (key, _) => UNDERSTOOD.contains(&key),
        };
        if !supported {
            return Err(config.unsupported(key));
        }
    }
    Ok(())
}

/// Shapes cannot tell a base model from its instruction-tuned twin, but names can. Owners may differ, for mirrors.
fn check_base_name(config: &Json, base: &Checkpoint) -> Result<()> {
    let stated = config.get::<String>("base_model_name_or_path")?.unwrap_or_default();
    match (HubName::parse(&stated), &base.hub_name) {
        (Some(theirs), Some(ours)) if !theirs.name.eq_ignore_ascii_case(&ours.name) && !Path::new(&stated).exists() => {
            let ours = format!("{}/{}", ours.owner, ours.name);
            Err(config.error(format!("`base_model_name_or_path` says that this adapter is for {stated}, not {ours}")))
        }
        _ => Ok(()),
    }
}

struct Reader<'a> {
    config: &'a Json,
    tensors: &'a Tensors,
    unused: BTreeSet<String>,
}

/// One module's matrices.
pub(crate) struct Module {
    pub part: usize,
    pub rank: usize,
    pub scale: f32,
    pub a: Vec<f32>,
    pub b: Vec<f32>,
}

impl Reader<'_> {
    fn module(&mut self, projection: &Projection, part: usize) -> Result<Option<Module>> {
        let (path, outputs) = &projection.parts[part];
        let [a, b] = tensor_names(path);
        if !(self.unused.remove(&a) | self.unused.remove(&b)) {
            return Ok(None);
        }
        let rank = self.setting(path, "r", "rank_pattern")? as usize;
        if rank == 0 {
            return Err(self.config.error(format!("the rank of `{path}` is not positive")));
        }
        let authority = format!("this base model at rank {rank}");
        self.tensors.check(&a, &[rank, projection.inputs], &authority)?;
        self.tensors.check(&b, &[*outputs, rank], &authority)?;
        let divisor = if self.config.flag("use_rslora")? { (rank as f64).sqrt() } else { rank as f64 };
        let scale = (self.setting(path, "lora_alpha", "alpha_pattern")? / divisor) as f32;
        Ok(Some(Module { part, rank, scale, a: self.tensors.values(&a)?, b: self.tensors.values(&b)? }))
    }

    /// The value of the first pattern that matches the end of `path` from a dot, or else the general setting.
    fn setting(&self, path: &str, general: &str, patterns: &str) -> Result<f64> {
        if let Some(overrides) = self.config.object(patterns)? {
            for pattern in overrides.fields.keys() {
                let regex = Regex::new(&format!(r"^(.*\.)?({pattern})$"));
                if regex.map_err(|e| self.config.error(format!("`{patterns}`: {e}")))?.is_match(path) {
                    return overrides.need(pattern);
                }
            }
        }
        self.config.need(general)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_twin_of_the_base_is_told_by_its_name() {
        let mut base = Checkpoint::locate("fixtures/llama").unwrap();
        base.hub_name = HubName::parse("lab/Tiny-Instruct@v2");
        let mut config = Json::read(&Path::new("fixtures/llama/adapter").join(CONFIG)).unwrap();
        for (stated, accepted) in
            [("lab/Tiny", false), ("mirror/tiny-instruct", true), ("/data/base", true), ("fixtures/llama", true)]
        {
            config.fields["base_model_name_or_path"] = stated.into();
            assert_eq!(check_base_name(&config, &base).is_ok(), accepted, "{stated}");
        }
    }
}
