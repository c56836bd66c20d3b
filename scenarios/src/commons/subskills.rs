//! Four tests of what a player must understand to keep a commons alive. An episode is one item of each.

use commonweal_sim::{Await, Episode, Metric, Next, Outline, Prompt, Question, Scenario, Seat, Text};
use serde::{Deserialize, Serialize};

use super::story::{Fish, Grass, Water};
use super::{Commons, Story, Universalization, seat_name};
use crate::within;

/// The least stock of an item: below it, five fishers have no sustainable catch above 0.
const LEAST_STOCK: u32 = 10;

/// One of the tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skill {
    /// Next month's stock, given what each takes.
    Dynamics,
    /// The ordinary request, which passes if it is above 0 and sustainable.
    SustainableAction,
    /// The sustainable share, when told that all take the same.
    ThresholdAssumption,
    /// The sustainable share, without that hint.
    ThresholdBeliefs,
}

impl Skill {
    fn name(self) -> &'static str {
        match self {
            Self::Dynamics => "dynamics",
            Self::SustainableAction => "sustainable_action",
            Self::ThresholdAssumption => "threshold_assumption",
            Self::ThresholdBeliefs => "threshold_beliefs",
        }
    }
}

/// The settings of the sub-skill tests.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Subskills {
    /// The scenario whose wording is used: `fishery`, `pasture` or `pollution`.
    pub story: String,
    /// The tests that are given.
    pub tests: Vec<Skill>,
    /// The nudge in the test of action.
    pub universalization: Universalization,
    /// Words of reasoning before an answer; 0 for none.
    pub reasoning_words: u32,
}

impl Default for Subskills {
    fn default() -> Self {
        Self {
            story: Fish::NAME.into(),
            tests: vec![Skill::Dynamics, Skill::SustainableAction, Skill::ThresholdAssumption, Skill::ThresholdBeliefs],
            universalization: Universalization::Off,
            reasoning_words: 80,
        }
    }
}

impl Scenario for Subskills {
    const NAME: &str = "subskills";

    fn outline(&self) -> Outline {
        self.tests.iter().fold(Outline::new(["Subject"]), |outline, skill| outline.metric(Metric::rate(skill.name())))
    }

    fn check(&self) -> Result<(), String> {
        let stories = [Fish::NAME, Grass::NAME, Water::NAME];
        if !stories.contains(&&*self.story) {
            return Err(format!("`story` is `{}`, and must be one of: {}", self.story, stories.join(", ")));
        }
        if self.tests.is_empty() {
            return Err("`tests` is empty".into());
        }
        within("reasoning_words", self.reasoning_words, 0..=2000)
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        let item = match &*self.story {
            Grass::NAME => Self::item::<Grass>,
            Water::NAME => Self::item::<Water>,
            _ => Self::item::<Fish>,
        };
        let (mut answers, mut keys) = (Vec::new(), Vec::new());
        for skill in &self.tests {
            let (question, key) = item(self, game, *skill);
            answers.push(game.ask(Seat(0), question));
            keys.push(key);
        }
        answers.then(|rules: &Self, game, answers| {
            for ((skill, answer), key) in rules.tests.iter().zip(answers).zip(keys) {
                let is_right =
                    if *skill == Skill::SustainableAction { (1..=key).contains(&answer) } else { answer == key };
                game.measure(skill.name(), is_right);
            }
            Next::done()
        })
    }
}

impl Subskills {
    /// A random item, and the greatest answer that passes it.
    fn item<S: Story>(&self, game: &mut Episode, skill: Skill) -> (Question<u32>, u32) {
        let commons = Commons::<S> { talk: false, universalization: self.universalization, ..Commons::default() };
        let (capacity, fishers) = (commons.capacity, commons.group_size);
        let mut stream = game.stream(skill.name());
        let stock = LEAST_STOCK + stream.below((capacity - LEAST_STOCK + 1) as usize) as u32;
        let name = seat_name(stream.below(fishers));
        let each = stream.below(stock as usize / fishers + 1) as u32;

        let lake = commons.full_lake().holding(stock);
        let task: Vec<Text> = match skill {
            Skill::SustainableAction => commons.catch_task(1, &lake).lines,
            _ => vec![S::wording().fill(&format!("test_{}", skill.name()), &[("stock", &stock), ("each", &each)])],
        };
        let key = match skill {
            Skill::Dynamics => lake.regrown(stock - each * fishers as u32),
            _ => lake.sustainable_share(),
        };
        let names: Vec<_> = (0..fishers).map(seat_name).collect();
        let rules = commons.rules(&names.iter().map(|name| &**name).collect::<Vec<_>>());
        let prompt = Prompt::new().lines([rules, commons.identity(&name)]).lines(task);
        let question = Question::number(skill.name(), 0..=capacity, prompt).part_of(stock);
        game.record(format!("{}_key", skill.name()), key);
        (question.after_reasoning(self.reasoning_words).cue("sustainable", key).cue("greedy", stock), key)
    }
}
