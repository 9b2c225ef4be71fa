//! `wager profile` and `--profile guest`: they sample a run, and report on it however it ends.

mod flame;
mod functions;
mod html;
mod names;
mod strategy;
mod summary;
mod text;
mod timeline;

pub use strategy::Strategy;

use crate::source::Program;
use crate::{console, ending, output, report, run, signals, threads};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::time::Duration;
use wager::profile::{Profile, Sampler, SamplerHandle, Stacks};
use wager::{Module, Result};

#[derive(clap::Args)]
#[group(id = "profile-command")]
pub struct Options {
    #[command(flatten)]
    reports: Reports,

    #[command(flatten)]
    run: run::Options,
}

#[derive(Clone, clap::Args)]
struct Reports {
    /// Report more than fits a screen: callers, sites, inlining, regions and deopts
    #[arg(long)]
    verbose: bool,

    /// Also write the report as one web page, with a flame graph and a timeline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Also write the whole profile as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Also write the samples for https://profiler.firefox.com
    #[arg(long, value_name = "FILE")]
    firefox: Option<PathBuf>,
}

pub fn execute(options: &Options) -> Result<i32> {
    signals::catch_termination();
    let mut config = options.run.config();
    config.record_events(true);
    run::execute_with(&options.run, &config, &mut |program, preloads| {
        let sampler = start(&options.run, program, preloads)?;
        let (reports, title) = (options.reports.clone(), options.run.title());
        ending::report_at_exit(move |status| match sampler.profile() {
            Some(profile) if status != report::UNUSABLE || !profile.functions.is_empty() => {
                reports.write(&title, &profile)
            }
            _ => Ok(()),
        });
        Ok(())
    })
}

/// What `wager run` does once it has loaded its modules.
pub fn for_run(options: &run::Options) -> impl FnMut(&Program, &[(&str, &Module)]) -> Result<()> {
    let is_asked = matches!(options.profile, Some(Strategy::Guest { .. }));
    if is_asked {
        signals::catch_termination();
    }
    move |program, preloads| if is_asked { start(options, program, preloads).map(drop) } else { Ok(()) }
}

/// Samples until the process ends, and then writes the file of `--profile guest` if there is to be one.
fn start(options: &run::Options, program: &Program, preloads: &[(&str, &Module)]) -> Result<SamplerHandle> {
    let (path, interval) = match options.profile.clone() {
        Some(Strategy::Guest { path, interval }) => (Some(path), interval),
        _ => (None, Duration::ZERO),
    };
    let sampler = ManuallyDrop::new(match program {
        Program::Module(module) => Sampler::start_with_interval(module, interval),
        Program::Component(component) => Sampler::start_component(component, interval),
    }?);
    threads::sample_for(sampler.handle());
    preloads.iter().for_each(|(name, module)| sampler.add_module(name, module));
    if let Some(path) = path {
        let (sampler, title) = (sampler.handle(), options.title());
        ending::report_at_exit(move |_| {
            let Some(stacks) = sampler.stacks() else { return Ok(()) };
            write_firefox(&path, &title, &stacks)?;
            let path = report::printable(&path.to_string_lossy());
            console::print_to_stderr(format!("The profile is in `{path}`. Open it at https://profiler.firefox.com.\n"));
            Ok(())
        });
    }
    Ok(sampler.handle())
}

fn write_firefox(path: &Path, title: &str, stacks: &Stacks) -> Result<()> {
    let mut contents = Vec::new();
    stacks.write_firefox(title, &mut contents)?;
    output::write(path, "the profile", contents)
}

impl Reports {
    /// A file that cannot be written costs none of the others.
    fn write(&self, title: &str, profile: &Profile) -> Result<()> {
        console::print_to_stderr(if self.verbose { text::verbose(profile) } else { text::screen(profile) });
        let json = |path: &Path| output::write(path, "the profile", serde_json::to_string_pretty(profile)? + "\n");
        let html = |path: &Path| output::write(path, "the profile", html::Page { title, profile }.to_string());
        let firefox = |(path, stacks)| write_firefox(path, title, stacks);
        let outcomes = [
            self.json.as_deref().map(json),
            self.html.as_deref().map(html),
            self.firefox.as_deref().zip(profile.stacks.as_ref()).map(firefox),
        ];
        outcomes.into_iter().flatten().collect()
    }
}
