//! The host's side of async calls, streams and futures, under Wasmtime's names.

mod accessor;
mod buffers;
mod ends;
mod exports;
mod imports;
mod readers;
mod traits;
mod views;

pub(super) use ends::HostEnd;
pub use exports::call_and_wait;
pub(super) use readers::ItemType;
pub(super) use traits::StreamResult;

pub mod public {
    pub use super::accessor::{Access, Accessor, AccessorTask, AsAccessor, JoinHandle};
    pub use super::buffers::{ReadBuffer, VecBuffer, WriteBuffer};
    pub use super::exports::{FuncCallConcurrent, TypedFuncCallConcurrent};
    pub use super::readers::{FutureAny, FutureReader, StreamAny, StreamReader};
    pub use super::readers::{GuardedFutureReader, GuardedStreamReader};
    pub use super::traits::{FutureConsumer, FutureProducer, StreamConsumer, StreamProducer, StreamResult};
    pub use super::views::{Destination, DirectDestination, DirectSource, Source};
}
