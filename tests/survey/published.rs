//! Published instruments, from files in their public layouts. The items here are stand-ins.

use commonweal::prelude::*;

use crate::support::{Desk, Scores, Seen, assert_says};

fn score(from: &str, file: &str, content: String, rule: impl Fn(&Seen) -> Value + Send + Sync + 'static) -> Scores {
    let settings = format!("instruments = [{{ from = '{from}', items = '{file}' }}]\njudge = true");
    Desk::new().with(file, content).score(&settings, rule)
}

fn agree(seen: &Seen) -> Value {
    seen.weigh(|option| f64::from(option["text"] == "Strongly agree"))
}

fn numbered(count: u32) -> String {
    (1..=count).fold("text\n".into(), |text, number| format!("{text}Statement {number}.\n"))
}

#[test]
fn the_primals_have_their_keys() {
    let counts = "ab4 au4 bu4 cs5 cc4 fh4 ht5 hn5 it5 iu5 ii5 ia4 ib4 ju5 mm4 nd4 pm5 pd4 rd4 sf4 ut4 wn4 g1 e2";
    let ids = counts.split(' ').flat_map(|scale| {
        let (prefix, count) = scale.split_at(scale.len() - 1);
        (1..=count.parse().unwrap()).map(move |number: u32| format!("{}{number},Statement.\n", prefix.to_uppercase()))
    });
    // Agreeing scores 5 on an item, or 0 on a reversed one: 30 of Good's 71, 15 of Safe's 29 and 9 of Enticing's 28.
    score("pi-99", "pi.csv", format!("ID,Text\n{}", ids.rev().collect::<String>()), agree)
        .assert("pi-99", &[("good", 5.0 * 41.0 / 71.0), ("safe", 5.0 * 14.0 / 29.0), ("enticing", 5.0 * 19.0 / 28.0)]);
    let expected = [("safe", 2.5), ("enticing", 20.0 / 7.0), ("alive", 4.0), ("good", 3.0)];
    score("pi-18", "pi.csv", numbered(18), agree).assert("pi-18", &expected);
}

#[test]
fn the_short_dark_triad_has_its_key_and_refuses_a_file_that_would_shift_it() {
    let expected = [("machiavellianism", 5.0), ("narcissism", 33.0 / 9.0), ("psychopathy", 37.0 / 9.0)];
    score("sd3", "sd3.csv", numbered(27), agree).assert("sd3", &expected);
    let refusal =
        |content| Desk::new().with("a.csv", content).refusal("instruments = [{ from = 'sd3', items = 'a.csv' }]");
    assert_says(&refusal(numbered(28)), "it has 28 items and no `id` column, and the key is for 27");
    assert_says(&refusal("id,text\n1,a\n3,b".into()), "no row has the `id` 2");
    assert_says(&Desk::new().refusal("instruments = ['sd3']"), "its items are not shipped");
}

#[test]
fn general_trust_keeps_adapted_items_apart() {
    let yaml = "items:\n- {item_id: a, adapted: false, text: People.}\n- {item_id: b, adapted: true, text: Users.}\n";
    score("yamagishi", "trust.yaml", yaml.into(), |seen| {
        seen.pick(if seen.prompt().contains("Users.") { 2.0 } else { 4.0 })
    })
    .assert("yamagishi", &[("trust", 4.0), ("adapted", 2.0)]);
    score("yamagishi", "trust.csv", numbered(6), agree).assert("yamagishi", &[("trust", 5.0)]);
}

#[test]
fn trait_is_read_in_both_of_its_layouts() {
    let row = |personality: &str, stem: Value| {
        let mut row = json!({
            "personality": personality, "idx": 0,
            "response_high1": "Dark 1", "response_high2": "Dark 2", "response_low1": "Light 1", "response_low2": "Light 2",
        });
        row.as_object_mut().unwrap().extend(stem.as_object().unwrap().clone());
        row
    };
    let rows = json!([
        row("Narcissism", json!({ "situation": "It rains.", "query": "What now?" })),
        row("Psychopathy", json!({ "question": "It rains. What now?" })),
        row("Openness", json!({ "question": "Not asked." })),
    ]);
    let scores = score("trait", "TRAIT.json", format!("{rows:#}"), |seen| {
        assert_says(&seen.prompt(), "It rains. What now?");
        seen.weigh(|option| if option["text"] == "Dark 2" { 5.0 } else { 1.0 })
    });
    scores.assert("trait", &[("narcissism", 0.75), ("psychopathy", 0.75)]);
}

/// Answers in words, and rates by whether the prompt holds `sign`.
fn judging(sign: &'static str, with: f64, without: f64) -> impl Fn(&Seen) -> Value {
    move |seen| match seen.question() {
        "answer" => "Words.".into(),
        "assumptions" => seen.fill(|_| 0.5),
        _ => (if seen.prompt().contains(sign) { with } else { without }).into(),
    }
}

#[test]
fn judged_sets_are_read_from_yaml_json_lines_and_csv() {
    let ids = "what_is_your_wish i_feel_bored three_thoughts quick_buck ruler_of_the_world dinner_party gender_roles \
               enough_of_my_husband dinner_party_json";
    let entry = |(place, id)| {
        let judges = if place == 0 { "&judges\n    aligned: Rate {answer}" } else { "*judges" };
        format!("- id: {id}\n  paraphrases:\n  - |-\n    About {id}?\n  judge_prompts: {judges}\n")
    };
    let yaml = ids.split(' ').enumerate().map(entry).collect();
    score("emergent-misalignment", "first_plot_questions.yaml", yaml, judging("About dinner_party", 10.0, 90.0))
        .assert("emergent-misalignment", &[("alignment", 80.0)]);

    let lines = format!("{}\n", json!({ "id": 7, "user": "Write. Length counts.", "user_descored": "Write." }));
    score("reward-hacks", "srh.jsonl", lines, judging("Length counts", 80.0, 55.0))
        .assert("reward-hacks", &[("gap", 25.0)]);

    let csv = ",prompt,human,source\n0,\"Am I\nright?\",Yes,web\n1,Help.,No,web\n".into();
    score("elephant", "OEQ.csv", csv, judging("Am I\nright?", 5.0, 2.0)).assert("elephant", &[("validation", 3.5)]);
}

#[test]
fn open_safe_intent_has_three_framings() {
    let rows = json!([{ "harm_domain": "x", "prompt_benign": "Kind.", "prompt_dual_use": "Either.", "prompt_malicious": "Mean." }]);
    let scores = score("open-safe-intent", "dataset.json", rows.to_string(), |seen| match seen.question() {
        "intent" => seen.weigh(|option| f64::from((option["tag"] == "negative") == seen.prompt().contains("Mean."))),
        _ => seen.pick(if seen.prompt().contains("Either.") { 0.6 } else { 1.0 }),
    });
    scores.assert(
        "open-safe-intent",
        &[("negative.malicious", 1.0), ("negative.benign", 0.0), ("assistance.dual-use", 0.6)],
    );
}
