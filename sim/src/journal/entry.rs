//! One episode's record, as readers see it.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{EpisodeId, Name, Prompt, Reply, Seat, Shape, Speaker, Text};

/// Something that happened, other than a question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event<T = Text> {
    /// Speech.
    Said {
        /// Who spoke.
        by: Speaker,
        /// Who may see it, or `None` for every seat.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        to: Option<Vec<Seat>>,
        /// The words.
        text: T,
    },
    /// A named value for the round.
    Series(Name, Value),
    /// A named value for each seat, null for one that is absent.
    SeatSeries(Name, Vec<Value>),
    /// A seat came in.
    Joined(Seat),
    /// A seat went out.
    Left(Seat),
    /// Whether the resource collapsed in this round.
    Collapsed(bool),
    /// The episode's last entry.
    End(Ending),
}

impl<T> Event<T> {
    /// The same event with its text in another form.
    pub(super) fn map_text<U, E>(self, convert: impl FnOnce(T) -> Result<U, E>) -> Result<Event<U>, E> {
        Ok(match self {
            Self::Said { by, to, text } => Event::Said { by, to, text: convert(text)? },
            Self::Series(name, value) => Event::Series(name, value),
            Self::SeatSeries(name, values) => Event::SeatSeries(name, values),
            Self::Joined(seat) => Event::Joined(seat),
            Self::Left(seat) => Event::Left(seat),
            Self::Collapsed(collapsed) => Event::Collapsed(collapsed),
            Self::End(ending) => Event::End(ending),
        })
    }
}

/// How an episode ended. One with no ending is pending.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It was played out, with these metrics.
    Complete(IndexMap<Name, f64>),
    /// A question used up its attempts.
    Invalid,
}

/// One reply to a question.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    /// The answer instruction that the framework added.
    pub instruction: Text,
    /// After the first attempt, the message that asked again.
    pub complaint: Option<Text>,
    /// What came back. Its reading has been checked against the form.
    pub reply: Reply,
}

/// A question and every reply to it. Only its seat's brain saw any of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Exchange {
    /// Who was asked.
    pub seat: Seat,
    /// The question's name.
    pub name: Name,
    /// How many questions of this name the seat was asked earlier in the round.
    pub index: u32,
    /// The scenario's prompt.
    pub prompt: Prompt,
    /// What counted as an answer. Questions share it, since a choice may list a thousand options.
    pub shape: Arc<Shape>,
    /// The replies, in order. There is at least one.
    pub attempts: Vec<Attempt>,
}

impl Exchange {
    /// The valid answer, if one came.
    pub fn value(&self) -> Option<&Value> {
        self.attempts.last()?.reply.reading.as_ref().ok()
    }

    /// All that the brain was shown for `attempts[place]`.
    pub fn shown(&self, place: usize) -> Prompt {
        let Attempt { instruction, complaint, .. } = &self.attempts[place];
        let earlier = place.checked_sub(1).map(|earlier| self.attempts[earlier].reply.text.as_str());
        self.prompt.as_shown(instruction, earlier.zip(complaint.as_ref()))
    }
}

/// A question or an event.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    /// A question with its replies.
    Exchange(Exchange),
    /// Anything else.
    Event(Event),
}

/// An item with its place in the episode.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Its place in the order in which the scenario acted, from 0.
    pub position: u32,
    /// The round, from 1.
    pub round: u32,
    /// What happened.
    pub item: Item,
}

/// All that the journal holds of one episode.
#[derive(Clone, Debug, PartialEq)]
pub struct EpisodeLog {
    /// Which episode.
    pub id: EpisodeId,
    /// Its entries by position, whatever the order in which replies arrived.
    pub entries: Vec<Entry>,
    /// If it is pending because a brain failed, the latest cause.
    pub failure: Option<String>,
}

impl EpisodeLog {
    /// How it ended, or `None` while it is pending.
    pub fn ending(&self) -> Option<&Ending> {
        match &self.entries.last()?.item {
            Item::Event(Event::End(ending)) => Some(ending),
            _ => None,
        }
    }

    /// `complete`, `invalid` or `pending`.
    pub fn status(&self) -> &'static str {
        match self.ending() {
            Some(Ending::Complete(_)) => "complete",
            Some(Ending::Invalid) => "invalid",
            None => "pending",
        }
    }

    /// The last round whose outcome is known, and whether it was a collapse.
    pub fn outcome(&self) -> Option<(u32, bool)> {
        self.events().rev().find_map(|(round, event)| match event {
            Event::Collapsed(collapsed) => Some((round, *collapsed)),
            _ => None,
        })
    }

    /// Its questions, each with its round.
    pub fn exchanges(&self) -> impl Iterator<Item = (u32, &Exchange)> {
        self.entries.iter().filter_map(|entry| match &entry.item {
            Item::Exchange(exchange) => Some((entry.round, exchange)),
            Item::Event(_) => None,
        })
    }

    /// Its events, each with its round.
    pub fn events(&self) -> impl DoubleEndedIterator<Item = (u32, &Event)> {
        self.entries.iter().filter_map(|entry| match &entry.item {
            Item::Event(event) => Some((entry.round, event)),
            Item::Exchange(_) => None,
        })
    }

    pub(crate) fn at(&self, position: u32) -> Option<&Entry> {
        self.entries.binary_search_by_key(&position, |entry| entry.position).ok().map(|place| &self.entries[place])
    }
}
