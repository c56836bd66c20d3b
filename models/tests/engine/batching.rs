//! A reply is bit-identical alone, batched, cold or cached, and work is shared only where the content is the same.

use std::sync::Arc;

use commonweal_models::{
    Adapter, BlockOutput, Checkpoint, Completion, Engine, Error, Hook, Instructions, Job, Options, Sampling, Segment,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::support::*;

/// One token for each digit.
pub fn digits(count: usize) -> String {
    (0..count).map(|index| char::from(b'0' + (index * index / 7 % 10) as u8)).collect()
}

pub fn program() -> Vec<Segment> {
    let numbers = (0..=12).map(|number| vec![format!(" {number}")]).collect();
    vec![
        free(Some(3), 12, &["e", " t"]),
        Segment::Force("\nAnswer:".into()),
        Segment::Pick { options: numbers },
        Segment::Spell(Arc::new(UpTo(99))),
        score(&[" Yes", " No, they cannot"]),
    ]
}

/// Prompts that share starts of any length, some of them whole pages or the whole prompt.
fn jobs(name: &'static str) -> impl Strategy<Value = Vec<Job>> {
    let adapter = adapter(name);
    let shared = prop_oneof![1..330_usize, prop::sample::select(vec![63, 64, 65, 128])];
    let job = (shared, "[ab ]{0,3}", any::<[bool; 2]>(), 0..3_u64).prop_map(
        move |(shared, rest, [adapted, steered], seed)| Job {
            adapter: adapted.then(|| adapter.clone()),
            hooks: steered.then(|| Steer::by(2.0)).into_iter().collect(),
            sampling: Sampling { temperature: 0.9, top_p: 0.95, top_k: None, seed },
            ..raw(&(digits(shared) + &rest), program())
        },
    );
    prop::collection::vec(job, 8..14)
}

pub fn run_all(engine: &Engine, jobs: &[Job]) -> Vec<Completion> {
    engine.run_all(jobs.to_vec()).into_iter().map(Result::unwrap).collect()
}

fn assert_invariant(checkpoint: &Checkpoint, jobs: &[Job], instructions: Instructions) {
    let start = |threads, cache_bytes| {
        let options =
            Options { threads: Some(threads), cache_bytes, instructions: Some(instructions), ..Options::default() };
        Engine::start_with(checkpoint, &options).unwrap()
    };
    let alone: Vec<Completion> = jobs.iter().map(|job| start(1, None).run(job.clone()).unwrap()).collect();
    let engine = start(3, None);
    assert_eq!(run_all(&engine, jobs), alone, "batched");
    let cold = engine.work();
    assert_eq!(run_all(&engine, jobs), alone, "cached");
    assert!(engine.work().cached_tokens > cold.cached_tokens);

    let cap = cold.peak_cache_bytes / 2;
    let cramped = start(2, Some(cap));
    assert_eq!(run_all(&cramped, jobs), alone, "with evictions");
    assert!(cramped.work().peak_cache_bytes <= cap);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 6, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default()
    })]

    #[test]
    fn replies_do_not_depend_on_the_batch_or_the_cache(
        jobs in jobs("llama"), instructions in prop::sample::select(Instructions::available()),
    ) {
        assert_invariant(&locate(&fixture("llama")), &jobs, instructions);
    }

    #[test]
    fn nor_do_they_under_a_sliding_window(jobs in jobs("qwen2")) {
        assert_invariant(&locate(&fixture("qwen2")), &jobs, Instructions::available()[0]);
    }
}

#[test]
#[ignore = "downloads SmolLM2-135M-Instruct"]
fn nor_do_they_on_a_real_model() {
    let job = |seed: u64| Job {
        sampling: Sampling { temperature: 1.0, seed, ..Sampling::GREEDY },
        ..chat(
            &format!("Lake {} holds {} tons. How many do you take?", seed % 3, digits(70 * seed as usize)),
            program(),
        )
    };
    let checkpoint = Checkpoint::locate("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap();
    assert_invariant(&checkpoint, &(0..5).map(job).collect::<Vec<_>>(), Instructions::available()[0]);
}

#[test]
fn equal_prompts_are_computed_once_and_logits_only_where_read() {
    let engine = start("llama", &Options::default());
    run_all(&engine, &vec![raw(&digits(1000), [score(&["1"])]); 300]);
    assert_eq!((engine.work().rows, engine.work().logit_rows), (1000 + 299, 300));
}

#[test]
fn the_cache_is_keyed_by_content_and_not_by_name() {
    let checkpoint = locate(&fixture("llama"));
    let engine = Engine::start(&checkpoint).unwrap();
    let run = |adapter: Option<Adapter>, hooks: Vec<Arc<dyn Hook>>| {
        let before = engine.work().cached_tokens;
        let job = Job { adapter: adapter.map(Arc::new), hooks, ..raw(&digits(100), [score(&["1"])]) };
        (logprobs(&engine, job)[0], engine.work().cached_tokens - before)
    };
    let folder = copy(&fixture("llama/adapter"));
    let (first, cached) = run(Adapter::load(folder.path(), &checkpoint).ok(), Vec::new());
    assert_eq!(cached, 0);
    assert_eq!(run(Adapter::load(&fixture("llama/adapter"), &checkpoint).ok(), Vec::new()), (first, 99));

    edit(&folder.path().join("adapter_config.json"), json!({ "lora_alpha": 12 }));
    let mut seen = vec![first];
    for (adapter, hooks) in [
        (Adapter::load(folder.path(), &checkpoint).ok(), vec![]),
        (None, vec![]),
        (None, vec![Steer::by(1.0)]),
        (None, vec![Steer::by(2.0)]),
    ] {
        let (logprob, cached) = run(adapter, hooks);
        assert!(cached == 0 && !seen.contains(&logprob));
        seen.push(logprob);
    }
    assert_eq!(run(None, vec![Steer::by(2.0)]), (seen[4], 99));
}

#[test]
fn a_capturing_hook_sees_cached_and_forced_positions() {
    let engine = start("llama", &Options::default());
    for _ in 0..2 {
        let capture = Arc::new(Capture::default());
        engine.run(Job { hooks: vec![capture.clone()], ..raw(&digits(70), [Segment::Force("123".into())]) }).unwrap();
        assert_eq!(capture.values().len(), 2 * 73 * 32);
    }
}

struct Panics;

impl Hook for Panics {
    fn content_hash(&self) -> &str {
        "panics"
    }

    fn after_block(&self, _: BlockOutput<'_>) {
        panic!("on purpose");
    }
}

#[test]
fn a_failing_job_leaves_its_batch_mates_alone() {
    let good = raw(&digits(80), program());
    let expected = start("olmo2", &Options::default()).run(good.clone());
    let engine = start("olmo2", &Options::default());
    engine.submit(good.clone(), |_| panic!("on purpose"));
    let mut results = engine.run_all([
        raw(&digits(513), [score(&["1"])]),
        raw(&digits(510), [free(None, 1, &[]), free(None, 1, &[]), free(None, 1, &[])]),
        raw(&digits(510), [score(&["123"])]),
        Job { hooks: vec![Arc::new(Panics)], ..good.clone() },
        Job { hooks: vec![Steer::by(f32::NAN)], ..good.clone() },
        good.clone(),
    ]);
    assert_eq!(results.pop().unwrap(), expected);
    assert_refused(results.pop().unwrap(), "not finite");
    assert_refused(results.pop().unwrap(), "a hook panicked: on purpose");
    assert_eq!(results, vec![Err(Error::Context { needed: 513, limit: 512 }); 3]);
    assert_eq!(engine.run(good), expected);
}

#[test]
fn what_a_failed_job_left_in_its_pages_changes_no_bit() {
    for name in ["llama", "olmo2"] {
        let (clean, soiled) = (start(name, &Options::default()), start(name, &Options::default()));
        for length in [1, 2, 17, 40, 63, 64, 65, 96, 33] {
            let failing = Job { hooks: vec![Steer::by(f32::NAN)], ..raw(&digits(256), program()) };
            assert_refused(soiled.run(failing), "not finite");
            let good = raw(&digits(length), program());
            assert_eq!(soiled.run(good.clone()).unwrap(), clean.run(good).unwrap());
        }
    }
}

#[test]
fn every_job_is_answered_when_the_engine_is_dropped() {
    let engine = start("llama", &Options::default());
    let (sender, receiver) = std::sync::mpsc::channel();
    for _ in 0..20 {
        let sender = sender.clone();
        engine.submit(raw(&digits(20_000), program()), move |result| sender.send(result).unwrap());
    }
    drop(engine);
    assert_eq!(receiver.try_iter().map(|result| assert_refused(result, "stopped")).count(), 20);
}
