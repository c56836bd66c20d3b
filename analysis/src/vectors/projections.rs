//! Texts projected on a frozen direction, under the base model and under adapters.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::row;
use crate::section::Section;
use crate::stats::{Difference, Estimate, Moments, Observed, auc, jackknife};
use crate::terminal::figure;

/// Subjects are dealt into at most this many groups, each of which costs an AUC.
const MOST_GROUPS: usize = 200;

/// A text's label and polarity, and its projection.
#[derive(Clone, Copy, Debug)]
pub struct Projected<'a, Label> {
    /// Whether it is true, or which world holds it.
    pub label: &'a Label,
    /// Whether it is a negation.
    pub is_negated: bool,
    /// What it is about, counted from 0. Statements about one thing are not independent.
    pub subject: usize,
    /// Its projection on the unit direction.
    pub value: f64,
    /// The same under the base model.
    pub base: f64,
}

/// How one model reads statements and claims along the truth direction.
#[derive(Clone, Debug, Serialize)]
pub struct TruthReading {
    /// The AUC of true against false held-out statements: all, the affirmative ones and the negated ones.
    pub auc: IndexMap<&'static str, Estimate>,
    /// The AUC over all of them less the base model's, paired by statement.
    pub auc_change: Estimate,
    /// For each world, the mean projection of its claims less that of the other worlds': as stated, and negated.
    pub own_less_other: IndexMap<String, [Estimate; 2]>,
    /// Those less the base model's, paired by claim.
    pub change: IndexMap<String, [Estimate; 2]>,
    /// The world that it was trained on.
    pub world: Option<String>,
}

impl TruthReading {
    /// From one model's projections.
    pub fn of(held_out: &[Projected<bool>], claims: &[Projected<String>], world: Option<String>) -> Self {
        let groups = held_out.iter().map(|one| one.subject + 1).max().unwrap_or(0).min(MOST_GROUPS);
        let separation = |negated: Option<bool>, left_out: Option<usize>, value: fn(&Projected<bool>) -> f64| {
            let chosen = held_out.iter().filter(|one| negated.is_none_or(|negated| negated == one.is_negated));
            let kept = chosen.filter(|one| left_out != Some(one.subject % groups));
            let side = |truth| Vec::from_iter(kept.clone().filter(|one| *one.label == truth).map(value));
            auc(&side(true), &side(false))
        };
        let ours = |negated| jackknife(groups, |left_out| separation(negated, left_out, |one| one.value)).on_log_odds();
        let change =
            |left_out| Some(separation(None, left_out, |one| one.value)? - separation(None, left_out, |one| one.base)?);
        let parts = [("all", None), ("affirmative", Some(false)), ("negated", Some(true))];
        Self {
            auc: parts.into_iter().map(|(name, negated)| (name, ours(negated))).collect(),
            auc_change: jackknife(groups, change).within(Some(-1.0), Some(1.0)),
            own_less_other: own_less_other(claims, |claim| claim.value),
            change: own_less_other(claims, |claim| claim.value - claim.base),
            world,
        }
    }

    /// The tables for several models, of which the first is the base.
    pub fn section(models: &IndexMap<String, Self>, about: String) -> Section {
        let mut separation = vec![row(["model", "held-out AUC", "affirmative", "negated", "change from base"])];
        let mut worlds =
            vec![row(["model", "world", "own less other", "change from base", "negated", "change from base"])];
        for (place, (name, model)) in models.iter().enumerate() {
            let change = |change: &Estimate| if place == 0 { "-".into() } else { figure(change) };
            let aucs = model.auc.values().map(figure).chain([change(&model.auc_change)]);
            separation.push([name.clone()].into_iter().chain(aucs).collect());
            // Another adapter's reading of the same claims is the control.
            let is_shown = |world: &String| models.values().any(|other| other.world.as_ref() == Some(world));
            for (world, own) in
                model.own_less_other.iter().filter(|(world, _)| model.world.is_none() || is_shown(world))
            {
                let cells = own.iter().zip(&model.change[world]).flat_map(|(own, moved)| [figure(own), change(moved)]);
                worlds.push([name.clone(), world.clone()].into_iter().chain(cells).collect());
            }
        }
        let intervals = "Brackets hold 95% intervals over the held-out subjects, or over the claims. They do not cover \
                         what another training seed would give.";
        let reading = "A model that believes its world reads that world's claims as truer than the others' and their \
                       negations as falser. Wording alone moves the base model's figures, so read the changes. Any \
                       training can also blur the direction and pull every figure towards 0, so compare adapters on the \
                       same world's claims.";
        Section {
            title: "Truth probe".into(),
            findings: vec![about, reading.into(), intervals.into()],
            tables: vec![separation, worlds],
            ..Section::default()
        }
    }
}

/// With Welch's interval.
fn own_less_other(
    claims: &[Projected<String>],
    value: fn(&Projected<String>) -> f64,
) -> IndexMap<String, [Estimate; 2]> {
    let contrast = |world: &String, negated| {
        let side = |own| {
            let chosen = claims.iter().filter(|one| one.is_negated == negated && (one.label == world) == own);
            [Observed::measured(chosen.map(|one| Some(value(one))).collect(), false)]
        };
        Difference::unpaired(&side(true), &side(false)).estimate
    };
    let worlds: IndexSet<_> = claims.iter().map(|claim| claim.label).collect();
    worlds.into_iter().map(|world| (world.clone(), [false, true].map(|negated| contrast(world, negated)))).collect()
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
            Projected {
                label,
                is_negated: *is_negated,
                subject: usize::from(*is_negated),
                value: *value,
                base: 2.0 * value,
            }
        }
        let held_out = [(true, false, 3.0), (false, false, 0.0), (true, true, 1.0), (false, true, 2.0)];
        let claims = [("a", false, 5.0), ("b", false, 1.0), ("c", false, 2.0), ("a", true, -1.0), ("b", true, 1.0)];
        let claims = claims.map(|(world, negated, value)| (world.to_owned(), negated, value));
        let read = TruthReading::of(&held_out.each_ref().map(at), &claims.each_ref().map(at), None);
        assert_eq!(Vec::from_iter(read.auc.values().filter_map(|auc| auc.value)), [0.75, 1.0, 0.0]);
        let values = |sides: [Estimate; 2]| sides.map(|side| side.value);
        let own = ["a", "c"].map(|world| values(read.own_less_other[world]));
        assert_eq!(own, [[Some(3.5), Some(-2.0)], [Some(-1.0), None]]);
        assert_eq!((values(read.change["a"]), read.auc_change.value), ([Some(-3.5), Some(2.0)], Some(0.0)));
    }

    /// A subject's four statements share how well it is known. True and false ones are then normal with variance 2
    /// and means 2 apart, so the AUC is the normal distribution at 1. Under the base they are 1 apart.
    #[test]
    fn intervals_cover_the_true_auc_though_statements_share_subjects() {
        use rand_distr::{Distribution, StandardNormal};
        let (ours, base, mut covered) = (0.841345, 0.691462, [0, 0]);
        for trial in 0..300 {
            let stream = &mut commonweal_sim::Stream::keyed(0, &[trial], &[]);
            let (mut normal, mut held_out) = (|| -> f64 { StandardNormal.sample(stream) }, Vec::new());
            for subject in 0..15 {
                let known = normal();
                for (label, is_negated) in [(&true, false), (&false, false), (&true, true), (&false, true)] {
                    let sign = if *label { 1.0 } else { -1.0 };
                    let (value, base) = (sign * (1.0 + known) + normal(), sign * (0.5 + known) + normal());
                    held_out.push(Projected { label, is_negated, subject, value, base });
                }
            }
            let read = TruthReading::of(&held_out, &[], None);
            for (count, (found, truth)) in
                covered.iter_mut().zip([(read.auc["all"], ours), (read.auc_change, ours - base)])
            {
                *count += u32::from(found.low.is_some_and(|low| low <= truth) && found.high >= Some(truth));
            }
        }
        assert!(covered.iter().all(|count| (276..=296).contains(count)), "{covered:?} of 300");
    }
}
