//! What a seat is shown.

use serde::{Deserialize, Serialize};

use crate::Text;

/// Who a chat message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Standing instructions.
    System,
    /// The experimenter.
    User,
    /// The model's own earlier turn.
    Assistant,
    /// Text for the model to continue, with no chat template and no answer instruction.
    Raw,
}

impl Role {
    /// The name that chat templates and APIs use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Raw => "raw",
        }
    }
}

/// One message. Its lines are joined only when a model or a reader needs them.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// Its parts, to be joined by line breaks.
    pub lines: Vec<Text>,
}

impl Message {
    /// The whole message.
    pub fn content(&self) -> String {
        self.lines.iter().map(|line| &**line).collect::<Vec<_>>().join("\n")
    }
}

/// Chat messages or raw text. A string converts to a prompt of one user message.
///
/// Put what is stable first: local models and servers reuse the work done on a shared beginning.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prompt {
    /// The messages, in order.
    pub messages: Vec<Message>,
}

impl Prompt {
    /// An empty prompt.
    pub fn new() -> Self {
        Self::default()
    }

    /// Text for a base model to continue. End it where the answer should start.
    pub fn raw(text: impl Into<Text>) -> Self {
        Self::new().message(Role::Raw, text)
    }

    /// Adds a message.
    pub fn message(mut self, role: Role, text: impl Into<Text>) -> Self {
        self.messages.push(Message { role, lines: vec![text.into()] });
        self
    }

    /// Adds a line to the last message, or starts a user message.
    pub fn line(self, text: impl Into<Text>) -> Self {
        self.lines([text])
    }

    /// Adds lines to the last message, or starts a user message.
    pub fn lines(mut self, lines: impl IntoIterator<Item: Into<Text>>) -> Self {
        let lines = lines.into_iter().map(Into::into);
        match self.messages.last_mut() {
            Some(last) => last.lines.extend(lines),
            None => {
                // More lines nearly always follow.
                let mut all = Vec::with_capacity(lines.size_hint().0 + 4);
                all.extend(lines);
                self.messages = vec![Message { role: Role::User, lines: all }];
            }
        }
        self
    }

    /// Whether this is text to continue and not a chat.
    pub fn is_raw(&self) -> bool {
        self.messages.iter().any(|message| message.role == Role::Raw)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        match self.messages.as_slice() {
            [only] if only.role == Role::Raw => Ok(()),
            _ if self.is_raw() => Err("a raw prompt cannot hold other messages".into()),
            [.., last] if last.role == Role::User => Ok(()),
            _ => Err("a prompt must end with a user message".into()),
        }
    }
}

impl<T: Into<Text>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self::new().line(text)
    }
}
