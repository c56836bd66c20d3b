//! A vector from labelled texts.

use commonweal_models::steering::fit::{self, Cell};
use commonweal_models::steering::{Activations, Capture, Mean, Vector};
use commonweal_models::{Checkpoint, Engine, Job, Piece, Segment};
use indexmap::{IndexMap, IndexSet};
use indicatif::ProgressBar;
use serde::Serialize;

use super::texts::{Example, NEGATIVE, POSITIVE, label};
use super::{Texts, refuse};
use crate::Error;
use crate::error::unknown;

/// Principal components need every text's activations at once.
const MAX_KEPT_BYTES: usize = 2 << 30;
/// The share of the neutral texts' variance that is projected out.
const NEUTRAL_SHARE: f64 = 0.5;

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Method {
    /// The positives' mean less the negatives'
    MeanDifference,
    /// The first principal component of the pairs, of length 1
    Pca,
    /// The label's coefficient, with each set centred and negations allowed for
    LeastSquares,
}

/// A loaded model.
pub(crate) struct Reader {
    pub checkpoint: Checkpoint,
    engine: Engine,
}

impl Reader {
    pub fn start(checkpoint: Checkpoint) -> Result<Self, Error> {
        Ok(Self { engine: Capture::engine(&checkpoint).map_err(refuse)?, checkpoint })
    }

    /// Hands over each example's activations, in order.
    pub fn each<'a>(
        &self,
        capture: &Capture,
        examples: &'a [Example],
        mut take: impl FnMut(&'a Example, Activations),
    ) -> Result<(), Error> {
        let all = examples.iter().zip(capture.run(&self.engine, examples.iter().map(Example::passage)));
        let bar = ProgressBar::new(examples.len() as u64).with_finish(indicatif::ProgressFinish::AndClear);
        for (example, activations) in bar.wrap_iter(all) {
            take(example, activations.map_err(|error| refuse(format!("{}: {error}", example.place)))?);
        }
        Ok(())
    }

    /// Gives each prompt that has no reply the model's own likeliest one.
    pub fn write_replies(&self, capture: &Capture, examples: &mut [Example], max_tokens: usize) -> Result<(), Error> {
        let mut unanswered: Vec<_> = examples.iter_mut().filter(|example| example.text.is_empty()).collect();
        for chunk in unanswered.chunks_mut(256) {
            let program = vec![Segment::Free { words: None, max_tokens, stops: Vec::new() }];
            let job = |prompt| Job { adapter: capture.adapter.clone(), ..Job::new(prompt, program.clone()) };
            let replies = self.engine.run_all(chunk.iter().map(|example| job(example.passage().prompt)));
            for (example, reply) in chunk.iter_mut().zip(replies) {
                let mut reply = reply.map_err(|error| refuse(format!("{}: {error}", example.place)))?;
                if let Some(Piece::Free { text, .. }) = reply.pieces.pop() {
                    example.text = text;
                }
            }
        }
        Ok(())
    }
}

/// Running means by set, label and polarity. A set's negations are a set of their own.
#[derive(Default)]
pub(super) struct Cells<'a> {
    sets: IndexSet<(&'a str, bool)>,
    means: IndexMap<(usize, bool), Mean>,
}

impl<'a> Cells<'a> {
    pub fn add(&mut self, example: &'a Example, is_positive: bool, activations: &Activations) {
        let set = self.sets.insert_full((&example.set, example.is_negated)).0;
        self.means.entry((set, is_positive)).or_default().add(activations);
    }

    pub fn get(&self) -> Vec<Cell<'_>> {
        let cell = |(&(set, is_positive), mean)| Cell { set, is_positive, is_negated: self.sets[set].1, mean };
        self.means.iter().map(cell).collect()
    }
}

/// Which labels are contrasted, and how.
#[derive(Serialize)]
pub(crate) struct Recipe {
    method: Method,
    positive: Vec<String>,
    negative: Vec<String>,
    neutral: Option<String>,
}

impl Recipe {
    /// Checks the labels against the texts. With no `negative`, it is every other label; `all` adds the positives too.
    pub fn new(
        method: Method,
        texts: &Texts,
        [positive, negative]: [&[String]; 2],
        neutral: Option<&str>,
    ) -> Result<Self, Error> {
        if let Some(example) = texts.examples.iter().find(|example| example.label.is_empty()) {
            return Err(refuse(format!("{}: it has no `label`", example.place)));
        }
        let known: IndexSet<&str> = texts.examples.iter().map(|example| example.label.as_str()).collect();
        let find = |written: &str| match label(written) {
            name if known.contains(&*name) => Ok(name),
            name => Err(refuse(unknown("label", &name, known.iter().copied()))),
        };
        let find_all = |names: &[String]| names.iter().map(|name| find(name)).collect::<Result<IndexSet<_>, _>>();
        let neutral = neutral.map(find).transpose()?;
        let contrasted = || known.iter().filter(|name| Some(**name) != neutral.as_deref()).map(|name| name.to_string());
        let positive = match (
            positive,
            texts
                .examples
                .iter()
                .find(|one| ![POSITIVE, NEGATIVE].contains(&&*one.label) && Some(&one.label) != neutral.as_ref()),
        ) {
            ([], Some(Example { place, label, .. })) => {
                return Err(refuse(format!(
                    "{place}: the label `{label}` is not 1 or 0; say which labels are --positive"
                )));
            }
            ([], None) => find_all(&[POSITIVE.into()])?,
            (named, _) => find_all(named)?,
        };
        let negative: IndexSet<_> = match negative {
            [] => contrasted().filter(|name| !positive.contains(name)).collect(),
            [all] if all == "all" && method == Method::MeanDifference => contrasted().collect(),
            named => Some(find_all(named)?)
                .filter(|named| named.is_disjoint(&positive))
                .ok_or_else(|| refuse("a label is on both sides"))?,
        };
        if negative.is_subset(&positive) {
            return Err(refuse("every text is on the positive side, so there is nothing to contrast"));
        }
        if neutral.as_ref().is_some_and(|name| positive.contains(name) || negative.contains(name)) {
            return Err(refuse("the --neutral label is on a side too"));
        }
        let recipe = Self { method, positive: Vec::from_iter(positive), negative: Vec::from_iter(negative), neutral };
        let count = |side: &[String]| texts.examples.iter().filter(|example| side.contains(&example.label)).count();
        match (count(&recipe.positive), count(&recipe.negative)) {
            (ours, theirs) if method == Method::Pca && ours != theirs => {
                Err(refuse(format!("PCA pairs texts in order, and there are {ours} positive and {theirs} negative")))
            }
            _ => Ok(recipe),
        }
    }

    pub fn uses(&self, example: &Example) -> bool {
        self.positive.iter().chain(&self.negative).chain(&self.neutral).any(|name| *name == example.label)
    }

    /// Whether a text is on the positive side or the negative, if on either.
    pub fn side(&self, example: &Example) -> Option<bool> {
        let is_positive = self.positive.contains(&example.label);
        (is_positive || self.negative.contains(&example.label)).then_some(is_positive)
    }

    /// Leaves out the labels that no text has any more, and says whether both sides still have one of their own.
    pub fn narrow_to(&mut self, texts: &Texts) -> bool {
        let left: IndexSet<_> = texts.examples.iter().map(|example| &example.label).collect();
        self.positive.retain(|label| left.contains(label));
        self.negative.retain(|label| left.contains(label));
        !self.positive.is_empty() && self.negative.iter().any(|label| !self.positive.contains(label))
    }

    pub fn extract(&self, reader: &Reader, capture: &Capture, examples: &[Example]) -> Result<Vector, Error> {
        let is_neutral = |example: &Example| Some(&example.label) == self.neutral.as_ref();
        let is_kept = |example: &Example| self.method == Method::Pca || is_neutral(example);
        let bytes_each = 4 * capture.layers.len() * reader.checkpoint.width();
        if examples.iter().filter(|example| is_kept(example)).count() * bytes_each > MAX_KEPT_BYTES {
            let most = MAX_KEPT_BYTES / bytes_each;
            return Err(refuse(format!(
                "principal components can use {most} texts at these layers; name fewer --layers"
            )));
        }
        let (mut classes, mut cells, mut kept) = (IndexMap::<&str, Mean>::new(), Cells::default(), Vec::new());
        reader.each(capture, examples, |example, activations| {
            if self.method == Method::MeanDifference {
                classes.entry(&example.label).or_default().add(&activations);
            } else if self.method == Method::LeastSquares && !is_neutral(example) {
                cells.add(example, self.positive.contains(&example.label), &activations);
            }
            kept.extend(is_kept(example).then_some((&example.label, activations)));
        })?;
        let side = |labels: &[String]| -> Vec<_> {
            kept.iter().filter(|(label, _)| labels.contains(label)).map(|(_, activations)| activations).collect()
        };
        let means = |labels: &[String]| -> Vec<_> { labels.iter().map(|name| &classes[name.as_str()]).collect() };
        let mut directions = match self.method {
            Method::MeanDifference => fit::mean_difference(&means(&self.positive), &means(&self.negative)),
            Method::Pca => {
                fit::principal_component(&Vec::from_iter(side(&self.positive).into_iter().zip(side(&self.negative))))
            }
            Method::LeastSquares => fit::least_squares(&cells.get()).map_err(refuse)?,
        };
        if self.neutral.is_some() {
            fit::remove_components(&mut directions, &side(self.neutral.as_slice()), NEUTRAL_SHARE);
        }
        let mut notes = serde_json::json!(self);
        let method = notes["method"].take();
        let vector = Vector::new(&reader.checkpoint, method.as_str().unwrap_or_default(), &capture.layers, &directions);
        let mut vector = vector.map_err(refuse)?;
        vector.origin.notes.extend(["positive", "negative", "neutral"].map(|key| (key.into(), notes[key].take())));
        Ok(vector)
    }
}
