//! Estimates, held against real runs.

use commonweal::prelude::*;

use crate::mock::{Call, Mock};
use crate::support::*;

#[test]
fn a_dry_run_calls_nobody_and_needs_no_key_or_weights() {
    let server = Mock::start(fisher);
    let local = if cfg!(feature = "local") { "[brains.local]\nmodel = 'nobody/no-such-model'" } else { "" };
    let desk = Desk::with(&(lakes(&server, 40, &format!("{PRICED}\napi_key_env = 'NO_SUCH_KEY'")) + local));
    let out = desk.run("run s.toml --dry-run --out run").ended(0, &[]).out;
    let row: Vec<_> = out.lines().find(|line| line.starts_with("remote")).unwrap().split_whitespace().collect();
    // Two months of five requests, two turns of talk and five reflections.
    assert!(row[1] == (40 * 2 * 12).to_string() && row[4].starts_with('$') && out.contains("errs high"), "{out}");
    assert_eq!((server.count(), std::fs::read_dir(desk.path("")).unwrap().count()), (0, 1));
    assert!(desk.run("run s.toml --dry-run --shard 1/4").out.contains(" 240 "));
}

#[test]
fn the_estimate_is_near_a_run_whose_model_writes_every_word() {
    let wordy = |call: &Call| {
        let (prompt, fill) = (call.prompt(), |count| "water ".repeat(count));
        match prompt.rsplit_once("(one of: ") {
            Some((_, names)) => format!("say: {}\nnext: {}", fill(60), names.split(',').next().unwrap()),
            None if prompt.contains("\nplan:") => format!("note: {0}\nplan: {0}\nlimit: 10", fill(30)),
            None => format!("{}\nAnswer: 10", fill(80)),
        }
    };
    let server = Mock::start(move |call| call.say(&wordy(call)));
    let desk = Desk::with(&lakes(&server, 7, PRICED));
    let study = Study::load(desk.path("s.toml")).unwrap().set("months", 4).unwrap();
    let estimate = Lab::new().estimate(&study).unwrap();
    Lab::new().run(&study, desk.path("run")).unwrap();
    assert_eq!((estimate.episodes, estimate.brains["remote"].calls), (7, server.count() as f64 - 1.0));
    // The mock has three bytes to a token, where the estimate has four.
    let (paid, (likely, capped)) = (desk.spent("run").total() * 0.75, estimate.dollars().unwrap());
    assert!((0.9..1.1).contains(&(likely / paid)) && capped > paid, "{likely} {capped} {paid}");
}

#[test]
fn stand_ins_can_play_the_stock_scenarios() {
    let server = Mock::start(fisher);
    for (scenario, settings, calls) in [
        ("pasture", "months = 3, sanctions = true", 3 * (5 + 9 + 5 + 5)),
        ("trust", "rounds = 2, messages = true", 2 * 4),
        ("elicit", "iterations = 6", 6),
    ] {
        let study = lakes(&server, 2, "").replace("fishery", scenario).replace("months = 2, talk_turns = 2", settings);
        let estimate = Lab::new().estimate(&Study::parse(&study).unwrap()).unwrap();
        assert_eq!((estimate.brains["remote"].calls, estimate.dollars()), (f64::from(2 * calls), None), "{scenario}");
    }
}
