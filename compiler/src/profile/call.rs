//! The profile of an indirect call's targets.

use super::Count;
use crate::module::FuncIndex;
use serde::{Deserialize, Serialize};

pub const RECORDED_TARGETS: usize = 4;

#[repr(C)]
#[derive(Debug, Default)]
pub struct CallCell {
    /// A function's index and its count; an entry is free while its count is zero.
    targets: [[Count; 2]; RECORDED_TARGETS],
    unrecorded: Count,
}

impl CallCell {
    /// Notes a call to a function of the running instance.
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

    /// Notes a call that cannot be inlined: to the host or to another instance.
    #[inline(always)]
    pub fn record_other(&self) {
        self.unrecorded.increment();
    }

    pub fn read(&self) -> CallProfile {
        let used = self.targets.iter().filter(|[_, count]| count.get() > 0);
        let mut targets: Vec<_> =
            used.map(|[target, count]| (FuncIndex::from_u32(target.get()), count.get())).collect();
        targets.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        CallProfile { targets, unrecorded: self.unrecorded.get() }
    }

    pub fn write(&self, profile: &CallProfile) {
        for (index, [target, count]) in self.targets.iter().enumerate() {
            let (func, calls) = profile.targets.get(index).map_or((0, 0), |&(func, calls)| (func.as_u32(), calls));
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
    pub fn total(&self) -> u64 {
        self.targets.iter().map(|&(_, count)| u64::from(count)).sum::<u64>() + u64::from(self.unrecorded)
    }

    pub fn shape(&self) -> CallShape {
        match (self.targets.len(), self.unrecorded) {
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
