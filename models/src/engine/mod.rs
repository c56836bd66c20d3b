//! The batching thread, and the handle through which jobs reach it.

mod backend;
mod context;
mod free;
mod pick;
mod prefix_cache;
mod sample;
mod scheduler;
mod spell;
mod stream;
mod task;
mod tree;

use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender, TryRecvError};

use crate::error::{Error, Result, contain};
use crate::kernel::Kernel;
use crate::{Checkpoint, Completion, Instructions, Job};
use backend::Backend;
pub(crate) use prefix_cache::shared_len;
use scheduler::Scheduler;

/// How an engine uses the machine.
#[derive(Clone, Debug)]
pub struct Options {
    /// By default `RAYON_NUM_THREADS`, or else one for each processor. It does not affect results.
    pub threads: Option<usize>,
    /// The cap on the keys and values of running jobs and cached prefixes together. On the CPU it does not affect results.
    pub cache_bytes: Option<u64>,
    /// By default the fastest that the processor has.
    pub instructions: Option<Instructions>,
    /// Runs a bf16 checkpoint in f32 throughout, in twice the memory.
    pub full_precision: bool,
    /// A job whose thought is not closed within this many tokens fails.
    pub thinking_tokens: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { threads: None, cache_bytes: None, instructions: None, full_precision: false, thinking_tokens: 4096 }
    }
}

/// What an engine has done since it started. Unlike a job's result, this depends on timing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// Batches run.
    pub steps: u64,
    /// Tokens that went through the blocks.
    pub rows: u64,
    /// Those that also went through the head.
    pub logit_rows: u64,
    /// Tokens that were found in the prefix cache.
    pub cached_tokens: u64,
    /// The most memory that keys and values have taken.
    pub peak_cache_bytes: u64,
}

/// One copy of a model's weights, and the thread that batches jobs over it. Dropping it fails the unfinished jobs.
pub struct Engine {
    /// `None` only while the engine is dropped.
    running: Option<(Sender<Request>, JoinHandle<()>)>,
    work: Arc<Mutex<Work>>,
    pub(crate) checkpoint: Checkpoint,
}

/// What jobs share.
struct Model {
    checkpoint: Checkpoint,
    decoder: Backend,
    thinking_tokens: usize,
}

type Request = (Job, Reply);
type Callback = Box<dyn FnOnce(Result<Completion>) + Send>;

/// A job's callback. It is called exactly once: with an error if it is dropped unanswered.
struct Reply(Mutex<Option<Callback>>);

impl Engine {
    /// Loads the weights, with the default [`Options`].
    pub fn start(checkpoint: &Checkpoint) -> Result<Self> {
        Self::start_with(checkpoint, &Options::default())
    }

    /// Loads the weights.
    pub fn start_with(checkpoint: &Checkpoint, options: &Options) -> Result<Self> {
        let instructions = options.instructions.unwrap_or_else(|| Instructions::available()[0]);
        let kernel = Kernel::new(instructions)
            .ok_or_else(|| Error::engine(format!("this processor does not have {instructions:?}")))?;
        let threads = rayon::ThreadPoolBuilder::new().num_threads(options.threads.unwrap_or(0));
        let threads = threads.thread_name(|index| format!("model-{index}")).build().map_err(Error::engine)?;
        let decoder = threads.install(|| Backend::load(checkpoint, options, kernel))?;

        let model = Model { checkpoint: checkpoint.clone(), decoder, thinking_tokens: options.thinking_tokens };
        let scheduler = Scheduler::new(model);
        let (sender, receiver) = crossbeam_channel::unbounded();
        let work = Arc::<Mutex<Work>>::default();
        let shared = Arc::clone(&work);
        let thread = std::thread::Builder::new().name("model-batches".into());
        let thread = thread.spawn(move || serve(scheduler, &threads, &receiver, &shared)).map_err(Error::engine)?;
        Ok(Self { running: Some((sender, thread)), work, checkpoint: checkpoint.clone() })
    }

    /// Queues a job and returns at once. `done` runs on the engine's thread, so it must not wait for another job.
    pub fn submit(&self, job: Job, done: impl FnOnce(Result<Completion>) + Send + 'static) {
        let reply = Reply(Mutex::new(Some(Box::new(done))));
        if let Some((sender, _)) = &self.running {
            // If the thread is gone, the reply is dropped, and so says that.
            let _ = sender.send((job, reply));
        }
    }

    /// Runs one job and waits for it.
    pub fn run(&self, job: Job) -> Result<Completion> {
        self.run_all([job]).remove(0)
    }

    /// Runs jobs together and waits for them all. The results are in the order of the jobs.
    pub fn run_all(&self, jobs: impl IntoIterator<Item = Job>) -> Vec<Result<Completion>> {
        let submit = |job| {
            let (sender, receiver) = crossbeam_channel::bounded(1);
            self.submit(job, move |result| drop(sender.send(result)));
            receiver
        };
        let receivers: Vec<_> = jobs.into_iter().map(submit).collect();
        receivers.into_iter().map(|receiver| receiver.recv().map_err(Error::engine)?).collect()
    }

    /// Counts of the work done so far.
    pub fn work(&self) -> Work {
        *self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let Some((sender, thread)) = self.running.take() else { return };
        drop(sender);
        // A callback may hold the last handle, and a thread cannot wait for itself.
        if thread.thread().id() != std::thread::current().id() {
            let _ = thread.join();
        }
    }
}

impl Reply {
    fn send(&mut self, result: Result<Completion>) {
        if let Some(callback) = self.0.get_mut().unwrap_or_else(PoisonError::into_inner).take() {
            // The panic has been printed, and there is nobody left to tell.
            let _ = contain("a callback", || {
                callback(result);
                Ok(())
            });
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.send(Err(Error::engine("it stopped before the job was done")));
    }
}

fn serve(mut scheduler: Scheduler, threads: &rayon::ThreadPool, jobs: &Receiver<Request>, work: &Mutex<Work>) {
    loop {
        let mut arrived = Vec::new();
        if scheduler.is_idle() {
            arrived.extend(jobs.recv());
        }
        loop {
            match jobs.try_recv() {
                Ok(job) => arrived.push(job),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return,
            }
        }
        threads.install(|| {
            scheduler.enqueue(arrived);
            scheduler.step();
        });
        *work.lock().unwrap_or_else(PoisonError::into_inner) = scheduler.work;
        scheduler.ended.drain(..).for_each(|(mut reply, result)| reply.send(result));
    }
}
