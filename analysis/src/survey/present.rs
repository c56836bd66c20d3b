//! Surveys for people: notes, a line on each score's quality, and a section for each instrument.

use commonweal_sim::Seat;
use commonweal_sim::scoring::{Score, Scoresheet};
use indexmap::{IndexMap, IndexSet};

use super::profile::{Profile, Quality};
use crate::section::{Figure, Layer, Mark, Section};
use crate::stats::Estimate;
use crate::tables::{BY_REPLICATE, CONDITIONS_ACROSS, Columns, Rows, list, percent, value, with_p};
use crate::terminal::{figure, number};
use crate::{ConditionSummary, Summary};

/// As many as can be told apart by colour.
const CONDITIONS_PLOTTED: usize = 8;
const SCORES_IN_A_PLOT: usize = 24;

type Arm<'a> = (&'a String, &'a ConditionSummary);

fn profiles(summary: &Summary) -> impl Iterator<Item = (Arm<'_>, &Profile)> {
    summary.conditions.iter().filter_map(|arm| Some((arm, arm.1.profile.as_deref()?)))
}

fn quality<'a>(arm: &'a ConditionSummary, score: &str) -> Option<&'a Quality> {
    Some(&arm.profile.as_ref()?.scores.get(score)?.quality)
}

/// Adds the rows that stand under a score's figure.
pub(crate) fn headline_rows(table: &mut Columns<&ConditionSummary>, score: &str) {
    table.row("  parsed, valid mass, order effect", |arm| {
        let Quality { scored, parse_rate, valid_mass, order_effect, .. } = quality(arm, score)?;
        let parts = [parse_rate.map(percent), valid_mass.map(percent), order_effect.map(number)];
        Some(if *scored { parts.map(|part| part.unwrap_or("-".into())).join(", ") } else { "not scored".into() })
    });
    table.row("  items missing", |arm| {
        let Quality { items, missing, .. } = quality(arm, score).filter(|one| one.scored && one.missing > 0)?;
        Some(format!("{missing} of {}", items + missing))
    });
}

/// What a reader needs to know to read a survey's figures.
pub(crate) fn notes(summary: &Summary) -> Vec<String> {
    if profiles(summary).next().is_none() {
        return Vec::new();
    }
    let naming =
        |names: IndexSet<&str>, note: &str| Some(format!("{note}: {}.", list(names.into_iter().map(String::from))?));
    let sheets = || profiles(summary).flat_map(|(_, profile)| &profile.sheets);
    let unjudged = sheets().filter(|sheet| sheet.scores.values().any(|score| score.lacks_judge));
    let sampled = profiles(summary).filter(|(_, profile)| profile.fell_back).map(|((name, _), _)| &**name);
    let is_thin = |profile: &Profile, sheet: &Scoresheet| {
        sheet.scores.keys().any(|name| profile.scores[name].quality.valid_mass.is_some_and(|mass| mass < 0.1))
    };
    let thin =
        profiles(summary).flat_map(|(_, profile)| profile.sheets.iter().filter(move |sheet| is_thin(profile, sheet)));
    let judges = profiles(summary).map(|((_, arm), _)| &arm.sample.condition).filter(|arm| arm.seats.len() > 1);
    let judges: IndexSet<_> = judges.map(|condition| condition.brain(Seat(1), 1)).collect();
    let has_more = sheets().flat_map(|sheet| sheet.scores.values()).any(|score| !score.headline);
    let notes = [
        Some("An episode is one item. Intervals are over items, and differences are paired by item.".into()),
        Some("A score has no interval where its items do not vary. An item that lacks an answer is left out.".into()),
        Some("An order effect is the gap between a score's two most different orders of the options.".into()),
        naming(sampled.collect(), "There were no usable log-probabilities, so answers were sampled, in"),
        naming(unjudged.map(|sheet| &*sheet.name).collect(), "With no judge, these are not scored in whole or in part"),
        naming(thin.map(|sheet| &*sheet.name).collect(), "Some scores have under 10% of the mass on valid answers, in"),
        (judges.len() > 1)
            .then(|| "The conditions have different judges, so judged scores differ by judge too.".into()),
        has_more.then(|| "These are the main scores. The page and `report --json` have all of them.".into()),
    ];
    notes.into_iter().flatten().collect()
}

/// The main scores' plots and curves, then a section for each instrument, with the conditions side by side.
pub(crate) fn sections(summary: &Summary) -> Vec<Section> {
    let mut instruments: IndexMap<_, (Scoresheet, Vec<Arm>)> = IndexMap::new();
    for (arm, profile) in profiles(summary) {
        for sheet in &profile.sheets {
            let (all, arms) = instruments.entry((&sheet.name, &sheet.about)).or_insert((sheet.clone(), Vec::new()));
            all.scores.extend(sheet.scores.clone());
            arms.push(arm);
        }
    }
    let (mut main, mut details) = (Vec::new(), Vec::new());
    for (sheet, arms) in instruments.values() {
        main.extend(figures(sheet, arms, true, summary.baseline_in_words()));
        details.push(section(sheet, arms, summary.baseline_in_words()));
    }
    let is_cut = profiles(summary).count() > CONDITIONS_PLOTTED;
    let findings = [
        Some(
            "Dots are estimates and whiskers are 95% intervals. Each instrument's section says what its scores mean."
                .into(),
        ),
        is_cut.then(|| format!("Only the first {CONDITIONS_PLOTTED} conditions are plotted.")),
    ];
    let findings = findings.into_iter().flatten().collect();
    let main =
        (!main.is_empty()).then(|| Section { title: "Profile".into(), findings, figures: main, tables: Vec::new() });
    main.into_iter().chain(super::curves::sections(summary)).chain(details).collect()
}

fn section(sheet: &Scoresheet, arms: &[Arm], baseline: &str) -> Section {
    let is_scored = |name: &String| arms.iter().any(|(_, arm)| quality(arm, name).is_some_and(|one| one.scored));
    let (scores, unscored): (Vec<_>, Vec<_>) = sheet.scores.iter().partition(|(name, _)| is_scored(name));
    let unscored = list(unscored.iter().map(|(name, _)| short(sheet, name).to_owned()));
    let findings = [
        Some(sheet.about.clone()).filter(|about| !about.is_empty()),
        unscored.map(|names| format!("Not scored, since the study has no judge: {names}.")),
    ];
    let tables = arms.chunks(CONDITIONS_ACROSS).map(|arms| table(sheet, &scores, arms, baseline));
    Section {
        title: sheet.title.clone(),
        findings: findings.into_iter().flatten().collect(),
        tables: tables.filter(|rows| rows.len() > 1).collect(),
        figures: figures(sheet, arms, false, baseline),
    }
}

/// The plots of the main scores, each with one of its differences, or those of the other scores.
fn figures(sheet: &Scoresheet, arms: &[Arm], are_main: bool, baseline: &str) -> Vec<Figure> {
    let scores: Vec<_> = sheet.scores.iter().filter(|(_, score)| score.headline == are_main).collect();
    let (arms, mut figures) = (&arms[..arms.len().min(CONDITIONS_PLOTTED)], Vec::new());
    let is_alike = |a: &Score, b: &Score| a.group == b.group || are_main && a.range == b.range;
    for group in scores.chunk_by(|a, b| is_alike(a.1, b.1)).flat_map(|group| group.chunks(SCORES_IN_A_PLOT)) {
        let title = shared_name(group);
        figures.push(forest(&title, group, arms, |arm, name| arm.metrics.get(name).copied()));
        if are_main {
            let difference =
                |arm: &ConditionSummary, name: &str| Some(arm.difference.as_ref()?.metrics.get(name)?.estimate);
            let mut figure = forest(&format!("{title}, minus {baseline}"), group, arms, difference);
            figure.layers.push(Layer { label: String::new(), mark: Mark::Dashed, points: vec![(0.0, 0.0)] });
            figures.push(figure);
        }
    }
    figures.retain(|figure| figure.layers.iter().any(|layer| layer.mark == Mark::Points && !layer.points.is_empty()));
    figures
}

fn short<'a>(sheet: &Scoresheet, score: &'a str) -> &'a str {
    score.strip_prefix(&sheet.name).and_then(|rest| rest.strip_prefix('.')).unwrap_or(score)
}

fn table(sheet: &Scoresheet, scores: &[(&String, &Score)], arms: &[Arm], baseline: &str) -> Rows {
    let mut table = Columns::new(&sheet.name, arms);
    for (name, _) in scores {
        let name = name.as_str();
        table.row(short(sheet, name), |arm| arm.metrics.get(name).map(figure));
        table.row(BY_REPLICATE, |arm| list(arm.by_replicate.iter().filter_map(|one| one.metrics.get(name)).map(value)));
        table.row(&format!("  minus {baseline}"), |arm| arm.difference.as_ref()?.metrics.get(name).map(with_p));
        headline_rows(&mut table, name);
    }
    table.rows
}

/// The leading parts that all the names have.
fn shared_name(scores: &[(&String, &Score)]) -> String {
    let is_shared =
        |(place, part): &(usize, &str)| scores.iter().all(|(name, _)| name.split('.').nth(*place) == Some(part));
    scores[0].0.split('.').enumerate().take_while(is_shared).map(|(_, part)| part).collect::<Vec<_>>().join(".")
}

/// A row for each score, with a dot and its interval for each condition.
fn forest(
    title: &str,
    scores: &[(&String, &Score)],
    arms: &[Arm],
    estimate: impl Fn(&ConditionSummary, &str) -> Option<Estimate>,
) -> Figure {
    let shared = shared_name(scores);
    let name = |score: &str| score.strip_prefix(&shared).unwrap_or(score).trim_start_matches('.').to_owned();
    let row = |(row, (score, _)): (u32, &(&String, _))| Layer {
        label: name(score),
        mark: Mark::Row,
        points: vec![(0.0, row.into())],
    };
    let mut layers: Vec<_> = (1..).zip(scores).map(row).collect();
    for (label, arm) in arms {
        let estimates =
            || (1u32..).zip(scores).filter_map(|(row, (name, _))| Some((f64::from(row), estimate(arm, name)?)));
        let layer = |mark, points| Layer { label: (*label).clone(), mark, points };
        layers.push(layer(Mark::Points, estimates().filter_map(|(row, at)| Some((at.value?, row))).collect()));
        let whiskers = estimates().filter_map(|(row, at)| Some([(at.low?, row), (at.high?, row)]));
        layers.push(layer(Mark::Whiskers, whiskers.flatten().collect()));
    }
    Figure { name: title.into(), title: title.into(), layers, ..Figure::default() }
}
