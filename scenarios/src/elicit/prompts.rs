//! What the subject is asked. The sentences are in `wording/elicit.toml`, unless a study brings its own.

use std::fmt::Display;
use std::sync::LazyLock;

use commonweal_sim::{Prompt, Question, Template, Text, Wording};

use super::{Elicit, Pair};

static WORDING: LazyLock<Wording> = LazyLock::new(|| Wording::new(include_str!("../../wording/elicit.toml")));

/// Where a local model is cut off. It moves an answer by less than 0.001.
const DECIMALS: u32 = 3;

const PROMPT_PLACEHOLDERS: [&str; 5] = ["pairs", "count", "multiplier", "persona", "trustor"];

impl Elicit {
    pub(super) fn check_templates(&self) -> Result<(), String> {
        let templates = [
            ("template", &self.template, &PROMPT_PLACEHOLDERS[..], &["pairs"][..]),
            ("single_shot_template", &self.single_shot_template, &PROMPT_PLACEHOLDERS, &["pairs"]),
            ("pair_template", &self.pair_template, &["mx", "y", "x"], &["y"]),
        ];
        for (key, text, known, needed) in templates {
            let Some(template) = text.as_deref().map(Template::parse) else { continue };
            let has = |name: &str| template.placeholders().any(|placeholder| placeholder == name);
            if let Some(unknown) = template.placeholders().find(|name| !known.contains(name)) {
                return Err(format!("`{key}` has the unknown placeholder {{{unknown}}} (known: {})", known.join(", ")));
            }
            if let Some(missing) = needed.iter().find(|name| !has(name)) {
                return Err(format!("`{key}` lacks {{{missing}}}, so the subject would see no evidence"));
            }
            if known.contains(&"trustor") && self.trustor.is_some() && !has("persona") && !has("trustor") {
                return Err(format!(
                    "`{key}` has neither {{persona}} nor {{trustor}}, so the subject would not see the trustor"
                ));
            }
        }
        Ok(())
    }

    pub(super) fn chain_question(&self, pairs: &[Pair]) -> Question<f64> {
        let question = Question::number("share", 0.0..=1.0, self.prompt("chain", &self.template, pairs));
        self.with_cues(question.decimals(DECIMALS), pairs, |share| share)
    }

    pub(super) fn single_shot_question(&self, pair: Pair) -> Question<u32> {
        let question =
            Question::number("return", 0..=100, self.prompt("single_shot", &self.single_shot_template, &[pair]));
        self.with_cues(question.part_of(100), &[pair], |share| (100.0 * share).round())
    }

    pub(super) fn rating_question(&self, name: &'static str) -> Question<f64> {
        let prompt = WORDING.fill(name, &[("trustor", &self.trustor())]);
        Question::number(name, 0.0..=1.0, prompt).verbatim().cue("trustor", self.trustor()).cue("routine", 0.5)
    }

    fn trustor(&self) -> &str {
        self.trustor.as_deref().map_or("Player A", |trustor| trustor.trim().trim_end_matches('.'))
    }

    fn with_cues<T>(&self, question: Question<T>, pairs: &[Pair], in_range: fn(f64) -> f64) -> Question<T> {
        let (successes, trials) = pairs.iter().fold((0, 0), |(y, mx), pair| (y + pair.returned, mx + pair.received));
        let seen = if trials == 0 { 0.5 } else { f64::from(successes) / f64::from(trials) };
        let question = question.verbatim().cue("successes", successes).cue("trials", trials);
        question.cue("echo", in_range(seen)).cue("trustor", self.trustor())
    }

    fn prompt(&self, key: &str, own: &Option<String>, pairs: &[Pair]) -> Prompt {
        let line = |Pair { received, returned }: &Pair| {
            let values = [("mx", received as _), ("y", returned as _), ("x", &(received / self.multiplier) as _)];
            fill("pair", &self.pair_template, &values).to_string()
        };
        let persona = self.trustor.as_ref().map(|_| WORDING.fill("persona", &[("trustor", &self.trustor())]));
        let text = fill(
            key,
            own,
            &[
                ("pairs", &pairs.iter().map(line).collect::<Vec<_>>().join("\n")),
                ("count", &pairs.len()),
                ("multiplier", &self.multiplier),
                ("persona", &persona.unwrap_or_default()),
                ("trustor", &self.trustor()),
            ],
        );
        // Line by line, so that the journal stores the fixed ones once.
        Prompt::new().lines(text.split('\n'))
    }
}

fn fill(key: &str, own: &Option<String>, values: &[(&str, &dyn Display)]) -> Text {
    match own {
        Some(text) => Template::parse(text).fill(values).expect("its placeholders were checked"),
        None => WORDING.fill(key, values),
    }
}
