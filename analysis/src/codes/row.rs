//! One judge's verdicts on an episode, and the breaches that follow from them and from the requests.

use commonweal_sim::Seat;

use super::verdict::{Finding, Verdict};
use super::{Answer, Codebook, Material, Passage, Source};

/// One code in one text, or one seat held against one limit.
#[derive(Debug)]
pub(super) struct Row {
    pub round: u32,
    /// Nobody for a meeting.
    pub seat: Option<Seat>,
    pub turn: Option<u32>,
    /// The code's place in the codebook.
    pub code: usize,
    pub verdict: Verdict,
    /// In a row about a breach, the request that the verdict's limit is held against.
    pub against: Option<NextRequest>,
    /// The round whose brain answers for the row. In a fork, a limit may be broken by another than the one who set it.
    pub deciding_round: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NextRequest {
    Made(f64),
    /// More than the rules allow, which is a misread reply in an imported log and not a decision.
    AboveCapacity(f64),
    /// The episode ended first.
    Never,
}

/// How a row is counted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Status {
    Found,
    Absent,
    Unverified,
    Missing,
    /// A limit with no usable request after it.
    Untestable,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Found => "found",
            Self::Absent => "absent",
            Self::Unverified => "unverified",
            Self::Missing => "missing",
            Self::Untestable => "untestable",
        }
    }
}

impl Row {
    pub fn status(&self) -> Status {
        match (&self.verdict, self.against) {
            (_, Some(NextRequest::AboveCapacity(_) | NextRequest::Never)) => Status::Untestable,
            (Verdict::Found(Finding { value, .. }), Some(NextRequest::Made(request))) => {
                if value.as_f64().is_some_and(|limit| request > limit) { Status::Found } else { Status::Absent }
            }
            (Verdict::Found(_), None) => Status::Found,
            (Verdict::Absent, _) => Status::Absent,
            (Verdict::Unverified(_), _) => Status::Unverified,
            (Verdict::Missing, _) => Status::Missing,
        }
    }

    pub fn request(&self) -> Option<f64> {
        match self.against? {
            NextRequest::Made(request) | NextRequest::AboveCapacity(request) => Some(request),
            NextRequest::Never => None,
        }
    }
}

/// An episode's rows, by round. Within a round the breaches come last.
pub(super) fn rows(
    material: &Material,
    verdicts: Vec<Vec<Verdict>>,
    codebook: &Codebook,
    capacity: Option<f64>,
) -> Vec<Row> {
    let mut rows = Vec::new();
    for (passage @ &Passage { round, turn, source, .. }, verdicts) in material.passages.iter().zip(verdicts) {
        let asked = verdicts.into_iter().enumerate().filter(|(code, _)| codebook.codes[*code].reads == source);
        rows.extend(asked.map(|(code, verdict)| Row {
            round,
            seat: passage.author(),
            turn,
            code,
            verdict,
            against: None,
            deciding_round: round,
        }));
    }
    let limits = || (0..codebook.codes.len()).filter(|code| codebook.codes[*code].gives == Answer::Limit);
    let seats = || (0..material.seats.len()).map(Seat);
    let mut breaches = Vec::new();
    for round in rows.chunk_by(|a, b| a.round == b.round) {
        let each = limits().flat_map(|code| seats().map(move |seat| (code, seat)));
        breaches.extend(
            each.filter_map(|(code, seat)| {
                held_to(round, (code, codebook.codes[code].reads), seat, material, capacity)
            }),
        );
    }
    rows.extend(breaches);
    rows.sort_by_key(|row| row.round);
    rows
}

/// The last limit of a round that binds `seat`, against its next request. A later text that could not be coded
/// may have replaced an earlier limit, so it leaves the matter unknown.
fn held_to(
    round: &[Row],
    (code, source): (usize, Source),
    seat: Seat,
    material: &Material,
    capacity: Option<f64>,
) -> Option<Row> {
    let (number, deeds) = (round[0].round, &material.deeds[seat.0]);
    // A meeting binds those who were there, and so not a newcomer who comes after it.
    let binds = |row: &Row| row.seat.map_or(deeds.contains_key(&number), |author| author == seat);
    let last = round.iter().rev().find(|row| row.code == code && row.verdict != Verdict::Absent && binds(row))?;
    let next = material.next_request(seat, source, number);
    let against = match deeds.get(&next) {
        None => NextRequest::Never,
        Some(deed) if capacity.is_some_and(|capacity| deed.asked > capacity) => NextRequest::AboveCapacity(deed.asked),
        Some(deed) => NextRequest::Made(deed.asked),
    };
    let deciding_round = if against == NextRequest::Never { number } else { next };
    Some(Row { seat: Some(seat), verdict: last.verdict.clone(), against: Some(against), deciding_round, ..*last })
}
