//! What the host's ends of streams have in common: the job that one waits for, and the future that tells how it ended.

use crate::component::{FutureReader, Lower, StreamResult};
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::file::File;
use crate::wasi::sys::{Errno, HasFd};
use crate::wasi::waiter::{Mode, Waiter};
use crate::{AsContextMut, Result};
use futures_channel::oneshot;
use rustix::event::PollFlags;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::task::coop::unconstrained;

/// The most bytes that one read or write moves in place, between two looks at the deadline.
pub(super) const LONGEST_TRANSFER: usize = 1 << 20;

/// The most that one moves by way of a copy, which is what a waiting stream holds of the host's memory.
pub(super) const LONGEST_COPY: usize = 64 << 10;

/// The future that comes with a stream.
pub(super) type Ending<E> = FutureReader<Result<(), E>>;

/// Settles an [`Ending`]. Dropping it, as the stream's end does, tells of success.
pub(super) struct Verdict(Option<oneshot::Sender<Errno>>);

impl Verdict {
    pub fn new<E: From<Errno> + Lower + 'static>(store: impl AsContextMut) -> Result<(Self, Ending<E>)> {
        let (sender, receiver) = oneshot::channel::<Errno>();
        let outcome = async { Result::<_>::Ok(receiver.await.map_or(Ok(()), |errno| Err(errno.into()))) };
        Ok((Self(Some(sender)), FutureReader::new(store, outcome)?))
    }

    /// Ends the stream, or the guest.
    pub fn fail(&mut self, failure: Failure) -> Result<StreamResult> {
        let errno = failure.into_errno()?;
        self.0.take().into_iter().for_each(|sender| _ = sender.send(errno));
        Ok(StreamResult::Dropped)
    }
}

/// Whether dropping a job loses nothing. If it may, a guest that cancels waits for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnCancel {
    Drop,
    Finish,
}

type Work<T> = Pin<Box<dyn Future<Output = Outcome<T>> + Send>>;

/// What one read or write waits for, if anything.
pub(super) struct Job<T>(Option<(Work<T>, OnCancel)>);

impl<T> Job<T> {
    pub const NONE: Self = Self(None);

    pub fn is_running(&self) -> bool {
        self.0.is_some()
    }

    pub fn start(&mut self, on_cancel: OnCancel, work: impl Future<Output = Outcome<T>> + Send + 'static) {
        self.0 = Some((Box::pin(unconstrained(work)), on_cancel));
    }

    /// Gives nothing if it has been cancelled.
    pub fn poll(&mut self, context: &mut Context<'_>, is_cancelled: bool) -> Poll<Outcome<Option<T>>> {
        let outcome = match &mut self.0 {
            Some((work, on_cancel)) if !is_cancelled || *on_cancel == OnCancel::Finish => {
                ready!(work.as_mut().poll(context)).map(Some)
            }
            _ => Ok(None),
        };
        self.0 = None;
        Poll::Ready(outcome)
    }
}

/// A waiter for moving bytes straight between a file and the guest's memory, unless that is work for another thread.
/// It gives `EAGAIN` where it would have to wait for another process.
pub(super) fn in_place(file: Option<&Arc<File>>, waiter: &Waiter) -> Option<Waiter> {
    let is_allowed = file.is_none_or(|file| !file.file_type.is_storage() || waiter.may_block_on(file));
    is_allowed.then(|| Waiter { interruption: waiter.interruption.clone(), mode: Mode::Worker })
}

/// Waits until a transfer may move something.
pub(super) async fn until_ready(file: Option<Arc<File>>, events: PollFlags, waiter: Waiter) -> Outcome {
    match file {
        Some(file) if !waiter.wait_for(file.fd(), events, Duration::ZERO)? => waiter.until_ready(&file, events).await,
        _ => Ok(()),
    }
}
