//! A `stream<u8>` that a guest writes to a file or its standard output.
//!
//! Nothing is buffered. A guest hears that bytes are written only once they have been passed on, so none are lost when
//! it returns or exits.

use super::link::waiter;
use super::transfer::{Ending, Job, LONGEST_COPY, LONGEST_TRANSFER, OnCancel, Verdict, in_place, until_ready};
use crate::component::{Lower, Source, StreamConsumer, StreamReader, StreamResult};
use crate::wasi::WasiView;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::sys::Errno;
use crate::wasi::transfer::{DirectWriter, Writer};
use crate::wasi::waiter::Waiter;
use crate::{AsContextMut, Result, StoreContextMut};
use rustix::event::PollFlags;
use std::io::IoSlice;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

struct Output {
    writer: Writer,
    /// It gives how many bytes it has written, or nothing if it has only waited for room.
    job: Job<Option<usize>>,
    verdict: Verdict,
}

/// If there is no writer, the stream is closed, and the future says why.
pub(super) fn drain<T: WasiView, E: From<Errno> + Lower + 'static>(
    mut store: StoreContextMut<'_, T>,
    mut bytes: StreamReader<u8>,
    writer: Outcome<Writer>,
) -> Result<Ending<E>> {
    let (mut verdict, ending) = Verdict::new(&mut store)?;
    match writer {
        Ok(writer) => bytes.pipe(store, Output { writer, job: Job::NONE, verdict })?,
        Err(failure) => verdict.fail(failure).and_then(|_| bytes.close(store))?,
    }
    Ok(ending)
}

impl Output {
    /// Writes what there is room for, or else starts a job.
    fn attempt(&mut self, bytes: &[u8], waiter: Waiter) -> Outcome<Option<usize>> {
        match self.writer.clone() {
            Writer::Host(stream) if bytes.is_empty() => self.job.start(OnCancel::Drop, async move {
                stream.ready().await;
                Ok(None)
            }),
            Writer::Direct(writer) if bytes.is_empty() => self.wait_for_room(&writer, waiter),
            Writer::Direct(writer) if let Some(direct) = in_place(writer.file(), &waiter) => {
                match writer.write(&mut [IoSlice::new(bytes)], 0, &direct) {
                    Err(Failure::Errno(Errno::AGAIN)) => self.wait_for_room(&writer, waiter),
                    outcome => return outcome.map(Some),
                }
            }
            writer => {
                let copy = bytes[..bytes.len().min(LONGEST_COPY)].to_vec();
                self.job.start(OnCancel::Finish, async move { writer.write_copy(copy, 0, &waiter).await.map(Some) });
            }
        }
        Ok(None)
    }

    fn wait_for_room(&mut self, writer: &DirectWriter, waiter: Waiter) {
        let ready = until_ready(writer.file().cloned(), PollFlags::OUT, waiter);
        self.job.start(OnCancel::Drop, async { ready.await.map(|()| None) });
    }

    /// Gives how many bytes are written, or nothing if the write has been cancelled.
    fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        bytes: &[u8],
        is_cancelled: bool,
        waiter: &Waiter,
    ) -> Poll<Outcome<Option<usize>>> {
        loop {
            waiter.check()?;
            if !self.job.is_running()
                && let Some(count) = self.attempt(bytes, waiter.clone())?
            {
                return Poll::Ready(Ok(Some(count)));
            }
            match ready!(self.job.poll(context, is_cancelled))? {
                Some(None) if !bytes.is_empty() => {}
                outcome => return Poll::Ready(Ok(outcome.map(Option::unwrap_or_default))),
            }
        }
    }
}

impl<T: WasiView + 'static> StreamConsumer<T> for Output {
    type Item = u8;

    fn poll_consume(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut store: StoreContextMut<'_, T>,
        mut source: Source<'_, u8>,
        finish: bool,
    ) -> Poll<Result<StreamResult>> {
        let waiter = waiter(&mut store);
        let mut source = source.reborrow().as_direct(store.as_context_mut());
        let bytes = source.remaining();
        let length = bytes.len().min(LONGEST_TRANSFER);
        Poll::Ready(match ready!(self.poll_write(context, &bytes[..length], finish, &waiter)) {
            Ok(None) => Ok(StreamResult::Cancelled),
            Ok(Some(0)) if length > 0 => self.verdict.fail(Errno::IO.into()),
            Ok(Some(count)) => {
                source.mark_read(count);
                if let Writer::Direct(DirectWriter::FileAt(_, offset)) = &mut self.writer {
                    *offset = offset.saturating_add(count as u64);
                }
                Ok(StreamResult::Completed)
            }
            Err(failure) => self.verdict.fail(failure),
        })
    }
}
