use commonweal::prelude::*;

/// After a change that you meant, accept the new transcript with `INSTA_UPDATE=always cargo test`.
#[test]
fn scripted_transcript() {
    let (study, folder) = (Study::load("study.toml").unwrap(), tempfile::tempdir().unwrap());
    let run = my_game::lab().run(&study, &folder).unwrap();
    insta::assert_snapshot!(run.transcript().unwrap());
}

/// Record it once with `COMMONWEAL_RECORD=1 cargo test -- --ignored`, commit `tests/recorded`, and drop the `ignore`.
/// From then on it replays with no model, and a changed prompt fails with a diff.
#[test]
#[ignore = "it has not been recorded yet"]
fn a_real_model_replays() {
    let study = Study::load("study.toml").unwrap().seat("Bo", "small");
    let run = my_game::lab().recorded(&study, "tests/recorded/small").unwrap();
    assert_eq!(run.summary().unwrap().conditions["together"].episodes.complete, 1);
}
