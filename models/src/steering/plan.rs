//! All that is done to one seat's residual stream, and the hooks that do it to one job.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::watch::Log;
use super::{Action, Positions, Probe, ReadAt, Steer};
use crate::{BlockOutput, Completion, Hook};

/// Changes, in order, and then probes, which see the changed stream.
#[derive(Clone, Default)]
pub struct Steering {
    changes: Vec<Change>,
    probes: Vec<(String, Arc<Probe>)>,
}

#[derive(Clone)]
enum Change {
    BuiltIn(Arc<Steer>),
    Own(Arc<dyn Hook>),
}

/// The hooks for one job, and what they read from it.
#[derive(Default)]
pub struct Attached {
    /// For [`Job::hooks`](crate::Job::hooks).
    pub hooks: Vec<Arc<dyn Hook>>,
    readings: Vec<Reading>,
}

struct Reading {
    name: String,
    at: ReadAt,
    log: Arc<Log>,
    counts_last_token: bool,
}

impl Steering {
    /// What the names of a cap's readings start with.
    pub const CAP: &str = "cap:";

    /// Adds a built-in change.
    pub fn steer(&mut self, steer: Steer) {
        if !matches!(steer.action, Action::Add { scale: 0.0, .. }) {
            self.changes.push(Change::BuiltIn(Arc::new(steer)));
        }
    }

    /// Adds a change of your own, which every job shares.
    pub fn hook(&mut self, hook: Arc<dyn Hook>) {
        self.changes.push(Change::Own(hook));
    }

    /// Adds a probe, whose reading has this name.
    pub fn probe(&mut self, name: impl Into<String>, probe: Probe) {
        self.probes.push((name.into(), Arc::new(probe)));
    }

    /// Fresh hooks for one job.
    pub fn attach(&self) -> Attached {
        let (mut attached, mut caps) = (Attached::default(), 0);
        for change in &self.changes {
            let (steer, engaged) = match change {
                Change::Own(hook) => {
                    attached.hooks.push(hook.clone());
                    continue;
                }
                Change::BuiltIn(steer) => (steer.clone(), Arc::<Log>::default()),
            };
            if matches!(steer.action, Action::Cap { .. }) {
                caps += 1;
                let number = if caps > 1 { format!(":{caps}") } else { String::new() };
                for (name, at) in [("prompt", ReadAt::Prompt), ("reply", ReadAt::Reply)] {
                    let name = format!("{}{name}{number}", Self::CAP);
                    attached.readings.push(Reading { name, at, log: engaged.clone(), counts_last_token: false });
                }
            }
            attached.hooks.push(Arc::new(Steered { steer, engaged }));
        }
        for (name, probe) in &self.probes {
            let log = Arc::<Log>::default();
            attached.readings.push(Reading {
                name: name.clone(),
                at: probe.at,
                log: log.clone(),
                counts_last_token: true,
            });
            attached.hooks.push(Arc::new(Watched { probe: probe.clone(), log }));
        }
        attached
    }
}

impl Attached {
    /// Each probe's projection, and the share of token-block pairs at which a cap engaged: `cap:prompt` at the
    /// prompt's last token and `cap:reply` at the reply's tokens but the last. A reading over no tokens is left out.
    pub fn readings(&self, completion: &Completion) -> BTreeMap<String, f64> {
        let Completion { prompt_tokens, completion_tokens, .. } = *completion;
        let reading = |Reading { name, at, log, counts_last_token }: &Reading| {
            // Tokens that were written and taken back, such as a stop text, are past the end.
            let Range { start, end } = at.positions(prompt_tokens);
            let counted = completion_tokens.saturating_sub(usize::from(!counts_last_token));
            Some((name.clone(), log.mean(start..end.min(prompt_tokens + counted))?))
        };
        self.readings.iter().filter_map(reading).collect()
    }
}

struct Steered {
    steer: Arc<Steer>,
    engaged: Arc<Log>,
}

impl Hook for Steered {
    fn content_hash(&self) -> &str {
        &self.steer.hash
    }

    fn after_block(&self, output: BlockOutput<'_>) {
        let (layer, hypothetical, counted) = (output.layer, output.hypothetical, self.must_see(output.prompt_tokens));
        self.steer.apply(output, |position, engaged| {
            if !hypothetical && counted.contains(&position) {
                self.engaged.note(position, layer, f64::from(engaged));
            }
        });
    }

    fn acts_on(&self, layer: usize) -> bool {
        self.steer.layers().contains(&layer)
    }

    /// Earlier positions are capped too, but counting them would mean never using the cache.
    fn must_see(&self, prompt_tokens: usize) -> Range<usize> {
        if matches!(self.steer.action, Action::Cap { .. }) { prompt_tokens - 1..usize::MAX } else { 0..0 }
    }

    /// Nothing that is written depends on it.
    fn must_see_last_token(&self) -> bool {
        false
    }

    fn depends_on_prompt_length(&self) -> bool {
        self.steer.positions != Positions::All
    }
}

struct Watched {
    probe: Arc<Probe>,
    log: Arc<Log>,
}

impl Hook for Watched {
    fn content_hash(&self) -> &str {
        ""
    }

    fn after_block(&self, output: BlockOutput<'_>) {
        self.probe.read(&output, &self.log);
    }

    fn acts_on(&self, layer: usize) -> bool {
        self.probe.layers().contains(&layer)
    }

    fn must_see(&self, prompt_tokens: usize) -> Range<usize> {
        self.probe.at.positions(prompt_tokens)
    }
}
