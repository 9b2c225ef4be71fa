//! `poll_oneoff`: waiting for the first of several clocks and descriptors.

use super::memory::{GuestMemory, offset};
use super::{Call, Process, Snapshot, clock};
use crate::wasi::abi::{self, ClockFlags, Rights};
use crate::wasi::clocks::Clock;
use crate::wasi::failure::Outcome;
use crate::wasi::readiness::{Direction, PollSet, Readiness};
use crate::wasi::sys::Errno;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

const EVENT_SIZE: u32 = 32;
/// Bounds what a guest can make the host allocate.
const MOST_SUBSCRIPTIONS: u32 = 1 << 16;

const CLOCK: u8 = 0;
const READ: u8 = 1;
const WRITE: u8 = 2;

struct Subscription {
    userdata: u64,
    kind: u8,
    condition: Condition,
}

enum Condition {
    /// This much time has passed since the subscriptions were decoded.
    Elapsed(Duration),
    /// The member of the poll set at this index is ready.
    Ready(usize),
}

impl Call<'_> {
    pub(super) async fn poll_oneoff(&mut self, subscriptions: u32, events: u32, count: u32, result: u32) -> Outcome {
        if count == 0 {
            return Err(Errno::INVAL.into());
        }
        let size = self.snapshot.subscription_size();
        self.memory.check_array(subscriptions, count, size, 8)?;
        self.memory.check_array(events, count, EVENT_SIZE, 8)?;
        if count > MOST_SUBSCRIPTIONS {
            return Err(Errno::NOMEM.into());
        }
        let mut decoder = Decoder { wasi: self.wasi, set: PollSet::default(), known: FxHashMap::default() };
        let subscriptions = (0..count as usize)
            .map(|index| decoder.decode(self.snapshot.subscription(&self.memory, offset(subscriptions, index, size))?))
            .collect::<Outcome<Vec<_>>>()?;

        let began = Instant::now();
        let timeouts = subscriptions.iter().filter_map(|subscription| match subscription.condition {
            Condition::Elapsed(duration) => Some(duration),
            Condition::Ready(_) => None,
        });
        let limit = timeouts.min().unwrap_or(Duration::MAX);
        let ready = decoder.set.wait(limit, &self.waiter).await?;

        let elapsed = began.elapsed();
        let mut occurred = 0;
        for Subscription { userdata, kind, condition } in subscriptions {
            let readiness = match condition {
                Condition::Elapsed(duration) => (elapsed >= duration).then(Readiness::default),
                Condition::Ready(index) => ready[index],
            };
            if let Some(Readiness { bytes, hung_up }) = readiness {
                let event = [userdata, u64::from(kind) << 16, bytes, hung_up.into()];
                self.memory.write_words(offset(events, occurred, EVENT_SIZE), event)?;
                occurred += 1;
            }
        }
        self.memory.write_size(result, occurred)
    }
}

impl Snapshot {
    fn subscription_size(self) -> u32 {
        match self {
            Self::Unstable => 56,
            Self::Preview1 => 48,
        }
    }

    /// Reads a subscription, and gives it in the layout of preview 1.
    fn subscription(self, memory: &GuestMemory<'_>, address: u32) -> Outcome<[u64; 6]> {
        if self == Self::Preview1 {
            return memory.read_words(address);
        }
        // That of a clock has an identifier before the clock's number, which nothing reads.
        let [userdata, kind, fd, clock, timeout, precision, flags] = memory.read_words(address)?;
        Ok([userdata, kind, if kind as u8 == CLOCK { clock } else { fd }, timeout, precision, flags])
    }
}

struct Decoder<'a> {
    wasi: &'a Process,
    set: PollSet,
    /// What is in the set already, so that repeating a subscription costs no system call.
    known: FxHashMap<(u32, Direction), usize>,
}

impl Decoder<'_> {
    fn decode(&mut self, words: [u64; 6]) -> Outcome<Subscription> {
        let [userdata, kind, clock_or_fd, timeout, _precision, flags] = words;
        let kind = kind as u8;
        let condition = match kind {
            CLOCK => self.timer(clock::decode(clock_or_fd as u32)?, timeout, abi::flags(flags as u16)?)?,
            READ => self.descriptor(clock_or_fd as u32, Direction::Read)?,
            WRITE => self.descriptor(clock_or_fd as u32, Direction::Write)?,
            _ => return Err(Errno::INVAL.into()),
        };
        Ok(Subscription { userdata, kind, condition })
    }

    fn timer(&self, clock: Clock, timeout: u64, flags: ClockFlags) -> Outcome<Condition> {
        // A guest that waits uses no processor time.
        if !matches!(clock, Clock::Wall | Clock::Monotonic) {
            return Err(Errno::INVAL.into());
        }
        // A clock of the host's may stand still or step at each reading, so it is read once, and the rest is real time.
        let passed = if flags.contains(ClockFlags::ABSOLUTE) { self.wasi.granted.clocks.now(clock) } else { 0 };
        Ok(Condition::Elapsed(Duration::from_nanos(timeout.saturating_sub(passed))))
    }

    fn descriptor(&mut self, fd: u32, direction: Direction) -> Outcome<Condition> {
        Ok(Condition::Ready(match self.known.entry((fd, direction)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let resource = self.wasi.descriptors.resource(fd, direction.right() | Rights::POLL_FD_READWRITE)?;
                *new.insert(self.set.add(resource, direction)?)
            }
        }))
    }
}
