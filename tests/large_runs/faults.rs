//! Kills, signals, a full disk and a second process lose nothing and pay for nothing twice.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use commonweal::prelude::*;
use commonweal::sim::{EpisodeId, Stream};

use crate::mock::{Act, Mock, faulty};
use crate::support::*;

const RUN: &str = "run s.toml --out run";

/// Where a call belongs.
#[derive(Debug)]
struct Place {
    episode: EpisodeId,
    /// Shared by the questions that are asked together.
    step: (u32, String, Option<u32>),
    position: u32,
}

/// The place of each call that a run has the reply to, by its tag.
fn answered(desk: &Desk, run: &str) -> HashMap<String, Place> {
    let mut places = HashMap::new();
    if fs::read(desk.path(run).join("journal.jsonl")).is_ok_and(|journal| journal.contains(&b'\n')) {
        for log in Run::open(desk.path(run)).unwrap().journal().episodes().map(Result::unwrap) {
            for entry in &log.entries {
                let commonweal::sim::journal::Item::Exchange(exchange) = &entry.item else { continue };
                for attempt in &exchange.attempts {
                    let tag = attempt.reply.text.split([' ', '.']).find(|word| word.starts_with("call")).unwrap();
                    let turn = (exchange.name == "talk").then_some(entry.position);
                    let step = (entry.round, exchange.name.to_string(), turn);
                    places.insert(tag.into(), Place { episode: log.id, step, position: entry.position });
                }
            }
        }
    }
    places
}

fn tags_from(server: &Mock, first: usize) -> HashSet<String> {
    server.calls()[first..].iter().filter(|call| !is_probe(call)).map(tag).collect()
}

/// A desk whose study is on `server`, with the run `unbroken` of the same study on a sound one.
fn after_an_unbroken_run(server: &Mock, episodes: u32, rest: &str) -> Desk {
    let sound = Mock::start(fisher);
    let desk = Desk::with(&lakes(&sound, episodes, ""));
    desk.run("run s.toml --out unbroken").ended(0, &[]);
    desk.rewrite(&lakes(server, episodes, rest));
    desk
}

/// Finishes `run`, which must then equal `unbroken` without having repeated a call that it had the reply to.
fn assert_resumes(desk: &Desk, server: &Mock) {
    let (kept, first) = (answered(desk, "run"), server.count());
    desk.run(RUN).ended(0, &[]);
    assert!(tags_from(server, first).iter().all(|tag| !kept.contains_key(tag)));
    assert!(desk.transcript("run") == desk.transcript("unbroken"));
}

fn survives_kills(kills: u32, episodes: u32) {
    // Calls past this one stall, so that a slow test cannot let the run finish before its kills.
    let last_call = Arc::new(AtomicUsize::new(0));
    let (gate, unsound) = (last_call.clone(), faulty(1, 20, fisher));
    let server = Mock::start(move |call| if call.number > gate.load(SeqCst) { Act::Stall } else { unsound(call) });
    let desk = after_an_unbroken_run(&server, episodes, &format!("{PRICED}\ntimeout_seconds = 0.5\nretries = 20"));
    let (places, mut random) = (answered(&desk, "unbroken"), Stream::keyed(1, &[], &["kills"]));
    let (mut kept, mut lost, mut killed) = (HashMap::new(), 0, 0);
    // How far a run gets between kills depends on the machine's load, so they go on until enough fell in its midst.
    while killed < kills || lost == 0 || kept.len() <= places.len() / 10 {
        killed += 1;
        assert!(killed <= 10 * kills, "the kills do not fall in the midst of play");
        let first = server.count();
        last_call.store(first + random.below(places.len() / kills as usize), SeqCst);
        let mut child = desk.start(&format!("{RUN} --set window=3"));
        // One kill in four comes while the journal is being read again, or the server tried.
        if random.below(4) > 0 {
            wait_until(|| server.count() > last_call.load(SeqCst));
        }
        // On a busy machine every kill could come before the first reply, so half of them give it time.
        let patience = if random.below(2) == 0 { 30 } else { 0 };
        (0..patience)
            .take_while(|_| answered(&desk, "run").len() == kept.len())
            .for_each(|_| sleep(Duration::from_millis(20)));
        sleep(Duration::from_micros(random.below(40_000) as u64));
        child.kill().unwrap();
        finish(child).status.inspect(|status| panic!("it ended by itself, with {status}"));
        // What the process sent last may still be on its way into the server's log.
        wait_until(|| (server.count(), sleep(Duration::from_millis(30))).0 == server.count());

        let (sent, now) = (tags_from(&server, first), answered(&desk, "run"));
        assert!(
            kept.keys().all(|tag| now.contains_key(tag) && !sent.contains(tag)),
            "a reply was lost or bought again"
        );
        let in_flight: Vec<_> = sent.iter().filter(|tag| !now.contains_key(*tag)).map(|tag| &places[tag]).collect();
        for (place, one) in in_flight.iter().enumerate() {
            let mut beside = in_flight[..place].iter().filter(|other| other.episode == one.episode);
            let were_open_together = beside.all(|other| other.step == one.step && other.position != one.position);
            assert!(were_open_together, "a call was made on a reply that was then lost: {in_flight:?}");
        }
        (kept, lost) = (now, lost + in_flight.len());
    }
    last_call.store(usize::MAX, SeqCst);
    assert_resumes(&desk, &server);
    assert!(desk.spent("run").total() > bill(&server.calls()));
    println!("{killed} kills: {} replies, {} tries, {lost} in flight at a kill", places.len(), server.count());
}

#[test]
fn faults_and_a_few_kills_change_nothing() {
    survives_kills(8, 4);
}

#[test]
#[ignore = "takes half a minute"]
fn faults_and_a_hundred_kills_change_nothing() {
    survives_kills(100, 40);
}

fn signal(child: &Child, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status().unwrap().success());
}

/// Sends the signal, and waits until the child says that it is stopping.
fn interrupt(child: &mut Child, name: &str) {
    signal(child, name);
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("Ctrl-C again")));
}

/// A server that holds back every call from the `held`th on, until the number is raised.
fn holding(held: &Arc<AtomicUsize>) -> Mock {
    let held = held.clone();
    Mock::start(move |call| {
        wait_until(|| call.number < held.load(SeqCst));
        fisher(call)
    })
}

#[test]
fn an_interruption_keeps_the_calls_in_flight_and_says_how_to_resume() {
    for name in ["INT", "TERM"] {
        let held = Arc::new(AtomicUsize::new(20));
        let server = holding(&held);
        let desk = after_an_unbroken_run(&server, 6, "concurrency = 4");
        let mut child = desk.start(RUN);
        wait_until(|| server.count() == 24);
        interrupt(&mut child, name);
        held.store(usize::MAX, SeqCst);
        finish(child).ended(1, &["interrupted", "6 episodes are pending", "run again into the same folder"]);
        assert_eq!(answered(&desk, "run").into_keys().collect::<HashSet<_>>(), tags_from(&server, 0));
        assert_resumes(&desk, &server);
    }
}

#[test]
fn a_second_process_is_turned_away_and_a_second_interruption_does_not_wait() {
    let held = Arc::new(AtomicUsize::new(12));
    let server = holding(&held);
    let desk = after_an_unbroken_run(&server, 3, &format!("{PRICED}\nconcurrency = 1"));
    let mut child = desk.start(RUN);
    wait_until(|| server.count() == 13);
    desk.run(RUN).ended(2, &["another process is writing this run"]);
    assert_eq!(server.count(), 13);
    interrupt(&mut child, "INT");
    signal(&child, "INT");
    finish(child).ended(130, &[]);
    held.store(usize::MAX, SeqCst);
    assert_resumes(&desk, &server);
}

#[test]
fn a_full_disk_stops_the_calls_and_explains_itself() {
    let server = Mock::start(fisher);
    let desk = after_an_unbroken_run(&server, 4, &format!("{PRICED}\nconcurrency = 2"));
    let mut kept = Vec::new();
    // In blocks of 512 bytes: no room at all, too little to start, and then none in the midst of play.
    for blocks in [0, 1, 30, 30, 50] {
        let (line, first) = (format!("ulimit -f {blocks}; exec \"$0\" {RUN}"), server.count());
        let child = desk.start_program("sh", &["-c", &line, env!("CARGO_BIN_EXE_commonweal")]);
        finish(child).ended(1, &["make room and run again to resume"]);
        let now = answered(&desk, "run");
        assert!(tags_from(&server, first).iter().filter(|tag| !now.contains_key(*tag)).count() <= 4 * 5);
        assert!(blocks > 1 || server.count() == 0, "nothing is bought that cannot be kept");
        kept.push(now.len());
    }
    assert!(kept.is_sorted() && kept[2] > 0 && kept[4] > kept[2], "{kept:?}");
    assert_resumes(&desk, &server);
}
