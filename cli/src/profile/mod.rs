//! `wager profile`: runs a module as `wager run` does, and reports what was hot and what was made of it.

mod html;
mod summary;
mod text;
mod timeline;

use crate::{console, ending, output, report, run, signals};
use std::path::PathBuf;
use wager::Result;
use wager::profile::{Profile, Sampler};

#[derive(clap::Args)]
#[group(id = "profile")]
pub struct Options {
    /// Also write the report as one web page, with a timeline of compiles and deopts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Also write the whole profile as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    #[command(flatten)]
    run: run::Options,
}

pub fn execute(options: &Options) -> Result<i32> {
    signals::catch_termination();
    let mut config = options.run.config();
    config.record_events(true);
    run::execute_with(&options.run, &config, &mut |module| {
        // Never dropped: it samples until the process ends.
        let handle = std::mem::ManuallyDrop::new(Sampler::start(module)?).handle();
        let reports = Reports { html: options.html.clone(), json: options.json.clone(), title: options.run.title() };
        ending::report_at_exit(move |status| match handle.profile() {
            Some(profile) if status != report::UNUSABLE || !profile.functions.is_empty() => reports.write(&profile),
            _ => Ok(()),
        });
        Ok(())
    })
}

struct Reports {
    html: Option<PathBuf>,
    json: Option<PathBuf>,
    title: String,
}

impl Reports {
    fn write(&self, profile: &Profile) -> Result<()> {
        console::print_to_stderr(text::Report(profile).to_string());
        if let Some(path) = &self.json {
            output::write(path, "the profile", serde_json::to_string_pretty(profile)? + "\n")?;
        }
        if let Some(path) = &self.html {
            output::write(path, "the profile", html::Page { title: &self.title, profile }.to_string())?;
        }
        Ok(())
    }
}
