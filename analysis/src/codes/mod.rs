//! What judges found in a run, read from their journals with no model and no scenario.

mod agreement;
mod codebook;
mod figures;
mod judge;
mod material;
mod rate;
mod row;
mod verdict;

use std::collections::{BTreeMap, HashMap};

use commonweal_sim::journal::{Journal, JournalError, Manifest};
use commonweal_sim::{EpisodeId, Seat, Value, as_written};

pub use codebook::{Answer, Code, Codebook, Evidence, Label, NO_LABEL, Source};
pub use judge::{Assignment, DIGEST_SERIES, JUDGES_FOLDER, SENTENCES_SERIES, judge_folders};
pub use material::{Deed, Material, Passage};
pub use verdict::{EVIDENCE_FIELD, FLAG_ANSWERS, VERDICT_FIELD};

use crate::Summary;
use judge::Coverage;
use row::{Row, Status};
use verdict::{Finding, Verdict};

const LABELLED_BY: &str = "model-labelled";

/// One code with the words that it rests on.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    /// The round in which the words were said or written.
    pub round: u32,
    /// Whose words they are or, for a breach, who broke them.
    pub seat: Seat,
    /// The code, in words.
    pub label: String,
    /// The evidence, which has been found in the text.
    pub quote: String,
    /// The judge's name.
    pub judge: String,
    /// Whether these words were broken by a request in the next round.
    pub is_breach: bool,
}

/// The codings of one run.
#[derive(Debug, Default)]
pub struct Codes {
    /// The run's, if it has a judge.
    manifest: Option<Manifest>,
    judges: Vec<Judge>,
    marks: HashMap<EpisodeId, Vec<Mark>>,
}

#[derive(Debug)]
struct Judge {
    name: String,
    codebook: Codebook,
    /// Every episode of the run, coded or not.
    episodes: BTreeMap<EpisodeId, Coded>,
}

#[derive(Debug)]
struct Coded {
    coverage: Coverage,
    digest: String,
    rows: Vec<Row>,
}

impl Codes {
    /// The columns of the table `codes`, after the condition, the replicate and the episode.
    pub const COLUMNS: &[&str] =
        &["round", "turn", "seat", "brain", "judge", "code", "status", "value", "quote", "next_request", "labels"];

    /// Reads every judge of a run. It is empty if the run was never judged.
    pub fn open(journal: &Journal) -> Result<Self, JournalError> {
        let (manifest, mut codes) = (journal.manifest(), Self::default());
        for (name, shards) in judge::journals(journal)? {
            let mut judge = Judge { name, codebook: shards[0].codebook().clone(), episodes: BTreeMap::new() };
            for log in journal.episodes() {
                let log = log?;
                let condition = manifest.condition(log.id);
                let material = Material::of(&log, &condition.outline, &judge.codebook);
                let answers = shards.iter().find(|shard| shard.has_number(log.id.number)).unwrap_or(&shards[0]);
                let (coverage, verdicts) = answers.verdicts(log.id, &material)?;
                let rows = row::rows(&material, verdicts, &judge.codebook, condition.settings["capacity"].as_f64());
                let marks = codes.marks.entry(log.id).or_default();
                marks.extend(rows.iter().filter_map(|row| judge.mark(row, &condition.outline.round_name)));
                marks.sort_by_key(|mark| mark.round);
                judge.episodes.insert(log.id, Coded { coverage, digest: material.digest(), rows });
            }
            codes.judges.push(judge);
            codes.manifest.get_or_insert_with(|| manifest.clone());
        }
        Ok(codes)
    }

    /// The verified codes and the breaches of an episode, by round.
    pub fn marks(&self, id: EpisodeId) -> &[Mark] {
        self.marks.get(&id).map_or(&[], Vec::as_slice)
    }

    /// Adds a section, and each condition's figures under `details`.
    pub fn extend(&self, summary: &mut Summary) {
        if let Some(manifest) = &self.manifest {
            figures::extend(summary, manifest, &self.judges);
        }
    }

    /// An episode's rows of the table `codes`: one for each judge, text and code, and one for each limit and seat.
    pub fn rows(&self, id: EpisodeId) -> Vec<Vec<Value>> {
        let Some(condition) = self.manifest.as_ref().map(|manifest| manifest.condition(id)) else { return Vec::new() };
        let cells = |judge: &Judge, row: &Row| {
            let (value, quote) = match &row.verdict {
                Verdict::Found(Finding { value, quote, .. }) => (value.clone(), quote.as_str().into()),
                Verdict::Unverified(value) => (value.clone(), Value::Null),
                Verdict::Absent | Verdict::Missing => (Value::Null, Value::Null),
            };
            vec![
                row.round.into(),
                row.turn.into(),
                row.seat.map(|seat| condition.outline.seats[seat.0].as_str()).into(),
                row.seat.map(|seat| condition.brain(seat, row.deciding_round)).into(),
                judge.name.as_str().into(),
                judge.code_name(row).into(),
                row.status().name().into(),
                value,
                quote,
                row.request().map(whole_if_it_is).into(),
                LABELLED_BY.into(),
            ]
        };
        let rows = self.judges.iter().filter_map(|judge| Some((judge, &judge.episodes.get(&id)?.rows)));
        rows.flat_map(|(judge, rows)| rows.iter().map(|row| cells(judge, row))).collect()
    }
}

fn whole_if_it_is(number: f64) -> Value {
    if number.fract() == 0.0 { (number as i64).into() } else { number.into() }
}

impl Judge {
    fn code_name(&self, row: &Row) -> String {
        let name = &self.codebook.codes.keys()[row.code];
        if row.against.is_some() { codebook::breach_name(name) } else { name.clone() }
    }

    fn mark(&self, row: &Row, round_name: &str) -> Option<Mark> {
        let (Verdict::Found(Finding { value, quote, author }), Status::Found) = (&row.verdict, row.status()) else {
            return None;
        };
        let (name, code) = self.codebook.codes.get_index(row.code)?;
        let value = as_written(value);
        let label = match (code.gives, row.request()) {
            (_, Some(request)) => {
                format!("{name} of {value} broken: asked for {request} in {round_name} {}", row.round + 1)
            }
            (Answer::Flag, _) => name.clone(),
            (Answer::Label | Answer::Limit, _) => format!("{name}: {value}"),
        };
        Some(Mark {
            round: row.round,
            seat: row.seat.unwrap_or(*author),
            label: label.replace('_', " "),
            quote: quote.clone(),
            judge: self.name.clone(),
            is_breach: row.against.is_some(),
        })
    }
}
