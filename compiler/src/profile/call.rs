//! The profile of an indirect call's targets, or of what an import has been bound to.

use super::Count;
use crate::module::FuncIndex;
use serde::{Deserialize, Serialize};

pub const RECORDED_TARGETS: usize = 4;

/// A function of another instance, by the number that its engine has given it. That stands for its module and its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForeignTarget(pub u32);

impl ForeignTarget {
    /// Above every function's index.
    pub const FIRST: u32 = 1 << 31;
}

#[repr(C)]
#[derive(Debug, Default)]
pub struct CallCell {
    /// A function's index or its [`ForeignTarget`], and its count; an entry is free while its count is zero.
    targets: [[Count; 2]; RECORDED_TARGETS],
    unrecorded: Count,
}

impl CallCell {
    /// Notes a call to a function of the running instance, or to a foreign target.
    #[inline(always)]
    pub fn record(&self, func: u32) {
        for [target, count] in &self.targets {
            if count.get() == 0 {
                target.set(func);
            }
            if target.get() == func {
                count.increment();
                return;
            }
        }
        self.record_other();
    }

    /// Notes a call to the function at `index` in a context whose header has this `first_target`.
    #[inline(always)]
    pub fn record_foreign(&self, first_target: u32, index: u32) {
        if first_target == 0 { self.record_other() } else { self.record(first_target + index) }
    }

    /// Notes a call that cannot be inlined, such as one to the host.
    #[inline(always)]
    pub fn record_other(&self) {
        self.unrecorded.increment();
    }

    pub fn read(&self) -> CallProfile {
        let used = self.targets.iter().filter(|[_, count]| count.get() > 0);
        let mut used: Vec<_> = used.map(|[target, count]| (target.get(), count.get())).collect();
        used.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let mut profile = CallProfile { unrecorded: self.unrecorded.get(), ..CallProfile::default() };
        for (target, count) in used {
            if target < ForeignTarget::FIRST {
                profile.targets.push((FuncIndex::from_u32(target), count));
            } else {
                profile.foreign.push((ForeignTarget(target), count));
            }
        }
        profile
    }

    pub fn write(&self, profile: &CallProfile) {
        let mut recorded = profile.recorded();
        for [target, count] in &self.targets {
            let (func, calls) = recorded.next().unwrap_or_default();
            target.set(func);
            count.set(calls);
        }
        self.unrecorded.set(profile.unrecorded);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallProfile {
    /// Most frequent first.
    pub targets: Vec<(FuncIndex, u32)>,
    /// The same for the functions of other instances.
    pub foreign: Vec<(ForeignTarget, u32)>,
    /// Calls to any other target.
    pub unrecorded: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallShape {
    Uninitialized,
    Monomorphic,
    Polymorphic,
    Megamorphic,
}

impl CallProfile {
    fn recorded(&self) -> impl Iterator<Item = (u32, u32)> {
        let own = self.targets.iter().map(|&(func, count)| (func.as_u32(), count));
        own.chain(self.foreign.iter().map(|&(target, count)| (target.0, count)))
    }

    pub fn total(&self) -> u64 {
        self.recorded().map(|(_, count)| u64::from(count)).sum::<u64>() + u64::from(self.unrecorded)
    }

    pub fn shape(&self) -> CallShape {
        match (self.targets.len() + self.foreign.len(), self.unrecorded) {
            (0, 0) => CallShape::Uninitialized,
            (1, 0) => CallShape::Monomorphic,
            (_, 0) => CallShape::Polymorphic,
            _ => CallShape::Megamorphic,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_widens_and_counts_the_rest() {
        let cell = CallCell::default();
        let shapes = [7, 7, 0, 1, 2, 3, 0, 0].map(|func| {
            cell.record(func);
            cell.read().shape()
        });
        assert_eq!(shapes[1..3], [CallShape::Monomorphic, CallShape::Polymorphic]);
        assert_eq!(shapes[4..6], [CallShape::Polymorphic, CallShape::Megamorphic]);
        let profile = cell.read();
        assert_eq!((profile.targets[0], profile.unrecorded, profile.total()), ((FuncIndex::from_u32(0), 3), 1, 8));
    }
}
