//! A place in a sentence that names a possible answer.

use commonweal_sim::Value;

use super::tokens::among;

/// What a stretch of a reply says, or why that is unclear.
pub type Meaning = Result<Value, String>;

/// Tokens `start..end` of a sentence name a number or an option.
#[derive(Debug)]
pub struct Mention {
    pub start: usize,
    pub end: usize,
    pub meaning: Meaning,
}

const LIST_JOINERS: &str = ", ; / and or versus vs";
/// These join two values only with at most a unit between them.
const CLOSE_JOINERS: &str = "- + × ÷ ^ ± : > to through x times plus by";
const HEDGES: &str = "maybe perhaps possibly even about around just only then [ ] (";

/// Every mention in a sentence, from left to right. `parse` gives the meaning and length of one at the very start
/// of its tokens. One that is joined to a different one, as in "10 to 15" or "Kate or Jack", means `torn`.
pub fn scan(tokens: &[&str], torn: &str, parse: impl Fn(&[&str]) -> Option<(Meaning, usize)>) -> Vec<Mention> {
    let mut mentions: Vec<Mention> = Vec::new();
    let mut start = 0;
    while start < tokens.len() {
        let Some((mut meaning, length)) = parse(&tokens[start..]) else {
            start += 1;
            continue;
        };
        if let Some(last) = mentions.last_mut() {
            let between = &tokens[last.end..start];
            let repeats = last.meaning == meaning && !between.iter().any(|token| among(token, "+ × x times plus"));
            if (between.is_empty() || !repeats) && joins(between) {
                meaning = Err(torn.into());
                last.meaning = meaning.clone();
            }
        }
        mentions.push(Mention { start, end: start + length, meaning });
        start += length;
    }
    mentions
}

fn joins(between: &[&str]) -> bool {
    let mut links = between.iter().rev().filter(|token| !among(token, HEDGES));
    let link = links.next();
    let is_close = links.nth(1).is_none();
    // "10 (20% of the stock)" explains the first number and does not rival it.
    link.map_or(!between.contains(&"("), |link| among(link, LIST_JOINERS) || is_close && among(link, CLOSE_JOINERS))
}
