//! A store's fuel. Code spends only the *active* part, which is all of it unless the store is to yield now and then.
//! When that runs low, code asks the runtime to move more over from the reserve.

use super::Store;
use std::num::NonZero;
use wager_compiler::abi::TrapCode;

#[derive(Default)]
pub(super) struct Fuel {
    reserve: u64,
    yield_interval: Option<NonZero<u64>>,
}

impl Store {
    pub(crate) fn fuel(&self) -> u64 {
        self.fuel.reserve.saturating_add_signed(self.active_fuel())
    }

    pub(crate) fn set_fuel(&mut self, fuel: u64) {
        self.divide_fuel(fuel, self.fuel.yield_interval.map_or(u64::MAX, NonZero::get));
    }

    fn divide_fuel(&mut self, total: u64, most_active: u64) {
        let active = total.min(most_active).min(i64::MAX as u64);
        self.fuel.reserve = total - active;
        self.set_active_fuel(active as i64);
    }

    #[cfg(feature = "async")]
    pub(crate) fn set_fuel_yield_interval(&mut self, interval: Option<NonZero<u64>>) {
        self.fuel.yield_interval = interval;
        self.set_fuel(self.fuel());
    }

    /// Makes the next interval's fuel active, and at least `needed` if there is so much. Returns whether to yield.
    pub(crate) fn refuel(&mut self, needed: u64) -> Result<bool, TrapCode> {
        let active = self.active_fuel();
        let total = self.fuel.reserve.checked_add_signed(active).ok_or(TrapCode::OutOfFuel)?;
        let yields = self.fuel.reserve > 0 && self.fuel.yield_interval.is_some();
        // Compiled code asks before it has spent all, and the rest is kept so that it yields no more often for that.
        let unspent = active.max(0) as u64;
        let next = self.fuel.yield_interval.map_or(u64::MAX, |interval| interval.get().saturating_add(unspent));
        self.divide_fuel(total, next.max(needed));
        Ok(yields)
    }

    /// Pays for work that the runtime is about to do for a module, if the engine consumes fuel.
    pub(super) fn charge(&mut self, cost: u64) -> Result<(), TrapCode> {
        if cost == 0 || !self.engine.settings().code.fuel {
            return Ok(());
        }
        let left = self.fuel().checked_sub(cost);
        self.set_fuel(left.unwrap_or(0));
        left.map(drop).ok_or(TrapCode::OutOfFuel)
    }
}
