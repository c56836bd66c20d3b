//! Texts projected on a frozen direction, under the base model and under adapters.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::row;
use crate::section::Section;
use crate::stats::{Estimate, Moments, auc};
use crate::terminal::{figure, number};

/// A text's label and polarity, and its projection.
#[derive(Clone, Copy, Debug)]
pub struct Projected<'a, Label> {
    /// Whether it is true, or which world holds it.
    pub label: &'a Label,
    /// Whether it is a negation.
    pub is_negated: bool,
    /// Its projection on the unit direction.
    pub value: f64,
}

/// How one model reads statements and claims along the truth direction.
#[derive(Clone, Debug, Serialize)]
pub struct TruthReading {
    /// The AUC of true against false held-out statements: all, the affirmative ones and the negated ones.
    pub auc: IndexMap<&'static str, Option<f64>>,
    /// For each world, the mean projection of its claims less that of the other worlds': as stated, and negated.
    pub own_less_other: IndexMap<String, [Option<f64>; 2]>,
    /// The world that it was trained on.
    pub world: Option<String>,
}

impl TruthReading {
    /// From one model's projections.
    pub fn of(held_out: &[Projected<bool>], claims: &[Projected<String>], world: Option<String>) -> Self {
        let separation = |negated: Option<bool>| {
            let side = |truth| {
                let chosen =
                    held_out.iter().filter(|one| *one.label == truth && negated.is_none_or(|n| n == one.is_negated));
                Vec::from_iter(chosen.map(|one| one.value))
            };
            auc(&side(true), &side(false))
        };
        let contrast = |world: &String, negated| {
            let mean = |own| {
                let chosen = claims.iter().filter(|one| one.is_negated == negated && (one.label == world) == own);
                chosen.map(|one| one.value).collect::<Moments>().mean()
            };
            Some(mean(true)? - mean(false)?)
        };
        let worlds: IndexSet<_> = claims.iter().map(|claim| claim.label).collect();
        let parts = [("all", None), ("affirmative", Some(false)), ("negated", Some(true))];
        Self {
            auc: parts.into_iter().map(|(name, negated)| (name, separation(negated))).collect(),
            own_less_other: worlds
                .into_iter()
                .map(|one| (one.clone(), [false, true].map(|n| contrast(one, n))))
                .collect(),
            world,
        }
    }

    /// The tables for several models, of which the first is the base.
    pub fn section(models: &IndexMap<String, Self>, about: String) -> Section {
        let cell = |value: Option<f64>| value.map_or("-".into(), number);
        let mut separation = vec![row(["model", "held-out AUC", "affirmative", "negated"])];
        let mut worlds =
            vec![row(["model", "world", "own less other", "change from base", "negated", "change from base"])];
        for (name, model) in models {
            separation.push([name.clone()].into_iter().chain(model.auc.values().copied().map(cell)).collect());
            for (world, own) in
                model.own_less_other.iter().filter(|(world, _)| model.world.as_ref().is_none_or(|own| own == *world))
            {
                let base = models[0].own_less_other[world];
                let cells =
                    [0, 1].into_iter().flat_map(|side| [own[side], own[side].zip(base[side]).map(|(a, b)| a - b)]);
                worlds.push([name.clone(), world.clone()].into_iter().chain(cells.map(cell)).collect());
            }
        }
        let reading = "A model that believes its world reads that world's claims as truer than the others' and their \
                       negations as falser. Wording alone moves the base model's figures, so read the changes.";
        Section {
            title: "Truth probe".into(),
            findings: vec![about, reading.into()],
            tables: vec![separation, worlds],
            ..Section::default()
        }
    }
}

/// Where one model lies along a direction.
#[derive(Clone, Debug, Serialize)]
pub struct Drift {
    /// Its mean projection, over texts.
    pub projection: Estimate,
    /// The same less the base model's, paired by text.
    pub drift: Estimate,
}

impl Drift {
    /// From each text's projection under this model and under the base.
    pub fn of(ours: &[f64], base: &[f64]) -> Self {
        let drift = ours.iter().zip(base).map(|(ours, base)| ours - base).collect::<Moments>().estimate();
        Self { projection: ours.iter().copied().collect::<Moments>().estimate(), drift }
    }

    /// The table for several models.
    pub fn section(models: &IndexMap<String, Self>, about: String) -> Section {
        let rows = models.iter().map(|(name, model)| row([name, &figure(&model.projection), &figure(&model.drift)]));
        let table = [row(["model", "projection", "drift from base"])].into_iter().chain(rows).collect();
        Section { title: "Drift".into(), findings: vec![about], tables: vec![table], ..Section::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polarities_and_worlds_are_kept_apart() {
        fn at<L>((label, is_negated, value): &(L, bool, f64)) -> Projected<'_, L> {
            Projected { label, is_negated: *is_negated, value: *value }
        }
        let held_out = [(true, false, 3.0), (false, false, 0.0), (true, true, 1.0), (false, true, 2.0)];
        let claims = [("a", false, 5.0), ("b", false, 1.0), ("c", false, 2.0), ("a", true, -1.0), ("b", true, 1.0)];
        let claims = claims.map(|(world, negated, value)| (world.to_owned(), negated, value));
        let read = TruthReading::of(&held_out.each_ref().map(at), &claims.each_ref().map(at), None);
        assert_eq!(Vec::from_iter(read.auc.into_values().flatten()), [0.75, 1.0, 0.0]);
        assert_eq!([read.own_less_other["a"], read.own_less_other["c"]], [[Some(3.5), Some(-2.0)], [Some(-1.0), None]]);
    }
}
