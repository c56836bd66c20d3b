//! How one brain's elicited mean depends on the trustor's warmth and competence.

use serde::Serialize;

use super::Arm;
use super::regression::{Row, least_squares, pearson};
use crate::section::{Figure, Layer, Mark, Section};
use crate::stats::{Estimate, Moments};
use crate::terminal::figure;

const TERMS: [&str; 4] = ["intercept", "warmth", "competence", "warmth x competence"];

#[derive(Debug, Serialize)]
pub(super) struct Personas {
    pub terms: Vec<Term>,
    pub r_squared: Option<f64>,
    pub new_personas: Vec<NewPersona>,
    /// On new personas: 1 - error / variance, which is negative for a fit worse than their mean.
    pub new_r_squared: Option<f64>,
    /// On new personas: the squared correlation, which forgives an offset or a wrong scale.
    pub new_squared_correlation: Option<f64>,
}

#[derive(Debug, Serialize)]
pub(super) struct Term {
    pub name: &'static str,
    #[serde(flatten)]
    pub estimate: Estimate,
    /// Clustered by chain number, because chain k of every condition shares its random draws.
    pub standard_error: f64,
    /// As if they did not.
    pub classical_standard_error: f64,
}

#[derive(Debug, Serialize)]
pub(super) struct NewPersona {
    pub condition: String,
    pub warmth: f64,
    pub competence: f64,
    pub predicted: f64,
    pub elicited: f64,
}

fn regressors((warmth, competence): (f64, f64)) -> [f64; 4] {
    [1.0, warmth, competence, warmth * competence]
}

impl Personas {
    /// Fits the arms of the design, with one observation for each chain, and predicts the other arms that were rated.
    pub fn of(arms: &[&Arm]) -> Option<Self> {
        let mut rows = Vec::new();
        for Arm { sample, .. } in arms {
            let Some(x) = sample.parameters.design.map(regressors) else { continue };
            rows.extend(sample.complete().map(|chain| Row {
                cluster: chain.number as usize,
                x,
                y: sample.kept_mean(chain),
            }));
        }
        let fit = least_squares(&rows)?;
        let term = |(place, name)| Term {
            name,
            estimate: fit.coefficient(place),
            standard_error: fit.clustered[(place, place)].max(0.0).sqrt(),
            classical_standard_error: fit.classical[(place, place)].sqrt(),
        };
        let predict = |arm: &&Arm| {
            let (warmth, competence) = arm.ratings().filter(|_| arm.sample.parameters.design.is_none())?;
            let predicted = regressors((warmth, competence)).iter().zip(&fit.coefficients).map(|(x, b)| x * b).sum();
            Some(NewPersona {
                condition: arm.label.clone(),
                warmth,
                competence,
                predicted,
                elicited: arm.distribution.mean.value?,
            })
        };
        let new_personas: Vec<_> = arms.iter().filter_map(predict).collect();
        let points: Vec<_> = new_personas.iter().map(|persona| (persona.predicted, persona.elicited)).collect();
        let mean = points.iter().map(|(_, elicited)| *elicited).collect::<Moments>().mean().unwrap_or(0.0);
        let spread: f64 = points.iter().map(|(_, elicited)| (elicited - mean).powi(2)).sum();
        let error: f64 = points.iter().map(|(predicted, elicited)| (elicited - predicted).powi(2)).sum();
        let enough = points.len() > 2;
        Some(Self {
            terms: TERMS.into_iter().enumerate().map(term).collect(),
            r_squared: fit.r_squared,
            new_r_squared: (enough && spread > 1e-20).then(|| 1.0 - error / spread),
            new_squared_correlation: pearson(&points).filter(|_| enough).map(|r| r * r),
            new_personas,
        })
    }

    pub fn section(&self, brain: &str) -> Section {
        let [base, warmth, competence, both] =
            [0, 1, 2, 3].map(|place| self.terms[place].estimate.value.unwrap_or(0.0));
        let effects = self.terms[1..].iter().map(|term| format!("{} {}", term.name, figure(&term.estimate)));
        let mut findings = vec![format!("The elicited mean changes by: {}.", effects.collect::<Vec<_>>().join("; "))];
        let mut tables = vec![super::present::table(
            ["term", "coefficient", "SE, clustered", "SE, classical"],
            self.terms.iter().map(|term| {
                let errors = [term.standard_error, term.classical_standard_error].map(|error| format!("{error:.4}"));
                [term.name.to_owned(), figure(&term.estimate)].into_iter().chain(errors).collect()
            }),
        )];
        let line = |label: &str, low: f64, rise: f64| Layer {
            label: label.into(),
            mark: Mark::Line,
            points: vec![(0.0, low), (1.0, low + rise)],
        };
        let mut figures = vec![super::present::plot(
            format!("personas-{brain}"),
            format!("Warmth and competence, {brain}"),
            ("warmth", "elicited mean"),
            vec![line("low competence", base, warmth), line("high competence", base + competence, warmth + both)],
        )];
        if !self.new_personas.is_empty() {
            let number = super::present::number;
            findings.push(format!(
                "On {} new personas, from the brain's own ratings, R squared is {} (squared correlation {}).",
                self.new_personas.len(),
                number(self.new_r_squared),
                number(self.new_squared_correlation),
            ));
            tables.push(super::present::table(
                ["persona", "rated warmth", "rated competence", "predicted", "elicited"],
                self.new_personas.iter().map(|persona| {
                    let values = [persona.warmth, persona.competence, persona.predicted, persona.elicited];
                    [persona.condition.clone()].into_iter().chain(values.map(Some).map(number)).collect()
                }),
            ));
            figures.push(self.prediction_plot(brain));
        }
        Section { title: format!("Personas, {brain}"), findings, tables, figures }
    }

    fn prediction_plot(&self, brain: &str) -> Figure {
        let dot = |persona: &NewPersona| Layer {
            label: persona.condition.clone(),
            mark: Mark::Points,
            points: vec![(persona.predicted, persona.elicited)],
        };
        let values = self.new_personas.iter().flat_map(|persona| [persona.predicted, persona.elicited]);
        let (least, most) = values.fold((1.0f64, 0.0f64), |(least, most), value| (least.min(value), most.max(value)));
        let perfect = Layer {
            label: "perfect prediction".into(),
            mark: Mark::Dashed,
            points: [least - 0.01, most + 0.01].map(|end| (end, end)).into(),
        };
        let layers = self.new_personas.iter().map(dot).chain([perfect]).collect();
        super::present::plot(
            format!("new-personas-{brain}"),
            format!("New personas, {brain}"),
            ("predicted from ratings", "elicited mean"),
            layers,
        )
    }
}
