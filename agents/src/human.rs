//! A person in a seat, who reads prompts and types answers in the terminal.

use std::io::{self, BufRead, BufReader, Write};
use std::sync::{LazyLock, mpsc};

use commonweal_sim::{Brain, Failure, Form, Reply, Request, Responder, Response, Shape, Value};
use serde_json::json;

/// Questions go to one thread, since there is one keyboard however many seats people hold.
static TERMINAL: LazyLock<Human> = LazyLock::new(|| Human::at(BufReader::new(io::stdin()), io::stderr()));

/// A brain that asks a person. A slip of the keys is asked about on the spot, and uses up no attempt.
#[derive(Clone)]
pub struct Human(mpsc::Sender<Turn>);

struct Turn {
    heading: String,
    prompt: String,
    name: String,
    shape: Shape,
    responder: Responder,
}

impl Human {
    /// The person at standard input, who is shown prompts on standard error.
    pub fn at_terminal() -> Self {
        TERMINAL.clone()
    }

    /// A person who reads `screen` and types on `keyboard`.
    pub fn at(mut keyboard: impl BufRead + Send + 'static, mut screen: impl Write + Send + 'static) -> Self {
        let (sender, turns) = mpsc::channel::<Turn>();
        std::thread::spawn(move || {
            for turn in turns {
                let reply = turn.take(&mut keyboard, &mut screen);
                turn.responder.send(reply.map_err(|error| Failure(error.to_string())));
            }
        });
        Self(sender)
    }
}

impl Brain for Human {
    fn identity(&self) -> Value {
        json!({ "script": "human" })
    }

    fn uses_terminal(&self) -> bool {
        true
    }

    fn ask(&self, request: &Request) -> Response {
        if request.shape().probabilities && !request.shape().or_sample {
            return Response::now(Err(Failure("a person cannot be asked for a probability of every answer".into())));
        }
        let messages: Vec<_> = request.prompt().messages.iter().map(|message| message.content()).collect();
        request.defer(|responder| {
            let heading = format!("{}, episode {}, round {}", request.seat, request.episode(), request.round);
            let (name, shape) = (request.name().into(), request.shape().clone());
            // If the thread has gone, the turn is dropped, which its responder reports.
            let _ = self.0.send(Turn { heading, prompt: messages.join("\n\n"), name, shape, responder });
        })
    }
}

impl Turn {
    fn take(&self, keyboard: &mut impl BufRead, screen: &mut impl Write) -> io::Result<Reply> {
        // Other seats' words are in the prompt, and must not drive the terminal.
        let prompt = self.prompt.replace(|c: char| c.is_control() && c != '\n', " ");
        writeln!(screen, "\n=== {} ===\n{prompt}\n", self.heading)?;
        let mut ask = |label: &str, name: &str, form: &Form| loop {
            write!(screen, "{label} ({})> ", form.describe())?;
            screen.flush()?;
            let mut line = String::new();
            if keyboard.read_line(&mut line)? == 0 {
                return Err(io::Error::other("the input ended before the person answered"));
            }
            match crate::reader::read(&line, name, form).and_then(|value| form.admit(value)) {
                Ok(value) => return Ok((line.trim().to_owned(), value)),
                Err(problem) => writeln!(screen, "That cannot be used: {problem}.")?,
            }
        };
        let (text, value) = match &self.shape.form {
            Form::Record(fields) => {
                let (mut lines, mut values) = (Vec::new(), serde_json::Map::new());
                for field in fields {
                    let (line, value) = ask(&field.about, &field.name, &field.form)?;
                    lines.push(format!("{}: {line}", field.name));
                    values.insert(field.name.to_string(), value);
                }
                (lines.join("\n"), values.into())
            }
            form => ask("Your answer", &self.name, form)?,
        };
        Ok(Reply { text, ..Reply::from(value) })
    }
}
