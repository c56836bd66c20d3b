//! The figures of a study's earlier stage, as part of the study's own report.

use crate::Summary;
use crate::section::Section;
use crate::tables::CONDITIONS_ACROSS;

impl Summary {
    /// Adds the run of the stage `name` as sections, and under `details.stages`.
    pub fn add_stage(&mut self, name: &str, stage: Self) {
        self.details.entry("stages".into()).or_default()[name] = serde_json::json!(stage);
        self.sections.push(Section {
            title: format!("Stage {name}"),
            findings: [stage.finding.clone()].into_iter().chain(stage.notes()).collect(),
            tables: [stage.condition_tables(CONDITIONS_ACROSS), stage.difference_tables(CONDITIONS_ACROSS)].concat(),
            figures: Vec::new(),
        });
        let labelled = |part: Section| Section { title: format!("Stage {name}: {}", part.title), ..part };
        self.sections.extend(stage.sections.into_iter().map(labelled));
    }
}
