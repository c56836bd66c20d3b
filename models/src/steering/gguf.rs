//! The control vectors of repeng and llama.cpp. Both add `direction.N` to the output of block N, as we do.

use std::io::Cursor;

use candle_core::quantized::gguf_file::{self, Content, Value};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{Device, Tensor};

use super::file::{KEY, Read, Tensors, layer_of, tensor_name};
use super::{Direction, Origin, Vector};
use crate::Checkpoint;
use crate::checkpoint::Json;
use crate::error::Result;

const ARCHITECTURE: (&str, &str) = ("general.architecture", "controlvector");
const HINT: &str = "controlvector.model_hint";

pub(super) fn model_type(checkpoint: &Checkpoint) -> Result<String> {
    Json::read(&checkpoint.folder().join("config.json"))?.need("model_type")
}

/// repeng's hint is the `model_type`. llama.cpp's is its own name for the family, and it takes OLMo-3 for OLMo-2.
pub(super) fn hint_fits(hint: &str, model_type: &str) -> bool {
    hint.is_empty() || hint == model_type || (hint, model_type) == ("olmo2", "olmo3")
}

pub(super) fn read(bytes: &[u8]) -> Read<Vector> {
    let file = &mut Cursor::new(bytes);
    let content = Content::read(file).map_err(without_trace)?;
    let text = |key: &str| content.metadata.get(key).and_then(|value| value.to_string().ok());
    if text(ARCHITECTURE.0).is_none_or(|architecture| architecture != ARCHITECTURE.1) {
        return Err("it is a GGUF file, but not a control vector".into());
    }
    let mut tensors = Tensors::new();
    for (name, info) in &content.tensor_infos {
        let layer = layer_of(name, info.ggml_dtype == GgmlDType::F32 && info.shape.rank() == 1)?;
        let values = || content.tensor(&mut file.clone(), name, &Device::Cpu)?.dequantize(&Device::Cpu)?.to_vec1();
        tensors.insert(layer, values().map_err(without_trace)?);
    }
    if let Some(header) = text(KEY) {
        return Vector::from_parts(header, tensors);
    }
    let model_type = text(HINT).cloned().unwrap_or_default();
    let direction = |(layer, values)| (layer, Direction { values, ..Direction::default() });
    Ok(Vector {
        origin: Origin { model_type, method: "imported".into(), ..Origin::default() },
        usual_layers: tensors.keys().copied().collect(),
        directions: tensors.into_iter().map(direction).collect(),
    })
}

/// llama.cpp refuses a file with block 0, so that is left out.
pub(super) fn write(vector: &Vector) -> Read<Vec<u8>> {
    let mut vector = vector.clone();
    vector.directions.remove(&0);
    vector.usual_layers.retain(|layer| *layer != 0);
    if vector.usual_layers.is_empty() {
        return Err("a control vector cannot steer block 0; choose other layers".into());
    }
    let mut tensors = Vec::new();
    for (layer, Direction { values, .. }) in &vector.directions {
        let tensor = QTensor::quantize(&Tensor::new(values.as_slice(), &Device::Cpu)?, GgmlDType::F32)?;
        tensors.push((tensor_name(*layer), tensor));
    }
    let metadata = [
        (ARCHITECTURE.0, &Value::String(ARCHITECTURE.1.into())),
        (HINT, &Value::String(vector.origin.model_type.clone())),
        ("controlvector.layer_count", &Value::U32(tensors.len() as u32)),
        (KEY, &Value::String(vector.header())),
    ];
    let mut file = Cursor::new(Vec::new());
    gguf_file::write(&mut file, &metadata, &tensors.iter().map(|(name, t)| (name.as_str(), t)).collect::<Vec<_>>())?;
    Ok(file.into_inner())
}

fn without_trace(error: candle_core::Error) -> String {
    format!("it is a damaged GGUF file: {}", error.to_string().lines().next().unwrap_or_default())
}
