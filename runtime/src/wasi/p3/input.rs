//! A `stream<u8>` that a guest reads from a file or its standard input.
//!
//! Nothing is read ahead, so a guest that cancels a read or drops the stream leaves the rest for the next reader.

use super::link::waiter;
use super::transfer::{Ending, Job, LONGEST_COPY, LONGEST_TRANSFER, OnCancel, Verdict, in_place, until_ready};
use crate::component::{Destination, Lower, StreamProducer, StreamReader, StreamResult};
use crate::wasi::WasiView;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::sys::Errno;
use crate::wasi::transfer::{DirectReader, Reader};
use crate::wasi::waiter::Waiter;
use crate::{Result, StoreContextMut};
use rustix::event::PollFlags;
use std::io::IoSliceMut;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

struct Input {
    reader: Reader,
    /// It gives the bytes that it has read, or nothing if it has only waited for them.
    job: Job<Option<Vec<u8>>>,
    verdict: Verdict,
}

/// If there is no reader, the stream is empty, and the future says why.
pub(super) fn stream<T: WasiView, E: From<Errno> + Lower + 'static>(
    mut store: StoreContextMut<'_, T>,
    reader: Outcome<Reader>,
) -> Result<(StreamReader<u8>, Ending<E>)> {
    let (mut verdict, ending) = Verdict::new(&mut store)?;
    let stream = match reader {
        Ok(reader) => StreamReader::new(store, Input { reader, job: Job::NONE, verdict }),
        Err(failure) => verdict.fail(failure).and_then(|_| StreamReader::new(store, std::iter::empty())),
    };
    Ok((stream?, ending))
}

impl Input {
    /// Reads what is at hand, or else starts a job.
    fn attempt(&mut self, room: &mut [u8], waiter: Waiter) -> Outcome<Option<usize>> {
        match self.reader.clone() {
            Reader::Host(stream) if room.is_empty() => self.job.start(OnCancel::Drop, async move {
                stream.ready().await;
                Ok(None)
            }),
            Reader::Direct(reader) if room.is_empty() => self.wait_for_bytes(&reader, waiter),
            Reader::Direct(reader) if let Some(direct) = in_place(reader.file(), &waiter) => {
                match reader.read(&mut [IoSliceMut::new(room)], 0, &direct) {
                    Err(Failure::Errno(Errno::AGAIN)) => self.wait_for_bytes(&reader, waiter),
                    outcome => return outcome.map(Some),
                }
            }
            reader => {
                let on_cancel = if matches!(reader, Reader::Host(_)) { OnCancel::Drop } else { OnCancel::Finish };
                let length = room.len().min(LONGEST_COPY);
                self.job.start(on_cancel, async move { reader.read_copy(length, 0, &waiter).await.map(Some) });
            }
        }
        Ok(None)
    }

    fn wait_for_bytes(&mut self, reader: &DirectReader, waiter: Waiter) {
        let ready = until_ready(reader.file().cloned(), PollFlags::IN, waiter);
        self.job.start(OnCancel::Drop, async { ready.await.map(|()| None) });
    }

    /// Gives how many bytes are in `room`, or nothing if the read has been cancelled.
    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        room: &mut [u8],
        is_cancelled: bool,
        waiter: &Waiter,
    ) -> Poll<Outcome<Option<usize>>> {
        loop {
            waiter.check()?;
            if !self.job.is_running()
                && let Some(count) = self.attempt(room, waiter.clone())?
            {
                return Poll::Ready(Ok(Some(count)));
            }
            let bytes = match ready!(self.job.poll(context, is_cancelled))? {
                None => return Poll::Ready(Ok(None)),
                Some(None) if !room.is_empty() => continue,
                Some(bytes) => bytes.unwrap_or_default(),
            };
            // A job ends with the read that has started it, so this is the same room.
            room[..bytes.len()].copy_from_slice(&bytes);
            return Poll::Ready(Ok(Some(bytes.len())));
        }
    }
}

impl<T: WasiView + 'static> StreamProducer<T> for Input {
    type Item = u8;
    type Buffer = Option<u8>;

    fn poll_produce<'a>(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut store: StoreContextMut<'a, T>,
        destination: Destination<'a, u8, Option<u8>>,
        finish: bool,
    ) -> Poll<Result<StreamResult>> {
        let waiter = waiter(&mut store);
        let mut destination = destination.as_direct(store, LONGEST_COPY);
        let room = destination.remaining();
        let length = room.len().min(LONGEST_TRANSFER);
        Poll::Ready(match ready!(self.poll_read(context, &mut room[..length], finish, &waiter)) {
            Ok(None) => Ok(StreamResult::Cancelled),
            Ok(Some(0)) if length > 0 => Ok(StreamResult::Dropped),
            Ok(Some(count)) => {
                destination.mark_written(count);
                if let Reader::Direct(DirectReader::FileAt(_, offset)) = &mut self.reader {
                    *offset = offset.saturating_add(count as u64);
                }
                Ok(StreamResult::Completed)
            }
            Err(failure) => self.verdict.fail(failure),
        })
    }
}
