//! The rates and the agreement of a run's judges, as a report's details and as its section.

use std::collections::BTreeSet;

use commonweal_sim::journal::Manifest;
use commonweal_sim::{EpisodeId, Value};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;

use super::agreement::Agreement;
use super::codebook::breach_name;
use super::judge::Coverage;
use super::rate::{Contribution, Counts, Rate};
use super::row::{Row, Status};
use super::verdict::Verdict;
use super::{Answer, Codebook, Coded, Judge, LABELLED_BY};
use crate::Summary;
use crate::section::Section;
use crate::terminal::figure;

/// Something that is counted: a code, some of its labels, or its breaches.
struct Measure<'a> {
    name: String,
    code: usize,
    is_breach: bool,
    /// The labels that count as a find, if not every value does.
    labels: Option<Vec<&'a str>>,
}

/// One judge on one condition.
#[derive(Serialize)]
struct Figures<'a> {
    episodes: EpisodesCovered,
    rates: IndexMap<String, Rate>,
    by_brain: IndexMap<&'a str, IndexMap<String, Rate>>,
}

#[derive(Serialize)]
struct EpisodesCovered {
    coded: usize,
    uncoded: usize,
    changed: usize,
}

#[derive(Serialize)]
struct PairOnCode<'a> {
    judges: [&'a str; 2],
    code: &'a str,
    #[serde(flatten)]
    agreement: Agreement,
}

pub(super) fn extend(summary: &mut Summary, manifest: &Manifest, judges: &[Judge]) {
    let caution = "Every code is model-labelled: a judge gave it, and only its quote was checked. Breaches are \
                   computed from the next request. Rates leave out what is unverified, missing or untestable.";
    let mut section = Section { title: "Words against deeds".into(), ..Section::default() };
    let mut gaps = Vec::new();
    for (place, condition) in (0..).zip(&manifest.conditions) {
        let mut by_judge = IndexMap::new();
        for judge in judges {
            let (figures, subject) =
                (Figures::of(judge, manifest, place), format!("{}, judged by {}", condition.name, judge.name));
            section.findings.extend(figures.findings(&subject, &judge.codebook));
            gaps.extend(figures.episodes.gap(&subject));
            section.tables.push(figures.table(subject));
            by_judge.insert(&judge.name, figures);
        }
        let agreement = agreements(judges, |id| id.condition == place);
        if let Some(summary) = summary.conditions.get_mut(&condition.name) {
            let details = json!({ "labels": LABELLED_BY, "judges": by_judge, "agreement": agreement });
            summary.details.insert("codes".into(), details);
        }
    }
    section.findings.splice(0..0, [caution.into()].into_iter().chain(gaps));
    let agreement = agreements(judges, |_| true);
    section.tables.extend((!agreement.is_empty()).then(|| agreement_table(&agreement)));
    summary.details.insert("codes".into(), json!({ "labels": LABELLED_BY, "agreement": agreement }));
    summary.sections.push(section);
}

fn measures(codebook: &Codebook) -> Vec<Measure<'_>> {
    let mut measures = Vec::new();
    for (place, (name, code)) in codebook.codes.iter().enumerate() {
        let mut add = |name, is_breach, labels| measures.push(Measure { name, code: place, is_breach, labels });
        match code.gives {
            Answer::Flag => add(name.clone(), false, None),
            Answer::Limit => [(name.clone(), false), (breach_name(name), true)]
                .into_iter()
                .for_each(|(name, is_breach)| add(name, is_breach, None)),
            Answer::Label => {
                let mut classes = IndexMap::<&str, Vec<&str>>::new();
                for (label, about) in &code.labels {
                    about.group.iter().chain([label]).for_each(|class| classes.entry(class).or_default().push(label));
                }
                classes.into_iter().for_each(|(class, labels)| add(format!("{name}.{class}"), false, Some(labels)));
            }
        }
    }
    measures
}

impl Measure<'_> {
    fn status(&self, row: &Row) -> Option<Status> {
        (row.code == self.code && row.against.is_some() == self.is_breach).then(|| match (&row.verdict, &self.labels) {
            (Verdict::Found(finding), Some(labels)) if !labels.iter().any(|label| finding.value == *label) => {
                Status::Absent
            }
            _ => row.status(),
        })
    }
}

impl<'a> Figures<'a> {
    fn of(judge: &Judge, manifest: &'a Manifest, place: u32) -> Self {
        let condition = &manifest.conditions[place as usize];
        let episodes: Vec<_> = judge.episodes.iter().filter(|(id, _)| id.condition == place).collect();
        let brain_of = |row: &Row| Some(condition.brain(row.seat?, row.deciding_round));
        let rates = |brain: Option<&str>| -> IndexMap<_, _> {
            let rate = |measure: Measure| {
                let contributions = episodes.iter().map(|&(&id, Coded { digest, rows, .. })| {
                    let mut counts = Counts::default();
                    let own = rows.iter().filter(|row| brain.is_none() || brain_of(row) == brain);
                    own.filter_map(|row| measure.status(row)).for_each(|status| counts.add(status));
                    Contribution { id, digest, counts }
                });
                let rate = Rate::of(&contributions.collect::<Vec<_>>(), condition.replicates > 1);
                (rate.counts != Counts::default()).then_some((measure.name, rate))
            };
            measures(&judge.codebook).into_iter().filter_map(rate).collect()
        };
        let brains: BTreeSet<_> = episodes.iter().flat_map(|(_, coded)| &coded.rows).filter_map(brain_of).collect();
        let count = |coverage| episodes.iter().filter(|(_, coded)| coded.coverage == coverage).count();
        let [coded, uncoded, changed] = [Coverage::Coded, Coverage::Uncoded, Coverage::Changed].map(count);
        Self {
            episodes: EpisodesCovered { coded, uncoded, changed },
            rates: rates(None),
            by_brain: brains.into_iter().map(|brain| (brain, rates(Some(brain)))).collect(),
        }
    }

    /// A sentence for each brain that broke a limit.
    fn findings(&self, subject: &str, codebook: &Codebook) -> Vec<String> {
        let sentence = |brain: &str, rates: &IndexMap<String, Rate>| {
            let clause = |name: &String| {
                let counts = rates.get(&breach_name(name))?.counts;
                (counts.found > 0).then(|| format!("its `{name}` in {} of {} cases", counts.found, counts.known()))
            };
            let limits = codebook.codes.iter().filter(|(_, code)| code.gives == Answer::Limit);
            let clauses: Vec<_> = limits.filter_map(|(name, _)| clause(name)).collect();
            (!clauses.is_empty())
                .then(|| format!("In {subject}, {brain} asked for more than {}.", clauses.join(" and ")))
        };
        self.by_brain.iter().filter_map(|(brain, rates)| sentence(brain, rates)).collect()
    }

    /// Each code by brain, or for all where it belongs to no seat. Labels that were never given are left out.
    fn table(&self, subject: String) -> Vec<Vec<String>> {
        let header = ["brain", "share", "found", "episodes with any", "unverified", "missing", "untestable"];
        let mut table = vec![[subject].into_iter().chain(header.map(String::from)).collect()];
        for (name, all) in self
            .rates
            .iter()
            .filter(|(name, all)| all.counts.found > 0 || !name.contains('.') || all.counts.unknown() > 0)
        {
            let mut groups: Vec<_> =
                self.by_brain.iter().filter_map(|(brain, rates)| Some((*brain, rates.get(name)?))).collect();
            if groups.is_empty() {
                groups.push(("(all)", all));
            }
            table.extend(groups.into_iter().map(
                |(brain, Rate { estimate, counts, episodes_with, episodes_without, .. })| {
                    let found = format!("{} of {}", counts.found, counts.known());
                    let episodes = format!("{episodes_with} of {}", episodes_with + episodes_without);
                    let left_out =
                        [counts.unverified, counts.missing, counts.untestable].map(|count| count.to_string());
                    [name.clone(), brain.into(), figure(estimate), found, episodes]
                        .into_iter()
                        .chain(left_out)
                        .collect()
                },
            ));
        }
        table
    }
}

impl EpisodesCovered {
    fn gap(&self, subject: &str) -> Vec<String> {
        let gaps = [
            (self.uncoded, "are not coded yet; run `judge` again"),
            (self.changed, "are not the ones that were coded; remove that judge's folder and run `judge` again"),
        ];
        let gaps = gaps.into_iter().filter(|(count, _)| *count > 0);
        gaps.map(|(count, why)| format!("In {subject}, {count} episodes count as missing: they {why}.")).collect()
    }
}

/// Each pair of judges on each code that they define alike.
fn agreements(judges: &[Judge], includes: impl Fn(&EpisodeId) -> bool) -> Vec<PairOnCode<'_>> {
    let mut found = Vec::new();
    for (place, first) in judges.iter().enumerate() {
        for second in judges[place + 1..].iter().filter(|second| second.codebook.private == first.codebook.private) {
            for (name, _) in
                first.codebook.codes.iter().filter(|(name, code)| second.codebook.codes.get(*name) == Some(code))
            {
                let pairs = categories(first, name, &includes).zip(categories(second, name, &includes));
                let agreement = Agreement::of(pairs.filter_map(|(first, second)| first.zip(second)));
                found.push(PairOnCode { judges: [&first.name, &second.name], code: name, agreement });
            }
        }
    }
    found
}

/// A judge's answer on every text that a code reads. Missing ones have their rows too, so two judges' line up.
fn categories<'a>(
    judge: &'a Judge,
    name: &str,
    includes: &impl Fn(&EpisodeId) -> bool,
) -> impl Iterator<Item = Option<&'a Value>> {
    let code = judge.codebook.codes.get_index_of(name);
    let rows = judge.episodes.iter().filter(|(id, _)| includes(id)).flat_map(|(_, coded)| &coded.rows);
    rows.filter(move |row| Some(row.code) == code && row.against.is_none()).map(|row| row.verdict.category())
}

fn agreement_table(pairs: &[PairOnCode]) -> Vec<Vec<String>> {
    let row = |PairOnCode { judges, code, agreement }: &PairOnCode| {
        let [same, kappa] =
            [agreement.same, agreement.kappa].map(|value| value.map_or("-".into(), |value| format!("{value:.3}")));
        vec![judges.join(" and "), (*code).into(), agreement.texts.to_string(), same, kappa]
    };
    let header = ["agreement of judges", "code", "texts", "same", "Cohen's kappa"].map(String::from).to_vec();
    [header].into_iter().chain(pairs.iter().map(row)).collect()
}
