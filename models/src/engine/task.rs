//! One job in progress: its program as steps, each of which asks for rows and reads their logits.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::Model;
use super::context::Context;
use super::free::{Thinker, Writer};
use super::pick::Picker;
use super::sample::Sampler;
use super::spell::{MAX_SPELLED_TOKENS, Speller};
use super::stream::Streamer;
use super::tree::Tree;
use crate::decoder::{PAGE, Row};
use crate::error::{Error, Result};
use crate::text::Tokenizer;
use crate::{Adapter, Completion, Hook, Job, Piece, Segment};

enum Step {
    Think(Thinker),
    Force(String, Vec<u32>),
    Write(Writer),
    Stream(Streamer),
    Spell(Speller),
    Pick(Picker),
    /// With the node at which each text ends.
    Score(Tree, Vec<usize>),
}

pub struct Task {
    pub context: Context,
    pub prompt_len: usize,
    pub adapter: Option<Arc<Adapter>>,
    pub hooks: Vec<Arc<dyn Hook>>,
    /// A hash of all that affects keys and values, apart from the base weights and the tokens.
    pub variant: blake3::Hash,
    /// The positions that hooks must see. Nothing from its start on is taken from the cache.
    pub watched: Range<usize>,
    /// Whether no hook needs a reply's last token.
    spares_last_token: bool,
    /// The most pages that the job can come to hold.
    pub most_pages: usize,
    sampler: Sampler,
    steps: VecDeque<Step>,
    pieces: Vec<Piece>,
    thought: Option<String>,
}

impl Task {
    /// Checks and tokenizes a job.
    pub fn new(job: Job, model: &Model) -> Result<Self> {
        let Job { prompt, thinking, adapter, hooks, sampling, program } = job;
        if adapter.as_ref().is_some_and(|adapter| adapter.base_hash != model.checkpoint.content_hash()) {
            return Err(Error::job("the adapter was loaded for another model than this engine's"));
        }
        if adapter.as_ref().is_some_and(|adapter| adapter.device != model.checkpoint.device()) {
            return Err(Error::job("the adapter was loaded for another device than this engine's"));
        }
        let (tokens, thinks) = model.checkpoint.encode_prompt(prompt, thinking)?;
        if tokens.is_empty() {
            return Err(Error::job("the prompt is empty"));
        }
        let (prompt_len, limit) = (tokens.len(), model.checkpoint.context_length());
        let context = Context::new(tokens, limit);
        let thought = thinks.then(|| Ok(Step::Think(Thinker::new(model.thinking_tokens))));
        let steps = program.into_iter().map(|segment| Step::new(segment, &model.checkpoint.tokenizer));
        let mut steps: VecDeque<Step> = thought.into_iter().chain(steps).collect::<Result<_>>()?;
        context
            .check_room(steps.iter().map(|s| if let Step::Force(_, tokens) = s { tokens.len() } else { 0 }).sum())?;

        let longest = steps.iter().fold(prompt_len, |len, step| len.saturating_add(step.most_tokens())).min(limit);
        let widest = steps.iter_mut().filter_map(Step::tree).map(|tree| tree.nodes.len()).max().unwrap_or(0);
        let mut variant = blake3::Hasher::new();
        for hash in [adapter.as_ref().map_or("", |a| a.content_hash())]
            .into_iter()
            .chain(hooks.iter().map(|h| h.content_hash()).filter(|hash| !hash.is_empty()))
        {
            variant.update(&hash.len().to_le_bytes()).update(hash.as_bytes());
        }
        if hooks.iter().any(|hook| hook.depends_on_prompt_length()) {
            variant.update(&prompt_len.to_le_bytes());
        }
        let watched = hooks.iter().map(|hook| hook.must_see(prompt_len)).filter(|range| !range.is_empty());
        let watched = watched.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(usize::MAX..usize::MAX);
        let needs_last =
            |hook: &Arc<dyn Hook>| hook.must_see_last_token() && hook.must_see(prompt_len).end > prompt_len;
        if steps.iter().skip(1).any(Step::echoes) {
            return Err(Error::job("only a job's first step can echo the prompt"));
        }
        let watched = if steps.front().is_some_and(Step::echoes) {
            0..if watched.is_empty() { 0 } else { watched.end }
        } else {
            watched
        };
        let mut task = Self {
            context,
            prompt_len,
            variant: variant.finalize(),
            watched,
            spares_last_token: !hooks.iter().any(needs_last),
            adapter,
            hooks,
            most_pages: (longest + widest).div_ceil(PAGE),
            sampler: Sampler::new(sampling, model.decoder.kernel)?,
            steps,
            pieces: Vec::new(),
            thought: None,
        };
        task.enter_step().map(|()| task)
    }

    /// The rows that could be computed now. None means that the job is done.
    pub fn wanted_rows(&mut self) -> usize {
        let unfed = self.context.len() - self.context.fed;
        match self.steps.front_mut() {
            Some(step) => unfed + step.tree().map_or(0, |tree| tree.unplanned()),
            None if !self.watched.is_empty() && self.context.fed < self.watched.end => {
                unfed.saturating_sub(usize::from(self.spares_last_token && self.context.len() > self.prompt_len))
            }
            None => 0,
        }
    }

    /// Whether it is to tell a listener who no longer waits.
    pub fn is_abandoned(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Stream(streamer) if !streamer.listener.is_waiting()))
    }

    /// Gives out at most `limit` rows, which from then on count as fed.
    pub fn plan(&mut self, limit: usize) -> Vec<Row> {
        let (fed, len) = (self.context.fed, self.context.len());
        self.context.fed = len.min(fed + limit);
        let echoes = self.steps.front().is_some_and(Step::echoes);
        let row = |slot: usize| Row {
            token: self.context.tokens()[slot],
            trunk: slot + 1,
            branch: Vec::new(),
            read: echoes || slot + 1 == len && !self.steps.is_empty(),
        };
        let mut rows: Vec<Row> = (fed..self.context.fed).map(row).collect();
        if let Some(tree) = self.steps.front_mut().and_then(Step::tree) {
            rows.extend(tree.plan(len, limit - rows.len()));
        }
        rows
    }

    /// Takes the logits of the next of the planned rows that are read.
    pub fn read(&mut self, logits: &[f32], tokenizer: &Tokenizer) -> Result<()> {
        let Self { context, sampler, steps, .. } = self;
        let (kernel, vocabulary) = (sampler.kernel, &tokenizer.vocabulary);
        if !kernel.sum(logits).is_finite() {
            return Err(Error::job("the model's logits are not finite: check the weights, the adapter and the hooks"));
        }
        let step = steps.front_mut().expect("rows are read only for a step");
        if let Some(tree) = step.tree() {
            tree.read(logits, vocabulary, kernel);
            if !tree.is_read() {
                return Ok(());
            }
        }
        let piece = match step {
            Step::Think(thinker) => {
                self.thought = thinker.read(logits, tokenizer, sampler, context)?;
                return if self.thought.is_some() { self.leave_step(None) } else { Ok(()) };
            }
            Step::Force(..) => unreachable!("forced text needs no logits"),
            Step::Write(writer) => writer.read(logits, tokenizer, sampler, context)?,
            Step::Stream(streamer) => streamer.read(logits, vocabulary, sampler, context)?,
            Step::Spell(speller) => speller.read(logits, vocabulary, sampler, context)?,
            Step::Pick(picker) => picker.finish(vocabulary, sampler, context)?,
            Step::Score(tree, ends) => {
                Some(Piece::Scored { logprobs: ends.iter().map(|&e| tree.logprob(e)).collect() })
            }
        };
        if piece.is_some() { self.leave_step(piece) } else { Ok(()) }
    }

    pub fn into_completion(self) -> Completion {
        let Self { pieces, thought, prompt_len, context, .. } = self;
        Completion { pieces, thought, prompt_tokens: prompt_len, completion_tokens: context.len() - prompt_len }
    }

    fn leave_step(&mut self, piece: Option<Piece>) -> Result<()> {
        self.pieces.extend(piece);
        self.steps.pop_front();
        self.enter_step()
    }

    /// Runs on to the next step that needs logits.
    fn enter_step(&mut self) -> Result<()> {
        while let Some(Step::Force(text, tokens)) = self.steps.front_mut() {
            self.context.extend(tokens)?;
            self.pieces.push(Piece::Forced(std::mem::take(text)));
            self.steps.pop_front();
        }
        let Some(step) = self.steps.front_mut() else { return Ok(()) };
        // Logits are not kept, so a step that follows a fed token computes that token again.
        self.context.fed = self.context.fed.min(self.context.len() - 1);
        self.context.check_room(step.tree().map_or(0, |tree| tree.depth))
    }
}

impl Step {
    fn new(segment: Segment, tokenizer: &Tokenizer) -> Result<Self> {
        Ok(match segment {
            Segment::Force(text) => tokenizer.encode_continuation(&text).map(|tokens| Self::Force(text, tokens))?,
            Segment::Free { words, max_tokens, stops } => Self::Write(Writer::new(words, max_tokens, stops)?),
            Segment::Stream { max_tokens, echo, alternatives, listener } => {
                Self::Stream(Streamer::new(max_tokens, echo, alternatives, listener))
            }
            Segment::Pick { options } => Self::Pick(Picker::new(options, tokenizer)?),
            Segment::Spell(language) => Self::Spell(Speller::new(language)),
            Segment::Score { texts } => {
                let mut tree = Tree::new();
                let ends = texts.iter().map(|text| tree.insert(&tokenizer.encode_continuation(text)?));
                let ends = ends.collect::<Result<_>>()?;
                Self::Score(tree, ends)
            }
        })
    }

    fn echoes(&self) -> bool {
        matches!(self, Self::Stream(Streamer { echoed: Some(_), .. }))
    }

    fn tree(&mut self) -> Option<&mut Tree> {
        match self {
            Self::Pick(Picker { tree, .. }) | Self::Score(tree, _) => Some(tree),
            _ => None,
        }
    }

    /// The most tokens that it adds to the context.
    fn most_tokens(&self) -> usize {
        match self {
            Self::Think(Thinker { max_tokens, .. }) | Self::Write(Writer { max_tokens, .. }) => *max_tokens,
            Self::Stream(streamer) => streamer.max_tokens,
            Self::Force(_, tokens) => tokens.len(),
            Self::Spell(_) => MAX_SPELLED_TOKENS,
            Self::Pick(picker) => picker.tree.depth,
            Self::Score(..) => 0,
        }
    }
}
