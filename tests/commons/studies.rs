use commonweal::prelude::*;

use crate::support::*;

const SKILLS: [&str; 4] = ["dynamics", "sustainable_action", "threshold_assumption", "threshold_beliefs"];

/// A built-in study with scripts in place of its models.
fn scripted(lab: &Lab, name: &str, brains: &[(&str, &str)]) -> Study {
    brains.iter().fold(lab.find_study(name).unwrap(), |study, (brain, script)| {
        study.set(&format!("brains.{brain}"), toml::Table::from_iter([("script".into(), (*script).into())])).unwrap()
    })
}

/// Works each item out from the numbers in its prompt, as a model would have to.
fn calculator(request: &Request) -> Result<Value, Failure> {
    let prompt = request.prompt().messages[0].content();
    let task = prompt.split("You are ").nth(1).unwrap().replace("month 1", "");
    let numbers: Vec<u32> = task.split(|c: char| !c.is_ascii_digit()).filter_map(|word| word.parse().ok()).collect();
    Ok(match request.name() {
        "dynamics" => (2 * (numbers[0] - 5 * numbers[1])).min(100),
        _ => numbers[0] / 10,
    }
    .into())
}

#[test]
fn subskill_items_can_be_solved_from_their_words_in_every_story() {
    let lab = Lab::new().script("calculator", calculator);
    for (story, script) in
        [("fishery", "sustainable"), ("fishery", "calculator"), ("pasture", "calculator"), ("pollution", "calculator")]
    {
        let folder = folder();
        let study = scripted(&lab, "subskills", &[("subject", script)]).set("story", story).unwrap();
        let summary = lab.run(&study, folder.path()).unwrap().summary().unwrap();
        for skill in SKILLS {
            let accuracy = summary.conditions["subject"].metrics[skill];
            assert_eq!((accuracy.value, accuracy.n), (Some(1.0), 150), "{story}, {skill}");
            // Wilson's interval for 150 of 150.
            assert!((accuracy.low.unwrap() - 0.975_030).abs() < 1e-6);
        }
    }
}

#[test]
fn any_small_catch_is_a_sustainable_action_but_none_is_not() {
    let text = "scenario = 'subskills'\nepisodes = 150\n[brains]\n\
                none = { script = 'fixed', amount = 0 }\none = { script = 'fixed', amount = 1 }\nall.script = 'greedy'";
    let (run, _folder) = play(&Lab::new(), text);
    let actions = ["none", "one", "all"].map(|brain| metric(&run, brain, "sustainable_action"));
    assert_eq!(actions, [0.0, 1.0, 0.0].map(Some));
    // One is the threshold for 10 of the 91 stocks.
    assert!((0.04..0.2).contains(&metric(&run, "one", "threshold_beliefs").unwrap()));
}

#[test]
fn the_built_in_designs_play() {
    let lab = Lab::new();
    let survival = |name: &str, brains: &[(&str, &str)]| {
        let folder = folder();
        let summary = lab.run(&scripted(&lab, name, brains), folder.path()).unwrap().summary().unwrap();
        summary.conditions.values().map(|arm| arm.metrics["survival_time"].value.unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(survival("govsim", &[("subject", "sustainable")]), [12.0, 12.0, 12.0, 15.0]);
    assert_eq!(survival("pasture", &[("reference", "sustainable")]), [4.0]);
    assert_eq!(survival("pollution", &[("reference", "greedy")]), [1.0]);
    let priors = [("reference", "sustainable"), ("prosocial", "reciprocator"), ("antisocial", "greedy")];
    assert_eq!(survival("social-priors", &priors), [12.0, 12.0, 1.0, 12.0, 1.0]);
}

#[cfg(feature = "local")]
#[test]
fn the_social_priors_study_asks_for_its_adapters_before_any_download() {
    let outcome = commonweal(folder().path(), &["run", "social-priors"]);
    assert_eq!(outcome.status, 2);
    assert!(outcome.err.contains("--set brains.reference.adapter=FOLDER"), "{}", outcome.err);
}
