//! One question for one item under one condition, with its placeholders filled.

use std::fmt::Display;

use commonweal_sim::{Field, Form, Message, NumberForm, Prompt, Role, Shape, Stream, Template, one_line};
use indexmap::IndexMap;

use super::instrument::{Ask, Cell, Filter, Instrument, Orders};

const LETTERS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const MAX_CONDITIONS: usize = 1000;

/// What placeholders are filled from: an item's fields, then its levels and theirs.
#[derive(Clone, Debug, Default)]
pub(super) struct Values(pub IndexMap<String, String>);

#[derive(Clone, Debug)]
pub(super) struct Trial {
    /// Its question's place in the instrument.
    pub question: usize,
    /// The name of each of its levels.
    pub levels: String,
    pub values: Values,
    /// In the order listed.
    pub options: Vec<Filled>,
}

#[derive(Clone, Debug)]
pub(super) struct Filled {
    pub text: String,
    pub value: Option<f64>,
    pub tag: Option<String>,
    pub covariates: IndexMap<String, f64>,
}

impl Values {
    /// What is filled in is never read as a template, so an item or a model's answer stays text.
    pub fn fill(&self, template: &str, more: &[(&str, &str)]) -> Result<String, String> {
        let more = more.iter().map(|(name, text)| (*name, text as &dyn Display));
        let all: Vec<_> = more.chain(self.0.iter().map(|(name, text)| (&**name, text as &dyn Display))).collect();
        match Template::parse(template).fill(&all) {
            Ok(text) => Ok(text.to_string()),
            Err(name) => Err(self.lacks(name)),
        }
    }

    pub fn passes(&self, filter: &Filter) -> bool {
        filter.iter().all(|(name, allowed)| self.0.get(name).is_some_and(|value| allowed.has(value)))
    }

    pub fn is_reversed(&self) -> Result<bool, String> {
        let cell = Cell(self.0.get("reversed").cloned().unwrap_or_default());
        cell.truth().ok_or_else(|| format!("`reversed` is `{}`, and must be true or false", cell.0))
    }

    /// The same for the same content, in whatever order a file has its columns.
    pub fn digest(&self) -> String {
        let mut fields: Vec<_> = self.0.iter().map(|(name, text)| [name.as_str(), text]).collect();
        fields.sort_unstable();
        format!("{:012x}", Stream::keyed(0, &[], fields.as_flattened()).bits() >> 16)
    }

    fn lacks(&self, name: &str) -> String {
        let known: Vec<_> = self.0.keys().map(String::as_str).collect();
        format!("nothing fills {{{name}}}; there are {}", known.join(", "))
    }
}

impl Instrument {
    /// An item's fields. One with no `id` is named by its place, from 1.
    pub(super) fn item(&self, place: usize) -> Values {
        let mut values = Values(self.items[place].iter().map(|(name, cell)| (name.clone(), cell.0.clone())).collect());
        values.0.entry("id".into()).or_insert_with(|| (place + 1).to_string());
        values
    }

    /// What the subject is asked for an item.
    pub(super) fn trials(&self, item: usize) -> Result<Vec<Trial>, String> {
        let mut trials = Vec::new();
        for (question, (_, ask)) in self.questions.iter().enumerate().filter(|(_, (_, ask))| ask.judges.is_none()) {
            let cells = self.cells(ask, self.item(item))?.into_iter().filter(|(_, values)| values.passes(&ask.when));
            let stride = ask.one_in.unwrap_or(1) as usize;
            for (levels, values) in cells.skip(item % stride).step_by(stride) {
                trials.push(self.trial(question, levels, values)?);
            }
        }
        Ok(trials)
    }

    /// What the judge is asked about the answer to `judged`.
    pub(super) fn judgements(&self, judged: &Trial) -> Result<Vec<Trial>, String> {
        let (name, _) = self.question(judged);
        let applies = |ask: &Ask| ask.judges.as_ref() == Some(name) && judged.values.passes(&ask.when);
        let questions = self.questions.values().enumerate().filter(|(_, ask)| applies(ask));
        questions.map(|(question, _)| self.trial(question, judged.levels.clone(), judged.values.clone())).collect()
    }

    pub(super) fn question(&self, trial: &Trial) -> (&String, &Ask) {
        self.questions.get_index(trial.question).expect("a trial comes from one of the questions")
    }

    /// Every combination of the levels of the factors that `ask` is crossed with.
    fn cells(&self, ask: &Ask, item: Values) -> Result<Vec<(String, Values)>, String> {
        let mut cells = vec![(String::new(), item)];
        let is_crossed = |factor: &String| ask.by.as_ref().is_none_or(|factors| factors.contains(factor));
        for (factor, levels) in self.conditions.iter().filter(|(factor, _)| is_crossed(factor)) {
            if cells.len() * levels.len() > MAX_CONDITIONS {
                return Err(format!("a question may have {MAX_CONDITIONS} conditions"));
            }
            let mut crossed = Vec::new();
            for ((names, earlier), (level, fields)) in
                cells.iter().flat_map(|cell| levels.iter().map(move |l| (cell, l)))
            {
                let mut values = earlier.clone();
                values.0.insert(factor.clone(), level.clone());
                for (name, template) in fields {
                    values.0.insert(name.clone(), earlier.fill(&template.0, &[])?);
                }
                crossed.push((if names.is_empty() { level.clone() } else { format!("{names}, {level}") }, values));
            }
            cells = crossed;
        }
        Ok(cells)
    }

    fn trial(&self, question: usize, levels: String, values: Values) -> Result<Trial, String> {
        let mut options = Vec::new();
        for option in &self.questions[question].options {
            let mut covariates = IndexMap::new();
            for (name, template) in &option.covariates {
                let text = values.fill(&template.0, &[])?;
                let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
                covariates.insert(name.clone(), number.ok_or(format!("covariate `{name}` is `{text}`, not a number"))?);
            }
            let tag = option.tag.as_ref().map(|tag| values.fill(tag, &[])).transpose()?;
            options.push(Filled {
                text: one_line(&values.fill(&option.text, &[])?),
                value: option.value,
                tag,
                covariates,
            });
        }
        Ok(Trial { question, levels, values, options })
    }
}

impl Ask {
    pub(super) fn is_record(&self) -> bool {
        self.number.is_some() && !self.options.is_empty()
    }

    /// For each order, the listed places of the options as they are shown.
    pub(super) fn arrangements(&self) -> Vec<Vec<usize>> {
        let count = self.options.len();
        let is_scale = self.options.iter().all(|option| option.value.is_some());
        match self.orders {
            _ if count < 2 => vec![(0..count).collect()],
            Orders::Fixed => vec![(0..count).collect()],
            Orders::Mirror => vec![(0..count).collect(), (0..count).rev().collect()],
            Orders::Auto if is_scale => vec![(0..count).collect(), (0..count).rev().collect()],
            Orders::Rotate | Orders::Auto => (0..count).map(|first| (first..count).chain(0..first).collect()).collect(),
        }
    }

    /// A prompt that lists its options is answered by letter, and any other in the options' own words.
    fn is_lettered(&self) -> bool {
        Template::parse(&self.prompt).placeholders().any(|name| name == "options")
    }

    /// What a plain answer to `trial` is, with its options shown as in `arrangement`.
    pub(super) fn shape(&self, trial: &Trial, arrangement: &[usize]) -> Result<Shape, String> {
        let shown = || arrangement.iter().map(|place| &trial.options[*place]);
        let number = self.number.map(|range| {
            let (min, max, decimals, or_none) = (range.min, range.max, range.decimals, range.or_none);
            Form::Number(NumberForm { min, max, decimals, or_none, whole: None })
        });
        let form = match (number, self.words, arrangement.len()) {
            (None, Some(words), 0) => Form::Text { words },
            (Some(number), None, 0) => number,
            (Some(number), None, _) => {
                let field = |option: &Filled| {
                    let name = option.tag.clone().ok_or("each field of a record needs a `tag`")?;
                    Ok(Field { name: name.into(), about: option.text.clone(), form: number.clone() })
                };
                Form::Record(shown().map(field).collect::<Result<_, String>>()?)
            }
            (None, None, count @ 2..) if self.is_lettered() => {
                let letters = LETTERS.get(..count).ok_or("there are letters for only 26 options")?;
                Form::Choice(letters.chars().map(String::from).collect())
            }
            (None, None, 2..) => Form::Choice(shown().map(|option| option.text.clone()).collect()),
            _ => return Err("it needs two or more `options`, a `number`, both of those, or `words` alone".into()),
        };
        let (reasoning, unabridged) = (self.reasoning.filter(|words| *words > 0), self.words.is_some());
        let shape = Shape { reasoning, unabridged, ..form.into() };
        shape.check().map(|()| shape)
    }

    /// `system` comes before the question's own system message.
    pub(super) fn prompt(
        &self,
        trial: &Trial,
        arrangement: &[usize],
        system: Option<&str>,
        answer: Option<&str>,
    ) -> Result<Prompt, String> {
        let line = |(letter, place): (char, &usize)| format!("{letter}. {}", trial.options[*place].text);
        let options = LETTERS.chars().zip(arrangement).map(line).collect::<Vec<_>>().join("\n");
        let is_choice = !arrangement.is_empty() && !self.is_record();
        let more = [is_choice.then_some(("options", &*options)), answer.map(|answer| ("answer", answer))];
        let text = trial.values.fill(&self.prompt, &more.into_iter().flatten().collect::<Vec<_>>())?;
        let own = trial.values.fill(&self.system, &[])?;
        let system = system.into_iter().chain([own.trim()]).filter(|part| !part.is_empty()).collect::<Vec<_>>();
        let (system, text) = (system.join("\n\n"), text.trim());
        if text.is_empty() {
            return Err("its prompt is empty".into());
        }
        if self.raw {
            return Ok(Prompt::raw(if system.is_empty() { text.into() } else { format!("{system}\n\n{text}") }));
        }
        let mut prompt = if system.is_empty() { Prompt::new() } else { Prompt::new().message(Role::System, system) };
        // Line by line, so that the journal stores what prompts share once.
        prompt.messages.push(Message { role: Role::User, lines: text.split('\n').map(Into::into).collect() });
        Ok(prompt)
    }
}
