//! As much of HTTP/1.1 as a loopback server needs: one request to a connection, within limits of size and time.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::refusal::Refusal;

const MAX_HEAD_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;
const MAX_BODY_BYTES: usize = 4 << 20;
/// For a whole request to arrive, and for a client to take any part of the response.
const PATIENCE: Duration = Duration::from_secs(30);
/// For the rest of a refused request to arrive.
const LINGER: Duration = Duration::from_secs(2);

/// A request without its body.
pub(super) struct Head {
    pub method: String,
    /// Without any query.
    pub path: String,
    headers: Vec<(String, String)>,
}

impl Head {
    /// Every value of a header.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.headers.iter().filter(move |(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }
}

pub(super) struct Connection {
    stream: TcpStream,
    received: Vec<u8>,
    deadline: Instant,
    is_streaming: bool,
}

impl Connection {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { stream, received: Vec::new(), deadline: Instant::now() + PATIENCE, is_streaming: false })
    }

    pub fn read_head(&mut self) -> Result<Head, Refusal> {
        loop {
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut request = httparse::Request::new(&mut headers);
            let status = request.parse(&self.received[..self.received.len().min(MAX_HEAD_BYTES)]);
            match status.map_err(|error| Refusal::new(400, format!("this is not an HTTP request: {error}")))? {
                httparse::Status::Complete(length) => {
                    let text =
                        |header: &httparse::Header| (header.name.into(), String::from_utf8_lossy(header.value).into());
                    let head = Head {
                        method: request.method.unwrap_or_default().into(),
                        path: request.path.and_then(|target| target.split('?').next()).unwrap_or_default().into(),
                        headers: request.headers.iter().map(text).collect(),
                    };
                    self.received.drain(..length);
                    return Ok(head);
                }
                httparse::Status::Partial if self.received.len() >= MAX_HEAD_BYTES => {
                    return Err(Refusal::new(431, format!("the headers may have {} KB", MAX_HEAD_BYTES >> 10)));
                }
                httparse::Status::Partial => self.receive()?,
            }
        }
    }

    pub fn read_body(&mut self, head: &Head) -> Result<Vec<u8>, Refusal> {
        let lengths: Vec<_> = head.values("content-length").map(str::parse::<usize>).collect();
        let ([Ok(length)], None) = (&lengths[..], head.values("transfer-encoding").next()) else {
            return Err(Refusal::new(411, "a request needs one Content-Length, and no Transfer-Encoding"));
        };
        if *length > MAX_BODY_BYTES {
            return Err(Refusal::new(413, format!("a request may have at most {} MB", MAX_BODY_BYTES >> 20)));
        }
        if head.values("expect").any(|wish| wish.eq_ignore_ascii_case("100-continue")) {
            self.stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        while self.received.len() < *length {
            self.receive()?;
        }
        Ok(self.received.drain(..*length).collect())
    }

    fn receive(&mut self) -> io::Result<()> {
        let left = self.deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
        self.stream.set_read_timeout(Some(left.ok_or(ErrorKind::TimedOut)?))?;
        let mut buffer = [0; 16 << 10];
        match self.stream.read(&mut buffer)? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            count => {
                self.received.extend(&buffer[..count]);
                Ok(())
            }
        }
    }

    /// Fails if the client has hung up.
    pub fn check_client(&mut self) -> io::Result<()> {
        self.stream.set_nonblocking(true)?;
        let read = self.stream.read(&mut [0; 1024]);
        self.stream.set_nonblocking(false)?;
        match read {
            Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Ok(()),
        }
    }

    pub fn respond(&mut self, status: u16, body: &Value) -> io::Result<()> {
        let body = body.to_string();
        let retry = if matches!(status, 429 | 503) { "Retry-After: 1\r\n" } else { "" };
        let head = head(status, "application/json", &format!("{retry}Content-Length: {}", body.len()));
        self.stream.write_all((head + &body).as_bytes())
    }

    /// Sends a server-sent event, after the response's head if it is the first.
    pub fn send_event(&mut self, data: &dyn std::fmt::Display) -> io::Result<()> {
        if !std::mem::replace(&mut self.is_streaming, true) {
            self.stream.write_all(head(200, "text/event-stream", "Transfer-Encoding: chunked").as_bytes())?;
        }
        let event = format!("data: {data}\n\n");
        self.stream.write_all(format!("{:x}\r\n{event}\r\n", event.len()).as_bytes())
    }

    /// Ends the response, with the refusal if there is one.
    pub fn close(mut self, outcome: Result<(), Refusal>) -> io::Result<()> {
        match (&outcome, self.is_streaming) {
            (Err(refusal), true) => self.send_event(&refusal.body())?,
            (Err(refusal), false) => self.respond(refusal.status, &refusal.body())?,
            (Ok(()), _) => {}
        }
        if self.is_streaming {
            self.stream.write_all(b"0\r\n\r\n")?;
        }
        self.stream.shutdown(Shutdown::Write)?;
        // Closing with input unread would reset the connection, and a client that is still writing would never see why.
        self.deadline = Instant::now() + LINGER;
        while outcome.is_err() && self.receive().is_ok() {
            self.received.clear();
        }
        Ok(())
    }
}

fn head(status: u16, media_type: &str, framing: &str) -> String {
    let reason = if status == 200 { "OK" } else { "Refused" };
    format!(
        "HTTP/1.1 {status} {reason}\r\nContent-Type: {media_type}\r\nX-Content-Type-Options: nosniff\r\n\
         Cache-Control: no-store\r\nConnection: close\r\n{framing}\r\n\r\n"
    )
}
