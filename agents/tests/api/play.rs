//! A small game that asks whatever a test wants, and the record of a run of it.

use std::sync::Arc;

use commonweal_agents::api::{ApiBrain, ApiSettings};
use commonweal_sim::driver::{Arm, Experiment, Tally};
use commonweal_sim::journal::{EpisodeLog, Exchange, Item, Journal};
use commonweal_sim::{
    Await, Episode, Field, Game, Next, Outline, Prompt, Question, Reply, Role, Scenario, Seat, Value,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::mock::Mock;

pub const LAKE: &str = "You and four others fish a lake that holds 100 tons. What is left doubles each month.";

#[derive(Clone, Serialize, Deserialize)]
pub enum Quiz {
    /// One number from 0 to 100, with this prompt.
    Number(String),
    /// The probabilities of these options.
    Shares(Vec<String>),
    Text,
    Record,
    Raw,
    /// This many months of two catches at once and then a record, each prompt holding the answers before it.
    Months(u32),
}

impl Quiz {
    pub fn number() -> Self {
        Self::Number("How many tons do you catch?".into())
    }

    pub fn shares(options: &[&str]) -> Self {
        Self::Shares(options.iter().map(|option| option.to_string()).collect())
    }

    fn month(game: &mut Episode, left: u32, news: &str) -> Next<Self> {
        let prompt = format!("{LAKE} {news} How many tons do you catch?");
        let catch = |seat| game.ask(Seat(seat), Question::number("catch", 0..=100u32, &*prompt).after_reasoning(40));
        Vec::from([0, 1].map(catch)).then(move |_: &Self, game, catches| {
            let fields =
                [Field::text("say", 30, "what you say"), Field::choice("next", ["Kate", "nobody"], "who is next")];
            let talk = Question::<Value>::record("talk", fields, format!("{LAKE} The catches were {catches:?}."));
            game.ask(Seat(0), talk).then(move |_: &Self, game, talk| {
                if left == 1 {
                    return Next::done();
                }
                game.next_round();
                Self::month(game, left - 1, &format!("John said {}.", talk["say"]))
            })
        })
    }
}

impl Scenario for Quiz {
    const NAME: &str = "quiz";

    fn outline(&self) -> Outline {
        Outline::new(["John", "Kate"]).rounds(if let Self::Months(months) = self { *months } else { 1 }, "month")
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        fn once<T: DeserializeOwned + 'static>(game: &mut Episode, question: Question<T>) -> Next<Quiz> {
            game.ask(Seat(0), question).then(|_: &Quiz, _, _| Next::done())
        }
        match self {
            Self::Number(prompt) => once(game, Question::number("catch", 0..=100u32, &**prompt)),
            Self::Shares(options) => {
                // A model small enough for a test keeps to the form of an answer only after examples.
                let examples = [("Is ice cold?", "Answer: yes"), ("Is snow black?", "Answer: no")];
                let prompt = examples.into_iter().fold(Prompt::new(), |prompt, (question, answer)| {
                    prompt.message(Role::User, question).message(Role::Assistant, answer)
                });
                let prompt = prompt.message(Role::User, "Is fire hot?");
                once(game, Question::choice("view", options, prompt).probabilities())
            }
            Self::Text => once(game, Question::text("message", 20, "Greet your partner.")),
            Self::Record => {
                let fields = [
                    Field::choice("next", ["Kate", "nobody"], "who is next"),
                    Field::number_or_none("limit", 0..=100u32, "tons"),
                ];
                once(game, Question::<Value>::record("talk", fields, LAKE))
            }
            Self::Raw => once(game, Question::number("catch", 0..=100u32, Prompt::raw("I catch"))),
            Self::Months(months) => Self::month(game, *months, ""),
        }
    }
}

pub fn settings(server: &Mock) -> ApiSettings {
    ApiSettings { url: server.url(), model: "mock".into(), ..ApiSettings::default() }
}

pub fn provider(name: &str, server: &Mock) -> ApiSettings {
    ApiSettings { provider: Some(name.into()), ..settings(server) }
}

pub fn brain(settings: ApiSettings) -> Arc<ApiBrain> {
    Arc::new(ApiBrain::new(settings).unwrap())
}

pub struct Run {
    pub folder: TempDir,
    pub tally: Tally,
    pub episodes: Vec<EpisodeLog>,
}

pub fn play(settings: ApiSettings, quiz: Quiz, episodes: u32) -> Run {
    play_in(TempDir::new().unwrap(), brain(settings), quiz, episodes)
}

pub fn play_in(folder: TempDir, brain: Arc<ApiBrain>, quiz: Quiz, episodes: u32) -> Run {
    let arm =
        Arm { name: "only".into(), game: Game::new(quiz).unwrap(), seats: vec!["remote".into(); 2], swept: [].into() };
    let experiment = Experiment {
        scenario: Quiz::NAME.into(),
        seed: 7,
        episodes,
        attempts: 3,
        window: 1000,
        baseline: "only".into(),
        arms: vec![arm],
        brains: [("remote".into(), vec![brain as _])].into(),
        shard: None,
        fork: None,
    };
    let tally = experiment.run(folder.path(), || Ok(()), &mut |_| ()).unwrap();
    let episodes = Journal::open(folder.path()).unwrap().episodes().collect::<Result<_, _>>().unwrap();
    Run { folder, tally, episodes }
}

impl Run {
    pub fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        let entries = self.episodes.iter().flat_map(|episode| &episode.entries);
        entries.filter_map(|entry| if let Item::Exchange(exchange) = &entry.item { Some(exchange) } else { None })
    }

    pub fn replies(&self) -> Vec<&Reply> {
        self.exchanges().flat_map(|exchange| &exchange.attempts).map(|attempt| &attempt.reply).collect()
    }

    /// Asserts that every episode is pending with no reply, for a reason that holds `words`.
    #[track_caller]
    pub fn assert_failed(&self, words: &str) {
        let Tally { complete, invalid, replies, failures, .. } = &self.tally;
        assert_eq!((complete, invalid, replies), (&0, &0, &0), "{:?}", self.replies());
        assert!(!failures.is_empty() && failures.iter().all(|cause| cause.contains(words)), "{words}: {failures:?}");
    }
}
