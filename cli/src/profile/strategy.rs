//! The option `--profile`, as Wasmtime spells it.

use anyhow::{anyhow, bail, ensure};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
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
        let parts: Vec<_> = word.as_bytes().split(|&byte| byte == b',').collect();
        match parts[..] {
            [b"guest"] => Ok(Self::Guest { path: DEFAULT_PATH.into(), interval: DEFAULT_INTERVAL }),
            [b"guest", path] => Self::guest(path, DEFAULT_INTERVAL),
            [b"guest", path, interval] => {
                let interval = crate::groups::duration(Some(&String::from_utf8_lossy(interval)));
                Self::guest(path, interval.map_err(|error| anyhow!("INTERVAL {error}"))?)
            }
            [b"perfmap"] => Ok(Self::PerfMap),
            [b"jitdump" | b"vtune" | b"pulley"] => {
                bail!("Wager has no `{}` profiling; it has `guest`, and `perfmap` for perf", word.display())
            }
            _ => bail!("expected `guest[,PATH[,INTERVAL]]` or `perfmap`"),
        }
    }

    fn guest(path: &[u8], interval: Duration) -> Result<Self> {
        ensure!(!path.is_empty(), "PATH is empty");
        Ok(Self::Guest { path: OsStr::from_bytes(path).into(), interval })
    }
}
