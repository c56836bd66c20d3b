//! The code for GPUs, against transformers and against the CPU's kernels. In a build for a GPU it runs there.

use std::sync::Arc;

use commonweal_models::steering::{Action, Positions, Probe, ReadAt, Steer as Along, Steering, Unit, Vector};
use commonweal_models::{Adapter, Checkpoint, Completion, Device, Engine, Job, Options, Piece, Segment};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::batching::{digits, program, run_all};
use crate::support::*;
use crate::transformers::{Expected, expected_blocks, relative_error};

const FAMILIES: [&str; 7] = ["llama", "llama3", "qwen2", "qwen3", "olmo2", "olmo3", "gptj"];

fn device() -> Device {
    Some(Device::chosen().unwrap()).filter(|device| *device != Device::Cpu).unwrap_or(Device::CandleCpu)
}

/// A fixture on a device.
struct Loaded {
    checkpoint: Checkpoint,
    engine: Engine,
    adapter: Arc<Adapter>,
}

fn load(name: &str, device: Device, options: &Options) -> Loaded {
    let checkpoint = Checkpoint::locate_on(fixture(name).to_str().unwrap(), device).unwrap();
    let adapter = Arc::new(Adapter::load(&fixture(name).join("adapter"), &checkpoint).unwrap());
    Loaded { engine: Engine::start_with(&checkpoint, options).unwrap(), checkpoint, adapter }
}

/// The same words, and numbers that differ only by rounding.
#[track_caller]
fn assert_alike(actual: &[Completion], expected: &[Completion], what: &str) {
    let split = |completions: &[Completion]| {
        let (mut words, mut numbers) = (completions.to_vec(), Vec::new());
        for piece in words.iter_mut().flat_map(|completion| &mut completion.pieces) {
            match piece {
                Piece::Scored { logprobs } => numbers.append(logprobs),
                Piece::Picked { probabilities, valid_mass, .. } => {
                    numbers.append(probabilities);
                    numbers.push(std::mem::take(valid_mass));
                }
                Piece::Spelled { valid_mass, .. } => numbers.push(std::mem::take(valid_mass)),
                _ => {}
            }
        }
        (words, numbers)
    };
    let (actual, expected) = (split(actual), split(expected));
    assert_eq!(actual.0, expected.0, "{what}");
    assert_close(&actual.1, &expected.1, 2e-4, what);
}

#[test]
fn every_family_matches_transformers_and_peft_in_one_batch_and_from_the_cache() {
    for (name, full_precision) in FAMILIES.into_iter().flat_map(|name| [(name, true), (name, false)]) {
        let Loaded { engine, adapter, .. } = load(name, device(), &Options { full_precision, ..Options::default() });
        let is_exact = full_precision || ["olmo2", "gptj"].contains(&name);
        let (tolerance, relative) = if is_exact { (1e-4, 5e-5) } else { (0.15, 0.1) };
        let expected = Expected::read(&fixture(name).join("expected.json"));
        let variants = [("base", None, &expected.base), ("adapted", Some(adapter), &expected.adapted)];
        let captures = [(); 2].map(|()| Arc::new(Capture::default()));
        let plain = variants.clone().map(|(_, adapter, _)| Job { adapter, ..expected.raw_job() });
        let watched = plain.iter().zip(&captures).map(|(job, seen)| Job { hooks: vec![seen.clone()], ..job.clone() });

        let mut completions = run_all(&engine, &watched.chain(plain.clone()).collect::<Vec<_>>());
        let cold = engine.work().cached_tokens;
        completions.extend(run_all(&engine, &plain));
        assert!(engine.work().cached_tokens > cold + 20);
        for (completion, (variant, _, scores)) in completions.iter().zip(variants.iter().cycle()) {
            let Piece::Scored { logprobs } = &completion.pieces[0] else { panic!() };
            assert_close(logprobs, scores, tolerance, &format!("{name}, {variant}, in f32: {is_exact}"));
        }
        for (capture, (variant, ..)) in captures.iter().zip(variants) {
            let error = relative_error(&capture.values(), &expected_blocks(name, variant));
            assert!(error < relative, "the blocks of {name}, {variant} are off by {error}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default()
    })]

    /// Prompts share starts of any length, and the cache is too small for them all.
    #[test]
    fn ragged_batches_give_what_the_cpu_gives(shapes in prop::collection::vec((1..200_usize, any::<[bool; 2]>()), 5)) {
        for name in ["qwen2", "olmo3", "gptj"] {
            let jobs = |loaded: &Loaded| -> Vec<Job> {
                let job = |&(len, [adapted, steered]): &(usize, [bool; 2])| Job {
                    adapter: adapted.then(|| loaded.adapter.clone()),
                    hooks: steered.then(|| Steer::by(2.0)).into_iter().collect(),
                    ..raw(&(digits(len) + "ab"), program())
                };
                shapes.iter().chain(&[(64, [false; 2]), (100, [false; 2])]).map(job).collect()
            };
            let cpu = load(name, Device::Cpu, &full_precision());
            let expected = run_all(&cpu.engine, &jobs(&cpu));
            let roomy = load(name, device(), &full_precision());
            assert_alike(&run_all(&roomy.engine, &jobs(&roomy)), &expected, name);

            let cap = roomy.engine.work().peak_cache_bytes * 2 / 3;
            let cramped = load(name, device(), &Options { cache_bytes: Some(cap), ..full_precision() });
            assert_alike(&run_all(&cramped.engine, &jobs(&cramped)), &expected, "with evictions");
            assert!(cramped.engine.work().peak_cache_bytes <= cap && cramped.engine.work().cached_tokens > 0);
        }
    }
}

#[test]
fn steering_probes_and_captures_at_single_blocks_give_what_the_cpu_gives() {
    use commonweal_models::steering::{Capture, Passage, Pooling};

    for name in FAMILIES {
        let [cpu, other] = [Device::Cpu, device()].map(|device| load(name, device, &full_precision()));
        let capture = |loaded: &Loaded, layers: &[usize]| {
            let capture = Capture::new(layers.iter().copied(), Pooling::Last);
            capture.run(&loaded.engine, [Passage::bare(digits(70))]).next().unwrap().unwrap()
        };
        assert_close(&capture(&other, &[1]).values, &capture(&cpu, &[1]).values, 1e-3, name);

        let vector = Vector::new(&cpu.checkpoint, "one text", &[0, 1], &capture(&cpu, &[0, 1])).unwrap();
        let mut steering = Steering::default();
        let add = Action::Add { scale: 0.5, unit: Unit::Raw };
        steering.steer(Along::new(&vector, Some(&[0]), add, Positions::Reply).unwrap());
        steering.probe("late", Probe::new(&vector, Some(&[1]), ReadAt::Reply).unwrap());
        let run = |loaded: &Loaded| {
            let attached = steering.attach();
            let job = raw(&digits(30), [Segment::Force("12".into()), score(&[" Yes"])]);
            let plain = logprobs(&loaded.engine, job.clone())[0];
            let completion = loaded.engine.run(Job { hooks: attached.hooks.clone(), ..job }).unwrap();
            let Piece::Scored { logprobs } = &completion.pieces[1] else { panic!() };
            assert!((logprobs[0] - plain).abs() > 0.01, "{name}");
            [logprobs[0], attached.readings(&completion)["late"]]
        };
        assert_close(&run(&other), &run(&cpu), 1e-3, name);
    }
}

#[test]
fn a_job_that_is_not_finite_spoils_neither_its_batch_mates_nor_the_next_user_of_its_pages() {
    let good = raw(&digits(20), program());
    let expected = run_all(&load("olmo2", Device::Cpu, &Options::default()).engine, std::slice::from_ref(&good));
    let Loaded { engine, .. } = load("olmo2", device(), &Options::default());
    let bad = Job { hooks: vec![Steer::by(f32::NAN)], ..raw(&digits(63), program()) };
    assert_refused(engine.run(bad.clone()), "not finite");
    let mut results = engine.run_all([good, bad]);
    assert_refused(results.remove(1), "not finite");
    assert_alike(&[results.remove(0).unwrap()], &expected, "beside it");
}

#[test]
fn what_a_device_cannot_do_is_refused() {
    for name in ["cpu", "cuda:0", "cuda:3", "metal:0", "candle-cpu"] {
        assert_eq!(name.parse::<Device>().unwrap().to_string(), name);
    }
    assert_eq!(" CUDA ".parse(), Ok(Device::Cuda(0)));
    for name in ["gpu", "cuda:", "cuda:-1", "cuda:0,1", "cpu:1", ""] {
        assert_refused(name.parse::<Device>(), "must be cpu, cuda, cuda:N");
    }
    let locate_on = |folder: &std::path::Path, device| Checkpoint::locate_on(folder.to_str().unwrap(), device);
    for missing in [Device::Cuda(200), Device::Metal(200)] {
        assert_refused(locate_on(&fixture("llama"), missing), "COMMONWEAL_DEVICE=cpu runs on the processor");
    }

    let huge = copy(&fixture("llama"));
    edit(&huge.path().join("config.json"), json!({ "hidden_size": 1 << 20, "intermediate_size": 1 << 20 }));
    assert_refused(locate_on(huge.path(), device()), &format!("on {}, the model in", device()));
    let Loaded { checkpoint, engine, .. } = load("llama", device(), &Options::default());
    let greedy = Options { cache_bytes: Some(1 << 50), ..Options::default() };
    assert_refused(Engine::start_with(&checkpoint, &greedy).map(drop), "the cache needs 1.13 PB");
    let adapter = Some(load("llama", Device::Cpu, &Options::default()).adapter);
    assert_refused(engine.run(Job { adapter, ..raw("1", [score(&["1"])]) }), "loaded for another device");
}
