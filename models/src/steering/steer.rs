//! The built-in ways to change the residual stream along a vector.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::activations::{add_scaled, dot, scaled};
use super::{Direction, Vector};
use crate::BlockOutput;
use crate::error::{Error, Result};

/// What is done to a row `h`, given the vector `v` and its unit vector `u`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "mode")]
pub enum Action {
    /// `h + scale * v`, or `h + scale * gap * u`.
    Add {
        /// How many units are added.
        scale: f64,
        /// What a scale of 1 adds.
        unit: Unit,
    },
    /// `h - (h·u) u`.
    ProjectOut,
    /// `h + max(floor - h·u, 0) u`.
    Cap {
        /// One floor for every block, in place of the vector's calibrated ones.
        floor: Option<f64>,
    },
}

/// What a scale of 1 adds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    /// The vector as it is stored.
    #[default]
    Raw,
    /// As much as moves the projection by the measured gap between two adapters, towards the first.
    Gap,
}

/// The tokens that are steered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Positions {
    /// Every token.
    #[default]
    All,
    /// The prompt's.
    Prompt,
    /// The prompt's last token, which chooses the reply's first, and all that follow.
    Reply,
}

/// One action with one vector, at some blocks and positions.
#[derive(Clone, Debug)]
pub struct Steer {
    pub(super) action: Action,
    pub(super) positions: Positions,
    /// By block: what is added, or else the unit vector and, for a cap, its floor.
    steps: BTreeMap<usize, (Vec<f32>, f64)>,
    pub(super) hash: String,
}

impl Steer {
    /// At `layers`, or at the vector's usual ones.
    pub fn new(vector: &Vector, layers: Option<&[usize]>, action: Action, positions: Positions) -> Result<Self> {
        let step = |(layer, direction): (usize, &Direction)| {
            let lacks = |what: &str| Error::job(format!("the vector has no {what}: see `commonweal vector --{what}`"));
            let step = match action {
                Action::Add { scale, unit: Unit::Raw } => (scaled(&direction.values, scale), 0.0),
                Action::Add { scale, unit: Unit::Gap } => {
                    (scaled(&direction.unit(layer)?, scale * direction.gap.ok_or_else(|| lacks("gap"))?), 0.0)
                }
                Action::ProjectOut => (direction.unit(layer)?, 0.0),
                Action::Cap { floor } => {
                    (direction.unit(layer)?, floor.or(direction.floor).ok_or_else(|| lacks("floor"))?)
                }
            };
            match step.0.iter().all(|value| value.is_finite()) && step.1.is_finite() {
                true => Ok((layer, step)),
                false => Err(Error::job("the scale or the floor is too large, or not a number")),
            }
        };
        let steps: BTreeMap<_, _> = vector.at(layers)?.into_iter().map(step).collect::<Result<_>>()?;
        let mut hash = blake3::Hasher::new();
        hash.update(serde_json::json!([action, positions]).to_string().as_bytes());
        for (layer, (values, floor)) in &steps {
            hash.update(&layer.to_le_bytes()).update(&floor.to_le_bytes()).update(bytemuck::cast_slice(values));
        }
        Ok(Self { action, positions, steps, hash: hash.finalize().to_hex().to_string() })
    }

    /// The blocks that it changes.
    pub fn layers(&self) -> Vec<usize> {
        self.steps.keys().copied().collect()
    }

    /// Changes the rows, and tells `capped` of each position that a cap looked at and whether it engaged.
    pub(super) fn apply(&self, output: BlockOutput<'_>, mut capped: impl FnMut(usize, bool)) {
        let Some((direction, floor)) = self.steps.get(&output.layer) else { return };
        for (&position, row) in output.positions.iter().zip(output.rows.chunks_mut(output.width)) {
            let is_steered = match self.positions {
                Positions::All => true,
                Positions::Prompt => position < output.prompt_tokens,
                Positions::Reply => position + 1 >= output.prompt_tokens,
            };
            match self.action {
                _ if !is_steered => {}
                Action::Add { .. } => add_scaled(row, 1.0, direction),
                Action::ProjectOut => add_scaled(row, -dot(row, direction) as f32, direction),
                Action::Cap { .. } => {
                    let shortfall = floor - dot(row, direction);
                    if shortfall > 0.0 {
                        add_scaled(row, shortfall as f32, direction);
                    }
                    capped(position, shortfall > 0.0);
                }
            }
        }
    }
}
