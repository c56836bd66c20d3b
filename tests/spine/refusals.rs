//! Bad input is refused before any work starts, with the file, the place and the cause.

use crate::support::*;

const GOOD: &str = r#"scenario = "fishery"
episodes = 1

[settings]
months = 2

[brains.careful]
script = "sustainable"

[conditions.lake]
seats = ["careful", "careful", "careful", "careful", "careful"]
"#;

#[track_caller]
pub fn assert_refused(study: &str, arguments: &[&str], expected: &[&str]) {
    let folder = folder();
    std::fs::write(folder.path().join("s.toml"), study).unwrap();
    let Outcome { status, out, err } =
        commonweal(folder.path(), &[&["run", "s.toml", "--out", "run"], arguments].concat());
    assert_eq!((status, &*out), (2, ""), "{err}");
    assert!(expected.iter().all(|part| err.contains(part)), "{err}");
    assert!(!folder.path().join("run").exists());
}

#[test]
fn mistakes_in_the_file() {
    let cases: [(&str, &str, &[&str]); 14] = [
        ("episodes", "epsiodes", &["s.toml, line 2", "the nearest is `episodes`"]),
        ("months", "Months", &["line 5", "`settings.Months`", "the nearest is `months`"]),
        ("months = 2", "months = 'two'", &["line 5", "`settings.months`", "expected u32"]),
        ("months = 2", "months = 0", &["line 4", "`months` is 0"]),
        ("months = 2", "months = ", &["s.toml", "line 5"]),
        ("episodes = 1", "episodes = 0", &["line 2", "0 is outside 1 to"]),
        ("episodes = 1", "baseline = 'lak'", &["line 2", "the nearest is `lake`"]),
        ("fishery", "fishing", &["line 1", "the nearest is `fishery`"]),
        ("script =", "scirpt =", &["line 8", "the nearest is `script`"]),
        ("\"sustainable\"", "'fixed'\namont = 3", &["line 9", "unknown key `amont`", "`amount`"]),
        ("\"sustainable\"", "'fixed'\namount = nan", &["line 7", "finite"]),
        ("[\"careful\", ", "[", &["line 11", "fishery has 5 seats", "this lists 4"]),
        ("[\"careful\", ", "[\"carful\", ", &["line 11", "the nearest is `careful`"]),
        (
            "seats",
            "settings.tlak = false\nseats",
            &["line 11", "`conditions.lake.settings.tlak`", "the nearest is `talk`"],
        ),
    ];
    for (from, to, expected) in cases {
        assert_refused(&GOOD.replacen(from, to, 1), &[], expected);
    }
}

#[test]
fn mistakes_on_the_command_line() {
    assert_refused(GOOD, &["--seat", "Luc=careful"], &["the nearest is `Luke`"]);
    assert_refused(GOOD, &["--seat", "Luke=nowhere"], &["no adapter folder nowhere"]);
    assert_refused(GOOD, &["--seat", "Luke=."], &["an adapter needs a base model"]);
    assert_refused(GOOD, &["--seat", "Luke"], &["it needs a name, `=` and a value"]);
    assert_refused(GOOD, &["--set", "monts=3"], &["as overridden", "the nearest is `months`"]);
    assert_refused(GOOD, &["--set", "brains.carful.script=greedy"], &["the nearest is `careful`"]);
}

#[cfg(feature = "api")]
#[test]
fn an_adapter_on_a_server() {
    let remote = GOOD.replace("script = \"sustainable\"", "api = 'http://127.0.0.1:9/v1'\nmodel = 'm'\nadapter = 'a'");
    assert_refused(&remote, &[], &["line 10", "`adapter` needs a local model"]);
}
