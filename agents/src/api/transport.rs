//! One try at one call: async-openai builds it, and a service of ours sends it and keeps the status and headers.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use async_openai::Client;
use async_openai::config::Config;
use async_openai::error::OpenAIError;
use async_openai::middleware::HttpRequestFactory;
use commonweal_sim::{Value, one_line, shorten};
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap};
use secrecy::SecretString;

use super::completion::{Completion, usage};
use super::fault::{Fault, Kind};
use super::key::Key;
use super::profile::Fields;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 32 << 20;
const ERROR_CHARS: usize = 400;

/// The base URL in `text`. No error repeats it, since a wrong one may hold a secret.
pub fn base_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("`api` must be a URL that starts with http:// or https://")?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err("`api` must not hold a user, a password or a query; put the key in `api_key_env`".into());
    }
    if url.path().trim_end_matches('/').ends_with("/completions") {
        return Err("`api` must be the base URL, without /chat/completions".into());
    }
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let is_own = |address: IpAddr| address.to_canonical().is_loopback() || address.is_unspecified();
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(is_own)
}

/// Unlike async-openai's own configuration, this reads nothing from the environment.
#[derive(Clone, Debug)]
struct Endpoint {
    base: String,
    key: Key,
}

impl Config for Endpoint {
    fn headers(&self) -> HeaderMap {
        self.key.header().into_iter().map(|header| (AUTHORIZATION, header)).collect()
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    fn query(&self) -> Vec<(&str, &str)> {
        Vec::new()
    }

    fn api_base(&self) -> &str {
        &self.base
    }

    fn api_key(&self) -> &SecretString {
        self.key.secret()
    }
}

/// The way to one server.
#[derive(Debug)]
pub struct Transport {
    client: Client<Endpoint>,
    timeout: Duration,
}

impl Transport {
    pub fn new(url: &Url, key: Key, timeout: Duration) -> Result<Self, String> {
        let mut builder =
            reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
        let is_plain = url.scheme() == "http";
        // A proxy can read plain HTTP, key and all.
        if is_loopback(url) || is_plain && key.header().is_some() {
            builder = builder.no_proxy();
        }
        if is_plain {
            // A server on this machine or its cluster works without the system's certificates.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().map_err(|error| format!("cannot set up HTTP: {}", root_cause(&error)))?;
        let endpoint = Endpoint { base: url.as_str().trim_end_matches('/').into(), key: key.clone() };
        let client = Client::build(http.clone(), endpoint).with_http_service(tower::service_fn(move |request| {
            let (http, key) = (http.clone(), key.clone());
            async move { exchange(&http, &key, request).await.map_err(|fault| OpenAIError::Boxed(fault.into())) }
        }));
        Ok(Self { client, timeout })
    }

    /// Sends `body` once. Nothing that comes back holds the key.
    pub async fn send(&self, body: &Fields) -> Result<Completion, Fault> {
        let chat = self.client.chat();
        let mut fault = match tokio::time::timeout(self.timeout, chat.create_byot::<_, Value>(body)).await {
            Ok(Ok(json)) => match Completion::parse(&json) {
                Ok(completion) => return Ok(completion),
                Err(cause) => Fault { usage: usage(&json["usage"]), ..Fault::new(Kind::Passing, cause) },
            },
            Ok(Err(OpenAIError::Boxed(boxed))) => {
                boxed.downcast().map_or_else(|other| Fault::new(Kind::Passing, other.to_string()), |fault| *fault)
            }
            Ok(Err(other)) => Fault::new(Kind::Passing, other.to_string()),
            Err(_) => Fault::new(Kind::Stalled, format!("no reply within {} s", self.timeout.as_secs_f64())),
        };
        // Cutting first could leave a stump of the key, so there is room to spare until it is hidden.
        let safe = self.client.config().key.hide_in_error(&shorten(&fault.text, 100 * ERROR_CHARS));
        fault.text = shorten(&one_line(&safe), ERROR_CHARS).into();
        Err(fault)
    }
}

/// Hands async-openai only valid JSON without the key, because it logs a body that it cannot parse.
async fn exchange(http: &reqwest::Client, key: &Key, request: HttpRequestFactory) -> Result<reqwest::Response, Fault> {
    let broken = |error: reqwest::Error| {
        let fault = |lead: &str| Fault::new(Kind::Passing, format!("{lead}: {}", root_cause(&error)));
        if error.is_connect() { fault("cannot reach the server").unbilled() } else { fault("the connection broke") }
    };
    let request = request.build().await.map_err(|error| Fault::new(Kind::Refused, error.to_string()).unbilled())?;
    let mut response = http.execute(request).await.map_err(broken)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if body.len() + chunk.len() > MAX_RESPONSE_BYTES {
            return Err(Fault::new(Kind::Refused, format!("the response is over {} MiB", MAX_RESPONSE_BYTES >> 20)));
        }
        body.extend_from_slice(&chunk);
    }
    let json = serde_json::from_slice::<Value>(&body).ok();
    if let Some(fault) = Fault::reported(response.status().as_u16(), response.headers(), &body, json.as_ref()) {
        return Err(fault);
    }
    let not_json =
        || Fault::new(Kind::Passing, format!("the response is not JSON: {}", String::from_utf8_lossy(&body)));
    let mut json = json.ok_or_else(not_json)?;
    hide_key(&mut json, key);
    Ok(http::Response::new(json.to_string()).into())
}

fn hide_key(json: &mut Value, key: &Key) {
    match json {
        Value::String(text) => *text = key.hide_in_reply(std::mem::take(text)),
        Value::Array(items) => items.iter_mut().for_each(|item| hide_key(item, key)),
        Value::Object(fields) => fields.values_mut().for_each(|field| hide_key(field, key)),
        _ => {}
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}
