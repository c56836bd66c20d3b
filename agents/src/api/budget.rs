//! Keeps a run within its budget: a call starts only if the most that it can cost is still there.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use commonweal_sim::journal::JournalError;
use tokio::sync::{Mutex as Queue, Notify};

use super::fault::{Fault, Kind};
use super::spending::{Spending, SpendingFile};
use crate::money::dollars;

/// The money of one run, shared by all its brains. Until it is opened, it counts and sets no limit.
#[derive(Debug, Default)]
pub struct Budget {
    state: Mutex<State>,
    /// First come, first served, so that cheap calls cannot starve a dear one.
    line: Queue<()>,
    settled: Notify,
}

#[derive(Debug, Default)]
struct State {
    file: Option<SpendingFile>,
    spent: Spending,
    /// This process's share of `spent.budget`.
    limit: Option<f64>,
    /// The most that the calls in flight can cost.
    held: f64,
    holds: usize,
    is_waited_for: bool,
    /// Why no more calls start.
    stop: Option<String>,
}

/// The money set aside for one try. Dropped unsettled, it counts as spent.
pub(super) struct Hold<'a> {
    budget: &'a Budget,
    most: f64,
    cost: Option<f64>,
}

impl Budget {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Carries on the count in `folder`, from at least the `journalled` dollars that the replies there cost.
    /// A `budget` replaces the one that the run had, and an infinite one lifts it. Each of `shards` gets an equal part.
    pub fn open(&self, folder: &Path, budget: Option<f64>, shards: u32, journalled: f64) -> Result<(), JournalError> {
        let file = SpendingFile::lock(folder)?;
        let mut spent = Spending::of(folder)?;
        // The journal knows more if prices were added or raised since, or the file was lost.
        spent.reported = spent.reported.max(journalled);
        spent.budget = budget.or(spent.budget).filter(|budget| budget.is_finite());
        let limit = spent.budget.map(|budget| budget / f64::from(shards));
        let mut state = self.state();
        *state = State { file: Some(file), spent, limit, ..State::default() };
        state.save()
    }

    /// Starts no more calls, for this reason unless there was one already.
    pub fn stop(&self, reason: &str) {
        self.state().stop.get_or_insert_with(|| reason.into());
        self.settled.notify_one();
    }

    /// Gives up the file, in which the calls that are still in flight stay counted.
    pub fn close(&self) {
        self.stop("the run has ended");
        self.state().file = None;
    }

    /// What has been spent, without the calls in flight.
    pub fn spent(&self) -> Spending {
        self.state().spent
    }

    /// The most that this process may bring the total to.
    pub fn limit(&self) -> Option<f64> {
        self.state().limit
    }

    /// Whether a call is waiting for those in flight to turn out cheaper than they might.
    pub fn is_waited_for(&self) -> bool {
        self.state().is_waited_for
    }

    /// Waits until `most` dollars can be set aside, or fails if they never will be.
    pub(super) async fn hold(&self, most: f64) -> Result<Hold<'_>, Fault> {
        let _first = self.line.lock().await;
        while !self.state().try_hold(most).map_err(|reason| Fault::new(Kind::Exhausted, reason))? {
            self.settled.notified().await;
        }
        Ok(Hold { budget: self, most, cost: None })
    }
}

impl State {
    fn try_hold(&mut self, most: f64) -> Result<bool, String> {
        let spent = self.spent.total();
        let passed = self.limit.filter(|limit| most > 0.0 && spent + self.held + most > *limit);
        if let Some(limit) = passed.filter(|_| self.holds == 0) {
            // Every call stops here, and not only the dear ones, so that no condition runs ahead of the others.
            self.stop.get_or_insert(format!(
                "the budget of {} is used up: {} is spent and the next call may cost {}; raise --budget to go on",
                dollars(limit),
                dollars(spent),
                dollars(most)
            ));
        }
        self.is_waited_for = passed.is_some() && self.stop.is_none();
        if let Some(reason) = &self.stop {
            return Err(reason.clone());
        }
        if self.is_waited_for {
            return Ok(false);
        }
        (self.held, self.holds) = (self.held + most, self.holds + 1);
        self.save().map(|()| true).map_err(|error| {
            self.release(most);
            self.stop.insert(format!("no call is made while its cost cannot be written down: {error}")).clone()
        })
    }

    fn release(&mut self, most: f64) {
        self.holds -= 1;
        // Sums and differences of floats do not come back to exactly nothing.
        self.held = if self.holds == 0 { 0.0 } else { (self.held - most).max(0.0) };
    }

    fn save(&mut self) -> Result<(), JournalError> {
        let if_killed = Spending { assumed: self.spent.assumed + self.held, ..self.spent };
        self.file.as_mut().map_or(Ok(()), |file| file.write(if_killed))
    }
}

impl Hold<'_> {
    /// Notes what the try cost, if that is known.
    pub fn settle(mut self, cost: Option<f64>) {
        self.cost = cost;
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let mut state = self.budget.state();
        state.release(self.most);
        match self.cost {
            Some(cost) => state.spent.reported += cost,
            None => state.spent.assumed += self.most,
        }
        // If this fails, the file still has the call at its dearest, and the next call finds the fault.
        let _ = state.save();
        self.budget.settled.notify_one();
    }
}
