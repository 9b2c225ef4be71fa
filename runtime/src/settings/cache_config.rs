//! The settings of a cache, in code or in a TOML file with Wasmtime's keys.

use anyhow::{Context as _, Result, ensure};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use std::path::{Path, PathBuf};
use std::time::Duration;

macro_rules! cache_settings {
    ($($(#[$doc:meta])* $name:ident, $setter:ident: $ty:ty = $default:expr, $read:literal;)*) => {
        /// The settings from which a [`Cache`](crate::Cache) is made.
        #[derive(Clone, Debug, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        pub struct CacheConfig {
            directory: Option<PathBuf>,
            $(#[serde(deserialize_with = $read)] $name: $ty,)*
        }

        impl Default for CacheConfig {
            fn default() -> Self {
                Self { directory: None, $($name: $default,)* }
            }
        }

        impl CacheConfig {$(
            $(#[$doc])*
            pub fn $setter(&mut self, value: $ty) -> &mut Self {
                self.$name = value;
                self
            }

            #[doc = concat!("The value of [`", stringify!($setter), "`](Self::", stringify!($setter), ").")]
            pub fn $name(&self) -> $ty {
                self.$name
            }
        )*}

        impl super::Cache {$(
            #[doc = concat!("The value of [`CacheConfig::", stringify!($setter), "`].")]
            pub fn $name(&self) -> $ty {
                self.config().$name
            }
        )*}
    };
}

cache_settings! {
    /// The bytes beyond which the cache loses its least recently used entries; 512 MiB by default.
    files_total_size_soft_limit, with_files_total_size_soft_limit: u64 = 512 << 20, "amount";
    /// The same for the number of entries. A cache never has more than 1,000.
    file_count_soft_limit, with_file_count_soft_limit: u64 = 1 << 16, "amount";
    /// Has no effect: entries are removed only until the rest fit.
    files_total_size_limit_percent_if_deleting, with_files_total_size_limit_percent_if_deleting: u8 = 70, "percent";
    /// Has no effect: entries are removed only until the rest fit.
    file_count_limit_percent_if_deleting, with_file_count_limit_percent_if_deleting: u8 = 70, "percent";
    /// Has no effect: the limits are applied as the cache grows.
    cleanup_interval, with_cleanup_interval: Duration = Duration::from_hours(1), "duration";
    /// Has no effect: times only order the entries.
    allowed_clock_drift_for_files_from_future, with_allowed_clock_drift_for_files_from_future: Duration =
        Duration::from_hours(24), "duration";
    /// Has no effect: there is no worker.
    worker_event_queue_size, with_worker_event_queue_size: u64 = 16, "amount";
    /// Has no effect: entries are not compressed.
    baseline_compression_level, with_baseline_compression_level: i32 = 3, "i32::deserialize";
    /// Has no effect: entries are not compressed.
    optimized_compression_level, with_optimized_compression_level: i32 = 20, "i32::deserialize";
    /// Has no effect: entries are not compressed.
    optimized_compression_usage_counter_threshold, with_optimized_compression_usage_counter_threshold: u64 = 256, "amount";
    /// Has no effect: entries are not compressed.
    optimizing_compression_task_timeout, with_optimizing_compression_task_timeout: Duration =
        Duration::from_mins(30), "duration";
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    cache: CacheConfig,
}

impl CacheConfig {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the `[cache]` table of a TOML file, whose keys are these settings with hyphens.
    ///
    /// `None` stands for `wager/config.toml` in `$XDG_CONFIG_HOME` or `~/.config`, or for the defaults if there is none.
    ///
    /// # Errors
    /// If the file cannot be read, or has an unknown key or a bad value.
    pub fn from_file(path: Option<&Path>) -> Result<Self> {
        let usual = || user_directory("XDG_CONFIG_HOME", ".config").map(|it| it.join("config.toml"));
        let Some(path) = path.map(Path::to_owned).or_else(|| usual().filter(|path| path.exists())) else {
            return Self::new().resolved();
        };
        let read = || toml::from_str::<File>(&std::fs::read_to_string(&path)?)?.cache.resolved();
        read().with_context(|| format!("cannot read the cache's settings from `{}`", path.display()))
    }

    /// Where the entries go, as an absolute path. By default that is the command's own cache: `$WAGER_CACHE_DIR`, or
    /// `wager` in `$XDG_CACHE_HOME` or `~/.cache`.
    pub fn with_directory(&mut self, directory: impl Into<PathBuf>) -> &mut Self {
        self.directory = Some(directory.into());
        self
    }

    /// The value of [`with_directory`](Self::with_directory).
    pub fn directory(&self) -> Option<&PathBuf> {
        self.directory.as_ref()
    }

    /// The directory, or the default one.
    pub(super) fn find_directory(&self) -> Result<PathBuf> {
        if let Some(directory) = &self.directory {
            ensure!(directory.is_absolute(), "the cache's directory `{}` is not an absolute path", directory.display());
            return Ok(directory.clone());
        }
        let usual = variable("WAGER_CACHE_DIR").or_else(|| user_directory("XDG_CACHE_HOME", ".cache"));
        Ok(std::path::absolute(usual.context("there is no home directory for the cache: set WAGER_CACHE_DIR")?)?)
    }

    fn resolved(self) -> Result<Self> {
        Ok(Self { directory: Some(self.find_directory()?), ..self })
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Wager's folder in one of the user's base directories.
fn user_directory(name: &str, in_home: &str) -> Option<PathBuf> {
    let base = variable(name).filter(|path| path.is_absolute());
    Some(base.or_else(|| Some(std::env::home_dir()?.join(in_home)))?.join("wager"))
}

/// Wasmtime wants numbers in quotes, which people forget.
fn text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    match toml::Value::deserialize(from)? {
        toml::Value::String(text) => Ok(text.trim().to_owned()),
        toml::Value::Integer(number) => Ok(number.to_string()),
        other => Err(D::Error::custom(format_args!("expected a string or an integer, found a {}", other.type_str()))),
    }
}

fn amount<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    parse_size::parse_size(text(from)?).map_err(|_| D::Error::custom("expected an amount such as \"64K\" or \"1Gi\""))
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    humantime::parse_duration(&text(from)?).map_err(|_| D::Error::custom("expected a duration such as \"30m\""))
}

fn percent<'de, D: Deserializer<'de>>(from: D) -> Result<u8, D::Error> {
    let share = text(from)?.trim_end_matches('%').trim_end().parse().ok().filter(|&share| share <= 100);
    share.ok_or_else(|| D::Error::custom("expected a share from \"0%\" to \"100%\""))
}
