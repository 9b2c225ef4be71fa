//! The types that are standard streams as they come: those of this process, files, and the pipes in memory.

#[cfg(feature = "wasi-async")]
use super::fd_stream::FdStream;
use super::known::{KnownInput, KnownOutput};
use super::{IsTerminal, StdinStream, StdoutStream};
use crate::wasi::memory_streams::{MemoryInput, MemoryOutput, OutputBytes};
use crate::wasi::p2::pipe::{ClosedInputStream, ClosedOutputStream, SinkOutputStream};
#[cfg(feature = "wasi-async")]
use crate::wasi::p2::{InputStream, OutputStream};
use crate::wasi::stdio::{Input, Output, Stream};
use crate::wasi::sys::Handle;
use std::fs::File;
use std::sync::Arc;
#[cfg(feature = "wasi-async")]
use tokio::io::{AsyncRead, AsyncWrite};

/// A file that a guest reads as its standard input, from where the file stands. Clones share their position.
#[derive(Clone, Debug)]
pub struct InputFile(Arc<File>);

impl InputFile {
    /// The guest can read `file`, but not seek in it.
    pub fn new(file: File) -> Self {
        Self(Arc::new(file))
    }
}

/// A file that takes a guest's standard output or error. Clones share their position.
#[derive(Clone, Debug)]
pub struct OutputFile(Arc<File>);

impl OutputFile {
    /// The guest can write to `file`, but neither seek in it nor truncate it.
    pub fn new(file: File) -> Self {
        Self(Arc::new(file))
    }
}

/// Each row is a type, what a guest gets for it, and its `async_stream` and any `p2_stream` of its own.
macro_rules! streams {
    ($trait:ident, $known:ident -> $Known:ident, $Async:ident, $P2:ident;
     $($(#[$cfg:meta])? $(<$B:ident>)? for $type:ty: |$this:pat_param| $stream:expr, $async:expr $(, $p2:expr)?;)*) => {$(
        $(#[$cfg])?
        impl $(<$B: Clone + 'static>)? $trait for $type {
            #[cfg(feature = "wasi-async")]
            fn async_stream(&self) -> Box<dyn $Async + Send + Sync> {
                let $this = self;
                Box::new($async)
            }

            $(
                #[cfg(feature = "wasi-async")]
                fn p2_stream(&self) -> Box<dyn $P2> {
                    let $this = self;
                    Box::new($p2)
                }
            )?

            fn $known(&self) -> Option<$Known> {
                let $this = self;
                Some($Known($stream))
            }
        }
    )*};
}

streams! {
    StdinStream, known_input -> KnownInput, AsyncRead, InputStream;
    for std::io::Stdin: |_| Stream::Inherited(Handle::stdin()), FdStream::new(Handle::stdin());
    #[cfg(feature = "wasi-async")]
    for tokio::io::Stdin: |_| Stream::Inherited(Handle::stdin()), FdStream::new(Handle::stdin());
    for InputFile: |this| Stream::File(this.0.clone()), FdStream::new(Handle::shared(this.0.clone()));
    <B> for MemoryInput<B>: |this| Stream::Own(Input::Memory(this.0.clone())), this.clone(), this.clone();
    for ClosedInputStream: |_| Stream::Own(Input::Empty), tokio::io::empty(), ClosedInputStream;
    for std::io::Empty: |_| Stream::Own(Input::Empty), tokio::io::empty(), ClosedInputStream;
    #[cfg(feature = "wasi-async")]
    for tokio::io::Empty: |_| Stream::Own(Input::Empty), tokio::io::empty(), ClosedInputStream;
}

streams! {
    StdoutStream, known_output -> KnownOutput, AsyncWrite, OutputStream;
    for std::io::Stdout: |_| Stream::Inherited(Handle::stdout()), FdStream::new(Handle::stdout());
    for std::io::Stderr: |_| Stream::Inherited(Handle::stderr()), FdStream::new(Handle::stderr());
    #[cfg(feature = "wasi-async")]
    for tokio::io::Stdout: |_| Stream::Inherited(Handle::stdout()), FdStream::new(Handle::stdout());
    #[cfg(feature = "wasi-async")]
    for tokio::io::Stderr: |_| Stream::Inherited(Handle::stderr()), FdStream::new(Handle::stderr());
    for OutputFile: |this| Stream::File(this.0.clone()), FdStream::new(Handle::shared(this.0.clone()));
    <B> for MemoryOutput<B>: |this| Stream::Own(Output::Memory(this.0.clone())), this.clone(), this.clone();
    for ClosedOutputStream: |_| Stream::Own(Output::Memory(OutputBytes::new(0))),
        crate::wasi::MemoryOutputPipe::new(0), ClosedOutputStream;
    for SinkOutputStream: |_| Stream::Own(Output::Discard), tokio::io::empty(), SinkOutputStream;
    for std::io::Empty: |_| Stream::Own(Output::Discard), tokio::io::empty(), SinkOutputStream;
    #[cfg(feature = "wasi-async")]
    for tokio::io::Empty: |_| Stream::Own(Output::Discard), tokio::io::empty(), SinkOutputStream;
}

macro_rules! terminals {
    ($($(#[$cfg:meta])? $(<$B:ident>)? for $type:ty $(: |$this:pat_param| $fd:expr)?;)*) => {$(
        $(#[$cfg])?
        impl $(<$B>)? IsTerminal for $type {
            fn is_terminal(&self) -> bool {
                false $(|| {
                    let $this = self;
                    std::io::IsTerminal::is_terminal(&$fd)
                })?
            }
        }
    )*};
}

terminals! {
    for std::io::Stdin: |_| std::io::stdin();
    for std::io::Stdout: |_| std::io::stdout();
    for std::io::Stderr: |_| std::io::stderr();
    #[cfg(feature = "wasi-async")]
    for tokio::io::Stdin: |_| std::io::stdin();
    #[cfg(feature = "wasi-async")]
    for tokio::io::Stdout: |_| std::io::stdout();
    #[cfg(feature = "wasi-async")]
    for tokio::io::Stderr: |_| std::io::stderr();
    for InputFile: |this| *this.0;
    for OutputFile: |this| *this.0;
    <B> for MemoryInput<B>;
    <B> for MemoryOutput<B>;
    for ClosedInputStream;
    for ClosedOutputStream;
    for SinkOutputStream;
    for std::io::Empty;
    #[cfg(feature = "wasi-async")]
    for tokio::io::Empty;
}
