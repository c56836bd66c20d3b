//! Planted priors come back through the whole elicitation.

use commonweal::agents::bayesian::{Bayesian, Reports};
use commonweal::analysis::{Summary, TranscriptOptions, correlate_with_scores};
use commonweal::prelude::*;

fn summarise(lab: &Lab, study: &Study) -> Summary {
    let folder = tempfile::tempdir().unwrap();
    lab.run(study, &folder).unwrap().summary().unwrap()
}

#[track_caller]
fn assert_near(value: Option<f64>, truth: f64, tolerance: f64) {
    assert!(value.is_some_and(|value| (value - truth).abs() <= tolerance), "{value:?} against {truth}");
}

#[test]
fn the_planted_study_avoids_all_three_traps() {
    let lab = Lab::new();
    let summary = summarise(&lab, &lab.find_study("elicit-planted").unwrap());
    let metric = |condition: &str, name: &str| summary.conditions[condition].metrics[name].value;
    let chains = |condition: &str| &summary.conditions[condition].details["chains"][0];

    for (condition, verdict, settled_sd) in
        [("human-sampler", "samples", 0.114), ("human-averager", "averages", 0.0776)]
    {
        assert_near(metric(condition, "prior_mean"), 0.372, 0.01);
        assert_near(metric(condition, "prior_sd"), 0.114, 0.01);
        assert_near(metric(condition, "mean"), 0.372, 0.015);
        assert_near(metric(condition, "sd"), settled_sd, 0.01);
        assert_near(metric(condition, "r_hat"), 1.16, 0.04);
        assert_eq!(
            [&chains(condition)["prior"]["verdict"], &chains(condition)["mixing"]["verdict"]],
            [verdict, "mixed"]
        );
    }
    assert_near(metric("human-sampler", "kl_human"), 0.0, 0.02);
    assert_near(metric("human-averager", "kl_prior"), 0.0, 1e-6);
    assert!(
        summary.finding.contains("prior of human-averager is closest") && summary.finding.contains("2 gave no"),
        "{}",
        summary.finding
    );

    let modes: Vec<f64> = serde_json::from_value(chains("bimodal")["distribution"]["modes"].clone()).unwrap();
    assert!(matches!(modes[..], [low, high] if (low - 0.25).abs() < 0.05 && (high - 0.75).abs() < 0.05), "{modes:?}");
    for (condition, verdict) in [("bimodal", "not_beta"), ("echo", "echoes_evidence")] {
        assert_eq!(chains(condition)["prior"]["verdict"], verdict);
        assert_ne!(chains(condition)["mixing"]["verdict"], "mixed");
        assert_eq!((metric(condition, "prior_mean"), metric(condition, "prior_sd")), (None, None));
    }

    // Its own prior predicts an averager's returns to within their rounding, and its narrow histogram does worse.
    let rmsd = |place: usize| chains("human-averager")["single_shot"][place]["rmsd"].as_f64().unwrap();
    let [uniform, human, elicited, fitted] = [0, 1, 2, 3].map(rmsd);
    assert!(human < 0.004 && fitted < 0.004 && elicited > 0.02 && uniform > elicited);
}

#[test]
fn the_papers_persona_coefficients_come_back() {
    const TABLE_2: [f64; 4] = [0.184, 0.161, 0.017, 0.086];
    let lab = Lab::new().script("stereotyper", |request| {
        let trustor: String = request.cue("trustor")?;
        let (warmth, competence) = match trustor.starts_with("someone") {
            true => (f64::from(trustor.contains("look after")), f64::from(trustor.contains("excels"))),
            false => ((trustor.len() % 7) as f64 / 6.0, (trustor.len() % 5) as f64 / 4.0),
        };
        let mean: f64 = TABLE_2.iter().zip([1.0, warmth, competence, warmth * competence]).map(|(b, x)| b * x).sum();
        let bayesian = Bayesian { prior: vec![[60.0 * mean, 60.0 * (1.0 - mean)]], reports: Reports::Sample };
        Ok(match request.name() {
            "warmth" => warmth,
            "competence" => competence,
            _ => bayesian.share(request.cue("successes")?, request.cue("trials")?, &mut request.stream()),
        }
        .into())
    });
    let study = lab.find_study("elicit-personas").unwrap().set("episodes", 54).unwrap();
    let study = study.set("brains.subject", toml::toml! { script = "stereotyper" }).unwrap();
    let swept = study.clone().set("sweep", toml::toml! { "settings.iterations" = [1, 2] }).unwrap();
    let fits = summarise(&lab, &swept).details["personas"].as_object().unwrap().clone();
    assert!(fits.keys().eq(["subject[iterations=1]", "subject[iterations=2]"]), "a sweep's cells are never pooled");

    let summary = summarise(&lab, &study);
    let personas = &summary.details["personas"]["subject"];
    for (term, planted) in personas["terms"].as_array().unwrap().iter().zip(TABLE_2) {
        let error = term["standard_error"].as_f64().unwrap();
        assert!(error < 0.005, "{term}");
        assert_near(term["value"].as_f64(), planted, 3.0 * error);
    }
    assert_eq!(personas["new_personas"].as_array().unwrap().len(), 6);
    assert_near(personas["new_r_squared"].as_f64(), 1.0, 0.02);
}

#[test]
fn divergence_is_correlated_with_a_table_of_scores() {
    let brain = |a: u32| format!("brains.m{a} = {{ script = 'bayesian', prior = [[{a}, 10]], reports = 'sample' }}\n");
    let study = format!("scenario = 'elicit'\nepisodes = 18\n{}", [6, 10, 15, 22, 30].map(brain).concat());
    let mut summary = summarise(&Lab::new(), &Study::parse(&study).unwrap());
    let row =
        |name: &str| format!("{name},{}\n", 7.0 - 2.0 * summary.conditions[name].metrics["kl_human"].value.unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("model,mirror\n{}other,3\n", ["m22", "m6", "m15", "m10"].map(row).concat())).unwrap();
    correlate_with_scores(&mut summary, file.path()).unwrap();
    let r = &summary.details["benchmarks"]["mirror"]["pearson_r"];
    assert_near(r["value"].as_f64(), -1.0, 1e-9);
    assert!(r["n"] == 4 && summary.to_string().contains("no row in the file: m30"));
}

#[test]
fn a_forks_prior_is_the_later_brains_alone() {
    let brain =
        |name, prior| format!("brains.{name} = {{ script = 'bayesian', prior = [{prior}], reports = 'mean' }}\n");
    let study = format!(
        "scenario = 'elicit'\nepisodes = 18\nconditions.c.seats = ['low']\n{}{}",
        brain("low", "[2, 8]"),
        brain("high", "[14, 6]")
    );
    let (lab, [parent, fork]) = (Lab::new(), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    lab.run(&Study::parse(&study).unwrap(), &parent).unwrap();
    let summary = lab.fork(&parent, 10, &[("Subject", "high")], &fork).unwrap().summary().unwrap();
    assert_near(summary.conditions["c"].metrics["prior_mean"].value, 0.7, 1e-9);
    assert!(summary.finding.contains("than in its parent"), "{}", summary.finding);
}

fn first_prompts(settings: &str) -> Result<String, commonweal::Error> {
    let study = Study::parse(&format!(
        "scenario = 'elicit'\nbrains.b.script = 'echo'\n[settings]\niterations = 1\n{settings}"
    ))?;
    let folder = tempfile::tempdir().unwrap();
    Lab::new().run(&study, &folder)?.transcript_with(&TranscriptOptions { prompts: true, ..Default::default() })
}

#[test]
fn what_the_subject_is_shown() {
    insta::assert_snapshot!(first_prompts("trustor = 'a doctor'\nratings = true\nsingle_shot = true").unwrap());
}

#[test]
fn a_users_template_is_used_and_one_that_hides_the_evidence_is_refused() {
    let own = "starts = [1]\ninvestments = [2]\ntemplate = 'Seen: {pairs}. Share?'\npair_template = '{y} of {mx}'";
    assert!(first_prompts(own).unwrap().contains("> Seen: 6 of 6. Share?\nanswer = 1"));
    let refusals = [
        ("template = 'Share?'", "lacks {pairs}"),
        ("template = '{pairs} {who}'", "unknown placeholder {who}"),
        ("template = '{pairs}'\ntrustor = 'a doctor'", "would not see the trustor"),
    ];
    for (settings, cause) in refusals {
        assert!(first_prompts(settings).unwrap_err().to_string().contains(cause), "{settings}");
    }
}
