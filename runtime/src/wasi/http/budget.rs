//! Counts what one guest holds of the host's. Whatever is counted keeps a [`Charge`], so it is given back however it ends.

use super::limits::DEFAULT_TOTAL_BYTES;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The error of a charge that does not fit.
#[derive(Debug, thiserror::Error)]
#[error("the guest's HTTP messages take more than {0} bytes")]
pub(super) struct Exhausted(usize);

/// Its clones count together.
#[derive(Clone, Debug)]
pub(super) struct Budget {
    used: Arc<AtomicUsize>,
    pub limit: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { used: Arc::default(), limit }
    }

    /// A charge on a new budget, for what the host has made and no guest holds yet.
    pub fn own_charge(amount: usize) -> Charge {
        let budget = Self { used: Arc::new(amount.into()), limit: amount.saturating_add(DEFAULT_TOTAL_BYTES) };
        Charge { budget, amount }
    }

    pub fn charge(&self, amount: usize) -> Result<Charge, Exhausted> {
        let mut charge = Charge { budget: self.clone(), amount: 0 };
        charge.resize(amount)?;
        Ok(charge)
    }
}

#[derive(Debug)]
pub(super) struct Charge {
    budget: Budget,
    amount: usize,
}

impl Charge {
    pub fn amount(&self) -> usize {
        self.amount
    }

    pub fn resize(&mut self, amount: usize) -> Result<(), Exhausted> {
        let Budget { used, limit } = &self.budget;
        let change = |used: usize| (used - self.amount).checked_add(amount).filter(|total| total <= limit);
        used.fetch_update(Relaxed, Relaxed, change).map_err(|_| Exhausted(*limit))?;
        self.amount = amount;
        Ok(())
    }

    pub fn release(&mut self) {
        self.budget.used.fetch_sub(std::mem::take(&mut self.amount), Relaxed);
    }

    /// Another of the same size.
    pub fn duplicate(&self) -> Result<Self, Exhausted> {
        self.budget.charge(self.amount)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.release();
    }
}
