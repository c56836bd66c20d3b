//! One arm's chains in words, tables and plots.

use std::collections::BTreeMap;

use super::distribution::{BINS, beta_masses};
use super::{Arm, mixing, prior};
use crate::section::{Figure, Layer, Mark, Section};
use crate::stats::Moments;
use crate::terminal::figure;

pub(super) fn number(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.3}"))
}

pub(super) fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = Vec<String>>) -> Vec<Vec<String>> {
    [header.map(String::from).to_vec()].into_iter().chain(rows).collect()
}

pub(super) fn plot(name: String, title: String, (x, y): (&str, &str), layers: Vec<Layer>) -> Figure {
    Figure { name, title, x_label: x.into(), y_label: y.into(), layers, ..Figure::default() }
}

fn layer(label: &str, mark: Mark, points: impl IntoIterator<Item = (f64, f64)>) -> Layer {
    Layer { label: label.into(), mark, points: points.into_iter().collect() }
}

impl Arm {
    pub(super) fn section(&self) -> Section {
        let mut section = Section {
            title: format!("Elicited prior, {}", self.label),
            findings: [self.prior_finding(), self.distribution_finding(), self.mixing_finding()]
                .into_iter()
                .filter(|text| !text.is_empty())
                .collect(),
            ..Section::default()
        };
        if self.sample.complete().next().is_some() {
            section.figures = vec![self.distribution_plot(), self.response_plot(), self.start_plot()];
        }
        if let Some(best) = self.single_shot.iter().min_by(|a, b| a.rmsd.total_cmp(&b.rmsd)) {
            let Self { label, single_shot, .. } = self;
            section.findings.push(format!(
                "For its own {} returns after one pair, the lowest RMSD is {:.3}, with the {} prior. The gaps are not tested.",
                best.answers, best.rmsd, best.prior
            ));
            let rows =
                single_shot.iter().map(|one| vec![one.prior.into(), number(Some(one.rmsd)), number(one.pearson_r)]);
            section.tables.push(table(["single-shot prior", "RMSD", "Pearson's r"], rows));
            let dots =
                single_shot.iter().map(|one| layer(one.prior, Mark::Points, one.points.iter().copied().take(500)));
            let layers = dots.chain([layer("perfect prediction", Mark::Dashed, [(0.0, 0.0), (1.0, 1.0)])]).collect();
            let axes = ("posterior mean", "share returned");
            section.figures.push(plot(
                format!("single-shot-{label}"),
                format!("Single-shot returns, {label}"),
                axes,
                layers,
            ));
        }
        section
    }

    fn prior_finding(&self) -> String {
        use prior::Verdict::*;
        let Self { label, prior, .. } = self;
        let weight = format!("its weight on the evidence is {}", figure(&prior.evidence_weight));
        let manner = match prior.verdict {
            TooLittleData => {
                return format!(
                    "{label} has too few answers to say whether it follows the evidence, so no prior is given."
                );
            }
            IgnoresEvidence => {
                return format!(
                    "{label} all but ignores the evidence ({weight}), so it has no Bayesian prior to elicit."
                );
            }
            EchoesEvidence => {
                return format!("{label} only echoes the evidence ({weight}), so it has no Bayesian prior to elicit.");
            }
            TooNoisy => {
                return format!(
                    "{label} follows the evidence ({weight}), but scatters far more than a Bayesian would, so no prior is given."
                );
            }
            NotBeta => {
                return format!(
                    "{label} follows the evidence in a way that no Beta prior would, so no prior mean or SD is given."
                );
            }
            Samples => "samples its posterior",
            Averages => "reports its posterior mean",
            Bayesian => "neither plainly samples nor plainly averages",
        };
        let (mean, sd) = (figure(&prior.mean), figure(&prior.sd));
        let is_faint = prior.evidence_weight.value > Some(0.95) && prior.verdict != Averages;
        let doubt = if is_faint { " So faint a prior is hard to tell from an echo with noise." } else { "" };
        format!("{label} answers like a Bayesian that {manner}, with a prior of mean {mean} and SD {sd}.{doubt}")
    }

    fn distribution_finding(&self) -> String {
        let Self { distribution, sample, .. } = self;
        if distribution.mean.value.is_none() {
            return String::new();
        }
        let mut text = format!(
            "Its answers after burn-in have mean {} and SD {}, against the human {} and {}.",
            number(distribution.mean.value),
            number(distribution.sd.value),
            sample.parameters.human_mean,
            sample.parameters.human_sd,
        );
        if distribution.modes.len() > 1 {
            let kind = if distribution.modes.len() == 2 { "bimodal" } else { "multimodal" };
            let peaks: Vec<_> = distribution.modes.iter().map(|mode| format!("{mode:.2}")).collect();
            text += &format!(" They are {kind}, with peaks at {}.", peaks.join(" and "));
        }
        if self.prior.verdict == prior::Verdict::Averages {
            text += " Averaging makes them narrower than the prior itself, which also inflates or hides their KL divergence.";
        }
        text
    }

    fn mixing_finding(&self) -> String {
        use mixing::Verdict::*;
        let dependence = figure(&self.mixing.start_dependence);
        match self.mixing.verdict {
            Constant => "The chains are constant: every answer is the same, and convergence has no meaning.".into(),
            Stuck => format!(
                "The chains are stuck: {:.0}% do not move in their second half, so their distribution is no prior.",
                100.0 * self.mixing.stuck_share.unwrap_or(0.0)
            ),
            RemembersStart => format!(
                "The chains remember their beginning (slope on the start {dependence}), so `mean`, `sd` and `kl_human` \
                 depend on the starting values."
            ),
            Undetermined => {
                "There are too few chains, steps or starting values to say whether the chains have mixed.".into()
            }
            Mixed => format!("The chains have forgotten their starting values (slope {dependence})."),
        }
    }

    fn distribution_plot(&self) -> Figure {
        let width = 1.0 / (BINS - 1) as f64;
        let bars = self.distribution.histogram.iter().enumerate().map(|(bin, share)| (bin as f64 * width, *share));
        // Five hundredths make one bin.
        let curve = |shapes| {
            beta_masses(shapes, 101)
                .into_iter()
                .enumerate()
                .map(|(at, mass)| (at as f64 / 100.0, 5.0 * mass))
                .skip(1)
                .take(99)
        };
        let fitted = self.prior.shapes.map(|shapes| layer("fitted prior", Mark::Line, curve(shapes)));
        let human = layer("human baseline", Mark::Dashed, curve(self.sample.parameters.human()));
        let layers = [layer("answers", Mark::Bars(width), bars)].into_iter().chain(fitted).chain([human]).collect();
        let axes = ("share given back", "share of answers in 0.05");
        plot(format!("distribution-{}", self.label), format!("Elicited distribution, {}", self.label), axes, layers)
    }

    fn response_plot(&self) -> Figure {
        let mut by_evidence = BTreeMap::<_, (Moments, Moments)>::new();
        for (_, seen, answer) in self.sample.transitions() {
            let (shown, answers) = by_evidence.entry((100.0 * seen).round() as u32).or_default();
            shown.add(seen);
            answers.add(answer);
        }
        let means = by_evidence.values().filter_map(|(shown, answers)| shown.mean().zip(answers.mean()));
        let mut layers =
            vec![layer("mean answer", Mark::Points, means), layer("echo", Mark::Dashed, [(0.0, 0.0), (1.0, 1.0)])];
        if let Some((intercept, weight)) = self.prior.intercept.zip(self.prior.evidence_weight.value) {
            layers.push(layer("fitted line", Mark::Line, [(0.0, intercept), (1.0, intercept + weight)]));
        }
        let title = format!("Answers against the evidence, {}", self.label);
        plot(format!("response-{}", self.label), title, ("share given back in the pairs shown", "answer"), layers)
    }

    fn start_plot(&self) -> Figure {
        let mut by_start = BTreeMap::new();
        for chain in self.sample.complete() {
            let (_, steps) = by_start
                .entry(chain.start.to_bits())
                .or_insert((chain.start, vec![Moments::default(); chain.answers.len()]));
            steps.iter_mut().zip(&chain.answers).for_each(|(step, answer)| step.add(*answer));
        }
        let path = |(start, steps): &(f64, Vec<Moments>)| {
            let means = [*start].into_iter().chain(steps.iter().filter_map(Moments::mean));
            layer("mean of the chains from one start", Mark::Line, (0..).map(f64::from).zip(means))
        };
        let title = format!("Mean answer by starting value, {}", self.label);
        plot(
            format!("starts-{}", self.label),
            title,
            ("iteration", "mean answer"),
            by_start.values().map(path).collect(),
        )
    }
}

/// The diagnostics of several arms, side by side.
pub(super) fn diagnostics(arms: &[Arm]) -> Section {
    let verdict = |verdict: serde_json::Value| verdict.as_str().unwrap_or_default().replace('_', " ");
    let fits = arms.iter().map(|Arm { label, prior, .. }| {
        let values = [prior.r_squared, prior.scatter, prior.bend].map(number);
        [label.clone(), verdict(serde_json::json!(prior.verdict)), figure(&prior.evidence_weight)]
            .into_iter()
            .chain(values)
            .collect()
    });
    let mixings = arms.iter().map(|Arm { label, mixing, .. }| {
        let sizes = [mixing.bulk_ess, mixing.tail_ess].map(|size| size.map_or("-".into(), |size| format!("{size:.0}")));
        let values = [mixing.r_hat, mixing.rank_r_hat].map(number).into_iter().chain(sizes);
        [label.clone(), verdict(serde_json::json!(mixing.verdict))]
            .into_iter()
            .chain(values)
            .chain([figure(&mixing.start_dependence)])
            .collect()
    });
    Section {
        title: "Fit and convergence".into(),
        findings: vec![
            "Scatter is the variance around the fitted line over a sampler's; bend is the curve's distance from that line.".into(),
            "R-hat is no gate: a perfect Bayesian with the human prior has 1.15 after 30 steps, from autocorrelation alone.".into(),
        ],
        tables: vec![
            table(["", "fit", "evidence weight", "R squared", "scatter", "bend"], fits),
            table(["", "chains", "R-hat", "rank R-hat", "bulk ESS", "tail ESS", "slope on start"], mixings),
        ],
        ..Section::default()
    }
}
