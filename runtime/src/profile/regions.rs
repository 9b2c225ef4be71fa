//! The part of a profile that shows what became of a guest's interpreter.

use super::Symbol;
use super::gather::{loop_offset, offset, symbol};
use crate::tiering::ModuleCode;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Machine code for a dispatch loop that is specialized on part of the script that the loop runs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Region {
    /// The function that dispatches.
    pub function: Symbol,
    /// The offset of its dispatch loop.
    pub loop_offset: u32,
    /// The instructions of the script that it has code for.
    pub positions: u32,
    /// Its size.
    pub bytes: u64,
    /// The places at which it can fall back to the interpreter.
    pub guards: u64,
    /// How many regions its hottest position had been in before.
    pub generation: u32,
    /// False once it has been replaced or closed.
    pub is_in_service: bool,
    /// The samples that a [`Sampler`](super::Sampler) took in it. They also count for its function's share.
    pub samples: Option<u64>,
    /// The exits that it has taken, most frequent first.
    pub exits: Vec<RegionExit>,
}

/// A region's exits for one reason at one place in the module, from any position of the script.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RegionExit {
    /// In words, such as `value changed`.
    pub reason: String,
    /// The function that the place is in, which may have been inlined.
    pub site_function: Symbol,
    /// The place's offset.
    pub site_offset: u32,
    /// How often they were taken.
    pub count: u64,
}

pub(super) fn regions(module: &ModuleCode) -> Vec<Region> {
    let log = &module.reporter.log;
    let units = module.linker.units();
    let in_service: Vec<_> =
        units.iter().filter(|unit| unit.retired_by.get().is_none()).filter_map(|unit| log.region_of(unit)).collect();
    let mut regions = Vec::new();
    for (index, record) in log.regions().into_iter().enumerate() {
        // Several instructions of bytecode can have one offset.
        let mut counts = BTreeMap::<_, u64>::new();
        for (bet, count) in record.exits {
            *counts.entry((offset(module, bet.func, bet.site), bet.func, bet.reason.to_string())).or_default() += count;
        }
        let exit = |((site_offset, func, reason), count)| {
            let site_function = symbol(module, func);
            RegionExit { reason, site_function, site_offset, count }
        };
        let mut exits: Vec<_> = counts.into_iter().map(exit).collect();
        exits.sort_by_key(|exit| Reverse(exit.count));
        regions.push(Region {
            function: symbol(module, record.key.func),
            loop_offset: loop_offset(module, record.key).unwrap_or_default(),
            positions: record.positions,
            bytes: record.bytes as u64,
            guards: record.guards as u64,
            generation: record.generation,
            is_in_service: in_service.contains(&index),
            samples: None,
            exits,
        });
    }
    regions
}
