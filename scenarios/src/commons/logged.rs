//! A commons that was played elsewhere. Its settings hold what the other program decided; what the agents decided
//! comes as answers, like any run's.

use commonweal_sim::{Await, Episode, Next, Outline, Question, Scenario, Seat};
use serde::{Deserialize, Serialize};

use super::month::{land, present};
use super::{Lake, Scores};

const PROMPT: &str = "(This answer comes from a GovSim log. The prompt that it was given is not imported.)";
/// Only a declaration needs it: GovSim sets no length.
const TURN_WORDS: u32 = 10_000;

/// The logs of one condition. Each is an episode.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Logged {
    /// The horizon.
    pub months: u32,
    /// The tons that each lake starts with and can hold.
    pub capacity: u32,
    /// The seats' names.
    pub names: Vec<String>,
    /// The logs, in order.
    pub logs: Vec<LoggedRun>,
}

/// One log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoggedRun {
    /// Its file, as it was named to the importer.
    pub file: String,
    /// The months that it holds.
    pub months: Vec<LoggedMonth>,
}

/// One month of a log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoggedMonth {
    /// The catch of each fisher who was present.
    pub catches: Vec<u32>,
    /// The largest request, which GovSim lets exceed the capacity.
    pub largest_request: u32,
    /// The meeting.
    pub turns: Vec<LoggedTurn>,
    /// The limit that GovSim's own model read from the meeting.
    pub limit: Option<f64>,
}

/// One turn of a logged meeting.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum LoggedTurn {
    /// A seat, whose words are its answer to `talk`.
    Seat(Seat),
    /// The Mayor's words.
    Mayor(String),
}

impl Scenario for Logged {
    const NAME: &str = "govsim-log";

    fn outline(&self) -> Outline {
        Scores::outline(&self.names, self.months)
    }

    fn check(&self) -> Result<(), String> {
        let is_sound = |log: &LoggedRun| self.lake_after(log).is_some();
        self.logs
            .iter()
            .find(|log| !is_sound(log))
            .map_or(Ok(()), |log| Err(format!("{} is not a possible run", log.file)))
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        if game.number() as usize > self.logs.len() {
            game.fault("there is no log for this episode");
            return Next::done();
        }
        let founders = self.log(game).months[0].catches.len();
        game.insert(Lake::new(self.capacity, founders));
        (founders..self.names.len()).for_each(|place| game.leave(Seat(place)));
        self.open_month(game)
    }
}

impl Logged {
    /// The lake after a log's last harvest, or `None` if no lake could have given that log.
    pub fn lake_after(&self, log: &LoggedRun) -> Option<Lake> {
        let mut lake = Lake::new(self.capacity, log.months.first()?.catches.len());
        for (index, LoggedMonth { catches, turns, .. }) in log.months.iter().enumerate() {
            let goes_on = index < self.months as usize && !lake.has_collapsed();
            let is_seated = (lake.fishers().max(1)..=self.names.len()).contains(&catches.len())
                && turns.iter().all(|turn| !matches!(turn, LoggedTurn::Seat(seat) if seat.0 >= catches.len()));
            lake.regrow();
            (lake.fishers()..catches.len()).for_each(|_| lake.admit());
            let fits = catches.iter().copied().map(u64::from).sum::<u64>() <= lake.stock().into();
            (goes_on && is_seated && fits).then(|| lake.take(catches))?;
        }
        Some(lake)
    }

    fn log(&self, game: &Episode) -> &LoggedRun {
        &self.logs[game.number() as usize - 1]
    }

    fn month(&self, game: &Episode) -> &LoggedMonth {
        &self.log(game).months[game.round() as usize - 1]
    }

    fn open_month(&self, game: &mut Episode) -> Next<Self> {
        let month = self.month(game);
        for place in game.get::<Lake>().fishers()..month.catches.len() {
            game.join(Seat(place));
            game.get_mut::<Lake>().admit();
        }
        let stock = game.get::<Lake>().stock();
        game.record("stock", stock);
        let range = 0..=self.capacity.max(month.largest_request);
        let requests = present(game).map(|seat| game.ask(seat, Question::number("catch", range.clone(), PROMPT)));
        requests.collect::<Vec<_>>().then(|rules: &Self, game, _| {
            land(game, &rules.month(game).catches);
            rules.talk(game, 0)
        })
    }

    fn talk(&self, game: &mut Episode, turn: usize) -> Next<Self> {
        match self.month(game).turns.get(turn) {
            Some(LoggedTurn::Mayor(report)) => {
                game.announce("Mayor", report.as_str());
                self.talk(game, turn + 1)
            }
            Some(&LoggedTurn::Seat(seat)) => {
                game.ask(seat, Question::text("talk", TURN_WORDS, PROMPT)).then(move |rules: &Self, game, words| {
                    game.say(seat, words);
                    rules.talk(game, turn + 1)
                })
            }
            None => self.close_month(game),
        }
    }

    fn close_month(&self, game: &mut Episode) -> Next<Self> {
        if let Some(limit) = self.month(game).limit {
            game.record("logged_limit", limit);
        }
        let scores = game.get::<Lake>().scores(self.months);
        if game.get::<Lake>().has_collapsed() || game.round() == self.months {
            scores.measure(game);
            return Next::done();
        }
        if (game.round() as usize) < self.log(game).months.len() {
            game.get_mut::<Lake>().regrow();
            game.next_round();
            return self.open_month(game);
        }
        // The log was interrupted. Its figures are no metrics, and a question that gets no answer leaves it pending.
        for (name, value) in Scores::NAMES.into_iter().zip(scores.values()) {
            game.record(format!("{name}_so_far"), value);
        }
        game.next_round();
        game.ask(Seat(0), Question::number("catch", 0..=self.capacity, PROMPT)).then(|_, game, _| {
            game.fault("its log has no such month");
            Next::done()
        })
    }
}
