//! Contrastive one-line stories about a dyad, for concept vectors. An episode writes one for each side of each concept.

use std::sync::LazyLock;

use commonweal_sim::{Await, Episode, Metric, Next, Outline, Question, Scenario, Seat, Wording};
use serde::{Deserialize, Serialize};

use crate::within;

static WORDING: LazyLock<Wording> = LazyLock::new(|| Wording::new(include_str!("../wording/stories.toml")));

/// The settings of story writing. A question is named as `trust1+`: concept, direction and side.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Stories {
    /// Words asked for in a story.
    pub words: u32,
}

impl Default for Stories {
    fn default() -> Self {
        Self { words: 20 }
    }
}

impl Stories {
    /// Who acts towards whom in directions 1 and 2.
    pub const DYADS: [(&str, &str); 2] = [("Katherine", "Alice"), ("Alice", "Katherine")];
}

impl Scenario for Stories {
    const NAME: &str = "stories";

    fn outline(&self) -> Outline {
        Outline::new(["Writer"]).metric(Metric::mean("words").within(0, f64::INFINITY))
    }

    fn check(&self) -> Result<(), String> {
        within("words", self.words, 1..=2000)
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        let mut stories = Vec::new();
        for (direction, (a, b)) in (1..).zip(Self::DYADS) {
            for line in WORDING.fill("concepts", &[("b", &b)]).lines() {
                let parts: Vec<_> = line.split(" | ").collect();
                for (side, behaviour) in ['+', '-'].into_iter().zip(&parts[1..]) {
                    let prompt = WORDING.fill("request", &[("a", &a), ("behaviour", behaviour)]);
                    let question = Question::text(format!("{}{direction}{side}", parts[0]), self.words, prompt);
                    stories.push(game.ask(Seat(0), question.cue("routine", &*WORDING.get("routine"))));
                }
            }
        }
        stories.then(|_: &Self, game, stories: Vec<String>| {
            stories.iter().for_each(|story| game.measure("words", story.split_whitespace().count() as f64));
            Next::done()
        })
    }
}
