//! Control vectors in llama.cpp itself. `.ci/llama-server.sh` installs it and a model.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use commonweal::prelude::*;
use tempfile::TempDir;

use crate::support::*;

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const PROMPT: &str = "When a stranger asked to borrow her car, she felt";

fn next_token(port: u16) -> Option<Value> {
    let body = json!({ "prompt": PROMPT, "n_predict": 1, "n_probs": 10, "temperature": 0 }).to_string();
    let (mut stream, mut response) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    write!(stream, "POST /completion HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).ok()?;
    stream.read_to_string(&mut response).ok()?;
    let reply: Value = serde_json::from_str(response.split_once("\r\n\r\n")?.1).ok()?;
    reply["completion_probabilities"][0].get("top_logprobs").cloned()
}

/// The likeliest next tokens under `steer`, with their log-probabilities.
fn in_llama_cpp(folder: &Path, steer: &str) -> (Vec<String>, Vec<f64>) {
    let variable = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"));
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command = Command::new(variable("LLAMA_SERVER"));
    command.args(["--model", &variable("LLAMA_GGUF"), "--host", "127.0.0.1", "--port", &port.to_string()]);
    command.args(["--ctx-size", "256", "--parallel", "1", "--threads", "1", "--control-vector-scaled", steer]);
    let mut server = command.current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let listed = (0..600).find_map(|_| {
        std::thread::sleep(Duration::from_millis(100));
        next_token(port)
    });
    let _ = (server.kill(), server.wait());
    let token = |one: &Value| (one["token"].as_str().unwrap().to_owned(), one["logprob"].as_f64().unwrap());
    listed.expect("llama-server did not answer").as_array().unwrap().iter().map(token).unzip()
}

#[test]
#[ignore = "needs LLAMA_SERVER, LLAMA_GGUF and the model from the hub"]
fn llama_cpp_steers_with_our_control_vector_as_we_do() {
    let folder = TempDir::new().unwrap();
    let run = |arguments: &[&str]| commonweal(folder.path(), &[arguments, &["--model", MODEL]].concat()).unwrap();
    let sides = ["--positive", "trust1+", "--negative", "trust1-", "--skip", "1", "--layers", "10,11"];
    run(&[&["vector", "--data", "trust-stories", "--out", "v.gguf"], &sides[..]].concat());
    let (tokens, theirs) = in_llama_cpp(folder.path(), "v.gguf:3");
    let largest_gap = |steer: &str| {
        let options = tokens.iter().flat_map(|token| ["--option", token]);
        let asked =
            run(&Vec::from_iter(["ask", "--raw", "--json", PROMPT, "--steer", steer].into_iter().chain(options)));
        let ours = serde_json::from_str::<Value>(&asked).unwrap()["options"].take();
        let gap = |(place, theirs): (usize, &f64)| (ours[place]["logprob"].as_f64().unwrap() - theirs).abs();
        theirs.iter().enumerate().map(gap).fold(0.0, f64::max)
    };
    // The same directions one block later, which is the mistake that the formats invite.
    let checkpoint = commonweal::models::Checkpoint::locate(MODEL).unwrap();
    let mut late = commonweal::models::steering::Vector::load(&folder.path().join("v.gguf"), &checkpoint).unwrap();
    late.directions = late.directions.into_iter().map(|(layer, direction)| (layer + 1, direction)).collect();
    late.usual_layers = vec![11, 12];
    late.save(&folder.path().join("late.gguf")).unwrap();
    let [same, unsteered, late] = ["v.gguf:3", "v.gguf:0", "late.gguf:3"].map(largest_gap);
    println!("largest gap in a log-probability: {same:.3}; unsteered {unsteered:.3}; one block late {late:.3}");
    assert!(same < 0.1 && unsteered > 0.5 && late > 3.0 * same);
}
