//! The sentence that a report opens with. It claims no more than the tests support.

use commonweal_sim::MetricKind;

use crate::stats::{Difference, Test, gap};
use crate::terminal::{figure, number, p_value};
use crate::{Comparison, ConditionSummary, EpisodeCounts, ForkEffect, Summary};

const SIGNIFICANCE: f64 = 0.05;

/// How much a difference shows, most first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// It passes its test after adjustment, or there is no chance in it to test.
    Clear,
    /// It passes its test only before adjustment.
    Unadjusted,
    Weak,
    /// The two sides are equal.
    Nil,
}

/// One difference that could be the finding.
struct Candidate<'a> {
    name: &'a str,
    arm: &'a ConditionSummary,
    comparison: &'a Comparison,
    /// The metric's place in the scenario's order, which is taken as its importance.
    place: usize,
    metric: &'a str,
    difference: &'a Difference,
    value: f64,
}

pub(crate) fn state(summary: &Summary) -> String {
    let fork = || strongest(summary, |arm| Some(&arm.fork.as_ref()?.effect)).map(|best| best.in_fork());
    let between = || strongest(summary, |arm| arm.difference.as_ref()).map(|best| best.against_baseline());
    let main = fork().or_else(|| summary.leading_finding.clone()).or_else(between).unwrap_or_else(|| level(summary));
    [Some(main), unfinished(summary), missing_shards(summary)].into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn strongest(summary: &Summary, comparison: fn(&ConditionSummary) -> Option<&Comparison>) -> Option<Candidate<'_>> {
    let compared = summary.conditions.iter().filter_map(|(name, arm)| Some((name, arm, comparison(arm)?)));
    let candidates = compared.flat_map(|(name, arm, comparison)| {
        let headlines = comparison.metrics.iter().filter(|(metric, _)| arm.is_headline(metric));
        headlines.enumerate().filter_map(move |(place, (metric, difference))| {
            Some(Candidate { name, arm, comparison, place, metric, difference, value: difference.estimate.value? })
        })
    });
    let rank = |candidate: &Candidate| (candidate.evidence(), candidate.place);
    candidates.min_by(|a, b| rank(a).cmp(&rank(b)).then(b.value.abs().total_cmp(&a.value.abs())))
}

impl Candidate<'_> {
    fn evidence(&self) -> Evidence {
        let Difference { p, p_holm, estimate, .. } = self.difference;
        let spans_zero = estimate.low.zip(estimate.high).is_some_and(|(low, high)| (low..=high).contains(&0.0));
        match p.zip(*p_holm) {
            _ if self.value == 0.0 => Evidence::Nil,
            _ if spans_zero => Evidence::Weak,
            Some((_, adjusted)) if adjusted < SIGNIFICANCE => Evidence::Clear,
            Some((p, _)) if p < SIGNIFICANCE => Evidence::Unadjusted,
            None if self.arm.distinct_transcripts <= self.arm.replicates as usize => Evidence::Clear,
            None if self.comparison.paired && self.pairs() > 1 && estimate.low.is_none() => Evidence::Clear,
            _ => Evidence::Weak,
        }
    }

    fn against_baseline(&self) -> String {
        let baseline = self.comparison.baseline.as_deref().unwrap_or_default();
        self.sentence(&format!("in “{}” than in “{baseline}”", self.name), &format!("from “{baseline}”"))
    }

    fn in_fork(&self) -> String {
        let sentence = self.sentence(&format!("in the fork of “{}” than in its parent", self.name), "from the parent");
        let Some(fork) = &self.arm.fork else { return sentence };
        let (all, round_name) = (self.arm.episodes.total(), &self.arm.sample.condition.outline.round_name);
        let ForkEffect { reached, round, .. } = fork;
        format!("{sentence} In “{}”, {reached} of {all} episodes reached the fork at {round_name} {round}.", self.name)
    }

    fn sentence(&self, sides: &str, from: &str) -> String {
        let Difference { estimate, p, p_holm, .. } = self.difference;
        let interval = match estimate.low.zip(estimate.high) {
            Some((low, high)) => format!("95% interval of the difference {} to {}", number(low), number(high)),
            None => "no interval, since the difference does not vary".into(),
        };
        let claim = self.claim(sides);
        let Some((p, adjusted)) = p.zip(*p_holm) else {
            return match self.evidence() {
                Evidence::Nil => format!("No metric that could be compared differs {from}."),
                _ if estimate.low.is_some() => format!("{claim} ({interval}), with no test that applies."),
                _ => {
                    format!("{claim}, with no interval or p-value: the episodes are too few or too alike to give one.")
                }
            };
        };
        let support = format!("{interval}; {}", p_value(p));
        match self.evidence() {
            Evidence::Clear => format!("{claim} ({support})."),
            Evidence::Unadjusted => {
                format!(
                    "{claim} ({support}), but among so many comparisons that may be chance (adjusted {}).",
                    p_value(adjusted)
                )
            }
            Evidence::Weak if self.is_too_small_to_pass() => {
                format!("{claim} ({support}), but {} pairs are too few for the test to reach p < 0.05.", self.pairs())
            }
            Evidence::Weak => format!("There is no detectable difference {from}: {claim} ({support})."),
            Evidence::Nil => format!("No metric that could be compared differs {from}."),
        }
    }

    fn claim(&self, sides: &str) -> String {
        let outline = &self.arm.sample.condition.outline;
        let kind = outline.metrics.iter().find(|metric| metric.name == self.metric).map(|metric| metric.kind);
        let rounds = format!("{}s", outline.round_name);
        let unit = if kind == Some(MetricKind::SurvivalTime) { format!(" {rounds}") } else { String::new() };
        let horizon = match (self.comparison.common_horizon, kind) {
            (None, _) => String::new(),
            (Some(last), Some(MetricKind::SurvivalTime | MetricKind::SurvivalRate)) => {
                format!(", over {last} {rounds}")
            }
            (Some(_), _) => format!(", which has another number of {rounds}"),
        };
        let direction = if self.value < 0.0 { "lower" } else { "higher" };
        // The two figures are quoted only if they rest on the same episodes as their difference.
        let is_whole = self.difference.dropped == 0 && self.comparison.common_horizon.is_none();
        let level = self.arm.metrics.get(self.metric).and_then(|estimate| estimate.value).filter(|_| is_whole);
        let levels =
            level.map_or(String::new(), |ours| format!(", {} against {}", number(ours), number(gap(ours, self.value))));
        format!("{} was {}{unit} {direction} {sides}{horizon}{levels}", self.metric, number(self.value.abs()))
    }

    fn pairs(&self) -> u64 {
        self.difference.estimate.n.div_ceil(self.difference.replicates.len().max(1) as u64)
    }

    /// With five pairs the least p-value is 2 / 2^5.
    fn is_too_small_to_pass(&self) -> bool {
        self.difference.test == Some(Test::PairedPermutation) && self.pairs() <= 5
    }
}

/// With nothing to compare, the baseline's first figure.
fn level(summary: &Summary) -> String {
    let Some((name, arm)) = summary.conditions.get_key_value(&summary.baseline) else { return String::new() };
    let alone = match summary.conditions.values().all(|other| other.sample.draws.scenario == arm.sample.draws.scenario)
    {
        _ if summary.conditions.len() == 1 => "",
        true => " No difference between conditions can be estimated.",
        false => " Conditions of different scenarios are not compared.",
    };
    if let Some((metric, bounds)) = arm.survival.as_ref().and_then(|survival| survival.bounds.first())
        && arm.metrics.get(metric).is_some_and(|estimate| estimate.value.is_none())
    {
        let (worst, best) = (number(bounds.worst), number(bounds.best));
        return format!("In “{name}”, {metric} is between {worst} and {best}: the survivors were censored.{alone}");
    }
    match arm.metrics.iter().find(|(metric, estimate)| arm.is_headline(metric) && estimate.value.is_some()) {
        Some((metric, estimate)) => {
            let interval = if estimate.low.is_none() { ", with no interval since it does not vary" } else { "" };
            let episodes = if estimate.n == 1 { "1 episode".into() } else { format!("{} episodes", estimate.n) };
            format!("In “{name}”, {metric} was {} over {episodes}{interval}.{alone}", figure(estimate))
        }
        None if arm.metrics.is_empty() => {
            format!("“{name}” has {} complete episodes and no metric.", arm.episodes.complete)
        }
        None => format!("There is no figure for “{name}”.{alone}"),
    }
}

fn unfinished(summary: &Summary) -> Option<String> {
    let all: EpisodeCounts = summary.conditions.values().map(|arm| arm.episodes).sum();
    let parts = [(all.invalid, "invalid"), (all.pending, "pending")].into_iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> = parts.map(|(count, status)| format!("{count} {status}")).collect();
    let is_thin = |arm: &ConditionSummary| 10 * arm.episodes.complete < 9 * arm.episodes.total();
    let warning = if summary.conditions.values().any(is_thin) { ", which is enough to bias the figures" } else { "" };
    (!parts.is_empty()).then(|| format!("The {} episodes include {}{warning}.", all.total(), parts.join(" and ")))
}

fn missing_shards(summary: &Summary) -> Option<String> {
    let missing = commonweal_sim::shorten(&summary.missing_shards.join(", "), 300).into_owned();
    (!missing.is_empty()).then(|| format!("Missing shards: {missing}."))
}
