//! Sets of points in the schedule, and weights along it.

use smallvec::SmallVec;
use std::ops::Range;

/// A place in the schedule: a block's parameters, one of its nodes, or its terminator.
pub(super) type Point = u32;

/// Ascending, and neither overlapping nor adjacent. A value's range starts at its definition and ends before its last
/// use, so a result can take the place of an operand.
#[derive(Clone, Default)]
pub(super) struct Ranges(pub SmallVec<[(Point, Point); 2]>);

impl Ranges {
    /// The end of the range that `point` is in or at the end of.
    pub fn end_from(&self, point: Point) -> Point {
        self.0.get(self.0.partition_point(|&(_, end)| end < point)).map_or(point, |&(_, end)| end)
    }

    pub fn meets(&self, range: Range<Point>) -> bool {
        self.0.get(self.0.partition_point(|&(_, end)| end <= range.start)).is_some_and(|&(start, _)| start < range.end)
    }

    /// The parts that lie in `range`.
    pub fn within(&self, range: Range<Point>) -> impl Iterator<Item = Range<Point>> {
        let from_first = self.0[self.0.partition_point(|&(_, end)| end <= range.start)..].iter();
        from_first.take_while(move |it| it.0 < range.end).map(move |it| it.0.max(range.start)..it.1.min(range.end))
    }

    pub fn contains(&self, point: Point) -> bool {
        self.meets(point..point + 1)
    }

    /// Quickest if `other` is the shorter list.
    pub fn overlaps(&self, other: &Self) -> bool {
        other.0.iter().any(|&(start, end)| self.meets(start..end))
    }

    /// The two must not overlap.
    pub fn add(&mut self, other: &Self) {
        for &(start, mut end) in &other.0 {
            let at = self.0.partition_point(|&(_, earlier)| earlier <= start);
            if self.0.get(at).is_some_and(|&(next, _)| next == end) {
                end = self.0.remove(at).1;
            }
            match at.checked_sub(1).map(|before| &mut self.0[before]) {
                Some(before) if before.1 == start => before.1 = end,
                _ => self.0.insert(at, (start, end)),
            }
        }
    }

    pub fn hull(&self) -> Range<Point> {
        self.0.first().map_or(0, |first| first.0)..self.0.last().map_or(0, |last| last.1)
    }
}

/// Events by ascending point, each with the sum of the frequencies up to and including its own.
#[derive(Clone, Copy)]
pub(super) struct Events<'a>(pub &'a [(Point, f64)]);

impl Events<'_> {
    fn before(self, point: Point) -> f64 {
        self.0[..self.0.partition_point(|&(at, _)| at < point)].last().map_or(0.0, |&(_, sum)| sum)
    }

    pub fn within(self, range: Range<Point>) -> f64 {
        self.before(range.end) - self.before(range.start)
    }

    pub fn total(self) -> f64 {
        self.0.last().map_or(0.0, |&(_, sum)| sum)
    }

    pub fn first_from(self, point: Point) -> Option<Point> {
        self.0.get(self.0.partition_point(|&(at, _)| at < point)).map(|&(at, _)| at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adjacent_ranges_fuse_and_do_not_overlap() {
        let (mut all, gaps) = (Ranges([(0, 2), (4, 6), (9, 10)][..].into()), Ranges([(2, 4), (7, 8)][..].into()));
        assert!(!all.overlaps(&gaps));
        all.add(&gaps);
        assert_eq!(all.0[..], [(0, 6), (7, 8), (9, 10)]);
        assert!(all.overlaps(&gaps) && all.contains(5) && !all.contains(6));
        assert_eq!((all.end_from(3), all.end_from(6), all.hull()), (6, 6, 0..10));
        assert_eq!(all.within(4..9).collect::<Vec<_>>(), [4..6, 7..8]);
    }
}
