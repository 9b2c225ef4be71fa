//! Notes one call stack of any depth, in bounded space and at a bounded share of the thread's time.
//!
//! The inner frames are noted as they are. Of the outer ones, each is noted once, and [`FOLDED`] stands for its repeats.
//! So a deep recursion loses its depth but none of its functions. Walking its outer frames can take milliseconds, so
//! while the stack stays that deep, several samples share one such walk.

use crate::sys::system::ThreadClock;
use std::ops::ControlFlow;
use std::time::Duration;

/// Stands for frames that were left out. No other frame is zero.
pub(crate) const FOLDED: usize = 0;

const MAX_INNER_FRAMES: usize = 512;
const MAX_OUTER_FRAMES: usize = 4096;

/// Frames that are slow to walk end the inner part early. The clock is read once for so many.
const MAX_INNER_TIME: Duration = Duration::from_micros(300);
const FRAMES_PER_READING: usize = 64;

/// The thread runs this many times as long as a walk of the outer frames took, before it makes another.
const RUN_PER_WALK: u32 = 20;

/// Nothing here allocates once it has been made.
pub(crate) struct StackNotes {
    frames: Vec<usize>,
    outer: Vec<usize>,
    /// A hash set of `outer`, at most half full.
    seen: Box<[usize]>,
    part: Part,
    clock: ThreadClock,
    began: Duration,
    /// The reading of the clock until which `outer` may be used again.
    outer_expiry: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Inner,
    Outer,
    /// The outer frames are taken to be as they were.
    Reused,
}

impl StackNotes {
    /// The clock is that of the thread.
    pub(super) fn new(clock: ThreadClock) -> Self {
        Self {
            frames: Vec::with_capacity(MAX_INNER_FRAMES + MAX_OUTER_FRAMES),
            outer: Vec::with_capacity(MAX_OUTER_FRAMES),
            seen: vec![FOLDED; 2 * MAX_OUTER_FRAMES].into(),
            part: Part::Inner,
            clock,
            began: Duration::ZERO,
            outer_expiry: Duration::ZERO,
        }
    }

    /// Gives the frames that `walk` pushes.
    pub(super) fn record(&mut self, walk: impl FnOnce(&mut Self)) -> &[usize] {
        self.frames.clear();
        self.part = Part::Inner;
        self.began = self.clock.read();
        walk(self);
        match self.part {
            Part::Inner => {
                self.outer.clear();
                self.outer_expiry = Duration::ZERO;
            }
            Part::Outer => {
                let now = self.clock.read();
                self.outer_expiry = now + now.saturating_sub(self.began) * RUN_PER_WALK;
            }
            Part::Reused => {}
        }
        self.frames.extend_from_slice(&self.outer);
        &self.frames
    }

    /// Adds the caller of the frames so far, and says whether more are wanted.
    pub fn push(&mut self, frame: usize) -> ControlFlow<()> {
        if self.part == Part::Inner {
            let depth = self.frames.len();
            let is_late = || self.clock.read().saturating_sub(self.began) > MAX_INNER_TIME;
            if depth == 0 || depth < MAX_INNER_FRAMES && !(depth.is_multiple_of(FRAMES_PER_READING) && is_late()) {
                self.frames.push(frame);
                return ControlFlow::Continue(());
            }
            self.part = if self.began < self.outer_expiry { Part::Reused } else { Part::Outer };
            if self.part == Part::Outer {
                self.outer.clear();
                self.seen.fill(FOLDED);
            }
        }
        if self.part == Part::Reused {
            return ControlFlow::Break(());
        }
        self.push_outer(frame);
        ControlFlow::Continue(())
    }

    fn push_outer(&mut self, frame: usize) {
        if self.outer.len() == MAX_OUTER_FRAMES {
            // The outermost frames say more than those in the middle.
            self.outer.drain(1..MAX_OUTER_FRAMES / 2);
            self.outer[0] = FOLDED;
            self.seen.fill(FOLDED);
            self.outer.iter().for_each(|&kept| _ = insert(&mut self.seen, kept));
        }
        if insert(&mut self.seen, frame) {
            self.outer.push(frame);
        } else if self.outer.last() != Some(&FOLDED) {
            self.outer.push(FOLDED);
        }
    }
}

/// Says whether the frame is new to the set, whose size is a power of two.
fn insert(set: &mut [usize], frame: usize) -> bool {
    const GOLDEN_RATIO: usize = 0x9e37_79b9_7f4a_7c15;
    let mut index = frame.wrapping_mul(GOLDEN_RATIO) >> (usize::BITS - set.len().ilog2());
    while set[index] != FOLDED && set[index] != frame {
        index = (index + 1) & (set.len() - 1);
    }
    std::mem::replace(&mut set[index], frame) != frame
}

#[cfg(test)]
mod tests {
    use super::{FOLDED, MAX_INNER_FRAMES, MAX_OUTER_FRAMES, StackNotes, ThreadClock};

    fn record(mut frames: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut notes = StackNotes::new(ThreadClock::current());
        notes.record(|notes| _ = frames.try_for_each(|frame| notes.push(frame))).to_vec()
    }

    #[test]
    fn a_recursion_keeps_each_of_its_functions_and_those_around_it() {
        let recursion = |frames: [usize; 2]| frames.into_iter().cycle().take(10_000);
        let frames = record(recursion([1, 2]).chain([3]).chain(recursion([4, 5])).chain([6, 7]));
        assert!(frames.starts_with(&[1, 2, 1, 2]) && frames.ends_with(&[1, 2, FOLDED, 3, 4, 5, FOLDED, 6, 7]));
    }

    #[test]
    fn too_many_different_frames_lose_their_middle() {
        let frames = record(1..=20_000);
        assert!(frames.len() <= MAX_INNER_FRAMES + MAX_OUTER_FRAMES);
        assert!(frames.starts_with(&[1, 2]) && frames.contains(&FOLDED) && frames.ends_with(&[19_999, 20_000]));
    }
}
