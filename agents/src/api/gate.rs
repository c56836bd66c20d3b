//! Decides when a call may start: how many are in flight, how fast they start, and whether the server is worth trying.

use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Mutex as Queue, Notify};
use tokio::time::{Instant, timeout_at};

use super::fault::{Fault, Kind};

/// How long calls fail at once after the server was given up on.
const HALT: Duration = Duration::from_secs(30);
/// What a success adds to the calls allowed in flight: at least a tenth more with each round trip.
const LEAST_GROWTH: f64 = 0.1;
/// A silence is worth a mention after this long.
const SILENCE: Duration = Duration::from_secs(5);
const LONGEST_SPACING: Duration = Duration::from_secs(3600);

/// The study's limits on load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limits {
    pub concurrency: usize,
    pub requests_per_minute: Option<u32>,
    pub tokens_per_minute: Option<u64>,
}

#[derive(Debug)]
pub struct Gate {
    limits: Limits,
    state: Mutex<State>,
    /// Lets one new call at a time into `line`, so that a repeated call never waits behind all the new ones.
    newcomers: Queue<()>,
    /// Whoever holds this is next.
    line: Queue<()>,
    changed: Notify,
    halted: Notify,
}

#[derive(Debug)]
struct State {
    in_flight: usize,
    allowed: f64,
    /// How often `allowed` was cut. The calls of one burst all fail together, and cut it once.
    cuts: u64,
    paused_until: Instant,
    next_request: Instant,
    next_tokens: Instant,
    successes: u64,
    failures_in_a_row: u64,
    halt: Option<(Instant, Fault)>,
    /// A halt that never ends.
    closed: Option<Fault>,
    /// When a try last ended, or the first of those in flight started.
    last_heard: Instant,
    /// The longest wait so far, and its reason.
    notice: (Instant, &'static str),
}

/// A place in flight, given back when it is dropped.
pub struct Permit<'a> {
    gate: &'a Gate,
    cuts: u64,
    tokens: u64,
}

impl Gate {
    pub fn new(limits: Limits) -> Self {
        let now = Instant::now();
        let state = State {
            in_flight: 0,
            allowed: limits.concurrency as f64,
            cuts: 0,
            paused_until: now,
            next_request: now,
            next_tokens: now,
            successes: 0,
            failures_in_a_row: 0,
            halt: None,
            closed: None,
            last_heard: now,
            notice: (now, ""),
        };
        let (newcomers, line, changed, halted) = Default::default();
        Self { limits, state: Mutex::new(state), newcomers, line, changed, halted }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn time_for_tokens(&self, tokens: u64) -> Duration {
        spacing(tokens, self.limits.tokens_per_minute)
    }

    /// Waits until a call of at most `tokens` tokens may start, or fails if the server has been given up on.
    pub async fn enter(&self, tokens: u64, is_repeat: bool) -> Result<Permit<'_>, Fault> {
        let _newcomer = if is_repeat { None } else { Some(self.newcomers.lock().await) };
        let _first = self.line.lock().await;
        loop {
            let not_before = {
                let (mut state, now) = (self.state(), Instant::now());
                if let Some(fault) = state.halted_by(now) {
                    return Err(fault.clone());
                }
                let paced = state.next_request.max(state.next_tokens);
                let not_before = paced.max(state.paused_until);
                if not_before <= now && state.in_flight < state.allowed as usize {
                    if state.in_flight == 0 {
                        state.last_heard = now;
                    }
                    state.in_flight += 1;
                    state.next_request = now + spacing(1, self.limits.requests_per_minute.map(u64::from));
                    state.next_tokens = now + self.time_for_tokens(tokens);
                    return Ok(Permit { gate: self, cuts: state.cuts, tokens });
                }
                (not_before > now).then_some(not_before)
            };
            match not_before {
                Some(time) => drop(timeout_at(time, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    /// Sleeps before another try, holding no place. It wakes early if the server is given up on.
    pub async fn back_off(&self, delay: Duration, kind: Kind) {
        let (halted, now) = (pin!(self.halted.notified()), Instant::now());
        {
            let mut state = self.state();
            if state.halted_by(now).is_some() {
                return;
            }
            let reason = if kind == Kind::Throttled { "rate limited" } else { "the server is failing" };
            state.notice = state.notice.max((now + delay, reason));
        }
        let _ = timeout_at(now + delay, halted).await;
    }

    /// Holds back every call, as the server asked.
    pub fn pause(&self, wait: Duration) {
        let mut state = self.state();
        state.paused_until = state.paused_until.max(Instant::now() + wait);
    }

    /// Fails every waiting call with `fault`, and new ones for a while.
    pub fn halt(&self, fault: &Fault) {
        self.state().halt = Some((Instant::now() + HALT, fault.clone()));
        self.wake_all();
    }

    /// Fails every waiting call, and every new one.
    pub fn close(&self, reason: &str) {
        self.state().closed = Some(Fault::new(Kind::Exhausted, reason));
        self.wake_all();
    }

    fn wake_all(&self) {
        self.changed.notify_one();
        self.halted.notify_waiters();
    }

    /// How many tries have succeeded.
    pub fn successes(&self) -> u64 {
        self.state().successes
    }

    /// How many tries have failed since the last that did not.
    pub fn failures_in_a_row(&self) -> u64 {
        self.state().failures_in_a_row
    }

    /// What calls are waiting for.
    pub fn waiting(&self) -> Option<String> {
        let (state, now) = (self.state(), Instant::now());
        let is_queued = self.line.try_lock().is_err();
        let paced = is_queued.then(|| (state.next_request.max(state.next_tokens), "keeping to the limit for a minute"));
        let (until, reason) = paced.unwrap_or(state.notice).max(state.notice);
        if until > now && state.halted_by(now).is_none() {
            return Some(format!("{reason}, next try in {} s", (until - now).as_secs_f64().ceil()));
        }
        let silence = now - state.last_heard;
        if state.in_flight > 0 && silence >= SILENCE {
            return Some(format!("no reply for {} s, {} calls in flight", silence.as_secs(), state.in_flight));
        }
        let allowed = state.allowed as usize;
        (is_queued && allowed < self.limits.concurrency).then(|| format!("slowed to {allowed} calls in flight"))
    }
}

impl State {
    fn halted_by(&self, now: Instant) -> Option<&Fault> {
        self.closed.as_ref().or(self.halt.as_ref().filter(|(until, _)| now < *until).map(|(_, fault)| fault))
    }
}

/// The share of a minute that `amount` takes up.
fn spacing(amount: u64, per_minute: Option<u64>) -> Duration {
    let seconds = per_minute.map_or(0.0, |limit| 60.0 * amount as f64 / limit as f64);
    Duration::from_secs_f64(seconds.min(LONGEST_SPACING.as_secs_f64()))
}

impl Permit<'_> {
    /// Notes a reply, and the tokens that it really took.
    pub fn succeeded(self, used: Option<u64>) {
        let gate = self.gate;
        let mut state = gate.state();
        state.successes += 1;
        state.failures_in_a_row = 0;
        state.allowed = (state.allowed + state.allowed.recip().max(LEAST_GROWTH)).min(gate.limits.concurrency as f64);
        let charged = state.next_tokens + gate.time_for_tokens(used.unwrap_or(self.tokens));
        state.next_tokens = charged.checked_sub(gate.time_for_tokens(self.tokens)).unwrap_or(charged);
    }

    /// Notes a fault, and halves the calls in flight if it is a sign of too many.
    pub fn failed(self, kind: Kind) {
        let mut state = self.gate.state();
        // A call that is refused on its merits shows that the server is alive.
        state.failures_in_a_row += u64::from(kind != Kind::Refused);
        if matches!(kind, Kind::Throttled | Kind::Stalled) && self.cuts == state.cuts {
            state.allowed = (state.allowed.min(state.in_flight as f64) / 2.0).max(1.0);
            state.cuts += 1;
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.gate.state();
        state.in_flight -= 1;
        state.last_heard = Instant::now();
        self.gate.changed.notify_one();
    }
}
