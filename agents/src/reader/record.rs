//! Several answers in one reply, as labelled lines or as JSON.

use commonweal_sim::{Field, Form, Value, as_written};
use serde_json::Map;

use super::mention::Meaning;
use super::text;
use super::tokens::among;
use super::verdict::{self, Evidence};

/// How many opening braces are tried as the start of JSON, which keeps reading linear.
const JSON_TRIES: usize = 8;

/// The text that follows one label.
struct Section<'a> {
    field: usize,
    text: &'a str,
}

/// Where a label starts and where its value does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Label {
    start: usize,
    value: usize,
    field: usize,
}

/// An object with a value for every field.
pub fn read(reply: &str, fields: &[Field]) -> Meaning {
    let objects = json_objects(reply, fields);
    let sections = if objects.is_empty() { sections(reply, fields) } else { Vec::new() };
    let mut record = Map::new();
    for (index, field) in fields.iter().enumerate() {
        let name = &field.name;
        let in_json = objects.iter().flatten().filter(|(key, _)| same_name(key, name));
        let on_lines = sections.iter().filter(|section| section.field == index && !is_echo(section.text, field));
        let mut values =
            in_json.map(|(_, value)| from_json(value, field)).chain(on_lines.map(|line| from_text(line.text, field)));
        let value = values.next().ok_or_else(|| format!("\"{name}\" is missing"))?;
        if values.any(|other| other != value) {
            return Err(format!("it gives \"{name}\" more than once"));
        }
        record.insert(name.to_string(), value.map_err(|cause| format!("for \"{name}\", {cause}"))?);
    }
    Ok(record.into())
}

/// Whether the last thing in `reply` is a text field, which more lines could have continued.
pub fn ends_in_text(reply: &str, fields: &[Field]) -> bool {
    let is_text = |section: &Section| matches!(fields[section.field].form, Form::Text { .. });
    json_objects(reply, fields).is_empty() && sections(reply, fields).last().is_some_and(is_text)
}

fn from_text(given: &str, field: &Field) -> Meaning {
    match field.form {
        Form::Text { .. } => text::tidy(without_json_comma(given)),
        _ => verdict::read(given, &field.name, &field.form, Evidence::Given),
    }
}

/// Lines of broken JSON end in `",`, and the last may be followed by a brace.
fn without_json_comma(given: &str) -> &str {
    let bare = given.trim_end_matches(|c: char| c == ',' || c == '}' || c.is_whitespace());
    if bare.ends_with('"') { bare } else { given }
}

fn from_json(value: &Value, field: &Field) -> Meaning {
    match (value, &field.form) {
        (Value::Array(lines), Form::Text { .. }) if lines.iter().all(Value::is_string) => {
            text::tidy(&lines.iter().map(as_written).collect::<Vec<_>>().join("\n"))
        }
        (Value::Array(_) | Value::Object(_), _) => Err("it is not one value".into()),
        (Value::Null, Form::Text { .. }) => Err("there is no text".into()),
        _ => from_text(&as_written(value), field),
    }
}

/// Whether a model copied the instruction's line in place of filling it in.
fn is_echo(given: &str, field: &Field) -> bool {
    let (given, about) = (given.trim().to_lowercase(), field.about.to_lowercase());
    let is_description =
        |rest: &str| ["(at most", "(a whole", "(a number", "(one of"].iter().any(|s| rest.starts_with(s));
    let rest = given.strip_prefix(&about).map(str::trim_start);
    rest.is_some_and(|rest| !about.is_empty() && rest.trim_end_matches('.').is_empty() || is_description(rest))
}

fn json_objects(reply: &str, fields: &[Field]) -> Vec<Map<String, Value>> {
    let mut objects = Vec::new();
    let mut rest = reply;
    for _ in 0..JSON_TRIES {
        let Some(start) = rest.find('{') else { break };
        let mut stream = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Map<String, Value>>();
        let is_record =
            |object: &Map<_, _>| object.keys().any(|key: &String| fields.iter().any(|f| same_name(key, &f.name)));
        let object = stream.next().and_then(Result::ok).filter(is_record);
        rest = &rest[start + if object.is_some() { stream.byte_offset() } else { 1 }..];
        objects.extend(object);
    }
    objects
}

fn same_name(written: &str, name: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.chars().filter(|c| !" _-".contains(*c)).flat_map(char::to_lowercase)
    }
    letters(written).eq(letters(name))
}

fn sections<'a>(reply: &'a str, fields: &[Field]) -> Vec<Section<'a>> {
    let mut labels: Vec<Label> = Vec::new();
    let mut taken = std::collections::HashSet::new();
    // A looser kind of label counts only for a field that has no stricter one: "Next month: ..." may be speech.
    for find in [exact_labels, loose_labels, inline_labels] {
        for (field, wanted) in fields.iter().enumerate() {
            if labels.iter().all(|label| label.field != field) {
                let found = find(reply, wanted).into_iter().filter(|(_, value)| taken.insert(*value));
                labels.extend(found.map(|(start, value)| Label { start, value, field }));
            }
        }
    }
    labels.sort();
    let ends = labels.iter().skip(1).map(|next| next.start).chain([reply.len()]);
    let section = |(label, end): (&Label, usize)| {
        let text = reply[label.value..end.max(label.value)].trim();
        Section { field: label.field, text: before_fence(text) }
    };
    labels.iter().zip(ends).map(section).collect()
}

fn before_fence(text: &str) -> &str {
    text.split_once("\n```").map_or(text, |(inside, _)| inside)
}

/// The start of each line that has a label, and the start of its value.
fn line_labels(reply: &str, value_start: impl Fn(&str) -> Option<usize>) -> Vec<(usize, usize)> {
    let mut end = 0;
    let label = |line: &str| {
        let start = end;
        end += line.len();
        Some((start, start + value_start(line)?))
    };
    reply.split_inclusive('\n').filter_map(label).collect()
}

fn exact_labels(reply: &str, Field { name, .. }: &Field) -> Vec<(usize, usize)> {
    line_labels(reply, |line| label_on(line, name))
}

/// "My plan:", and "Next speaker:" where the field's description has "speak" in it.
fn loose_labels(reply: &str, Field { name, about, .. }: &Field) -> Vec<(usize, usize)> {
    let about = about.to_lowercase();
    let is_fitting = |word: &str| {
        let word = word.to_lowercase();
        among(&word, "my your the") || word.get(..4).is_some_and(|stem| about.contains(stem))
    };
    line_labels(reply, |line| {
        let (written, value) = split_label(line)?;
        let words: Vec<_> = written.split([' ', '_']).collect();
        let is_name = |word: &&str| same_name(word, name) || word.strip_suffix('s').is_some_and(|w| same_name(w, name));
        let fits = words.len() <= 2 && words.iter().all(|word| is_name(word) || is_fitting(word));
        (fits && words.iter().any(is_name)).then_some(value)
    })
}

/// "say: Hello. next: Kate", all on one line.
fn inline_labels(reply: &str, Field { name, .. }: &Field) -> Vec<(usize, usize)> {
    let label = |(colon, _): (usize, &str)| {
        let lead = reply[..colon].trim_end_matches(['*', '"']);
        let (before, written) = lead.split_at_checked(lead.len().checked_sub(name.len())?)?;
        let before = before.trim_end_matches('*');
        let follows_a_value = before.trim_end().ends_with(|c: char| !c.is_alphabetic()) && !before.ends_with('\'');
        let start = before.trim_end().trim_end_matches([',', ';', '|']).len();
        (same_name(written, name) && follows_a_value).then(|| (start, past_emphasis(reply, colon + 1)))
    };
    reply.match_indices(':').filter_map(label).collect()
}

/// Where the value starts, if `line` opens with the label `name`.
pub fn label_on(line: &str, name: &str) -> Option<usize> {
    split_label(line).filter(|(written, _)| same_name(written, name)).map(|(_, value)| value)
}

/// The label that a line opens with, out of its numbering and markdown, and where its value starts.
fn split_label(line: &str) -> Option<(&str, usize)> {
    let is_heading = line.trim_start().starts_with(['#', '*']);
    let colon = line.char_indices().find(|(_, c)| ":：=".contains(*c)).map(|(at, c)| (at, at + c.len_utf8()));
    let dash = [" - ", " – ", " — "].iter().filter_map(|dash| line.find(dash).map(|at| (at, at + dash.len())));
    let first_letter = line.find(char::is_alphabetic)?;
    let separator = colon.into_iter().chain(dash).filter(|(at, _)| *at > first_letter).min();
    let (end, value) = separator.or(is_heading.then_some((line.len(), line.len())))?;
    let written = line[first_letter..end].split('(').next()?.trim_end_matches(|c: char| !c.is_alphanumeric());
    Some((written, past_emphasis(line, value)))
}

/// Skips the end of the bold in "**Plan:** rest".
fn past_emphasis(text: &str, at: usize) -> usize {
    text.len() - text[at..].trim_start_matches(['*', '_']).len()
}
