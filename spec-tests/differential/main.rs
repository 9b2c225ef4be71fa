//! Differential testing: generated programs must behave alike in every tier, under every stress, and in Wasmtime.
//!
//! `cargo test` runs a few fixed seeds. As a program, this runs any number and helps to pin down what they find:
//! see docs/testing.md.

mod assertions;
mod bisect;
mod campaign;
mod compare;
mod constant;
mod interpreters;
mod loops;
mod observe;
mod oracle;
#[cfg(test)]
mod quick;
mod reduce;
#[path = "../../runtime/tests/api/support/runner.rs"]
mod runner;
mod smith;
mod speculation;
mod tree;
mod worker;

use anyhow::{Context, Result, bail};
use campaign::Campaign;
use clap::{Parser, Subcommand, ValueEnum};
use compare::Reference;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use worker::{Finding, Verdict, judge_apart};

/// The tool itself could not go on. A finding gives 1.
const ERROR_STATUS: i32 = 2;

/// Compares Wager's tiers on generated programs.
#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    action: Action,
    /// Also hold the interpreter against this Wasmtime binary.
    #[arg(long, global = true, value_name = "FILE")]
    wasmtime: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// Check many generated cases, and save those that fail.
    Run(Campaign),
    /// Print the case that a seed stands for.
    Show { generator: Generator, seed: u64 },
    /// Check one case: a script of modules and calls, with no assertions.
    Check { case: PathBuf },
    /// Print the smallest case found that fails in the same way.
    Reduce { case: PathBuf },
    /// Print a case with the interpreter's results as assertions, for `wager wast`.
    Assert { case: PathBuf },
    /// Print the functions whose compilation changes what a command does. Give it `--compile-only {}`.
    Bisect {
        #[arg(required = true, last = true)]
        command: Vec<String>,
    },
    #[command(hide = true)]
    Batch(Campaign),
    #[command(hide = true)]
    Worker {
        #[arg(long)]
        only: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Generator {
    /// Any valid module.
    Smith,
    /// Functions that are trained on steady values, targets, types and branches, of which one then changes.
    Speculation,
    /// As `smith`, with one or two short functions.
    SmallSmith,
    /// As `speculation`, with one or two functions under the loop.
    SmallSpeculation,
    /// As `speculation`, in three modules of which each imports the functions of the one before.
    Linked,
    /// Small interpreters, with scripts that get regions and then rewrite themselves.
    Interpreters,
    /// Counted loops over arrays that then overlap, or reach outside the memory.
    Loops,
}

#[derive(Clone, Copy)]
enum Size {
    Small,
    Full,
}

impl Generator {
    fn generate(self, seed: u64) -> Result<String> {
        let smith = |size| smith::generate(seed, size).with_context(|| format!("cannot generate seed {seed}"));
        match self {
            Self::Smith => smith(Size::Full),
            Self::SmallSmith => smith(Size::Small),
            Self::Speculation => Ok(speculation::generate(seed, Size::Full)),
            Self::Linked => Ok(speculation::generate_linked(seed)),
            Self::Loops => Ok(loops::generate(seed)),
            Self::SmallSpeculation => Ok(speculation::generate(seed, Size::Small)),
            Self::Interpreters => Ok(interpreters::generate(seed)),
        }
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    match act(options.action, options.wasmtime.as_deref()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(ERROR_STATUS as u8)
        }
    }
}

/// Returns whether nothing was found.
fn act(action: Action, wasmtime: Option<&Path>) -> Result<bool> {
    let read = |path: &Path| fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()));
    match action {
        Action::Run(campaign) => return campaign.run(wasmtime),
        Action::Batch(campaign) => return campaign.check_here(wasmtime),
        Action::Show { generator, seed } => print!("{}", tree::print(&tree::parse(&generator.generate(seed)?)?)),
        Action::Check { case } => match judge_apart(&read(&case)?, None, wasmtime)? {
            Verdict::Agreed(_) => println!("all agree"),
            Verdict::Failed(finding) => {
                report(&case, &finding);
                return Ok(false);
            }
        },
        Action::Reduce { case } => print!("{}", reduce_case(&read(&case)?, wasmtime)?),
        Action::Assert { case } => {
            let case = read(&case)?;
            print!("{}", assertions::with_assertions(&case, &Reference::new(&case)?.transcript));
        }
        Action::Bisect { command } => println!("functions {:?}", bisect::bisect_command(&command)?),
        Action::Worker { only } => worker::serve(only.as_deref(), wasmtime)?,
    }
    Ok(true)
}

fn report(path: &Path, finding: &Finding) {
    println!("{}: {:?} in {}: {}", path.display(), finding.kind, finding.stage, finding.detail);
}

fn reduce_case(case: &str, wasmtime: Option<&Path>) -> Result<String> {
    let Verdict::Failed(first) = judge_apart(case, None, wasmtime)? else { bail!("the case does not fail") };
    let reduced = reduce::reduce(case, &mut |candidate| {
        let verdict = judge_apart(candidate, Some(&first.stage), wasmtime)?;
        Ok(matches!(verdict, Verdict::Failed(found) if found.stage == first.stage && found.kind == first.kind))
    })?;
    Ok(format!(";; {:?} in {}\n{reduced}", first.kind, first.stage))
}
