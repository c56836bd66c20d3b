//! One call, tried until it succeeds or is past hope.

use std::sync::Arc;
use std::time::Duration;

use commonweal_sim::{Stream, Usage};

use super::completion::Completion;
use super::fault::{Fault, Kind};
use super::gate::Gate;
use super::profile::Fields;
use super::transport::Transport;
use super::{Budget, Price};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// A server that asks for a longer wait has run out for the day, and the run is better resumed later.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(120);
/// While other calls get through, a rate-limited one gets this many times its retries.
const PATIENCE: u64 = 10;
/// Fewer failures in a row than this may be chance, even where the study allows no retries.
const LEAST_PROOF: u64 = 8;

#[derive(Debug)]
pub struct Caller {
    pub transport: Transport,
    pub gate: Gate,
    pub budget: Arc<Budget>,
}

/// What to send and how hard to try.
pub struct Call {
    pub body: Fields,
    /// More tokens than it is likely to take.
    pub tokens: u64,
    /// The most that a try can be billed for.
    pub at_most: Usage,
    pub price: Price,
    pub retries: u32,
    /// Spreads the retries of calls that failed together.
    pub jitter: Stream,
}

impl Caller {
    /// Every try sends the same body, so a fault changes when a reply comes and not what it says.
    pub async fn call(&self, mut call: Call) -> Result<Completion, Fault> {
        let (mut tries, mut strikes) = (0u64, 0u32);
        let mut successes = self.gate.successes();
        loop {
            let permit = self.gate.enter(call.tokens, tries > 0).await?;
            // Only now, so that calls which wait for a place tie up no money.
            let hold = self.budget.hold(call.price.of(call.at_most)).await?;
            let outcome = self.transport.send(&call.body).await;
            let usage = outcome.as_ref().map_or_else(|fault| fault.usage, |completion| completion.usage);
            hold.settle(usage.map(|usage| call.price.of(usage)));
            let mut fault = match outcome {
                Ok(completion) => {
                    permit.succeeded(completion.usage.map(|usage| usage.input.saturating_add(usage.output)));
                    return Ok(completion);
                }
                Err(fault) => fault,
            };
            tries += 1;
            self.heed(&mut fault);
            permit.failed(fault.kind);
            if !matches!(fault.kind, Kind::Throttled | Kind::Stalled | Kind::Passing) {
                return Err(fault);
            }
            let others_got_through = std::mem::replace(&mut successes, self.gate.successes()) < successes;
            let is_crowded_out = fault.kind == Kind::Throttled && others_got_through;
            strikes = strikes.saturating_add(u32::from(!is_crowded_out || tries > PATIENCE * u64::from(call.retries)));
            if strikes > call.retries {
                return Err(self.give_up(fault, tries, others_got_through));
            }
            let doubled = FIRST_DELAY.saturating_mul(2u32.saturating_pow(strikes.saturating_sub(1))).min(LONGEST_DELAY);
            let delay = fault.wait.unwrap_or_else(|| doubled.mul_f64(1.0 - call.jitter.unit() / 4.0));
            self.gate.back_off(delay, fault.kind).await;
        }
    }

    /// Applies what a fault says about all calls, before this one's place goes to another.
    fn heed(&self, fault: &mut Fault) {
        match (fault.kind, fault.wait) {
            (Kind::Unauthorised | Kind::Exhausted, _) => self.gate.halt(fault),
            (Kind::Refused, _) => {}
            (_, Some(wait)) if wait > LONGEST_ASKED_WAIT => {
                let text = format!("the server asks for a wait of {} s: {}", wait.as_secs(), fault.text);
                *fault = Fault::new(Kind::Exhausted, text);
                self.gate.halt(fault);
            }
            (Kind::Throttled, Some(wait)) => self.gate.pause(wait),
            _ => {}
        }
    }

    /// One call that keeps failing may be at fault itself. If others fail too and none succeeds, the server is.
    fn give_up(&self, mut fault: Fault, tries: u64, others_got_through: bool) -> Fault {
        if tries > 1 {
            fault.text = format!("{} (tried {tries} times)", fault.text);
        }
        if !others_got_through && self.gate.failures_in_a_row() >= (2 * tries).max(LEAST_PROOF) {
            self.gate.halt(&fault);
        }
        fault
    }
}
