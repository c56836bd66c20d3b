//! A condition against the baseline, or a fork against its parent, in every metric that both declare.

use commonweal_sim::{Metric, Name};
use indexmap::IndexMap;
use serde::Serialize;

use crate::sample::{Sample, limits};
use crate::stats::Difference;

/// One condition's figures less another's.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// The other condition, unless it is a fork's parent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<String>,
    /// Whether episode k of one side was matched with episode k of the other.
    pub paired: bool,
    /// If the two sides have different horizons, the shorter, at which survival is compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub common_horizon: Option<u32>,
    /// The difference in each metric.
    pub metrics: IndexMap<Name, Difference>,
}

/// A fork's figures less its parent's.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ForkEffect {
    /// The first round that was played anew.
    pub round: u32,
    /// The episodes that lasted to that round. The others are in the effect too, with no difference.
    pub reached: u64,
    /// The effect over all episodes.
    #[serde(flatten)]
    pub effect: Comparison,
}

impl Comparison {
    /// `None` for different scenarios, whose metrics share nothing but a name.
    pub(crate) fn of(ours: &Sample, theirs: &Sample) -> Option<Self> {
        let paired = ours.draws == theirs.draws && Difference::can_pair(ours.replicates.len(), theirs.replicates.len());
        let horizon = ours.horizon().min(theirs.horizon());
        let is_repeat = paired && ours.repeats(theirs);
        let difference = |metric: &Metric| {
            let their_metrics = &theirs.condition.outline.metrics;
            let same = their_metrics.iter().find(|other| (&other.name, other.kind) == (&metric.name, metric.kind))?;
            let (a, b) = (ours.observe(metric, horizon), theirs.observe(same, horizon));
            let mut difference = if paired { Difference::paired(&a, &b) } else { Difference::unpaired(&a, &b) };
            let ((our_min, our_max), (their_min, their_max)) = (limits(metric, horizon), limits(same, horizon));
            let less = |a: Option<f64>, b: Option<f64>| Some(a? - b?);
            let (min, max) = (less(our_min, their_max), less(our_max, their_min));
            difference.estimate = difference.estimate.within(min, max);
            difference.replicates.iter_mut().for_each(|one| one.estimate = one.estimate.within(min, max));
            Some((metric.name.clone(), if is_repeat { difference.without_inference() } else { difference }))
        };
        (ours.draws.scenario == theirs.draws.scenario).then(|| Self {
            baseline: None,
            paired,
            common_horizon: (ours.horizon() != theirs.horizon()).then_some(horizon),
            metrics: ours.condition.outline.metrics.iter().filter_map(difference).collect(),
        })
    }

    /// Adjusts the p-values of `family` for their number.
    pub(crate) fn adjust<'a>(family: impl Iterator<Item = &'a mut Self>) {
        Difference::adjust(family.flat_map(|comparison| comparison.metrics.values_mut()));
    }
}

impl ForkEffect {
    pub(crate) fn of(fork: &Sample, parent: &Sample) -> Option<Self> {
        let round = fork.condition.branches.last()?.round;
        Some(Self { round, reached: fork.reached_branch, effect: Comparison::of(fork, parent)? })
    }
}
