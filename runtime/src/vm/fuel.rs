//! A store's fuel. Code spends only the *active* part, which is all of it unless the store is to yield now and then.
//! When that runs low, code asks the runtime to move more over from the reserve.
//!
//! The stores of a group keep their fuel in one pool, from which each draws its reserve a little at a time.

use super::context::Cells;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use wager_compiler::abi::TrapCode;

/// A store draws ahead by this fraction of what it has drawn before, so one that blocks keeps little from the others.
const AHEAD_DIVISOR: u64 = 64;
/// Enough to make drawing a negligible part of the time.
const MOST_AHEAD: u64 = 1 << 18;

/// The active part is in the store's cells, where code can reach it.
#[derive(Default)]
pub(super) struct Fuel {
    reserve: u64,
    yield_interval: Option<NonZero<u64>>,
    pool: Option<Arc<AtomicU64>>,
    drawn: u64,
}

impl Fuel {
    pub fn total(&self, cells: &Cells) -> u64 {
        let pooled = self.pool.as_ref().map_or(0, |pool| pool.load(Relaxed));
        self.reserve.saturating_add(pooled).saturating_add_signed(cells.fuel())
    }

    pub fn set_total(&mut self, cells: &mut Cells, total: u64) {
        if let Some(pool) = &self.pool {
            pool.store(total, Relaxed);
        }
        self.set_own(cells, if self.pool.is_some() { 0 } else { total });
    }

    pub fn join_pool(&mut self, cells: &mut Cells, pool: Arc<AtomicU64>) {
        self.pool = Some(pool);
        self.set_own(cells, 0);
    }

    /// Gives back what is unspent, or pays what is overdrawn.
    pub fn leave_pool(&mut self, cells: &Cells) {
        if let Some(pool) = self.pool.take() {
            pool.update(Relaxed, Relaxed, |left| left.saturating_add(self.reserve).saturating_add_signed(cells.fuel()));
        }
    }

    /// Has the store's own fuel be at least `needed`, if the pool has so much.
    fn draw(&mut self, cells: &Cells, needed: u64) {
        let Some(pool) = &self.pool else { return };
        let lacking = needed.saturating_sub_signed(cells.fuel()).saturating_sub(self.reserve);
        if lacking > 0 {
            let wanted = lacking.saturating_add((self.drawn / AHEAD_DIVISOR).min(MOST_AHEAD));
            let got = pool.update(Relaxed, Relaxed, |left| left.saturating_sub(wanted)).min(wanted);
            self.reserve = self.reserve.saturating_add(got);
            self.drawn = self.drawn.saturating_add(got);
        }
    }

    /// What is not in the pool.
    fn own(&self, cells: &Cells) -> u64 {
        self.reserve.saturating_add_signed(cells.fuel())
    }

    fn set_own(&mut self, cells: &mut Cells, total: u64) {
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
        self.draw(cells, 0);
        self.set_own(cells, self.own(cells));
    }

    /// Makes the next interval's fuel active, and at least `needed` if there is so much. Returns whether to yield.
    pub fn refuel(&mut self, cells: &mut Cells, needed: u64) -> Result<bool, TrapCode> {
        self.draw(cells, needed);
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
        self.draw(cells, cost);
        let left = self.own(cells).checked_sub(cost);
        self.set_own(cells, left.unwrap_or(0));
        left.map(drop).ok_or(TrapCode::OutOfFuel)
    }
}
