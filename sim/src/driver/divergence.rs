//! Comparing what a scenario does now with what the journal holds.

use std::fmt::Write;

use similar::TextDiff;

use crate::episode::{Deed, DeedKind};
use crate::journal::{Entry, Event, Item};
use crate::{Outline, Prompt, Seat, Shape};

/// The first prompt or event that differs from the journal.
#[derive(Debug, thiserror::Error)]
#[error("the run differs from its journal in {place}:\n{difference}")]
pub struct Divergence {
    /// The episode and round.
    pub place: String,
    /// A unified diff from the recording to the present.
    pub difference: String,
}

/// How `deed` differs from `recorded`, if it does.
pub(super) fn difference(recorded: Option<&Entry>, deed: &Deed, outline: &Outline) -> Option<String> {
    let same = recorded.is_some_and(|entry| {
        entry.round == deed.round
            && match (&entry.item, &deed.kind) {
                (Item::Event(was), DeedKind::Event(now)) => was == now,
                (Item::Exchange(was), DeedKind::Ask { seat, index, query }) => {
                    (was.seat, &was.name, was.index) == (*seat, &query.name, *index)
                        && same_shape(&was.shape, &query.shape)
                        && same_words(&was.prompt, &query.prompt)
                }
                _ => false,
            }
    });
    if same {
        return None;
    }
    let was = recorded.map_or("nothing\n".into(), |entry| match &entry.item {
        Item::Event(event) => describe_event(entry.round, event),
        Item::Exchange(was) => {
            describe_question(entry.round, (was.seat, &was.name, was.index), &was.shape, &was.prompt, outline)
        }
    });
    let now = match &deed.kind {
        DeedKind::Event(event) => describe_event(deed.round, event),
        DeedKind::Ask { seat, index, query } => {
            describe_question(deed.round, (*seat, &query.name, *index), &query.shape, &query.prompt, outline)
        }
    };
    Some(TextDiff::from_lines(&was, &now).unified_diff().header("recorded", "now").to_string())
}

/// How a reply is read is no part of what was asked: a recording keeps the values that were read at the time.
pub(super) fn same_shape(was: &Shape, now: &Shape) -> bool {
    was == now || Shape { unabridged: now.unabridged, ..was.clone() } == *now
}

/// How a prompt is split into lines is the scenario's own affair.
pub(super) fn same_words(was: &Prompt, now: &Prompt) -> bool {
    let words = |prompt: &Prompt| prompt.messages.iter().map(|m| (m.role, m.content())).collect::<Vec<_>>();
    was == now || words(was) == words(now)
}

fn describe_event(round: u32, event: &Event) -> String {
    format!("round {round}: {}\n", serde_json::json!(event))
}

fn describe_question(
    round: u32,
    (seat, name, index): (Seat, &str, u32),
    shape: &Shape,
    prompt: &Prompt,
    outline: &Outline,
) -> String {
    let (seat, shape) = (&outline.seats[seat.0], serde_json::json!(shape));
    let mut text = format!("round {round}: question `{name}` {} for {seat}\n{shape}\n", index + 1);
    for message in &prompt.messages {
        let _ = writeln!(text, "[{}]\n{}", message.role.as_str(), message.content());
    }
    text
}
