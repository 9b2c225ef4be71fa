//! Checks many seeds, on all cores.
//!
//! A process checks a batch of seeds, and reports each that agrees. The seed at which it stops is a finding, and is
//! checked again in a process of its own, which tells a mismatch from a crash or a hang.

use crate::compare::{Coverage, SAMPLED, VARIANTS};
use crate::worker::{Stages, Verdict, judge, judge_apart, watchdog};
use crate::{Generator, report};
use anyhow::{Result, anyhow};
use clap::ValueEnum;
use clap::builder::PossibleValuesParser;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::{env, fs, thread};

const BATCH: u64 = 200;

#[derive(clap::Args)]
pub struct Campaign {
    generator: Generator,
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    #[arg(long, default_value_t = 1000)]
    cases: u64,
    /// Run each case in just one of the configurations that bet, which its seed chooses.
    #[arg(long)]
    sample: bool,
    /// Run each case in just this configuration.
    #[arg(long, conflicts_with = "sample", value_parser = PossibleValuesParser::new(VARIANTS.iter().map(|it| it.name)))]
    only: Option<String>,
    /// Where to save failing cases.
    #[arg(long, default_value = "target/differential")]
    findings: PathBuf,
}

#[derive(Default)]
struct Tally {
    agreed: Coverage,
    failed: u64,
}

impl Campaign {
    fn seeds(&self) -> Range<u64> {
        self.first_seed..self.first_seed.saturating_add(self.cases)
    }

    /// Returns whether nothing was found.
    pub fn run(&self, wasmtime: Option<&Path>) -> Result<bool> {
        let (starts, tally) = (Mutex::new(self.seeds().step_by(BATCH as usize)), Mutex::new(Tally::default()));
        let next_batch =
            || starts.lock().ok()?.next().map(|first| first..self.seeds().end.min(first.saturating_add(BATCH)));
        let work = || std::iter::from_fn(next_batch).try_for_each(|seeds| self.check_apart(seeds, wasmtime, &tally));
        thread::scope(|scope| {
            let workers: Vec<_> = (0..thread::available_parallelism()?.get()).map(|_| scope.spawn(work)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().map_err(|_| anyhow!("a thread panicked"))?)
        })?;
        let Tally { agreed, failed } = tally.into_inner().map_err(|_| anyhow!("a thread panicked"))?;
        println!("{} cases agreed, {failed} failed", agreed.cases);
        println!("calls: {}, of which {} returned", agreed.calls, agreed.calls_returned);
        println!("cases checked by Wasmtime: {}", agreed.checked_by_oracle);
        println!("cases with a deopt: {}", agreed.any_deopt);
        println!(
            "cases that compiled a region: {}, that entered one and took an exit from it: {}",
            agreed.compiled_region, agreed.entered_region
        );
        println!(
            "under tier-up stress alone, cases with inlining: {}, from another instance: {}, with OSR: {}",
            agreed.inlined, agreed.inlined_foreign, agreed.entered_loop
        );
        println!(
            "  with a deopt: {}, with one after training: {}",
            agreed.deoptimized, agreed.deoptimized_after_training
        );
        Ok(failed == 0)
    }

    fn check_apart(&self, mut seeds: Range<u64>, wasmtime: Option<&Path>, tally: &Mutex<Tally>) -> Result<()> {
        let name = self.generator.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
        while !seeds.is_empty() {
            let mut command = crate::runner::command(env::current_exe()?);
            command.args(["batch", &name, &format!("--first-seed={}", seeds.start)]);
            command.arg(format!("--cases={}", seeds.end - seeds.start)).args(self.sample.then_some("--sample"));
            command.args(self.only.iter().map(|name| format!("--only={name}")));
            command.args(wasmtime.into_iter().flat_map(|path| [Path::new("--wasmtime"), path]));
            let output = command.stderr(Stdio::null()).output()?;
            let mut tally = tally.lock().map_err(|_| anyhow!("a thread panicked"))?;
            for line in String::from_utf8_lossy(&output.stdout).lines() {
                tally.agreed += serde_json::from_str(line)?;
                seeds.start += 1;
            }
            let Some(seed) = seeds.next() else { break };
            let (case, path) = (self.generator.generate(seed)?, self.findings.join(format!("{name}-{seed}.wast")));
            fs::create_dir_all(&self.findings)?;
            fs::write(&path, &case)?;
            tally.failed += 1;
            match judge_apart(&case, None, wasmtime)? {
                Verdict::Failed(finding) => report(&path, &finding),
                Verdict::Agreed(_) => {
                    println!("{}: failed ({}) in its batch, but not alone", path.display(), output.status)
                }
            }
        }
        Ok(())
    }

    /// The batch's side: prints a line for each seed, up to the first that does not agree.
    pub fn check_here(&self, wasmtime: Option<&Path>) -> Result<bool> {
        let is_alive = watchdog();
        for seed in self.seeds() {
            let sampled = self.sample.then(|| SAMPLED[seed as usize % SAMPLED.len()]);
            let stages = self.only.as_deref().or(sampled).map_or(Stages::All, Stages::Sample);
            match judge(&self.generator.generate(seed)?, stages, wasmtime, &|_| is_alive())? {
                Verdict::Agreed(coverage) => println!("{}", serde_json::to_string(&coverage)?),
                Verdict::Failed(_) => return Ok(false),
            }
        }
        Ok(true)
    }
}
