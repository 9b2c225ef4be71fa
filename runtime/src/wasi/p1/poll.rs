//! `poll_oneoff`: waiting for the first of several clocks and descriptors.

use super::{Call, WasiP1Ctx, clock};
use crate::wasi::abi::{self, ClockFlags, FileType, Rights};
use crate::wasi::descriptor::Resource;
use crate::wasi::failure::Outcome;
use crate::wasi::memory::offset;
use crate::wasi::stdio::{Input, Output};
use rustix::event::{PollFd, PollFlags};
use rustix::fd::{AsFd, BorrowedFd};
use rustix::io::Errno;
use rustix::time::ClockId;
use std::time::{Duration, Instant};

const SUBSCRIPTION_SIZE: u32 = 48;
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
    /// This much time has passed since the subscription was decoded.
    Elapsed(Duration),
    /// The host's descriptor at this index of the poll set is ready.
    Polled(usize),
    Met(Readiness),
}

#[derive(Clone, Copy, Default)]
struct Readiness {
    bytes: u64,
    hung_up: bool,
}

impl Readiness {
    /// Hosts do not tell how much a descriptor will take.
    const WRITABLE: Self = Self { bytes: 1, hung_up: false };

    /// For a source whose whole rest is known.
    fn remaining(bytes: u64) -> Self {
        Self { bytes, hung_up: bytes == 0 }
    }
}

impl Call<'_> {
    pub(super) fn poll_oneoff(&mut self, subscriptions: u32, events: u32, count: u32, result: u32) -> Outcome {
        if count == 0 {
            return Err(Errno::INVAL.into());
        }
        self.memory.check_array(subscriptions, count, SUBSCRIPTION_SIZE, 8)?;
        self.memory.check_array(events, count, EVENT_SIZE, 8)?;
        if count > MOST_SUBSCRIPTIONS {
            return Err(Errno::NOMEM.into());
        }
        let (mut fds, waited) = (Vec::new(), self.waiter.waited());
        let subscriptions = (0..count as usize)
            .map(|index| {
                let words = self.memory.read_words(offset(subscriptions, index, SUBSCRIPTION_SIZE))?;
                Subscription::decode(words, self.wasi, waited, &mut fds)
            })
            .collect::<Outcome<Vec<_>>>()?;

        let began = Instant::now();
        let patience = subscriptions.iter().map(Subscription::patience).min().unwrap_or_default();
        while self.waiter.poll(&mut fds, patience.saturating_sub(began.elapsed()))? == 0 && began.elapsed() < patience {
        }

        let elapsed = began.elapsed();
        let mut occurred = 0;
        for subscription in &subscriptions {
            if let Some(Readiness { bytes, hung_up }) = subscription.readiness(elapsed, &fds) {
                let event = [subscription.userdata, u64::from(subscription.kind) << 16, bytes, hung_up.into()];
                self.memory.write_words(offset(events, occurred, EVENT_SIZE), event)?;
                occurred += 1;
            }
        }
        self.memory.write_size(result, occurred)
    }
}

impl Subscription {
    fn decode<'a>(words: [u64; 6], wasi: &'a WasiP1Ctx, waited: Duration, fds: &mut Vec<PollFd<'a>>) -> Outcome<Self> {
        let [userdata, kind, clock_or_fd, timeout, _precision, flags] = words;
        let kind = kind as u8;
        let resource = |needs| wasi.descriptors.resource(clock_or_fd as u32, needs | Rights::POLL_FD_READWRITE);
        let condition = match kind {
            CLOCK => timer(wasi, clock::decode(clock_or_fd as u32)?, timeout, abi::flags(flags as u16)?, waited)?,
            READ => readable(resource(Rights::FD_READ)?, fds)?,
            WRITE => writable(resource(Rights::FD_WRITE)?, fds)?,
            _ => return Err(Errno::INVAL.into()),
        };
        Ok(Self { userdata, kind, condition })
    }

    /// The longest that the call may wait, as far as this subscription goes.
    fn patience(&self) -> Duration {
        match self.condition {
            Condition::Elapsed(duration) => duration,
            Condition::Polled(_) => Duration::MAX,
            Condition::Met(_) => Duration::ZERO,
        }
    }

    fn readiness(&self, elapsed: Duration, fds: &[PollFd<'_>]) -> Option<Readiness> {
        match self.condition {
            Condition::Elapsed(duration) => (elapsed >= duration).then(Readiness::default),
            Condition::Met(readiness) => Some(readiness),
            Condition::Polled(index) if fds[index].revents().is_empty() => None,
            Condition::Polled(index) => {
                let bytes = match self.kind {
                    // Not every device can tell.
                    READ => rustix::io::ioctl_fionread(&fds[index]).unwrap_or(1),
                    _ => Readiness::WRITABLE.bytes,
                };
                Some(Readiness { bytes, hung_up: fds[index].revents().intersects(PollFlags::HUP | PollFlags::ERR) })
            }
        }
    }
}

fn timer(wasi: &WasiP1Ctx, clock: ClockId, timeout: u64, flags: ClockFlags, waited: Duration) -> Outcome<Condition> {
    // A guest that waits uses no processor time.
    if !matches!(clock, ClockId::Realtime | ClockId::Monotonic) {
        return Err(Errno::INVAL.into());
    }
    let passed = if flags.contains(ClockFlags::ABSOLUTE) { Duration::from_nanos(wasi.now(clock)) } else { waited };
    Ok(Condition::Elapsed(Duration::from_nanos(timeout).saturating_sub(passed)))
}

fn readable<'a>(resource: &'a Resource, fds: &mut Vec<PollFd<'a>>) -> Outcome<Condition> {
    Ok(match resource {
        Resource::Input(Input::Empty) => Condition::Met(Readiness::remaining(0)),
        Resource::Input(Input::Memory(pipe)) => Condition::Met(Readiness::remaining(pipe.remaining())),
        Resource::Input(Input::Host(fd)) => polled(*fd, PollFlags::IN, fds),
        Resource::File(file) if file.access.contains(Rights::FD_READ) => match file.file_type {
            FileType::RegularFile => {
                let rest = file.handle.metadata()?.len().saturating_sub(rustix::fs::tell(&file.handle)?);
                Condition::Met(Readiness::remaining(rest))
            }
            _ => polled(file.handle.as_fd(), PollFlags::IN, fds),
        },
        _ => return Err(Errno::BADF.into()),
    })
}

fn writable<'a>(resource: &'a Resource, fds: &mut Vec<PollFd<'a>>) -> Outcome<Condition> {
    Ok(match resource {
        Resource::Output(Output::Discard) => Condition::Met(Readiness::WRITABLE),
        Resource::Output(Output::Memory(pipe)) => Condition::Met(Readiness::remaining(pipe.room() as u64)),
        Resource::Output(Output::Host(fd)) => polled(*fd, PollFlags::OUT, fds),
        Resource::File(file) if file.access.contains(Rights::FD_WRITE) => {
            polled(file.handle.as_fd(), PollFlags::OUT, fds)
        }
        _ => return Err(Errno::BADF.into()),
    })
}

fn polled<'a>(fd: BorrowedFd<'a>, events: PollFlags, fds: &mut Vec<PollFd<'a>>) -> Condition {
    fds.push(PollFd::from_borrowed_fd(fd, events));
    Condition::Polled(fds.len() - 1)
}
