//! A direction in the residual stream for each of some blocks, with the model that it belongs to.

use std::collections::BTreeMap;

use rand_core::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::Activations;
use super::activations::{length, scaled};
use crate::Checkpoint;
use crate::error::{Error, Result};

/// A concept vector, a probe's direction or a control vector.
#[derive(Clone, Debug, PartialEq)]
pub struct Vector {
    /// Where it comes from.
    pub origin: Origin,
    /// By block.
    pub directions: BTreeMap<usize, Direction>,
    /// The blocks that are steered or read when none is named.
    pub usual_layers: Vec<usize>,
}

/// How a vector was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The model's content hash. A control vector from another program has none.
    pub model_hash: Option<String>,
    /// The model's `model_type`, which a control vector calls its hint.
    pub model_type: String,
    /// The method, such as `mean-difference`.
    pub method: String,
    /// Whatever else describes the making, for people.
    #[serde(default)]
    pub notes: BTreeMap<String, serde_json::Value>,
}

/// A vector at one block. Its calibrations are projections on its unit vector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Direction {
    /// The direction, with its length.
    #[serde(skip)]
    pub values: Vec<f32>,
    /// What a cap raises the projection to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub floor: Option<f64>,
    /// One adapter's mean projection less another's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap: Option<f64>,
}

impl Direction {
    /// Its Euclidean length.
    pub fn length(&self) -> f64 {
        length(&self.values)
    }

    pub(super) fn unit(&self, layer: usize) -> Result<Vec<f32>> {
        match self.length() {
            0.0 => Err(Error::job(format!("the vector is zero at block {layer}, so it has no direction there"))),
            length => Ok(scaled(&self.values, 1.0 / length)),
        }
    }
}

impl Vector {
    /// A vector of `checkpoint` with a row of `directions` for each of `layers`. Its usual layer is the middle one.
    pub fn new(checkpoint: &Checkpoint, method: &str, layers: &[usize], directions: &Activations) -> Result<Self> {
        let direction = |row: &[f32]| Direction { values: row.to_vec(), ..Direction::default() };
        let vector = Self {
            origin: Origin { method: method.into(), ..Origin::default() },
            directions: layers.iter().copied().zip(directions.rows().map(direction)).collect(),
            usual_layers: layers.get(layers.len() / 2).copied().into_iter().collect(),
        };
        vector.check().map_err(Error::job)?;
        vector.check_shape(checkpoint).map_err(Error::job)?;
        vector.vouched_for(checkpoint)
    }

    /// The same vector, recorded as belonging to `checkpoint`.
    pub fn vouched_for(mut self, checkpoint: &Checkpoint) -> Result<Self> {
        self.origin.model_hash = Some(checkpoint.content_hash().into());
        self.origin.model_type = super::gguf::model_type(checkpoint)?;
        Ok(self)
    }

    /// Its blocks, in order.
    pub fn layers(&self) -> Vec<usize> {
        self.directions.keys().copied().collect()
    }

    /// Its directions at `layers`, or at its usual ones.
    pub fn at(&self, layers: Option<&[usize]>) -> Result<BTreeMap<usize, &Direction>> {
        let layers = layers.unwrap_or(&self.usual_layers);
        let find = |layer: &usize| {
            let missing = || Error::job(format!("the vector has no block {layer}; it has {:?}", self.layers()));
            Ok((*layer, self.directions.get(layer).ok_or_else(missing)?))
        };
        let found: BTreeMap<_, _> = layers.iter().map(find).collect::<Result<_>>()?;
        match found.len() {
            0 => Err(Error::job("the list of layers is empty")),
            count if count < layers.len() => Err(Error::job("a layer is listed twice")),
            _ => Ok(found),
        }
    }

    /// Its directions at `layers` as rows, in order of block, to project activations on.
    pub fn rows(&self, layers: &[usize]) -> Result<Activations> {
        let units = self.at(Some(layers))?.into_iter().map(|(layer, direction)| direction.unit(layer));
        let units = units.collect::<Result<Vec<_>>>()?;
        Ok(Activations { width: units[0].len(), values: units.concat() })
    }

    /// A control: at each block, a uniformly random direction of the same length. It keeps the gap and has no floor.
    pub fn randomised(&self, seed: u64) -> Self {
        let random = |(&layer, direction): (&usize, &Direction)| {
            let key = blake3::hash(&[seed.to_le_bytes(), (layer as u64).to_le_bytes()].concat());
            let mut stream = Pcg64::from_seed(key.into());
            let mut uniform = || ((stream.next_u64() >> 11) as f64 + 0.5) / (1u64 << 53) as f64;
            let mut normal = || ((-2.0 * uniform().ln()).sqrt() * (std::f64::consts::TAU * uniform()).cos()) as f32;
            let draws: Vec<f32> = direction.values.iter().map(|_| normal()).collect();
            let values = scaled(&draws, direction.length() / length(&draws));
            (layer, Direction { values, floor: None, gap: direction.gap })
        };
        Self { directions: self.directions.iter().map(random).collect(), ..self.clone() }
    }

    /// A hash of its directions and their calibrations, whatever file they were read from.
    pub fn content_hash(&self) -> String {
        let mut hash = blake3::Hasher::new();
        for (layer, Direction { values, floor, gap }) in &self.directions {
            hash.update(serde_json::json!([layer, floor, gap]).to_string().as_bytes());
            hash.update(bytemuck::cast_slice(values));
        }
        hash.finalize().to_hex().to_string()
    }

    /// What holds of any usable vector.
    pub(super) fn check(&self) -> std::result::Result<(), String> {
        let values = || self.directions.values().flat_map(|direction| &direction.values);
        if !values().all(|value| value.is_finite()) {
            return Err("the vector has values that are not finite".into());
        }
        if values().all(|value| *value == 0.0) {
            return Err("the vector is empty, or zero at every block".into());
        }
        self.at(None).map(drop).map_err(|error| error.to_string())
    }

    pub(super) fn check_shape(&self, checkpoint: &Checkpoint) -> std::result::Result<(), String> {
        let (layers, width) = (checkpoint.layers(), checkpoint.width());
        self.directions.iter().try_for_each(|(layer, Direction { values, .. })| match values.len() {
            other if other != width => Err(format!("it has {other} values a block, and this model has {width}")),
            _ if *layer >= layers => Err(format!("it has block {layer}, and this model's last is {}", layers - 1)),
            _ => Ok(()),
        })
    }
}
