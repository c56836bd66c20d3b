//! Think blocks, which are neither an answer nor speech.

use std::sync::LazyLock;

use regex::Regex;

static TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)</?(?:think|thinking|thought|reasoning|scratchpad)>|\[/?think\]").expect("a valid pattern")
});

/// A reply as the journal keeps it, with thinking that came apart from it put back in a think block.
pub fn with_thinking(thought: &str, reply: &str) -> String {
    if thought.is_empty() { reply.into() } else { format!("<think>\n{thought}\n</think>\n{reply}") }
}

/// `reply` without its think blocks. One that is never closed runs to the end, and one that is never opened
/// (the chat template did that) runs from the start.
pub fn without_thinking(reply: &str) -> String {
    let mut spoken = String::new();
    let mut open: Option<&str> = None;
    let mut position = 0;
    for tag in TAG.find_iter(reply) {
        let closes = tag.as_str().contains('/');
        let name = tag.as_str().trim_matches(|c: char| !c.is_alphabetic());
        match (open, closes) {
            (None, false) => {
                spoken.push_str(&reply[position..tag.start()]);
                open = Some(name);
            }
            (None, true) => spoken.clear(),
            (Some(opened), true) if opened.eq_ignore_ascii_case(name) => open = None,
            (Some(_), _) => {}
        }
        position = tag.end();
    }
    if open.is_none() {
        spoken.push_str(&reply[position..]);
    }
    spoken
}
