//! The page. maud escapes every text, and the script puts transcripts in as text nodes only.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::episodes::{MOST_BYTES, MOST_EPISODES, Transcripts};
use super::{overview, plot};
use crate::section::Section;
use crate::tables::{CONDITIONS_ACROSS, Rows};
use crate::{Summary, printable};

/// Tables of one kind, and rows of one table. The JSON and the CSV tables have no limit.
const MOST_TABLES: usize = 50;
const MOST_ROWS: usize = 500;
/// The plots of one section may take this many bytes.
const MOST_PLOT_BYTES: usize = 3 << 20;

/// The page may load nothing and send nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub(super) fn render(summary: &Summary, transcripts: &Transcripts) -> String {
    let overview = overview::sections(summary);
    let sections: Vec<_> = match summary.leading_finding {
        Some(_) => summary.sections.iter().chain(&overview).collect(),
        None => overview.iter().chain(&summary.sections).collect(),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            (head(&summary.title))
            body {
                header {
                    p.run { "commonweal · " (summary.title) }
                    h1 #finding { (summary.finding) }
                    nav {
                        a href="#conditions" { "Conditions" }
                        @for (place, section) in sections.iter().enumerate() {
                            a href={ "#section-" (place) } { (section.title) }
                        }
                        a href="#transcripts" { "Transcripts" }
                    }
                }
                main {
                    (conditions(summary))
                    @for (place, part) in sections.iter().enumerate() { (section(place, part)) }
                    (viewer(summary, transcripts))
                }
                script #data type="application/json" { (PreEscaped(transcripts.json())) }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    page.into_string()
}

pub(super) fn render_alone(part: &Section) -> String {
    html! { (DOCTYPE) html lang="en" { (head(&part.title)) body { main { (section(0, part)) } } } }.into_string()
}

fn head(title: &str) -> Markup {
    html! {
        head {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            title { (title) }
            style { (PreEscaped(include_str!("page.css"))) }
        }
    }
}

fn conditions(summary: &Summary) -> Markup {
    let differences = summary.difference_tables(CONDITIONS_ACROSS);
    html! {
        section #conditions {
            h2 { "Conditions" }
            (tables(&summary.condition_tables(CONDITIONS_ACROSS)))
            @if !differences.is_empty() {
                h3 { "Differences" }
                (tables(&differences))
            }
            ul.notes { @for note in summary.notes() { li { (note) } } }
            @if !summary.brains.is_empty() {
                h3 { "Brains" }
                (tables(&[summary.brain_table()]))
            }
        }
    }
}

fn section(place: usize, section: &Section) -> Markup {
    let mut bytes = 0;
    let fits = |(_, svg): &(_, String)| {
        bytes += svg.len();
        bytes <= MOST_PLOT_BYTES
    };
    let plots: Vec<_> = section.figures.iter().map(|figure| (figure, plot::svg(figure))).take_while(fits).collect();
    html! {
        section id={ "section-" (place) } {
            h2 { (section.title) }
            @for finding in &section.findings { p { (finding) } }
            (tables(&section.tables))
            .plots {
                @for (figure, svg) in &plots { figure role="img" aria-label=(figure.title) { (PreEscaped(svg)) } }
            }
            @if plots.len() < section.figures.len() {
                p.limit {
                    (plots.len()) " of " (section.figures.len()) " plots are shown. "
                    code { "commonweal report RUN --figures DIR" } " saves them all."
                }
            }
        }
    }
}

fn tables(tables: &[Rows]) -> Markup {
    html! {
        @for (header, rows) in tables.iter().take(MOST_TABLES).filter_map(|table| table.split_first()) {
            .scroll tabindex="0" {
                table {
                    thead { tr { @for cell in header { th scope="col" { (printable(cell)) } } } }
                    tbody {
                        @for (label, cells) in rows.iter().take(MOST_ROWS).filter_map(|row| row.split_first()) {
                            tr.minor[label.starts_with(' ')] {
                                th scope="row" { (printable(label)) }
                                @for cell in cells { td { (printable(cell)) } }
                            }
                        }
                    }
                }
            }
        }
        @if tables.len() > MOST_TABLES || tables.iter().any(|table| table.len() > MOST_ROWS + 1) {
            p.limit { "These tables are cut short. " code { "commonweal report RUN" } " prints them in full." }
        }
    }
}

fn viewer(summary: &Summary, transcripts: &Transcripts) -> Markup {
    let total: u64 = summary.conditions.values().map(|arm| arm.episodes.total()).sum();
    html! {
        section #transcripts {
            h2 { "Transcripts" }
            @if transcripts.included < total {
                p.limit {
                    "This page holds " (transcripts.included) " of the " (total) " transcripts, lowest numbers first: "
                    "its limit is " (MOST_EPISODES) " episodes or " (MOST_BYTES >> 20) " MB. The figures use them all. "
                    code { "commonweal show RUN --condition NAME --episode N --prompts" } " prints any other."
                }
            }
            noscript { p { "Transcripts need JavaScript. " code { "commonweal show RUN" } " prints them." } }
            .pickers hidden[transcripts.included == 0] {
                label { "Condition" select #condition {} }
                label { "Episode" select #episode {} }
                label { "Seat" select #seat {} }
            }
            #transcript {}
            dialog #prompt {
                form method="dialog" { h3 #prompt-title {} button { "Close" } }
                #prompt-body {}
            }
        }
    }
}
