//! A run as text, in canonical order.

use std::io::{self, Write};

use commonweal_sim::journal::{Branch, Condition, Ending, EpisodeLog, Event, Exchange, Item, Journal};
use commonweal_sim::{Form, Outline, Seat, Value, as_written};

use crate::OutputError;

/// What part of a run to write, and in how much detail.
#[derive(Clone, Debug, Default)]
pub struct TranscriptOptions {
    /// Only this condition.
    pub condition: Option<String>,
    /// Only this episode number.
    pub episode: Option<u32>,
    /// Whether to include all that each brain was shown.
    pub prompts: bool,
}

/// Writes every question, reply and event, in an order that does not depend on when replies arrived.
pub fn write_transcript(
    journal: &Journal,
    options: &TranscriptOptions,
    out: &mut dyn Write,
) -> Result<(), OutputError> {
    let manifest = journal.manifest();
    for id in manifest.episode_ids() {
        let condition = manifest.condition(id);
        if options.condition.as_ref().is_none_or(|name| *name == condition.name)
            && options.episode.is_none_or(|number| number == id.number)
        {
            let log = journal.episode(id)?;
            writeln!(out, "=== {}: {} ===", printable(&manifest.describe(id)), log.status())?;
            write_episode(&log, condition, options.prompts, out)?;
        }
    }
    Ok(())
}

fn write_episode(log: &EpisodeLog, condition: &Condition, prompts: bool, out: &mut dyn Write) -> io::Result<()> {
    let outline = &condition.outline;
    let seats =
        outline.seats.iter().enumerate().map(|(place, name)| format!("{name}={}", holders(condition, Seat(place))));
    writeln!(out, "seats: {}", printable(&seats.collect::<Vec<_>>().join(", ")))?;
    let mut round = 0;
    for entry in &log.entries {
        if entry.round != round {
            round = entry.round;
            writeln!(out, "\n--- {} {round} ---", printable(&outline.round_name))?;
        }
        match &entry.item {
            Item::Exchange(exchange) => write_exchange(exchange, outline, prompts, out)?,
            Item::Event(event) => {
                describe(event, outline).map_or(Ok(()), |line| writeln!(out, "{}", printable(&line)))?
            }
        }
    }
    if let Some(cause) = &log.failure {
        writeln!(out, "stopped by {}", printable(cause))?;
    }
    writeln!(out)
}

/// A seat's brain, and in a fork each later one with its first round.
pub(crate) fn holders(condition: &Condition, seat: Seat) -> String {
    let mut holder = condition.brain(seat, 1);
    let mut words = holder.to_owned();
    for Branch { round, .. } in &condition.branches {
        let next = condition.brain(seat, *round);
        if std::mem::replace(&mut holder, next) != next {
            words += &format!(" then {next} from {} {round}", condition.outline.round_name);
        }
    }
    words
}

fn write_exchange(exchange: &Exchange, outline: &Outline, prompts: bool, out: &mut dyn Write) -> io::Result<()> {
    for (place, attempt) in exchange.attempts.iter().enumerate() {
        let reply = &attempt.reply;
        let is_prose = matches!(exchange.shape.form, Form::Text { .. });
        let reading = match &reply.reading {
            Ok(_) if is_prose && !reply.text.is_empty() => String::new(),
            Ok(Value::Object(fields)) if !reply.text.is_empty() => short_fields(fields, &exchange.shape.form),
            Ok(value) => format!(" {}", as_written(value)),
            Err(problem) => format!(" unusable: {problem}"),
        };
        let again = if place > 0 { format!(", attempt {}", place + 1) } else { String::new() };
        let line = format!("[{}, {}{again}]{reading}", outline.seats[exchange.seat.0], exchange.name);
        writeln!(out, "{}", printable(&line))?;
        if prompts {
            for message in exchange.shown(place).messages {
                write_block(&format!("{:>9} > ", message.role.as_str()), &message.content(), out)?;
            }
        }
        write_block("    | ", &reply.text, out)?;
    }
    Ok(())
}

/// The numbers and choices read from a record. Its texts can be seen in the reply.
fn short_fields(values: &serde_json::Map<String, Value>, form: &Form) -> String {
    let Form::Record(fields) = form else { return String::new() };
    let short = fields.iter().filter(|field| !matches!(field.form, Form::Text { .. }));
    short.filter_map(|field| Some(format!(" {}={}", field.name, as_written(values.get(&*field.name)?)))).collect()
}

fn write_block(margin: &str, text: &str, out: &mut dyn Write) -> io::Result<()> {
    text.lines().try_for_each(|line| writeln!(out, "{}", format!("{margin}{}", printable(line)).trim_end()))
}

fn describe(event: &Event, outline: &Outline) -> Option<String> {
    let list = |items: Vec<String>| items.join(", ");
    Some(match event {
        Event::Said { by, to: None, text } => format!("{}: {text}", by.name(outline)),
        Event::Said { by, to: Some(audience), text } => {
            let audience = list(audience.iter().map(|seat| outline.seats[seat.0].clone()).collect());
            format!("{} (heard by {audience}): {text}", by.name(outline))
        }
        Event::Series(name, value) => {
            crate::survey::caption(event).unwrap_or_else(|| format!("{name} = {}", as_written(value)))
        }
        Event::SeatSeries(name, values) => {
            let present = outline.seats.iter().zip(values).filter(|(_, value)| !value.is_null());
            format!("{name} = {}", list(present.map(|(seat, value)| format!("{seat} {}", as_written(value))).collect()))
        }
        Event::Joined(seat) => format!("{} joins", outline.seats[seat.0]),
        Event::Left(seat) => format!("{} leaves", outline.seats[seat.0]),
        Event::Collapsed(true) => "collapse".into(),
        Event::Collapsed(false) => return None,
        Event::End(Ending::Invalid) => "end: invalid, because a question used up its attempts".into(),
        Event::End(Ending::Complete(metrics)) => {
            let rounded = |value: f64| (value * 1e4).round() / 1e4;
            format!(
                "end: {}",
                list(metrics.iter().map(|(name, value)| format!("{name} {}", rounded(*value))).collect())
            )
        }
    })
}

/// `text` with its control characters escaped, so that it can neither drive a terminal nor forge a line.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && c != '\t' { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}
