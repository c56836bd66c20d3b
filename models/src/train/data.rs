//! From a file of documents and chats to sequences of tokens.

use std::ops::Range;
use std::path::Path;

use commonweal_input::records::{self, Record};
use rayon::prelude::*;
use serde::Deserialize;

use crate::checkpoint::Json;
use crate::error::{Error, Result};
use crate::text::Kind;
use crate::{Checkpoint, Message, Prompt};

/// The size of a file of training data.
pub const MAX_DATA_MEGABYTES: u64 = 2048;

/// Tokens that are read together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sequence {
    pub tokens: Vec<u32>,
    /// The places of the tokens that are to be predicted, which the first never is.
    pub targets: Vec<Range<usize>>,
}

impl Sequence {
    pub fn whole(tokens: Vec<u32>) -> Self {
        Self { targets: std::iter::once(1..tokens.len()).collect(), tokens }
    }

    pub fn predicting_rows(&self) -> impl Iterator<Item = usize> {
        self.targets.iter().flat_map(|targets| targets.start - 1..targets.end - 1)
    }
}

#[derive(Deserialize)]
struct Turn {
    role: String,
    content: String,
}

enum Encoded {
    Document(Vec<u32>),
    Chat(Vec<Sequence>),
}

/// Documents, each with an end token, are joined in the file's order and cut into sequences of `length`.
/// A chat is never cut or joined, and only its replies are targets.
pub fn read(path: &Path, checkpoint: &Checkpoint, length: usize) -> Result<Vec<Sequence>> {
    let refuse = |cause: &dyn std::fmt::Display| Error::file(path, cause);
    let records = records::read_within(MAX_DATA_MEGABYTES, path, &["text"]).map_err(|cause| refuse(&cause))?;
    let encoder = Encoder::new(checkpoint, length)?;
    let encode =
        |record: Record| encoder.record(&record).map_err(|cause| refuse(&format!("{}: {cause}", record.place)));

    let (mut sequences, mut stream) = (Vec::new(), Vec::new());
    for encoded in records.into_par_iter().map(encode).collect::<Vec<_>>() {
        match encoded? {
            Encoded::Document(tokens) => stream.extend(tokens),
            Encoded::Chat(chat) => sequences.extend(chat),
        }
    }
    sequences
        .extend(stream.chunks(length).filter(|tokens| tokens.len() > 1).map(|tokens| Sequence::whole(tokens.to_vec())));
    if sequences.is_empty() { Err(refuse(&"there is nothing to learn from")) } else { Ok(sequences) }
}

struct Encoder<'a> {
    checkpoint: &'a Checkpoint,
    length: usize,
    end_of_document: u32,
    end_of_reply: Vec<u32>,
}

impl<'a> Encoder<'a> {
    fn new(checkpoint: &'a Checkpoint, length: usize) -> Result<Self> {
        let kinds = &checkpoint.tokenizer.vocabulary.kinds;
        let is_end = |token: &u32| kinds.get(*token as usize) == Some(&Kind::EndOfTurn);
        let config = Json::read(&checkpoint.folder().join("config.json"))?;
        let end = config.one_or_many("eos_token_id")?.into_iter().chain(0..kinds.len() as u32).find(is_end);
        let end_of_document = end.ok_or_else(|| config.error("the model has no end-of-text token"))?;

        // What the template writes after a reply, up to the token at which the engine stops.
        const MARK: &str = "<the reply>";
        let turns = [("user", "?"), ("assistant", MARK), ("user", "?")]
            .map(|(role, content)| Message { role: role.into(), content: content.into() });
        let closing = || {
            let rendered = checkpoint.template.as_ref()?.render(&turns, Some(false)).ok()?.text;
            let mut tokens = checkpoint.tokenizer.encode_chat(rendered.split_once(MARK)?.1).ok()?;
            tokens.truncate(tokens.iter().take(3).position(is_end)? + 1);
            Some(tokens)
        };
        Ok(Self { checkpoint, length, end_of_document, end_of_reply: closing().unwrap_or(vec![end_of_document]) })
    }

    fn record(&self, record: &Record) -> std::result::Result<Encoded, String> {
        match (record.get(&["text"]), record.list("messages")) {
            (Some(text), None) => {
                let tokens = self.checkpoint.tokenizer.encode_raw(text).map_err(|error| error.to_string())?;
                Ok(Encoded::Document(tokens.into_iter().chain([self.end_of_document]).collect()))
            }
            (None, Some(turns)) => {
                let turns = turns.iter().map(Turn::deserialize).collect::<std::result::Result<_, _>>();
                self.chat(turns.map_err(|error| format!("in \"messages\": {error}"))?).map(Encoded::Chat)
            }
            _ => Err("it needs either a \"text\" that is not empty, or \"messages\"".into()),
        }
    }

    /// Each reply follows exactly the prompt that the engine would make of the messages before it.
    fn chat(&self, turns: Vec<Turn>) -> std::result::Result<Vec<Sequence>, String> {
        let messages: Vec<_> =
            turns.into_iter().map(|turn| Message { role: turn.role.to_lowercase(), content: turn.content }).collect();
        if let Some(other) = messages.iter().find(|message| !["system", "user", "assistant"].contains(&&*message.role))
        {
            return Err(format!("the role `{}` is not system, user or assistant", other.role));
        }
        let mut sequences: Vec<Sequence> = Vec::new();
        for (place, reply) in messages.iter().enumerate().filter(|(_, message)| message.role == "assistant") {
            if place == 0 || reply.content.trim().is_empty() {
                return Err(format!("message {} is a reply to nothing, or is empty", place + 1));
            }
            let prompt = self.checkpoint.encode_prompt(Prompt::Chat(messages[..place].to_vec()), Some(false));
            let (prompt, _) = prompt.map_err(|error| error.to_string())?;
            let words =
                self.checkpoint.tokenizer.encode_continuation(&reply.content).map_err(|error| error.to_string())?;
            let tokens = [&prompt[..], &words, &self.end_of_reply].concat();
            if tokens.len() > self.length {
                return Err(format!(
                    "the chat has {} tokens, and a sequence's length is {}; chats are never cut",
                    tokens.len(),
                    self.length
                ));
            }
            // A template may rewrite earlier turns, and then they cannot share a sequence with this one.
            let mut targets =
                sequences.pop_if(|earlier| prompt.starts_with(&earlier.tokens)).unwrap_or_default().targets;
            targets.push(prompt.len()..tokens.len());
            sequences.push(Sequence { tokens, targets });
        }
        if sequences.is_empty() { Err("the chat has no message from the assistant".into()) } else { Ok(sequences) }
    }
}
