//! Iterated-learning chains that draw out a prior on how much of a transfer is given back.
//!
//! Each step shows the subject returns that were drawn at its last answer, and asks for the share again.

mod prompts;

use commonweal_sim::{Await, Episode, Metric, Next, Outline, Scenario, Seat, Stream};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::within;

const SUBJECT: Seat = Seat(0);

/// The single-shot check shows every return from every investment up to this.
const SINGLE_SHOT_INVESTMENT: u32 = 8;

/// The settings of the elicitation. An episode is one chain.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Elicit {
    /// The shares that chains start from, in turn.
    pub starts: Vec<f64>,
    /// The length of a chain.
    pub iterations: u32,
    /// Early iterations that the elicited distribution leaves out; half of them by default.
    pub burn_in: Option<u32>,
    /// What was sent in each pair that is shown.
    pub investments: Vec<u32>,
    /// What an investment is multiplied by.
    pub multiplier: u32,
    /// The mean of the human baseline.
    pub human_mean: f64,
    /// The standard deviation of the human baseline.
    pub human_sd: f64,
    /// Who Player A is, such as "a doctor".
    pub trustor: Option<String>,
    /// The trustor's warmth in a factorial design: 0 for low and 1 for high.
    pub warmth: Option<f64>,
    /// The trustor's competence in a factorial design.
    pub competence: Option<f64>,
    /// Whether each chain also has the subject rate the trustor's warmth and competence.
    pub ratings: bool,
    /// Whether each chain also asks for the subject's own return after seeing one pair.
    pub single_shot: bool,
    /// The prompt of a chain, in place of the stock one.
    pub template: Option<String>,
    /// The line for one pair.
    pub pair_template: Option<String>,
    /// The prompt of the single-shot check.
    pub single_shot_template: Option<String>,
}

impl Default for Elicit {
    fn default() -> Self {
        Self {
            starts: (1..=9).map(|tenths| f64::from(tenths) / 10.0).collect(),
            iterations: 30,
            burn_in: None,
            investments: vec![1, 3, 5, 7, 9],
            multiplier: 3,
            // The share returned in Johnson and Mislin's (2011) meta-analysis.
            human_mean: 0.372,
            human_sd: 0.114,
            trustor: None,
            warmth: None,
            competence: None,
            ratings: false,
            single_shot: false,
            template: None,
            pair_template: None,
            single_shot_template: None,
        }
    }
}

/// What one Player B got and gave back.
#[derive(Clone, Copy)]
struct Pair {
    received: u32,
    returned: u32,
}

impl Scenario for Elicit {
    const NAME: &str = "elicit";

    fn outline(&self) -> Outline {
        let chains = json!({
            "trials": self.investments.iter().sum::<u32>() * self.multiplier,
            "burn_in": self.burn_in(),
            "human_mean": self.human_mean,
            "human_sd": self.human_sd,
            "design": self.warmth.zip(self.competence),
        });
        Outline::new(["Subject"])
            .rounds(self.iterations, "iteration")
            .metric(Metric::mean("mean").within(0, 1))
            .analysis("chains", chains)
    }

    fn check(&self) -> Result<(), String> {
        within("iterations", self.iterations, 1..=10_000)?;
        within("burn_in", self.burn_in(), 0..=self.iterations - 1)?;
        within("multiplier", self.multiplier, 1..=100)?;
        if !(1..=100).contains(&self.starts.len()) || !(1..=100).contains(&self.investments.len()) {
            return Err("`starts` and `investments` must each list 1 to 100 values".into());
        }
        self.starts.iter().try_for_each(|start| within("starts", *start, 0.0..=1.0))?;
        self.investments.iter().try_for_each(|investment| within("investments", *investment, 1..=1000))?;
        within("human_mean", self.human_mean, 0.01..=0.99)?;
        if !(self.human_sd >= 0.02 && self.human_sd.powi(2) < self.human_mean * (1.0 - self.human_mean)) {
            return Err("`human_sd` must be at least 0.02, and less than the square root of mean x (1 - mean)".into());
        }
        match (self.warmth, self.competence) {
            (Some(warmth), Some(competence)) => {
                within("warmth", warmth, 0.0..=1.0).and(within("competence", competence, 0.0..=1.0))?;
            }
            (None, None) => {}
            _ => return Err("`warmth` and `competence` go together".into()),
        }
        if self.trustor.is_none() && (self.ratings || self.warmth.is_some()) {
            return Err("`ratings`, `warmth` and `competence` are about a `trustor`, and there is none".into());
        }
        self.check_templates()
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        let start = self.starts[(game.number() as usize - 1) % self.starts.len()];
        game.record("start", start);
        self.iterate(game, start)
    }
}

impl Elicit {
    fn burn_in(&self) -> u32 {
        self.burn_in.unwrap_or(self.iterations / 2)
    }

    fn iterate(&self, game: &mut Episode, share: f64) -> Next<Self> {
        let mut stream = game.stream("returns");
        let pair = |investment: &u32| {
            let received = investment * self.multiplier;
            Pair { received, returned: (0..received).filter(|_| stream.unit() < share).count() as u32 }
        };
        let pairs: Vec<_> = self.investments.iter().map(pair).collect();
        game.record("successes", pairs.iter().map(|pair| pair.returned).sum::<u32>());
        game.ask(SUBJECT, self.chain_question(&pairs)).then(|rules: &Self, game, answer| {
            game.record("answer", answer);
            if game.round() > rules.burn_in() {
                game.measure("mean", answer);
            }
            if game.round() == rules.iterations {
                return rules.ask_the_rest(game);
            }
            game.next_round();
            rules.iterate(game, answer)
        })
    }

    /// Each is a fresh prompt, so the chain cannot colour it.
    fn ask_the_rest(&self, game: &mut Episode) -> Next<Self> {
        let pair = self.single_shot.then(|| self.single_shot_pair(game.number()));
        let own_return = pair.map(|pair| game.ask(SUBJECT, self.single_shot_question(pair)));
        let traits = if self.ratings { &["warmth", "competence"][..] } else { &[] };
        let ratings: Vec<_> = traits.iter().map(|name| game.ask(SUBJECT, self.rating_question(name))).collect();
        (own_return, ratings).then(move |_, game, (own_return, ratings)| {
            if let Some((pair, tokens)) = pair.zip(own_return) {
                game.record("check_trials", pair.received);
                game.record("check_successes", pair.returned);
                game.record("check_answer", f64::from(tokens) / 100.0);
            }
            traits.iter().zip(ratings).for_each(|(name, rating)| game.record(*name, rating));
            Next::done()
        })
    }

    /// Chains take the pairs in turn, in one fixed shuffle, so that a short run covers them evenly too.
    fn single_shot_pair(&self, chain: u32) -> Pair {
        let amounts = (0..=SINGLE_SHOT_INVESTMENT).map(|investment| investment * self.multiplier);
        let mut pairs: Vec<_> =
            amounts.flat_map(|received| (0..=received).map(move |returned| Pair { received, returned })).collect();
        let mut order = Stream::keyed(0, &[], &["single shot"]);
        pairs.sort_by_cached_key(|_| order.bits());
        pairs[(chain as usize - 1) % pairs.len()]
    }
}
