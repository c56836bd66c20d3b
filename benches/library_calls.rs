//! Makes the library call that a command stands for, and nothing else, so that `commands.py` can time both.

use std::error::Error;
use std::ops::ControlFlow;

use commonweal::analysis::Table;
use commonweal::corpus::{self, Split};
use commonweal::models::train::Training;
use commonweal::models::{Checkpoint, Engine, Job, Prompt, Segment};
use commonweal::{GovSimImport, Judge, Lab, Run, Study};

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn Error>> {
    let (lab, words) = (Lab::new(), Vec::from_iter(std::env::args().skip(1)));
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["run", study, "--dry-run"] => drop(lab.estimate(&Study::load(study)?)?),
        ["run", study, "--out", out] => drop(lab.run(&Study::load(study)?, out)?),
        ["replay", run] => drop(lab.replay(run)?),
        ["fork", run, "--at", round, "--seat", seat, "--out", out] => {
            lab.fork(run, round.parse()?, seat.split_once('=').as_slice(), out)?;
        }
        ["show", run] => drop(Run::open(run)?.transcript()?),
        ["report", run] => drop(Run::open(run)?.save_report()?),
        ["export", run, "--table", "answers"] => drop(Run::open(run)?.table(Table::Answers)?),
        ["judge", run, "--study", study, "--brain", brain] => {
            lab.judge(run, &Judge::new(Study::load(study)?, brain))?;
        }
        ["import", "govsim", "--out", out, ref logs @ ..] => {
            GovSimImport { logs: logs.iter().map(Into::into).collect(), name: "govsim".into(), months: None }
                .run(out)?;
        }
        ["corpus", "write", run, "--world", world, ..] => {
            drop(corpus::documents(&Run::open(run)?, world, Split::Train)?)
        }
        ["corpus", "mix", documents, "--background", background, "--share", share, "--model", model, ..] => {
            let [documents, background] = [documents, background].map(|file| corpus::read_documents(file.as_ref()));
            let model = Checkpoint::locate(model)?;
            corpus::mix(&documents?, &background?, share.parse()?, None, corpus::token_counter(&model))?;
        }
        ["train", "--model", model, "--data", data, "--out", out] => {
            Training::new(data).run(&Checkpoint::locate(model)?, out.as_ref(), |_| ControlFlow::Continue(()))?;
        }
        ["ask", "--model", model, "--raw", "--option", option, prompt] => {
            let job = Job::new(Prompt::Raw(prompt.into()), vec![Segment::Score { texts: vec![option.into()] }]);
            Engine::start(&Checkpoint::locate(model)?)?.run(job)?;
        }
        _ => return Err("these are not the arguments of a command that commands.py times".into()),
    }
    Ok(())
}
