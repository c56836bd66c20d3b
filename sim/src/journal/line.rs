//! The lines of the file. Any change here is a new format version.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Event, Manifest};
use crate::{EpisodeId, Role, Seat, Shape, Text, Usage};

/// Refers to the nth `text` line, from 0.
pub(super) type TextId = u32;

/// Refers to the nth `shape` line, from 0.
pub(super) type ShapeId = u32;

/// The first line.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub format: u32,
    pub commonweal: String,
    pub manifest: Manifest,
}

/// Every later line. The index skips the bodies, by reading `T`, `A` and `E` as [`IgnoredAny`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line<T, A, E> {
    Text(TextId, T),
    /// A shape, with the answer instruction that it was given.
    Shape(ShapeId, Box<Shape>, Text),
    /// The run was extended to this many episodes.
    Episodes(u32),
    /// Episode, position, round, body.
    Reply(EpisodeId, u32, u32, A),
    Event(EpisodeId, u32, u32, E),
    Failure(EpisodeId, u32, u32, String),
}

pub(super) type FullLine<'a> = Line<Text, ReplyBody<'a>, Event<TextId>>;
pub(super) type SkimmedLine = Line<IgnoredAny, IgnoredAny, IgnoredAny>;

/// A key that is not known is a damaged one, whose value would otherwise be lost in silence.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReplyBody<'a> {
    pub seat: Seat,
    pub name: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub index: u32,
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub attempt: u32,
    pub shape: ShapeId,
    pub prompt: Cow<'a, [(Role, Vec<TextId>)]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub complaint: Option<TextId>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub text: Cow<'a, str>,
    /// Always written, so that a lost value cannot pass for the answer "none".
    #[serde(deserialize_with = "Deserialize::deserialize")]
    pub value: Cow<'a, Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid_mass: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub readings: Cow<'a, BTreeMap<String, f64>>,
}

/// serde's message, without its line number, which counts within one line of ours.
pub(super) fn json_cause(error: &serde_json::Error) -> String {
    error.to_string().replace(&format!(" at line {} column", error.line()), " at column")
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

fn is_one(number: &u32) -> bool {
    *number == 1
}

fn one() -> u32 {
    1
}
