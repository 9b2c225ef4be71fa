//! `wasi:cli`: the standard streams, and what 0.2 has too.

use super::link::ASYNC;
use super::{input, output};
use crate::Result;
use crate::component::Linker;
use crate::wasi::WasiView;
use crate::wasi::host::link::enumeration;
use crate::wasi::host::process;
use crate::wasi::sys::Errno;
use crate::wasi::transfer::{Reader, Writer};

enumeration! { ErrorCode { Io "io", IllegalByteSequence "illegal-byte-sequence", Pipe "pipe", } }

impl From<Errno> for ErrorCode {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::PIPE => Self::Pipe,
            Errno::ILSEQ => Self::IllegalByteSequence,
            _ => Self::Io,
        }
    }
}

pub(super) fn define<T: WasiView>(linker: &mut Linker<T>) -> Result<()> {
    process::define::<T, ASYNC>(linker, "0.3.0", "get-initial-cwd")?;
    linker.instance("wasi:cli/types@0.3.0")?;
    linker.instance("wasi:cli/stdin@0.3.0")?.func_wrap("read-via-stream", |mut store, ()| {
        let reader = Reader::of(store.data_mut().ctx().ctx.streams[0].clone());
        Ok((input::stream::<T, ErrorCode>(store, reader)?,))
    })?;
    for (number, interface) in [(1, "wasi:cli/stdout@0.3.0"), (2, "wasi:cli/stderr@0.3.0")] {
        linker.instance(interface)?.func_wrap("write-via-stream", move |mut store, (bytes,)| {
            let writer = Writer::of(store.data_mut().ctx().ctx.streams[number].clone());
            Ok((output::drain::<T, ErrorCode>(store, bytes, writer)?,))
        })?;
    }
    Ok(())
}
