//! Prompt wording kept in a file, apart from the rules.

use std::fmt::{Display, Write};

use foldhash::HashMap;

use crate::Text;

/// Named templates with `{placeholders}`, from a TOML file of strings. What is filled in is never read as a template.
#[derive(Debug)]
pub struct Wording(HashMap<String, Template>);

/// One text with `{placeholders}`. Braces around anything but a name are plain text.
#[derive(Debug)]
pub struct Template {
    /// Each placeholder, after the literal text that leads up to it.
    slots: Vec<(String, String)>,
    ending: Text,
}

impl Template {
    /// Finds the placeholders in a text.
    pub fn parse(mut rest: &str) -> Self {
        let mut slots = Vec::new();
        let mut literal = String::new();
        while let Some((before, after)) = rest.split_once('{') {
            literal.push_str(before);
            let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
            match after.split_once('}').filter(|(name, _)| is_name(name)) {
                Some((name, after)) => {
                    slots.push((std::mem::take(&mut literal), name.to_owned()));
                    rest = after;
                }
                None => {
                    literal.push('{');
                    rest = after;
                }
            }
        }
        Self { slots, ending: (literal + rest).into() }
    }

    /// The names of its placeholders, in order.
    pub fn placeholders(&self) -> impl Iterator<Item = &str> {
        self.slots.iter().map(|(_, name)| name.as_str())
    }

    /// The text filled in, or the name of a placeholder that has no value.
    pub fn fill(&self, values: &[(&str, &dyn Display)]) -> Result<Text, &str> {
        if self.slots.is_empty() {
            return Ok(self.ending.clone());
        }
        let mut text = String::with_capacity(256);
        for (literal, placeholder) in &self.slots {
            let (_, value) = values.iter().find(|(name, _)| name == placeholder).ok_or(placeholder.as_str())?;
            text.push_str(literal);
            write!(text, "{value}").expect("writing to a string cannot fail");
        }
        Ok((text + &self.ending).into())
    }
}

impl Wording {
    /// Reads a file that is compiled in with `include_str!`.
    ///
    /// # Panics
    /// If it is not a TOML table of strings.
    pub fn new(toml: &str) -> Self {
        // A recording must replay in a checkout with either line ending.
        let toml = toml.replace("\r\n", "\n");
        let table: HashMap<String, String> = toml::from_str(&toml).unwrap_or_else(|error| panic!("wording: {error}"));
        Self(table.into_iter().map(|(key, text)| (key, Template::parse(&text))).collect())
    }

    /// The text under `key`, which has no placeholders.
    pub fn get(&self, key: &str) -> Text {
        self.fill(key, &[])
    }

    /// The template under `key`, filled in.
    ///
    /// # Panics
    /// If there is no such template, or one of its placeholders has no value.
    pub fn fill(&self, key: &str, values: &[(&str, &dyn Display)]) -> Text {
        let template = self.0.get(key).unwrap_or_else(|| panic!("wording: there is no template `{key}`"));
        template.fill(values).unwrap_or_else(|name| panic!("wording: template `{key}` has no value for {{{name}}}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_and_other_braces_stay_text() {
        let wording = Wording::new(r#"line = '{who} said {what} in {"json": {}}'"#);
        let line = wording.fill("line", &[("who", &"{what}"), ("what", &"{who}")]);
        assert_eq!(&*line, r#"{what} said {who} in {"json": {}}"#);
    }
}
