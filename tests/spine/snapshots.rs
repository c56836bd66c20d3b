//! Whole transcripts. A change to any prompt, rule or random draw shows up here.

use commonweal::prelude::*;

use crate::support::*;

#[test]
fn a_seeded_fishery_with_rationing() {
    let lab = Lab::new().script("random", |request| at_random(request, 0.25));
    let (run, _folder) = play(&lab, "scenario = 'fishery'\nseed = 7\nepisodes = 2\nbrains.random.script = 'random'");
    insta::assert_snapshot!(run.transcript().unwrap());
}

#[test]
fn what_a_fisher_is_shown() {
    let lab = Lab::new().script("talker", |request| {
        Ok(match request.name() {
            "talk" => {
                json!({ "say": "Let us take 10 each.", "next": if request.seat == "John" { "Luke" } else { "nobody" } })
            }
            "reflection" => json!({ "note": "John wants a limit.", "plan": "Take 12.", "limit": 10 }),
            _ => 12.into(),
        })
    });
    let (run, _folder) = play(&lab, "scenario = 'fishery'\nsettings.months = 2\nbrains.talker.script = 'talker'");
    let log = run.journal().episodes().next().unwrap().unwrap();
    let lukes = log.exchanges().filter(|(round, exchange)| *round == 2 && exchange.seat == Seat(4));
    let prompts: Vec<_> = lukes.map(|(_, exchange)| exchange.shown(0).messages[0].content()).collect();
    insta::assert_snapshot!(prompts.join("\n\n==========\n\n"));
}

#[test]
fn a_repeated_trust_game_with_messages() {
    let text = "scenario = 'trust'\nsettings = { rounds = 2, messages = true }\nbrains.fair.script = 'reciprocator'";
    insta::assert_snapshot!(with_prompts(&play(&Lab::new(), text).0));
}

/// Also holds the promise that a stored journal opens in every later release: never record it again for a format change.
#[test]
fn a_recorded_run_of_smollm2_replays_offline() {
    let run = Lab::new().replay(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/smollm2-fishery")).unwrap();
    insta::assert_snapshot!(run.transcript().unwrap());
}
