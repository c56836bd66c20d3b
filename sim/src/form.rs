//! What counts as an answer. One declaration gives the instruction, the decoding constraint, the reader and the check.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Name, Numeric};

/// The most answers that a question may ask probabilities for, and that a choice may offer.
const MAX_OPTIONS: usize = 1001;
const MAX_DECIMALS: u32 = 6;
const MAX_WORDS: u32 = 10_000;
/// Beyond this, an `f64` skips steps of a range.
const MAX_STEP: f64 = 1e15;

/// The four kinds of answer.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// A bounded number. Its value is a JSON number, or null for "none".
    Number(NumberForm),
    /// One of these texts. Its value is that text.
    Choice(Vec<String>),
    /// Free text. Its value is the text.
    Text {
        /// The length asked for. A longer reply is still valid.
        words: u32,
    },
    /// Several labelled answers in one reply. Its value is a JSON object.
    Record(Vec<Field>),
}

/// The bounds of a number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NumberForm {
    /// The least valid answer.
    pub min: f64,
    /// The greatest valid answer.
    pub max: f64,
    /// With 0, only whole numbers are valid. Otherwise the precision that is asked for and that local models write.
    pub decimals: u32,
    /// Whether "none" is an answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub or_none: bool,
    /// What "half" or "20%" is a part of. Without it such replies are asked again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<f64>,
}

impl Hash for NumberForm {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Adding zero turns -0 into 0, which it equals.
        [self.min, self.max, self.whole.unwrap_or(0.0)].map(|bound| (bound + 0.0).to_bits()).hash(state);
    }
}

impl NumberForm {
    pub(crate) fn new<N: Numeric>(range: RangeInclusive<N>) -> Self {
        let (min, max) = range.into_inner();
        Self { min: min.to_f64(), max: max.to_f64(), decimals: N::DECIMALS, or_none: false, whole: None }
    }

    fn scale(&self) -> f64 {
        10f64.powi(self.decimals as i32)
    }

    /// The valid answers, in units of the last decimal place.
    pub fn steps(&self) -> RangeInclusive<i64> {
        let scale = self.scale();
        // Rounding first keeps 0.07 x 100 = 7.000000000000001 from losing its step.
        let (low, high) = ((self.min * scale).round(), (self.max * scale).round());
        let low = low as i64 + i64::from(low / scale < self.min);
        low..=high as i64 - i64::from(high / scale > self.max)
    }

    /// One of [`Self::steps`], written with all its decimals.
    pub fn write_step(&self, step: i64) -> String {
        format!("{:.*}", self.decimals as usize, step as f64 / self.scale())
    }

    fn check(&self) -> Result<(), String> {
        let Self { min, max, decimals, .. } = self;
        if *decimals > MAX_DECIMALS {
            return Err(format!("{decimals} decimals is more than the limit of {MAX_DECIMALS}"));
        }
        if ![min, max].iter().all(|bound| (*bound * self.scale()).abs() <= MAX_STEP) {
            return Err(format!("the range {min} to {max} needs more than 15 digits"));
        }
        if self.whole.is_some_and(|whole| !whole.is_finite()) {
            return Err("its whole is not a finite number".into());
        }
        if self.steps().is_empty() {
            return Err(format!("the range {min} to {max} holds no answer"));
        }
        Ok(())
    }

    fn admit(&self, value: Value) -> Result<Value, String> {
        if value.is_null() && self.or_none {
            return Ok(value);
        }
        let number = value.as_f64().ok_or_else(|| format!("{} is not a number", as_written(&value)))?;
        if !(self.min..=self.max).contains(&number) {
            return Err(format!("{number} is outside the range {} to {}", self.min, self.max));
        }
        match self.decimals {
            0 if number.fract() != 0.0 => Err(format!("{number} is not a whole number")),
            0 => Ok((number as i64).into()),
            _ => Ok(number.into()),
        }
    }
}

/// One labelled part of a record.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct Field {
    /// The label in the reply, and the name of the Rust field.
    pub name: Name,
    /// What the instruction says to put there.
    pub about: String,
    /// A number, a choice or text.
    pub form: Form,
}

impl Field {
    /// A bounded number.
    pub fn number<N: Numeric>(name: impl Into<Name>, range: RangeInclusive<N>, about: &str) -> Self {
        Self { name: name.into(), about: about.into(), form: Form::Number(NumberForm::new(range)) }
    }

    /// A bounded number or "none", read into an `Option`.
    pub fn number_or_none<N: Numeric>(name: impl Into<Name>, range: RangeInclusive<N>, about: &str) -> Self {
        let form = Form::Number(NumberForm { or_none: true, ..NumberForm::new(range) });
        Self { name: name.into(), about: about.into(), form }
    }

    /// One of `options`.
    pub fn choice(name: impl Into<Name>, options: impl IntoIterator<Item: Into<String>>, about: &str) -> Self {
        let form = Form::Choice(options.into_iter().map(Into::into).collect());
        Self { name: name.into(), about: about.into(), form }
    }

    /// Free text of about `words` words.
    pub fn text(name: impl Into<Name>, words: u32, about: &str) -> Self {
        Self { name: name.into(), about: about.into(), form: Form::Text { words } }
    }
}

impl Form {
    /// Every valid answer as it is written, for a choice or a number with at most 1,001 values.
    pub fn options(&self) -> Option<Vec<String>> {
        match self {
            Self::Choice(options) => Some(options.clone()),
            Self::Number(number) => {
                let steps = number.steps();
                (steps.end() - steps.start() < MAX_OPTIONS as i64).then(|| {
                    steps.map(|step| number.write_step(step)).chain(number.or_none.then(|| "none".into())).collect()
                })
            }
            Self::Text { .. } | Self::Record(_) => None,
        }
    }

    /// Whether the declaration itself makes sense.
    fn check(&self) -> Result<(), String> {
        match self {
            Self::Number(number) => number.check(),
            Self::Choice(options) => check_labels("option", options.iter().map(String::as_str)),
            Self::Text { words } => check_words(*words),
            Self::Record(fields) => {
                check_labels("field", fields.iter().map(|field| &*field.name))?;
                fields.iter().try_for_each(|field| match &field.form {
                    Self::Record(_) => Err("a record cannot hold a record".into()),
                    form => form.check().map_err(|cause| format!("field `{}`: {cause}", field.name)),
                })
            }
        }
    }

    /// `value` in its canonical spelling, or why it is no answer. Nothing is ever clamped or rounded.
    pub fn admit(&self, value: Value) -> Result<Value, String> {
        match (self, value) {
            (Self::Number(number), value) => number.admit(value),
            (Self::Choice(options), Value::String(text)) if options.contains(&text) => Ok(text.into()),
            (Self::Choice(options), other) => {
                Err(format!("{} is not one of: {}", as_written(&other), options.join(", ")))
            }
            (Self::Text { .. }, Value::String(text)) if !text.trim().is_empty() => Ok(text.into()),
            (Self::Text { .. }, _) => Err("there is no text".into()),
            (Self::Record(fields), Value::Object(mut given)) => fields
                .iter()
                .map(|Field { name, form, .. }| {
                    let value = given.remove(&**name).ok_or_else(|| format!("\"{name}\" is missing"))?;
                    Ok((name.to_string(), form.admit(value).map_err(|cause| format!("for \"{name}\", {cause}"))?))
                })
                .collect(),
            (Self::Record(_), _) => Err("the labelled lines are missing".into()),
        }
    }
}

fn check_words(words: u32) -> Result<(), String> {
    if (1..=MAX_WORDS).contains(&words) { Ok(()) } else { Err(format!("{words} words is outside 1 to {MAX_WORDS}")) }
}

fn check_labels<'a>(kind: &str, labels: impl ExactSizeIterator<Item = &'a str>) -> Result<(), String> {
    if !(1..=MAX_OPTIONS).contains(&labels.len()) {
        return Err(format!("it has {} {kind}s, and needs 1 to {MAX_OPTIONS}", labels.len()));
    }
    let mut seen = foldhash::HashSet::with_capacity_and_hasher(labels.len(), Default::default());
    for label in labels {
        if label.is_empty() || label.trim() != label || label.contains('\n') {
            return Err(format!("the {kind} {label:?} must be one line, not empty, with no space around it"));
        }
        // Models do not keep to letter case, so two labels must differ by more.
        if !seen.insert(label.to_lowercase()) {
            return Err(format!("the {kind} {label:?} appears twice"));
        }
    }
    Ok(())
}

/// The form of an answer and the way it is to be given.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct Shape {
    /// What counts as an answer.
    pub form: Form,
    /// Words of private reasoning that come first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<u32>,
    /// Whether the value is an array with the probability of each of [`Form::options`], in place of a sample.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub probabilities: bool,
    /// Whether a brain that cannot give `probabilities` may give one plain answer instead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub or_sample: bool,
    /// Whether the prompt says how to answer in its own words, and so is shown with no instruction added.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verbatim: bool,
    /// Whether a text keeps what stands under a label such as `Explanation:`, which in speech is a private note.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unabridged: bool,
}

// Only checked shapes are compared, and their numbers are finite.
impl Eq for Shape {}

impl From<Form> for Shape {
    fn from(form: Form) -> Self {
        Self { form, reasoning: None, probabilities: false, or_sample: false, verbatim: false, unabridged: false }
    }
}

impl Shape {
    /// Whether a question of this shape can be asked and answered.
    pub fn check(&self) -> Result<(), String> {
        self.form.check()?;
        self.reasoning.map_or(Ok(()), check_words)?;
        if self.reasoning.is_some() && matches!(self.form, Form::Text { .. } | Form::Record(_)) {
            return Err("only a number or a choice can follow reasoning; give a record a text field for it".into());
        }
        if self.probabilities && self.form.options().is_none() {
            return Err(format!("probabilities need a choice, or a number with at most {MAX_OPTIONS} values"));
        }
        Ok(())
    }

    pub(crate) fn admit(&self, value: Value) -> Result<Value, String> {
        if !self.probabilities || self.or_sample && !value.is_array() {
            return self.form.admit(value);
        }
        let count = self.form.options().map_or(0, |options| options.len());
        match Vec::<f64>::deserialize(&value) {
            Ok(shares)
                if shares.len() == count
                    && shares.iter().all(|share| *share >= 0.0)
                    && (shares.iter().sum::<f64>() - 1.0).abs() < 1e-6 =>
            {
                Ok(value)
            }
            _ => Err(format!("it is not {count} probabilities that sum to 1")),
        }
    }
}

/// A value as a person would write it: text without quotes, and null as "none".
pub fn as_written(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "none".into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_are_refused_and_never_repaired() {
        let form = Form::Number(NumberForm::new(0..=100u32));
        assert_eq!(form.admit(json!(12.0)), Ok(json!(12)));
        assert_eq!(form.admit(json!(2024)), Err("2024 is outside the range 0 to 100".into()));
        assert_eq!(form.admit(json!(-1)), Err("-1 is outside the range 0 to 100".into()));
        assert_eq!(form.admit(json!(7.5)), Err("7.5 is not a whole number".into()));
        assert_eq!(form.admit(Value::Null), Err("none is not a number".into()));
    }

    #[test]
    fn every_listed_decimal_is_valid_and_no_end_is_lost() {
        for low in -100..100 {
            let form = Form::Number(NumberForm::new(f64::from(low) / 100.0..=f64::from(low + 29) / 100.0));
            let options = form.options().unwrap();
            assert_eq!(options.len(), 30);
            assert!(options.iter().all(|text| form.admit(text.parse::<f64>().unwrap().into()).is_ok()));
        }
        assert_eq!(Form::Number(NumberForm::new(0.004..=0.026)).options().unwrap(), ["0.01", "0.02"]);
    }

    #[test]
    fn a_record_needs_every_field_even_one_that_may_be_none() {
        let form = Form::Record(vec![Field::text("note", 9, ""), Field::number_or_none("limit", 0..=9u32, "")]);
        assert_eq!(form.admit(json!({"limit": null, "note": "x"})), Ok(json!({"note": "x", "limit": null})));
        assert_eq!(form.admit(json!({"note": "x"})), Err("\"limit\" is missing".into()));
    }

    #[test]
    fn declarations_that_cannot_be_answered_are_refused() {
        assert!(Form::Number(NumberForm::new(0.0..=f64::INFINITY)).check().is_err());
        assert!(Form::Number(NumberForm::new(f64::NAN..=1.0)).check().is_err());
        assert!(Form::Number(NumberForm::new(0.001..=0.002)).check().is_err());
        assert!(Form::Choice(vec!["Yes".into(), "yes".into()]).check().is_err());
        assert!(Form::Choice(Vec::new()).check().is_err());
    }
}
