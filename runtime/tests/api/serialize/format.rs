//! The container: each version that there has been, and what becomes of damage to it.

use super::{REMAINDERS, assert_sums, open};
use crate::support::{assert_fails, in_each_mode};
use wager::{Config, Engine, Module, ModuleVersionStrategy, Precompiled, Result};

pub const HEADER_BYTES: usize = 36;

/// [`REMAINDERS`] under the label `sample`, with code that no later Wager can use. Never write this file again.
const VERSION_1: &[u8] = include_bytes!("version-1.cwasm");

#[test]
fn version_1_opens_and_runs() -> Result<()> {
    assert_eq!(
        (Engine::detect_precompiled(VERSION_1), &VERSION_1[8..12]),
        (Some(Precompiled::Module), &[1, 0, 0, 0][..])
    );
    in_each_mode(|engine| {
        let module = open(engine, VERSION_1)?;
        assert_sums(&module, 1000, 7);
        assert_eq!(module.name(), Some("remainders"));
        Ok(())
    })?;
    let engine = Engine::new(Config::new().module_version(ModuleVersionStrategy::Custom("sample".into()))?)?;
    assert_sums(&open(&engine, VERSION_1)?, 10, 3);
    assert_eq!(engine.stats().cached_functions, 0);
    Ok(())
}

#[test]
fn a_later_version_and_a_component_are_named() -> Result<()> {
    let with = |offset: usize, byte| {
        let mut bytes = VERSION_1.to_vec();
        bytes[offset] = byte;
        bytes
    };
    assert_fails(open(&Engine::default(), &with(8, 2)), "format version 2, and this Wager reads none after 1");
    assert_fails(open(&Engine::default(), &with(12, 1)), "a serialized component");
    assert_eq!(Engine::detect_precompiled(&with(12, 1)), Some(Precompiled::Component));
    Ok(())
}

/// With profiles and code that bets, and the offset at which its module ends.
fn warm_artifact() -> Result<(Engine, Vec<u8>, usize)> {
    let engine = Engine::new(Config::new().blocking_compile(true))?;
    let module = Module::new(&engine, REMAINDERS)?;
    (0..20).for_each(|_| assert_sums(&module, 1000, 7));
    Ok((engine, module.serialize()?, HEADER_BYTES + wat::parse_str(REMAINDERS)?.len()))
}

#[test]
fn every_truncation_is_an_error_or_a_cold_start() -> Result<()> {
    let (engine, bytes, end_of_module) = warm_artifact()?;
    for len in 0..bytes.len() {
        match open(&engine, &bytes[..len]) {
            outcome if len < end_of_module => assert_fails(outcome, "truncated"),
            outcome => assert_sums(&outcome?, 10, 3),
        }
    }
    assert_eq!(engine.stats().cached_functions, 0);
    Ok(())
}

#[test]
fn every_flipped_byte_is_an_error_or_leaves_the_result_alone() -> Result<()> {
    let (engine, bytes, end_of_module) = warm_artifact()?;
    let directory = tempfile::TempDir::new()?;
    let path = directory.path().join("m.cwasm");
    for (offset, flip) in (0..bytes.len()).flat_map(|offset| [(offset, 1 << (offset % 8)), (offset, 0xff)]) {
        let mut damaged = bytes.clone();
        damaged[offset] ^= flip;
        let outcome = if flip == 0xff {
            std::fs::write(&path, damaged)?;
            // SAFETY: as for `open`.
            unsafe { Module::deserialize_file(&engine, &path) }
        } else {
            open(&engine, &damaged)
        };
        if offset < end_of_module {
            assert_fails(outcome, "serialized");
        } else {
            assert_sums(&outcome?, 10, 1);
        }
    }
    // What was not damaged was used.
    assert_eq!(engine.stats().cached_functions > 0, cfg!(compiles));
    Ok(())
}
