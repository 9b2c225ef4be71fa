//! Faults in the small steps by which a mapping grows, while there is evidence that they get used.
//!
//! An allocator that asks for little is usually about to write it all, and one call beats a fault on each page. But a
//! page that was faulted in this way looks used. So now and then a step is left alone, as a sample, and what became of
//! it decides about the next ones.

use super::{Mapping, Usage};
use std::ops::Range;

/// Only the latest bytes of a sample are looked at.
const MAX_SAMPLE_BYTES: usize = 2 << 20;
/// Each byte that was used in a sample earns this many, up to [`MAX_CREDIT_BYTES`].
const CREDIT_FACTOR: usize = 16;
const MAX_CREDIT_BYTES: usize = 4 << 20;

#[derive(Debug, Default)]
pub(crate) struct Prefault {
    /// The bytes that may be faulted in before the next sample.
    credit: usize,
    /// The offset from which nothing was faulted in.
    sample_start: Option<usize>,
}

impl Prefault {
    pub const MAX_STEP_BYTES: usize = 256 << 10;

    /// `step` has just been committed, and follows the last one.
    pub fn grown(&mut self, mapping: &Mapping, step: Range<usize>) {
        let is_small = step.len() <= Self::MAX_STEP_BYTES;
        if let Some(start) = self.sample_start.filter(|_| is_small && self.credit < step.len()) {
            let sample = start.max(step.start.saturating_sub(MAX_SAMPLE_BYTES))..step.start;
            let used = mapping.resident_bytes(sample.clone());
            if 2 * used > sample.len() {
                self.credit = (CREDIT_FACTOR * used).min(MAX_CREDIT_BYTES);
            }
        }
        if is_small && self.credit >= step.len() {
            self.credit -= step.len();
            self.sample_start = None;
            mapping.expect(step, Usage::WrittenNow);
        } else {
            self.sample_start.get_or_insert(step.start);
        }
    }
}
