//! `instruments`.

use std::io::Write;

use clap::Args;

use super::print;
use crate::Error;
use crate::error::unknown;
use crate::survey::built_in;

/// List the built-in instruments of a survey, or print one to edit.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal instruments general-trust > my-scale.toml")]
pub(super) struct Instruments {
    /// The instrument to print
    name: Option<String>,
}

impl Instruments {
    pub fn execute(self, out: &mut dyn Write) -> Result<(), Error> {
        if let Some(name) = &self.name {
            let refuse = || Error::Input(unknown("instrument", name, built_in().map(|(name, _)| name)));
            return print(out, built_in().find(|(known, _)| known == name).ok_or_else(refuse)?.1);
        }
        let width = built_in().map(|(name, _)| name.len()).max().unwrap_or(0);
        let line = |(name, text): (&str, &str)| {
            let table: toml::Table = text.parse().expect("a built-in instrument is TOML");
            let needs_file = table.contains_key("layout");
            let title = table.get("title").and_then(toml::Value::as_str).unwrap_or_default();
            (needs_file, format!("{name:width$}  {title}{}", if needs_file { ", from your file" } else { "" }))
        };
        let mut lines: Vec<_> = built_in().map(line).collect();
        lines.sort();
        print(out, lines.into_iter().map(|(_, line)| line).collect::<Vec<_>>().join("\n"))
    }
}
