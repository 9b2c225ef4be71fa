//! What a host can give a guest as its standard input, output and error.
//!
//! | Stream | Is |
//! | --- | --- |
//! | [`std::io::stdin`] and its kin, or tokio's | That of this process |
//! | [`InputFile`], [`OutputFile`] | A file, a pipe or a socket that the host has opened |
//! | Those of [`p2::pipe`](super::p2::pipe) | In memory |
//! | `AsyncStdinStream`, `AsyncStdoutStream` | Any `AsyncRead` or `AsyncWrite` |
//! | A type of yours | Whatever its [`StdinStream`] or [`StdoutStream`] says |
//!
//! The last two, and all that names tokio, need the feature `wasi-async`.

mod builtin;
#[cfg(feature = "wasi-async")]
mod fd_stream;
#[cfg(feature = "wasi-async")]
mod shared;

pub use builtin::{InputFile, OutputFile};
#[cfg(feature = "wasi-async")]
pub use shared::{AsyncStdinStream, AsyncStdoutStream};
#[cfg(feature = "wasi-async")]
#[doc(no_inline)]
pub use tokio::io::{Stderr, Stdin, Stdout, stderr, stdin, stdout};

#[cfg(feature = "wasi-async")]
use super::p2::pipe::{AsyncReadStream, AsyncWriteStream};
#[cfg(feature = "wasi-async")]
use super::p2::{InputStream, OutputStream};
use super::stdio::{Input, Output, Stream};
use known::{KnownInput, KnownOutput};
use std::sync::Arc;
#[cfg(feature = "wasi-async")]
use tokio::io::{AsyncRead, AsyncWrite};

/// Wager's own streams say what they are, so that a guest reaches them with no copy and no runtime in between. Other
/// crates cannot name these types.
mod known {
    use super::{Input, Output, Stream};

    pub struct KnownInput(pub(in crate::wasi) Stream<Input>);
    pub struct KnownOutput(pub(in crate::wasi) Stream<Output>);
}

/// How many bytes may be on their way to an `AsyncWrite`, unless the host chooses.
#[cfg(feature = "wasi-async")]
const WRITE_BUDGET: usize = 8192;

/// Says what `isatty` is to tell the guest of a stream.
pub trait IsTerminal {
    /// Whether the stream is a terminal.
    fn is_terminal(&self) -> bool;
}

/// A guest's standard input. All the streams that it gives should share their position.
pub trait StdinStream: IsTerminal + Send {
    /// A reader of the input.
    #[cfg(feature = "wasi-async")]
    fn async_stream(&self) -> Box<dyn AsyncRead + Send + Sync>;

    /// The stream that the guest reads, which is asked for at its first use. By default it wraps
    /// [`async_stream`](Self::async_stream).
    #[cfg(feature = "wasi-async")]
    fn p2_stream(&self) -> Box<dyn InputStream> {
        Box::new(AsyncReadStream::new(Box::into_pin(self.async_stream())))
    }

    #[cfg(feature = "wasi-async")]
    #[doc(hidden)]
    fn known_input(&self) -> Option<KnownInput> {
        None
    }

    #[cfg(not(feature = "wasi-async"))]
    #[doc(hidden)]
    fn known_input(&self) -> Option<KnownInput>;
}

/// A guest's standard output or error. All the streams that it gives should lead to the same place.
pub trait StdoutStream: IsTerminal + Send {
    /// A writer of the output.
    #[cfg(feature = "wasi-async")]
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync>;

    /// The stream that the guest writes, which is asked for at its first use. By default it wraps
    /// [`async_stream`](Self::async_stream).
    #[cfg(feature = "wasi-async")]
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(AsyncWriteStream::new(WRITE_BUDGET, Box::into_pin(self.async_stream())))
    }

    #[cfg(feature = "wasi-async")]
    #[doc(hidden)]
    fn known_output(&self) -> Option<KnownOutput> {
        None
    }

    #[cfg(not(feature = "wasi-async"))]
    #[doc(hidden)]
    fn known_output(&self) -> Option<KnownOutput>;
}

pub(super) fn input(stream: impl StdinStream + 'static) -> Stream<Input> {
    match stream.known_input() {
        Some(KnownInput(known)) => known,
        #[cfg(feature = "wasi-async")]
        None => Stream::Own(Input::Host(super::background::HostInput::new(Box::new(stream)).into())),
        #[cfg(not(feature = "wasi-async"))]
        None => unreachable!("only Wager's own streams have the trait"),
    }
}

pub(super) fn output(stream: impl StdoutStream + 'static) -> Stream<Output> {
    match stream.known_output() {
        Some(KnownOutput(known)) => known,
        #[cfg(feature = "wasi-async")]
        None => Stream::Own(Output::Host(super::background::HostOutput::new(Box::new(stream)).into())),
        #[cfg(not(feature = "wasi-async"))]
        None => unreachable!("only Wager's own streams have the trait"),
    }
}

/// A pointer to a stream is that stream.
macro_rules! forward {
    ($($pointer:ty),*) => {$(
        impl<T: IsTerminal + ?Sized> IsTerminal for $pointer {
            fn is_terminal(&self) -> bool {
                (**self).is_terminal()
            }
        }

        impl<T: StdinStream + ?Sized> StdinStream for $pointer
        where
            Self: Send,
        {
            #[cfg(feature = "wasi-async")]
            fn async_stream(&self) -> Box<dyn AsyncRead + Send + Sync> {
                (**self).async_stream()
            }

            #[cfg(feature = "wasi-async")]
            fn p2_stream(&self) -> Box<dyn InputStream> {
                (**self).p2_stream()
            }

            fn known_input(&self) -> Option<KnownInput> {
                (**self).known_input()
            }
        }

        impl<T: StdoutStream + ?Sized> StdoutStream for $pointer
        where
            Self: Send,
        {
            #[cfg(feature = "wasi-async")]
            fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
                (**self).async_stream()
            }

            #[cfg(feature = "wasi-async")]
            fn p2_stream(&self) -> Box<dyn OutputStream> {
                (**self).p2_stream()
            }

            fn known_output(&self) -> Option<KnownOutput> {
                (**self).known_output()
            }
        }
    )*};
}

forward!(&T, &mut T, Box<T>, Arc<T>);
