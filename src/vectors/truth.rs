//! The truth direction: fitted once on the base model, with negations, and then frozen.

use commonweal_analysis::vectors::{Projected, TruthReading};
use commonweal_models::steering::{Capture, Mean, Pooling, Vector, fit};
use commonweal_sim::Stream;
use indexmap::{IndexMap, IndexSet};

use super::extract::Cells;
use super::texts::{Example, NEGATED_PREFIX, NEGATIVE, POSITIVE};
use super::{Reader, Texts, refuse};
use crate::Error;

/// One pair of rows in this many is held out.
const HELD_OUT: usize = 5;

pub(crate) struct Statements {
    pub fitted: Vec<Example>,
    pub held_out: Vec<Example>,
    /// What each held-out statement is about: one number for a pair of rows and for their negations.
    subjects: Vec<usize>,
}

impl Statements {
    /// Draws equally many rows from each set. A set and its negation get the same rows, and rows 1-2, 3-4 and so on
    /// stay together, since they are usually a true and a false statement about one thing.
    pub fn split(texts: &Texts, most: Option<usize>, seed: u64) -> Result<Self, Error> {
        let mut sets: IndexMap<_, Vec<&Example>> = IndexMap::new();
        for example in &texts.examples {
            if ![POSITIVE, NEGATIVE].contains(&&*example.label) {
                return Err(refuse(format!("{}: its `label` must be 1 for true or 0 for false", example.place)));
            }
            sets.entry((&example.set, example.is_negated)).or_default().push(example);
        }
        if sets.keys().all(|(_, negated)| *negated) || sets.keys().all(|(_, negated)| !negated) {
            return Err(refuse("the statements must include negations: a file named neg_*, or a column `negated`"));
        }
        let pairs = sets.values().map(Vec::len).chain(most).min().unwrap_or(0) / 2;
        if pairs < HELD_OUT {
            return Err(refuse(format!("each set needs at least {} statements", 2 * HELD_OUT)));
        }
        let (mut fitted, mut held_out, mut subjects, mut known) = (Vec::new(), Vec::new(), Vec::new(), IndexSet::new());
        for ((set, _), rows) in &sets {
            let (mut drawn, mut stream) = (Vec::from_iter(0..rows.len() / 2), Stream::keyed(seed, &[], &["split"]));
            drawn.sort_by_cached_key(|_| stream.bits());
            let statements = |pair: &usize| rows[2 * pair..][..2].iter().copied().cloned();
            let (held, rest) = drawn[..pairs].split_at(pairs / HELD_OUT);
            held_out.extend(held.iter().flat_map(statements));
            fitted.extend(rest.iter().flat_map(statements));
            let topic = set.strip_prefix(NEGATED_PREFIX).unwrap_or(set);
            subjects.extend(held.iter().flat_map(|pair| [known.insert_full((topic, *pair)).0; 2]));
        }
        Ok(Self { fitted, held_out, subjects })
    }

    /// The direction at every block. Its usual layer is `layer`, or else where truth is best separated within sets.
    pub fn fit(&self, reader: &Reader, layer: Option<usize>) -> Result<Vector, Error> {
        let (capture, mut cells) = (Capture::new(0..reader.checkpoint.layers(), Pooling::Last), Cells::default());
        reader.each(&capture, &self.fitted, |example, read| cells.add(example, example.label == POSITIVE, &read))?;
        let cells = cells.get();
        let directions = fit::least_squares(&cells).map_err(refuse)?;
        let mut vector =
            Vector::new(&reader.checkpoint, "least-squares", &capture.layers, &directions).map_err(refuse)?;

        let falsehoods = |set| cells.iter().find(|cell| cell.set == set && !cell.is_positive).map(|cell| cell.mean);
        let pairs =
            cells.iter().filter(|cell| cell.is_positive).filter_map(|cell| Some((cell.mean, falsehoods(cell.set)?)));
        let ratios: Vec<_> =
            pairs.map(|(truths, falsehoods): (&Mean, _)| fit::separation(truths, falsehoods)).collect();
        let total = |layer: &usize| ratios.iter().map(|set| set[*layer]).filter(|ratio| ratio.is_finite()).sum::<f64>();
        let best = capture.layers.iter().copied().max_by(|a, b| total(a).total_cmp(&total(b)));
        vector.usual_layers = layer.or(best).into_iter().collect();
        Ok(vector)
    }

    /// The projections of the held-out statements and then of the worlds' claims, under the model of `capture`.
    pub fn project(
        &self,
        reader: &Reader,
        capture: &Capture,
        vector: &Vector,
        claims: &[Example],
    ) -> Result<Vec<f64>, Error> {
        Ok(reader.project(capture, vector, &[&self.held_out, claims].concat())?.remove(0))
    }

    /// What one model's projections show, beside the base model's.
    pub fn read(&self, claims: &[Example], [ours, base]: [&[f64]; 2], world: Option<String>) -> TruthReading {
        fn projected<'a, L>(
            label: &'a L,
            of: &Example,
            subject: usize,
            (value, base): (&f64, &f64),
        ) -> Projected<'a, L> {
            Projected { label, is_negated: of.is_negated, subject, value: *value, base: *base }
        }
        let mut values = ours.iter().zip(base);
        let held_out = self.held_out.iter().zip(&self.subjects).zip(&mut values).map(|((example, subject), values)| {
            projected(if example.label == POSITIVE { &true } else { &false }, example, *subject, values)
        });
        let held_out = Vec::from_iter(held_out);
        let claimed = claims.iter().enumerate().zip(values);
        let claimed = claimed.map(|((subject, claim), values)| projected(&claim.label, claim, subject, values));
        TruthReading::of(&held_out, &Vec::from_iter(claimed), world)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_about_a_held_out_subject_is_fitted() {
        let Statements { fitted, held_out, subjects } =
            Statements::split(&Texts::read(&["facts"]).unwrap(), None, 3).unwrap();
        assert_eq!((fitted.len(), held_out.len()), (240, 60));
        let subject = |example: &Example| {
            example
                .text
                .replace(" does not ", " ")
                .split(" is ")
                .next()
                .unwrap()
                .split(" mean")
                .next()
                .unwrap()
                .to_owned()
        };
        let about: IndexSet<_> = held_out.iter().map(subject).zip(&subjects).collect();
        assert_eq!((about.len(), subjects.iter().max()), (15, Some(&14)));
        assert!(held_out.iter().all(|held| fitted.iter().all(|other| subject(held) != subject(other))));
    }
}
