//! An OpenAI-compatible server on loopback that does what a test tells it to. It needs only `serde_json`.

#![allow(dead_code, reason = "each test crate that includes this uses its own part")]

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// A request that reached the server.
#[derive(Clone, Debug)]
pub struct Call {
    pub path: String,
    /// With names in lower case.
    pub headers: HashMap<String, String>,
    pub body: Value,
    /// How many came before it.
    pub number: usize,
    /// How many with the same body came before it.
    pub repeat: usize,
    /// How many were being handled when it came, itself included.
    pub in_flight: usize,
    pub at: Instant,
}

impl Call {
    /// Every message, joined by line breaks.
    pub fn prompt(&self) -> String {
        let messages = self.body["messages"].as_array().into_iter().flatten();
        messages.filter_map(|message| message["content"].as_str()).collect::<Vec<_>>().join("\n")
    }

    /// A number that depends only on the body and `salt`.
    pub fn draw(&self, salt: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.body.to_string(), salt).hash(&mut hasher);
        hasher.finish()
    }

    /// The completion that says `text`, with a token for every three bytes.
    pub fn completion(&self, text: &str) -> Value {
        let (input, output) = (self.prompt().len().div_ceil(3), text.len().div_ceil(3));
        json!({
            "choices": [{ "message": { "role": "assistant", "content": text }, "finish_reason": "stop" }],
            "usage": { "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output },
        })
    }

    /// Replies with `text`.
    pub fn say(&self, text: &str) -> Act {
        Act::json(200, self.completion(text))
    }
}

/// What the server does with a call.
pub enum Act {
    Respond {
        status: u16,
        headers: Vec<(String, String)>,
        body: String,
    },
    /// Sends these bytes, which need not be HTTP, and hangs up.
    HangUpAfter(Vec<u8>),
    /// Says nothing until the client gives up.
    Stall,
}

impl Act {
    pub fn text(status: u16, body: impl Into<String>) -> Self {
        Self::Respond { status, headers: Vec::new(), body: body.into() }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::text(status, body.to_string())
    }

    /// An error in OpenAI's shape.
    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({ "error": { "message": message } }))
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        if let Self::Respond { headers, .. } = &mut self {
            headers.push((name.into(), value.to_string()));
        }
        self
    }
}

/// Wraps `sound` so that about `percent` of tries meet a passing fault, and replies overtake each other.
/// Stalls last until the client's time-out, so give it a short one.
pub fn faulty(seed: u64, percent: u64, sound: impl Fn(&Call) -> Act) -> impl Fn(&Call) -> Act {
    move |call| {
        let draw = |purpose: &str| call.draw((seed, call.repeat, purpose));
        thread::sleep(Duration::from_millis(draw("delay") % 20));
        if draw("whether") % 100 >= percent {
            return sound(call);
        }
        match draw("which") % 10 {
            0 => {
                Act::json(429, json!({ "error": { "code": 429, "message": "slow down" } })).header("retry-after-ms", 5)
            }
            1 => Act::text(503, "<html>busy</html>").header("retry-after", 0.01),
            2 => Act::Stall,
            3 => Act::HangUpAfter(Vec::new()),
            4 => Act::HangUpAfter(b"HTTP/1.1 200 OK\r\ncontent-length: 900\r\n\r\n{\"choices\":[{\"mess".to_vec()),
            5 => Act::HangUpAfter(b"\xff\x00 not HTTP\r\n\r\n".to_vec()),
            6 => Act::text(200, "Answer: 99"),
            7 => Act::json(200, json!({ "choices": [] })),
            8 => Act::json(200, json!({ "error": { "code": 502, "message": "Answer: 99" } })),
            _ => Act::json(200, json!({ "choices": [{ "message": { "content": "99" }, "finish_reason": "error" }] })),
        }
    }
}

#[derive(Default)]
struct Log {
    calls: Vec<Call>,
    /// How often each body was repeated.
    seen: HashMap<Vec<u8>, usize>,
}

struct Shared {
    rule: Box<dyn Fn(&Call) -> Act + Send + Sync>,
    log: Mutex<Log>,
    in_flight: AtomicUsize,
    stopped: AtomicBool,
}

/// The server, which stops when it is dropped.
pub struct Mock {
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl Mock {
    /// Starts on a free port. `rule` runs on a thread for each connection, so it may sleep.
    pub fn start(rule: impl Fn(&Call) -> Act + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port on loopback");
        let address = listener.local_addr().expect("a bound address");
        let shared = Arc::new(Shared {
            rule: Box::new(rule),
            log: Mutex::default(),
            in_flight: 0.into(),
            stopped: false.into(),
        });
        let server = shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !server.stopped.load(SeqCst)) {
                let server = server.clone();
                thread::spawn(move || server.serve(&stream));
            }
        });
        Self { address, shared }
    }

    /// The base URL, for a brain's `api`.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// How many calls have come.
    pub fn count(&self) -> usize {
        self.shared.log.lock().unwrap().calls.len()
    }

    /// Every call so far, in order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.shared.log.lock().unwrap().calls.clone()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        // Wakes the thread that accepts connections.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        while let Some(call) = self.receive(&mut reader)? {
            let act = (self.rule)(&call);
            self.in_flight.fetch_sub(1, SeqCst);
            match act {
                Act::Respond { status, headers, body } => {
                    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
                    let length = body.len();
                    let response = format!("HTTP/1.1 {status} X\r\ncontent-length: {length}\r\n{headers}\r\n{body}");
                    stream.write_all(response.as_bytes())?;
                }
                Act::HangUpAfter(bytes) => return stream.write_all(&bytes),
                Act::Stall => return io::copy(&mut reader, &mut io::sink()).map(drop),
            }
        }
        Ok(())
    }

    fn receive(&self, reader: &mut BufReader<&TcpStream>) -> io::Result<Option<Call>> {
        let lines = reader.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head = lines.collect::<io::Result<Vec<_>>>()?;
        let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(None) };
        let pairs = head[1..].iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, _> = pairs.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut bytes = vec![0; headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
        reader.read_exact(&mut bytes)?;
        if self.stopped.load(SeqCst) {
            return Ok(None);
        }
        let body = serde_json::from_slice(&bytes).unwrap_or_default();
        let Log { calls, seen } = &mut *self.log.lock().unwrap();
        let repeat = *seen.entry(bytes).and_modify(|count| *count += 1).or_default();
        let in_flight = self.in_flight.fetch_add(1, SeqCst) + 1;
        calls.push(Call {
            path: path.into(),
            headers,
            body,
            number: calls.len(),
            repeat,
            in_flight,
            at: Instant::now(),
        });
        Ok(calls.last().cloned())
    }
}
