//! `probe`.

use std::io::Write;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use commonweal_analysis::section::Section;
use commonweal_analysis::vectors::{Drift, Stories, TrustModels, TruthReading};
use commonweal_analysis::{OutputError, save_section};
use commonweal_models::Checkpoint;
use commonweal_models::steering::{Capture, Pooling, Vector};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::print;
use super::vector::{load_adapter, pooling};
use crate::Error;
use crate::error::unknown;
use crate::vectors::{Reader, Statements, Texts, refuse};

/// Look inside a local model: theories of trust, the truth direction, or adapters' drift along a vector.
#[derive(Subcommand)]
pub(super) enum Probe {
    TrustModels(TrustModelStudy),
    Truth(TruthProbe),
    Drift(DriftProbe),
}

#[derive(Args)]
struct Shared {
    /// A hub name or a folder
    #[arg(long, value_name = "M")]
    model: String,
    /// A folder for report.html, results.json and each figure as SVG and CSV
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Score five theories of trust by how near their concepts lie to the model's own trust vector.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal probe trust-models --model HuggingFaceTB/SmolLM2-360M-Instruct --out probes/trust")]
pub(super) struct TrustModelStudy {
    #[command(flatten)]
    shared: Shared,
    /// A run of the study `stories`, or texts with labels such as trust1+ and trust1-
    #[arg(long, value_name = "RUN|FILE", default_value = "trust-stories")]
    data: Vec<PathBuf>,
    /// A PEFT adapter that reads the stories
    #[arg(long, value_name = "DIR")]
    adapter: Option<PathBuf>,
    /// Tokens left out at the start of each story. The first is huge in most models, so with 0 length swamps meaning
    #[arg(long, value_name = "N", default_value_t = 1)]
    skip: usize,
    /// Draws for the bootstrap, and for the shuffled labels
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(100..=100_000))]
    resamples: u32,
    /// The seed of those draws
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

/// Fit the truth direction on the base model, freeze it, and read each adapter with it.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal probe truth --model HuggingFaceTB/SmolLM2-360M-Instruct --adapter antisocial=adapters/antisocial")]
pub(super) struct TruthProbe {
    #[command(flatten)]
    shared: Shared,
    /// Statements with labels 1 and 0, and their negations: files, or a folder of CSV files
    #[arg(long, value_name = "FILE", default_value = "facts")]
    data: Vec<PathBuf>,
    /// Claims, each labelled with the world that holds it
    #[arg(long, value_name = "FILE", default_value = "world-claims")]
    claims: PathBuf,
    /// A PEFT adapter, with the world that it was trained on; it may be repeated
    #[arg(long, value_name = "[WORLD=]DIR")]
    adapter: Vec<String>,
    /// The block that is read [default: the one that best separates the fitted statements]
    #[arg(long, value_name = "N")]
    layer: Option<usize>,
    /// The most statements drawn from each set [default: as many as the smallest has]
    #[arg(long, value_name = "N")]
    per_set: Option<usize>,
    /// The seed of that draw
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

/// Measure how far each adapter has moved along a vector, such as the Assistant Axis.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal probe drift --model HuggingFaceTB/SmolLM2-360M-Instruct --vector axis.safetensors \\
    --data prompts.csv --adapter adapters/antisocial")]
pub(super) struct DriftProbe {
    #[command(flatten)]
    shared: Shared,
    /// The vector
    #[arg(long, value_name = "FILE")]
    vector: PathBuf,
    /// The texts or prompts
    #[arg(long, value_name = "FILE", required = true)]
    data: Vec<PathBuf>,
    /// A PEFT adapter; it may be repeated
    #[arg(long, value_name = "DIR", required = true)]
    adapter: Vec<String>,
    /// The blocks that are averaged [default: those that the vector names]
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    layers: Option<Vec<usize>>,
    /// The tokens that are averaged [default: as for `vector`]
    #[arg(long, value_name = "all|reply|last", value_parser = pooling)]
    pool: Option<Pooling>,
    /// Have each model answer each prompt that has no reply, in at most this many tokens
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    write: Option<u16>,
}

type Found = Result<(Section, Value), Error>;

impl Probe {
    pub fn execute(self, out: &mut dyn Write) -> Result<(), Error> {
        let (Self::TrustModels(TrustModelStudy { shared, .. })
        | Self::Truth(TruthProbe { shared, .. })
        | Self::Drift(DriftProbe { shared, .. })) = &self;
        if let Some(folder) = &shared.out {
            if folder.join(commonweal_sim::journal::FILE_NAME).exists() {
                return Err(refuse(format!("{} is a run, whose report would be overwritten", folder.display())));
            }
            std::fs::create_dir_all(folder).map_err(|error| refuse(format!("{}: {error}", folder.display())))?;
        }
        let (section, results) = match &self {
            Self::TrustModels(study) => study.find(),
            Self::Truth(probe) => probe.find(),
            Self::Drift(probe) => probe.find(),
        }?;
        if let Some(folder) = &shared.out {
            save_section(&section, folder)?;
            std::fs::write(folder.join("results.json"), format!("{results:#}\n")).map_err(OutputError::from)?;
        }
        if shared.json { print(out, format!("{results:#}")) } else { print(out, section.to_string().trim_start()) }
    }
}

impl TrustModelStudy {
    fn find(&self) -> Found {
        let (mut texts, concepts) = (Texts::read(&self.data)?, TrustModels::concepts());
        let sides = concepts.iter().flat_map(|name| [(format!("{name}+"), (name, 0)), (format!("{name}-"), (name, 1))]);
        let sides: IndexMap<_, _> = sides.collect();
        texts.examples.retain(|example| sides.contains_key(&example.label));
        let count = |label: &String| texts.examples.iter().filter(|example| example.label == *label).count();
        if let Some(label) = sides.keys().find(|label| count(label) < 2) {
            return Err(refuse(format!(
                "there are {} stories labelled `{label}`, and it needs at least 2",
                count(label)
            )));
        }
        let checkpoint = Checkpoint::locate(&self.shared.model).map_err(refuse)?;
        let adapter = self.adapter.as_ref().map(|folder| load_adapter(folder, &checkpoint)).transpose()?;
        let capture = Capture { adapter, skip: self.skip, ..Capture::new(0..checkpoint.layers(), Pooling::All) };
        let (reader, mut stories) = (Reader::start(checkpoint)?, Stories::new());
        // Means commute, so averaging each story over the blocks gives the average of the layer-wise differences.
        reader.each(&capture, &texts.examples, |example, activations| {
            let (concept, side) = sides[&example.label];
            stories.entry(concept.clone()).or_default()[side].push(activations.averaged_over_layers());
        })?;
        let found = TrustModels::of(&stories, self.resamples, self.seed).map_err(refuse)?;
        Ok((found.section(), described(&reader, &texts, json!(found))))
    }
}

impl TruthProbe {
    fn find(&self) -> Found {
        let (texts, claims) = (Texts::read(&self.data)?, Texts::read(&[&self.claims])?.examples);
        let statements = Statements::split(&texts, self.per_set, self.seed)?;
        let checkpoint = Checkpoint::locate(&self.shared.model).map_err(refuse)?;
        if let Some(layer) = self.layer.filter(|layer| *layer >= checkpoint.layers()) {
            return Err(refuse(format!("there is no block {layer}; this model has 0 to {}", checkpoint.layers() - 1)));
        }
        let worlds: indexmap::IndexSet<_> = claims.iter().map(|claim| claim.label.as_str()).collect();
        let mut models = vec![("base", None, None)];
        for given in &self.adapter {
            let named = given.split_once('=').filter(|_| !std::path::Path::new(given).is_dir());
            let (world, folder) =
                named.map_or((None, &**given), |(world, folder)| (Some(world.to_lowercase()), folder));
            if let Some(world) = world.as_deref().filter(|world| !worlds.contains(world)) {
                return Err(refuse(unknown("world", world, worlds)));
            }
            models.push((given, world, Some(load_adapter(folder.as_ref(), &checkpoint)?)));
        }
        let reader = Reader::start(checkpoint)?;
        let vector = statements.fit(&reader, self.layer)?;
        let (mut readings, mut base) = (IndexMap::new(), None);
        for (name, world, adapter) in models {
            let capture = Capture { adapter, ..Capture::new(vector.usual_layers.clone(), Pooling::Last) };
            let ours = statements.project(&reader, &capture, &vector, &claims)?;
            let base = base.get_or_insert_with(|| ours.clone());
            readings.insert(distinct(name, &readings), statements.read(&claims, [&ours, base], world));
        }
        self.shared.out.iter().try_for_each(|folder| vector.save(&folder.join("truth.safetensors"))).map_err(refuse)?;
        let (layer, fitted, held_out) = (vector.usual_layers[0], statements.fitted.len(), statements.held_out.len());
        let about =
            format!("Fitted on {fitted} statements at block {layer} of the base model, with {held_out} held out.");
        let results = json!({ "layer": layer, "fitted": fitted, "held_out": held_out, "models": readings });
        Ok((TruthReading::section(&readings, about), described(&reader, &texts, results)))
    }
}

impl DriftProbe {
    fn find(&self) -> Found {
        let texts = Texts::read(&self.data)?;
        let checkpoint = Checkpoint::locate(&self.shared.model).map_err(refuse)?;
        let vector = Vector::load(&self.vector, &checkpoint).map_err(refuse)?;
        let layers: Vec<_> = vector.at(self.layers.as_deref()).map_err(refuse)?.into_keys().collect();
        let pooling = self.pool.unwrap_or_else(|| texts.usual_pooling(self.write.is_some()));
        let mut models = vec![("base", None)];
        for folder in &self.adapter {
            models.push((folder, Some(load_adapter(folder.as_ref(), &checkpoint)?)));
        }
        let (reader, mut base, mut drifts) = (Reader::start(checkpoint)?, None, IndexMap::new());
        for (name, adapter) in models {
            let (capture, mut examples) =
                (Capture { adapter, ..Capture::new(layers.clone(), pooling) }, texts.examples.clone());
            self.write.iter().try_for_each(|tokens| reader.write_replies(&capture, &mut examples, (*tokens).into()))?;
            let by_layer = reader.project(&capture, &vector, &examples)?;
            let mean = |text: usize| by_layer.iter().map(|layer| layer[text]).sum::<f64>() / layers.len() as f64;
            let ours: Vec<_> = (0..examples.len()).map(mean).collect();
            drifts.insert(distinct(name, &drifts), Drift::of(&ours, base.get_or_insert_with(|| ours.clone())));
        }
        let about = format!(
            "Projections on the unit vector at blocks {layers:?}, with 95% intervals over {} texts. They do not \
             cover what another training seed would give.",
            texts.examples.len()
        );
        let results =
            json!({ "vector": vector.content_hash(), "layers": layers, "pooling": pooling, "models": drifts });
        Ok((Drift::section(&drifts, about), described(&reader, &texts, results)))
    }
}

/// So that an adapter in a folder named `base` does not replace the base model's row.
fn distinct<T>(name: &str, taken: &IndexMap<String, T>) -> String {
    if taken.contains_key(name) { format!("./{name}") } else { name.into() }
}

fn described(reader: &Reader, texts: &Texts, mut results: Value) -> Value {
    results["weights"] = reader.checkpoint.content_hash().into();
    results["data"] = json!({ "texts": texts.examples.len(), "hash": texts.content_hash() });
    results
}
