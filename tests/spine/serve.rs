//! `serve`, as a client sees it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use commonweal::prelude::*;
use tempfile::TempDir;

use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/models/fixtures");
const CHAT: &str = "chat/completions";

struct Served {
    process: Child,
    /// As `127.0.0.1:PORT`.
    address: String,
    _folder: TempDir,
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Served {
    /// `FIXTURES` in `brains` stands for the folder of the small models.
    fn start(brains: &str, arguments: &[&str]) -> Self {
        Self::start_in(folder(), brains, arguments)
    }

    fn start_in(folder: TempDir, brains: &str, arguments: &[&str]) -> Self {
        std::fs::write(folder.path().join("study.toml"), brains.replace("FIXTURES", FIXTURES)).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_commonweal"));
        command.arg("serve").arg(folder.path().join("study.toml")).args(["--port", "0"]).args(arguments);
        let (mut process, mut url) = (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut url).unwrap();
        let served = Self { process, address: url.replace("http://", "").replace("/v1\n", ""), _folder: folder };
        assert!(served.address.starts_with("127.0.0.1:"), "{url}");
        served
    }

    fn send(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    fn request(&self, path: &str, body: &Value) -> String {
        let (host, body) = (&self.address, body.to_string());
        format!(
            "POST /v1/{path} HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
    }

    fn exchange(&self, request: &str) -> (u16, String) {
        let mut response = String::new();
        self.send(request).read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        let (status, body) = self.exchange(&self.request(path, body));
        (status, serde_json::from_str(&body).unwrap())
    }

    #[track_caller]
    fn answer(&self, path: &str, body: &Value) -> Value {
        let (status, body) = self.post(path, body);
        assert_eq!(status, 200, "{body}");
        body
    }

    fn events(&self, path: &str, body: &Value) -> Vec<Value> {
        let body = with(body, json!({ "stream": true, "stream_options": { "include_usage": true } }));
        let (_, response) = self.exchange(&self.request(path, &body));
        let mut events: Vec<_> = response.lines().filter_map(|line| line.strip_prefix("data: ")).collect();
        assert_eq!(events.pop(), Some("[DONE]"));
        events.into_iter().map(|event| serde_json::from_str(event).unwrap()).collect()
    }
}

fn with(body: &Value, more: Value) -> Value {
    let mut body = body.clone();
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

fn hello(model: &str) -> Value {
    json!({ "model": model, "messages": [{ "role": "user", "content": "How many tons?" }], "max_tokens": 24, "seed": 1 })
}

fn list(value: &Value) -> &Vec<Value> {
    value.as_array().unwrap()
}

#[test]
fn echoed_log_probabilities_are_those_of_transformers_and_peft() {
    let brains = "brains.base.model = 'FIXTURES/olmo2'\nbrains.adapted = { model = 'FIXTURES/olmo2', adapter = 'FIXTURES/olmo2/adapter' }";
    let served = Served::start(brains, &[]);
    let expected: Value =
        serde_json::from_slice(&std::fs::read(format!("{FIXTURES}/olmo2/expected.json")).unwrap()).unwrap();
    let checkpoint = commonweal::models::Checkpoint::locate(&format!("{FIXTURES}/olmo2")).unwrap();
    let tokens = |text: &Value| checkpoint.tokenize(text.as_str().unwrap()).unwrap();
    let context = tokens(&expected["prompt"]);
    let prompts: Vec<_> =
        list(&expected["options"]).iter().map(|option| [context.clone(), tokens(option)].concat()).collect();
    // The second pass finds every prompt in the cache.
    for model in ["base", "adapted", "base"] {
        // As lm-evaluation-harness asks.
        let body = json!({ "model": model, "prompt": prompts, "echo": true, "logprobs": 1, "max_tokens": 1, "temperature": 0 });
        let answer = served.answer("completions", &body);
        assert_eq!(list(&answer["choices"]).len(), prompts.len());
        for ((choice, prompt), theirs) in list(&answer["choices"]).iter().zip(&prompts).zip(list(&expected[model])) {
            let logprobs = list(&choice["logprobs"]["token_logprobs"]);
            assert!(logprobs.len() == prompt.len() + 1 && logprobs[0].is_null());
            let ours: f64 = logprobs[context.len()..prompt.len()].iter().map(|it| it.as_f64().unwrap()).sum();
            assert!((ours - theirs.as_f64().unwrap()).abs() < 1e-4, "{model}: {ours} is not {theirs}");
            let likeliest = choice["logprobs"]["top_logprobs"][prompt.len()].as_object().unwrap();
            assert!(likeliest.values().eq([&logprobs[prompt.len()]]));
        }
    }
    // Longer than one step of the engine.
    let text = expected["prompt"].as_str().unwrap().repeat(5);
    let answer = served.answer(
        "completions",
        &json!({ "model": "base", "prompt": text, "echo": true, "logprobs": 0, "max_tokens": 0 }),
    );
    let (choice, count) = (&answer["choices"][0], checkpoint.tokenize(&text).unwrap().len());
    assert!(count > 264 && choice["text"] == text.as_str() && list(&choice["logprobs"]["tokens"]).len() == count);
    assert_eq!(answer["usage"], json!({ "prompt_tokens": count, "completion_tokens": 0, "total_tokens": count }));
}

#[test]
fn a_stream_adds_up_to_the_whole_reply_and_seeds_and_stops_hold() {
    let served = Served::start("brains.m.model = 'FIXTURES/qwen3'", &[]);
    let body = with(&hello("m"), json!({ "n": 3, "logprobs": true, "top_logprobs": 4 }));
    let (whole, events) = (served.answer(CHAT, &body), served.events(CHAT, &body));
    assert_eq!(events.last().unwrap()["usage"], whole["usage"]);
    let mut texts = Vec::new();
    for (index, choice) in list(&whole["choices"]).iter().enumerate() {
        let parts: Vec<_> =
            events.iter().map(|event| &event["choices"][0]).filter(|part| part["index"] == index).collect();
        let text: String = parts.iter().map(|part| part["delta"]["content"].as_str().unwrap()).collect();
        assert_eq!(text, choice["message"]["content"]);
        assert!(
            parts.iter().flat_map(|part| list(&part["logprobs"]["content"])).eq(list(&choice["logprobs"]["content"]))
        );
        assert_eq!(
            (&parts[0]["delta"]["role"], &parts[parts.len() - 1]["finish_reason"]),
            (&json!("assistant"), &choice["finish_reason"])
        );
        for token in list(&choice["logprobs"]["content"]) {
            let likeliest: Vec<_> =
                list(&token["top_logprobs"]).iter().map(|it| it["logprob"].as_f64().unwrap()).collect();
            assert!(
                likeliest.len() == 4
                    && likeliest.is_sorted_by(|a, b| a >= b)
                    && token["logprob"].as_f64() <= Some(likeliest[0])
            );
        }
        texts.push(text);
    }
    assert!(texts[0] != texts[1] && texts[1] != texts[2]);
    let reply = |more| served.answer(CHAT, &with(&hello("m"), more))["choices"][0].clone();
    let text = |more| reply(more)["message"]["content"].as_str().unwrap().to_owned();
    assert_eq!(text(json!({ "frequency_penalty": 0, "tools": [], "stop": null })), texts[0]);
    assert!(text(json!({ "seed": -2 })) != texts[0] && text(json!({ "seed": null })) != text(json!({ "seed": null })));
    assert_eq!(text(json!({ "top_k": 1 })), text(json!({ "temperature": 0, "seed": 5 })));

    let stop: String = texts[0].chars().skip(12).take(4).collect();
    let stopped = reply(json!({ "stop": [stop] }));
    assert_eq!(stopped["message"]["content"], texts[0].split(&stop).next().unwrap());
    assert_eq!(
        (&stopped["finish_reason"], &reply(json!({ "max_tokens": 2 }))["finish_reason"]),
        (&json!("stop"), &json!("length"))
    );
    let thinker = reply(json!({ "chat_template_kwargs": { "enable_thinking": true }, "max_tokens": 5 }));
    assert!(thinker["message"]["content"] == "" && thinker["message"]["reasoning_content"].is_string());
}

#[test]
fn each_model_has_its_own_adapter_and_steering() {
    let (folder, model) = (folder(), format!("{FIXTURES}/llama"));
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/steering/fixtures/statements.csv");
    assert_eq!(
        commonweal(folder.path(), &["vector", "--model", &model, "--data", data, "--out", "v.safetensors"]).status,
        0
    );
    let brains = "brains.script.script = 'greedy'
        brains.plain.model = ['FIXTURES/llama', 'FIXTURES/qwen3']
        brains.adapted = { model = 'FIXTURES/llama', adapter = 'FIXTURES/llama/adapter' }
        brains.steered = { model = 'FIXTURES/llama', steer = [{ vector = 'v.safetensors', layers = [0], scale = 4.0 }] }";
    let served = Served::start_in(folder, brains, &[]);
    let models: Value =
        serde_json::from_str(&served.exchange("GET /v1/models HTTP/1.1\r\nHost: localhost\r\n\r\n").1).unwrap();
    let mut names: Vec<_> = list(&models["data"]).iter().map(|model| model["id"].as_str().unwrap()).collect();
    names.sort_unstable();
    assert_eq!(names, ["adapted", "plain:1", "plain:2", "steered"]);
    let scores = |name: &&str| {
        let body = json!({ "model": name, "prompt": "How many tons?", "echo": true, "logprobs": 0, "max_tokens": 0 });
        served.answer("completions", &body)["choices"][0]["logprobs"]["token_logprobs"].to_string()
    };
    assert_eq!(names.iter().map(scores).collect::<std::collections::HashSet<_>>().len(), 4);
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let served = Served::start("brains.m.model = 'FIXTURES/qwen3'", &["--queue", "4"]);
    let image = json!([{ "role": "user", "content": [{ "type": "image_url", "image_url": {} }] }]);
    for (more, status, parameter) in [
        (json!({ "presence_penalty": 0.5 }), 400, "presence_penalty"),
        (json!({ "response_format": { "type": "json_object" } }), 400, "response_format"),
        (json!({ "temprature": 0 }), 400, "temprature"),
        (json!({ "temperature": -1 }), 400, "temperature"),
        (json!({ "max_tokens": "many" }), 400, "max_tokens"),
        (json!({ "top_logprobs": 3 }), 400, "top_logprobs"),
        (json!({ "stop": [""] }), 400, "stop"),
        (json!({ "n": 5 }), 400, "n"),
        (json!({ "messages": image }), 400, "messages[0].content[0].type"),
        (json!({ "messages": [{ "role": "tool", "content": "" }] }), 400, "messages[0].role"),
        (json!({ "chat_template_kwargs": { "style": 1 } }), 400, "chat_template_kwargs.style"),
        (json!({ "model": "gpt" }), 404, "model"),
    ] {
        let (given, body) = served.post(CHAT, &with(&hello("m"), more));
        assert_eq!((given, body["error"]["param"].as_str()), (status, Some(parameter)), "{body}");
    }
    for prompt in [json!([1, 99_999]), json!(""), json!([]), json!([[]])] {
        assert_eq!(
            served.post("completions", &json!({ "model": "m", "prompt": prompt })).1["error"]["param"],
            "prompt"
        );
    }
    let (_, too_long) = served.post(CHAT, &with(&hello("m"), json!({ "max_tokens": u64::MAX, "stream": true })));
    assert_eq!(too_long["error"]["code"], "context_length_exceeded");

    let fine = served.request(CHAT, &with(&hello("m"), json!({ "n": 4 })));
    let with_header = |header: &str| fine.replacen("\r\n", &format!("\r\n{header}\r\n"), 1);
    for (request, status) in [
        (fine.replace(&served.address, "rebound.example:8000"), 403),
        (fine.replace(&served.address, "localhost.example"), 403),
        (with_header("Origin: http://localhost:3000"), 403),
        (with_header("Sec-Fetch-Site: cross-site"), 403),
        (fine.replace("application/json", "text/plain"), 415),
        (fine.replace("Content-Length", "Length"), 411),
        (with_header(&format!("Padding: {}", "x".repeat(20_000))), 431),
        (served.request(CHAT, &"x".repeat(5 << 20).into()), 413),
        (fine.replace(CHAT, "embeddings"), 404),
        ("\u{1}\r\n\r\n".into(), 400),
        // No refusal has kept a place in the queue.
        (fine.clone(), 200),
    ] {
        assert_eq!(served.exchange(&request).0, status, "{}", &request[..request.len().min(200)]);
    }
}

#[test]
fn a_full_queue_refuses_and_a_client_that_hangs_up_frees_its_places() {
    let served = Served::start("brains.m.model = 'FIXTURES/llama'", &["--queue", "64"]);
    let soon = |what: &str, happens: &mut dyn FnMut() -> bool| {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !happens() {
            assert!(Instant::now() < deadline, "{what}");
        }
    };
    let status = || {
        std::thread::sleep(Duration::from_millis(100));
        served.post(CHAT, &hello("m")).0
    };
    for stream in [true, false] {
        // Many minutes of work, since echoed prompts share none.
        let body = json!({ "model": "m", "prompt": vec![7; 30_000], "n": 64, "echo": true, "stream": stream });
        let mut clients = Vec::new();
        soon("the queue never filled", &mut || {
            clients.push(served.send(&served.request("completions", &body)));
            status() == 429
        });
        drop(clients);
        // All 64 places, and not just that of a job that has ended.
        let all = with(&hello("m"), json!({ "n": 64, "max_tokens": 1 }));
        soon("the places stayed taken", &mut || status() == 200 && served.post(CHAT, &all).0 == 200);
    }
}

#[cfg(feature = "api")]
#[test]
fn an_api_brain_plays_through_the_server() {
    let served = Served::start("brains.m.model = 'FIXTURES/llama'", &[]);
    let brain = format!("{{ api = 'http://{}/v1', model = 'm', provider = 'vllm' }}", served.address);
    let study = format!(
        "scenario = 'corpus'\nbrains.b = {brain}\n[settings]\nworlds = ['fortune']\nlengths = [[5, 9]]\nchecks = []\navoid = []"
    );
    let (run, folder) = play(&Lab::new(), &study);
    let log = run.journal().episodes().next().unwrap().unwrap();
    let reply = &log.exchanges().next().unwrap().1.attempts[0].reply;
    assert!(!reply.text.is_empty() && reply.usage.is_some_and(|usage| usage.input > 50 && usage.output > 0));
    drop(served);
    Lab::new().replay(folder.path()).unwrap();
}

#[test]
fn a_brain_with_no_seat_is_served_beside_a_sweep() {
    let study = "scenario = 'trust'\nconditions.only.seats = ['hot', 'hot']
        brains.hot.model = 'FIXTURES/llama'\nbrains.idle.model = 'FIXTURES/llama'\n[sweep]\n";
    // A resolved study ends in an empty one.
    Served::start(study, &[]).answer(CHAT, &hello("idle"));
    let swept = format!("{study}'brains.hot.temperature' = [0.5, 2.0]");
    let served = Served::start(&swept, &["--brain", "hot", "--brain", "idle"]);
    for model in ["idle", "hot[temperature=0.5]"] {
        served.answer(CHAT, &hello(model));
    }
}

#[test]
fn a_study_with_no_such_brain_is_refused() {
    let folder = folder();
    let complaint =
        |arguments: &[&str]| commonweal(folder.path(), &[&["serve", "--port", "0"], arguments].concat()).err;
    assert!(complaint(&["fishery-scripted"]).contains("it has no local brain"));
    assert!(complaint(&["fishery", "--brain", "refrence"]).contains("the nearest is `reference`"));
}
