//! Seeded simulations: intervals must cover the truth, and tests must keep their size.

use commonweal_sim::Stream;

use super::{Difference, Estimate, Life, Observed};

const TRIALS: u32 = 1000;
const HORIZON: u32 = 12;

fn normal(stream: &mut Stream) -> f64 {
    (-2.0 * (1.0 - stream.unit()).ln()).sqrt() * (std::f64::consts::TAU * stream.unit()).cos()
}

/// The share of trials in which `happens`. At 5% its standard error is 0.7 points.
fn rate(name: &str, happens: impl Fn(&mut Stream) -> bool) -> f64 {
    let count = (0..TRIALS).filter(|trial| happens(&mut Stream::keyed(1, &[*trial], &[name]))).count();
    let rate = count as f64 / f64::from(TRIALS);
    println!("{name}: {rate}");
    rate
}

fn covers(estimate: Estimate, truth: f64) -> bool {
    estimate.low.zip(estimate.high).is_some_and(|(low, high)| (low..=high).contains(&truth))
}

fn rejects(difference: Difference) -> bool {
    difference.p.is_some_and(|p| p < 0.05)
}

/// Replicates around 0 that differ by `training` and all feel the `luck` of each episode number.
fn replicates(stream: &mut Stream, count: usize, training: f64, luck: &[f64]) -> Vec<Observed> {
    let replicate = |_| {
        let level = training * normal(stream);
        Observed::measured(luck.iter().map(|luck| Some(level + luck + 0.5 * normal(stream))).collect(), false)
    };
    (0..count).map(replicate).collect()
}

fn luck(stream: &mut Stream, episodes: usize) -> Vec<f64> {
    (0..episodes).map(|_| normal(stream)).collect()
}

/// Lakes that collapse with chance `hazard` in each round and are lost with chance `loss` before it.
/// Half of them follow the draw that the conditions share.
fn lakes(stream: &mut Stream, shared: &[f64], hazard: f64, loss: f64, is_share: bool) -> [Observed; 1] {
    let first = |draw: f64, chance: f64| ((1.0 - draw).ln() / (1.0 - chance).ln()).min(99.0) as u32 + 1;
    let lake = |shared: &f64| {
        let collapse = first(if stream.unit() < 0.5 { *shared } else { stream.unit() }, hazard);
        let seen = if loss > 0.0 { (first(stream.unit(), loss) - 1).min(HORIZON) } else { HORIZON };
        Some(Life { rounds: collapse.min(seen), collapsed: collapse <= seen })
    };
    [Observed::survival(shared.iter().map(lake).collect(), HORIZON, is_share)]
}

fn truth(hazard: f64, is_share: bool) -> f64 {
    let reaches = |round: u32| (1.0 - hazard).powi(round as i32 - 1);
    if is_share { reaches(HORIZON) } else { (1..=HORIZON).map(reaches).sum() }
}

fn draws(stream: &mut Stream, episodes: usize) -> Vec<f64> {
    (0..episodes).map(|_| stream.unit()).collect()
}

#[test]
fn the_paired_test_keeps_its_size_and_finds_an_effect() {
    let compare = |stream: &mut Stream, effect: f64| {
        let luck = luck(stream, 15);
        let lifted: Vec<_> = luck.iter().map(|luck| luck + effect).collect();
        Difference::paired(&replicates(stream, 1, 0.0, &lifted), &replicates(stream, 1, 0.0, &luck))
    };
    assert!((0.03..0.07).contains(&rate("paired size", |stream| rejects(compare(stream, 0.0)))));
    assert!((0.93..0.97).contains(&rate("paired coverage", |stream| covers(compare(stream, 0.7).estimate, 0.7))));
    assert!(rate("paired power", |stream| rejects(compare(stream, 0.7))) > 0.9);
}

#[test]
fn intervals_over_replicates_cover_whether_training_or_draws_matter_more() {
    for training in [0.0, 1.0] {
        let alone = rate(&format!("3 x 5, training {training}"), |stream| {
            let luck = luck(stream, 5);
            covers(Observed::estimate(&replicates(stream, 3, training, &luck)), 0.0)
        });
        let against_one = rate(&format!("3 x 5 against 1 x 5, training {training}"), |stream| {
            let (ours, theirs) = (luck(stream, 5), luck(stream, 5));
            let (ours, theirs) = (replicates(stream, 3, training, &ours), replicates(stream, 1, 0.0, &theirs));
            covers(Difference::paired(&ours, &theirs).estimate, 0.0)
        });
        let against_two = rate(&format!("3 x 5 against 2 x 5, training {training}"), |stream| {
            let (ours, theirs) = (luck(stream, 5), luck(stream, 5));
            let (ours, theirs) = (replicates(stream, 3, training, &ours), replicates(stream, 2, training, &theirs));
            covers(Difference::unpaired(&ours, &theirs).estimate, 0.0)
        });
        assert!([alone, against_one, against_two].iter().all(|coverage| (0.92..0.99).contains(coverage)));
    }
}

#[test]
fn survival_differences_cover_with_and_without_censoring() {
    for (loss, is_share) in [(0.0, false), (0.0, true), (0.05, false), (0.05, true)] {
        let coverage = rate(&format!("survival coverage, loss {loss}, share {is_share}"), |stream| {
            let shared = draws(stream, 20);
            let (ours, theirs) =
                (lakes(stream, &shared, 0.04, loss, is_share), lakes(stream, &shared, 0.2, 0.0, is_share));
            covers(Difference::paired(&ours, &theirs).estimate, truth(0.04, is_share) - truth(0.2, is_share))
        });
        assert!((0.92..0.99).contains(&coverage));
    }
}

#[test]
fn censoring_one_side_is_not_taken_for_an_effect() {
    for is_share in [false, true] {
        let size = |name: &str, compare: fn(&[Observed], &[Observed]) -> Difference, is_paired: bool| {
            rate(&format!("{name} size, one side censored, share {is_share}"), |stream| {
                let ours = draws(stream, 20);
                let theirs = if is_paired { ours.clone() } else { draws(stream, 20) };
                rejects(compare(
                    &lakes(stream, &ours, 0.08, 0.08, is_share),
                    &lakes(stream, &theirs, 0.08, 0.0, is_share),
                ))
            })
        };
        assert!(size("paired", Difference::paired, true) < 0.06);
        assert!(size("unpaired", Difference::unpaired, false) < 0.07);
    }
}
