//! Times prefill and decoding, for `benches/compare.py`. Prints one line of JSON for each piece of work.
//!
//!     cargo run --release -p commonweal-models --example speed -- MODEL [WORK]...
//!
//! `WORK` is `prefill:TOKENS` or `decode:SEQUENCES`. `CACHE_BYTES` caps the cache, and `INSTRUCTIONS` names a set.

use std::error::Error;
use std::time::Instant;

use commonweal_models::{Checkpoint, Engine, Instructions, Job, Options, Prompt, Segment};

/// Decoding starts after this many tokens, and lasts for that many steps.
const DECODE_CONTEXT: usize = 512;
const DECODE_STEPS: usize = 64;
/// Each is one token, with a space before it.
const WORDS: &str = "lake fish boat net water month town market price share rule trust money food work day night rain \
                     wind stone tree road house door fire light salt bread field river hill bird";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (model, works) = arguments.split_first().ok_or("usage: speed MODEL [prefill:TOKENS | decode:SEQUENCES]...")?;
    let named = |name: String| Instructions::available().into_iter().find(|set| format!("{set:?}") == name);
    let options = Options {
        cache_bytes: std::env::var("CACHE_BYTES").ok().map(|bytes| bytes.parse()).transpose()?,
        instructions: std::env::var("INSTRUCTIONS").ok().map(|name| named(name).ok_or("no such set")).transpose()?,
        ..Options::default()
    };
    let mut bench = Bench { engine: Engine::start_with(&Checkpoint::locate(model)?, &options)?, prompts: 0 };
    bench.prefill(64)?;
    for work in works {
        let rate = match work.split_once(':') {
            Some(("prefill", tokens)) => bench.prefill(tokens.parse()?)?,
            Some(("decode", sequences)) => bench.decode(sequences.parse()?)?,
            _ => return Err(format!("unknown work `{work}`").into()),
        };
        let cache = bench.engine.work().peak_cache_bytes;
        println!("{}", serde_json::json!({ "work": work, "tokens_per_second": rate, "peak_cache_bytes": cache }));
    }
    Ok(())
}

struct Bench {
    engine: Engine,
    prompts: usize,
}

impl Bench {
    /// A phrase said over and over, so that the model keeps going. No two prompts share more than their first word.
    fn prompt(&mut self, tokens: usize) -> Prompt {
        let words: Vec<&str> = WORDS.split_whitespace().collect();
        let (first, stride) = (self.prompts % words.len(), 2 * (self.prompts / words.len()) + 1);
        self.prompts += 1;
        Prompt::Raw((0..tokens).flat_map(|index| [" ", words[(first + index % 16 * stride) % words.len()]]).collect())
    }

    /// Runs jobs that write up to `tokens` tokens each, and gives the seconds and the rows that they took.
    fn time(&self, prompts: &[Prompt], tokens: usize) -> Result<(f64, usize)> {
        let (before, start) = (self.engine.work(), Instant::now());
        self.write(prompts, tokens)?;
        Ok((start.elapsed().as_secs_f64(), usize::try_from(self.engine.work().rows - before.rows)?))
    }

    /// How many tokens the model writes after each prompt.
    fn write(&self, prompts: &[Prompt], max_tokens: usize) -> Result<Vec<usize>> {
        let program = vec![Segment::Free { words: None, max_tokens, stops: Vec::new() }];
        let results = self.engine.run_all(prompts.iter().map(|prompt| Job::new(prompt.clone(), program.clone())));
        results.into_iter().map(|result| Ok(result?.completion_tokens)).collect()
    }

    fn prefill(&mut self, tokens: usize) -> Result<f64> {
        let prompt = self.prompt(tokens);
        let (seconds, rows) = self.time(&[prompt], 1)?;
        if rows.abs_diff(tokens) > 1 {
            return Err(format!("a prompt of {tokens} words took {rows} rows").into());
        }
        Ok(rows as f64 / seconds)
    }

    fn decode(&mut self, sequences: usize) -> Result<f64> {
        // A first run caches the prompts, and drops those after which the model stops early.
        let mut prompts = Vec::new();
        for _ in 0..4 {
            let tried: Vec<Prompt> = (prompts.len()..sequences).map(|_| self.prompt(DECODE_CONTEXT)).collect();
            let lengths = self.write(&tried, DECODE_STEPS)?;
            prompts.extend(tried.into_iter().zip(lengths).filter(|(_, len)| *len == DECODE_STEPS).map(|(p, _)| p));
        }
        let (seconds, rows) = self.time(&prompts, DECODE_STEPS)?;
        if rows != sequences * DECODE_STEPS {
            return Err("the model stops early, or the cache is too small to keep the prompts".into());
        }
        Ok(rows as f64 / seconds)
    }
}
