//! A store's fuel. Code spends only the *active* part, which is all of it unless the store is to yield now and then.
//! When that runs low, code asks the runtime to move more over from the reserve.

use super::context::Cells;
use std::num::NonZero;
use wager_compiler::abi::TrapCode;

/// The active part is in the store's cells, where code can reach it.
#[derive(Default)]
pub(super) struct Fuel {
    reserve: u64,
    yield_interval: Option<NonZero<u64>>,
}

impl Fuel {
    pub fn total(&self, cells: &Cells) -> u64 {
        self.reserve.saturating_add_signed(cells.fuel())
    }

    pub fn set_total(&mut self, cells: &mut Cells, total: u64) {
        self.divide(cells, total, self.yield_interval.map_or(u64::MAX, NonZero::get));
    }

    fn divide(&mut self, cells: &mut Cells, total: u64, most_active: u64) {
        let active = total.min(most_active).min(i64::MAX as u64);
        self.reserve = total - active;
        *cells.fuel_mut() = active as i64;
    }

    #[cfg(feature = "async")]
    pub fn set_yield_interval(&mut self, cells: &mut Cells, interval: Option<NonZero<u64>>) {
        self.yield_interval = interval;
        self.set_total(cells, self.total(cells));
    }

    /// Makes the next interval's fuel active, and at least `needed` if there is so much. Returns whether to yield.
    pub fn refuel(&mut self, cells: &mut Cells, needed: u64) -> Result<bool, TrapCode> {
        let active = cells.fuel();
        let total = self.reserve.checked_add_signed(active).ok_or(TrapCode::OutOfFuel)?;
        let yields = self.reserve > 0 && self.yield_interval.is_some();
        // Compiled code asks before it has spent all, and the rest is kept so that it yields no more often for that.
        let unspent = active.max(0) as u64;
        let next = self.yield_interval.map_or(u64::MAX, |interval| interval.get().saturating_add(unspent));
        self.divide(cells, total, next.max(needed));
        Ok(yields)
    }

    /// Takes all that is left if that is less than the cost.
    pub fn charge(&mut self, cells: &mut Cells, cost: u64) -> Result<(), TrapCode> {
        let left = self.total(cells).checked_sub(cost);
        self.set_total(cells, left.unwrap_or(0));
        left.map(drop).ok_or(TrapCode::OutOfFuel)
    }
}
