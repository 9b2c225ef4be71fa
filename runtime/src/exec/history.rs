//! Which machine code is in service for a function, and what has become of earlier code. Tiering decides all this.

use super::Unit;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::Arc;
use wager_compiler::bytecode::{LoopId, Pc};

#[derive(Default)]
pub(crate) struct History {
    /// The state of the unit for the function's start, and for each loop that has been hot.
    units: Vec<(Option<LoopId>, UnitState)>,
    pub failed_bets: BTreeSet<Pc>,
    /// The function's ticks when the work of its runs was last measured.
    pub ticks_at_weighing: u64,
    pub cut_off: Option<CutOff>,
}

/// A long compile that a run's exit has ended, or may yet end.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct CutOff {
    pub osr: Option<LoopId>,
    /// The runs that have begun since the first such exit.
    pub runs: u8,
}

#[derive(Default)]
pub(crate) struct UnitState {
    pub unit: Option<Arc<Unit>>,
    pub progress: Progress,
    /// Whether the compile that was requested is to bet on the values that `unit` has watched.
    pub specializes: bool,
    /// Whether `unit` came of such a compile.
    pub is_specialized: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Progress {
    #[default]
    Idle,
    Requested,
    /// Compiling has failed, and is not tried again.
    Abandoned,
    /// There was no space for the code. It may be asked for again once the function has this many ticks.
    Postponed(u64),
}

impl Progress {
    pub fn allows_request(self, ticks: u64) -> bool {
        self == Self::Idle || matches!(self, Self::Postponed(due) if ticks >= due)
    }
}

impl UnitState {
    /// The generation of the unit that is about to be compiled, and whether it is a specialized one.
    pub fn next_unit(&mut self) -> (u32, bool) {
        let specializes = std::mem::take(&mut self.specializes);
        // No bet has been lost if the code is only being specialized, or made none.
        let after = |unit: &Arc<Unit>| unit.generation + u32::from(!specializes && !unit.is_baseline);
        (self.unit.as_ref().map_or(0, after), specializes)
    }
}

impl History {
    pub fn get(&self, osr: Option<LoopId>) -> Option<&UnitState> {
        self.units.iter().find(|(key, _)| *key == osr).map(|(_, state)| state)
    }

    pub fn state(&mut self, osr: Option<LoopId>) -> &mut UnitState {
        let index = self.units.iter().position(|(key, _)| *key == osr).unwrap_or_else(|| {
            self.units.push((osr, UnitState::default()));
            self.units.len() - 1
        });
        &mut self.units[index].1
    }

    pub fn states(&self) -> impl Iterator<Item = (Option<LoopId>, &UnitState)> {
        self.units.iter().map(|(osr, state)| (*osr, state))
    }

    pub fn units(&self) -> impl Iterator<Item = &Arc<Unit>> {
        self.units.iter().filter_map(|(_, state)| state.unit.as_ref())
    }

    pub fn loops(&self) -> impl Iterator<Item = &UnitState> {
        self.units.iter().filter(|(osr, _)| osr.is_some()).map(|(_, state)| state)
    }
}
