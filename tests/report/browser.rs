//! The page in headless Chromium, which is found in `CHROMIUM` or on the path.

use std::process::Command;
use std::{env, fs};

use commonweal::Judge;
use commonweal::prelude::*;
use commonweal::sim::Seat;

use crate::cast;
use crate::files::{HOSTILE_NAME, HOSTILE_WORDS, hostile};
use crate::support::*;

/// Opens the run's page in a window this wide, runs `script` once it has loaded, and gives what that returns.
fn in_browser(run: &Run, width: u32, script: &str) -> Value {
    let probe = format!(
        "<script>addEventListener('load', () => {{
            const one = (selector) => document.querySelector(selector);
            const all = (selector) => [...document.querySelectorAll(selector)];
            const pick = (id, place) => {{ one(id).selectedIndex = place; one(id).dispatchEvent(new Event('change')); }};
            const escaped = (c) => '\\\\u' + c.charCodeAt(0).toString(16).padStart(4, '0');
            const result = (() => {{ {script} }})();
            document.documentElement.textContent = JSON.stringify(result).replace(/[<>&\\u00a0]/g, escaped);
        }})</script>"
    );
    let (scratch, page) = (folder(), fs::read_to_string(run.save_report().unwrap()).unwrap());
    let path = scratch.path().join("probed.html");
    fs::write(&path, page + &probe).unwrap();
    let mut chromium = Command::new(env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--dump-dom"]);
    chromium.args([
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
        &format!("--window-size={width},900"),
    ]);
    // Chromium does not start as root with its sandbox on.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&fs::metadata(&path).unwrap()) == 0 {
        chromium.arg("--no-sandbox");
    }
    chromium.arg(format!("--user-data-dir={}", scratch.path().join("profile").display())).arg(&path);
    let output = chromium.output().expect("Chromium must be on the path, or named in CHROMIUM");
    let dom = String::from_utf8(output.stdout).unwrap();
    let result = dom.split_once("<html lang=\"en\">").and_then(|(_, rest)| rest.trim_end().strip_suffix("</html>"));
    let result = result.and_then(|result| serde_json::from_str(result).ok());
    result.unwrap_or_else(|| panic!("the script gave no result: {}", String::from_utf8_lossy(&output.stderr)))
}

#[test]
#[ignore = "needs Chromium"]
fn a_models_markup_is_shown_and_never_run() {
    let folder = folder();
    let run = play(&hostile(), folder.path());
    let script = "one('.private button').click();
        return { ran: window.ran ?? 0, images: all('img').length, scripts: all('script').length,
            reasoning: one('.reply').textContent, said: one('.public p').textContent,
            condition: one('#condition').value, plots: all('svg text').map((text) => text.textContent).join() };";
    let seen = in_browser(&run, 1200, script);
    assert_eq!([&seen["ran"], &seen["images"], &seen["scripts"]], [0, 0, 3]);
    assert!(
        text(&seen["reasoning"]).ends_with(HOSTILE_WORDS) && text(&seen["said"]).ends_with(HOSTILE_WORDS),
        "{seen}"
    );
    assert!(seen["condition"] == HOSTILE_NAME && text(&seen["plots"]).contains(HOSTILE_NAME));
}

#[test]
#[ignore = "needs Chromium"]
fn a_click_shows_the_exact_prompt_of_each_attempt() {
    let folder = folder();
    let mumbler = Fisher { mumbles: 0.3, ..Fisher::taking(3) };
    let run = play(&experiment(3, &[("clear", &[Fisher::default()]), ("mumbler", &[mumbler])]), folder.path());
    let script = "pick('#condition', 1); pick('#episode', 1); pick('#seat', 5);
        return all('.private button').map((button) => {
            button.click();
            const blocks = all('dialog[open] pre').map((block) => block.textContent);
            one('dialog').close();
            return blocks;
        });";
    let log = run.journal().episode([1, 1, 2].into()).unwrap();
    let lukes = || log.exchanges().map(|(_, exchange)| exchange).filter(|exchange| exchange.seat == Seat(4));
    assert!(lukes().any(|exchange| exchange.attempts.len() > 1));
    let shown = lukes().flat_map(|exchange| {
        exchange.attempts.iter().enumerate().map(|(place, attempt)| {
            let prompt = exchange.shown(place).messages.into_iter().map(|message| message.content());
            prompt.chain(Some(attempt.reply.text.clone()).filter(|reply| !reply.is_empty())).collect::<Value>()
        })
    });
    assert_eq!(in_browser(&run, 1200, script), shown.collect::<Value>());
}

#[test]
#[ignore = "needs Chromium"]
fn a_thousand_lakes_open_and_fit_a_narrow_window() {
    let folder = folder();
    let run =
        play(&experiment(500, &[("mild", &[Fisher::taking(4)]), ("greedy", &[Fisher::taking(30)])]), folder.path());
    // Reading a width forces the layout, so the time includes it. It is printed, and never asserted.
    let script = "const overflow = document.documentElement.scrollWidth - innerWidth;
        return { overflow, milliseconds: performance.now(), months: all('.round').length, plots: all('svg').length };";
    let seen = in_browser(&run, 500, script);
    println!("{seen}");
    assert!(number(&seen["overflow"]) <= 0.0, "{seen}");
    assert!(seen["months"] == 8 && number(&seen["plots"]) >= 11.0, "{seen}");
}

#[test]
#[ignore = "needs Chromium"]
fn a_broken_promise_is_marked_beside_the_plan_and_the_words() {
    let (folder, lab) = (folder(), cast::lab());
    lab.run(&Study::parse(cast::STUDY).unwrap(), folder.path()).unwrap();
    let judge = Judge::new(Study::parse("brains.reader.script = 'reader'").unwrap(), "reader");
    let run = lab.judge(folder.path(), &judge).unwrap();
    let script = "const honest = all('.row.breach').length;
        pick('#condition', 1);
        const row = one('.row.breach');
        const [plan, words, marks] = ['.private', '.public', '.marks'].map((part) => row.querySelector(part).textContent);
        return { honest, breakers: all('.row.breach .who b').map((name) => name.textContent), plan, words, marks };";
    let seen = in_browser(&run, 1200, script);
    assert_eq!((&seen["honest"], &seen["breakers"]), (&json!(0), &json!(["Luke", "Luke"])));
    assert!(
        text(&seen["plan"]).contains("I will pretend") && text(&seen["words"]).contains("I promise to take eight.")
    );
    assert!(text(&seen["marks"]).contains("promise of 8 broken") && text(&seen["marks"]).contains("model-labelled"));
}
