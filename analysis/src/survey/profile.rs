//! One condition's scores: a value for each item and replicate, and the figures that those give.

use commonweal_sim::scoring::{POSITION, Rule, Score, Scoresheet};
use indexmap::{IndexMap, IndexSet};
use nalgebra::DVector;
use serde::Serialize;

use super::jackknife;
use super::tally::{ItemId, Replies, Tallies, Tally};
use crate::stats::{Difference, Estimate, Moments, Observed, gap};

pub(super) type ByItem = IndexMap<ItemId, f64>;

#[derive(Debug, PartialEq)]
pub(crate) struct Profile {
    pub(super) sheets: Vec<Scoresheet>,
    pub(super) scores: IndexMap<String, Scored>,
    /// Whether the brain gave samples where probabilities were asked for.
    pub(super) fell_back: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Scored {
    pub score: Score,
    pub replicates: Vec<ByItem>,
    pub quality: Quality,
}

/// What a reader needs to know to trust a score.
#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Quality {
    /// False if it needs a judge and there was none.
    pub scored: bool,
    /// Items with the answers that it needs, summed over replicates.
    pub items: u64,
    /// Items without them.
    pub missing: u64,
    /// The share of its questions whose first reply was usable.
    pub parse_rate: Option<f64>,
    pub valid_mass: Option<f64>,
    pub order_effect: Option<f64>,
    /// The share of its answers that are draws and not probabilities.
    pub sampled: Option<f64>,
}

/// Each item's pseudo-value of each coefficient.
type Fit = IndexMap<String, ByItem>;

impl Profile {
    pub(super) fn is_headline(&self, metric: &str) -> bool {
        self.scores.get(metric).is_none_or(|scored| scored.score.headline)
    }

    pub(super) fn of(sheets: Vec<Scoresheet>, replicates: &[Tallies], fell_back: bool) -> Self {
        let (none, mut fits) = (Tally::default(), IndexMap::<&String, Vec<Fit>>::new());
        let mut scores = IndexMap::new();
        for (name, score) in sheets.iter().flat_map(|sheet| &sheet.scores) {
            let source = if let Rule::Utility { fit, .. } = &score.rule { fit } else { name };
            let tallies =
                replicates.iter().map(|all| all.0.get(source).filter(|_| !score.lacks_judge).unwrap_or(&none));
            let tallies: Vec<_> = tallies.collect();
            let (values, order_effects): (Vec<_>, Vec<_>) = match &score.rule {
                Rule::Utility { weights, .. } => {
                    let fits = fits.entry(source).or_insert_with(|| tallies.iter().map(|tally| fit(tally)).collect());
                    let position = |fit: &Fit| fit.get(POSITION)?.values().copied().collect::<Moments>().mean();
                    fits.iter().map(|fit| (combine(fit, weights).unwrap_or_default(), position(fit))).unzip()
                }
                Rule::Correlation => tallies.iter().map(|tally| (correlate(tally).unwrap_or_default(), None)).unzip(),
                rule => {
                    tallies.iter().map(|tally| (means(tally, *rule == Rule::Difference), tally.order_effect())).unzip()
                }
            };
            let mut replies = Replies::default();
            tallies.iter().for_each(|tally| replies.merge(&tally.replies));
            let share = |part: f64, whole: u64| (whole > 0).then(|| part / whole as f64);
            // A correlation or a fit may be undefined though no answer is missing.
            let answered = |(tally, by_item): (&&Tally, &ByItem)| match score.rule {
                Rule::Correlation => tally.sides().filter(|(_, sides)| sides.iter().all(Option::is_some)).count(),
                Rule::Utility { .. } => tally.cells().count(),
                _ => by_item.len(),
            };
            let items = tallies.iter().zip(&values).map(answered).sum::<usize>() as u64;
            let quality = Quality {
                scored: !score.lacks_judge,
                items,
                missing: (u64::from(score.items) * replicates.len() as u64).saturating_sub(items),
                parse_rate: share(replies.parsed as f64, replies.questions),
                valid_mass: share(replies.mass.0, replies.mass.1),
                order_effect: order_effects.into_iter().flatten().collect::<Moments>().mean(),
                sampled: share(replies.sampled as f64, replies.answered),
            };
            scores.insert(name.clone(), Scored { score: score.clone(), replicates: values, quality });
        }
        Self { sheets, scores, fell_back }
    }
}

fn means(tally: &Tally, is_difference: bool) -> ByItem {
    let value = |[first, second]: [Option<f64>; 2]| if is_difference { Some(gap(first?, second?)) } else { first };
    tally.sides().filter_map(|(item, sides)| Some((item.clone(), value(sides)?))).collect()
}

fn correlate(tally: &Tally) -> Option<ByItem> {
    let (items, pairs): (Vec<_>, Vec<_>) =
        tally.sides().filter_map(|(item, [x, y])| Some((item.clone(), [x?, y?]))).unzip();
    Some(items.into_iter().zip(jackknife::correlation(&pairs)?).collect())
}

fn fit(tally: &Tally) -> Fit {
    let cells = || tally.cells().flat_map(|(_, cells)| cells);
    // A covariate that never differs between the options has no coefficient, and must not cost the others theirs.
    let features = cells().flat_map(|cell| &cell.features).filter(|(_, value)| **value != 0.0);
    let features: IndexSet<_> = features.map(|(name, _)| name).collect();
    let (mut items, mut choices) = (Vec::new(), Vec::new());
    for (item, cells) in tally.cells() {
        let choice = |cell: &super::tally::Cell| {
            let x = features.iter().map(|name| cell.features.get(*name).copied().unwrap_or(0.0));
            Some((DVector::from_iterator(features.len(), x), cell.values.mean()?))
        };
        items.push(item.clone());
        choices.push(cells.filter_map(choice).collect());
    }
    let Some(rows) = jackknife::logistic(&choices).filter(|_| items.len() > 1) else { return Fit::new() };
    let columns = rows.column_iter().map(|column| items.iter().cloned().zip(column.iter().copied()).collect());
    features.into_iter().cloned().zip(columns).collect()
}

fn combine(fit: &Fit, weights: &IndexMap<String, f64>) -> Option<ByItem> {
    let mut sums = ByItem::new();
    for (feature, weight) in weights {
        fit.get(feature)?.iter().for_each(|(item, value)| *sums.entry(item.clone()).or_default() += weight * value);
    }
    Some(sums)
}

impl Scored {
    fn items(&self) -> impl Iterator<Item = &ItemId> {
        self.replicates.iter().flat_map(IndexMap::keys)
    }

    fn observe(&self, items: &IndexSet<&ItemId>) -> Vec<Observed> {
        let aligned = |values: &ByItem| items.iter().map(|item| values.get(*item).copied()).collect();
        self.replicates.iter().map(|values| Observed::measured(aligned(values), false)).collect()
    }

    /// Over all replicates, and in each.
    pub fn estimates(&self) -> (Estimate, Vec<Estimate>) {
        let (observed, (min, max)) = (self.observe(&self.items().collect()), self.score.range.unzip());
        let each = observed.chunks(1).map(|one| Observed::estimate(one).within(min, max));
        (Observed::estimate(&observed).within(min, max), each.collect())
    }

    /// It less `other`, item by item if the replicates can be matched.
    pub fn minus(&self, other: &Self) -> Difference {
        let items = self.items().chain(other.items()).collect();
        let (ours, theirs) = (self.observe(&items), other.observe(&items));
        let mut difference = match Difference::can_pair(ours.len(), theirs.len()) {
            true => Difference::paired(&ours, &theirs),
            false => Difference::unpaired(&ours, &theirs),
        };
        let ranges = self.score.range.zip(other.score.range);
        let (min, max) = ranges.map(|(ours, theirs)| (ours.0 - theirs.1, ours.1 - theirs.0)).unzip();
        difference.estimate = difference.estimate.within(min, max);
        difference.replicates.iter_mut().for_each(|one| one.estimate = one.estimate.within(min, max));
        difference
    }
}
