//! The trust-model study, for people.

use super::trust_models::{Alignment, THEORIES, TRUST, TrustModels, distinct_pairs};
use super::{layer, row};
use crate::section::{Figure, Mark, Section};
use crate::terminal::{figure, number, p_value};

const BIN: f64 = 0.05;

impl TrustModels {
    /// Its tables and figures.
    pub fn section(&self) -> Section {
        let Self { plain, without_valence, uncertainty } = self;
        let mut table = vec![row([
            "theory",
            "mean cosine",
            "above",
            "rank",
            "first",
            "shuffled labels",
            "against them",
            "mean, no valence",
            "above",
        ])];
        for (name, concepts) in THEORIES {
            let (sure, count) = (&uncertainty[name], concepts.split(' ').count());
            let above = |alignment: &Alignment| format!("{} of {count}", alignment.scores[name].above);
            table.push(row([
                name,
                &figure(&sure.mean),
                &above(plain),
                &format!("{} to {}", sure.ranks.0, sure.ranks.1),
                &format!("{:.0}%", 100.0 * sure.first),
                &format!("[{:.3}, {:.3}]", sure.null.0, sure.null.1),
                &p_value(sure.p),
                &number(without_valence.scores[name].mean),
                &above(without_valence),
            ]));
        }
        let best = plain.scores.iter().max_by(|a, b| a.1.mean.total_cmp(&b.1.mean)).map_or("", |(name, _)| name);
        let findings = vec![
            format!(
                "{best} has the highest mean cosine with trust, and is first in {:.0}% of resamples.",
                100.0 * uncertainty[best].first
            ),
            format!(
                "`above` counts concepts over the 80th percentile of the general concepts' cosines: {:.3}, or {:.3} \
                 with the good-versus-bad direction (valence) projected out.",
                plain.threshold, without_valence.threshold
            ),
        ];
        let figures =
            [plain.heat_map(), plain.histogram()].into_iter().chain(THEORIES.map(|theory| plain.radar(theory)));
        Section { title: "Trust models".into(), findings, tables: vec![table], figures: figures.collect() }
    }
}

impl Alignment {
    fn heat_map(&self) -> Figure {
        let cells =
            |(name, row): (&String, &Vec<f64>)| layer(name, Mark::Cells, (1u32..).map(f64::from).zip(row.clone()));
        let title = "Cosines of the general concepts, from -1 (orange) to 1 (blue)".into();
        Figure {
            name: "similarities".into(),
            title,
            layers: self.similarities.iter().map(cells).collect(),
            ..Figure::default()
        }
    }

    fn histogram(&self) -> Figure {
        let mut counts = [0.0; (2.0 / BIN) as usize];
        for cosine in distinct_pairs(&self.similarities) {
            counts[(((cosine + 1.0) / BIN) as usize).min(counts.len() - 1)] += 1.0;
        }
        let bars = (0u32..).map(|bin| (f64::from(bin) + 0.5) * BIN - 1.0).zip(counts);
        let line = [0.0, counts.into_iter().fold(0.0, f64::max)].map(|height| (self.threshold, height));
        Figure {
            name: "histogram".into(),
            title: "Cosines between pairs of general concepts".into(),
            x_label: "cosine".into(),
            y_label: "pairs".into(),
            layers: vec![layer("pairs", Mark::Bars(BIN), bars), layer("80th percentile", Mark::Dashed, line)],
            ..Figure::default()
        }
    }

    fn radar(&self, (name, concepts): (&str, &str)) -> Figure {
        let spoke = |concept| layer(concept, Mark::Spoke, [(1.0, self.cosines[concept]), (2.0, self.threshold)]);
        let title = format!("{name}: cosines with {TRUST} (blue) and the threshold, from -1 at the centre to 1");
        Figure {
            name: format!("radar-{name}"),
            title,
            layers: concepts.split(' ').map(spoke).collect(),
            ..Figure::default()
        }
    }
}
