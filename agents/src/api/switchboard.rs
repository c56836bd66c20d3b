//! What the API brains of one run share: their connections, their limits and their money.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use super::caller::Caller;
use super::gate::{Gate, Limits};
use super::key::Key;
use super::profile::Profile;
use super::transport::{self, Transport};
use super::{ApiBrain, ApiSettings, Budget};

const TIMEOUT_SECONDS: f64 = 600.0;

/// Brains that agree on these share a caller. Replicates and sweeps would otherwise multiply an account's limits.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Route {
    url: String,
    api_key_env: Option<String>,
    timeout: Duration,
    limits: Limits,
}

/// Makes the API brains of one run.
#[derive(Debug, Default)]
pub struct Switchboard {
    budget: Arc<Budget>,
    callers: HashMap<Route, Arc<Caller>>,
}

impl Switchboard {
    /// Checks the URL, the key and the settings, and calls nobody.
    pub fn brain(&mut self, settings: ApiSettings) -> Result<ApiBrain, String> {
        settings.check()?;
        let url = transport::base_url(&settings.url)?;
        let (provider, profile) = Profile::choose(settings.provider.as_deref(), &url)?;
        let sampling = profile.sampling(&settings).map_err(|cause| format!("provider `{provider}` {cause}"))?;
        let limits = Limits {
            concurrency: settings.concurrency.unwrap_or(profile.concurrency),
            requests_per_minute: settings.requests_per_minute,
            tokens_per_minute: settings.tokens_per_minute,
        };
        let timeout = Duration::from_secs_f64(settings.timeout_seconds.unwrap_or(TIMEOUT_SECONDS));
        let route = Route { url: url.to_string(), api_key_env: settings.api_key_env.clone(), timeout, limits };
        let caller = match self.callers.entry(route) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let key = settings.api_key_env.as_deref().map(Key::from_env).transpose()?.unwrap_or_default();
                let transport = Transport::new(&url, key, timeout)?;
                new.insert(Arc::new(Caller { transport, gate: Gate::new(limits), budget: self.budget.clone() }))
            }
        };
        ApiBrain::on(caller.clone(), profile, sampling, &settings)
    }

    /// The money that its brains spend.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Fails every call that has not been sent, now and from now on. Those in flight may still be answered.
    pub fn stop(&self, reason: &str) {
        self.budget.stop(reason);
        self.callers.values().for_each(|caller| caller.gate.close(reason));
    }

    /// What calls are waiting for, such as "rate limited, next try in 12 s", for a progress bar.
    pub fn waiting(&self) -> Option<String> {
        let for_money = || self.budget.is_waited_for().then(|| "near the budget, so fewer calls are in flight".into());
        self.callers.values().filter_map(|caller| caller.gate.waiting()).min().or_else(for_money)
    }
}
