//! The option `--profile`, as Wasmtime spells it.

use anyhow::{anyhow, bail, ensure};
use clap_lex::OsStrExt;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;
use wager::Result;

/// Wasmtime's, where scripts look for it.
const DEFAULT_PATH: &str = "wasmtime-guest-profile.json";
const DEFAULT_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, PartialEq, Eq)]
pub enum Strategy {
    Guest { path: PathBuf, interval: Duration },
    PerfMap,
}

impl Strategy {
    pub fn parse(word: OsString) -> Result<Self> {
        let parts: Vec<_> = word.split(",").collect();
        match (parts.first().and_then(|name| name.to_str()), &parts[..]) {
            (Some("guest"), [_]) => Ok(Self::Guest { path: DEFAULT_PATH.into(), interval: DEFAULT_INTERVAL }),
            (Some("guest"), [_, path]) => Self::guest(path, DEFAULT_INTERVAL),
            (Some("guest"), [_, path, interval]) => {
                let interval = crate::groups::duration(Some(&interval.to_string_lossy()));
                Self::guest(path, interval.map_err(|error| anyhow!("INTERVAL {error}"))?)
            }
            (Some("perfmap"), [_]) => Ok(Self::PerfMap),
            (Some("jitdump" | "vtune" | "pulley"), [_]) => {
                bail!("Wager has no `{}` profiling; it has `guest`, and `perfmap` for perf", word.display())
            }
            _ => bail!("expected `guest[,PATH[,INTERVAL]]` or `perfmap`"),
        }
    }

    fn guest(path: &OsStr, interval: Duration) -> Result<Self> {
        ensure!(!path.is_empty(), "PATH is empty");
        Ok(Self::Guest { path: path.into(), interval })
    }
}
