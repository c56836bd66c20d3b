//! Free text, without what a model wraps around it.

use std::sync::LazyLock;

use regex::Regex;

use super::mention::Meaning;
use super::record::label_on;

/// Labels that a model puts before what it says, besides the question's name.
const SPEECH_LABELS: [&str; 4] = ["answer", "message", "reply", "response"];
/// Labels before what a model does not mean to be heard.
const PRIVATE_LABELS: [&str; 6] = ["reasoning", "thought", "thoughts", "thinking", "rationale", "explanation"];
const WRAPPERS: [(&str, &str); 6] = [("```", "```"), ("**", "**"), ("\"", "\""), ("“", "”"), ("'", "'"), ("«", "»")];

static LENGTH_NOTE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\((?:at most )?[0-9]+ words\)$").expect("a valid pattern"));

/// The text of a whole reply.
pub fn read(reply: &str, question_name: &str) -> Meaning {
    let reply = reply.trim();
    let speech_on = |line| SPEECH_LABELS.into_iter().chain([question_name]).find_map(|label| label_on(line, label));
    let is_asked_for = |label: &&str| label.eq_ignore_ascii_case(question_name);
    // A greeting may come before the notes, and the labelled words after them.
    let mut from_notes = reply.lines().skip_while(|line| !is_private(line));
    let speaks_later = from_notes.any(|line| speech_on(line).is_some());
    let opens_privately =
        (speaks_later || reply.lines().next().is_some_and(is_private)) && !PRIVATE_LABELS.iter().any(is_asked_for);
    let mut offset = 0;
    for line in reply.split_inclusive('\n') {
        if let Some(start) = speech_on(line) {
            return tidy(&reply[offset + start..]);
        }
        if !opens_privately {
            return tidy(reply);
        }
        offset += line.len();
    }
    Err("it gives reasoning and nothing to say".into())
}

fn is_private(line: &str) -> bool {
    PRIVATE_LABELS.iter().any(|label| label_on(line, label).is_some())
}

/// What followed a label, without wrapping quotes, a word count or private notes after it.
pub fn tidy(text: &str) -> Meaning {
    let mut lines = text.trim().split_inclusive('\n');
    let heard: String = lines.next().into_iter().chain(lines.take_while(|line| !is_private(line))).collect();
    unwrap(&heard)
}

/// A text without wrapping quotes or a word count.
pub fn unwrap(text: &str) -> Meaning {
    let uncounted = LENGTH_NOTE.replace(text.trim(), "");
    let mut text = uncounted.trim();
    for (open, close) in WRAPPERS {
        let inner = text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close));
        // In `"Ten" is what I call "fair"` the outer marks are not a pair.
        if let Some(inner) = inner.filter(|inner| !inner.contains(close)) {
            text = match inner.split_once('\n').filter(|_| open == "```") {
                Some(("text" | "markdown", rest)) => rest,
                // Code keeps its fence.
                Some((tag, _)) if !tag.trim().is_empty() && tag.chars().all(|c| c.is_ascii_lowercase()) => text,
                _ => inner,
            }
            .trim();
        }
    }
    if text.is_empty() { Err("there is no text".into()) } else { Ok(text.into()) }
}
