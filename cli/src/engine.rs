//! The options that every command shares, and the engine that they describe.

use crate::groups::{Groups, Settings};
use crate::{ending, signals};
use anyhow::{Context, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use wager::{Cache, Config, DumpStage, Engine, Result, Speculation, Stress, Tier};

const TIERS: &[(&str, Tier)] =
    &[("tiered", Tier::Tiered), ("interpreter", Tier::Interpreter), ("compiler", Tier::Compiler)];

const SPECULATIONS: &[(&str, &[Speculation])] = &[
    (
        "all",
        &[
            Speculation::Values,
            Speculation::Calls,
            Speculation::Branches,
            Speculation::Types,
            Speculation::Interpreters,
        ],
    ),
    ("none", &[]),
    ("values", &[Speculation::Values]),
    ("calls", &[Speculation::Calls]),
    ("branches", &[Speculation::Branches]),
    ("types", &[Speculation::Types]),
    ("interpreters", &[Speculation::Interpreters]),
];

const STRESSES: &[(&str, Stress)] =
    &[("tier-up", Stress::TierUp), ("deopt", Stress::Deopt), ("gc", Stress::Gc), ("quick", Stress::Quick)];

const STAGES: &[(&str, DumpStage)] = &[
    ("bytecode", DumpStage::Bytecode),
    ("graph", DumpStage::Graph),
    ("clif", DumpStage::Clif),
    ("assembly", DumpStage::Assembly),
];

#[derive(clap::Args)]
#[command(next_help_heading = "Engine options")]
#[group(id = "engine")]
pub struct Options {
    /// Which tiers run the code [default: tiered]
    #[arg(long, value_parser = one_of(TIERS))]
    tier: Option<Tier>,

    /// What the compiler may bet on [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = one_of(SPECULATIONS))]
    speculate: Option<Vec<&'static [Speculation]>>,

    /// Compile on the guest's thread, so that every run tiers alike
    #[arg(long)]
    blocking_compile: bool,

    /// Make rare transitions common; implies --blocking-compile
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = one_of(STRESSES))]
    stress: Vec<Stress>,

    /// Neither load nor save compiled code
    #[arg(long)]
    no_cache: bool,

    /// Check memory accesses in code, instead of reserving address space
    #[arg(long)]
    no_guard_pages: bool,

    /// Write a line to stderr for each compile, piece of quick code, OSR entry and deopt
    #[arg(long)]
    trace: bool,

    /// Write counts of what the tiers did to FILE at exit, as JSON
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,

    /// Write these stages of each compile to stderr
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = one_of(STAGES))]
    dump: Vec<DumpStage>,

    /// Compile or inline only the functions with these indices, such as 3,10-20
    #[arg(long, value_name = "RANGES", value_delimiter = ',', value_parser = index_range)]
    compile_only: Option<Vec<RangeInclusive<u32>>>,

    /// Name compiled code for `perf`, in /tmp/perf-PID.map
    #[arg(long)]
    perf_map: bool,

    #[command(flatten)]
    pub groups: Groups,
}

impl Options {
    /// What Wasmtime's groups ask for.
    pub fn keys(&self) -> &Settings {
        &self.groups.settings
    }

    pub fn config(&self) -> Config {
        let mut config = self.keys().config.clone();
        config
            .tier(self.tier.unwrap_or_default())
            .blocking_compile(self.blocking_compile)
            .stress(self.stress.iter().copied())
            .guard_pages(!self.no_guard_pages)
            .trace(self.trace)
            .dump(self.dump.iter().copied())
            .perf_map(self.perf_map);
        if let Some(speculations) = &self.speculate {
            config.speculate(speculations.concat());
        }
        if let Some(ranges) = &self.compile_only {
            config.compile_only(ranges.iter().cloned());
        }
        config
    }

    pub fn uses_cache(&self) -> bool {
        !self.no_cache && !self.keys().no_cache && self.dump.is_empty()
    }

    /// Only the commands that call this touch the user's cache.
    pub fn with_cache(&self, mut config: Config) -> Result<Config> {
        match &self.keys().cache_config {
            _ if !self.uses_cache() => {}
            Some(path) => _ = config.cache(Some(Cache::from_file(Some(path))?)),
            None => crate::cache::enable(&mut config)?,
        }
        Ok(config)
    }

    /// Runs `command` on a new engine, and writes the statistics however it ends.
    pub fn with_engine(&self, config: &Config, command: impl FnOnce(&Engine) -> Result<i32>) -> Result<i32> {
        if self.stats.is_some() {
            signals::catch_termination();
        }
        // Never dropped: the process is about to end, and must not wait for a compile.
        let engine = std::mem::ManuallyDrop::new(Engine::new(config)?);
        ending::report_on_engine(&engine, self.stats.clone());
        command(&engine)
    }
}

/// Parses a name from `table`, and shows the names in help and completions.
fn one_of<T: Copy + Send + Sync>(table: &'static [(&'static str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(table.iter().map(|&(name, _)| name))
        .try_map(|given| table.iter().find(|(name, _)| *name == given).map(|&(_, value)| value).ok_or("unknown name"))
}

fn index_range(text: &str) -> Result<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let index = |text: &str| text.parse::<u32>().context("expected a function index, or two as in 10-20");
    let range = index(first)?..=index(last)?;
    ensure!(!range.is_empty(), "the range ends before it starts");
    Ok(range)
}
