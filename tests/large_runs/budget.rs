//! A budget is never passed, whatever the server does and however the run is cut up.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use commonweal::prelude::*;

use crate::mock::{Act, Call, Mock};
use crate::support::*;

#[test]
fn a_budget_stops_the_run_holds_over_a_resume_and_may_be_raised() {
    let server = Mock::start(|call| {
        sleep(Duration::from_millis(5));
        fisher(call)
    });
    let desk = Desk::with(&lakes(&server, 4, PRICED));
    desk.run("run s.toml --out run --budget 0.1").ended(1, &["pending", "budget of $0.10 is used up", " of $0.10"]);
    let paid = bill(&server.calls());
    assert!((0.08..=0.1).contains(&paid), "it waits for calls in flight, and so uses most of it: {paid}");
    assert_close(desk.spent("run").total(), paid);
    assert_eq!(desk.report("run")["conditions"]["remote"]["episodes"]["invalid"], 0);

    desk.run("run s.toml --out run").ended(1, &["budget of $0.10 is used up"]);
    assert!(bill(&server.calls()) <= 0.1);
    desk.run("run s.toml --out run --budget 5").ended(0, &["of $5.00"]);
    assert_close(desk.spent("run").total(), bill(&server.calls()));
    assert!(server.calls().iter().all(|call| call.repeat == 0 || is_probe(call)), "nothing is paid for twice");

    desk.run("run s.toml --out unbroken").ended(0, &["spent $"]);
    assert!(desk.transcript("run") == desk.transcript("unbroken"));
}

#[test]
fn a_model_that_thinks_up_to_its_cap_stays_within_it() {
    let thinking = |call: &Call| call.body["max_tokens"].as_u64().unwrap();
    let server = Mock::start(move |call| {
        let mut completion = call.completion(&words(call));
        // As Gemini does, it leaves the thinking out of the completion's count.
        completion["usage"] =
            json!({ "prompt_tokens": 900, "completion_tokens": 9, "total_tokens": 900 + thinking(call) });
        Act::json(200, completion)
    });
    let desk = Desk::with(&lakes(&server, 8, "thinking = true\nprice = { input = 0, output = 10 }"));
    desk.run("run s.toml --out run --budget 1").ended(1, &["used up"]);
    let paid = server.calls().iter().map(thinking).sum::<u64>() as f64 * PRICE.1 / 1e6;
    assert!((0.9..=1.0).contains(&paid), "{paid}");
    assert_close(desk.spent("run").reported, paid);
}

#[test]
fn a_call_with_no_count_is_not_free() {
    for usage in [Value::Null, json!({ "prompt_tokens": 0, "completion_tokens": 0 })] {
        let server = Mock::start(move |call| {
            let mut completion = call.completion(&words(call));
            completion["usage"] = usage.clone();
            Act::json(200, completion)
        });
        let desk = Desk::with(&lakes(&server, 4, PRICED));
        desk.run("run s.toml --out run --budget 0.1").ended(1, &["used up", "assumed for calls with no token count"]);
        assert!((bill(&server.calls())..=0.1).contains(&desk.spent("run").assumed));
    }
}

#[test]
fn a_failed_try_costs_what_it_may_have_been_billed() {
    let spent_after = |fault: fn(&Call) -> Act| {
        let server = Mock::start(move |call| if call.number == 3 { fault(call) } else { fisher(call) });
        let desk = Desk::with(&lakes(&server, 1, PRICED));
        desk.run("run s.toml --out run").ended(0, &[]);
        let (spent, calls) = (desk.spent("run"), server.calls());
        let failed = bill(&calls[3..4]);
        ((spent.reported - bill(&calls) + failed) / failed, spent.assumed / failed)
    };
    let (reported, assumed) = spent_after(|_| Act::error(429, "wait").header("retry-after-ms", 1));
    assert_close(reported.abs() + assumed, 0.0);
    let (reported, assumed) = spent_after(|call| {
        let mut completion = call.completion(&words(call));
        completion["choices"][0]["finish_reason"] = "error".into();
        Act::json(200, completion)
    });
    assert_close(reported + assumed, 1.0);
    for fault in [|_: &Call| Act::HangUpAfter(Vec::new()), |_: &Call| Act::error(504, "late").header("retry-after", 0)]
    {
        let (reported, assumed) = spent_after(fault);
        assert!(reported.abs() < 1e-9 && assumed > 1.0, "{reported} {assumed}");
    }
}

#[test]
fn calls_that_a_kill_cut_off_still_count() {
    let server = Mock::start(|call| if is_probe(call) { fisher(call) } else { Act::Stall });
    let desk = Desk::with(&lakes(&server, 1, PRICED));
    let mut child = desk.start("run s.toml --out run --budget 0.06");
    wait_until(|| server.count() == 6);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(desk.spent("run").assumed > bill(&server.calls()));

    let sound = Mock::start(fisher);
    desk.rewrite(&lakes(&sound, 1, PRICED));
    desk.run("run s.toml --out run").ended(1, &["budget of $0.06 is used up"]);
    assert!(desk.spent("run").assumed + bill(&sound.calls()) <= 0.06);
}

#[test]
fn replies_from_before_there_was_a_price_count() {
    let server = Mock::start(fisher);
    let desk = Desk::with(&lakes(&server, 2, ""));
    desk.run("run s.toml --out run").ended(0, &[]);
    let calls = server.calls();
    desk.rewrite(&lakes(&server, 3, PRICED));
    desk.run("run s.toml --out run --budget 0.01").ended(1, &["used up"]);
    assert_close(desk.spent("run").total(), bill(&calls[1..]));
    assert_eq!(server.count(), calls.len());

    desk.rewrite(&lakes(&server, 3, ""));
    desk.run("run s.toml --out run").ended(2, &["the run has a budget", "`price"]);
    fs::write(desk.path("run/spending.json"), "{\"reported\": -1").unwrap();
    desk.run("run s.toml --out run --budget inf").ended(2, &["spending.json", "damaged"]);
    fs::remove_file(desk.path("run/spending.json")).unwrap();
    desk.run("run s.toml --out run").ended(0, &[]);
}

#[test]
fn shards_share_the_budget() {
    let server = Mock::start(fisher);
    let desk = Desk::with(&lakes(&server, 6, PRICED));
    for shard in 1..=3 {
        desk.run(&format!("run s.toml --shard {shard}/3 --budget 0.15")).ended(1, &["of this shard's $0.05"]);
    }
    assert!((0.1..=0.15).contains(&bill(&server.calls())));
}

#[test]
fn a_fork_and_a_judge_keep_to_their_own_budgets() {
    let server = Mock::start(fisher);
    let study = lakes(&server, 2, PRICED)
        + "[brains.a]\nscript = 'sustainable'\n[conditions.c]\nseats = ['a', 'a', 'a', 'a', 'a']";
    let desk = Desk::with(&study);
    desk.run("run s.toml --out run").ended(0, &[]);
    desk.run("fork run --at 1 --seat Luke=remote --out fork --budget 0.012").ended(1, &["budget of $0.012 is used up"]);
    let forked = bill(&server.calls());
    assert!(forked > 0.0 && forked <= 0.012);
    Lab::new().fork_within(Some(f64::INFINITY), desk.path("run"), 1, &[("Luke", "remote")], desk.path("fork")).unwrap();

    let before = server.count();
    desk.run("judge run --study s.toml --brain remote --name other --budget 0.03").ended(1, &["used up"]);
    assert!(server.count() > before + 1 && bill(&server.calls()[before..]) <= 0.03);
}

#[test]
fn what_cannot_be_budgeted_is_refused_before_any_call() {
    let server = Mock::start(fisher);
    for (rest, budget, words) in [
        ("", "5", "needs `price"),
        (PRICED, "-1", "0 dollars or more"),
        (PRICED, "NaN", "0 dollars or more"),
        ("price = { input = -1, output = 1 }", "5", "each `price`"),
        ("price = { input = 1, output = nan }", "5", "each `price`"),
        ("price = { input = 1, ouptut = 1 }", "5", "`ouptut`"),
    ] {
        let desk = Desk::with(&lakes(&server, 1, rest));
        desk.run(&format!("run s.toml --out run --budget={budget}")).ended(2, &[words]);
        assert!(!desk.path("run").exists());
    }
    let desk = Desk::with(&lakes(&server, 1, PRICED));
    let study = Study::load(desk.path("s.toml")).unwrap().budget(0.0).unwrap();
    assert!(Lab::new().run(&study, desk.path("run")).unwrap_err().to_string().contains("used up"));
    assert_eq!(server.count(), 0);
}

#[test]
fn stages_share_a_budget_with_the_plays_that_seat_an_api_brain() {
    let server = Mock::start(fisher);
    let staged = |seat: &str| {
        let rest = format!(
            "{PRICED}\n[brains.careful]\nscript = 'sustainable'\n\
             [stages.first]\nscenario = 'trust'\nbrains = ['remote']\n\
             [conditions.last]\nseats = ['{seat}', 'careful', 'careful', 'careful', 'careful']"
        );
        Desk::with(&lakes(&server, 1, &rest))
    };
    let run = "run s.toml --out run --budget 6";
    assert!(!staged("careful").run(run).ended(0, &["of $6.00"]).err.contains("of $3.00"));
    assert!(!staged("remote").run(run).ended(0, &["of $3.00"]).err.contains("of $6.00"));

    let unpriced = staged("remote");
    unpriced.rewrite(&fs::read_to_string(unpriced.path("s.toml")).unwrap().replace(PRICED, ""));
    unpriced.run(run).ended(2, &["needs `price"]);
    unpriced.run("run s.toml --out run").ended(0, &[]);

    let stopped = staged("remote");
    stopped.run(&format!("{run} --until first")).ended(0, &[]);
    stopped.run("run s.toml --out run").ended(0, &["--budget inf lifts"]);
    assert_eq!(stopped.spent("run").budget, Some(3.0), "a play that had yet to begin keeps to it");
    stopped.run("run s.toml --out run --budget inf").ended(0, &[]);
    stopped.run("run s.toml --out run").ended(0, &[]);
    assert_eq!(stopped.spent("run").budget, None);
}
