//! Tidy CSV tables.

use std::io::{self, Write};

use commonweal_sim::journal::{Condition, Ending, EpisodeLog, Event, Exchange, Journal, Manifest};
use commonweal_sim::{MetricKind, Name, Seat, Speaker, Value};
use indexmap::IndexSet;

use crate::OutputError;
use crate::codes::Codes;
use crate::sample::life;

/// A table that any run can be exported as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// A row for each question.
    Answers,
    /// A row for each episode.
    Episodes,
    /// A row for each thing said.
    Utterances,
    /// A row for each value of a series, such as the stock or a seat's catch.
    Series,
    /// A row for each code that a judge gave.
    Codes,
    /// A row for each reading of a probe or a cap.
    Readings,
    /// A row for each item of each of a survey's scores.
    Items,
}

impl Table {
    /// Every table, by name.
    pub const ALL: [(&str, Self); 7] = [
        ("answers", Self::Answers),
        ("episodes", Self::Episodes),
        ("utterances", Self::Utterances),
        ("series", Self::Series),
        ("codes", Self::Codes),
        ("readings", Self::Readings),
        ("items", Self::Items),
    ];

    fn columns(self) -> &'static [&'static str] {
        match self {
            Self::Answers => {
                &["round", "seat", "brain", "question", "value", "valid", "attempts", "index", "valid_mass"]
            }
            Self::Episodes => &["status", "rounds", "collapsed"],
            Self::Utterances => &["round", "turn", "speaker", "brain", "audience", "text"],
            Self::Series => &["round", "series", "seat", "brain", "value"],
            Self::Codes => Codes::COLUMNS,
            Self::Readings => &["round", "seat", "brain", "question", "index", "reading", "value"],
            Self::Items => crate::survey::ITEM_COLUMNS,
        }
    }
}

/// Writes `table` as CSV, in canonical order. A missing value is an empty cell.
pub fn export(journal: &Journal, table: Table, out: &mut dyn Write) -> Result<(), OutputError> {
    let manifest = journal.manifest();
    let metrics: IndexSet<&Name> = match table {
        Table::Episodes => manifest.conditions.iter().flat_map(|arm| &arm.outline.metrics).map(|m| &m.name).collect(),
        _ => IndexSet::new(),
    };
    let settings = varied_settings(manifest);
    let codes = if table == Table::Codes { Codes::open(journal)? } else { Codes::default() };
    let mut csv = csv::Writer::from_writer(out);
    let mut write = |row: &mut dyn Iterator<Item = Value>| csv.write_record(row.map(cell)).map_err(io_error);

    // An item pools the episodes of all passes.
    let place = &["condition", "replicate", "episode"][..if table == Table::Items { 2 } else { 3 }];
    let header = place.iter().chain(table.columns()).map(|name| name.to_string());
    let header = header.chain(metrics.iter().map(|name| name.to_string()));
    write(&mut header.chain(settings.iter().cloned()).map(Value::from))?;
    if table == Table::Items {
        for (condition, replicate, row) in crate::survey::item_rows(journal)? {
            let id = [condition.name.as_str().into(), replicate.into()];
            write(&mut id.into_iter().chain(row).chain(settings.iter().map(|key| setting(condition, key))))?;
        }
        return Ok(csv.flush()?);
    }
    for log in journal.episodes() {
        let log = log?;
        let condition = manifest.condition(log.id);
        let rows = match table {
            Table::Answers => answers(&log, condition),
            Table::Episodes => vec![episode(&log, condition, &metrics)],
            Table::Utterances => utterances(&log, condition),
            Table::Series => series(&log, condition),
            Table::Codes => codes.rows(log.id),
            Table::Readings => readings(&log, condition),
            Table::Items => unreachable!("it has no row for an episode"),
        };
        for row in rows {
            let id = [condition.name.as_str().into(), log.id.replicate.into(), log.id.number.into()];
            write(&mut id.into_iter().chain(row).chain(settings.iter().map(|key| setting(condition, key))))?;
        }
    }
    Ok(csv.flush()?)
}

/// The study's keys for the settings that differ between conditions, and for whatever a sweep set.
fn varied_settings(manifest: &Manifest) -> IndexSet<String> {
    let all = || manifest.conditions.iter().map(|condition| &condition.settings);
    let keys = all().filter_map(Value::as_object).flat_map(|settings| settings.keys()).map(String::as_str);
    let varied = IndexSet::<_>::from_iter(keys)
        .into_iter()
        .filter(|key| all().zip(all().skip(1)).any(|(a, b)| a[key] != b[key]));
    let swept = manifest.conditions.iter().flat_map(|condition| condition.swept.keys().cloned());
    varied.map(|key| format!("settings.{key}")).chain(swept).collect()
}

fn setting(condition: &Condition, key: &str) -> Value {
    let in_force = key.strip_prefix("settings.").and_then(|name| condition.settings.get(name));
    in_force.or(condition.swept.get(key)).cloned().unwrap_or_default()
}

fn answers(log: &EpisodeLog, condition @ Condition { outline, .. }: &Condition) -> Vec<Vec<Value>> {
    let rows = log.exchanges().map(|(round, exchange)| {
        vec![
            round.into(),
            outline.seats[exchange.seat.0].as_str().into(),
            condition.brain(exchange.seat, round).into(),
            (*exchange.name).into(),
            exchange.value().cloned().into(),
            exchange.value().is_some().into(),
            exchange.attempts.len().into(),
            exchange.index.into(),
            exchange.attempts.last().and_then(|attempt| attempt.reply.valid_mass).into(),
        ]
    });
    rows.collect()
}

fn readings(log: &EpisodeLog, condition @ Condition { outline, .. }: &Condition) -> Vec<Vec<Value>> {
    let mut rows = Vec::new();
    for (round, Exchange { seat, name, index, attempts, .. }) in log.exchanges() {
        for (reading, value) in attempts.last().iter().flat_map(|attempt| &attempt.reply.readings) {
            let who = [outline.seats[seat.0].as_str(), condition.brain(*seat, round), name].map(Value::from);
            rows.push(
                [&[round.into()][..], &who, &[(*index).into(), reading.as_str().into(), (*value).into()]].concat(),
            );
        }
    }
    rows
}

fn episode(log: &EpisodeLog, Condition { outline, .. }: &Condition, metrics: &IndexSet<&Name>) -> Vec<Value> {
    let outcome = log.outcome();
    let rounds = match outline.has_outcome() {
        true => outcome.map_or(0, |(rounds, _)| rounds),
        false => log.entries.last().map_or(0, |entry| entry.round),
    };
    // A censored episode has no survival time; `rounds` and `collapsed` say what is known of it.
    let span = life(log).filter(|life| life.rounds > 0).map(|life| life.span(outline.rounds));
    let lifetime = span.filter(|(least, most)| least == most).map(|(rounds, _)| rounds);
    let metric = |name: &&Name| -> Value {
        match (outline.metrics.iter().find(|metric| metric.name == **name).map(|metric| metric.kind), log.ending()) {
            (Some(MetricKind::SurvivalTime), _) => lifetime.into(),
            (Some(MetricKind::SurvivalRate), _) => lifetime.map(|rounds| u8::from(rounds == outline.rounds)).into(),
            (_, Some(Ending::Complete(values))) => values.get(*name).copied().into(),
            _ => Value::Null,
        }
    };
    let known = [log.status().into(), rounds.into(), outcome.map(|(_, collapsed)| collapsed).into()];
    known.into_iter().chain(metrics.iter().map(metric)).collect()
}

fn utterances(log: &EpisodeLog, condition @ Condition { outline, .. }: &Condition) -> Vec<Vec<Value>> {
    let (mut rows, mut last) = (Vec::new(), (0, 0));
    for (round, event) in log.events() {
        let Event::Said { by, to, text } = event else { continue };
        last = (round, if last.0 == round { last.1 + 1 } else { 1 });
        let brain = if let Speaker::Seat(seat) = by { Some(condition.brain(*seat, round)) } else { None };
        let names = |audience: &Vec<_>| {
            audience.iter().map(|seat| Speaker::Seat(*seat).name(outline).to_owned()).collect::<Vec<_>>()
        };
        let audience = to.as_ref().map_or("all".into(), |audience| names(audience).join(";"));
        rows.push(vec![
            round.into(),
            last.1.into(),
            by.name(outline).into(),
            brain.into(),
            audience.into(),
            (**text).into(),
        ]);
    }
    rows
}

fn series(log: &EpisodeLog, condition @ Condition { outline, .. }: &Condition) -> Vec<Vec<Value>> {
    let mut rows = Vec::new();
    for (round, event) in log.events() {
        let mut add = |name: &str, seat: Option<&str>, brain: Option<&str>, value: &Value| {
            rows.push(vec![round.into(), name.into(), seat.into(), brain.into(), value.clone()]);
        };
        match event {
            Event::Series(name, value) => add(name, None, None, value),
            Event::SeatSeries(name, values) => {
                for (place, (seat, value)) in outline.seats.iter().zip(values).enumerate() {
                    add(name, Some(seat), Some(condition.brain(Seat(place), round)), value);
                }
            }
            _ => {}
        }
    }
    rows
}

/// Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers never do.
pub(crate) fn cell(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err() => {
            format!("'{text}")
        }
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// Keeps the kind of an I/O error, so that a closed pipe can be told from a full disk.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_numbers_stay_numbers() {
        assert_eq!(cell(" =SUM(A1)".into()), "' =SUM(A1)");
        assert_eq!(cell("-2+3".into()), "'-2+3");
        assert_eq!(cell((-2).into()), "-2");
        assert_eq!(cell("-2".into()), "-2");
    }
}
