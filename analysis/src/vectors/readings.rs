//! What probes read at each decision, and how often caps engaged.

use std::collections::BTreeMap;

use commonweal_sim::journal::{Condition, EpisodeLog, Journal, JournalError};
use commonweal_sim::{Form, Seat};
use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::{layer, row};
use crate::section::{Figure, Mark, Section};
use crate::stats::{Estimate, Moments};
use crate::transcript::holders;
use crate::{ConditionSummary, Summary};

/// What the names of a cap's readings start with. They are shares, where the others are projections.
const CAP: &str = "cap:";

/// One reading of one seat in one condition. An episode counts once, however many decisions it has.
#[derive(Default)]
struct Track {
    by_replicate: BTreeMap<u32, Moments>,
    by_round: ByRound,
}

type ByRound = BTreeMap<u32, Moments>;
type Tracks = BTreeMap<(String, usize), Track>;

pub(super) fn extend(summary: &mut Summary, journal: &Journal) -> Result<(), JournalError> {
    let manifest = journal.manifest();
    // This spares every other run a second pass over its journal.
    if !manifest.brains.values().flatten().any(|brain| brain.get("probes").or(brain.get("steer")).is_some()) {
        return Ok(());
    }
    let mut all: Vec<Tracks> = manifest.conditions.iter().map(|_| Tracks::new()).collect();
    for log in journal.episodes() {
        let log = log?;
        add(&mut all[log.id.condition as usize], &log);
    }
    let (mut table, mut figures) = (vec![row(["condition", "seat", "reading", "mean", "episodes"])], Vec::new());
    for (condition, tracks) in manifest.conditions.iter().zip(&all).filter(|(_, tracks)| !tracks.is_empty()) {
        let mut details: IndexMap<&str, IndexMap<&str, Estimate>> = IndexMap::new();
        for ((name, seat), track) in tracks {
            let (seat, estimate) = (&condition.outline.seats[*seat], track.estimate(name));
            table.push(row([
                &condition.name,
                seat,
                name,
                &crate::terminal::figure(&estimate),
                &estimate.n.to_string(),
            ]));
            details.entry(name).or_default().insert(seat, estimate);
        }
        let arm = &mut summary.conditions[&condition.name];
        arm.details.insert("readings".into(), json!(details));
        figures.extend(by_round(condition, arm, tracks));
    }
    let about = "Means over the decisions (numbers and choices) of an episode, then over episodes, unfinished ones \
                 too. A cap's reading is the share of token-block pairs at which it engaged.";
    let section =
        Section { title: "Probes and caps".into(), findings: vec![about.into()], tables: vec![table], figures };
    summary.sections.extend(all.iter().any(|tracks| !tracks.is_empty()).then_some(section));
    Ok(())
}

fn add(tracks: &mut Tracks, log: &EpisodeLog) {
    let mut read: BTreeMap<(&String, usize), (Moments, ByRound)> = BTreeMap::new();
    for (round, exchange) in log.exchanges() {
        let is_decision = matches!(exchange.shape.form, Form::Number(_) | Form::Choice(_));
        let Some(attempt) = exchange.attempts.last().filter(|_| is_decision) else { continue };
        for (name, value) in &attempt.reply.readings {
            let (whole, rounds) = read.entry((name, exchange.seat.0)).or_default();
            whole.add(*value);
            rounds.entry(round).or_default().add(*value);
        }
    }
    let add_mean = |into: &mut Moments, of: Moments| of.mean().into_iter().for_each(|mean| into.add(mean));
    for ((name, seat), (whole, rounds)) in read {
        let track = tracks.entry((name.clone(), seat)).or_default();
        add_mean(track.by_replicate.entry(log.id.replicate).or_default(), whole);
        rounds.into_iter().for_each(|(round, values)| add_mean(track.by_round.entry(round).or_default(), values));
    }
}

impl Track {
    /// With several replicates, the interval is over their means.
    fn estimate(&self, name: &str) -> Estimate {
        let replicates = || self.by_replicate.values();
        let estimate = match replicates().next() {
            Some(only) if self.by_replicate.len() == 1 => only.estimate(),
            _ => replicates().filter_map(Moments::mean).collect::<Moments>().estimate(),
        };
        let estimate = Estimate { n: replicates().map(Moments::count).sum(), ..estimate };
        match estimate.low == estimate.high {
            true => estimate.without_interval(),
            false if name.starts_with(CAP) => estimate.within(Some(0.0), Some(1.0)),
            false => estimate,
        }
    }
}

/// Each probe by round and seat, and then the scenario's first series, such as the stock, to stand beside them.
fn by_round(condition: &Condition, arm: &ConditionSummary, tracks: &Tracks) -> Vec<Figure> {
    let Condition { name: label, outline, .. } = condition;
    let figure = |name: &str, y_label: &str, layers| Figure {
        name: format!("watch-{name}-{label}"),
        title: format!("{name} by {}: {label}", outline.round_name),
        x_label: outline.round_name.to_string(),
        y_label: y_label.into(),
        layers,
        ..Figure::default()
    };
    let probe = |name: &String| {
        let seats = tracks.iter().filter(|((other, _), _)| other == name).map(|((_, seat), track)| {
            let means = track.by_round.iter().filter_map(|(round, values)| Some((f64::from(*round), values.mean()?)));
            layer(&format!("{} ({})", outline.seats[*seat], holders(condition, Seat(*seat))), Mark::Line, means)
        });
        figure(name, "projection", seats.collect())
    };
    let names: IndexSet<_> = tracks.keys().map(|(name, _)| name).filter(|name| !name.starts_with(CAP)).collect();
    let series = arm.sample.series.iter().next().filter(|_| !names.is_empty());
    let beside = series.map(|(name, series)| figure(name, name, vec![layer("", Mark::Line, series.means())]));
    names.into_iter().map(probe).chain(beside).collect()
}
