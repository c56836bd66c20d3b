//! How a step says what to wait for and where to go on.

use std::any::Any;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use crate::scenario::rules_of;
use crate::{Episode, Name, Scenario};

pub(crate) type Step = Box<dyn FnOnce(&dyn Any, &mut Episode) -> Flow + Send + Sync>;

pub(crate) enum Flow {
    Then(Step),
    /// A step that is taken even when a question has used up its attempts.
    Anyway(Step),
    Done,
}

/// What a step of scenario `S` returns: [`Await::then`] to go on when the answers are in, or [`Next::done`].
#[must_use = "return this from the step"]
pub struct Next<S> {
    pub(crate) flow: Flow,
    scenario: PhantomData<fn(&S)>,
}

impl<S> Next<S> {
    /// Ends the episode.
    pub fn done() -> Self {
        Self { flow: Flow::Done, scenario: PhantomData }
    }
}

/// The ticket for an answer of type `T`.
#[derive(Debug)]
#[must_use = "call `then` to use the answer"]
pub struct Asked<T> {
    pub(crate) position: u32,
    pub(crate) name: Name,
    pub(crate) answer: PhantomData<fn() -> T>,
}

impl<T> Asked<T> {
    /// Lets the episode go on without this answer, for questions that do not depend on one another. If the answer is
    /// missing, the episode still counts as invalid.
    pub fn if_usable(self) -> IfUsable<T> {
        IfUsable(self)
    }
}

/// The ticket for an answer that is `None` if its question used up its attempts.
#[derive(Debug)]
#[must_use = "call `then` to use the answer"]
pub struct IfUsable<T>(Asked<T>);

/// One ticket, or a `Vec`, `Option` or pair of them. Questions asked in one step are in flight together.
pub trait Await: Sized + Send + Sync + 'static {
    /// The answers, in the same arrangement.
    type Answer;

    #[doc(hidden)]
    const MAY_BE_MISSING: bool = false;

    #[doc(hidden)]
    fn redeem(self, game: &mut Episode) -> Option<Self::Answer>;

    /// Goes on with `step` when every question asked so far has a valid answer.
    /// If one never gets it, `step` is never called: a failure cannot reach the scenario as a value.
    /// The exception is a step whose tickets are all [`if_usable`](Asked::if_usable).
    fn then<S: Scenario>(
        self,
        step: impl FnOnce(&S, &mut Episode, Self::Answer) -> Next<S> + Send + Sync + 'static,
    ) -> Next<S> {
        let step: Step = Box::new(|rules, game| match self.redeem(game) {
            Some(answer) => step(rules_of(rules), game, answer).flow,
            None => Flow::Done,
        });
        Next { flow: if Self::MAY_BE_MISSING { Flow::Anyway(step) } else { Flow::Then(step) }, scenario: PhantomData }
    }
}

impl<T: DeserializeOwned + 'static> Await for Asked<T> {
    type Answer = T;

    fn redeem(self, game: &mut Episode) -> Option<T> {
        let answer = match game.state.answers.remove(&self.position) {
            Some(value) => serde_json::from_value(value).map_err(|error| error.to_string()),
            None => Err("its ticket is from another episode".into()),
        };
        answer.map_err(|cause| game.fault(format!("the answer to `{}` does not fit its type: {cause}", self.name))).ok()
    }
}

impl<T: DeserializeOwned + 'static> Await for IfUsable<T> {
    type Answer = Option<T>;
    const MAY_BE_MISSING: bool = true;

    fn redeem(self, game: &mut Episode) -> Option<Option<T>> {
        game.state.answers.contains_key(&self.0.position).then_some(self.0).redeem(game)
    }
}

impl<A: Await> Await for Vec<A> {
    type Answer = Vec<A::Answer>;
    const MAY_BE_MISSING: bool = A::MAY_BE_MISSING;

    fn redeem(self, game: &mut Episode) -> Option<Self::Answer> {
        self.into_iter().map(|ticket| ticket.redeem(game)).collect()
    }
}

impl<A: Await> Await for Option<A> {
    type Answer = Option<A::Answer>;
    const MAY_BE_MISSING: bool = A::MAY_BE_MISSING;

    fn redeem(self, game: &mut Episode) -> Option<Self::Answer> {
        self.map_or(Some(None), |ticket| ticket.redeem(game).map(Some))
    }
}

impl<A: Await, B: Await> Await for (A, B) {
    type Answer = (A::Answer, B::Answer);
    const MAY_BE_MISSING: bool = A::MAY_BE_MISSING && B::MAY_BE_MISSING;

    fn redeem(self, game: &mut Episode) -> Option<Self::Answer> {
        Some((self.0.redeem(game)?, self.1.redeem(game)?))
    }
}
