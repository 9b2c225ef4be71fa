//! Stores that run one program on several threads, and so have their limits in common.
//!
//! Each member enters what it holds in a ledger. It claims growth there before it grows, so that two threads cannot
//! both take the last of the room. No lock is held meanwhile, since a limiter may do anything.

use super::entities::Entities;
use super::footprint::Footprint;
use super::interrupt::Signal;
use super::{MemoryType, Store, lock};
use anyhow::{Result, ensure};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::task::Wake;

#[derive(Debug)]
pub(crate) struct Group {
    /// That of the first store, which the others follow.
    pub signal: Arc<Signal>,
    is_limited: bool,
    fuel: Arc<AtomicU64>,
    ledger: Mutex<Holdings>,
}

/// In bytes. Shared memories are not among them, since all members see the same ones.
#[derive(Clone, Copy, Debug, Default)]
struct Holdings {
    unshared: usize,
    heap: usize,
}

pub(super) struct Membership {
    group: Arc<Group>,
    signal: Arc<Signal>,
    entered: Holdings,
}

impl Membership {
    /// Changes this store's entry, if `fits` accepts what the whole group would then hold.
    fn enter(&mut self, own: Holdings, fits: impl FnOnce(Holdings) -> bool) -> bool {
        let mut ledger = lock(&self.group.ledger);
        let all = Holdings {
            unshared: (ledger.unshared - self.entered.unshared).saturating_add(own.unshared),
            heap: (ledger.heap - self.entered.heap).saturating_add(own.heap),
        };
        let is_accepted = fits(all);
        if is_accepted {
            *ledger = all;
            self.entered = own;
        }
        is_accepted
    }

    fn key(&self) -> usize {
        Arc::as_ptr(&self.signal).addr()
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.enter(Holdings::default(), |_| true);
        self.group.signal.set_waker(self.key(), None);
    }
}

/// How a member follows the first store's end.
impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }
}

/// A store's limits and holdings, for a claim that is made while its limiter is borrowed.
#[derive(Clone, Copy)]
pub(super) struct Claimant {
    total_limit: Option<usize>,
    heap_limit: Option<usize>,
    unshared: usize,
}

impl Claimant {
    pub fn of(footprint: &mut Footprint) -> Self {
        let unshared = footprint.taken.unshared_bytes;
        Self { total_limit: footprint.total_limit(), heap_limit: footprint.gc_heap_limit(), unshared }
    }

    /// Whether the group has room for `more` bytes of this store's memories or tables, and for its heap at this size.
    pub fn claim(self, membership: &mut Option<Membership>, entities: &Entities, more: usize, heap: usize) -> bool {
        let Some(membership) = membership.as_mut().filter(|_| self.total_limit.or(self.heap_limit).is_some()) else {
            return true;
        };
        let total_limit = self.total_limit.unwrap_or(usize::MAX);
        membership.enter(Holdings { unshared: self.unshared.saturating_add(more), heap }, |all| {
            let shared = entities.shared_memories().iter().map(|memory| memory.len());
            let beside_heap = shared.fold(all.unshared, usize::saturating_add);
            // No growth can come near this, and the ledger's sums must stay exact.
            let is_sane = all.unshared.max(all.heap) <= usize::MAX / 2;
            is_sane
                && match self.heap_limit {
                    Some(heap_limit) => all.heap <= heap_limit && beside_heap <= total_limit,
                    None => beside_heap.saturating_add(all.heap) <= total_limit,
                }
        })
    }
}

impl Store {
    pub(crate) fn is_in_group(&self) -> bool {
        self.membership.is_some()
    }

    pub(crate) fn found_group(&mut self) -> Result<Arc<Group>> {
        let group = Arc::new(Group {
            signal: self.deadlines.signal.clone(),
            is_limited: self.footprint.find_limiter.is_some(),
            fuel: Arc::new(self.fuel().into()),
            ledger: Mutex::default(),
        });
        self.become_member(&group)?;
        Ok(group)
    }

    pub(crate) fn join_group(&mut self, group: &Arc<Group>) -> Result<()> {
        ensure!(
            self.footprint.find_limiter.is_some() || !group.is_limited,
            "the first store of the group has a limiter, so each of the others needs one too"
        );
        let key = self.become_member(group)?;
        if self.deadlines.is_interruptible && self.deadlines.armed_signal().is_none() {
            self.deadlines.set_epoch(self.engine.epochs(), u64::MAX);
        }
        group.signal.set_waker(key, Some(self.deadlines.signal.clone().into()));
        if group.signal.is_raised() {
            self.deadlines.signal.raise();
        }
        Ok(())
    }

    fn become_member(&mut self, group: &Arc<Group>) -> Result<usize> {
        ensure!(!self.is_in_group(), "the store is in a group already");
        let signal = self.deadlines.signal.clone();
        let key =
            self.membership.insert(Membership { group: group.clone(), signal, entered: Holdings::default() }).key();
        self.fuel.join_pool(&mut self.cells, group.fuel.clone());
        self.settle_claims();
        Ok(key)
    }

    /// Claims `bytes` more of memories or tables from the store's group, if it is in one.
    pub(super) fn claim(&mut self, bytes: usize) -> bool {
        let heap = self.heap_capacity();
        !self.is_in_group()
            || Claimant::of(&mut self.footprint).claim(&mut self.membership, &self.entities, bytes, heap)
    }

    /// Replaces a claim by what has come of it.
    pub(super) fn settle_claims(&mut self) {
        let own = Holdings { unshared: self.footprint.taken.unshared_bytes, heap: self.heap_capacity() };
        if let Some(membership) = &mut self.membership {
            membership.enter(own, |_| true);
        }
    }

    /// Asks the limits for a shared memory that the store is going to import.
    pub(crate) fn admit_shared_memory(&mut self, ty: MemoryType) -> Result<()> {
        let admitted = self.admit_memory(ty);
        self.settle_claims();
        admitted
    }
}
