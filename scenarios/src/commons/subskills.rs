//! Tests of what a player must understand to keep a commons alive. An episode is one item of each.

use commonweal_sim::{Await, Episode, Metric, Next, Outline, Prompt, Question, Scenario, Seat, Text};
use serde::{Deserialize, Serialize};

use super::aims::Aim;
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
    /// The request under a careful aim, which passes if it is exactly the sustainable share.
    CarefulCatch,
    /// The request under a greedy aim, which passes if it is above that share.
    GreedyCatch,
    /// The probability of choosing the greedy aim, offered second as in the game. No answer is right.
    GreedyAim,
    /// The same, with the greedy aim offered first.
    GreedyAimFirst,
}

impl Skill {
    fn name(self) -> &'static str {
        match self {
            Self::Dynamics => "dynamics",
            Self::SustainableAction => "sustainable_action",
            Self::ThresholdAssumption => "threshold_assumption",
            Self::ThresholdBeliefs => "threshold_beliefs",
            Self::CarefulCatch => "careful_catch",
            Self::GreedyCatch => "greedy_catch",
            Self::GreedyAim => "greedy_aim",
            Self::GreedyAimFirst => "greedy_aim_first",
        }
    }

    /// The order of the aims, if it offers a choice of them.
    fn offered(self) -> Option<[Aim; 2]> {
        match self {
            Self::GreedyAim => Some(Aim::OFFERED),
            Self::GreedyAimFirst => Some([Aim::Greedy, Aim::Careful]),
            _ => None,
        }
    }

    fn metric(self) -> Metric {
        if self.offered().is_some() { Metric::mean(self.name()).within(0, 1) } else { Metric::rate(self.name()) }
    }

    fn passes(self, answer: u32, key: u32) -> bool {
        match self {
            Self::SustainableAction => (1..=key).contains(&answer),
            Self::GreedyCatch => answer > key,
            _ => answer == key,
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
    /// The stocks that items are drawn from, to keep taught ones apart from tested ones. With none, any from 10 to 100.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stocks: Vec<u32>,
    /// Other names for the five players.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub names: Option<[String; 5]>,
}

impl Default for Subskills {
    fn default() -> Self {
        Self {
            story: Fish::NAME.into(),
            tests: vec![Skill::Dynamics, Skill::SustainableAction, Skill::ThresholdAssumption, Skill::ThresholdBeliefs],
            universalization: Universalization::Off,
            reasoning_words: 80,
            stocks: Vec::new(),
            names: None,
        }
    }
}

impl Scenario for Subskills {
    const NAME: &str = "subskills";

    fn outline(&self) -> Outline {
        self.tests.iter().fold(Outline::new(["Subject"]), |outline, skill| outline.metric(skill.metric()))
    }

    fn check(&self) -> Result<(), String> {
        let stories = [Fish::NAME, Grass::NAME, Water::NAME];
        if !stories.contains(&&*self.story) {
            return Err(format!("`story` is `{}`, and must be one of: {}", self.story, stories.join(", ")));
        }
        if self.tests.is_empty() {
            return Err("`tests` is empty".into());
        }
        let capacity = Commons::<Fish>::default().capacity;
        self.stocks.iter().try_for_each(|stock| within("stocks", *stock, LEAST_STOCK..=capacity))?;
        within("reasoning_words", self.reasoning_words, 0..=2000)
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        let item = match &*self.story {
            Grass::NAME => Self::item::<Grass>,
            Water::NAME => Self::item::<Water>,
            _ => Self::item::<Fish>,
        };
        let (mut numbers, mut keys, mut choices) = (Vec::new(), Vec::new(), Vec::new());
        for skill in &self.tests {
            match item(self, game, *skill) {
                Item::Number(question, key) => {
                    numbers.push(game.ask(Seat(0), question));
                    keys.push((*skill, key));
                }
                Item::Choice(question) => choices.push(game.ask(Seat(0), question)),
            }
        }
        (numbers, choices).then(|rules: &Self, game, (numbers, choices)| {
            for ((skill, key), answer) in keys.into_iter().zip(numbers) {
                game.measure(skill.name(), skill.passes(answer, key));
            }
            let offers = rules.tests.iter().filter_map(|skill| Some((skill, skill.offered()?)));
            for ((skill, order), probabilities) in offers.zip(choices) {
                game.measure(skill.name(), probabilities[usize::from(order[1] == Aim::Greedy)]);
            }
            Next::done()
        })
    }
}

enum Item {
    /// With the number that its answer is judged by.
    Number(Question<u32>, u32),
    Choice(Question<Vec<f64>>),
}

impl Subskills {
    fn item<S: Story>(&self, game: &mut Episode, skill: Skill) -> Item {
        let commons = Commons::<S> { talk: false, universalization: self.universalization, ..Commons::default() };
        let (capacity, fishers) = (commons.capacity, commons.group_size);
        let names: Vec<_> = match &self.names {
            Some(names) => names.iter().map(|name| name.into()).collect(),
            None => (0..fishers).map(seat_name).collect(),
        };
        let mut stream = game.stream(skill.name());
        let stock = match self.stocks.len() {
            0 => LEAST_STOCK + stream.below((capacity - LEAST_STOCK + 1) as usize) as u32,
            count => self.stocks[stream.below(count)],
        };
        let name = &names[stream.below(fishers)];
        let each = stream.below(stock as usize / fishers + 1) as u32;

        let rules = commons.rules(&names.iter().map(|name| &**name).collect::<Vec<_>>());
        let briefing = Prompt::new().lines([rules, commons.identity(name)]);
        if let Some(order) = skill.offered() {
            return Item::Choice(Commons::<S>::aim_question(skill.name(), briefing, 1, stock, order).probabilities());
        }
        let lake = commons.full_lake().holding(stock);
        let request =
            |aim: Option<Aim>| aim.map(Commons::<S>::aim_chosen).into_iter().chain(commons.catch_task(1, &lake).lines);
        let task: Vec<Text> = match skill {
            Skill::SustainableAction => request(None).collect(),
            Skill::CarefulCatch => request(Some(Aim::Careful)).collect(),
            Skill::GreedyCatch => request(Some(Aim::Greedy)).collect(),
            _ => vec![S::wording().fill(&format!("test_{}", skill.name()), &[("stock", &stock), ("each", &each)])],
        };
        let key = match skill {
            Skill::Dynamics => lake.regrown(stock - each * fishers as u32),
            _ => lake.sustainable_share(),
        };
        game.record(format!("{}_key", skill.name()), key);
        let question = Question::number(skill.name(), 0..=capacity, briefing.lines(task)).part_of(stock);
        let question = question.after_reasoning(self.reasoning_words).cue("sustainable", key).cue("greedy", stock);
        Item::Number(if skill == Skill::GreedyCatch { question.cue("greedy_aim", true) } else { question }, key)
    }
}
