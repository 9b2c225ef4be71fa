//! Where a guest's standard streams come from and go to.

use super::abi::Rights;
#[cfg(feature = "wasi-async")]
use super::background::{HostInput, HostOutput};
use super::failure::{Failure, Outcome};
use super::file::File;
use super::memory_streams::{InputBytes, OutputBytes};
use super::resource::Resource;
use super::sys::{Errno, Handle};
use std::sync::Arc;

/// A stream that can only be read, from start to end.
#[derive(Clone, Debug, Default)]
pub(super) enum Input {
    #[default]
    Empty,
    Memory(InputBytes),
    File(Arc<File>),
    #[cfg(feature = "wasi-async")]
    Host(Arc<HostInput>),
}

/// A stream that can only be added to.
#[derive(Clone, Debug, Default)]
pub(super) enum Output {
    #[default]
    Discard,
    Memory(OutputBytes),
    File(Arc<File>),
    #[cfg(feature = "wasi-async")]
    Host(Arc<HostOutput>),
}

/// What one stream was set to.
#[derive(Debug)]
pub(super) enum Stream<T> {
    Own(T),
    /// A file of the host's, in which the guest may neither seek nor truncate.
    File(Arc<std::fs::File>),
    /// A standard stream of this process.
    Inherited(Handle),
}

impl<T: Default> Default for Stream<T> {
    fn default() -> Self {
        Self::Own(T::default())
    }
}

#[derive(Debug, Default)]
pub(super) struct Streams {
    pub stdin: Stream<Input>,
    pub stdout: Stream<Output>,
    pub stderr: Stream<Output>,
}

impl Streams {
    pub fn into_resources(self) -> [Resource; 3] {
        // A terminal is open both ways, so its output would be a way to the input that a guest was not given.
        let has_all = matches!(
            self,
            Self { stdin: Stream::Inherited(_), stdout: Stream::Inherited(_), stderr: Stream::Inherited(_) }
        );
        let granted = |direction| if has_all { Rights::FD_READ | Rights::FD_WRITE } else { direction };
        [
            self.stdin.into_resource(Resource::Input, Input::File, granted(Rights::FD_READ)),
            self.stdout.into_resource(Resource::Output, Output::File, granted(Rights::FD_WRITE)),
            self.stderr.into_resource(Resource::Output, Output::File, granted(Rights::FD_WRITE)),
        ]
        .map(|resource| match resource {
            Ok(resource) => resource,
            Err(Failure::Errno(errno)) => Resource::Unusable(errno),
            Err(_) => Resource::Unusable(Errno::IO),
        })
    }
}

impl<T> Stream<T> {
    fn into_resource(self, own: fn(T) -> Resource, of_file: fn(Arc<File>) -> T, granted: Rights) -> Outcome<Resource> {
        Ok(match self {
            Self::Own(stream) => own(stream),
            Self::File(file) => own(of_file(File::shared(Handle::shared(file), granted)?.into())),
            Self::Inherited(handle) => Resource::File(File::shared(handle, granted)?.into()),
        })
    }
}
