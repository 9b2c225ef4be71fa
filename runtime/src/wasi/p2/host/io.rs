//! `wasi:io/streams` and `wasi:io/error`.
//!
//! A stream over a file is used through the call's waiter, as in preview 1. Any other is used through its trait, and in
//! a runtime unless it is Wager's own.

use super::file_streams::{FileInput, FileOutput};
use super::link::{self, Call, Pending, Reply, functions};
use super::poll::{select, subscribe_to};
use crate::component::{ComponentType, Linker, Lower, Resource, ResourceTable, ResourceTableError};
use crate::wasi::WasiView;
use crate::wasi::background::{in_runtime, with_runtime};
use crate::wasi::failure::Failure;
use crate::wasi::p2::{DynInputStream, DynOutputStream, IoError, StreamError, StreamResult};
use crate::wasi::waiter::Waiter;
use crate::{Result, format_err};
use bytes::Bytes;
use std::any::Any;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

/// The most bytes that are read from a regular file or written to anything in one call.
pub(super) const LONGEST_TRANSFER: usize = 1 << 20;
/// The most bytes that any other stream is asked for, since it may allocate that many to give a few.
pub(super) const LONGEST_READ: usize = 64 << 10;
/// What `blocking-write-and-flush` is specified to take.
const LONGEST_BLOCKING_WRITE: usize = 4096;

type Input = Resource<DynInputStream>;
type Output = Resource<DynOutputStream>;

pub(super) fn define<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    let mut interface = linker.instance("wasi:io/error@0.2.12")?;
    link::resource::<T, IoError>(&mut interface, "error")?;
    functions! { interface; "[method]error.to-debug-string" => to_debug_string(error); }

    let mut interface = linker.instance("wasi:io/streams@0.2.12")?;
    link::waiting_resource::<T, _, ASYNC>(&mut interface, "input-stream", destroy_input)?;
    link::waiting_resource::<T, _, ASYNC>(&mut interface, "output-stream", destroy_output)?;
    functions! { interface;
        "[method]input-stream.read" => read(stream, length).await;
        "[method]input-stream.blocking-read" => blocking_read(stream, length).await;
        "[method]input-stream.skip" => skip(stream, length).await;
        "[method]input-stream.blocking-skip" => blocking_skip(stream, length).await;
        "[method]input-stream.subscribe" => subscribe_to<DynInputStream>(stream);
        "[method]output-stream.check-write" => check_write(stream);
        "[method]output-stream.write" => write(stream, bytes).await;
        "[method]output-stream.blocking-write-and-flush" => blocking_write_and_flush(stream, bytes).await;
        "[method]output-stream.flush" => flush(stream);
        "[method]output-stream.blocking-flush" => blocking_flush(stream).await;
        "[method]output-stream.subscribe" => subscribe_to<DynOutputStream>(stream);
        "[method]output-stream.write-zeroes" => write_zeroes(stream, length).await;
        "[method]output-stream.blocking-write-zeroes-and-flush" => blocking_write_zeroes(stream, length).await;
        "[method]output-stream.splice" => splice(stream, source, length).await;
        "[method]output-stream.blocking-splice" => blocking_splice(stream, source, length).await;
    }
    Ok(())
}

#[derive(ComponentType, Lower)]
#[component(variant)]
pub(in crate::wasi) enum GuestStreamError {
    #[component(name = "last-operation-failed")]
    LastOperationFailed(Resource<IoError>),
    #[component(name = "closed")]
    Closed,
}

impl<T: Lower + 'static> Reply for StreamResult<T> {
    type Results = (Result<T, GuestStreamError>,);

    fn into_results(self, table: &mut ResourceTable) -> Result<Self::Results> {
        Ok((match self {
            Ok(value) => Ok(value),
            Err(StreamError::Closed) => Err(GuestStreamError::Closed),
            Err(StreamError::LastOperationFailed(error)) => {
                Err(GuestStreamError::LastOperationFailed(table.push(error)?))
            }
            Err(StreamError::Trap(error)) => return Err(error),
        },))
    }
}

impl From<ResourceTableError> for StreamError {
    fn from(error: ResourceTableError) -> Self {
        Self::Trap(error.into())
    }
}

impl From<Failure> for StreamError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Interrupted | Failure::Fatal(_) => Self::Trap(failure.into_error()),
            _ => Self::LastOperationFailed(failure.into_error()),
        }
    }
}

/// Without the host's backtrace, which the debug format may have.
fn to_debug_string(call: &mut Call<'_>, error: Resource<IoError>) -> Result<String> {
    Ok(format!("{:#}", call.table.get(&error)?))
}

fn step<T>(is_own: bool, operation: impl FnOnce() -> T) -> T {
    if is_own { operation() } else { in_runtime(operation) }
}

async fn complete<T>(is_own: bool, waiter: &Waiter, operation: impl Future<Output = T>) -> Result<T, Failure> {
    let mut operation = pin!(operation);
    if is_own && let Poll::Ready(output) = operation.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        return Ok(output);
    }
    waiter.wait(with_runtime(async { Ok(operation.await) })).await
}

fn destroy_input(call: Call<'_>, stream: Input) -> Pending<'_, ()> {
    Box::pin(async move {
        let mut stream = call.table.delete(stream)?;
        complete(stream.as_ref().condition().is_some(), &call.waiter, stream.cancel())
            .await
            .map_err(Failure::into_error)
    })
}

fn destroy_output(call: Call<'_>, stream: Output) -> Pending<'_, ()> {
    Box::pin(async move {
        let mut stream = call.table.delete(stream)?;
        complete(stream.as_ref().condition().is_some(), &call.waiter, stream.cancel())
            .await
            .map_err(Failure::into_error)
    })
}

pub(super) fn at_most(length: u64, limit: usize) -> usize {
    length.min(limit as u64) as usize
}

async fn take(call: &mut Call<'_>, stream: &Input, length: u64, waits: bool) -> StreamResult<Bytes> {
    let stream = call.table.get_mut(stream)?.as_mut();
    if let Some(file) = (stream as &mut dyn Any).downcast_mut::<FileInput>() {
        return file.take(length, waits, &call.waiter).await;
    }
    let length = at_most(length, LONGEST_READ);
    let is_own = stream.condition().is_some();
    let bytes = if waits && !is_own {
        complete(false, &call.waiter, stream.blocking_read(length)).await??
    } else {
        loop {
            let bytes = step(is_own, || stream.read(length))?;
            if !waits || length == 0 || !bytes.is_empty() {
                break bytes;
            }
            select(vec![stream], true, &call.waiter).await?;
        }
    };
    if bytes.len() > length {
        let count = bytes.len();
        return Err(StreamError::Trap(format_err!(
            "the host's input stream gave {count} bytes when asked for {length}"
        )));
    }
    Ok(bytes)
}

async fn read(call: &mut Call<'_>, stream: Input, length: u64) -> StreamResult<Vec<u8>> {
    take(call, &stream, length, false).await.map(Vec::from)
}

async fn blocking_read(call: &mut Call<'_>, stream: Input, length: u64) -> StreamResult<Vec<u8>> {
    take(call, &stream, length, true).await.map(Vec::from)
}

async fn skip(call: &mut Call<'_>, stream: Input, length: u64) -> StreamResult<u64> {
    pass_over(call, &stream, length, false).await
}

async fn blocking_skip(call: &mut Call<'_>, stream: Input, length: u64) -> StreamResult<u64> {
    pass_over(call, &stream, length, true).await
}

async fn pass_over(call: &mut Call<'_>, key: &Input, length: u64, waits: bool) -> StreamResult<u64> {
    let stream = call.table.get_mut(key)?.as_mut();
    let most = at_most(length, LONGEST_READ);
    let count = match stream.condition() {
        Some(_) => take(call, key, length, waits).await?.len(),
        None if waits => complete(false, &call.waiter, stream.blocking_skip(most)).await??,
        None => in_runtime(|| stream.skip(most))?,
    };
    Ok(count as u64)
}

fn check_write(call: &mut Call<'_>, stream: Output) -> StreamResult<u64> {
    let stream = call.table.get_mut(&stream)?.as_mut();
    Ok(step(stream.condition().is_some(), || stream.check_write())?.min(LONGEST_TRANSFER) as u64)
}

async fn wait_for_room(call: &mut Call<'_>, stream: &Output) -> StreamResult<u64> {
    let stream = call.table.get_mut(stream)?.as_mut();
    let room = complete(stream.condition().is_some(), &call.waiter, stream.write_ready()).await??;
    Ok(room.min(LONGEST_TRANSFER) as u64)
}

pub(super) fn admit(length: u64, limit: usize) -> StreamResult<usize> {
    if length > limit as u64 {
        return Err(StreamError::Trap(format_err!("{length} bytes were written, and at most {limit} may be")));
    }
    Ok(length as usize)
}

async fn put(call: &mut Call<'_>, stream: &Output, bytes: Bytes, flushes: bool) -> StreamResult<()> {
    let stream = call.table.get_mut(stream)?.as_mut();
    if let Some(file) = (stream as &mut dyn Any).downcast_mut::<FileOutput>() {
        return file.put(bytes, &call.waiter).await;
    }
    let is_own = stream.condition().is_some();
    if flushes {
        return complete(is_own, &call.waiter, stream.blocking_write_and_flush(bytes)).await?;
    }
    step(is_own, || stream.write(bytes))
}

async fn write(call: &mut Call<'_>, stream: Output, bytes: Vec<u8>) -> StreamResult<()> {
    admit(bytes.len() as u64, LONGEST_TRANSFER)?;
    put(call, &stream, bytes.into(), false).await
}

async fn blocking_write_and_flush(call: &mut Call<'_>, stream: Output, bytes: Vec<u8>) -> StreamResult<()> {
    admit(bytes.len() as u64, LONGEST_BLOCKING_WRITE)?;
    put(call, &stream, bytes.into(), true).await
}

async fn write_zeroes(call: &mut Call<'_>, key: Output, length: u64) -> StreamResult<()> {
    let length = admit(length, LONGEST_TRANSFER)?;
    let stream = call.table.get_mut(&key)?.as_mut();
    match stream.condition() {
        Some(_) => put(call, &key, vec![0; length].into(), false).await,
        None => in_runtime(|| stream.write_zeroes(length)),
    }
}

async fn blocking_write_zeroes(call: &mut Call<'_>, stream: Output, length: u64) -> StreamResult<()> {
    put(call, &stream, vec![0; admit(length, LONGEST_BLOCKING_WRITE)?].into(), true).await
}

fn flush(call: &mut Call<'_>, stream: Output) -> StreamResult<()> {
    let stream = call.table.get_mut(&stream)?.as_mut();
    step(stream.condition().is_some(), || stream.flush())
}

async fn blocking_flush(call: &mut Call<'_>, stream: Output) -> StreamResult<()> {
    flush(call, Resource::new_borrow(stream.rep()))?;
    wait_for_room(call, &stream).await.map(drop)
}

async fn splice(call: &mut Call<'_>, stream: Output, source: Input, length: u64) -> StreamResult<u64> {
    let room = check_write(call, Resource::new_borrow(stream.rep()))?;
    relay(call, &stream, &source, length.min(room), false).await
}

async fn blocking_splice(call: &mut Call<'_>, stream: Output, source: Input, length: u64) -> StreamResult<u64> {
    let room = wait_for_room(call, &stream).await?;
    relay(call, &stream, &source, length.min(room), true).await
}

async fn relay(call: &mut Call<'_>, stream: &Output, source: &Input, length: u64, waits: bool) -> StreamResult<u64> {
    if length == 0 {
        return Ok(0);
    }
    let bytes = take(call, source, length, waits).await?;
    let count = bytes.len() as u64;
    if count > 0 {
        put(call, stream, bytes, waits).await?;
    }
    Ok(count)
}
