//! What each token spells, for decoding and for constraints.

use std::collections::HashMap;

/// What a token is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Text,
    EndOfTurn,
    /// Special tokens, markup such as `<tool_call>`, and padding ids that spell nothing.
    Control,
}

/// How a tokenizer writes bytes in the names of its tokens.
#[derive(Clone, Copy)]
pub enum Spelling {
    /// GPT-2's: one printable character for each byte.
    ByteLevel,
    /// `▁` for a space, and `<0x0A>` for a byte.
    SentencePiece,
}

/// What a text ends in, which decides the tokens that would carry it on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tail {
    /// A letter or digit carries it on.
    Word,
    /// So do `.5`, `,000`, `/3` and `%`.
    Number,
    /// Nothing does.
    Closed,
}

impl Tail {
    pub fn of(text: &str) -> Self {
        match text.chars().next_back() {
            Some('0'..='9') => Self::Number,
            Some(last) if last.is_alphanumeric() => Self::Word,
            _ => Self::Closed,
        }
    }
}

/// Tables with one entry for each logit.
pub struct Vocabulary {
    pub bytes: Vec<Box<[u8]>>,
    pub kinds: Vec<Kind>,
    /// The tokens that are not [`Kind::Text`].
    pub non_text: Vec<u32>,
    ends: [Vec<f32>; 3],
    /// 1 for a token that starts with a digit, and otherwise 0.
    pub starts_number: Vec<f32>,
    /// The tokens `.` and `,`, after which only the next token tells whether a number goes on.
    pub separators: Vec<u32>,
}

impl Vocabulary {
    pub fn new(tokenizer: &tokenizers::Tokenizer, spelling: Spelling, ends: &[u32], size: usize) -> Self {
        let added = tokenizer.get_added_tokens_decoder();
        let byte_of = byte_level_alphabet();
        let entry = |id: u32| {
            let (bytes, is_text) = match (added.get(&id), tokenizer.id_to_token(id)) {
                (Some(token), _) => {
                    let is_markup = token.content.starts_with('<') && token.content.ends_with('>');
                    (token.content.clone().into_bytes(), !token.special && !is_markup)
                }
                (None, Some(name)) => (spell(&name, spelling, &byte_of), true),
                (None, None) => (Vec::new(), false),
            };
            let kind = if is_text && !bytes.is_empty() { Kind::Text } else { Kind::Control };
            (bytes.into_boxed_slice(), if ends.contains(&id) { Kind::EndOfTurn } else { kind })
        };
        let (bytes, kinds): (Vec<_>, Vec<_>) = (0..size as u32).map(entry).unzip();
        let texts = || bytes.iter().zip(&kinds).map(|(bytes, kind)| if *kind == Kind::Text { &**bytes } else { &[] });
        let table = |test: fn(&[u8]) -> bool| texts().map(|text| f32::from(test(text))).collect();
        Self {
            non_text: (0..).zip(&kinds).filter(|(_, kind)| **kind != Kind::Text).map(|(id, _)| id).collect(),
            ends: [
                table(|text| !starts_word(text)),
                table(|text| !starts_word(text) && !matches!(text, [b'.' | b',', b'0'..=b'9', ..] | [b'/' | b'%', ..])),
                table(|_| true),
            ],
            starts_number: table(|text| text.first().is_some_and(u8::is_ascii_digit)),
            separators: (0..).zip(texts()).filter(|(_, text)| matches!(*text, b"." | b",")).map(|(id, _)| id).collect(),
            bytes,
            kinds,
        }
    }

    /// 1 for a token that does not carry on a text with this tail, and otherwise 0.
    pub fn ends(&self, tail: Tail) -> &[f32] {
        &self.ends[tail as usize]
    }
}

fn starts_word(text: &[u8]) -> bool {
    text.utf8_chunks().next().is_some_and(|chunk| chunk.valid().starts_with(char::is_alphanumeric))
}

fn spell(name: &str, spelling: Spelling, byte_of: &HashMap<char, u8>) -> Vec<u8> {
    match spelling {
        Spelling::ByteLevel => {
            name.chars().map(|c| byte_of.get(&c).copied()).collect::<Option<_>>().unwrap_or_else(|| name.into())
        }
        Spelling::SentencePiece => {
            let hex = name.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
            let byte = hex.and_then(|hex| u8::from_str_radix(hex, 16).ok());
            byte.map_or_else(|| name.replace('▁', " ").into_bytes(), |byte| vec![byte])
        }
    }
}

/// Printable bytes stand for themselves, and the others take the code points from 256 on, in order.
fn byte_level_alphabet() -> HashMap<char, u8> {
    let (printable, others): (Vec<u8>, Vec<u8>) = (0..=255).partition(|b| matches!(b, 33..=126 | 161..=172 | 174..));
    printable.into_iter().map(|byte| (char::from(byte), byte)).chain(('\u{100}'..).zip(others)).collect()
}
