//! `wager profile`: runs a module as `wager run` does, and reports what was hot and what was made of it.

mod html;
mod summary;
mod text;
mod timeline;

use crate::run;
use anyhow::Context;
use std::io::Write;
use std::path::{Path, PathBuf};
use wager::Result;
use wager::profile::Sampler;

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
    let mut config = options.run.config();
    config.record_events(true);
    let mut sampler = None;
    let status = run::execute_with(&options.run, &config, &mut |module| {
        sampler = Some(Sampler::start(module)?);
        Ok(())
    })?;
    let Some(profile) = sampler.map(Sampler::finish) else { return Ok(status) };
    if status == crate::report::UNUSABLE && profile.functions.is_empty() {
        return Ok(status);
    }
    // The files are still wanted if stderr is gone.
    let _ = std::io::stderr().write_all(text::Report(&profile).to_string().as_bytes());
    if let Some(path) = &options.json {
        write(path, serde_json::to_string_pretty(&profile)? + "\n")?;
    }
    if let Some(path) = &options.html {
        write(path, html::Page { title: options.run.module(), profile: &profile }.to_string())?;
    }
    Ok(status)
}

fn write(path: &Path, contents: String) -> Result<()> {
    std::fs::write(path, contents).with_context(|| format!("cannot write the profile to `{}`", path.display()))
}
