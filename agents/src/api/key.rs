//! An API key, and keeping it out of whatever is written down.

use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

const HIDDEN: &str = "[key]";
/// A run of this many characters of a key gives some of it away. Shorter keys are placeholders, such as `EMPTY`.
const TELLING: usize = 8;

/// A key, which is empty where none is to be sent. Its `Debug` shows nothing.
#[derive(Clone, Debug, Default)]
pub struct Key(SecretString);

impl Key {
    /// The key in an environment variable.
    pub fn from_env(variable: &str) -> Result<Self, String> {
        // People paste the key itself here by mistake, so only what looks like a variable's name is repeated.
        let is_name = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
        let named = match variable.chars().all(is_name) {
            true => format!("the environment variable `{variable}`"),
            false => "the environment variable that `api_key_env` names".into(),
        };
        let value = std::env::var_os(variable).ok_or_else(|| format!("{named} is not set"))?;
        // Without quotes and backslashes a key is spelled the same when quoted, and can still be found.
        let is_plain = |key: &&str| key.chars().all(|c| c.is_ascii_graphic() && !"\"\\".contains(c));
        match value.to_str().map(str::trim).filter(is_plain) {
            Some("") => Err(format!("{named} is empty")),
            Some(key) => Ok(Self(key.into())),
            None => Err(format!("{named} holds a space, a line break, a quote or another character that no key has")),
        }
    }

    pub fn secret(&self) -> &SecretString {
        &self.0
    }

    /// The `Authorization` header, if there is a key.
    pub fn header(&self) -> Option<HeaderValue> {
        let key = Some(self.0.expose_secret()).filter(|key| !key.is_empty())?;
        let mut header = HeaderValue::from_str(&format!("Bearer {key}")).ok()?;
        header.set_sensitive(true);
        Some(header)
    }

    /// A reply without the key. A placeholder stays, since removing "10" or "none" would change an answer.
    pub fn hide_in_reply(&self, reply: String) -> String {
        let key = self.0.expose_secret();
        if key.len() < TELLING { reply } else { reply.replace(key, HIDDEN) }
    }

    /// An error's text without the key or any telling part of it.
    pub fn hide_in_error(&self, text: &str) -> String {
        let key = self.0.expose_secret();
        let run = key.len().min(TELLING);
        if run == 0 {
            return text.into();
        }
        let mut safe = String::new();
        let mut hidden_until = None;
        for (at, c) in text.char_indices() {
            if text.get(at..at + run).is_some_and(|part| key.contains(part)) {
                if hidden_until.is_none_or(|end| end < at) {
                    safe.push_str(HIDDEN);
                }
                hidden_until = Some(at + run);
            } else if hidden_until.is_none_or(|end| end <= at) {
                safe.push(c);
            }
        }
        safe
    }
}
