//! Frees replaced machine code once nothing can reach it.
//!
//! When code is replaced, its module's own calls are redirected at once. But an instance may still have its address in
//! a function record, or a frame in it, and only the thread that has the instance's store can look. So a module lists
//! the code that it retires in a chain of reference-counted links, and each instance holds the link that it has read up
//! to:
//!
//! ```text
//! instance A           instance B    module
//!     v                    v           v
//!   link --[old f]-->    link --[old g]--> link
//! ```
//!
//! An instance keeps everything after its link alive. It catches up when its store is in Rust: it forgets the retired
//! addresses, and keeps only the code that frames are in. The last to let go of some code frees it. Nothing waits, and
//! running code pays nothing.

use super::lock;
use std::cell::RefCell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, OnceLock};
use wager_compiler::module::FuncIndex;

/// How much code all modules have retired. While that stays the same, a call need not look at any chain.
static RETIRED: AtomicU64 = AtomicU64::new(0);

/// Machine code that no new call from its own module leads to.
#[derive(Clone)]
pub(crate) struct RetiredCode {
    pub func: FuncIndex,
    pub start: usize,
    /// Keeps the code in memory.
    pub _owner: Arc<dyn Send + Sync>,
}

#[derive(Default)]
struct Link {
    /// How much code was retired before it.
    position: u64,
    next: OnceLock<(RetiredCode, Arc<Link>)>,
}

impl Drop for Link {
    /// A chain can be too long to drop by recursion.
    fn drop(&mut self) {
        let mut next = self.next.take();
        while let Some(mut link) = next.and_then(|(_, link)| Arc::into_inner(link)) {
            next = link.next.take();
        }
    }
}

/// The end of a module's chain.
#[derive(Default)]
pub(crate) struct Retirements(Mutex<Arc<Link>>);

impl Retirements {
    pub fn add(&self, code: RetiredCode) {
        let mut last = lock(&self.0);
        let link = Arc::new(Link { position: last.position + 1, next: OnceLock::new() });
        last.next.get_or_init(|| (code, link.clone()));
        *last = link;
        RETIRED.fetch_add(1, Release);
    }

    /// Keeps all code that is retired from now on.
    pub(super) fn hold(&self) -> CodeHold {
        CodeHold { link: lock(&self.0).clone().into(), running: RefCell::default() }
    }
}

/// How much had been retired when a store's instances last let go of all their replaced code.
#[derive(Default)]
pub(crate) struct RetirementMark(u64);

impl RetirementMark {
    /// A stale answer only keeps code a little longer, so it needs no order. The links have their own.
    #[inline]
    pub fn is_behind(&self) -> bool {
        self.0 != RETIRED.load(Relaxed)
    }

    pub fn advance(&mut self) {
        self.0 = RETIRED.load(Acquire);
    }
}

/// The retired code that an instance may still reach.
pub(super) struct CodeHold {
    link: RefCell<Arc<Link>>,
    /// What frames were in when the instance last caught up.
    running: RefCell<Vec<RetiredCode>>,
}

impl CodeHold {
    /// Two holds at one position have read the same retirements.
    pub fn position(&self) -> u64 {
        self.link.borrow().position
    }

    /// Whether code has been retired since the last [`Self::catch_up`].
    #[inline]
    pub fn is_behind(&self) -> bool {
        self.link.borrow().next.get().is_some()
    }

    pub fn keeps_any(&self) -> bool {
        self.is_behind() || !self.running.borrow().is_empty()
    }

    /// Shows `forget` the code that was retired since the last time, and lets go of all that `has_frame` denies.
    pub fn catch_up(&self, mut forget: impl FnMut(&RetiredCode), has_frame: impl Fn(usize) -> bool) {
        let mut link = self.link.borrow_mut();
        let mut running = self.running.borrow_mut();
        while let Some((code, next)) = link.next.get().cloned() {
            forget(&code);
            running.push(code);
            *link = next;
        }
        running.retain(|code| has_frame(code.start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn retire(retirements: &Retirements, start: usize) -> std::sync::Weak<()> {
        let owner = Arc::new(());
        retirements.add(RetiredCode { func: FuncIndex::from_u32(0), start, _owner: owner.clone() });
        Arc::downgrade(&owner)
    }

    #[test]
    fn code_lives_until_each_earlier_hold_has_no_frame_in_it() {
        let retirements = Retirements::default();
        let first = retirements.hold();
        let second = retirements.hold();
        let code = retire(&retirements, 16);
        let later = retirements.hold();
        assert!(first.is_behind() && !later.keeps_any());

        let mut forgotten = Vec::new();
        first.catch_up(|code| forgotten.push(code.start), |start| start == 16);
        drop(second);
        assert_eq!((forgotten, code.strong_count()), (vec![16], 1));
        assert!(!first.is_behind() && first.keeps_any());

        first.catch_up(|_| panic!("nothing new was retired"), |_| false);
        assert_eq!(code.strong_count(), 0);
    }

    #[test]
    fn a_long_chain_is_dropped_without_recursion() {
        let retirements = Retirements::default();
        let hold = retirements.hold();
        let last = (0..500_000).map(|start| retire(&retirements, start)).last().unwrap();
        assert_eq!(last.strong_count(), 1);
        drop(hold);
        assert_eq!(last.strong_count(), 0);
    }
}
