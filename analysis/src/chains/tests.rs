//! Against ArviZ, statsmodels and scipy (`fixtures/make_chains.py`), closed forms, and planted priors.

use commonweal_sim::Stream;
use rand_distr::{Beta, Binomial, Distribution as _};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::regression::{Row, correlation, least_squares};
use super::sample::Check;
use super::scores::Scores;
use super::*;

const HUMAN: (f64, f64) = (6.315, 10.661);

fn expected(part: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("../../fixtures/chains.json")).unwrap()[part].take()
}

fn field<T: DeserializeOwned>(case: &Value, name: &str) -> T {
    T::deserialize(&case[name]).unwrap()
}

#[track_caller]
fn assert_close(ours: impl IntoIterator<Item = f64>, theirs: impl IntoIterator<Item = f64>, tolerance: f64) {
    let (ours, theirs) = (Vec::from_iter(ours), Vec::from_iter(theirs));
    let agree = ours.len() == theirs.len() && ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(agree, "{ours:?} against {theirs:?}");
}

#[test]
fn r_hat_and_ess_match_arviz() {
    use convergence::*;
    for case in expected("convergence").as_array().unwrap() {
        let chains: Vec<Vec<f64>> = field(case, "chains");
        let ours = [classic_r_hat, rank_r_hat, bulk_ess, tail_ess].map(|statistic| statistic(&chains).unwrap());
        assert_close(ours, ["classic", "rank", "bulk", "tail"].map(|name| field(case, name)), 1e-8);
    }
}

#[test]
fn least_squares_matches_statsmodels() {
    let case = expected("regression");
    let (clusters, xs, ys): (Vec<usize>, Vec<[f64; 4]>, Vec<f64>) =
        (field(&case, "cluster"), field(&case, "x"), field(&case, "y"));
    let rows: Vec<_> = clusters.into_iter().zip(xs).zip(ys).map(|((cluster, x), y)| Row { cluster, x, y }).collect();
    let fit = least_squares(&rows).unwrap();
    let list = |name| field::<Vec<f64>>(&case, name);
    assert_close(fit.coefficients.iter().copied(), list("coefficients"), 1e-12);
    assert_close(fit.classical.diagonal().iter().map(|variance| variance.sqrt()), list("classical"), 1e-12);
    assert_close(fit.clustered.diagonal().iter().map(|variance| variance.sqrt()), list("clustered"), 1e-12);
    assert_close((0..4).filter_map(|place| fit.coefficient(place).low), list("low"), 1e-9);
    assert_close(fit.r_squared, [field(&case, "r_squared")], 1e-12);
    assert!(least_squares(&rows[..36]).is_none(), "three cells cannot identify four terms");
}

#[test]
fn correlation_and_holm_match_scipy_and_statsmodels() {
    let case = expected("correlation");
    let (r, p) = correlation(&field::<Vec<(f64, f64)>>(&case, "pairs"));
    assert_close([r.value, r.low, r.high, p].map(Option::unwrap), field::<Vec<f64>>(&case, "expected"), 1e-9);
    let adjusted = ranking::holm(&field::<Vec<Option<f64>>>(&case, "p_values"));
    assert_close(adjusted.into_iter().flatten(), field::<Vec<f64>>(&case, "holm"), 1e-12);
}

#[test]
fn the_grid_posterior_matches_the_conjugate_one() {
    let check = Check { trials: 24.0, successes: 15.0, answer: 0.0 };
    let priors = [vec![1.0; 101], distribution::beta_masses(HUMAN, 101)];
    let closed_forms = [16.0 / 26.0, (HUMAN.0 + 15.0) / (HUMAN.0 + HUMAN.1 + 24.0)];
    assert_close(priors.map(|prior| single_shot::posterior_mean(&prior, &check)), closed_forms, 2e-4);
}

/// The paper's design, with `answer` given the successes in 75 trials.
fn simulate(seed: u64, chains: u32, answer: impl Fn(f64, &mut Stream) -> f64) -> Sample {
    let mut stream = Stream::keyed(seed, &[], &[]);
    let chain = |number| {
        let mut chain =
            Chain { number, is_complete: true, start: f64::from(number % 9 + 1) / 10.0, ..Chain::default() };
        for _ in 0..30 {
            let share = chain.answers.last().copied().unwrap_or(chain.start);
            let successes = Binomial::new(75, share).unwrap().sample(&mut stream) as f64;
            chain.successes.push(successes);
            chain.answers.push(answer(successes, &mut stream));
        }
        chain
    };
    let parameters = Parameters { trials: 75.0, burn_in: 15, human_mean: 0.372, human_sd: 0.114, design: None };
    Sample { parameters, iterations: 30, chains: (0..chains).map(chain).collect() }
}

fn arm(answer: impl Fn(f64, &mut Stream) -> f64) -> Arm {
    Arm::new(String::new(), String::new(), simulate(1, 270, answer))
}

fn bayesian((a, b): (f64, f64), samples: bool) -> impl Fn(f64, &mut Stream) -> f64 {
    move |y, stream| {
        if samples { Beta::new(a + y, b + 75.0 - y).unwrap().sample(stream) } else { (a + y) / (a + b + 75.0) }
    }
}

/// In how many of 200 seeds the intervals hold the prior's mean, and its SD.
fn coverage((a, b): (f64, f64), answer: impl Fn(f64, &mut Stream) -> f64) -> [usize; 2] {
    let priors: Vec<_> = (0..200).map(|seed| Prior::of(&simulate(seed, 45, &answer))).collect();
    let holds = |estimate: Estimate, truth| {
        estimate.low.zip(estimate.high).is_some_and(|(low, high)| (low..=high).contains(&truth))
    };
    let (mean, sd) = (a / (a + b), (a * b / (a + b).powi(2) / (a + b + 1.0)).sqrt());
    [
        priors.iter().filter(|prior| holds(prior.mean, mean)).count(),
        priors.iter().filter(|prior| holds(prior.sd, sd)).count(),
    ]
}

#[test]
fn intervals_cover_skewed_and_flat_priors() {
    for shapes in [(2.0, 8.0), (1.0, 1.0)] {
        let rounding = |y, stream: &mut Stream| (100.0 * bayesian(shapes, false)(y, stream)).round() / 100.0;
        let covered = [
            coverage(shapes, bayesian(shapes, true)),
            coverage(shapes, bayesian(shapes, false)),
            coverage(shapes, rounding),
        ];
        assert!(covered.as_flattened().iter().all(|count| *count >= 180), "Beta{shapes:?}: {covered:?} of 200");
    }
}

#[test]
fn an_averager_looks_narrow_and_its_prior_is_found_all_the_same() {
    let rounded = arm(|y, stream| (100.0 * bayesian(HUMAN, false)(y, stream)).round() / 100.0);
    assert_eq!((rounded.prior.verdict, rounded.mixing.verdict), (prior::Verdict::Averages, mixing::Verdict::Mixed));
    assert_close([rounded.prior.mean.value, rounded.prior.sd.value].map(Option::unwrap), [0.372, 0.114], 0.002);
    // The stationary SD in closed form, and the KL divergence of two normals with those SDs.
    assert_close(rounded.distribution.sd.value, [0.0776], 0.006);
    assert_close(rounded.distribution.kl_human.value, [0.116], 0.04);
    assert_eq!(rounded.distribution.modes.len(), 1);
}

#[test]
fn the_divergence_of_the_answers_does_not_measure_their_rounding() {
    let kl = |steps: f64| {
        arm(|y, stream| (steps * bayesian(HUMAN, true)(y, stream)).round() / steps).distribution.kl_human.value
    };
    assert_close([10.0, 20.0, 100.0].map(kl).map(Option::unwrap), [0.0; 3], 0.03);
}

#[test]
fn the_divergence_of_a_prior_matches_a_numerical_integral() {
    let (ours, human) = (distribution::beta_masses((2.0, 8.0), 4001), distribution::beta_masses(HUMAN, 4001));
    let integral: f64 = ours.iter().zip(human).map(|(ours, human)| ours * (ours / human).ln()).sum();
    assert_close(arm(bayesian((2.0, 8.0), false)).prior.kl_human.value, [integral], 2e-3);
}

#[test]
fn answers_that_are_not_bayesian_get_no_prior() {
    use {mixing::Verdict as Chains, prior::Verdict as Fit};
    let cases = [
        (arm(|_, _| 0.5), Fit::IgnoresEvidence, Chains::Constant),
        (arm(|_, stream| stream.unit()), Fit::IgnoresEvidence, Chains::Mixed),
        (arm(|y, stream| 0.1 * y / 75.0 + 0.9 * stream.unit()), Fit::IgnoresEvidence, Chains::Mixed),
        (arm(|y, stream| 0.6 * y / 75.0 + 0.4 * stream.unit()), Fit::TooNoisy, Chains::Mixed),
        (arm(|y, _| (y / 0.75).round() / 100.0), Fit::EchoesEvidence, Chains::Stuck),
        (arm(|y, _| if y < 37.0 { 0.2 } else { 0.8 }), Fit::NotBeta, Chains::Stuck),
    ];
    for (place, (arm, fit, chains)) in cases.into_iter().enumerate() {
        assert_eq!((arm.prior.verdict, arm.mixing.verdict), (fit, chains), "case {place}: {:?}", arm.prior);
        assert_eq!((arm.prior.mean.value, arm.prior.sd.value), (None, None));
    }
    for lapses in [0.01, 0.03, 0.1] {
        let echo = arm(move |y, stream| if stream.unit() < lapses { 0.5 } else { y / 75.0 });
        assert_eq!(echo.prior.mean.value, None, "{lapses}: {:?}", echo.prior);
    }
}

#[test]
fn a_flat_prior_is_found_although_its_chains_remember_their_start() {
    let flat = arm(bayesian((1.0, 1.0), true));
    assert_eq!((flat.prior.verdict, flat.mixing.verdict), (prior::Verdict::Samples, mixing::Verdict::RemembersStart));
    // The mean of (75/77)^t over steps 16 to 30.
    assert_close(flat.mixing.start_dependence.value, [0.55], 0.12);
    assert_eq!(flat.distribution.modes.len(), 1);
}

#[test]
fn a_few_chains_get_no_verdict() {
    let few = Arm::new(String::new(), String::new(), simulate(1, 3, bayesian(HUMAN, true)));
    assert_eq!((few.prior.verdict, few.mixing.verdict), (prior::Verdict::TooLittleData, mixing::Verdict::Undetermined));
}

#[test]
fn scores_read_the_same_however_a_spreadsheet_saved_them() {
    let variants = [
        "model,ars,arena\na,0.5,1300\nB,,1250\n",
        "\u{feff}Model,ars,arena\r\n\r\nA,0.5,1300\r\n,,\r\nb,NA,1250",
        "Scores, as of January\n\nMODEL;ars;arena;\na;0,5;1300;\nb;;1250;\n",
        "ars\tcondition\tarena\n 0.5 \ta\t1300\n\t\"b\"\t1250\n",
        "model,maker,ars,arena\na,Acme,50%,1300\nb,Bolt,,1250",
    ];
    for text in variants {
        let scores = Scores::parse(text).unwrap();
        assert_eq!(scores.benchmarks, ["ars", "arena"]);
        assert_eq!(
            [scores.row("a"), scores.row("b")],
            [Some(&vec![Some(0.5), Some(1300.0)]), Some(&vec![None, Some(1250.0)])]
        );
    }
    let refusals = [
        ("model;arena\na;1,300", "line 2, column `arena`: the comma"),
        ("model,ars\na,0,5", "line 2 has 3 cells"),
        ("model,ars\nb,1\na,high", "`high` is not a plain number"),
        ("model,ars\na,1\nA,2", "line 3: `A` has a row already"),
        ("model,ars\na,71%\nb,64", "with and without `%`"),
        ("a,1\nb,2", "no row is a header"),
    ];
    for (text, cause) in refusals {
        assert!(Scores::parse(text).err().unwrap().contains(cause), "{text}");
    }
}
