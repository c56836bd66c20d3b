//! A summary's tables and notes, which the terminal and the page both show.

use indexmap::{IndexMap, IndexSet};

use crate::stats::{Bounds, Difference, Estimate, Test};
use crate::terminal::{figure, number, p_value};
use crate::{Comparison, ConditionSummary, EpisodeCounts, Summary};

/// More than these do not fit across a terminal or a page.
pub(crate) const CONDITIONS_ACROSS: usize = 4;

/// Rows of cells, the header first.
pub(crate) type Rows = Vec<Vec<String>>;

/// A table with a column for each of some named things.
pub(crate) struct Columns<'a, T> {
    things: &'a [(&'a String, T)],
    pub rows: Rows,
}

impl<'a, T> Columns<'a, T> {
    pub fn new(corner: &str, things: &'a [(&'a String, T)]) -> Self {
        let header = [corner.to_owned()].into_iter().chain(things.iter().map(|(name, _)| (*name).clone()));
        Self { things, rows: vec![header.collect()] }
    }

    /// Adds a row, unless no column has anything in it.
    pub fn row(&mut self, label: &str, cell: impl Fn(&T) -> Option<String>) {
        let cells: Vec<_> = self.things.iter().map(|(_, thing)| cell(thing)).collect();
        if cells.iter().any(Option::is_some) {
            let cells = cells.into_iter().map(|cell| cell.unwrap_or_else(|| "-".into()));
            self.rows.push([label.to_owned()].into_iter().chain(cells).collect());
        }
    }
}

impl Summary {
    /// The conditions' own figures, `across` to a table.
    pub(crate) fn condition_tables(&self, across: usize) -> Vec<Rows> {
        self.conditions.iter().collect::<Vec<_>>().chunks(across).map(condition_rows).collect()
    }

    /// Each fork's effect, then each difference from a baseline.
    pub(crate) fn difference_tables(&self, across: usize) -> Vec<Rows> {
        let arms = || self.conditions.iter();
        let forks: Vec<_> = arms().filter_map(|(name, arm)| Some((name, (arm, &arm.fork.as_ref()?.effect)))).collect();
        let forks = forks.chunks(across).map(|group| {
            let mut table = Columns::new("fork minus parent", group);
            table.row("reached the fork", |(arm, _)| {
                let (fork, round_name) = (arm.fork.as_ref()?, &arm.sample.condition.outline.round_name);
                Some(format!("{} of {}, at {round_name} {}", fork.reached, arm.episodes.total(), fork.round))
            });
            difference_rows(table)
        });
        let mut by_baseline = IndexMap::<_, Vec<_>>::new();
        for (name, arm) in arms() {
            let Some(difference) = &arm.difference else { continue };
            let corner = format!("minus {}", difference.baseline.as_ref().unwrap_or(&self.baseline));
            by_baseline.entry(corner).or_default().push((name, (arm, difference)));
        }
        let others = by_baseline.iter().flat_map(|(corner, compared)| {
            compared.chunks(across).map(|group| difference_rows(Columns::new(corner, group)))
        });
        forks.chain(others).filter(|rows| rows.len() > 1).collect()
    }

    pub(crate) fn brain_table(&self) -> Rows {
        let header = ["brain", "questions", "asked again", "mass on valid answers"].map(String::from).to_vec();
        let brains = self.brains.iter().map(|(name, brain)| {
            let valid_mass = brain.valid_mass.map_or("-".into(), percent);
            vec![name.clone(), brain.questions.to_string(), percent(brain.reask_rate), valid_mass]
        });
        [header].into_iter().chain(brains).collect()
    }

    /// What a reader needs to know to read the tables.
    pub(crate) fn notes(&self) -> Vec<String> {
        let any = |test: fn(&ConditionSummary) -> bool| self.conditions.values().any(test);
        let comparisons = || {
            let arms = self.conditions.values();
            arms.flat_map(|arm| arm.fork.iter().map(|fork| &fork.effect).chain(&arm.difference))
        };
        let differences = || comparisons().flat_map(|comparison| comparison.metrics.values());
        let tests: IndexSet<_> = differences().filter_map(|difference| difference.test).map(describe).collect();
        let tests = format!("p-values are unadjusted, and come from {}.", Vec::from_iter(tests).join("; "));
        let notes = [
            (
                self.brains.values().any(|brain| brain.valid_mass.is_some_and(|mass| mass < 0.1)),
                "A brain with under 10% of its mass on valid answers would seldom give one unconstrained.",
            ),
            (any(|arm| arm.metrics.values().any(|metric| metric.low.is_some())), "Brackets hold 95% intervals."),
            (
                any(|arm| {
                    let mut declared = arm.metrics.values().take(arm.sample.condition.outline.metrics.len());
                    declared.any(|metric| metric.value.is_some() && metric.low.is_none())
                }),
                "A figure has no interval where its episodes do not vary.",
            ),
            (
                any(|arm| arm.replicates > 1),
                "With several replicates, intervals are over the replicates' means, and allow for the draws they share.",
            ),
            (differences().any(|difference| difference.p.is_some()), &tests),
            (
                differences().any(|one| {
                    let excludes_zero =
                        one.estimate.low.zip(one.estimate.high).is_some_and(|(low, high)| low * high > 0.0);
                    excludes_zero && one.p >= Some(0.05)
                }),
                "Where an interval excludes 0 and p is over 0.05, go by p: with few or censored episodes it assumes less.",
            ),
            (
                comparisons().any(|comparison| comparison.common_horizon.is_some()),
                "Where horizons differ, survival is compared up to the shorter, and other metrics as they stand.",
            ),
            (
                any(|arm| arm.collapsed.is_some()),
                "survival_rate is the share that reach the last round, even if they collapse in it.",
            ),
            (
                any(|arm| arm.profile.is_none() && arm.episodes.invalid + arm.episodes.pending > 0),
                "Survival figures censor invalid and pending episodes; other figures use complete episodes only, but for a fitted prior.",
            ),
            (
                differences().any(|difference| difference.dropped > 0),
                "A difference that leaves pairs out may not equal the difference of the two figures.",
            ),
        ];
        let notes = notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
        notes.chain(crate::survey::notes(self)).collect()
    }
}

fn condition_rows(group: &[(&String, &ConditionSummary)]) -> Rows {
    let mut table = Columns::new("", group);
    table.row("seats", |arm| {
        let mut counts = IndexMap::<_, usize>::new();
        arm.sample.condition.seats.iter().for_each(|brain| *counts.entry(brain).or_default() += 1);
        list(counts.into_iter().map(|(brain, count)| format!("{count} {brain}")))
    });
    table.row("complete / invalid / pending", |arm| {
        let EpisodeCounts { complete, invalid, pending } = arm.episodes;
        Some(format!("{complete} / {invalid} / {pending}"))
    });
    table.row("asked again", |arm| arm.reask_rate.map(percent));
    table.row("distinct transcripts", |arm| arm.profile.is_none().then(|| arm.distinct_transcripts.to_string()));
    table.row(BY_REPLICATE, |arm| {
        list(arm.by_replicate.iter().filter(|_| arm.profile.is_none()).map(|one| one.distinct_transcripts.to_string()))
    });
    if group.iter().any(|(_, arm)| arm.replicates > 1) {
        table.row("replicates", |arm| Some(arm.replicates.to_string()));
    }
    table.row("collapsed", |arm| Some(arm.collapsed?.to_string()));
    table.row("censored early", |arm| {
        arm.survival.as_ref().filter(|survival| survival.censored > 0).map(|survival| survival.censored.to_string())
    });
    let headlines = group.iter().flat_map(|(_, arm)| arm.metrics.keys().filter(|name| arm.is_headline(name)));
    for name in headlines.collect::<IndexSet<_>>() {
        table.row(name, |arm| arm.metrics.get(name).map(figure));
        table.row(BY_REPLICATE, |arm| list(arm.by_replicate.iter().filter_map(|one| one.metrics.get(name)).map(value)));
        table.row(BOUNDS, |arm| arm.survival.as_ref()?.bounds.get(name).map(range));
        crate::survey::headline_rows(&mut table, name);
    }
    table.rows
}

fn difference_rows(mut table: Columns<(&ConditionSummary, &Comparison)>) -> Rows {
    table.row("pairing", |(_, comparison)| (!comparison.paired).then(|| "unpaired".into()));
    table.row("common horizon", |(_, comparison)| Some(comparison.common_horizon?.to_string()));
    let names = table.things.iter().flat_map(|(_, (arm, all))| all.metrics.keys().filter(|name| arm.is_headline(name)));
    for name in names.collect::<IndexSet<_>>() {
        let mut row = |label: &str, cell: fn(&Difference) -> Option<String>| {
            table.row(label, |(_, comparison)| cell(comparison.metrics.get(name)?));
        };
        row(name, |one| Some(with_p(one)));
        row(BY_REPLICATE, |all| list(all.replicates.iter().map(|one| value(&one.estimate))));
        row(BOUNDS, |one| one.bounds.as_ref().map(range));
        row("  left out", |one| {
            let is_partial = one.dropped > 0 && one.estimate.value.is_some();
            is_partial.then(|| format!("{} of {}", one.dropped, one.dropped + one.estimate.n))
        });
    }
    table.rows
}

/// A label that starts with spaces belongs to the row above.
pub(crate) const BY_REPLICATE: &str = "  by replicate";
const BOUNDS: &str = "  worst to best case";

pub(crate) fn list(items: impl Iterator<Item = String>) -> Option<String> {
    const SHOWN: usize = 10;
    let mut items: Vec<_> = items.collect();
    if items.len() > SHOWN {
        items[SHOWN] = format!("and {} more", items.len() - SHOWN);
        items.truncate(SHOWN + 1);
    }
    (!items.is_empty()).then(|| items.join(", "))
}

pub(crate) fn value(estimate: &Estimate) -> String {
    figure(&estimate.without_interval())
}

pub(crate) fn with_p(difference: &Difference) -> String {
    figure(&difference.estimate) + &difference.p.map_or(String::new(), |p| format!("  {}", p_value(p)))
}

fn range(bounds: &Bounds) -> String {
    format!("{} to {}", number(bounds.worst), number(bounds.best))
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn describe(test: Test) -> &'static str {
    match test {
        Test::PairedPermutation => "paired permutation tests",
        Test::ReplicateMeans => "t-tests over replicates",
        Test::LogRank => "log-rank tests (survival_time)",
        Test::Fisher => "Fisher's exact tests (shares)",
        Test::Welch => "Welch's tests",
    }
}
