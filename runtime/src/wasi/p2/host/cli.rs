//! `wasi:cli`: the standard streams.

use super::file_streams::{FileInput, FileOutput, Position};
use super::link::{Call, functions};
use crate::Result;
use crate::component::{Linker, Resource};
use crate::wasi::WasiView;
use crate::wasi::p2::pipe::{ClosedInputStream, ClosedOutputStream, SinkOutputStream};
use crate::wasi::p2::{DynInputStream, DynOutputStream};
use crate::wasi::resource::Resource as Granted;
use crate::wasi::stdio::{Input, Output};

pub(super) fn define_streams<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    functions! { linker.instance("wasi:cli/stdin@0.2.12")?; "get-stdin" => stdin(); }
    functions! { linker.instance("wasi:cli/stdout@0.2.12")?; "get-stdout" => stdout(); }
    functions! { linker.instance("wasi:cli/stderr@0.2.12")?; "get-stderr" => stderr(); }
    Ok(())
}

fn stdin(call: &mut Call<'_>) -> Result<Resource<DynInputStream>> {
    let stream: DynInputStream = match &call.ctx.streams[0] {
        Granted::Input(Input::Memory(bytes)) => Box::new(bytes.clone()),
        Granted::Input(Input::File(file)) | Granted::File(file) => {
            Box::new(FileInput::new(file.clone(), Position::Current))
        }
        Granted::Input(Input::Host(stream)) => stream.open(|maker| maker.p2_stream()),
        _ => Box::new(ClosedInputStream),
    };
    Ok(call.table.push(stream)?)
}

fn stdout(call: &mut Call<'_>) -> Result<Resource<DynOutputStream>> {
    Ok(call.table.push(output(&call.ctx.streams[1])?)?)
}

fn stderr(call: &mut Call<'_>) -> Result<Resource<DynOutputStream>> {
    Ok(call.table.push(output(&call.ctx.streams[2])?)?)
}

fn output(granted: &Granted) -> Result<DynOutputStream> {
    Ok(match granted {
        Granted::Output(Output::Discard) => Box::new(SinkOutputStream),
        Granted::Output(Output::Memory(bytes)) => Box::new(bytes.clone()),
        Granted::Output(Output::File(file)) | Granted::File(file) => {
            Box::new(FileOutput::new(file.clone(), Position::Current))
        }
        Granted::Output(Output::Host(stream)) => stream.open(|maker| maker.p2_stream()),
        _ => Box::new(ClosedOutputStream),
    })
}
