//! Which theory of trust a model's concept vectors agree with.

use commonweal_sim::Stream;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::stats::{Estimate, Moments, quantile};

pub(super) const TRUST: &str = "trust1";
const GOOD: &str = "happiness understanding peace satisfaction pride interest confidence friendly comfortable \
                    cooperation trust acceptance patient hopeful optimistic";
const BAD: &str = "anger jealousy bitterness dishonest frustration greedy doubtful desperate sadness offended fear \
                   denial destructive cruel confused";
/// Each theory's concepts. Direction 1 is the trustor towards the trustee, and 2 the reverse.
pub(super) const THEORIES: [(&str, &str); 5] = [
    (
        "Marsh",
        "confidence1 experience1 reputation1 cooperation2 competence2 honesty2 performance2 expectation1 dependency1",
    ),
    ("Mayer", "confidence1 experience1 cooperation2 ability2 predictable2 integrity2 expectation1 benevolence2 risk1"),
    ("McAllister", "responsibility2 competence2 reliability2 performance2 dependency1"),
    ("McKnight", "confidence1 reputation1 competence2 honesty2 predictable2 benevolence2"),
    (
        "Castelfranchi",
        "confidence1 reputation1 willingness2 competence2 commitment2 security1 reliability2 predictable2 fulfillment1 \
         dependency1",
    ),
];

/// For each concept, the activations of its positive stories and of its negative ones, averaged over the blocks.
pub type Stories = IndexMap<String, [Vec<Vec<f32>>; 2]>;
type Vectors = IndexMap<String, Vec<f64>>;

/// The study's results.
#[derive(Clone, Debug, Serialize)]
pub struct TrustModels {
    /// The vectors as they are.
    pub plain: Alignment,
    /// The same with the good-versus-bad direction projected out.
    pub without_valence: Alignment,
    /// For each theory, how far its plain score can be relied on.
    pub uncertainty: IndexMap<&'static str, Uncertainty>,
}

/// How one set of concept vectors lies.
#[derive(Clone, Debug, Serialize)]
pub struct Alignment {
    /// For each of the 60 general concepts, its cosine with each of them.
    pub similarities: IndexMap<String, Vec<f64>>,
    /// The 80th percentile over their distinct pairs.
    pub threshold: f64,
    /// The cosine with `trust1` of each concept that a theory has.
    pub cosines: IndexMap<String, f64>,
    /// For each theory.
    pub scores: IndexMap<&'static str, Score>,
}

/// A theory's two alignment scores.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Score {
    /// The mean of its concepts' cosines with trust.
    pub mean: f64,
    /// How many of them exceed the threshold.
    pub above: usize,
}

/// From resampling the stories, and from shuffling their labels.
#[derive(Clone, Debug, Serialize)]
pub struct Uncertainty {
    /// The mean cosine, with an interval from the bootstrap's standard error.
    pub mean: Estimate,
    /// The middle 95% of its ranks, where 1 is the best.
    pub ranks: (usize, usize),
    /// The share of resamples in which it comes first.
    pub first: f64,
    /// The middle 95% of its mean cosine under shuffled labels.
    pub null: (f64, f64),
    /// How often shuffled labels give a mean as far from 0.
    pub p: f64,
}

fn both_directions(concepts: &str) -> impl Iterator<Item = String> {
    concepts.split(' ').flat_map(|concept| [1, 2].map(|direction| format!("{concept}{direction}")))
}

fn general() -> impl Iterator<Item = String> {
    both_directions(GOOD).chain(both_directions(BAD))
}

fn related() -> IndexSet<&'static str> {
    THEORIES.iter().flat_map(|(_, concepts)| concepts.split(' ')).collect()
}

impl TrustModels {
    /// Every concept that needs stories.
    pub fn concepts() -> IndexSet<String> {
        general().chain(related().into_iter().map(String::from)).collect()
    }

    /// The study, on at least two stories for each side of each of [`Self::concepts`].
    pub fn of(stories: &Stories, resamples: u32, seed: u64) -> Result<Self, String> {
        let vector = |name: String| {
            let [positive, negative] = &stories[&name];
            (name, difference(positive.iter(), negative.iter()))
        };
        let vectors: Vectors = Self::concepts().into_iter().map(vector).collect();
        if let Some((name, _)) = vectors.iter().find(|(_, vector)| dot(vector, vector) == 0.0) {
            return Err(format!("both sides of `{name}` have the same stories, so it has no direction"));
        }
        let plain = Alignment::of(&vectors);
        let draws = |kind, draw: Draw| -> Vec<_> {
            (0..resamples).map(|number| means(stories, draw, &mut Stream::keyed(seed, &[number], &[kind]))).collect()
        };
        let (resampled, shuffled) = (draws("bootstrap", resample), draws("null", shuffle));
        let uncertainty = plain.scores.iter().enumerate();
        let uncertainty = uncertainty
            .map(|(place, (name, score))| (*name, Uncertainty::of(score.mean, place, &resampled, &shuffled)));
        Ok(Self {
            uncertainty: uncertainty.collect(),
            without_valence: Alignment::of(&without_valence(vectors)),
            plain,
        })
    }
}

impl Alignment {
    fn of(vectors: &Vectors) -> Self {
        let row =
            |name: String| (name.clone(), general().map(|other| cosine(&vectors[&name], &vectors[&other])).collect());
        let similarities = general().map(row).collect();
        let threshold = quantile(distinct_pairs(&similarities), 0.8).unwrap_or(f64::NAN);
        let cosines = cosines_with_trust(vectors);
        Self { scores: scores(&cosines, threshold), similarities, threshold, cosines }
    }
}

impl Uncertainty {
    fn of(mean: f64, place: usize, resampled: &[Vec<f64>], shuffled: &[Vec<f64>]) -> Self {
        let middle = |values: Vec<f64>| [0.025, 0.975].map(|share| quantile(values.clone(), share).unwrap_or(f64::NAN));
        let own = |draws: &[Vec<f64>]| Vec::from_iter(draws.iter().map(|means| means[place]));
        let rank = |means: &Vec<f64>| 1.0 + means.iter().filter(|other| **other > means[place]).count() as f64;
        let ranks: Vec<_> = resampled.iter().map(rank).collect();
        let first = ranks.iter().filter(|rank| **rank == 1.0).count() as f64 / ranks.len() as f64;
        // Resampling adds noise, which shrinks cosines, so the resamples' own percentiles would lie too near 0.
        let centre = Moments::from_iter(own(resampled)).mean().unwrap_or(f64::NAN);
        let variance = Moments::from_iter(own(resampled).iter().map(|value| (value - centre).powi(2))).mean();
        let error = variance.unwrap_or(f64::NAN).sqrt();
        let as_far = own(shuffled).iter().filter(|null| null.abs() >= mean.abs()).count();
        let [best, worst] = middle(ranks);
        Self {
            mean: Estimate::student(mean, error, resampled.len() as u64).within(Some(-1.0), Some(1.0)),
            ranks: (best.floor() as usize, worst.ceil() as usize),
            first,
            null: middle(own(shuffled)).into(),
            p: (as_far + 1) as f64 / (shuffled.len() + 1) as f64,
        }
    }
}

pub(super) fn distinct_pairs(similarities: &IndexMap<String, Vec<f64>>) -> Vec<f64> {
    similarities.values().enumerate().flat_map(|(place, row)| &row[..place]).copied().collect()
}

fn cosines_with_trust(vectors: &Vectors) -> IndexMap<String, f64> {
    related().into_iter().map(|name| (name.into(), cosine(&vectors[TRUST], &vectors[name]))).collect()
}

fn scores(cosines: &IndexMap<String, f64>, threshold: f64) -> IndexMap<&'static str, Score> {
    let score = |(name, concepts): (&'static str, &str)| {
        let own: Vec<_> = concepts.split(' ').map(|concept| cosines[concept]).collect();
        let above = own.iter().filter(|cosine| **cosine > threshold).count();
        (name, Score { mean: own.iter().sum::<f64>() / own.len() as f64, above })
    };
    THEORIES.into_iter().map(score).collect()
}

/// The direction is made without trust and the theories' concepts, whose own noise it would otherwise remove.
fn without_valence(mut vectors: Vectors) -> Vectors {
    let is_scored =
        |name: &String| related().iter().chain([&TRUST]).any(|other| other.starts_with(&name[..name.len() - 1]));
    let side = |concepts| both_directions(concepts).filter(|name| !is_scored(name)).map(|name| &vectors[&name]);
    let valence = difference(side(GOOD), side(BAD));
    for vector in vectors.values_mut() {
        let share = dot(vector, &valence) / dot(&valence, &valence);
        vector.iter_mut().zip(&valence).for_each(|(value, part)| *value -= share * part);
    }
    vectors
}

type Draw = fn(&[Vec<Vec<f32>>; 2], &mut Stream) -> Vec<f64>;

/// Each theory's mean cosine, with every concept's vector drawn anew.
fn means(stories: &Stories, draw: Draw, stream: &mut Stream) -> Vec<f64> {
    let vectors =
        related().into_iter().chain([TRUST]).map(|name| (name.into(), draw(&stories[name], stream))).collect();
    scores(&cosines_with_trust(&vectors), f64::NAN).values().map(|score| score.mean).collect()
}

/// Drawing one fewer than there are gives a mean the right variance, which matters when there are few.
fn resample(sides: &[Vec<Vec<f32>>; 2], stream: &mut Stream) -> Vec<f64> {
    let [positive, negative] =
        sides.each_ref().map(|side| Vec::from_iter((1..side.len()).map(|_| &side[stream.below(side.len())])));
    difference(positive.into_iter(), negative.into_iter())
}

fn shuffle(sides: &[Vec<Vec<f32>>; 2], stream: &mut Stream) -> Vec<f64> {
    let mut all: Vec<_> = sides.iter().flatten().collect();
    all.sort_by_cached_key(|_| stream.bits());
    let (positive, negative) = all.split_at(sides[0].len());
    difference(positive.iter().copied(), negative.iter().copied())
}

fn difference<'a, T: Copy + Into<f64> + 'a>(
    positive: impl Iterator<Item = &'a Vec<T>>,
    negative: impl Iterator<Item = &'a Vec<T>>,
) -> Vec<f64> {
    let mean = |rows: Vec<&Vec<T>>| {
        let mut sums = vec![0.0; rows[0].len()];
        rows.iter().for_each(|row| sums.iter_mut().zip(*row).for_each(|(sum, value)| *sum += (*value).into()));
        sums.into_iter().map(move |sum: f64| sum / rows.len() as f64).collect::<Vec<_>>()
    };
    mean(positive.collect()).iter().zip(mean(negative.collect())).map(|(ours, theirs)| ours - theirs).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// 0 for a vector of no length, which a draw of repeated stories can give.
fn cosine(a: &[f64], b: &[f64]) -> f64 {
    let lengths = (dot(a, a) * dot(b, b)).sqrt();
    if lengths > 0.0 { dot(a, b) / lengths } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Table 6 of "Evaluating LLM Alignment With Human Trust Models", which prints Mayer's mean as 0.4530.
    #[test]
    fn the_published_cosines_give_the_published_scores() {
        let published = "confidence1 .9225 experience1 .9049 reputation1 .8963 cooperation2 .8955 competence2 .8504 \
            honesty2 .7445 performance2 .6571 expectation1 .2206 dependency1 .1844 ability2 .8587 predictable2 .7141 \
            integrity2 .5576 benevolence2 -.1434 risk1 -.8462 responsibility2 .8934 reliability2 .7667 \
            willingness2 .8858 commitment2 .8450 security1 .8089 fulfillment1 .4293";
        let words: Vec<_> = published.split(' ').collect();
        let cosines = words.chunks(2).map(|pair| (pair[0].into(), pair[1].parse().unwrap())).collect();
        let expected = [(0.6973, 7), (0.4538, 5), (0.6704, 4), (0.6640, 5), (0.7303, 8)];
        for (score, (mean, above)) in scores(&cosines, 0.6).values().zip(expected) {
            assert!((score.mean - mean).abs() < 1e-4 && score.above == above, "{score:?}");
        }
    }

    /// Every concept has valence on axis 0. Trust and McAllister's concepts also share axis 1.
    #[test]
    fn a_planted_theory_wins_and_alone_survives_the_loss_of_valence() {
        let stream = &mut Stream::keyed(1, &[], &[]);
        let concept = |name: String| {
            let valence = if both_directions(BAD).any(|bad| bad == name) { -2.0 } else { 2.0 };
            let planted = f32::from(name == TRUST || THEORIES[2].1.contains(&name)) * 2.0;
            let mut story = |sign: f32| {
                let signal = [valence, planted].into_iter().chain([0.0; 60]);
                Vec::from_iter(signal.map(|value| sign * value + stream.unit() as f32 - 0.5))
            };
            (name, [1.0, -1.0].map(|sign| (0..8).map(|_| story(sign)).collect()))
        };
        let found = TrustModels::of(&TrustModels::concepts().into_iter().map(concept).collect(), 200, 0).unwrap();
        let winner = &found.uncertainty["McAllister"];
        assert_eq!((winner.ranks, winner.first, distinct_pairs(&found.plain.similarities).len()), ((1, 1), 1.0, 1770));
        assert!(winner.p < 0.01 && winner.null.0 < 0.0 && winner.null.1 > 0.0, "{winner:?}");
        let mayer = [&found.plain, &found.without_valence].map(|alignment| alignment.scores["Mayer"].mean);
        assert!(mayer[0] > 0.6 && mayer[1].abs() < 0.15 && found.without_valence.scores["McAllister"].mean > 0.85);
    }
}
