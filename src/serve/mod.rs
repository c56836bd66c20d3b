//! Local brains behind an OpenAI-compatible server on loopback. Each connection has a thread, and the engines batch them.

mod generation;
mod http;
mod parameters;
mod refusal;
mod response;
mod text;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use commonweal_agents::local::LocalBrain;
use commonweal_sim::Brain;
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::error::unknown;
use generation::{Generation, Queue};
use http::{Connection, Head};
use parameters::{Endpoint, Order};
use refusal::Refusal;

/// Connections beyond the queue's places, for clients that are being read or refused.
const SPARE_CONNECTIONS: usize = 256;
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

pub(crate) struct Server {
    /// By the name that a request gives as `model`.
    brains: IndexMap<String, LocalBrain>,
    queue: Queue,
    max_connections: usize,
    started: u64,
}

impl Server {
    /// `queue` is the most completions that may be running or waiting.
    pub fn new(brains: IndexMap<String, LocalBrain>, queue: usize) -> Self {
        Self { brains, queue: Queue::new(queue), max_connections: queue + SPARE_CONNECTIONS, started: response::now() }
    }

    /// Answers until the process ends.
    pub fn run(self, listener: &TcpListener) -> ! {
        let server = Arc::new(self);
        loop {
            // Past the limit, and when the process is out of files, clients wait in the system's backlog.
            let has_room = Arc::strong_count(&server) <= server.max_connections;
            let Some((stream, _)) = has_room.then(|| listener.accept().ok()).flatten() else {
                std::thread::sleep(ACCEPT_PAUSE);
                continue;
            };
            let server = server.clone();
            // If no thread can start, the client sees its connection close.
            let _ = std::thread::Builder::new().name("client".into()).spawn(move || {
                let mut connection = Connection::new(stream)?;
                let outcome = server.answer(&mut connection);
                connection.close(outcome)
            });
        }
    }

    fn answer(&self, connection: &mut Connection) -> Result<(), Refusal> {
        let head = connection.read_head()?;
        refuse_web_pages(&head)?;
        let endpoint = match (head.method.as_str(), head.path.as_str()) {
            ("POST", "/v1/chat/completions") => Endpoint::Chat,
            ("POST", "/v1/completions") => Endpoint::Completions,
            ("GET", "/v1/models") => return Ok(connection.respond(200, &self.models())?),
            _ => {
                let served = "this server has GET /v1/models, POST /v1/chat/completions and POST /v1/completions";
                return Err(Refusal::new(404, served));
            }
        };
        // A form on a web page cannot send this type.
        let is_json =
            |value: &str| value.split(';').next().is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json"));
        if !head.values("content-type").any(is_json) {
            return Err(Refusal::new(415, "a request needs the header Content-Type: application/json"));
        }
        let order = Order::read(endpoint, &connection.read_body(&head)?)?;
        let brain = self.brains.get(&order.model).ok_or_else(|| {
            let cause =
                unknown("model", &commonweal_sim::shorten(&order.model, 200), self.brains.keys().map(String::as_str));
            Refusal::of("model", cause).coded(404, "model_not_found")
        })?;
        response::deliver(connection, &order, Generation::start(&order, brain, &self.queue)?, &fingerprint(brain))
    }

    fn models(&self) -> Value {
        let describe = |(name, brain): (&String, &LocalBrain)| {
            json!({
                "id": name, "object": "model", "created": self.started, "owned_by": "commonweal",
                "max_model_len": brain.model().checkpoint().context_length(),
                "system_fingerprint": fingerprint(brain), "identity": brain.identity(),
            })
        };
        json!({ "object": "list", "data": self.brains.iter().map(describe).collect::<Value>() })
    }
}

/// It changes with the weights, the adapter, the steering and the brain's sampling.
fn fingerprint(brain: &LocalBrain) -> String {
    blake3::hash(brain.identity().to_string().as_bytes()).to_hex()[..16].into()
}

/// A page in the user's browser can reach loopback: directly, when the browser says where it is from, or through a name
/// of its own that resolves here, which shows in `Host`. Any port will do, so that a tunnel works.
fn refuse_web_pages(head: &Head) -> Result<(), Refusal> {
    let is_loopback = |host: &str| {
        let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
        ["127.0.0.1", "localhost", "[::1]"].iter().any(|own| own.eq_ignore_ascii_case(name))
    };
    if !matches!(head.values("host").collect::<Vec<_>>()[..], [host] if is_loopback(host)) {
        return Err(Refusal::new(403, "the Host header must be 127.0.0.1 or localhost"));
    }
    match head.values("origin").next().is_some() || head.values("sec-fetch-site").any(|site| site != "none") {
        true => Err(Refusal::new(403, "requests from web pages are refused")),
        false => Ok(()),
    }
}
