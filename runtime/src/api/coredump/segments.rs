//! The data section of a core dump: the contents of the memories without their stretches of zeros, within the limits
//! that decoders put on a module.

use std::ops::Range;
use wasm_encoder::{ConstExpr, Encode, SectionId};

/// Zeros are left out in pieces of this size.
const PIECE_BYTES: usize = 4096;
/// The most that validators accept.
const MOST_SEGMENTS: usize = 100_000;
/// What a section or a module can hold, less room for the segments' headers and the other sections.
const MOST_BYTES: usize = u32::MAX as usize - (1 << 26);

pub(super) struct Contents<'a> {
    pub bytes: &'a [u8],
    pub is_64: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Segment {
    memory: usize,
    range: Range<usize>,
}

/// Writes straight to `module`, where wasm-encoder would hold the gigabytes twice.
pub(super) fn append_data_section(module: &mut Vec<u8>, memories: &[Contents<'_>]) {
    let segments = cut_to(join_closest(nonzero_runs(memories), MOST_SEGMENTS), MOST_BYTES);
    let headers: Vec<_> = segments.iter().map(|segment| header(segment, memories[segment.memory].is_64)).collect();
    let mut count = Vec::new();
    segments.len().encode(&mut count);
    let lengths = segments.iter().zip(&headers).map(|(segment, header)| header.len() + segment.range.len());
    let size = count.len() + lengths.sum::<usize>();

    module.push(SectionId::Data.into());
    size.encode(module);
    module.reserve(size);
    module.extend(count);
    for (segment, header) in segments.into_iter().zip(headers) {
        module.extend(header);
        module.extend_from_slice(&memories[segment.memory].bytes[segment.range]);
    }
}

fn header(Segment { memory, range }: &Segment, is_64: bool) -> Vec<u8> {
    const ACTIVE: u8 = 0;
    const ACTIVE_WITH_INDEX: u8 = 2;
    let mut header = vec![if *memory == 0 { ACTIVE } else { ACTIVE_WITH_INDEX }];
    if *memory != 0 {
        memory.encode(&mut header);
    }
    let offset =
        if is_64 { ConstExpr::i64_const(range.start as i64) } else { ConstExpr::i32_const(range.start as i32) };
    offset.encode(&mut header);
    range.len().encode(&mut header);
    header
}

fn nonzero_runs(memories: &[Contents<'_>]) -> Vec<Segment> {
    let mut runs = Vec::<Segment>::new();
    for (memory, contents) in memories.iter().enumerate() {
        let pieces = contents.bytes.chunks(PIECE_BYTES).zip((0..).step_by(PIECE_BYTES));
        for (piece, start) in pieces.filter(|&(piece, _)| piece != [0; PIECE_BYTES]) {
            match runs.last_mut() {
                Some(last) if last.memory == memory && last.range.end == start => last.range.end += piece.len(),
                _ => runs.push(Segment { memory, range: start..start + piece.len() }),
            }
        }
    }
    runs
}

/// Closes the smallest gaps, until no more than `most` segments are left.
fn join_closest(runs: Vec<Segment>, most: usize) -> Vec<Segment> {
    let mut followers: Vec<_> = (1..runs.len()).filter(|&index| runs[index - 1].memory == runs[index].memory).collect();
    followers.sort_by_key(|&index| runs[index].range.start - runs[index - 1].range.end);
    followers.truncate(runs.len().saturating_sub(most));
    followers.sort_unstable();
    let mut joined = Vec::<Segment>::new();
    for (index, run) in runs.into_iter().enumerate() {
        match joined.last_mut() {
            Some(last) if followers.binary_search(&index).is_ok() => last.range.end = run.range.end,
            _ => joined.push(run),
        }
    }
    joined
}

/// Keeps the first `room` bytes.
fn cut_to(mut segments: Vec<Segment>, mut room: usize) -> Vec<Segment> {
    segments.retain_mut(|Segment { range, .. }| {
        range.end = range.start + range.len().min(room);
        room -= range.len();
        range.start < range.end
    });
    segments
}

#[cfg(test)]
mod tests {
    use super::{Segment, cut_to, join_closest};

    fn segments(bounds: &[[usize; 3]]) -> Vec<Segment> {
        bounds.iter().map(|&[memory, start, end]| Segment { memory, range: start..end }).collect()
    }

    #[test]
    fn the_smallest_gaps_within_a_memory_are_closed_first() {
        let runs = segments(&[[0, 0, 1], [0, 9, 10], [0, 11, 12], [1, 12, 13], [1, 15, 16]]);
        assert_eq!(join_closest(runs.clone(), 5), runs);
        assert_eq!(join_closest(runs, 3), segments(&[[0, 0, 1], [0, 9, 12], [1, 12, 16]]));
    }

    #[test]
    fn what_does_not_fit_is_left_out() {
        assert_eq!(cut_to(segments(&[[0, 0, 4], [0, 8, 12], [1, 0, 4]]), 6), segments(&[[0, 0, 4], [0, 8, 10]]));
    }
}
