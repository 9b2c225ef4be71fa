//! `Cache` and its settings file.

use super::Adjust;
use crate::support::assert_fails;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;
use tempfile::TempDir;
use wager::{Cache, CacheConfig, Config, Engine, Module, OperatorCost, Result};

fn from_text(folder: &Path, keys: &str) -> Result<Cache> {
    let file = folder.join("config.toml");
    fs::write(&file, format!("\u{feff}[cache]\r\ndirectory = '{}'\r\n{keys}", folder.join("cache").display()))?;
    Cache::from_file(Some(&file))
}

fn load(cache: &Cache, adjust: Adjust, text: &str) -> Result<Module> {
    Module::new(&Engine::new(adjust(Config::new().cache(Some(cache.clone()))))?, text)
}

#[test]
fn a_module_misses_once_for_each_setting_that_shapes_code() -> Result<()> {
    let folder = TempDir::new()?;
    let cache = from_text(folder.path(), "")?;
    let settings: [Adjust; 5] = [
        |config| config,
        |config| config.cranelift_nan_canonicalization(true),
        |config| config.consume_fuel(true),
        |config| config.consume_fuel(true).operator_cost(OperatorCost { Nop: 1, ..OperatorCost::new() }),
        |config| config.consume_fuel(true).operator_cost(OperatorCost { Nop: 2, ..OperatorCost::new() }),
    ];
    for (adjust, count) in settings.into_iter().zip(1..) {
        let _still_in_use = load(&cache, adjust, "(func nop)")?;
        load(&cache, adjust, "(func nop)")?;
        assert_eq!((cache.cache_misses(), cache.cache_hits()), (count, count));
    }
    load(&cache, |config| config.operator_cost(OperatorCost::new()).debug_info(true), "(func nop)")?;
    load(&cache, |config| config.cache(None), "(func)")?;
    assert_eq!((cache.cache_misses(), cache.cache_hits()), (5, 6));
    assert_eq!(fs::read_dir(cache.directory())?.count(), 5);
    Ok(())
}

#[test]
fn the_limits_of_a_cache_hold() -> Result<()> {
    let sizes = |keys| -> Result<Vec<u64>> {
        let folder = TempDir::new()?;
        let cache = from_text(folder.path(), keys)?;
        for count in 1..=30 {
            load(&cache, |config| config, &"(func)".repeat(count))?;
        }
        fs::read_dir(cache.directory())?.map(|entry| Ok(entry?.metadata()?.len())).collect()
    };
    assert_eq!(sizes("")?.len(), 30);
    assert_eq!(sizes("file-count-soft-limit = '3'")?.len(), 3);
    assert!((1..=1024).contains(&sizes("files-total-size-soft-limit = '1Ki'")?.iter().sum::<u64>()));
    Ok(())
}

#[test]
fn a_file_has_the_keys_and_units_of_wasmtime() -> Result<()> {
    let folder = TempDir::new()?;
    let keys = r#"
        worker-event-queue-size = "2K"
        baseline-compression-level = 1
        optimized-compression-level = 9
        optimized-compression-usage-counter-threshold = 7
        cleanup-interval = "2h"
        optimizing-compression-task-timeout = "5m"
        allowed-clock-drift-for-files-from-future = " 3 d "
        file-count-soft-limit = "1M"
        files-total-size-soft-limit = "3 Gi"
        file-count-limit-percent-if-deleting = "50%"
        files-total-size-limit-percent-if-deleting = "100 %""#;
    let cache = from_text(folder.path(), keys)?;
    assert_eq!(*cache.directory(), folder.path().canonicalize()?.join("cache"));
    assert_eq!((cache.worker_event_queue_size(), cache.file_count_soft_limit()), (2000, 1_000_000));
    assert_eq!((cache.files_total_size_soft_limit(), cache.file_count_limit_percent_if_deleting()), (3 << 30, 50));
    assert_eq!(cache.optimizing_compression_task_timeout(), Duration::from_secs(300));
    assert_eq!(cache.allowed_clock_drift_for_files_from_future(), Duration::from_secs(3 * 86_400));
    Ok(())
}

#[test]
fn a_cache_that_could_not_work_is_an_error() -> Result<()> {
    let folder = TempDir::new()?;
    for (keys, expected) in [
        ("colour = 'blue'", "unknown field `colour`"),
        ("files-total-size-soft-limit = 'lots'", "expected an amount"),
        ("cleanup-interval = true", "found a boolean"),
        ("file-count-limit-percent-if-deleting = '101%'", "expected a share"),
    ] {
        assert_fails(from_text(folder.path(), keys), expected);
    }
    assert_fails(Cache::from_file(Some(&folder.path().join("missing.toml"))), "missing.toml");
    assert_fails(Cache::new(CacheConfig::new().with_directory("here").clone()), "not an absolute path");
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777))?;
    assert_fails(Cache::new(CacheConfig::new().with_directory(folder.path()).clone()), "cannot keep a cache");
    Ok(())
}
