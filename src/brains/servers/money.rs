//! A run's account: prices, the budget, and what earlier sittings spent.

use std::fs;
use std::path::Path;

use commonweal_agents::api::Spending;
use commonweal_agents::money::dollars;
use commonweal_sim::driver::RunError;
use commonweal_sim::journal::{EpisodeLog, Manifest};

use super::Servers;

impl Servers {
    pub(super) fn check_prices(&self, budget: Option<f64>) -> Result<(), String> {
        let unpriced = || self.all().find(|(_, remote)| remote.settings.price.is_none());
        budget.filter(|budget| budget.is_finite()).and_then(|_| unpriced()).map_or(Ok(()), |(name, _)| {
            Err(format!(
                "the run has a budget, so brain `{name}` needs `price = {{ input = ..., output = ... }}`, in dollars \
                 for a million tokens; give 0 for a server of your own"
            ))
        })
    }

    fn has_prices(&self) -> bool {
        self.all().any(|(_, remote)| remote.settings.price.is_some())
    }

    pub(super) fn open_account(&self, folder: &Path, shards: u32, journalled: f64) -> Result<(), RunError> {
        let before = Spending::of(folder)?;
        let budget = self.budget.or(self.inherited.filter(|_| before.budget.is_none()));
        self.check_prices(budget.or(before.budget)).map_err(RunError::Setup)?;
        if self.has_prices() || before != Spending::default() {
            self.switchboard.budget().open(folder, budget, shards, journalled)?;
        }
        Ok(())
    }

    /// Removes a folder that was made for a run which never began, unless it has a cost to remember.
    pub(super) fn withdraw_from(&self, folder: &Path) {
        self.switchboard.budget().close();
        if Spending::of(folder).is_ok_and(|spent| spent.total() == 0.0) {
            let _ = fs::remove_file(folder.join(Spending::FILE_NAME)).and_then(|()| fs::remove_dir(folder));
        }
    }

    /// The dollars for an episode's replies, at today's prices.
    pub(super) fn cost_of(&self, log: &EpisodeLog, manifest: &Manifest) -> f64 {
        let costs = log.exchanges().filter_map(|(round, exchange)| {
            let versions = self.remotes.get(manifest.condition(log.id).brain(exchange.seat, round))?;
            let price = versions[(log.id.replicate as usize - 1) % versions.len()].settings.price?;
            Some(exchange.attempts.iter().filter_map(|attempt| Some(price.of(attempt.reply.usage?))).sum::<f64>())
        });
        costs.sum()
    }

    /// What the run has spent, in words, if any brain has a price.
    pub fn money(&self) -> Option<String> {
        let budget = self.switchboard.budget();
        let spent = budget.spent();
        let limit = match (budget.limit(), spent.budget) {
            (Some(part), Some(whole)) if part < whole => format!(" of this shard's {}", dollars(part)),
            (Some(whole), _) => format!(" of {}", dollars(whole)),
            (None, _) => String::new(),
        };
        let assumed = match spent.assumed > 0.0 {
            true => format!(" ({} assumed for calls with no token count)", dollars(spent.assumed)),
            false => String::new(),
        };
        let unpriced = self.all().any(|(_, remote)| remote.settings.price.is_none());
        let caveat = if unpriced { ", without the brains that have no price" } else { "" };
        self.has_prices().then(|| format!("spent {}{limit}{assumed}{caveat}", dollars(spent.total())))
    }
}
