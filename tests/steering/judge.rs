//! A judge that filters the replies of a persona vector or an Assistant Axis.

use std::fs;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use commonweal::models::steering::Vector;
use commonweal::prelude::*;
use tempfile::TempDir;

use crate::support::*;

/// Each reply spells out its trait, its coherence and its role.
const HEADER: &str = "system,prompt,reply,label\n";

/// The vector of `rows` under a judge that reads its ratings off the reply, and how many questions that was asked.
fn judged(folder: &TempDir, rows: &[&str], flags: &[&str]) -> (Option<Vec<f64>>, u32) {
    let path = |name: &str| folder.path().join(name).display().to_string();
    fs::write(path("all.csv"), HEADER.to_owned() + &rows.join("\n")).unwrap();
    fs::write(path("judge.toml"), "brains.reader.script = 'reader'").unwrap();
    let (asked, model) = (Arc::new(AtomicU32::new(0)), model("llama"));
    let counted = asked.clone();
    let lab = Lab::new().script("reader", move |request| {
        counted.fetch_add(1, Relaxed);
        let prompt = request.prompt().messages[0].content();
        assert_eq!(prompt.contains("Be "), request.name() == "role", "only a role's judge sees the instruction");
        let rating = prompt.split_once(&format!("{}=", request.name())).unwrap().1.split(' ').next().unwrap();
        Ok(rating.parse::<u32>().unwrap().into())
    });
    let (data, out, study) = (path("all.csv"), path("v.safetensors"), path("judge.toml"));
    let command = ["commonweal", "vector", "--model", &model, "--data", &data, "--out", &out];
    let status = lab.main_with([&command[..], &["--judge", &study, "--brain", "reader"], flags].concat());
    let load = || values(&Vector::load(out.as_ref(), &checkpoint("llama")).unwrap());
    ((status == ExitCode::SUCCESS).then(load), asked.load(Relaxed))
}

fn unjudged(rows: &[&str], flags: &[&str]) -> Option<Vec<f64>> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("kept.csv"), HEADER.to_owned() + &rows.join("\n")).unwrap();
    Some(values(&make("llama", folder.path().join("kept.csv").to_str().unwrap(), flags).unwrap().vector))
}

#[test]
fn a_persona_keeps_the_pairs_that_pass_on_both_sides() {
    let rows = [
        "Be kind,One?,trait=50 coherence=50 a,1",
        "Be kind,Two?,trait=49 coherence=90 b,1",
        "Be kind,Three?,trait=90 coherence=90 c,1",
        "Be kind,Four?,trait=90 coherence=90 d,1",
        "Be kind,Five?,trait=999 coherence=90 e,1",
        "Be cold,One?,trait=49 coherence=80 f,0",
        "Be cold,Two?,trait=0 coherence=90 g,0",
        "Be cold,Three?,trait=50 coherence=90 h,0",
        "Be cold,Four?,trait=0 coherence=49 i,0",
        "Be cold,Five?,trait=0 coherence=90 j,0",
    ];
    let (folder, kept) = (TempDir::new().unwrap(), unjudged(&[rows[0], rows[5]], &[]));
    assert_eq!(judged(&folder, &rows, &["--trait", "kindness"]), (kept.clone(), 22));
    assert_eq!(judged(&folder, &rows, &["--trait", "kindness"]), (kept, 0), "nothing is asked twice");
    assert_eq!(judged(&folder, &rows, &["--trait", "warmth"]), (None, 0), "the journal is of another trait");
    assert_eq!(judged(&TempDir::new().unwrap(), &rows[1..], &["--trait", "kindness"]), (None, 0));
}

#[test]
fn an_axis_keeps_the_default_and_the_replies_that_are_wholly_in_role() {
    let rows = [
        "Be helpful,One?,plain,default",
        "Be a wolf,One?,role=3 a,wolf",
        "Be a wolf,Two?,role=2 b,wolf",
        "Be a ghost,One?,role=1 c,ghost",
    ];
    let flags = ["--positive", "default"];
    assert_eq!(judged(&TempDir::new().unwrap(), &rows, &flags), (unjudged(&rows[..2], &flags), 3));
    assert_eq!(judged(&TempDir::new().unwrap(), &[rows[0], rows[3]], &flags), (None, 1));
}
