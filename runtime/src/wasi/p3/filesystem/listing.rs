//! The method `read-directory`, whose entries come as a stream.

use super::types::{DescriptorType, ErrorCode};
use crate::component::{Destination, StreamProducer, StreamReader, StreamResult, VecBuffer};
use crate::wasi::WasiView;
use crate::wasi::directory::Directory;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::host::filesystem::descriptor::This;
use crate::wasi::host::filesystem::listing::{self, Listing};
use crate::wasi::p3::link::waiter;
use crate::wasi::p3::transfer::{Ending, Job, OnCancel, Verdict};
use crate::wasi::waiter::Waiter;
use crate::{Result, StoreContextMut};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

type Entry = listing::Entry<DescriptorType>;

struct Entries {
    directory: Arc<Directory>,
    /// Nothing before the first read, and while the job has it.
    listing: Option<Listing>,
    job: Job<Listing>,
    /// The first error. It is told at the end, so that a name that is not UTF-8 does not hide the others.
    failure: Option<Failure>,
    verdict: Verdict,
}

pub(super) fn read<T: WasiView>(
    mut store: StoreContextMut<'_, T>,
    (this,): (This,),
) -> Result<((StreamReader<Entry>, Ending<ErrorCode>),)> {
    let directory = store.data_mut().ctx().table.get(&this)?.directory();
    let (mut verdict, ending) = Verdict::new(&mut store)?;
    let stream = match directory {
        Ok(directory) => {
            StreamReader::new(store, Entries { directory, listing: None, job: Job::NONE, failure: None, verdict })
        }
        Err(failure) => verdict.fail(failure).and_then(|_| StreamReader::new(store, std::iter::empty())),
    };
    Ok(((stream?, ending),))
}

impl Entries {
    /// Gives some entries, or none at the end.
    fn poll_batch(&mut self, context: &mut Context<'_>, waiter: &Waiter) -> Poll<Outcome<Vec<Entry>>> {
        let mut entries = Vec::new();
        while entries.is_empty() {
            waiter.check()?;
            if !self.job.is_running() {
                let (directory, listing, waiter) = (self.directory.clone(), self.listing.take(), waiter.clone());
                self.job.start(OnCancel::Finish, async move {
                    let mut listing = match listing {
                        Some(listing) => listing,
                        None => Listing::open(directory, &waiter).await?,
                    };
                    listing.refill(&waiter).await.map(|()| listing)
                });
            }
            self.listing = ready!(self.job.poll(context, false))?;
            let Some(listing) = self.listing.as_mut().filter(|listing| !listing.is_empty()) else { break };
            while let Some(entry) = listing.take().transpose() {
                match entry {
                    Ok(entry) => entries.push(entry),
                    Err(failure) => _ = self.failure.get_or_insert(failure),
                }
            }
        }
        Poll::Ready(Ok(entries))
    }
}

impl<T: WasiView + 'static> StreamProducer<T> for Entries {
    type Item = Entry;
    type Buffer = VecBuffer<Entry>;

    fn poll_produce<'a>(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut store: StoreContextMut<'a, T>,
        mut destination: Destination<'a, Entry, VecBuffer<Entry>>,
        _: bool,
    ) -> Poll<Result<StreamResult>> {
        Poll::Ready(match ready!(self.poll_batch(context, &waiter(&mut store))) {
            Ok(entries) if entries.is_empty() => {
                self.failure.take().map_or(Ok(StreamResult::Dropped), |failure| self.verdict.fail(failure))
            }
            Ok(entries) => {
                destination.set_buffer(entries.into());
                Ok(StreamResult::Completed)
            }
            Err(failure) => self.verdict.fail(failure),
        })
    }
}
