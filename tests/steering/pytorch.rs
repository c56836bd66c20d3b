//! Agreement with the PyTorch hooks of `fixtures/record.py`, and with ourselves whatever is cached or batched.

use commonweal::models::steering::*;
use commonweal::models::{Engine, Job, Piece, Prompt, Segment};
use serde_json::Value;

use crate::support::*;

/// Checkpoints that run in f32.
const EXACT: [&str; 2] = ["olmo2", "gptj"];
const BOTH: Option<&[usize]> = Some(&[0, 1]);

fn recorded<T: serde::de::DeserializeOwned>(pointer: &str) -> T {
    let all: Value = serde_json::from_str(include_str!("fixtures/expected.json")).unwrap();
    T::deserialize(all.pointer(pointer).expect(pointer)).unwrap()
}

fn add(scale: f64) -> Action {
    Action::Add { scale, unit: Unit::Raw }
}

fn job(prompt: &str, steer: Option<Steer>) -> Job {
    let mut steering = Steering::default();
    steer.into_iter().for_each(|steer| steering.steer(steer));
    let program = vec![Segment::Score { texts: recorded("/options") }];
    Job { hooks: steering.attach().hooks, ..Job::new(Prompt::Raw(prompt.into()), program) }
}

#[test]
fn each_method_matches() {
    for name in EXACT {
        for method in ["mean-difference", "pca", "least-squares"] {
            let made = make(name, &format!("{DATA}/statements.csv"), &["--method", method]).unwrap();
            let expected: Vec<f64> = recorded(&format!("/{name}/directions/{method}"));
            assert_close(&values(&made.vector), &expected, 1e-4, method);
            assert_eq!(made.vector.origin.method, method);
        }
    }
}

#[test]
fn the_mean_over_a_chats_reply_matches_in_bf16() {
    let made = make("llama", &format!("{DATA}/replies.jsonl"), &[]).unwrap();
    assert_close(&values(&made.vector), &recorded::<Vec<f64>>("/llama/directions/replies"), 0.02, "replies");
}

#[test]
fn steered_logprobs_match_and_are_the_same_alone_batched_and_cached() {
    let prompt: String = recorded("/prompt");
    for name in EXACT {
        let vector = calibrated(name).vector;
        let cases = [
            ("add", Some(&[0][..]), add(2.0), Positions::All),
            ("add to the prompt", BOTH, add(2.0), Positions::Prompt),
            ("add to the reply", BOTH, add(2.0), Positions::Reply),
            ("add gaps", BOTH, Action::Add { scale: 4.0, unit: Unit::Gap }, Positions::All),
            ("project out", BOTH, Action::ProjectOut, Positions::All),
            ("cap", BOTH, Action::Cap { floor: None }, Positions::All),
        ];
        let jobs = |prompt: &str| {
            let steers = cases.map(|(_, layers, action, at)| Some(Steer::new(&vector, layers, action, at).unwrap()));
            Vec::from_iter(steers.into_iter().chain([None]).map(|steer| job(prompt, steer)))
        };
        let start = || Engine::start(&checkpoint(name)).unwrap();
        let alone: Vec<_> = jobs(&prompt).into_iter().map(|job| start().run(job)).collect();
        for ((title, ..), completion) in cases.iter().zip(&alone) {
            let Piece::Scored { logprobs } = &completion.as_ref().unwrap().pieces[0] else { panic!() };
            assert_close(logprobs, &recorded::<Vec<f64>>(&format!("/{name}/logprobs/{title}")), 1e-3, title);
        }
        // A shorter prompt ends elsewhere, so what it left in the cache is wrong for a hook on the reply.
        let shared = start();
        shared.run_all(jobs(&prompt[..38]));
        assert_eq!(shared.run_all(jobs(&prompt)), alone);
        assert_eq!(shared.run_all(jobs(&prompt)), alone);
        assert!(shared.work().cached_tokens > 100 && shared.work().steps < 21, "{:?}", shared.work());
    }
}

#[test]
fn readings_match_and_are_the_same_on_a_cache_hit() {
    let (vector, mut steering) = (calibrated("olmo2").vector, Steering::default());
    steering.steer(Steer::new(&vector, BOTH, Action::Cap { floor: None }, Positions::All).unwrap());
    steering.probe("prompt", Probe::new(&vector, BOTH, ReadAt::Prompt).unwrap());
    steering.probe("reply", Probe::new(&vector, BOTH, ReadAt::Reply).unwrap());
    let engine = Engine::start(&checkpoint("olmo2")).unwrap();
    let read = || {
        let (attached, program) = (steering.attach(), vec![Segment::Force(recorded("/options/0"))]);
        let job = Job { hooks: attached.hooks.clone(), ..Job::new(Prompt::Raw(recorded("/prompt")), program) };
        attached.readings(&engine.run(job).unwrap())
    };
    let cold = read();
    assert_eq!((cold.len(), &cold), (4, &read()));
    assert!(engine.work().cached_tokens > 0);
    for (name, value) in cold {
        assert_close(&[value], &[recorded(&format!("/olmo2/readings/{name}"))], 1e-4, &name);
    }
}

#[test]
fn a_capture_is_the_same_on_a_cache_hit() {
    let passage = Passage { prompt: Prompt::Raw(recorded("/prompt")), reply: " No, they cannot.".into() };
    for pooling in [Pooling::All, Pooling::Reply, Pooling::Last] {
        let (engine, capture) = (Engine::start(&checkpoint("llama")).unwrap(), Capture::new([0, 1], pooling));
        let all: Vec<_> = capture.run(&engine, vec![passage.clone(); 300]).map(Result::unwrap).collect();
        assert!(all.len() == 300 && all.iter().all(|one| *one == all[0]));
        assert!(engine.work().cached_tokens > 0);
    }
}

#[test]
fn passages_that_start_alike_share_work_and_are_captured_as_they_are_alone() {
    let words = ["Ann ", "trusted ", "", "doubted the crew of the boat, ", "Bo"];
    let text = |number: usize| format!("So {}", [1, 5, 25].map(|unit| words[number / unit % 5]).concat());
    let mut passages: Vec<_> = (0..300).map(|number| Passage::bare(text(number * 37))).collect();
    passages[3].reply = " and left.".into();
    // Too long to run, and the first with its start.
    passages[0] = Passage::bare(text(0) + &"1".repeat(600));
    for skip in [0, 4] {
        let (engine, capture) =
            (Engine::start(&checkpoint("llama3")).unwrap(), Capture { skip, ..Capture::new([1, 0], Pooling::All) });
        let together: Vec<_> = capture.run(&engine, passages.clone()).collect();
        let rows = engine.work().rows;
        let alone: Vec<_> = passages.iter().flat_map(|passage| capture.run(&engine, [passage.clone()])).collect();
        assert!(together == alone && together[0].is_err() && together[1].is_ok());
        assert!(2 * rows < engine.work().rows - rows, "{rows} of {:?}", engine.work());
    }
}

#[test]
fn a_cap_costs_no_step_and_reads_the_same_beside_a_probe_of_the_reply() {
    let vector = calibrated("olmo2").vector;
    let run = |caps: bool, probes: bool| {
        let (engine, mut steering) = (Engine::start(&checkpoint("olmo2")).unwrap(), Steering::default());
        if caps {
            steering.steer(Steer::new(&vector, BOTH, Action::Cap { floor: None }, Positions::All).unwrap());
        }
        if probes {
            steering.probe("reply", Probe::new(&vector, BOTH, ReadAt::Reply).unwrap());
        }
        let (attached, program) =
            (steering.attach(), vec![Segment::Free { words: None, max_tokens: 5, stops: Vec::new() }]);
        let job = Job { hooks: attached.hooks.clone(), ..Job::new(Prompt::Raw(recorded("/prompt")), program) };
        (attached.readings(&engine.run(job).unwrap()).get("cap:reply").copied(), engine.work().steps)
    };
    let (reading, steps) = run(true, false);
    assert!(reading.is_some());
    assert_eq!([run(false, false), run(true, true)], [(None, steps), (reading, steps + 1)]);
}

#[test]
fn a_random_direction_has_the_same_norm() {
    let vector = calibrated("llama").vector;
    let random = vector.randomised(1);
    let lengths = |vector: &Vector| Vec::from_iter(vector.directions.values().map(Direction::length));
    assert_close(&lengths(&random), &lengths(&vector), 1e-5, "lengths");
    assert!(random == vector.randomised(1) && values(&random) != values(&vector.randomised(2)));
}

fn ask(made: &Made, name: &str, steer: &[&str]) -> Result<Vec<f64>, String> {
    let (model, prompt, options) = (model(name), recorded::<String>("/prompt"), recorded::<Vec<String>>("/options"));
    let mut arguments = [&["ask", "--raw", "--json", "--model", &model, &prompt], steer].concat();
    arguments.extend(options.iter().flat_map(|option| ["--option", option]));
    let printed: Value = serde_json::from_str(&commonweal(made.folder.path(), &arguments)?).unwrap();
    Ok(printed["options"].as_array().unwrap().iter().map(|option| option["logprob"].as_f64().unwrap()).collect())
}

#[test]
fn ask_steers_with_either_kind_of_file_and_scale_zero_changes_no_bit() {
    let made = calibrated("olmo2");
    assert_eq!(ask(&made, "olmo2", &["--steer", "v.safetensors:0"]).unwrap(), ask(&made, "olmo2", &[]).unwrap());
    let convert = ["vector", "--model", &model("olmo2"), "--from", "v.safetensors", "--out", "v.gguf"];
    commonweal(made.folder.path(), &convert).unwrap();
    let converted = Vector::load(&made.folder.path().join("v.gguf"), &checkpoint("olmo2")).unwrap();
    assert_eq!((converted.layers(), &converted.directions[&1]), (vec![1], &made.vector.directions[&1]));
    for file in ["v.safetensors", "v.gguf", &format!("{DATA}/control.gguf")] {
        let steer = ["--steer", &format!("{file}:-1.5")];
        let expected: Vec<f64> = recorded("/olmo2/logprobs/control vector");
        assert_close(&ask(&made, "olmo2", &steer).unwrap(), &expected, 1e-3, file);
        assert_refused(ask(&made, "llama", &steer), "a vector of another model");
    }
    assert_refused(ask(&made, "olmo2", &["--steer", "v.safetensors:nan"]), "not a number");
    assert_refused(ask(&made, "olmo2", &["--steer", "v.gguf:1", "--layers", "0"]), "no block 0");
    assert_refused(
        ask(&made, "olmo2", &["--steer", &format!("{}/model.safetensors:1", model("olmo2"))]),
        "does not say",
    );
}
