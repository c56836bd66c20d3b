//! `vector`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use commonweal_models::steering::{Capture, Pooling, Vector};
use commonweal_models::{Adapter, Checkpoint};
use serde_json::{Value, json};

use super::print;
use super::progress::Progress;
use crate::vectors::{Method, Rater, Reader, Recipe, Screen, Texts, refuse};
use crate::{Error, Judge, Lab, Study};

/// Make a concept vector from contrasting texts, or convert or calibrate one.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal vector --model HuggingFaceTB/SmolLM2-360M-Instruct --data pairs.csv --out trust.safetensors

The data has the columns `positive` and `negative`, or `text` and `label`.")]
pub(super) struct MakeVector {
    /// A hub name or a folder
    #[arg(long, value_name = "M")]
    model: String,
    /// CSV, JSON Lines or a built-in set; it may be repeated
    #[arg(long, value_name = "FILE", required_unless_present = "from")]
    data: Vec<PathBuf>,
    /// Safetensors, or a control vector if it ends in .gguf
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Start from this vector; the data then only calibrates it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["method", "positive", "negative", "neutral"])]
    from: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "mean-difference")]
    method: Method,
    /// The blocks to keep and steer, from 0 [default: keep all, and steer the middle one]
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    layers: Vec<usize>,
    /// The tokens that are averaged [default: reply for chats, last for least squares or lone prompts, else all]
    #[arg(long, value_name = "all|reply|last", value_parser = pooling)]
    pool: Option<Pooling>,
    /// Leave out this many of those tokens at the start
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: usize,
    /// The labels that the vector points towards [default: 1, true, yes or positive]
    #[arg(long, value_name = "LABEL,..", value_delimiter = ',')]
    positive: Vec<String>,
    /// The labels that it points away from, or `all` for the mean of every label [default: the others]
    #[arg(long, value_name = "LABEL,..", value_delimiter = ',')]
    negative: Vec<String>,
    /// Project out the components that hold half the variance of the texts with this label
    #[arg(long, value_name = "LABEL")]
    neutral: Option<String>,
    /// Have the model answer each prompt that has no reply, in at most this many tokens
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    write: Option<u16>,
    /// A PEFT adapter that reads the texts
    #[arg(long, value_name = "DIR")]
    adapter: Option<PathBuf>,
    /// Calibrate a cap's floor at this percentile of the texts' projections
    #[arg(long, value_name = "P", requires = "data", value_parser = clap::value_parser!(u8).range(..=100))]
    floor: Option<u8>,
    /// Measure the first adapter's mean projection less the second's; `base` is no adapter
    #[arg(long, num_args = 2, value_names = ["DIR", "DIR"], requires = "data", action = clap::ArgAction::Set)]
    gap: Vec<PathBuf>,
    /// Keep only the replies that pass a judge, which is the --brain of this study
    #[arg(long, value_name = "STUDY", requires = "brain", conflicts_with = "from")]
    judge: Option<PathBuf>,
    /// The brain that judges
    #[arg(long, value_name = "NAME", requires = "judge")]
    brain: Option<String>,
    /// What the positive replies must show and the negative ones must not [default: negative replies must play their role]
    #[arg(long = "trait", value_name = "TEXT", requires = "judge")]
    persona: Option<String>,
    /// Stop before the judge's API calls can cost more than this many dollars
    #[arg(long, value_name = "USD", requires = "judge")]
    budget: Option<f64>,
}

pub(super) fn pooling(name: &str) -> Result<Pooling, serde_json::Error> {
    serde_json::from_value(name.into())
}

pub(super) fn load_adapter(folder: &Path, checkpoint: &Checkpoint) -> Result<Arc<Adapter>, Error> {
    Adapter::load(folder, checkpoint).map(Arc::new).map_err(refuse)
}

impl MakeVector {
    pub fn execute(mut self, lab: &Lab, out: &mut dyn Write) -> Result<(), Error> {
        self.layers.sort_unstable();
        self.layers.dedup();
        if self.out.is_dir() || !std::path::absolute(&self.out).is_ok_and(|out| out.parent().is_some_and(Path::is_dir))
        {
            return Err(refuse(format!("--out {} must be a file in a folder that exists", self.out.display())));
        }
        if self.data.iter().any(|data| crate::files::is_same_file(data, &self.out)) {
            return Err(refuse("--out would overwrite the data"));
        }
        let mut texts = Texts::read(&self.data)?;
        let sides = [&self.positive[..], &self.negative];
        let recipe = self.from.is_none().then(|| Recipe::new(self.method, &texts, sides, self.neutral.as_deref()));
        let recipe = recipe.transpose()?;
        texts.examples.retain(|example| recipe.as_ref().is_none_or(|recipe| recipe.uses(example)));
        let judge = self.judge(lab, &texts, recipe.as_ref())?;

        let checkpoint = Checkpoint::locate(&self.model).map_err(refuse)?;
        let given = self.from.as_ref().map(|file| self.given(file, &checkpoint)).transpose()?;
        let vector = match given {
            Some(_) if self.floor.is_none() && self.gap.is_empty() && !self.data.is_empty() => {
                return Err(refuse("with --from, the data is only for --floor or --gap"));
            }
            Some(vector) if self.data.is_empty() => vector,
            given => self.measure(checkpoint, texts, recipe, given, judge)?,
        };
        vector.save(&self.out).map_err(refuse)?;
        let first_kept = usize::from(Vector::is_gguf(&self.out));
        let kept = |layers: &[usize]| Vec::from_iter(layers.iter().copied().filter(|layer| *layer >= first_kept));
        let (file, method, blocks) = (self.out.display(), &vector.origin.method, kept(&vector.layers()).len());
        let usual = kept(&vector.usual_layers);
        if Vector::is_gguf(&self.out) && usual.len() < blocks {
            eprintln!(
                "note: llama.cpp steers at every block in the file; keep fewer with --layers, or give it a range"
            );
        }
        print(out, format!("{file}: {method} at {blocks} blocks. Unless told otherwise it is used at {usual:?}."))
    }

    fn judge(&self, lab: &Lab, texts: &Texts, recipe: Option<&Recipe>) -> Result<Option<Rater>, Error> {
        let Some(((study, brain), recipe)) = self.judge.as_ref().zip(self.brain.as_ref()).zip(recipe) else {
            return Ok(None);
        };
        if self.method == Method::Pca && self.persona.is_none() {
            return Err(refuse("PCA needs whole pairs, which a judge keeps only with --trait"));
        }
        Screen::check(texts, recipe, self.persona.is_some(), self.write.is_some())?;
        let study = self.budget.into_iter().try_fold(lab.find_study(study)?, Study::budget)?;
        Judge::new(study, brain).named(Screen::BRAIN).build_brain(lab).map(Some)
    }

    /// Drops the replies that fail, and gives a note of it for the vector's file.
    fn screen(&self, judge: Rater, texts: &mut Texts, recipe: &mut Recipe) -> Result<Value, Error> {
        let folder = self.out.with_added_extension("judge");
        let screen = Screen::new(texts, recipe, self.persona.clone());
        let (judged, kept) = screen.apply(judge, (texts, recipe), &folder, &mut Progress::new())?;
        let outcome =
            format!("the judge kept {kept} of {judged} replies: see `commonweal show {} --prompts`", folder.display());
        if !recipe.narrow_to(texts) {
            return Err(Error::Failed(format!("there is nothing left to contrast, since {outcome}")));
        }
        eprintln!("{outcome}");
        Ok(json!({ "brain": self.brain, "trait": self.persona, "judged": judged, "kept": kept }))
    }

    fn given(&self, file: &Path, checkpoint: &Checkpoint) -> Result<Vector, Error> {
        let mut vector =
            Vector::load(file, checkpoint).and_then(|vector| vector.vouched_for(checkpoint)).map_err(refuse)?;
        if !self.layers.is_empty() {
            vector.at(Some(&self.layers)).map_err(refuse)?;
            vector.directions.retain(|layer, _| self.layers.contains(layer));
            vector.usual_layers = self.layers.clone();
        }
        Ok(vector)
    }

    fn measure(
        &self,
        checkpoint: Checkpoint,
        mut texts: Texts,
        mut recipe: Option<Recipe>,
        given: Option<Vector>,
        judge: Option<Rater>,
    ) -> Result<Vector, Error> {
        if let Some(layer) = self.layers.last().filter(|layer| **layer >= checkpoint.layers()) {
            return Err(refuse(format!("there is no block {layer}; this model has 0 to {}", checkpoint.layers() - 1)));
        }
        let layers = match &given {
            Some(vector) => vector.layers(),
            None if self.layers.is_empty() => (0..checkpoint.layers()).collect(),
            None => self.layers.clone(),
        };
        let pooling = self.pool.or((self.method == Method::LeastSquares).then_some(Pooling::Last));
        let pooling = pooling.unwrap_or_else(|| texts.usual_pooling(self.write.is_some()));
        if pooling == Pooling::Last && self.skip > 0 {
            return Err(refuse("--skip needs --pool all or reply"));
        }
        if pooling == Pooling::All && self.skip == 0 {
            eprintln!(
                "note: a text's first token is huge in most models, so lengths can swamp the vector; try --skip 1"
            );
        }
        let under = |folder: Option<&PathBuf>| -> Result<_, Error> {
            let adapter = folder.filter(|folder| *folder != "base").map(|folder| load_adapter(folder, &checkpoint));
            Ok(Capture { layers: layers.clone(), pooling, skip: self.skip, adapter: adapter.transpose()? })
        };
        let capture = under(self.adapter.as_ref())?;
        let gap = self.gap.iter().map(|folder| under(Some(folder))).collect::<Result<Vec<_>, _>>()?;

        let reader = Reader::start(checkpoint)?;
        if let Some(tokens) = self.write {
            reader.write_replies(&capture, &mut texts.examples, tokens.into())?;
        }
        let judged =
            judge.zip(recipe.as_mut()).map(|(judge, recipe)| self.screen(judge, &mut texts, recipe)).transpose()?;
        let made = recipe.map(|recipe| recipe.extract(&reader, &capture, &texts.examples)).transpose()?;
        let mut vector = made.or(given).expect("there is a recipe unless a vector is given");
        let hash = |capture: &Capture| capture.adapter.as_ref().map(|adapter| adapter.content_hash().to_owned());
        let read = json!({
            "texts": texts.examples.len(), "hash": texts.content_hash(), "pooling": pooling, "skip": self.skip,
            "adapter": hash(&capture), "floor_percentile": self.floor, "gap": Vec::from_iter(gap.iter().map(hash)),
        });
        vector.origin.notes.insert(if self.from.is_some() { "calibration" } else { "data" }.into(), read);
        vector.origin.notes.extend(judged.map(|note| ("judge".into(), note)));
        if !self.layers.is_empty() {
            vector.usual_layers = self.layers.clone();
        }
        if let Some(percentile) = self.floor {
            reader.set_floors(&capture, &mut vector, &texts.examples, percentile.into())?;
        }
        if let [first, second] = &gap[..] {
            reader.set_gaps([first, second], &mut vector, &texts.examples)?;
        }
        Ok(vector)
    }
}
