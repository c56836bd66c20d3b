//! Why a try failed, and whether another can help.

use std::time::{Duration, SystemTime};

use commonweal_sim::{Usage, Value};
use reqwest::header::HeaderMap;

use super::completion::usage;

/// Words by which servers say that the account has run out, though the status is that of a passing limit.
const OUT_OF_QUOTA: [&str; 5] =
    ["insufficient_quota", "credit_balance", "credit balance", "spend_limit", "usage_limit_exceeded"];
const OVERFLOW: [&str; 7] = [
    "context_length_exceeded",
    "exceed_context_size",
    "context window",
    "context size",
    "maximum context length",
    "prompt is too long",
    "input token count",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The server wants fewer calls.
    Throttled,
    /// No reply came in time.
    Stalled,
    /// The connection or the server failed, and may not next time.
    Passing,
    /// This call will never be accepted.
    Refused,
    /// The key is not accepted, so no call will be.
    Unauthorised,
    /// No call will be accepted for a long while.
    Exhausted,
}

/// One failed try.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Fault {
    pub kind: Kind,
    pub text: String,
    /// How long the server asked us to wait.
    pub wait: Option<Duration>,
    /// The tokens that the try is billed for, if that is known.
    pub usage: Option<Usage>,
}

impl Fault {
    pub fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), wait: None, usage: None }
    }

    /// The same fault, of a try that reached no model.
    pub fn unbilled(self) -> Self {
        Self { usage: Some(Usage::default()), ..self }
    }

    /// The fault that a response reports, in its status or inside a body that came with 200.
    pub fn reported(status: u16, headers: &HeaderMap, body: &[u8], json: Option<&Value>) -> Option<Self> {
        // Gemini wraps its errors in an array.
        let json = json.map(|json| json.get(0).unwrap_or(json));
        let error =
            json.and_then(|json| [&json["error"], &json["choices"][0]["error"]].into_iter().find(|e| !e.is_null()));
        let succeeded = (200..300).contains(&status);
        if succeeded && error.is_none() {
            return None;
        }
        let details = error.or(json);
        let whole = details.map_or_else(|| String::from_utf8_lossy(body).into_owned(), Value::to_string);
        let message = details.and_then(|details| details["message"].as_str().or(details.as_str())).unwrap_or(&whole);
        let inner_status =
            details.and_then(|details| details["code"].as_u64()).filter(|code| (400..600).contains(code));
        let status = if succeeded { inner_status.unwrap_or(500) } else { status.into() };
        let mentions = |signs: &[&str]| {
            let whole = whole.to_lowercase();
            signs.iter().any(|sign| whole.contains(sign))
        };
        let (kind, lead) = match status {
            _ if status == 402 || mentions(&OUT_OF_QUOTA) => (Kind::Exhausted, "the quota is used up"),
            429 | 529 => (Kind::Throttled, "rate limited"),
            _ if mentions(&OVERFLOW) => (Kind::Refused, "the prompt and reply do not fit in the model's context"),
            401 => (Kind::Unauthorised, "the server does not accept the key"),
            300..=399 => (Kind::Refused, "the server redirects, which is not followed; give the final URL"),
            408 | 409 | 500.. => (Kind::Passing, "the server failed"),
            _ => (Kind::Refused, "the server refused the call"),
        };
        let inside = if succeeded { "an error inside HTTP 200".into() } else { format!("HTTP {status}") };
        // After a success or a gateway's time-out, the model may have written a reply that nobody received.
        let may_have_run = succeeded && kind == Kind::Passing || matches!(status, 408 | 502 | 504 | 520..=524);
        let usage = json.and_then(|json| usage(&json["usage"])).or((!may_have_run).then(Usage::default));
        Some(Self { kind, text: format!("{lead} ({inside}): {message}"), wait: retry_after(headers), usage })
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let number = |name: &str, per_second: f64| {
        Duration::try_from_secs_f64(header(name)?.trim().parse::<f64>().ok()? / per_second).ok()
    };
    let date = |name: &str| httpdate::parse_http_date(header(name)?).ok();
    // A date is measured against the server's own clock, which may differ from ours.
    let until_date = || date("retry-after")?.duration_since(date("date").unwrap_or_else(SystemTime::now)).ok();
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(until_date)
}
