//! `studies`.

use std::io::Write;

use clap::Args;

use super::print;
use crate::error::unknown;
use crate::{Error, Lab};

/// List the built-in studies, or print one to edit.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal studies fishery > my-study.toml")]
pub(super) struct Studies {
    /// The study to print
    name: Option<String>,
}

impl Studies {
    pub fn execute(self, lab: &Lab, out: &mut dyn Write) -> Result<(), Error> {
        if let Some(name) = &self.name {
            let refuse = || Error::Input(unknown("built-in study", name, lab.studies.keys().copied()));
            return print(out, lab.studies.get(name.as_str()).ok_or_else(refuse)?);
        }
        let width = lab.studies.keys().map(|name| name.len()).max().unwrap_or(0);
        let mut lines: Vec<_> =
            lab.studies.iter().map(|(name, text)| format!("{name:width$}  {}", first_sentence(text))).collect();
        lines.sort();
        print(out, lines.join("\n"))
    }
}

/// Of the comment that a study opens with.
fn first_sentence(study: &str) -> String {
    let comment = study.lines().map_while(|line| line.strip_prefix('#')).collect::<String>() + " ";
    let end =
        [". ", "? "].into_iter().filter_map(|stop| comment.find(stop)).min().map_or(comment.len(), |stop| stop + 1);
    comment[..end].trim().into()
}
