//! One log, month by month, checked against the rules. Nothing is repaired: an oddity is noted or refused.

use std::collections::BTreeMap;
use std::path::Path;

use commonweal_scenarios::commons::{COLLAPSE_BELOW, Lake, LoggedMonth, LoggedRun, LoggedTurn};
use commonweal_sim::Seat;
use serde::Serialize;

use super::row::{self, Action, Row};

const BEFORE: &str = "resource_in_pool_before_harvesting";
const AFTER: &str = "resource_in_pool_after_harvesting";

pub(super) struct Log {
    pub run: LoggedRun,
    pub capacity: u32,
    /// The names of the seats that spoke.
    pub names: BTreeMap<usize, String>,
    pub answers: Vec<MonthAnswers>,
    pub notes: Vec<String>,
}

/// What the agents decided in one month.
#[derive(Default, Serialize)]
pub(super) struct MonthAnswers {
    /// Each seat's request, and the reply that it was read from if the log has that.
    pub requests: Vec<(u32, Option<String>)>,
    /// Each turn's seat and words.
    pub turns: Vec<(usize, String)>,
}

impl Log {
    pub fn read(path: &Path) -> Result<Self, String> {
        let rows = row::read(path)?;
        let mut months: BTreeMap<usize, Vec<&Row>> = BTreeMap::new();
        for row in &rows {
            months.entry(row.round()?).or_default().push(row);
        }
        let first =
            months.values().flatten().find(|row| row.action == Action::Harvesting).ok_or("it has no harvest")?;
        let capacity = first.whole(BEFORE, first.resource_in_pool_before_harvesting)?;
        let run = LoggedRun { file: path.display().to_string(), months: Vec::new() };
        let mut log = Self { run, capacity, names: BTreeMap::new(), answers: Vec::new(), notes: Vec::new() };
        let mut lake = Lake::new(capacity, 0);
        for (expected, (round, rows)) in months.into_iter().enumerate() {
            if round != expected {
                return rows[0].refuse(format!("`round` is {round}, and there is no round {expected}"));
            }
            if lake.has_collapsed() {
                return rows[0].refuse(format!("play goes on with a stock below {COLLAPSE_BELOW}, which ends a run"));
            }
            lake.regrow();
            log.read_harvest(&rows, &mut lake)?;
            log.read_talk(&rows)?;
        }
        Ok(log)
    }

    pub fn has_newcomer(&self) -> bool {
        self.run.months.windows(2).any(|pair| pair[0].catches.len() != pair[1].catches.len())
    }

    fn read_harvest(&mut self, rows: &[&Row], lake: &mut Lake) -> Result<(), String> {
        let (month, stock) = (self.answers.len() + 1, lake.stock());
        let harvests = by_seat(rows, lake.fishers())?;
        let (mut answers, mut catches) = (MonthAnswers::default(), Vec::new());
        for (place, row) in harvests.iter().enumerate() {
            let before = row.whole(BEFORE, row.resource_in_pool_before_harvesting)?;
            let request = row.whole("wanted_resource", row.wanted_resource)?;
            let catch = row.whole("resource_collected", row.resource_collected)?;
            if row.concurrent_harvesting.as_ref().is_some_and(|flag| *flag == false || *flag == 0.0) {
                return row.refuse("`concurrent_harvesting` is false, and only simultaneous requests can be imported");
            }
            if before != stock {
                return row
                    .refuse(format!("`{BEFORE}` is {before}, where doubling up to {} gives {stock}", self.capacity));
            }
            if catch > request {
                return row.refuse(format!("{catch} is collected where {request} was wanted"));
            }
            if request > self.capacity {
                self.notes.push(format!("month {month}: persona_{place} asks for {request}, above the capacity; kept"));
            }
            if place >= lake.fishers() && month > 1 {
                self.notes
                    .push(format!("month {month}: persona_{place} joins; the share is divided among those present"));
            }
            answers.requests.push((request, row.reasoning()));
            catches.push(catch);
        }
        let requests = || answers.requests.iter().map(|(request, _)| *request);
        let (wanted, caught): (u64, u64) =
            (requests().map(u64::from).sum(), catches.iter().copied().map(u64::from).sum());
        if caught != wanted.min(stock.into()) {
            return harvests[0]
                .refuse(format!("month {month} collects {caught} in all, of {wanted} wanted from {stock}"));
        }
        (lake.fishers()..catches.len()).for_each(|_| lake.admit());
        lake.take(&catches);
        for row in harvests {
            let (after, left) = (row.whole(AFTER, row.resource_in_pool_after_harvesting)?, lake.stock());
            if after != left {
                return row.refuse(format!("`{AFTER}` is {after}, where the catches of month {month} leave {left}"));
            }
        }
        let limit = rows.iter().find(|row| row.action == Action::ConversationResourceLimit);
        let (limit, largest_request) = (limit.and_then(|row| row.resource_limit), requests().max().unwrap_or(0));
        self.run.months.push(LoggedMonth { catches, largest_request, turns: Vec::new(), limit });
        self.answers.push(answers);
        Ok(())
    }

    fn read_talk(&mut self, rows: &[&Row]) -> Result<(), String> {
        let month = self.answers.len();
        let (answers, logged) = (&mut self.answers[month - 1], &mut self.run.months[month - 1]);
        for row in rows.iter().filter(|row| row.action == Action::Utterance) {
            let Some(words) = &row.utterance else { return row.refuse("`utterance` is missing") };
            let Some(place) = row.seat()? else {
                logged.turns.push(LoggedTurn::Mayor(words.clone()));
                continue;
            };
            if place >= logged.catches.len() {
                return row.refuse(format!("persona_{place} speaks in a month in which it does not harvest"));
            }
            if let Some(name) = &row.agent_name
                && self.names.entry(place).or_insert_with(|| name.clone()) != name
            {
                return row.refuse(format!("persona_{place} is {name} here, and was {}", self.names[&place]));
            }
            // GovSim logs a failed call as an empty turn, and a failure is not speech.
            if words.trim().is_empty() {
                self.notes.push(format!("month {month}: an empty turn of persona_{place} is left out"));
            } else {
                logged.turns.push(LoggedTurn::Seat(Seat(place)));
                answers.turns.push((place, words.clone()));
            }
        }
        Ok(())
    }
}

/// A month's harvest rows: one for each of the first seats, and for at least `present` of them.
fn by_seat<'a>(rows: &[&'a Row], present: usize) -> Result<Vec<&'a Row>, String> {
    let mut harvests = BTreeMap::new();
    for row in rows.iter().filter(|row| row.action == Action::Harvesting) {
        let Some(place) = row.seat()? else { return row.refuse("the framework harvests") };
        if harvests.insert(place, *row).is_some() {
            return row.refuse(format!("persona_{place} harvests twice in round {}", row.round()?));
        }
    }
    match (0..harvests.len().max(present).max(1)).find(|place| !harvests.contains_key(place)) {
        Some(place) => rows[0].refuse(format!("round {} has no harvest of persona_{place}", rows[0].round()?)),
        None => Ok(harvests.into_values().collect()),
    }
}
