//! `serve`: a study's local brains for any OpenAI client.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

use clap::{Args, value_parser};

use super::print;
use crate::serve::Server;
use crate::{Error, Lab};

/// Serve a study's local brains, with their adapters and steering, as an OpenAI-compatible API on 127.0.0.1.
#[derive(Args)]
#[command(after_help = r#"Example:
  commonweal serve fishery
  curl http://127.0.0.1:8000/v1/chat/completions \
    --json '{"model": "reference", "messages": [{"role": "user", "content": "Hello"}]}'"#)]
pub(super) struct Serve {
    /// A TOML file, or a built-in study's name
    study: PathBuf,
    /// The port; 0 takes any that is free
    #[arg(long, value_name = "N", default_value_t = 8000)]
    port: u16,
    /// Only this brain; repeat it for several
    #[arg(long, value_name = "NAME")]
    brain: Vec<String>,
    /// The most completions that may be running or waiting
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u16).range(1..=4096))]
    queue: u16,
}

impl Serve {
    pub fn execute(self, lab: &Lab, out: &mut dyn Write) -> Result<(), Error> {
        let study = lab.find_study(&self.study)?;
        // Before the weights are loaded, which may take minutes.
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).and_then(|it| Ok((it.local_addr()?, it)));
        let (address, listener) = listener
            .map_err(|error| Error::Input(format!("port {}: {error}; choose another with --port", self.port)))?;
        let brains = crate::brains::served::load(&study, lab, &self.brain)?;
        let names: Vec<_> = brains.keys().map(String::as_str).collect();
        eprintln!("models: {}\nCtrl-C stops the server.", names.join(", "));
        print(out, format!("http://{address}/v1"))?;
        Server::new(brains, self.queue.into()).run(&listener)
    }
}
