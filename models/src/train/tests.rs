//! Against PyTorch and PEFT (`fixtures/make_training.py`), and against the engine.

mod device;

use std::ops::Range;
use std::sync::Arc;

use super::tree::Tree;
use super::*;
use crate::checkpoint::Tensors;
use crate::kernel::Format;
use crate::{Adapter, Engine, Job, Message, Piece, Prompt, Segment};

const FAMILIES: [&str; 7] = ["llama", "llama3", "qwen2", "qwen3", "olmo2", "olmo3", "gptj"];
const NO_DROPOUT: Dropout = Dropout { rate: 0.0, key: 0 };

/// Longer than a band of attention, and odd. The script makes the same.
fn sequence(shift: u32) -> Sequence {
    Sequence::whole((0..150u32).map(|at| 5 + (at * at + 7 * at + shift) % 200).collect())
}

fn start(family: &str, format: Option<Format>) -> (Training, Network, Adapters) {
    let base = Checkpoint::locate(&format!("fixtures/{family}")).unwrap();
    let training = Training { from: Some(base.folder().join("adapter")), ..Training::new("") };
    let arithmetic = Arithmetic {
        kernel: Kernel::new(Instructions::available()[0]).unwrap(),
        format: format.unwrap_or(base.format),
    };
    let (mut adapters, _) = training.first_adapters(&base).unwrap();
    optimiser::each_adapter(&mut adapters).for_each(|lora| lora.repack(arithmetic));
    (training, Network::load(&base, arithmetic).unwrap(), adapters)
}

fn tensors(adapters: &Adapters, read: fn(&lora::Parameter) -> &[f32]) -> Vec<(String, Vec<usize>, Vec<f32>)> {
    adapters.iter().flatten().flatten().flat_map(|lora| lora.tensors(read)).collect()
}

fn relative_error(values: &[f32], expected: &[f32]) -> f32 {
    let error: f32 = values.iter().zip(expected).map(|(value, expected)| (value - expected).powi(2)).sum();
    (error / expected.iter().map(|value| value * value).sum::<f32>()).sqrt()
}

/// Each tensor's error is within `tolerance` of its own norm, and PyTorch has no tensor that we lack.
#[track_caller]
fn assert_match(family: &str, file: &str, ours: Vec<(String, Vec<usize>, Vec<f32>)>, tolerance: f32) {
    let theirs = Tensors::open(Path::new(&format!("fixtures/{family}")), &[file.to_owned()]).unwrap();
    assert_eq!(ours.len(), theirs.stored.len());
    for (name, shape, values) in ours {
        theirs.check(&name, &shape, "PyTorch").unwrap();
        let error = relative_error(&values, &theirs.values(&name).unwrap());
        assert!(error <= tolerance, "{family}, {name}: relative error {error}");
    }
}

#[test]
fn every_gradient_matches_pytorch_in_every_family() {
    for family in FAMILIES {
        for (format, tolerance) in [(Some(Format::F32), 2e-4), (None, 0.08)] {
            let (_, network, mut adapters) = start(family, format);
            network.learn(&mut adapters, Tree::new(&sequence(0), NO_DROPOUT), Some(1.0 / 149.0), false).unwrap();
            assert_match(
                family,
                "expected_gradients.safetensors",
                tensors(&adapters, |matrix| &matrix.gradient),
                tolerance,
            );
        }
    }
}

#[test]
fn steps_with_accumulation_clipping_and_decay_match_pytorch() {
    let (mut training, network, mut adapters) = start("olmo2", Some(Format::F32));
    training.recipe = Recipe {
        dropout: 0.0,
        learning_rate: 0.01,
        warmup: Some(2),
        weight_decay: 0.1,
        clip: 0.2,
        ..Recipe::default()
    };
    for step in 0..5 {
        let short = Sequence::whole(sequence(50 + step as u32).tokens[..21].to_vec());
        training.accumulate(&network, &mut adapters, &[(0, &sequence(step as u32)), (1, &short)]).unwrap();
        let (recipe, norm) = (&training.recipe, optimiser::gradient_norm(&mut adapters, network.arithmetic));
        optimiser::step(&mut adapters, network.arithmetic, recipe, step, recipe.rate(step, 5), norm);
    }
    assert_match("olmo2", "expected_steps.safetensors", tensors(&adapters, |matrix| &matrix.values), 1e-3);
}

#[test]
fn with_dropout_the_gradient_is_the_slope_of_the_loss_and_recomputing_changes_no_bit() {
    let dropout = Dropout { rate: 0.3, key: 5 };
    let gradients = |recompute| {
        let (_, network, mut adapters) = start("olmo2", None);
        network.learn(&mut adapters, Tree::new(&sequence(0), dropout), Some(1.0), recompute).unwrap();
        (tensors(&adapters, |matrix| &matrix.gradient), network, adapters)
    };
    let (kept, network, mut adapters) = gradients(false);
    assert_eq!(kept, gradients(true).0);

    let slope = optimiser::gradient_norm(&mut adapters, network.arithmetic);
    let mut loss_after_moving = |distance: f64| {
        for lora in adapters.iter_mut().flatten().flatten() {
            for lora::Parameter { values, gradient, .. } in lora.parameters() {
                values
                    .iter_mut()
                    .zip(gradient)
                    .for_each(|(value, gradient)| *value += *gradient * (distance / slope) as f32);
            }
            lora.repack(network.arithmetic);
        }
        network.learn(&mut adapters, Tree::new(&sequence(0), dropout), None, false).unwrap()
    };
    let measured = (loss_after_moving(0.005) - loss_after_moving(-0.01)) / 0.01;
    assert!((measured / slope - 1.0).abs() < 0.005, "{measured} against {slope}");
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let learnt = |threads: usize| {
        let (_, network, mut adapters) = start("llama", None);
        let chat = Sequence { targets: vec![41..60, 99..150], ..sequence(0) };
        let learn =
            || network.learn(&mut adapters, Tree::new(&chat, Dropout { rate: 0.3, key: 5 }), Some(1.0), false).unwrap();
        let loss = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(learn);
        (loss, tensors(&adapters, |matrix| &matrix.gradient))
    };
    assert!([2, 5].into_iter().all(|threads| learnt(threads) == learnt(1)));
}

#[test]
fn the_gradients_of_some_targets_and_of_the_others_add_up_to_pytorch_s() {
    for family in FAMILIES {
        let (_, network, mut adapters) = start(family, Some(Format::F32));
        for targets in [vec![1..40, 60..145], vec![40..60, 145..147], vec![147..148, 148..150]] {
            let part = Sequence { targets, ..sequence(0) };
            network.learn(&mut adapters, Tree::new(&part, NO_DROPOUT), Some(1.0 / 149.0), false).unwrap();
        }
        assert_match(family, "expected_gradients.safetensors", tensors(&adapters, |matrix| &matrix.gradient), 2e-4);
    }
}

#[test]
fn sequences_that_start_alike_share_rows_and_learn_what_they_would_alone() {
    // The first `shared` tokens of one sequence, and then those of another.
    let branch = |from: &Sequence, shared: usize, shift: u32, targets: Range<usize>| Sequence {
        tokens: [&from.tokens[..shared], &sequence(shift).tokens[shared..targets.end]].concat(),
        targets: vec![targets],
    };
    let (first, other) = (sequence(0), sequence(9));
    let second = branch(&first, 70, 1, 60..141);
    let twig = branch(&second, 101, 2, 120..133);
    let (late, within) = (branch(&first, 90, 3, 149..150), branch(&first, 40, 0, 30..40));
    let batch = [&twig, &first, &other, &late, &second, &within, &second].map(|sequence| (NO_DROPOUT, sequence));
    let sizes = |most_rows| Vec::from_iter(Tree::plant(&batch, most_rows).map(|tree| tree.rows.len()));
    assert_eq!(sizes(1000), [149 + 59 + 70 + 31, 149]);
    assert!(sizes(220).len() > 2 && sizes(220).iter().all(|rows| *rows <= 220));

    for family in FAMILIES {
        let learnt = |at_once: usize| {
            let (_, network, mut adapters) = start(family, Some(Format::F32));
            let learn = |part| network.learn_all(&mut adapters, part, Some(1.0)).unwrap();
            let loss: f64 = batch.chunks(at_once).map(learn).sum();
            (loss, tensors(&adapters, |matrix| &matrix.gradient))
        };
        let ((loss, together), (expected_loss, alone)) = (learnt(batch.len()), learnt(1));
        assert!((loss / expected_loss - 1.0).abs() < 1e-6, "{family}: {loss} against {expected_loss}");
        for ((name, _, together), (.., alone)) in together.iter().zip(&alone) {
            assert!(relative_error(together, alone) < 1e-4, "{family}, {name}");
        }
    }
}

fn training_on(lines: &str) -> (Training, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("data.jsonl"), lines).unwrap();
    let recipe =
        Recipe { rank: 4, alpha: 8.0, learning_rate: 0.01, length: 96, batch: 2, epochs: 6, ..Recipe::default() };
    (Training { recipe, ..Training::new(folder.path().join("data.jsonl")) }, folder)
}

fn go_on(_: &History) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

const CHAT: &str =
    r#"{"messages": [{"role": "user", "content": "How many?"}, {"role": "assistant", "content": "Ten tons."}]}"#;
const DOCUMENT: &str =
    r#"{"text": "The lake was shared by five fishers, and each of them took ten tons in every month of the year."}"#;

#[test]
fn a_chat_is_scored_on_its_reply_as_the_engine_scores_it_and_is_learnt() {
    let base = Checkpoint::locate("fixtures/llama").unwrap();
    let (mut training, folder) = training_on(CHAT);
    (training.validation, training.recipe.epochs) = (Some(training.data.clone()), 40);
    let history = training.run(&base, &folder.path().join("out"), go_on).unwrap();
    assert!(history.validation.last().unwrap().1 < 0.8 * history.validation[0].1, "{:?}", history.validation);

    let [mut chat] = <[_; 1]>::try_from(data::read(&training.data, &base, 96).unwrap()).unwrap();
    assert_eq!(chat.targets[0].len(), base.tokenizer.encode_continuation("Ten tons.").unwrap().len() + 1);
    chat.targets[0].end -= 1;
    let trained = Training { from: Some(folder.path().join("out")), ..training };
    let (network, (mut adapters, _)) = (load(&base).unwrap(), trained.first_adapters(&base).unwrap());
    optimiser::each_adapter(&mut adapters).for_each(|lora| lora.repack(network.arithmetic));
    let loss = network.learn(&mut adapters, Tree::new(&chat, NO_DROPOUT), None, false).unwrap();

    let prompt = Prompt::Chat(vec![Message { role: "user".into(), content: "How many?".into() }]);
    let adapter = Some(Arc::new(Adapter::load(&folder.path().join("out"), &base).unwrap()));
    let job = Job {
        adapter,
        thinking: Some(false),
        ..Job::new(prompt, vec![Segment::Score { texts: vec!["Ten tons.".into()] }])
    };
    let Piece::Scored { logprobs } = Engine::start(&base).unwrap().run(job).unwrap().pieces.remove(0) else { panic!() };
    assert!((logprobs[0] + loss).abs() < 0.1, "{logprobs:?} against {loss}");
}

#[test]
fn a_training_that_is_stopped_or_killed_resumes_to_the_same_bits() {
    let base = Checkpoint::locate("fixtures/llama").unwrap();
    let (mut training, folder) = training_on(&[DOCUMENT, CHAT, DOCUMENT, DOCUMENT].join("\n"));
    (training.validation, training.checkpoint_every) = (Some(training.data.clone()), Duration::ZERO);
    let [whole, broken] = ["whole", "broken"].map(|name| folder.path().join(name));
    let history = training.run(&base, &whole, go_on).unwrap();

    training
        .run(&base, &broken, |history| if history.losses.len() == 2 { ControlFlow::Break(()) } else { go_on(history) })
        .unwrap();
    let kill = |history: &History| {
        if history.losses.len() == 5 { std::panic::resume_unwind(Box::new(())) } else { go_on(history) }
    };
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| training.run(&base, &broken, kill))).is_err());
    assert!(Adapter::load(&broken, &base).is_err(), "an unfinished training must not pass for an adapter");
    let other = Training { recipe: Recipe { seed: 1, ..training.recipe.clone() }, ..training.clone() };
    assert!(other.run(&base, &broken, go_on).unwrap_err().to_string().contains("`seed` was 0 and is now 1"));

    assert_eq!(training.run(&base, &broken, go_on).unwrap(), history);
    let hash = |folder: &Path| Adapter::load(folder, &base).unwrap().content_hash().to_owned();
    assert_eq!(hash(&whole), hash(&broken));
    assert_eq!(training.run(&base, &whole, |_| panic!("it is finished")).unwrap(), history);
}

#[test]
fn a_budget_of_tokens_is_met_exactly_whatever_the_data() {
    let base = Checkpoint::locate("fixtures/llama").unwrap();
    for lines in [CHAT.to_owned(), [DOCUMENT; 9].join("\r\n\r\n"), format!("\u{feff}{DOCUMENT}")] {
        let (mut training, folder) = training_on(&lines);
        training.recipe.tokens = Some(123);
        assert_eq!(training.run(&base, &folder.path().join("out"), go_on).unwrap().tokens, 123);
    }
}

#[test]
fn a_loss_that_is_not_finite_stops_with_a_good_checkpoint_and_no_adapter() {
    let base = Checkpoint::locate("fixtures/llama").unwrap();
    let (mut training, folder) = training_on(DOCUMENT);
    (training.recipe.learning_rate, training.checkpoint_every) = (1e30, Duration::ZERO);
    assert!(training.run(&base, folder.path(), go_on).unwrap_err().to_string().contains("not finite"));
    assert!(Adapter::load(folder.path(), &base).is_err());
    let kept = Tensors::open(folder.path(), &["checkpoint.safetensors".to_owned()]).unwrap();
    assert!(kept.stored.keys().all(|name| kept.values(name).unwrap().iter().all(|value| value.is_finite())));
}

#[test]
fn a_bad_line_is_named_and_a_foreign_adapter_is_never_overwritten() {
    let base = Checkpoint::locate("fixtures/llama").unwrap();
    let long = CHAT.replace("How many?", &"x y ".repeat(200));
    let cases = [
        ("{\"text\": \"cut", "line 3 does not start whole JSON"),
        ("{\"txt\": \"x\"}", "line 3: it needs either"),
        (&CHAT.replace("assistant", "bot"), "line 3: the role `bot`"),
        (&CHAT.replace("assistant", "user"), "line 3: the chat has no message from the assistant"),
        (&long, "chats are never cut"),
    ];
    for (line, cause) in cases {
        let (training, folder) = training_on(&format!("{DOCUMENT}\n\n{line}\n"));
        let error = training.run(&base, &folder.path().join("out"), go_on).unwrap_err().to_string();
        assert!(error.contains("data.jsonl") && error.contains(cause), "{error}");
        assert!(!folder.path().join("out").exists());
    }
    let (training, folder) = training_on(DOCUMENT);
    std::fs::write(folder.path().join(adapter::WEIGHTS), "precious").unwrap();
    assert!(training.run(&base, folder.path(), go_on).unwrap_err().to_string().contains("from elsewhere"));
}
