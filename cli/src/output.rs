//! Writes the files that options name: statistics, core dumps and profiles.

use crate::{console, sys};
use anyhow::{Context, ensure};
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;
use wager::Result;

/// How long a pipe, as to a compressor, may take nothing after the deadline.
const PIPE_PATIENCE: Duration = Duration::from_secs(1);

pub fn write(path: &Path, what: &str, contents: impl Into<Vec<u8>>) -> Result<()> {
    replace(path, contents.into()).with_context(|| format!("cannot write {what} to `{}`", path.display()))
}

fn replace(path: &Path, contents: Vec<u8>) -> Result<()> {
    // A guest may have put a link at the path, so the file is looked at before it is emptied.
    let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
    let metadata = file.metadata()?;
    ensure!(!sys::is_cache_entry(&metadata), "it is an entry of the cache");
    if !metadata.is_file() {
        let is_stderr = sys::is_stderr(&metadata);
        return match console::write(file, contents, if is_stderr { console::STREAM_PATIENCE } else { PIPE_PATIENCE }) {
            // As for all else that goes there.
            Err(error) if is_stderr && error.kind() == io::ErrorKind::TimedOut => Ok(()),
            written => Ok(written?),
        };
    }
    if metadata.len() > 0 {
        file.set_len(0)?;
    }
    Ok(file.write_all(&contents)?)
}
