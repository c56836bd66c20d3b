//! Against llama.cpp's own server. `.ci/llama-server.sh` installs it and a model.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use commonweal_agents::api::{ApiSettings, ProbeError};

use crate::play::{LAKE, Quiz, brain, play};

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn start() -> (Server, ApiSettings) {
    let variable = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"));
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut command = Command::new(variable("LLAMA_SERVER"));
    command.args(["--model", &variable("LLAMA_GGUF"), "--host", "127.0.0.1", "--port", &port]);
    // More threads than free cores make it very slow.
    command.args(["--ctx-size", "2048", "--parallel", "1", "--threads", "1"]);
    let mut server = Server(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let url = format!("http://127.0.0.1:{port}/v1");
    let settings =
        ApiSettings { url, model: "smol".into(), provider: Some("llama-server".into()), ..Default::default() };
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        match brain(ApiSettings { max_tokens: Some(4), ..settings.clone() }).probe() {
            Ok(_) => return (server, settings),
            Err(ProbeError::Unreachable(_)) if Instant::now() < deadline && server.0.try_wait().unwrap().is_none() => {}
            Err(error) => panic!("llama-server did not start: {error}"),
        }
    }
}

#[test]
#[ignore = "needs LLAMA_SERVER and LLAMA_GGUF"]
fn a_real_server_answers_counts_and_refuses_an_overflow() {
    let (server, settings) = start();
    let short = ApiSettings { max_tokens: Some(40), thinking: Some(false), ..settings.clone() };

    let fingerprint = |settings: &ApiSettings| brain(settings.clone()).probe().unwrap().expect("it lists tokens");
    let cold = fingerprint(&short);
    let run = play(short.clone(), Quiz::Number(format!("{LAKE} How many tons do you catch?")), 6);
    assert_eq!(run.tally.pending, 0, "{:?}", run.tally.failures);
    assert!(run.replies().iter().any(|reply| reply.text != run.replies()[0].text), "seeds differ between episodes");
    for reply in run.replies() {
        let usage = reply.usage.unwrap();
        assert!(usage.input > 50 && (1..=40).contains(&usage.output), "{reply:?}");
    }

    assert_eq!(fingerprint(&short).shift_from(&cold), None);

    let greedy = ApiSettings { top_k: Some(1), ..short.clone() };
    let run = play(greedy.clone(), Quiz::Text, 2);
    assert!(run.tally.complete == 2 && run.replies()[0].text == run.replies()[1].text, "{:?}", run.replies());

    let run = play(greedy, Quiz::shares(&["yes", "no"]), 1);
    let reply = *run.replies().last().unwrap_or_else(|| panic!("{:?}", run.tally.failures));
    let shares: Vec<f64> = serde_json::from_value(reply.reading.clone().expect(&reply.text)).unwrap();
    assert!(shares.iter().all(|share| *share > 0.0) && reply.valid_mass > Some(0.1), "{reply:?}");

    let run = play(ApiSettings { json_schema: true, top_k: Some(1), ..short.clone() }, Quiz::Record, 1);
    assert!(run.tally.complete == 1 && run.replies()[0].text.starts_with('{'), "{:?} {:?}", run.tally, run.replies());

    play(short.clone(), Quiz::Number("fish ".repeat(3000)), 1).assert_failed("do not fit");

    drop(server);
    play(ApiSettings { retries: Some(0), ..short }, Quiz::number(), 3).assert_failed("cannot reach the server");
}
