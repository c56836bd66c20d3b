//! The world of commonweal. A [`Scenario`] asks [`Question`]s of the seats of an [`Episode`], a [`Brain`] answers
//! them, and the [`driver`] keeps every askable question in flight and writes all of it to the [`journal`].

mod brain;
pub mod driver;
mod episode;
mod form;
mod instruction;
pub mod journal;
mod next;
mod outline;
mod prompt;
mod question;
mod scenario;
pub mod scoring;
mod seat;
mod stream;
mod text;
mod thinking;
mod wording;

pub use brain::{Brain, Failure, Reply, Request, Responder, Response, Usage};
pub use episode::{Episode, EpisodeId};
pub use form::{Field, Form, NumberForm, Shape, as_written};
pub use next::{Asked, Await, IfUsable, Next};
pub use outline::{Metric, MetricKind, Outline};
pub use prompt::{Message, Prompt, Role};
pub use question::{Numeric, Question};
pub use scenario::{Game, Scenario};
pub use seat::{Memory, Plan, Seat, SeatOf, Seats, Speaker, Utterance};
pub use serde_json::Value;
pub use stream::Stream;
pub use text::{Text, one_line, shorten};
pub use thinking::{with_thinking, without_thinking};
pub use wording::{Template, Wording};

/// The name of a question, series, metric or cue: usually a literal.
pub type Name = std::borrow::Cow<'static, str>;
