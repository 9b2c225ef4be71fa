//! A set of free addresses, in which neighbours merge.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

#[derive(Default)]
pub(super) struct FreeRanges {
    /// The end of each range, by its start.
    ends: BTreeMap<usize, usize>,
    /// The length and start of each range.
    by_length: BTreeSet<(usize, usize)>,
}

impl FreeRanges {
    pub fn new(range: Range<usize>) -> Self {
        let mut this = Self::default();
        this.insert(range);
        this
    }

    /// Takes the start of the shortest range that is long enough.
    pub fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        let &(length, start) = self.by_length.range((bytes, 0)..).next()?;
        self.remove(start..start + length);
        self.insert(start + bytes..start + length);
        Some(start..start + bytes)
    }

    /// Gives the free range that this one has become part of.
    pub fn give_back(&mut self, mut range: Range<usize>) -> Range<usize> {
        if let Some((&start, &end)) = self.ends.range(..range.start).next_back()
            && end == range.start
        {
            self.remove(start..end);
            range.start = start;
        }
        if let Some(&end) = self.ends.get(&range.end) {
            self.remove(range.end..end);
            range.end = end;
        }
        self.insert(range.clone());
        range
    }

    /// The parts of `whole` that are not free. It must contain all that is.
    pub fn taken(&self, whole: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let starts = [whole.start].into_iter().chain(self.ends.values().copied());
        let ends = self.ends.keys().copied().chain([whole.end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|range| !range.is_empty())
    }

    fn insert(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.ends.insert(range.start, range.end);
            self.by_length.insert((range.len(), range.start));
        }
    }

    /// `range` is a whole free range, as [`Self::give_back`] gives it.
    pub fn remove(&mut self, range: Range<usize>) {
        self.ends.remove(&range.start);
        self.by_length.remove(&(range.len(), range.start));
    }
}

#[cfg(test)]
mod tests {
    use super::FreeRanges;

    #[test]
    fn the_best_fit_is_taken_and_neighbours_merge() {
        let mut free = FreeRanges::new(0..100);
        let taken = [30, 10, 20, 40].map(|bytes| free.take(bytes).unwrap());
        assert_eq!(taken, [0..30, 30..40, 40..60, 60..100]);
        assert_eq!(free.give_back(0..30), 0..30);
        assert_eq!(free.give_back(40..60), 40..60);
        assert_eq!(free.taken(0..100).collect::<Vec<_>>(), [30..40, 60..100]);
        assert_eq!(free.take(31), None);
        assert_eq!(free.take(15), Some(40..55));
        assert_eq!(free.give_back(30..40), 0..40);
        assert_eq!(free.give_back(40..55), 0..60);
        assert_eq!(free.take(60), Some(0..60));
    }
}
