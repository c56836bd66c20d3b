//! The model's own tokenizer, for whole prompts and for text that continues one.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;
use serde_json::Value;
use tokenizers::{
    AddedToken, AddedVocabulary, Model, NormalizerWrapper, OffsetReferential, OffsetType, PreTokenizer,
    PreTokenizerWrapper,
};

use super::named_token;
use super::vocabulary::{Spelling, Vocabulary};
use crate::checkpoint::Json;
use crate::error::{Error, Result};

/// A noncharacter. It breaks up the name of a special token in a message while the template is rendered.
const SHIELD: char = '\u{fdd0}';

pub struct Tokenizer {
    pub vocabulary: Vocabulary,
    whole: tokenizers::Tokenizer,
    continuation: Continuation,
    /// Matches the name of any special token.
    special: Option<Regex>,
}

/// The tokenizer's first stages, changed to add no leading space and to read special tokens as text.
struct Continuation {
    added: AddedVocabulary,
    normalizer: Option<NormalizerWrapper>,
    pre_tokenizer: Option<PreTokenizerWrapper>,
}

impl Tokenizer {
    /// `ends` are the end-of-turn tokens that the model's configs name, and `size` its number of logits.
    pub fn load(path: &Path, config: &Json, ends: Vec<u32>, size: usize) -> Result<Self> {
        Self::read(path, config, ends, size).map_err(|e| Error::file(path, e))
    }

    fn read(path: &Path, config: &Json, mut ends: Vec<u32>, size: usize) -> tokenizers::Result<Self> {
        let mut whole = tokenizers::Tokenizer::from_file(path)?;
        whole.with_padding(None).with_truncation(None)?;
        add_listed_tokens(&mut whole, config)?;
        if let Some(id) = whole.get_vocab(true).into_values().max().filter(|&id| id as usize >= size) {
            return Err(format!("it has token {id}, but the model has only {size} embeddings").into());
        }
        ends.extend(named_token(config, "eos_token").and_then(|name| whole.token_to_id(name)));

        let decoder = serde_json::to_string(&whole.get_decoder())?;
        let spelling = if decoder.contains("\"ByteLevel\"") {
            Spelling::ByteLevel
        } else if decoder.contains('▁') {
            Spelling::SentencePiece
        } else {
            return Err(format!("`decoder` = {decoder} is not implemented; byte-level and SentencePiece are").into());
        };

        let mut added = whole.get_added_vocabulary().clone();
        added.set_encode_special_tokens(true);
        let tokens = added.get_added_tokens_decoder().values();
        let mut names: Vec<&str> = tokens.filter(|token| token.special).map(|token| &*token.content).collect();
        // Of two names that start alike, the longer must be tried first.
        names.sort_unstable_by(|a, b| b.cmp(a));
        let pattern = names.iter().map(|name| regex::escape(name)).collect::<Vec<_>>().join("|");
        let special = (!names.is_empty()).then(|| Regex::new(&pattern)).transpose()?;
        let continuation = Continuation {
            added,
            normalizer: without_prefix(whole.get_normalizer())?,
            pre_tokenizer: without_prefix(whole.get_pre_tokenizer())?,
        };
        Ok(Self { vocabulary: Vocabulary::new(&whole, spelling, &ends, size), whole, continuation, special })
    }

    /// As the tokenizer does by default.
    pub fn encode_raw(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.whole.encode_fast(text, true).map_err(failed)?.get_ids().to_vec())
    }

    /// Text that follows other text.
    pub fn encode_continuation(&self, text: &str) -> Result<Vec<u32>> {
        let Continuation { added, normalizer, pre_tokenizer } = &self.continuation;
        let mut pieces = added.extract_and_normalize(normalizer.as_ref(), text);
        if let Some(pre_tokenizer) = pre_tokenizer {
            pre_tokenizer.pre_tokenize(&mut pieces).map_err(failed)?;
        }
        pieces.tokenize(|piece| self.whole.get_model().tokenize(piece.get())).map_err(failed)?;
        let splits = pieces.get_splits(OffsetReferential::Normalized, OffsetType::None);
        Ok(splits.into_iter().flat_map(|(_, _, tokens)| tokens.iter().flatten().map(|token| token.id)).collect())
    }

    /// Marks the names of special tokens in a message, so that [`Self::encode_chat`] reads them as text.
    pub fn shield(&self, content: &str) -> String {
        let mut shielded = content.to_owned();
        let mut from = 0;
        while let Some(name) = self.special.as_ref().and_then(|special| special.find_at(&shielded, from)) {
            from = shielded.ceil_char_boundary(name.start() + 1);
            shielded.insert(from, SHIELD);
        }
        shielded
    }

    /// A rendered chat, which holds its own special tokens.
    pub fn encode_chat(&self, text: &str) -> Result<Vec<u32>> {
        let Some(special) = self.special.as_ref().filter(|_| text.contains(SHIELD)) else {
            return Ok(self.whole.encode_fast(text, false).map_err(failed)?.get_ids().to_vec());
        };
        let (mut tokens, mut names) = (Vec::new(), special.find_iter(text));
        for between in special.split(text) {
            tokens.extend(self.encode_continuation(&between.replace(SHIELD, ""))?);
            tokens.extend(names.next().and_then(|name| self.whole.token_to_id(name.as_str())));
        }
        Ok(tokens)
    }
}

/// Adds the tokens that only `tokenizer_config.json` lists, as transformers does.
fn add_listed_tokens(tokenizer: &mut tokenizers::Tokenizer, config: &Json) -> tokenizers::Result<()> {
    let listed: BTreeMap<u32, AddedToken> = config.get("added_tokens_decoder")?.unwrap_or_default();
    for (id, token) in listed {
        let name = token.content.clone();
        if tokenizer.token_to_id(&name).is_none() {
            tokenizer.add_tokens([token])?;
        }
        if tokenizer.token_to_id(&name) != Some(id) {
            return Err(format!("`{name}` is not token {id}, as tokenizer_config.json says it is").into());
        }
    }
    Ok(())
}

fn failed(error: tokenizers::Error) -> Error {
    Error::job(format!("the text cannot be tokenized: {error}"))
}

/// A copy of a normalizer or pre-tokenizer that puts nothing before the text.
fn without_prefix<T: serde::Serialize + serde::de::DeserializeOwned>(
    stage: Option<&T>,
) -> tokenizers::Result<Option<T>> {
    fn edit(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(edit),
            Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| match key.as_str() {
                "add_prefix_space" => *value = false.into(),
                "prepend_scheme" => *value = "never".into(),
                "prepend" => *value = "".into(),
                _ => edit(value),
            }),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(stage)?;
    edit(&mut value);
    Ok(serde_json::from_str(&value.to_string())?)
}
