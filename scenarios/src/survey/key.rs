//! From an instrument's score rules to what each answer counts towards.

use commonweal_sim::scoring::{POSITION, Reading, Take};
use indexmap::{IndexMap, IndexSet};

use super::instrument::{Ask, Filter, Instrument, List, ScoreRule};
use super::trial::{Filled, Trial};

/// One number that one score takes from one trial.
pub(super) struct Term {
    /// The place of the score's rule.
    pub rule: usize,
    pub score: String,
    pub is_second: bool,
    pub take: Take,
    /// The least and the most that it can be.
    pub range: (f64, f64),
}

/// One side of a score.
pub(super) struct Source<'a> {
    pub of: &'a List,
    tag: Option<&'a String>,
    pub when: &'a Filter,
}

impl ScoreRule {
    pub(super) fn sides(&self) -> impl Iterator<Item = Source<'_>> {
        let second = self.minus.as_ref().or(self.correlate.as_ref()).map(|side| Source {
            of: side.of.as_ref().unwrap_or(&self.of),
            tag: side.tag.as_ref().or(self.tag.as_ref().filter(|_| side.of.is_none())),
            when: &side.when,
        });
        [Source { of: &self.of, tag: self.tag.as_ref(), when: &self.when }].into_iter().chain(second)
    }
}

impl Instrument {
    /// What is taken from an answer to `trial`, with its options shown as in `arrangement`.
    pub(super) fn terms(&self, trial: &Trial, arrangement: &[usize]) -> Result<Vec<Term>, String> {
        let (question, ask) = self.question(trial);
        let shown: Vec<_> = arrangement.iter().map(|place| &trial.options[*place]).collect();
        let mut terms = Vec::new();
        for (place, rule) in self.scores.iter().enumerate() {
            let in_rule = |cause: String| format!("score `{}`: {cause}", rule.name);
            for (side, source) in rule.sides().enumerate() {
                if !source.of.0.contains(question) || !trial.values.passes(source.when) {
                    continue;
                }
                for tag in tags(rule, &source, trial).map_err(in_rule)? {
                    let filler = tag.as_deref().map(|tag| ("tag", tag));
                    let name = trial.values.fill(&rule.name, filler.as_slice()).map_err(in_rule)?;
                    let (take, range) = match (&rule.utilities, tag) {
                        (Some(utilities), _) => forced_choice(ask, &shown, &utilities.zero),
                        (None, Some(tag)) => tagged(ask, &shown, tag),
                        (None, None) => valued(ask, &shown, trial.values.is_reversed()?),
                    }
                    .map_err(in_rule)?;
                    let score = format!("{}.{}", self.name, name.trim().trim_end_matches('.').to_lowercase());
                    terms.push(Term { rule: place, score, is_second: side == 1, take, range });
                }
            }
        }
        Ok(terms)
    }
}

/// The tags that a side reads in `trial`. With `None` it reads the value.
fn tags(rule: &ScoreRule, source: &Source, trial: &Trial) -> Result<Vec<Option<String>>, String> {
    if let Some(tag) = source.tag {
        return Ok(vec![Some(trial.values.fill(tag, &[])?)]);
    }
    if !rule.name.contains("{tag}") {
        return Ok(vec![None]);
    }
    let tags: IndexSet<_> = trial.options.iter().filter_map(|option| option.tag.clone()).collect();
    Ok(tags.into_iter().map(Some).collect())
}

type Taken = Result<(Take, (f64, f64)), String>;

fn valued(ask: &Ask, shown: &[&Filled], is_reversed: bool) -> Taken {
    if let Some(range) = ask.number.filter(|_| !ask.is_record()) {
        let take = if is_reversed { Take::Reversed(range.min + range.max) } else { Take::Number };
        return Ok((take, (range.min, range.max)));
    }
    let values: Option<Vec<_>> = shown.iter().map(|option| option.value.filter(|value| value.is_finite())).collect();
    let Some(values) = values.filter(|values| !values.is_empty() && !ask.is_record()) else {
        return Err("it needs a number, options that all have a `value`, or a `tag`; text needs a judge".into());
    };
    let (min, max) = values.iter().fold((f64::MAX, f64::MIN), |(min, max), value| (min.min(*value), max.max(*value)));
    let values = values.into_iter().map(|value| if is_reversed { min + max - value } else { value });
    Ok((Take::Values(values.collect()), (min, max)))
}

fn tagged(ask: &Ask, shown: &[&Filled], tag: String) -> Taken {
    let has_it = |option: &&Filled| option.tag.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(tag.trim()));
    let Some(name) = shown.iter().copied().find(has_it).and_then(|option| option.tag.clone()) else {
        return Err(format!("no option has the tag `{tag}`"));
    };
    Ok(match ask.number {
        Some(range) if ask.shares && range.min < 0.0 => return Err("shares cannot be negative".into()),
        Some(_) if ask.shares => (Take::Share(name), (0.0, 1.0)),
        Some(range) => (Take::Field(name), (range.min, range.max)),
        None => (Take::Values(shown.iter().map(|option| f64::from(has_it(option))).collect()), (0.0, 1.0)),
    })
}

fn forced_choice(ask: &Ask, shown: &[&Filled], zero: &str) -> Taken {
    let ([first, second], None) = (shown, ask.number) else {
        return Err("utilities need a choice between two options".into());
    };
    let mut features = IndexMap::from([(POSITION.to_owned(), 1.0)]);
    for (option, sign) in [(first, 1.0), (second, -1.0)] {
        let tag = option.tag.as_ref().ok_or("utilities need a `tag` on both options")?;
        let own = (tag != zero).then_some((tag, &1.0));
        if [tag].into_iter().chain(option.covariates.keys()).any(|name| name == POSITION)
            || option.covariates.contains_key(tag)
        {
            return Err(format!("tags, covariates and `{POSITION}` must all have different names"));
        }
        for (name, value) in own.into_iter().chain(&option.covariates) {
            *features.entry(name.clone()).or_default() += sign * value;
        }
    }
    Ok((Take::First(features), (0.0, 1.0)))
}

/// The terms with each number taken once.
pub(super) fn readings(terms: Vec<Term>) -> Vec<Reading> {
    let mut readings: Vec<Reading> = Vec::new();
    for Term { score, is_second, take, .. } in terms {
        let place = readings.iter().position(|reading| reading.take == take).unwrap_or_else(|| {
            readings.push(Reading { take, scores: Vec::new(), against: Vec::new() });
            readings.len() - 1
        });
        let Reading { scores, against, .. } = &mut readings[place];
        if is_second { against } else { scores }.push(score);
    }
    readings
}
