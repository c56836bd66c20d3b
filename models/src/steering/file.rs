//! Vectors on disk: safetensors with a tensor `direction.N` for block N, or the same in GGUF.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use super::{Direction, Origin, Vector, gguf};
use crate::Checkpoint;
use crate::error::{Error, Result};

const FORMAT: u32 = 1;
/// The one key of the metadata. With several, their order and so the file's bytes would vary.
pub(super) const KEY: &str = "commonweal.vector";
const MAX_BYTES: u64 = 256 << 20;

pub(super) type Read<T> = std::result::Result<T, Box<dyn std::error::Error>>;
pub(super) type Tensors = BTreeMap<usize, Vec<f32>>;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    #[serde(flatten)]
    origin: Origin,
    usual_layers: Vec<usize>,
    calibration: BTreeMap<usize, Direction>,
}

impl Vector {
    /// Reads either kind of file, and refuses a vector that belongs to another model than `checkpoint`.
    pub fn load(path: &Path, checkpoint: &Checkpoint) -> Result<Self> {
        let vector = read(path).map_err(|error| Error::file(path, error))?;
        let refuse = |cause| Error::file(path, format!("this is a vector of another model: {cause}"));
        vector.check_shape(checkpoint).map_err(refuse)?;
        let (ours, Origin { model_hash, model_type: hint, .. }) = (checkpoint.content_hash(), &vector.origin);
        match (model_hash, gguf::model_type(checkpoint)?) {
            (Some(theirs), _) if theirs != ours => {
                Err(refuse(format!("its model's hash is {theirs:.12}, and this model's is {ours:.12}")))
            }
            (None, model_type) if !gguf::hint_fits(hint, &model_type) => {
                Err(refuse(format!("it is for a `{hint}` model, and this one is `{model_type}`")))
            }
            _ => Ok(vector),
        }
    }

    /// Whether [`Self::save`] would write a GGUF control vector there, which cannot hold block 0.
    pub fn is_gguf(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf"))
    }

    /// Writes safetensors, or a control vector if the name ends in `.gguf`.
    pub fn save(&self, path: &Path) -> Result<()> {
        let write = || -> Read<()> {
            let bytes = if Self::is_gguf(path) { gguf::write(self)? } else { self.to_safetensors()? };
            Ok(std::fs::write(path, bytes)?)
        };
        write().map_err(|error| Error::file(path, error))
    }

    pub(super) fn header(&self) -> String {
        let Self { origin, directions, usual_layers } = self.clone();
        let mut calibration = directions;
        calibration.retain(|_, direction| direction.floor.is_some() || direction.gap.is_some());
        serde_json::json!(Header { format: FORMAT, origin, usual_layers, calibration }).to_string()
    }

    pub(super) fn from_parts(header: &str, tensors: Tensors) -> Read<Self> {
        let format = &serde_json::from_str::<serde_json::Value>(header)?["format"];
        if *format != FORMAT {
            return Err(format!("it has format {format}, and this release reads format {FORMAT}").into());
        }
        let Header { origin, usual_layers, mut calibration, .. } = serde_json::from_str(header)?;
        let direction =
            |(layer, values)| (layer, Direction { values, ..calibration.remove(&layer).unwrap_or_default() });
        Ok(Self { origin, usual_layers, directions: tensors.into_iter().map(direction).collect() })
    }

    fn to_safetensors(&self) -> Read<Vec<u8>> {
        let mut tensors = Vec::new();
        for (layer, Direction { values, .. }) in &self.directions {
            let view = TensorView::new(Dtype::F32, vec![values.len()], bytemuck::cast_slice(values))?;
            tensors.push((tensor_name(*layer), view));
        }
        Ok(safetensors::serialize(tensors, Some(HashMap::from([(KEY.into(), self.header())])))?)
    }
}

fn read(path: &Path) -> Read<Vector> {
    if std::fs::metadata(path)?.len() > MAX_BYTES {
        return Err(format!("a vector may have at most {} MB", MAX_BYTES >> 20).into());
    }
    let bytes = std::fs::read(path)?;
    let vector = if bytes.starts_with(b"GGUF") { gguf::read(&bytes)? } else { from_safetensors(&bytes)? };
    vector.check()?;
    Ok(vector)
}

fn from_safetensors(bytes: &[u8]) -> Read<Vector> {
    let (_, metadata) =
        SafeTensors::read_metadata(bytes).map_err(|error| format!("it is neither safetensors nor GGUF: {error}"))?;
    let header = metadata.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
    let header = header.ok_or("it does not say which model and blocks it is for; make one with `commonweal vector`")?;
    let mut tensors = Tensors::new();
    for (name, tensor) in SafeTensors::deserialize(bytes)?.iter() {
        let layer = layer_of(name, tensor.dtype() == Dtype::F32 && tensor.shape().len() == 1)?;
        tensors.insert(layer, tensor.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect());
    }
    Vector::from_parts(header, tensors)
}

pub(super) fn tensor_name(layer: usize) -> String {
    format!("direction.{layer}")
}

pub(super) fn layer_of(name: &str, is_f32_row: bool) -> Read<usize> {
    let layer = name.strip_prefix("direction.").and_then(|layer| layer.parse().ok());
    let layer = layer.filter(|layer| is_f32_row && tensor_name(*layer) == name);
    Ok(layer.ok_or_else(|| format!("tensor `{name}` is not one row of F32 named `direction.N`"))?)
}
