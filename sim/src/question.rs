//! Declaring a question, with the Rust type of its answer.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Field, Form, Name, NumberForm, Prompt, Shape};

/// A type that a number question can be answered in.
pub trait Numeric: DeserializeOwned + Copy {
    /// The decimals asked for unless [`Question::decimals`] says otherwise.
    const DECIMALS: u32;

    /// The same number as a float.
    fn to_f64(self) -> f64;
}

macro_rules! numeric {
    ($decimals:literal: $($type:ty),+) => {$(
        impl Numeric for $type {
            const DECIMALS: u32 = $decimals;

            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )+};
}
numeric!(0: u8, u16, u32, u64, usize, i32, i64);
numeric!(2: f64);

/// A question without the type of its answer.
#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub name: Name,
    pub prompt: Prompt,
    pub shape: Shape,
    pub cues: Vec<(Name, Value)>,
}

/// A question whose answer is a `T`.
#[derive(Clone, Debug)]
#[must_use = "a question does nothing until it is given to `Episode::ask`"]
pub struct Question<T> {
    pub(crate) query: Query,
    answer: PhantomData<fn() -> T>,
}

impl<T> Question<T> {
    fn new(name: impl Into<Name>, form: Form, prompt: impl Into<Prompt>) -> Self {
        let query = Query { name: name.into(), prompt: prompt.into(), shape: form.into(), cues: Vec::new() };
        Self { query, answer: PhantomData }
    }

    fn change_number<U>(mut self, change: impl FnOnce(&mut NumberForm)) -> Question<U> {
        if let Form::Number(number) = &mut self.query.shape.form {
            change(number);
        }
        Question { query: self.query, answer: PhantomData }
    }

    /// Lets the seat reason in private for about `words` words before a number or a choice.
    pub fn after_reasoning(mut self, words: u32) -> Self {
        self.query.shape.reasoning = (words > 0).then_some(words);
        self
    }

    /// Asks for the probability of each option, or of each number from the least up, in place of a sample.
    pub fn probabilities(mut self) -> Question<Vec<f64>> {
        self.query.shape.probabilities = true;
        Question { query: self.query, answer: PhantomData }
    }

    /// Shows the prompt exactly as written, for wording that already says how to answer.
    pub fn verbatim(mut self) -> Self {
        self.query.shape.verbatim = true;
        self
    }

    /// Gives scripted brains a fact to act on. Models never see it.
    ///
    /// The stock scripts answer with the cue of their own name (`sustainable`, `greedy`, `reciprocator`), and with
    /// the cue `routine` where all of them would say the same.
    pub fn cue(mut self, name: impl Into<Name>, value: impl Into<Value>) -> Self {
        self.query.cues.push((name.into(), value.into()));
        self
    }
}

impl<N: Numeric> Question<N> {
    /// A number in `range`: whole for an integer type, and with two decimals for `f64`.
    pub fn number(name: impl Into<Name>, range: RangeInclusive<N>, prompt: impl Into<Prompt>) -> Self {
        Self::new(name, Form::Number(NumberForm::new(range)), prompt)
    }

    /// Reads a reply such as "half" or "20%" as that part of `whole`.
    pub fn part_of(self, whole: N) -> Self {
        self.change_number(|number| number.whole = Some(whole.to_f64()))
    }

    /// Also accepts "none".
    pub fn or_none(self) -> Question<Option<N>> {
        self.change_number(|number| number.or_none = true)
    }
}

impl Question<f64> {
    /// Asks for this many decimals.
    pub fn decimals(self, decimals: u32) -> Self {
        self.change_number(|number| number.decimals = decimals)
    }
}

impl Question<String> {
    /// One of `options`, answered with that option's text.
    pub fn choice(
        name: impl Into<Name>,
        options: impl IntoIterator<Item: Into<String>>,
        prompt: impl Into<Prompt>,
    ) -> Self {
        Self::new(name, Form::Choice(options.into_iter().map(Into::into).collect()), prompt)
    }

    /// Free text of about `words` words.
    pub fn text(name: impl Into<Name>, words: u32, prompt: impl Into<Prompt>) -> Self {
        Self::new(name, Form::Text { words }, prompt)
    }

    /// For a text that is a piece of writing and not speech: what stands under a label such as `Explanation:` is kept.
    pub fn unabridged(mut self) -> Self {
        self.query.shape.unabridged = true;
        self
    }
}

impl Question<Value> {
    /// A question whose shape is data. Its answer is as [`Shape`] and [`Form`] describe it.
    pub fn shaped(name: impl Into<Name>, shape: Shape, prompt: impl Into<Prompt>) -> Self {
        let query = Query { name: name.into(), prompt: prompt.into(), shape, cues: Vec::new() };
        Self { query, answer: PhantomData }
    }
}

impl<T: DeserializeOwned> Question<T> {
    /// Several answers in one reply, read into a struct whose fields have the same names.
    pub fn record(name: impl Into<Name>, fields: impl IntoIterator<Item = Field>, prompt: impl Into<Prompt>) -> Self {
        Self::new(name, Form::Record(fields.into_iter().collect()), prompt)
    }
}
