//! Holds the samples of a run of any length in bounded memory.
//!
//! When it is full, every other sample of each thread goes, and only every other one is taken from then on. So all of a
//! long run counts alike. Adding a sample allocates nothing.

use std::time::Duration;

const MAX_SAMPLES: usize = 1 << 16;

/// 16 MiB, whose pages take memory only as they are filled.
const MAX_FRAMES: usize = 1 << 21;

#[derive(Clone, Copy)]
pub(crate) struct RawSample<'a> {
    pub time: Duration,
    pub thread: u32,
    /// Goes up by one with each sample of a thread.
    pub serial: u64,
    /// Innermost first.
    pub frames: &'a [usize],
}

#[derive(Clone, Copy)]
struct Header {
    time: Duration,
    thread: u32,
    serial: u64,
    depth: usize,
}

#[derive(Clone)]
pub(crate) struct Samples {
    headers: Vec<Header>,
    frames: Vec<usize>,
    /// How many samples each of those that are kept stands for.
    pub stride: u64,
}

impl Samples {
    pub(super) fn new() -> Self {
        Self::with_room(MAX_SAMPLES, MAX_FRAMES)
    }

    fn with_room(samples: usize, frames: usize) -> Self {
        Self { headers: Vec::with_capacity(samples), frames: Vec::with_capacity(frames), stride: 1 }
    }

    /// Safe to call in a signal handler. The stack must be far smaller than the buffer.
    pub(super) fn offer(&mut self, RawSample { time, thread, serial, frames }: RawSample<'_>) {
        while serial.is_multiple_of(self.stride) {
            if self.headers.len() < self.headers.capacity() && frames.len() <= self.frames.spare_capacity_mut().len() {
                self.headers.push(Header { time, thread, serial, depth: frames.len() });
                return self.frames.extend_from_slice(frames);
            }
            self.thin_out();
        }
    }

    fn thin_out(&mut self) {
        self.stride *= 2;
        let (mut read, mut written) = (0, 0);
        self.headers.retain(|header| {
            let is_kept = header.serial.is_multiple_of(self.stride);
            if is_kept {
                self.frames.copy_within(read..read + header.depth, written);
                written += header.depth;
            }
            read += header.depth;
            is_kept
        });
        self.frames.truncate(written);
    }

    /// Each thread's are in the order of their times.
    pub fn iter(&self) -> impl Iterator<Item = RawSample<'_>> {
        let mut rest = &self.frames[..];
        self.headers.iter().map(move |&Header { time, thread, serial, depth }| {
            let frames;
            (frames, rest) = rest.split_at(depth);
            RawSample { time, thread, serial, frames }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Duration, RawSample, Samples};

    #[test]
    fn a_full_buffer_thins_out_evenly_over_time_and_threads() {
        // One runs out of samples, and the other of frames.
        for mut buffer in [Samples::with_room(8, 100), Samples::with_room(100, 12)] {
            for serial in 0..19 {
                for thread in 0..2 {
                    let frames = &[serial as usize; 2][thread as usize..];
                    buffer.offer(RawSample { time: Duration::ZERO, thread, serial, frames });
                }
            }
            let kept: Vec<_> = buffer.iter().map(|sample| (sample.thread, sample.frames)).collect();
            assert_eq!(kept, [(0, &[0, 0][..]), (1, &[0]), (0, &[8, 8]), (1, &[8]), (0, &[16, 16]), (1, &[16])]);
            assert_eq!(buffer.stride, 8);
        }
    }
}
