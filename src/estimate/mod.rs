//! What a study would take, from a few episodes played by stand-ins. It calls no server and loads no weights.

mod stand_in;

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use comfy_table::{CellAlignment, Table, presets};
use commonweal_agents::money::dollars;
use commonweal_sim::driver::Experiment;
use indexmap::IndexMap;
pub(crate) use stand_in::ReplyCap;
use stand_in::StandIn;

use crate::lab::all_ended;
use crate::stages::Pipeline;
use crate::study::Draft;
use crate::{Error, Lab, Study};

/// Each condition is played this often, or once if that would make more than `SAMPLED_EPISODES`.
const SAMPLES: u32 = 5;
const SAMPLED_EPISODES: usize = 100;

/// What a study would take from its start, if no episode ended early and no question was asked again.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    /// Over all conditions and replicates.
    pub episodes: u64,
    /// The adapters of its stages, one for each seed.
    pub trainings: usize,
    /// Each brain that is a model, its replicates together.
    pub brains: IndexMap<String, BrainEstimate>,
}

/// One brain's part of an [`Estimate`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BrainEstimate {
    /// The questions that it is asked.
    pub calls: f64,
    /// Those of them that become many samples if its server turns out to give no log-probabilities.
    pub weighed_calls: f64,
    /// The tokens that it reads.
    pub input_tokens: f64,
    /// The tokens that it writes if it keeps to the words that it is asked for, and does not think.
    pub output_tokens: f64,
    /// The tokens that it writes if every reply is as long as is allowed.
    pub capped_output_tokens: f64,
    /// The dollars for a million tokens read and written. An API brain with no price has none.
    pub price: Option<(f64, f64)>,
}

impl BrainEstimate {
    /// The dollars that it costs with `output_tokens`, and with `capped_output_tokens`.
    pub fn dollars(&self) -> Option<(f64, f64)> {
        let (input, output) = self.price?;
        let with = |written: f64| (input * self.input_tokens + output * written) / 1e6;
        Some((with(self.output_tokens), with(self.capped_output_tokens)))
    }
}

impl Estimate {
    /// [`BrainEstimate::dollars`] over all brains, if each has a price.
    pub fn dollars(&self) -> Option<(f64, f64)> {
        self.brains
            .values()
            .try_fold((0.0, 0.0), |sum, brain| brain.dollars().map(|own| (sum.0 + own.0, sum.1 + own.1)))
    }
}

impl Lab {
    /// The calls, tokens and dollars that `study` would take. It makes no call, writes no run and loads no weights.
    pub fn estimate(&self, study: &Study) -> Result<Estimate, Error> {
        let pipeline = Pipeline::read(study, self)?;
        let mut all = Estimate { episodes: 0, trainings: pipeline.trainings(), brains: IndexMap::new() };
        for part in pipeline.sketches() {
            let Estimate { episodes, brains, .. } = self.estimate_play(part)?;
            all.episodes += episodes;
            for (name, own) in brains {
                let sum = all.brains.entry(name).or_insert(BrainEstimate { price: own.price, ..Default::default() });
                sum.calls += own.calls;
                sum.weighed_calls += own.weighed_calls;
                sum.input_tokens += own.input_tokens;
                sum.output_tokens += own.output_tokens;
                sum.capped_output_tokens += own.capped_output_tokens;
            }
        }
        Ok(all)
    }

    fn estimate_play(&self, study: &Study) -> Result<Estimate, Error> {
        let Draft { mut experiment, recipes, .. } = study.draft(self)?;
        let mut counts = IndexMap::new();
        for (name, recipe) in recipes {
            let tariff = recipe.tariff().map_err(|problem| study.refuse(problem.under(&["brains", &name])))?;
            let price = tariff.as_ref().and_then(|tariff| tariff.price);
            let own = Arc::new(Mutex::new(BrainEstimate { price, ..BrainEstimate::default() }));
            counts.extend(tariff.is_some().then(|| (name.clone(), own.clone())));
            let stand_in = Arc::new(StandIn { cap: tariff.and_then(|tariff| tariff.cap), counts: own });
            experiment.brains.insert(name, vec![stand_in as _; recipe.replicates()]);
        }
        let manifest = experiment.manifest()?;
        let (numbers, cohort) = (manifest.numbers().count(), manifest.cohort(1).count());
        let samples = if cohort * SAMPLES as usize > SAMPLED_EPISODES { 1 } else { SAMPLES.min(manifest.episodes) };
        // Items differ, so a survey is played through.
        let samples = Some(experiment.arms[0].game.episodes_in_a_pass()).filter(|pass| *pass > 1).unwrap_or(samples);
        let scratch = tempfile::tempdir().map_err(|error| Error::Failed(format!("no temporary folder: {error}")))?;
        let sample = Experiment { episodes: samples, shard: None, ..experiment };
        all_ended(&sample.run(scratch.path(), || Ok(()), &mut |_| ())?)?;

        let scale = numbers as f64 / f64::from(samples);
        let scaled = |(name, counts): (String, Arc<Mutex<BrainEstimate>>)| {
            let mut all = *counts.lock().unwrap_or_else(PoisonError::into_inner);
            let BrainEstimate { calls, weighed_calls, input_tokens, output_tokens, capped_output_tokens, .. } =
                &mut all;
            for count in [calls, weighed_calls, input_tokens, output_tokens, capped_output_tokens] {
                *count = (*count * scale).round();
            }
            (name, all)
        };
        Ok(Estimate {
            episodes: (numbers * cohort) as u64,
            trainings: 0,
            brains: counts.into_iter().map(scaled).collect(),
        })
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.brains.is_empty() {
            return writeln!(f, "Dry run of {} episodes: no model holds a seat, so there are no calls.", self.episodes);
        }
        let row = |name: &str, brains: &[&BrainEstimate], cost: Option<(f64, f64)>| {
            let sum =
                |count: fn(&BrainEstimate) -> f64| brains.iter().map(|brain| count(brain)).sum::<f64>().to_string();
            let [likely, capped] = cost.map_or(["no price".into(), "-".into()], |(a, b)| [a, b].map(dollars));
            [name.into(), sum(|b| b.calls), sum(|b| b.input_tokens), sum(|b| b.output_tokens), likely, capped]
        };
        let mut table = Table::new();
        table.load_preset(presets::NOTHING);
        table.add_row(["brain", "calls", "tokens in", "tokens out", "cost", "cost at the caps"]);
        table.add_rows(self.brains.iter().map(|(name, brain)| row(name, &[brain], brain.dollars())));
        table.add_row(row("total", &self.brains.values().collect::<Vec<_>>(), self.dollars()));
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
        table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        writeln!(f, "Dry run: an estimate for {} episodes.\n\n{}\n", self.episodes, table.trim_fmt())?;
        if self.trainings > 0 {
            writeln!(f, "It also trains whichever of its {} adapters are missing.", self.trainings)?;
        }
        if self.brains.values().any(|brain| brain.weighed_calls > 0.0) {
            writeln!(f, "It counts on log-probabilities. A model without them is sampled, at many times the cost:")?;
            writeln!(f, "--set probabilities=false estimates that.")?;
        }
        writeln!(
            f,
            "It errs high in that no episode or conversation ends early, and every word asked for is written."
        )?;
        writeln!(f, "It errs low in that no reply thinks, overruns or is asked again. A token is taken as 4 bytes.")?;
        writeln!(f, "At the caps, every reply is as long as is allowed, thinking included. Only --budget is a limit.")
    }
}
