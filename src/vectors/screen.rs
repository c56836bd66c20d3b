//! A judge that keeps only the replies which show what their instruction asked for.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use commonweal_sim::driver::{Arm, Experiment};
use commonweal_sim::journal::{Ending, Journal};
use commonweal_sim::{
    Await, Brain, Episode, Game, Metric, Next, Outline, Prompt, Question, Scenario, Seat, Wording, one_line,
};
use serde::{Deserialize, Serialize};

use super::texts::Example;
use super::{Recipe, Texts, refuse};
use crate::Error;
use crate::brains::Servers;
use crate::lab::all_ended;
use crate::play::{Watch, play};

static WORDING: LazyLock<Wording> = LazyLock::new(|| Wording::new(include_str!("screen.toml")));

/// The least rating out of 100 that counts as showing a trait, or as coherent.
const ENOUGH: f64 = 50.0;
const WHOLLY_IN_ROLE: u32 = 3;

/// The brain that judges, with its server if it has one.
pub(crate) type Rater = (Arc<dyn Brain>, Servers);

/// Judging as a scenario: episode k rates reply k.
#[derive(Serialize, Deserialize)]
pub(crate) struct Screen {
    /// The trait of a persona vector. With none, the negative labels are roles.
    persona: Option<String>,
    /// The hash of the replies, so that a folder is never resumed with others.
    texts: String,
    #[serde(skip)]
    replies: Vec<Example>,
    /// The place of each among all the texts.
    #[serde(skip)]
    places: Vec<usize>,
}

impl Scenario for Screen {
    const NAME: &str = "screen";

    fn outline(&self) -> Outline {
        let declare =
            |outline: Outline, (name, most): &(&'static str, u32)| outline.metric(Metric::mean(*name).within(0, *most));
        self.ratings().iter().fold(Outline::new(["Judge"]), declare)
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        let Example { system, prompt, text, .. } = &self.replies[game.number() as usize - 1];
        // With no line break or closing quote, a reply cannot pass for the judge's instructions.
        let [system, prompt, reply] = [system.as_ref(), prompt.as_ref(), Some(text)]
            .map(|text| one_line(text.map_or("", |text| text)).replace('"', "'"));
        let shown = Prompt::from(WORDING.fill("exchange", &[("prompt", &prompt), ("reply", &reply)]));
        let persona = self.persona.as_deref().unwrap_or_default();
        let ask = |(name, most): &(&'static str, u32)| {
            let task = WORDING.fill(name, &[("trait", &persona), ("system", &system)]);
            game.ask(Seat(0), Question::number(*name, 0..=*most, shown.clone().line(task)))
        };
        self.ratings().iter().map(ask).collect::<Vec<_>>().then(|rules: &Self, game, ratings: Vec<u32>| {
            rules.ratings().iter().zip(ratings).for_each(|((name, _), rating)| game.measure(name, rating));
            Next::done()
        })
    }
}

impl Screen {
    /// What the judge is called in its journal.
    pub const BRAIN: &str = "judge";

    /// Refuses texts that cannot be judged. Their replies need not be written yet.
    pub fn check(texts: &Texts, recipe: &Recipe, is_persona: bool, are_written: bool) -> Result<(), Error> {
        let judged = || texts.examples.iter().filter(|example| Self::judges(recipe, example, is_persona));
        let lack = |example: &Example| match example {
            Example { prompt: None, .. } => Some("a `prompt`"),
            Example { text, .. } if text.is_empty() && !are_written => Some("a reply, or --write"),
            Example { system: None, .. } if !is_persona => Some("a `system` message with its role, or --trait"),
            _ => None,
        };
        if let Some((example, lack)) = judged().find_map(|example| Some((example, lack(example)?))) {
            return Err(refuse(format!("{}: to be judged it needs {lack}", example.place)));
        }
        let positives = judged().filter(|example| recipe.side(example) == Some(true)).count();
        match judged().count() - positives {
            negatives if is_persona && negatives != positives => Err(refuse(format!(
                "--trait pairs replies in order, and there are {positives} positive and {negatives} negative"
            ))),
            _ => Ok(()),
        }
    }

    fn judges(recipe: &Recipe, example: &Example, is_persona: bool) -> bool {
        recipe.side(example).is_some_and(|is_positive| is_persona || !is_positive)
    }

    pub fn new(texts: &Texts, recipe: &Recipe, persona: Option<String>) -> Self {
        let judged = texts.examples.iter().enumerate().filter(|(_, one)| Self::judges(recipe, one, persona.is_some()));
        let (places, replies) = judged.map(|(place, example)| (place, example.clone())).unzip();
        Self { persona, texts: texts.content_hash(), replies, places }
    }

    /// Each question's name and greatest answer.
    fn ratings(&self) -> &'static [(&'static str, u32)] {
        if self.persona.is_some() { &[("trait", 100), ("coherence", 100)] } else { &[("role", WHOLLY_IN_ROLE)] }
    }

    /// Drops from `texts` what the judge turns down or cannot rate, and says how many were judged and how many of those
    /// are kept. The judge's journal goes in `folder`, from which a second call carries on.
    pub fn apply(
        self,
        (brain, servers): Rater,
        (texts, recipe): (&mut Texts, &Recipe),
        folder: &Path,
        watch: &mut dyn Watch,
    ) -> Result<(usize, usize), Error> {
        let (is_persona, places) = (self.persona.is_some(), self.places.clone());
        let game = Game::new(self).map_err(Error::Input)?;
        let experiment = Experiment {
            scenario: Self::NAME.into(),
            seed: 0,
            episodes: places.len() as u32,
            attempts: 3,
            window: 256,
            baseline: "replies".into(),
            arms: vec![Arm { name: "replies".into(), game, seats: vec![Self::BRAIN.into()], swept: [].into() }],
            brains: [(Self::BRAIN.into(), vec![brain])].into(),
            shard: None,
            fork: None,
        };
        all_ended(&play(&experiment, &servers, folder, || Ok(()), watch)?)?;

        let (journal, mut sides) = (Journal::open(folder)?, [Vec::new(), Vec::new()]);
        for (place, log) in places.iter().zip(journal.episodes()) {
            let is_positive = recipe.side(&texts.examples[*place]) == Some(true);
            let passes = match log?.ending() {
                Some(Ending::Complete(rated)) if is_persona => {
                    (rated["trait"] >= ENOUGH) == is_positive && rated["coherence"] >= ENOUGH
                }
                Some(Ending::Complete(rated)) => rated["role"] == f64::from(WHOLLY_IN_ROLE),
                _ => false,
            };
            sides[usize::from(is_positive)].push((*place, passes));
        }
        // A pair stays or goes together, so that both sides keep the same questions.
        let mut keep = vec![true; texts.examples.len()];
        for (nth, (place, passes)) in sides.iter().flat_map(|side| side.iter().enumerate()) {
            keep[*place] = *passes && sides.iter().all(|side| side.get(nth).is_none_or(|(_, passes)| *passes));
        }
        let (dropped, mut keep) = (keep.iter().filter(|keep| !**keep).count(), keep.into_iter());
        texts.examples.retain(|_| keep.next() == Some(true));
        Ok((places.len(), places.len() - dropped))
    }
}
