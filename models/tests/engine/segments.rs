//! What each kind of segment writes and measures.

use std::sync::Arc;

use commonweal_models::{Engine, Job, Language, Options, Piece, Sampling, Segment};

use crate::puppet::{END, Table, puppet};
use crate::support::*;

/// P(1) = 0.6 x (0.2 + 0.3 x 0.5) = 0.21, P(10) = 0.3 and P(2) = 0.3; the rest is `1.5` and `x`.
const NUMBERS: Table<'_> = &[
    (":", &[(" ", 1.0)]),
    (" ", &[("1", 0.6), ("2", 0.3), ("x", 0.1)]),
    ("1", &[("0", 0.5), (".", 0.3), (END, 0.2)]),
    (".", &[("5", 0.5), ("\n", 0.5)]),
];

fn first_piece(engine: &Engine, job: Job) -> Piece {
    engine.run(job).unwrap().pieces.remove(0)
}

fn seeded(seed: u64, job: Job) -> Job {
    Job { sampling: Sampling { temperature: 1.0, seed, ..Sampling::GREEDY }, ..job }
}

fn written(text: &str, cut: bool) -> Piece {
    Piece::Free { text: text.into(), cut }
}

#[track_caller]
fn assert_masses(engine: &Engine, options: &[&[&str]], expected: &[f64]) {
    let Piece::Picked { probabilities, valid_mass, .. } = first_piece(engine, raw(":", [pick(options)])) else {
        panic!("not a pick");
    };
    assert_close(&probabilities.iter().map(|share| share * valid_mass).collect::<Vec<_>>(), expected, 1e-5, "masses");
}

#[test]
fn a_number_does_not_take_the_mass_of_longer_numbers() {
    let engine = puppet(NUMBERS);
    assert_masses(&engine, &[&[" 1"], &[" 2"]], &[0.21, 0.3]);
    assert_masses(&engine, &[&[" 1"], &[" 10"], &[" 1.5"], &[" 2"]], &[0.21, 0.3, 0.09, 0.3]);
    assert_masses(&engine, &[&[" 1"], &[" 1."], &[" 1.5"]], &[0.12, 0.09, 0.09]);
    assert_masses(&engine, &[&[" 1", " 10", " 1"], &[" x"]], &[0.51, 0.1]);
}

#[test]
fn a_word_does_not_take_the_mass_of_longer_words_or_options() {
    let engine = puppet(&[(":", &[("X", 0.8), ("Z", 0.2)]), ("X", &[("Z", 0.5), ("-", 0.3), (END, 0.2)])]);
    assert_masses(&engine, &[&["X"], &["Z"]], &[0.4, 0.2]);
    assert_masses(&engine, &[&["X"], &["X-"], &["XZ"]], &[0.16, 0.24, 0.4]);
}

#[test]
fn sampling_is_over_whole_options() {
    let engine = puppet(NUMBERS);
    let job = raw(":", [pick(&[&[" 1"], &[" 2", " x"]])]);
    // Token by token, the likeliest start is `1`.
    assert!(matches!(first_piece(&engine, job.clone()), Piece::Picked { index: 1, text, .. } if text == " 2"));
    let results = engine.run_all((0..600).map(|seed| seeded(seed, job.clone())));
    let ones = results.iter().filter(|r| matches!(r.as_ref().unwrap().pieces[0], Piece::Picked { index: 0, .. }));
    assert_close(&[ones.count() as f64 / 600.0], &[0.21 / 0.61], 0.06, "the share of ones");
}

#[test]
fn spelling_draws_from_the_model_given_a_valid_text() {
    // Masking alone would answer 1 nine times in ten. But most ones are the start of 15 or 1/3.
    let engine = puppet(&[
        (":", &[(" ", 1.0)]),
        (" ", &[("1", 0.9), ("2", 0.1)]),
        ("1", &[("5", 0.6), ("/", 0.3), ("0", 0.05), (END, 0.05)]),
    ]);
    let job = raw(":", [Segment::Spell(Arc::new(UpTo(10)))]);
    let spelled = |piece: &Piece| match piece {
        Piece::Spelled { text, valid_mass } => (text.clone(), *valid_mass),
        other => panic!("{other:?}"),
    };
    let draws = engine.run_all((0..1000).map(|seed| seeded(seed, job.clone())));
    let share = |text: &str| {
        draws.iter().filter(|draw| spelled(&draw.as_ref().unwrap().pieces[0]).0 == text).count() as f64 / 1000.0
    };
    assert_close(&[" 1", " 10", " 2"].map(share), &[0.045 / 0.19, 0.045 / 0.19, 0.1 / 0.19], 0.05, "the shares");

    let (likeliest, valid_mass) = spelled(&first_piece(&engine, job));
    assert_eq!(likeliest, " 2");
    assert_close(&[valid_mass], &[0.19], 1e-3, "the valid mass");
}

#[test]
fn spelling_tells_a_full_stop_from_a_decimal_point_as_a_pick_does() {
    /// Up to 10, and `1.5`.
    struct WithAHalf;
    impl Language for WithAHalf {
        fn could_start(&self, text: &str) -> bool {
            UpTo(10).could_start(text) || " 1.5".starts_with(text)
        }

        fn accepts(&self, text: &str) -> bool {
            UpTo(10).accepts(text) || text == " 1.5"
        }
    }
    let engine = puppet(NUMBERS);
    let languages: [(Arc<dyn Language>, _); 2] = [(Arc::new(UpTo(10)), 0.0), (Arc::new(WithAHalf), 0.09)];
    for (language, half) in languages {
        let job = raw(":", [Segment::Spell(language)]);
        let draws = engine.run_all((0..4000).map(|seed| seeded(seed, job.clone())));
        let mass = |wanted: &str| {
            let is_wanted = |piece: &Piece| matches!(piece, Piece::Spelled { text, .. } if text == wanted);
            let count = draws.iter().filter(|draw| is_wanted(&draw.as_ref().unwrap().pieces[0])).count();
            count as f64 / 4000.0 * (0.81 + half)
        };
        assert_close(&[" 1", " 10", " 2", " 1.5"].map(mass), &[0.21, 0.3, 0.3, half], 0.02, "the masses");
    }
}

#[test]
fn free_text_ends_at_the_turn_a_stop_a_sentence_or_the_limit() {
    let engine = puppet(&[
        (":", &[(" fish", 1.0)]),
        (" fish", &[("!", 1.0)]),
        ("!", &[(" ", 1.0)]),
        (" ", &[("2", 1.0)]),
        ("2", &[(".", 1.0)]),
        (".", &[("5", 1.0)]),
        ("5", &[(" tons", 1.0)]),
        (" tons", &[("?", 1.0)]),
        ("?", &[(" lake", 1.0)]),
    ]);
    for (segment, expected) in [
        (free(None, 99, &[]), written(" fish! 2.5 tons? lake", false)),
        (free(None, 3, &[]), written(" fish! ", true)),
        (free(Some(1), 99, &[]), written(" fish!", false)),
        (free(Some(2), 99, &[]), written(" fish! 2.5 tons?", false)),
        (free(None, 99, &["lake", ".5 to"]), written(" fish! 2", false)),
        (free(None, 99, &["ns?"]), written(" fish! 2.5 to", false)),
    ] {
        assert_eq!(first_piece(&engine, raw(":", [segment])), expected);
    }
}

#[test]
fn free_text_is_not_blank_and_has_no_special_tokens() {
    let first: &[_] = &[(END, 0.4), ("<|im_start|>", 0.2), ("<think>", 0.15), ("\n", 0.1), (" ", 0.1), ("x", 0.05)];
    let engine = puppet(&[(":", first), (" ", &[(END, 0.6), ("\n", 0.3), ("x", 0.1)])]);
    for seed in 0..20 {
        let piece = first_piece(&engine, seeded(seed, raw(":", [free(None, 9, &["\n"])])));
        assert!([written("x", false), written(" x", false)].contains(&piece), "{piece:?}");
    }
}

/// Whatever a segment tried and took back, the context after it is the prompt and the text that it reports.
#[test]
fn later_segments_see_exactly_the_reported_text() {
    let engine = start("llama", &Options::default());
    let after =
        |program: Vec<Segment>| engine.run(raw("Answer:", program.into_iter().chain([score(&[" Yes"])]))).unwrap();
    for segment in [pick(&[&[" 17"], &[" 3.5"], &[" lake"]]), Segment::Spell(Arc::new(UpTo(500))), score(&[" No way"])]
    {
        let completion = after(vec![segment]);
        let text = match &completion.pieces[0] {
            Piece::Picked { text, .. } | Piece::Spelled { text, .. } => text.clone(),
            _ => String::new(),
        };
        let forced = after(vec![Segment::Force(text)]);
        assert_eq!(
            (&completion.pieces[1], completion.completion_tokens),
            (&forced.pieces[1], forced.completion_tokens)
        );
    }

    let engine =
        puppet(&[(":", &[("X", 1.0)]), ("X", &[(" tons", 1.0)]), (" tons", &[("!", 1.0)]), (" ", &[("Z", 1.0)])]);
    let completion = engine.run(raw(":", [free(None, 9, &["tons!"]), free(None, 9, &[])])).unwrap();
    assert_eq!((completion.pieces, completion.completion_tokens), (vec![written("X ", false), written("Z", false)], 3));
}

#[test]
fn a_tree_of_texts_scores_each_as_it_scores_alone() {
    // More nodes than a step has rows, under a sliding window that is shorter than the texts.
    let engine = start("olmo3", &full_precision());
    let texts: Vec<String> = (0..700).map(|number| format!(" {number} tons")).collect();
    let together = logprobs(&engine, raw("They take", [score(&texts)]));
    for index in [0, 9, 350, 699] {
        let alone = logprobs(&engine, raw("They take", [score(&texts[index..=index])]));
        assert_close(&together[index..=index], &alone, 1e-4, &texts[index]);
    }
    assert_eq!(logprobs(&engine, raw("They take", [score(&[""])])), [0.0]);
}
