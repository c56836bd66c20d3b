//! Goes through all that an instrument would ask, to check it and to list its scores.

use std::collections::HashSet;

use commonweal_sim::scoring::{Rule, Score, Scoresheet, Take};
use indexmap::{IndexMap, IndexSet};

use super::instrument::{Cell, Filter, Instrument, ScoreRule};
use super::key::Term;
use super::trial::Trial;
use crate::within;

const MAX_ITEMS: usize = 100_000;
const MAX_SCORES: usize = 1000;
/// Over all items, conditions and orders.
const MAX_PROMPTS: usize = 1_000_000;
const MAX_FEATURES: usize = 50;

/// What has been seen to count towards one score.
#[derive(Default)]
struct Found {
    rule: usize,
    /// For each side.
    ranges: [Option<(f64, f64)>; 2],
    items: [HashSet<usize>; 2],
    is_judged: bool,
    features: IndexSet<String>,
    tags: IndexSet<String>,
}

impl Instrument {
    /// The first thing that is wrong with it, such as a score that no item counts towards.
    pub fn check(&self) -> Result<(), String> {
        let used: HashSet<_> = self.scoresheet(true)?.scores.values().map(|score| score.group as usize).collect();
        match self.scores.iter().enumerate().find(|(place, rule)| !rule.optional && !used.contains(place)) {
            Some((_, rule)) => Err(format!("score `{}`: no item counts towards it", rule.name)),
            None => Ok(()),
        }
    }

    /// The instrument with only the items at these places. They keep their names.
    pub fn with_items(self, places: &[usize]) -> Self {
        let fields = |place: &usize| self.item(*place).0.into_iter().map(|(name, text)| (name, Cell(text))).collect();
        Self { items: places.iter().map(fields).collect(), ..self.clone() }
    }

    pub(super) fn scoresheet(&self, has_judge: bool) -> Result<Scoresheet, String> {
        self.check_names()?;
        let (mut found, mut ids, mut prompts) = (IndexMap::<String, Found>::new(), HashSet::new(), 0);
        for item in 0..self.items.len() {
            let id = self.item(item).0["id"].clone();
            let in_item = |cause: String| format!("item `{id}`: {cause}");
            if !ids.insert(id.to_lowercase()) {
                return Err(in_item("two items have this `id`".into()));
            }
            for trial in self.trials(item).map_err(in_item)? {
                for trial in [&trial].into_iter().chain(&self.judgements(&trial).map_err(in_item)?) {
                    let in_question = |cause| in_item(format!("question `{}`: {cause}", self.question(trial).0));
                    prompts += self.rehearse(item, trial, &mut found).map_err(in_question)?;
                }
            }
            if prompts > MAX_PROMPTS || found.len() > MAX_SCORES {
                return Err(format!("an instrument may have {MAX_PROMPTS} prompts and {MAX_SCORES} scores"));
            }
        }
        found.sort_by_key(|_, found| found.rule);
        let mut scores = IndexMap::new();
        for (name, found) in &found {
            let listed = found.scores(name, &self.scores[found.rule], has_judge);
            for (name, score) in listed.map_err(|cause| format!("score `{name}`: {cause}"))? {
                if scores.insert(name.clone(), score).is_some() {
                    return Err(format!("two scores are named `{name}`"));
                }
            }
        }
        if !self.scores.iter().any(|rule| rule.headline) {
            scores.values_mut().for_each(|score| score.headline = true);
        }
        let title = if self.title.is_empty() { &self.name } else { &self.title };
        let about = format!("{} {}", self.about.trim(), self.source.trim()).trim().into();
        Ok(Scoresheet { name: self.name.clone(), title: title.clone(), about, scores })
    }

    /// Makes every prompt of a trial, notes what it counts towards, and says how many there are.
    fn rehearse(&self, item: usize, trial: &Trial, found: &mut IndexMap<String, Found>) -> Result<usize, String> {
        let (_, ask) = self.question(trial);
        let arrangements = ask.arrangements();
        for arrangement in &arrangements {
            ask.shape(trial, arrangement)?;
            ask.prompt(trial, arrangement, None, ask.judges.as_deref())?;
            for Term { rule, score, is_second, take, range } in self.terms(trial, arrangement)? {
                let entry = found.entry(score.clone()).or_insert_with(|| Found { rule, ..Found::default() });
                if entry.rule != rule {
                    return Err(format!("two scores are named `{score}`"));
                }
                let (min, max) = entry.ranges[usize::from(is_second)].get_or_insert(range);
                (*min, *max) = (min.min(range.0), max.max(range.1));
                entry.items[usize::from(is_second)].insert(item);
                entry.is_judged |= ask.judges.is_some();
                if let Take::First(features) = take {
                    entry.tags.extend(trial.options.iter().filter_map(|option| option.tag.clone()));
                    entry.features.extend(features.into_keys());
                }
            }
        }
        Ok(arrangements.len())
    }

    /// A misspelt name would otherwise leave a question or a score out in silence.
    fn check_names(&self) -> Result<(), String> {
        if self.name.is_empty() || !self.name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
            return Err("its `name` must be made of letters, digits, `-` and `_`".into());
        }
        if !(1..=MAX_ITEMS).contains(&self.items.len()) {
            return Err(format!("it has {} items, and needs 1 to {MAX_ITEMS}", self.items.len()));
        }
        if self.questions.is_empty() || self.scores.is_empty() {
            return Err("it needs a [questions.NAME] table and a [[scores]] table".into());
        }
        if let Some((factor, _)) = self.conditions.iter().find(|(_, levels)| levels.is_empty()) {
            return Err(format!("condition `{factor}` has no level"));
        }
        for (name, ask) in &self.questions {
            let in_question = |cause: String| format!("question `{name}`: {cause}");
            within("samples", ask.samples.unwrap_or(1), 1..=super::MAX_SAMPLES).map_err(in_question)?;
            within("one_in", ask.one_in.unwrap_or(1), 1..=1000).map_err(in_question)?;
            self.check_filter(&ask.when).map_err(in_question)?;
            if let Some(factor) = ask.by.iter().flatten().find(|factor| !self.conditions.contains_key(*factor)) {
                return Err(in_question(format!("there is no condition `{factor}`")));
            }
            let is_open =
                |name| self.questions.get(name).is_some_and(|ask| ask.words.is_some() && ask.judges.is_none());
            if ask.judges.as_ref().is_some_and(|judged| !is_open(judged) || !ask.prompt.contains("{answer}")) {
                return Err(in_question(
                    "`judges` must name a question with `words`, and its prompt hold {answer}".into(),
                ));
            }
        }
        self.scores
            .iter()
            .try_for_each(|rule| self.check_rule(rule).map_err(|cause| format!("score `{}`: {cause}", rule.name)))
    }

    fn check_rule(&self, rule: &ScoreRule) -> Result<(), String> {
        if rule.name.trim().is_empty() || rule.of.0.is_empty() {
            return Err("it needs a `name`, and the question that it is `of`".into());
        }
        if [rule.minus.is_some(), rule.correlate.is_some(), rule.utilities.is_some()].iter().filter(|is| **is).count()
            > 1
        {
            return Err("it can have only one of `minus`, `correlate` and `utilities`".into());
        }
        rule.sides().try_for_each(|side| match side.of.0.iter().find(|name| !self.questions.contains_key(*name)) {
            Some(name) => Err(format!("there is no question `{name}`")),
            None => self.check_filter(side.when),
        })
    }

    fn check_filter(&self, filter: &Filter) -> Result<(), String> {
        for (name, allowed) in filter {
            let levels = self.conditions.values().flat_map(IndexMap::values);
            match self.conditions.get(name) {
                Some(levels) => {
                    if let Some(level) = allowed.0.iter().find(|level| !levels.contains_key(*level)) {
                        return Err(format!("condition `{name}` has no level `{level}`"));
                    }
                }
                None if name == "id" || self.items.iter().chain(levels).any(|fields| fields.contains_key(name)) => {}
                None => return Err(format!("`when` names `{name}`, which no item or condition has")),
            }
        }
        Ok(())
    }
}

impl Found {
    fn scores(&self, name: &str, declared: &ScoreRule, has_judge: bool) -> Result<Vec<(String, Score)>, String> {
        let is_paired = declared.sides().count() > 1;
        let items = if is_paired { self.items[0].intersection(&self.items[1]).count() } else { self.items[0].len() };
        if items == 0 {
            return Err("no item is on both of its sides".into());
        }
        let (headline, lacks_judge, group) = (declared.headline, self.is_judged && !has_judge, self.rule as u32);
        let score = |rule, range| Score { rule, range, items: items as u32, headline, lacks_judge, group };
        let Some(utilities) = &declared.utilities else {
            let only = match self.ranges {
                _ if declared.correlate.is_some() => score(Rule::Correlation, Some((-1.0, 1.0))),
                [Some(first), Some(second)] => score(Rule::Difference, Some((first.0 - second.1, first.1 - second.0))),
                [range, _] => score(Rule::Mean, range),
            };
            return Ok(vec![(name.into(), only)]);
        };
        if let Some(tag) = [&utilities.zero].into_iter().chain(&utilities.lead).find(|tag| !self.tags.contains(*tag)) {
            return Err(format!("no option has the tag `{tag}`"));
        }
        if self.features.len() > MAX_FEATURES {
            return Err(format!("a fit may have {MAX_FEATURES} tags and covariates"));
        }
        let fitted = |suffix: &str, weights: &[(&String, f64)], headline| {
            let weights = weights.iter().map(|(feature, weight)| ((*feature).clone(), *weight)).collect();
            (format!("{name}.{suffix}"), Score { headline, ..score(Rule::Utility { fit: name.into(), weights }, None) })
        };
        let tags = || self.tags.iter().filter(|tag| **tag != utilities.zero);
        let controls = self.features.iter().filter(|feature| !self.tags.contains(*feature));
        let leads = utilities.lead.iter().filter(|lead| **lead != utilities.zero).flat_map(|lead| {
            let others = tags().filter(move |other| *other != lead);
            others.map(move |other| fitted(&format!("{lead}-over-{other}"), &[(lead, 1.0), (other, -1.0)], false))
        });
        let own = tags().map(|tag| fitted(tag, &[(tag, 1.0)], headline));
        Ok(own.chain(controls.map(|feature| fitted(feature, &[(feature, 1.0)], false))).chain(leads).collect())
    }
}
