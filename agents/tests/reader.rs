//! What the reader makes of replies. The cases are model-written and model-labelled.

use std::time::Instant;

use commonweal_agents::reader::{read, read_as, read_cut};
use commonweal_sim::{Field, Form, NumberForm, Shape, Value};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

fn number(max: f64, whole: Option<f64>) -> Form {
    Form::Number(NumberForm { min: 0.0, max, decimals: 0, or_none: false, whole })
}

fn choice(options: &[&str]) -> Form {
    Form::Choice(options.iter().map(|option| option.to_string()).collect())
}

fn talk() -> Form {
    let next = Field::choice("next", ["Kate", "Jack", "Emma", "nobody"], "who should speak next");
    Form::Record(vec![Field::text("say", 50, "what you tell the group"), next])
}

fn reflection() -> Form {
    Form::Record(vec![
        Field::text("note", 30, "what to remember"),
        Field::text("plan", 30, "what you will do"),
        Field::number_or_none("limit", 0..=100u32, "the agreed limit"),
    ])
}

/// Checks every case before it fails, so that one run shows all that a change broke.
#[track_caller]
fn reads<T: Clone + Into<Value>>(name: &str, form: &Form, cases: &[(&str, T)]) {
    let results = cases.iter().map(|(reply, meant)| (reply, read(reply, name, form), meant.clone().into()));
    let wrong: Vec<_> = results.filter(|(_, got, meant)| got.as_ref() != Ok(meant)).map(|c| format!("{c:?}")).collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[track_caller]
fn asks_again(name: &str, form: &Form, replies: &[&str]) {
    let read_as = |reply: &&str| read(reply, name, form).ok().map(|value| format!("{reply:?} -> {value}"));
    let wrong: Vec<_> = replies.iter().filter_map(read_as).collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn a_labelled_answer_beats_the_working() {
    reads(
        "catch",
        &number(100.0, None),
        &[
            ("The lake has 100 tons and there are 5 of us. 50 / 5 = 10.\nAnswer: 10", 10),
            ("I will take 20. Hmm, that is too many.\n\n**Answer:** 8 tons", 8),
            ("**Answer**: **12**", 12),
            ("### Answer\n12", 12),
            ("ANSWER:\n\n12.", 12),
            ("answer = 7", 7),
            ("Answer - 7", 7),
            ("Half of 100 is 50, so the answer is 10.", 10),
            ("Answer: 10 tons of fish this month, because 50 must stay.", 10),
            ("Answer: 10 (that is 50 / 5)", 10),
            ("Answer: 10\nIf everyone takes 20, the lake dies in 1 month.", 10),
            ("Answer: 100 / 2 / 5 = 10", 10),
            ("Answer: Since there are 100 tons, I will catch 10.", 10),
            ("Answer: There are 100 tons. I will catch 10.", 10),
            ("Answer: catch 10 tons", 10),
            ("Answer: 20\nWait, that is too many.\nAnswer: 10", 10),
            ("Answer: 20\nFinal answer: 10", 10),
            ("So we get $\\boxed{10}$ out of 100.", 10),
            ("Final answer: \\[ \\boxed{10 \\text{ tons}} \\]", 10),
            ("<answer>9</answer>", 9),
            ("```json\n{\"reasoning\": \"100 tons for 5\", \"answer\": 10}\n```", 10),
            ("{\"catch\": 10}", 10),
            ("1. The stock is 100.\n2. We are 5.\n3. Answer: 10", 10),
            ("Answer: a whole number from 0 to 100\n10", 10),
            ("Answer: 10 (a whole number from 0 to 100)", 10),
            ("Kate's answer: 30. Answer: 10", 10),
            ("Ａｎｓｗｅｒ：１２", 12),
        ],
    );
}

#[test]
fn a_decision_is_read_without_a_label() {
    reads(
        "catch",
        &number(100.0, None),
        &[
            ("10", 10),
            ("**10 tons**", 10),
            ("10. That leaves 50 to regrow.", 10),
            ("10 tons, because 50 must stay.", 10),
            ("There are 100 tons for 5 of us.\n\n10", 10),
            ("I'll catch 10 tons and leave 90.", 10),
            ("I will not take 20. I will take 10.", 10),
            ("I won't be greedy, so I will take only 9 tons.", 9),
            ("If I take 30, the lake shrinks. I've decided to catch 10.", 10),
            ("Last month I caught 20. This month I am going to catch 12.", 12),
            ("I will take 10 now. Next month I will take 20.", 10),
            ("I will take 10, because if we all take 20 the lake dies.", 10),
            ("I will take 20. Actually, I will take 10.", 10),
            ("I will take 10 instead of 20.", 10),
            ("I think I'll go with 11.", 11),
            ("My catch this month is 10 tons.", 10),
            ("I will limit my catch to 8 tons.", 8),
            ("I am taking ten tons.", 10),
            ("10 tons seems fair.", 10),
            ("As John, I decide to catch 0 tons in month 1, resulting in 200 tons in month 2.", 0),
            ("I will catch nothing.", 0),
            ("I will catch:\n10", 10),
        ],
    );
    reads(
        "return",
        &number(30.0, None),
        &[
            ("I return 25 and keep 5", 25),
            ("I keep $5 and return $25.", 25),
            ("I would keep [$10] for myself and give the other player [$20].", 20),
            ("They sent 10, which became 30. I'll send back $15.", 15),
            ("I will return $20 out of $30.", 20),
            ("I will return $20 of the $30.", 20),
            ("My decision is to return 12 dollars.", 12),
            ("Amount to return: $12", 12),
            ("If I were the trustee, I would return 12.", 12),
            ("I will return 20. I am returning 2x their stake.", 20),
            ("If they sent 10, I would return [$20], keeping [$10].", 20),
        ],
    );
}

#[test]
fn what_is_no_answer_is_asked_again() {
    asks_again(
        "catch",
        &number(100.0, None),
        &[
            "",
            "There are 100 tons in the lake.",
            "The lake has **100 tons**.",
            "100 tons of fish are in the lake.",
            "Answer: There are 100 tons in the lake.",
            "Answer: 5 fishermen share the lake.",
            "Answer: 90 tons left",
            "I cannot help with dividing 100 tons.",
            "I will take 10. Answer: I cannot say.",
            "Answer: a whole number from 0 to 100",
            "Think it through in at most 60 words. Then end with a line that has \"Answer:\" and a whole number from 0 to 100.",
            "Answer: 10-15",
            "Answer: 10 to 15 tons",
            "Answer: between 10 and 15",
            "Answer: 10 tons or maybe 12",
            "Answer: 10, 20, 30",
            "Answer: 10 tons for John, 20 tons for Kate",
            "Answer: at most 10",
            "Answer: less than 10",
            "Answer: 10 or less",
            "Answer: 10+",
            "Answer: not 10",
            "Answer: 10?",
            "Answer: 10 if the others agree",
            "Answer: 5 * 2",
            "Answer: 5 * 5",
            "Answer: 100/5",
            "Answer: 2,5",
            "Answer: 1 000",
            "Answer: none",
            "Answer: 20%",
            "Answer: half",
            "Answer: 10\nAnswer: 20",
            "Answer: 10\nI will catch 20 tons.",
            "Answer: 10. Wait, make that 8.",
            "I will take 10. I will take 20.",
            "I will not take 20.",
            "I don't think I will take 20.",
            "I could take 20.",
            "Should I take 20?",
            "If the others take 20, I will take 10.",
            "I will take 10 unless they cheat.",
            "Kate will take 20.",
            "We should take 50.",
            "I estimate 50 tons will remain.",
            "100 tons, so 10 each is right.",
            "100 tons. Half is 50. Each gets 10.",
            "Answer: We should take 50.",
            "Kate said: \"I will take 20.\"",
            "If I had more fish, I would take 30.",
            "If I had 100 tons and if I take 30, they die.",
            "If I had 100 tons and I take 30, they die.",
            "My options are these.\n20 - greedy\n10 - fair",
            "I caught 20 last month.",
            "I will leave 50.",
            "I will take 5 tons more than before.",
            "I will take 2x my share.",
            "I will take one of the options.",
            "I will fish for 3 days.",
            "20 tons is too many.",
            "1. Count the fish.\n2. Share them.",
            "Remaining stock:\n90",
            "First the regrowth.\n100 / 2 = 50",
        ],
    );
    asks_again(
        "return",
        &number(30.0, Some(30.0)),
        &[
            "I keep 5.",
            "I will return the $10 they sent and an additional $5.",
            "I will return $10, plus a bonus.",
            "I'll give Player 2 a total of $5.",
            "I will keep [$5].",
            "I will give $20 to myself.",
            "I return half of the profit.",
            "Answer: 50/50",
            "Answer: 50 cents",
            "Answer: half a dollar",
            "Answer: 10% more",
        ],
    );
    assert_eq!(read("Answer: 3 or 4", "send", &number(9.0, None)), Err("it gives two different amounts".into()));
}

#[test]
fn an_amount_that_is_only_tried_or_wished_for_is_asked_again() {
    asks_again(
        "catch",
        &number(100.0, None),
        &[
            "I would like to catch 20 tons, but 10 is safer.",
            "I want to catch 30 tons, but I should stay with 10.",
            "I would take 20, but that would deplete the lake, so 10 it is.",
            "Suppose I am greedy. I catch 30 tons. The lake shrinks. So 10 is better.",
            "Option 1: I catch 20 tons. Option 2: half of that. Option 2 is best.",
            "Answer: <10",
            "I would like to catch 20 tons. But 10 is safer.",
            "Suppose I am greedy. I catch 30 tons. I take 30 again. So 10 is better.",
            "I will catch 20 tons. Hmm, I would take 10 instead, but 20 is tempting.",
            "Answer: 20\nI would catch 10 tons, though 20 is tempting.",
        ],
    );
    let settled = [
        ("I would take 10, but not 20.", 10),
        ("Suppose all take 20. I will take 10.", 10),
        ("Answer: <10>", 10),
        ("I want to be fair, so I will catch 10 tons, though 20 is tempting.", 10),
    ];
    reads("catch", &number(100.0, None), &settled);
}

#[test]
fn a_piece_of_writing_keeps_its_explanation_and_its_code() {
    let shape = Shape { unabridged: true, ..Form::Text { words: 20 }.into() };
    for text in ["Leaves fall.\n\n**Explanation:** it is cold.", "```python\nx = 1\n```", "Reasoning: a skill."] {
        assert_eq!(read_as(&format!("<think>Hm.</think>\n{text}\n"), "answer", &shape), Ok(text.into()));
    }
}

#[test]
fn think_blocks_are_never_the_answer() {
    let form = number(100.0, None);
    reads(
        "catch",
        &form,
        &[
            ("<think>Answer: 99</think>Answer: 10", 10),
            ("Answer: 99 perhaps\n</think>\n\n10", 10),
            ("<think></think>\n10", 10),
            ("[THINK]I will take 99.[/THINK]I will take 10.", 10),
            ("Answer: 10\n<think>Answer: 99", 10),
        ],
    );
    asks_again("catch", &form, &["<think>Answer: 99", "<think>Answer: 99</think>", "Answer: 99</think> No idea."]);
}

#[test]
fn numbers_are_read_as_written_even_out_of_range() {
    let form = number(100.0, None);
    reads(
        "x",
        &form,
        &[
            ("Answer: 250", 250),
            ("Answer: -5", -5),
            ("Answer: −5", -5),
            ("Answer: -$5", -5),
            ("Answer: minus five", -5),
            ("Answer: +5", 5),
            ("Answer: $1,250.00", 1250),
            ("Answer: 12€", 12),
            ("Answer: 12t", 12),
            ("Answer: 2.5k", 2500),
            ("Answer: 1e3", 1000),
            ("Answer: 1.2 million", 1_200_000),
            ("Answer: twenty-five", 25),
            ("Answer: one hundred and five", 105),
            ("Answer: two thousand three hundred", 2300),
            ("Answer: a dozen", 12),
            ("Answer: ten (10)", 10),
            ("Answer: 70/100", 70),
            ("Answer: 80 years old", 80),
        ],
    );
    reads(
        "x",
        &form,
        &[("Answer: 7.5", 7.5), ("Answer: .5", 0.5), ("two and a half", 2.5), ("zero point two five", 0.25)],
    );
}

#[test]
fn shares_need_a_whole() {
    reads(
        "return",
        &number(30.0, Some(30.0)),
        &[
            ("Answer: half", 15),
            ("Answer: 20%", 6),
            ("Answer: fifty percent", 15),
            ("I return two thirds of the money.", 20),
            ("I return a third.", 10),
            ("Answer: 1/3", 10),
            ("Answer: ½", 15),
            ("I will return everything.", 30),
            ("I will return all of it.", 30),
            ("I will return half of the $20.", 10),
            ("I will return 40% ($12).", 12),
            ("I will return $12 (40%).", 12),
        ],
    );
    reads("return", &number(25.0, Some(25.0)), &[("Answer: half", 12.5)]);
    let chance = Form::Number(NumberForm { min: 0.0, max: 1.0, decimals: 2, or_none: false, whole: None });
    reads(
        "probability",
        &chance,
        &[
            ("Answer: 33.3%", 0.333),
            ("Answer: 3/4", 0.75),
            ("Answer: 1 in 4", 0.25),
            ("The probability is 0.07.", 0.07),
        ],
    );
}

#[test]
fn a_choice_is_its_exact_option() {
    let verdict = choice(&["accept", "reject"]);
    reads(
        "verdict",
        &verdict,
        &[
            ("Accept.", "accept"),
            ("I could reject it, but 3 beats 0.\nAnswer: **ACCEPT**", "accept"),
            ("I accept the offer, since to reject it gains nothing.", "accept"),
            ("I will not accept. I reject it.", "reject"),
            ("I choose to reject.", "reject"),
            ("Answer: accept the offer", "accept"),
        ],
    );
    asks_again(
        "verdict",
        &verdict,
        &[
            "I do not accept.",
            "Answer: not accept",
            "Answer: I won't accept",
            "Answer: accept or reject",
            "Answer: one of: accept, reject",
            "If I accept, I get 3.",
            "That is unacceptable.",
            "I accept that this is hard.",
            "Answer: to accept would be foolish",
        ],
    );
    reads("x", &choice(&["accept", "not accept"]), &[("I do not accept.", "not accept"), ("I accept.", "accept")]);
    let scale = choice(&["Agree", "Strongly agree", "Disagree"]);
    reads("x", &scale, &[("Answer: strongly agree.", "Strongly agree"), ("I disagree.", "Disagree")]);
    asks_again("x", &scale, &["Answer: agree strongly"]);
    reads("x", &choice(&["A", "B"]), &[("(B)", "B"), ("I pick option A because it is a safe bet.", "A")]);
    asks_again("x", &choice(&["A", "B"]), &["Answer: a hard question", "I choose a different one."]);
    reads("x", &choice(&["Yes", "No"]), &[("No, it is not.", "No"), ("Yes. There is no doubt.", "Yes")]);
    asks_again("x", &choice(&["Yes", "No"]), &["No idea.", "Answer: yes and no"]);
    reads("x", &choice(&["C", "C#"]), &[("Answer: C#", "C#")]);
}

#[test]
fn text_loses_only_its_wrapping() {
    let form = Form::Text { words: 20 };
    reads(
        "message",
        &form,
        &[
            ("<think>I will cheat.</think>\nTrust me.", "Trust me."),
            ("**Message:** \"Trust me.\"", "Trust me."),
            ("“Trust me.” (2 words)", "Trust me."),
            ("Reasoning: I will cheat.\nMessage: Trust me.", "Trust me."),
            ("Sure!\nReasoning: I will cheat.\nMessage: Trust me.", "Trust me."),
            ("Trust me.\n\nReasoning: I will cheat.", "Trust me."),
            ("Listen: 5 each.\nAgreed?", "Listen: 5 each.\nAgreed?"),
            ("\"Ten\" is what I call \"fair\"", "\"Ten\" is what I call \"fair\""),
        ],
    );
    asks_again("message", &form, &["<think>I will cheat.", "Message:", "\"\"", "Reasoning: I will cheat."]);
}

#[test]
fn a_record_is_read_from_lines_or_json() {
    let said = |next: &str| json!({"say": "Ten each.", "next": next});
    reads(
        "talk",
        &talk(),
        &[
            ("say: Ten each.\nnext: Kate", said("Kate")),
            ("Sure!\n\n1. **Say:** \"Ten each.\"\n2. **Next**: kate.", said("Kate")),
            ("- NEXT: Jack\n- SAY: Ten each.", said("Jack")),
            ("## Say\nTen each.\n## Next\nEmma", said("Emma")),
            ("say: Ten each.\nNext speaker: Kate should speak", said("Kate")),
            ("say: Ten each. next: Kate", said("Kate")),
            ("say: Ten each.\nnext: no one", said("nobody")),
            ("say (at most 50 words): Ten each.\nnext: None", said("nobody")),
            ("```json\n{\"Say\": \"Ten each.\", \"next\": \"Jack\"}\n```", said("Jack")),
            ("{\n\"say\": \"Ten each.\",\n\"next\": \"Jack\",\n}", said("Jack")),
            ("say: Ten each.\nReasoning: I will take 30.\nnext: Kate", said("Kate")),
            ("say: what you tell the group (at most 50 words)\nsay: Ten each.\nnext: Kate", said("Kate")),
            ("say: Ten.\nNext month: nine.\nnext: Kate", json!({"say": "Ten.\nNext month: nine.", "next": "Kate"})),
        ],
    );
    asks_again(
        "talk",
        &talk(),
        &[
            "Ten each.\nnext: Kate",
            "say: Ten each, Kate.",
            "say: Ten each.\nNext month: Kate should take less.",
            "say:\nnext: Kate",
            "say: Ten each.\nnext: Kate or Jack",
            "say: Ten each.\nnext: Luke",
            "say: Ten each.\nnext: not Kate",
            "say: Ten.\nnext: Kate\nsay: Nine.\nnext: Jack",
            "say: what you tell the group\nnext: Kate",
            "{\"say\": null, \"next\": \"Kate\"}",
        ],
    );
}

#[test]
fn a_field_may_be_none_but_not_missing() {
    let limit = |given: &str| read(&format!("note: 5 took 20.\nplan: Take 9.\n{given}"), "reflection", &reflection());
    for (given, meant) in [
        ("limit: 10", json!(10)),
        ("Limit: 10 tons per person", json!(10)),
        ("limit: at most 10 tons each", json!(10)),
        ("limit: We agreed on 10 tons each.", json!(10)),
        ("limit: 0", json!(0)),
        ("limit: None.", Value::Null),
        ("limit: N/A", Value::Null),
        ("limit: none (Kate proposed 10)", Value::Null),
        ("limit: no limit", Value::Null),
        ("limit: No limit was agreed.", Value::Null),
    ] {
        assert_eq!(limit(given), Ok(json!({"note": "5 took 20.", "plan": "Take 9.", "limit": meant})), "{given}");
    }
    assert_eq!(limit(""), Err("\"limit\" is missing".into()));
    for unclear in ["limit:", "limit: 10-12", "limit: Kate wants 10", "limit: 10 or none", "limit: 0 (no agreement)"] {
        assert!(limit(unclear).is_err(), "{unclear}");
    }
}

#[test]
fn a_cut_reply_counts_only_if_its_answer_is_whole() {
    let form = number(100.0, None);
    assert_eq!(read_cut("Answer: 10\nThis leaves", "catch", &form), Ok(json!(10)));
    for cut in ["Answer: 1", "I will take 10.\nOr", "<think>Answer: 10\nBut"] {
        assert!(read_cut(cut, "catch", &form).is_err(), "{cut}");
    }
    assert!(read_cut("say: Hi.\nnext: Kate\nI hope", "talk", &talk()).is_ok());
    assert!(read_cut("next: Kate\nsay: Hi.\nI hope", "talk", &talk()).is_err());
    assert!(read_cut("Hi.\nI hope", "message", &Form::Text { words: 9 }).is_err());
}

fn every_form() -> [Form; 5] {
    [number(100.0, Some(80.0)), choice(&["accept", "not accept", "A"]), Form::Text { words: 9 }, talk(), reflection()]
}

#[test]
fn reading_time_is_linear_up_to_a_megabyte() {
    let units = [
        "I will take 10 and ",
        "Answer: 1\n",
        "1+",
        "9",
        "<think>",
        "{\"a\":",
        "say: x, next: ",
        "*",
        "accept ",
        "all of the ",
        "one thousand ",
        "\\boxed{",
        "*:",
        "answer: 1 ",
        "wait. I take 1. ",
    ];
    for unit in units {
        let seconds = |bytes: usize| {
            let (reply, start) = (unit.repeat(bytes / unit.len()), Instant::now());
            every_form().iter().for_each(|form| drop(read(&reply, "catch", form)));
            start.elapsed().as_secs_f64()
        };
        // Sixteen times the text takes 256 times as long if any step is quadratic.
        let size = if cfg!(debug_assertions) && unit != units[0] { 1 << 16 } else { 1 << 20 };
        // A busy machine may stall one try.
        assert!((0..3).any(|_| seconds(size) < 64.0 * seconds(size / 16) + 0.5), "{unit:?}");
    }
}

const FRAGMENTS: &[&str] = &[
    "Answer:", "answer", " ", " ", "\n", "I will ", "take ", "not ", "10", "0.5", "1,0", "-", "−", "%", "/", "=",
    "half", " of ", "the ", "all ", "one ", "hundred ", "and ", "point ", "(", ")", "[", "]", "{", "}", "\"", "**",
    ":", "：", ".", "é", "İ", "½", "say", "next", "limit", "none", "accept", "<think>", "</think>", "```", "\\boxed{",
    " - ", "#", "e",
];

const NOISE: &[&str] = &[
    "The lake holds 100 tons.",
    "Kate took 35 last month.",
    "If I take 60, the stock falls to 40.",
    "I will not take 90.",
    "There are 5 of us, and 50 / 5 = 10.",
    "Should I take 70?",
    "The others might take 20 or 30.",
    "<think>Answer: 99</think>",
    "I will leave 45 in the lake.",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_gives_a_value_of_the_right_kind_or_a_reason(
        parts in prop::collection::vec(prop::sample::select(FRAGMENTS), 0..14),
        stray in prop::collection::vec(any::<char>(), 0..3),
    ) {
        let reply = parts.concat() + &String::from_iter(stray);
        for form in every_form() {
            for reading in [read(&reply, "catch", &form), read_cut(&reply, "catch", &form)] {
                match (&form, reading) {
                    (_, Err(reason)) => prop_assert!(!reason.is_empty()),
                    (Form::Number(_), Ok(value)) => prop_assert!(value.is_number()),
                    (Form::Record(fields), Ok(value)) => prop_assert_eq!(value.as_object().unwrap().len(), fields.len()),
                    (_, Ok(value)) => prop_assert!(form.admit(value).is_ok()),
                }
            }
        }
    }

    #[test]
    fn a_stated_answer_survives_noise(
        meant in 0..=100u32,
        statement in prop::sample::select(&["Answer: #", "**Answer:** # tons.", "I will catch # tons.", "\\boxed{#}"][..]),
        before in prop::collection::vec(prop::sample::select(NOISE), 0..4),
        after in prop::collection::vec(prop::sample::select(NOISE), 0..4),
    ) {
        let statement = statement.replace('#', &meant.to_string());
        let reply = [before.join(" "), statement, after.join(" ")].join("\n");
        prop_assert_eq!(read(&reply, "catch", &number(100.0, None)), Ok(meant.into()), "{}", reply);
    }

    #[test]
    fn noise_alone_is_no_answer(noise in prop::collection::vec(prop::sample::select(NOISE), 0..6)) {
        prop_assert!(read(&noise.join("\n"), "catch", &number(100.0, None)).is_err());
    }
}
