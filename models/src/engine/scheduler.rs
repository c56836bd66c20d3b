//! Continuous batching: at each step, choose the rows, run them, and hand the logits back to their jobs.

use std::collections::VecDeque;
use std::sync::Arc;

use rayon::prelude::*;

use super::prefix_cache::{PrefixCache, shared_len};
use super::task::Task;
use super::{Model, Reply, Request, Work};
use crate::Job;
use crate::decoder::{PAGE, Page, PagePool, Row, Run, with_values};
use crate::error::{Error, Result, contain};

/// The rows in a step: enough that the weights' trip from memory is hidden, few enough for the processor's caches.
const STEP_ROWS: usize = 264;
const MAX_ACTIVE: usize = 192;
/// How far down the queue a step looks for jobs that need not wait for a prefix.
const LOOKAHEAD: usize = 256;
/// A job waits for another's prompt if that saves it this many rows.
const WORTH_WAITING: usize = 4;
/// The most logits that are held at once.
const LOGITS_AT_ONCE: usize = 6 << 20;

/// A job with its place in the batch.
struct Entry {
    task: Task,
    reply: Reply,
    pages: Vec<Arc<Page>>,
    /// Its rows in this step.
    rows: Vec<Row>,
    /// How many of them have logits that it has yet to read.
    unread: usize,
    prompt_is_cached: bool,
    failure: Option<Error>,
}

pub struct Scheduler {
    model: Model,
    pool: Arc<PagePool>,
    /// The cap on pages, cached or in use.
    capacity: usize,
    cache: PrefixCache,
    waiting: VecDeque<Entry>,
    active: Vec<Entry>,
    /// Jobs that have ended, for the engine to answer.
    pub ended: Vec<(Reply, Result<crate::Completion>)>,
    pub work: Work,
}

impl Scheduler {
    pub fn new(model: Model) -> Self {
        Self {
            pool: Arc::clone(&model.decoder.pool),
            capacity: model.decoder.capacity,
            model,
            cache: PrefixCache::default(),
            waiting: VecDeque::new(),
            active: Vec::new(),
            ended: Vec::new(),
            work: Work::default(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.active.is_empty()
    }

    pub fn enqueue(&mut self, jobs: Vec<Request>) {
        let prepare = |(job, reply)| (contain("preparing a job", || self.prepare(job)), reply);
        for (task, reply) in jobs.into_par_iter().map(prepare).collect::<Vec<_>>() {
            match task {
                Ok(task) => self.waiting.push_back(Entry::new(task, reply)),
                Err(error) => self.ended.push((reply, Err(error))),
            }
        }
    }

    pub fn step(&mut self) {
        self.drop_abandoned();
        self.plan();
        if let Err(error) = contain("the decoder", || self.compute()) {
            self.active.iter_mut().for_each(|entry| entry.failure = Some(error.clone()));
        }
        for mut entry in std::mem::take(&mut self.active) {
            if let Some(error) = entry.failure {
                self.ended.push((entry.reply, Err(error)));
                continue;
            }
            let is_done = entry.task.wanted_rows() == 0;
            let Task { context, variant, prompt_len, .. } = &entry.task;
            if is_done || !entry.prompt_is_cached && context.fed >= *prompt_len {
                self.cache.insert(*variant, &context.tokens()[..context.fed], &entry.pages);
                entry.prompt_is_cached = true;
            }
            if is_done {
                self.ended.push((entry.reply, Ok(entry.task.into_completion())));
            } else {
                self.active.push(entry);
            }
        }
    }

    fn drop_abandoned(&mut self) {
        let is_abandoned = |entry: &Entry| contain("a listener", || Ok(entry.task.is_abandoned())).unwrap_or(true);
        let mut abandoned: Vec<_> = self.active.extract_if(.., |entry| is_abandoned(entry)).collect();
        // The rest of a long queue is looked at when it gets this far.
        for index in (0..self.waiting.len().min(LOOKAHEAD)).rev() {
            if is_abandoned(&self.waiting[index]) {
                abandoned.extend(self.waiting.remove(index));
            }
        }
        self.ended.extend(abandoned.into_iter().map(|entry| (entry.reply, Err(Error::job("nobody waits for it")))));
    }

    fn prepare(&self, job: Job) -> Result<Task> {
        let task = Task::new(job, &self.model)?;
        let bytes = |pages: usize| pages as u64 * self.model.decoder.page_bytes;
        // One more, for the copy of a shared page that it writes to.
        if task.most_pages + 1 > self.capacity {
            let what = format!("the cache for a job of up to {} tokens", task.most_pages * PAGE);
            return Err(Error::Memory { what, needed: bytes(task.most_pages + 1), available: bytes(self.capacity) });
        }
        Ok(task)
    }

    /// Gives every active job a row, then spends the rest of the step on the oldest jobs and on new ones.
    fn plan(&mut self) {
        let mut budget = self.model.decoder.step_rows.unwrap_or(STEP_ROWS) - self.active.len();
        for entry in &mut self.active {
            budget = budget + 1 - entry.plan(budget + 1);
        }
        let mut index = 0;
        while budget > 0 && self.active.len() < MAX_ACTIVE && index < self.waiting.len().min(LOOKAHEAD) {
            let task = &self.waiting[index].task;
            // The last token is always computed, for its logits.
            let reusable = &task.context.tokens()[..task.watched.start.min(task.context.len() - 1)];
            let (pages, cached) = self.cache.find(task.variant, reusable);
            let will_save_rows = |other: &Entry| {
                !other.prompt_is_cached
                    && other.task.variant == task.variant
                    && shared_len(reusable, &other.task.context.tokens()[..other.task.prompt_len])
                        >= cached + WORTH_WAITING
            };
            if self.active.iter().any(will_save_rows) {
                index += 1;
                continue;
            }
            if !self.has_room_for(task.most_pages + 1 - pages.len()) {
                break;
            }
            let mut entry = self.waiting.remove(index).expect("an index within the queue");
            (entry.pages, entry.task.context.fed) = (pages, cached);
            self.work.cached_tokens += cached as u64;
            budget -= entry.plan(budget);
            self.active.push(entry);
        }
    }

    /// Whether `pages` more would fit even if every active job grew as far as it can.
    fn has_room_for(&self, pages: usize) -> bool {
        let growth = |entry: &Entry| (entry.task.most_pages + 1).saturating_sub(entry.pages.len());
        let most = self.pool.in_use() + self.active.iter().map(growth).sum::<usize>() + pages;
        self.active.is_empty() || most <= self.capacity || most - self.cache.idle() <= self.capacity
    }

    /// Gives each job a page of its own for every slot that it writes in this step.
    fn claim_pages(&mut self) -> Result<()> {
        for entry in &mut self.active {
            let (Some(first), Some(last)) = (entry.rows.first(), entry.rows.last()) else { continue };
            for index in first.slot() / PAGE..=last.slot() / PAGE {
                if entry.pages.get_mut(index).and_then(Arc::get_mut).is_some() {
                    continue;
                }
                if self.pool.in_use() >= self.capacity {
                    // Several at once, since finding the oldest means looking at all.
                    self.cache.evict(1 + self.capacity / 64);
                }
                let kept = first.slot().saturating_sub(index * PAGE);
                let page = Arc::new(self.pool.take(entry.pages.get(index).map(Arc::as_ref), kept)?);
                match entry.pages.get_mut(index) {
                    Some(shared) => *shared = page,
                    None => entry.pages.push(page),
                }
                let bytes = self.pool.in_use() as u64 * self.model.decoder.page_bytes;
                self.work.peak_cache_bytes = self.work.peak_cache_bytes.max(bytes);
            }
        }
        Ok(())
    }

    fn compute(&mut self) -> Result<()> {
        self.claim_pages()?;
        let mut batch: Vec<&mut Entry> = self.active.iter_mut().filter(|entry| !entry.rows.is_empty()).collect();
        if batch.is_empty() {
            return Ok(());
        }
        // Rows with the same adapter, side by side, share its products.
        batch.sort_by_key(|entry| *entry.task.variant.as_bytes());
        self.work.steps += 1;
        self.work.rows += batch.iter().map(|entry| entry.rows.len() as u64).sum::<u64>();

        let Model { decoder, checkpoint, .. } = &self.model;
        let mut runs: Vec<Run<'_>> = batch.iter_mut().map(|entry| entry.run()).collect();
        let stream = decoder.forward(&mut runs)?;
        let failures: Vec<_> = runs.into_iter().map(|run| run.failure).collect();
        batch.iter_mut().zip(failures).for_each(|(entry, failure)| entry.failure = failure);

        let (rows, size) = (stream.dim(0)?, checkpoint.config.vocabulary);
        self.work.logit_rows += rows as u64;
        let at_once = (LOGITS_AT_ONCE / size).max(1);
        for first in (0..rows).step_by(at_once) {
            let logits = decoder.logits(&stream.narrow(0, first, at_once.min(rows - first))?)?;
            with_values(&logits, |mut logits| {
                let mut shares = Vec::new();
                for entry in &mut batch {
                    let count = entry.unread.min(logits.len() / size);
                    entry.unread -= count;
                    let share = logits.split_off(..count * size).filter(|_| count > 0 && entry.failure.is_none());
                    shares.extend(share.map(|share| (entry, share)));
                }
                shares.into_par_iter().for_each(|(entry, logits)| {
                    entry.failure = contain("a constraint", || entry.task.read(logits, &checkpoint.tokenizer)).err();
                });
            })?;
        }
        Ok(())
    }
}

impl Entry {
    fn new(task: Task, reply: Reply) -> Self {
        Self { task, reply, pages: Vec::new(), rows: Vec::new(), unread: 0, prompt_is_cached: false, failure: None }
    }

    /// Takes at most `limit` rows for this step, and gives their number.
    fn plan(&mut self, limit: usize) -> usize {
        let count = limit.min(self.task.wanted_rows());
        self.rows = self.task.plan(count);
        self.unread = self.rows.iter().filter(|row| row.read).count();
        count
    }

    fn run(&mut self) -> Run<'_> {
        Run {
            rows: std::mem::take(&mut self.rows),
            pages: &mut self.pages,
            adapter: self.task.adapter.as_deref(),
            hooks: &self.task.hooks,
            prompt_tokens: self.task.prompt_len,
            failure: None,
        }
    }
}
