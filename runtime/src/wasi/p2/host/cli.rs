//! `wasi:cli`: arguments, environment, exit, the standard streams and whether they are terminals.

use super::file_streams::{FileInput, FileOutput, Position};
use super::link::{self, Call, Nothing, functions};
use crate::Result;
use crate::component::{Linker, Resource};
use crate::error::Context as _;
use crate::wasi::abi::FileType;
use crate::wasi::p2::pipe::{ClosedInputStream, ClosedOutputStream, SinkOutputStream};
use crate::wasi::p2::{DynInputStream, DynOutputStream};
use crate::wasi::resource::Resource as Granted;
use crate::wasi::stdio::{Input, Output};
use crate::wasi::{I32Exit, WasiView};
use std::ffi::OsStr;

struct TerminalInput;
struct TerminalOutput;

pub(super) fn define_streams<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    functions! { linker.instance("wasi:cli/stdin@0.2.12")?; "get-stdin" => stdin(); }
    functions! { linker.instance("wasi:cli/stdout@0.2.12")?; "get-stdout" => stdout(); }
    functions! { linker.instance("wasi:cli/stderr@0.2.12")?; "get-stderr" => stderr(); }
    Ok(())
}

pub(super) fn define_process<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    functions! { linker.instance("wasi:cli/environment@0.2.12")?;
        "get-environment" => environment();
        "get-arguments" => arguments();
        "initial-cwd" => initial_cwd();
    }
    functions! { linker.instance("wasi:cli/exit@0.2.12")?;
        "exit" => exit(status);
        "exit-with-code" => exit_with_code(code);
    }
    link::resource::<T, TerminalInput>(&mut linker.instance("wasi:cli/terminal-input@0.2.12")?, "terminal-input")?;
    link::resource::<T, TerminalOutput>(&mut linker.instance("wasi:cli/terminal-output@0.2.12")?, "terminal-output")?;
    functions! { linker.instance("wasi:cli/terminal-stdin@0.2.12")?; "get-terminal-stdin" => terminal_stdin(); }
    functions! { linker.instance("wasi:cli/terminal-stdout@0.2.12")?; "get-terminal-stdout" => terminal_stdout(); }
    functions! { linker.instance("wasi:cli/terminal-stderr@0.2.12")?; "get-terminal-stderr" => terminal_stderr(); }
    Ok(())
}

/// A component's strings are Unicode, and a name with a replacement character would be that of another file.
pub(super) fn unicode(text: &OsStr, describe: impl FnOnce() -> String) -> Result<String> {
    text.to_str().map(str::to_owned).with_context(|| format!("{} is not UTF-8, which a component needs", describe()))
}

fn environment(call: &mut Call<'_>) -> Result<Vec<(String, String)>> {
    let variable = |name: &OsStr, value: &OsStr| {
        let describe = || format!("the environment variable {name:?}");
        Ok((unicode(name, describe)?, unicode(value, describe)?))
    };
    call.ctx.environment.iter().map(|(name, value)| variable(name, value)).collect()
}

fn arguments(call: &mut Call<'_>) -> Result<Vec<String>> {
    call.ctx.arguments.iter().map(|argument| unicode(argument, || format!("the argument {argument:?}"))).collect()
}

fn initial_cwd(call: &mut Call<'_>) -> Result<Option<String>> {
    Ok(call.ctx.initial_cwd.clone())
}

fn exit(call: &mut Call<'_>, status: Result<(), ()>) -> Result<Nothing> {
    exit_with_code(call, status.is_err().into())
}

fn exit_with_code(_: &mut Call<'_>, code: u8) -> Result<Nothing> {
    Err(I32Exit(code.into()).into())
}

fn stdin(call: &mut Call<'_>) -> Result<Resource<DynInputStream>> {
    let stream: DynInputStream = match &call.ctx.streams[0] {
        Granted::Input(Input::Memory(bytes)) => Box::new(bytes.clone()),
        Granted::Input(Input::File(file)) | Granted::File(file) => {
            Box::new(FileInput::new(file.clone(), Position::Current))
        }
        Granted::Input(Input::Host(stream)) => stream.open(|maker| maker.p2_stream())?,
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
        Granted::Output(Output::Host(stream)) => stream.open(|maker| maker.p2_stream())?,
        _ => Box::new(ClosedOutputStream),
    })
}

fn terminal_stdin(call: &mut Call<'_>) -> Result<Option<Resource<TerminalInput>>> {
    terminal(call, 0, TerminalInput)
}

fn terminal_stdout(call: &mut Call<'_>) -> Result<Option<Resource<TerminalOutput>>> {
    terminal(call, 1, TerminalOutput)
}

fn terminal_stderr(call: &mut Call<'_>) -> Result<Option<Resource<TerminalOutput>>> {
    terminal(call, 2, TerminalOutput)
}

fn terminal<T: Send>(call: &mut Call<'_>, stream: usize, terminal: T) -> Result<Option<Resource<T>>> {
    let is_terminal = match &call.ctx.streams[stream] {
        Granted::File(file) => file.is_terminal(),
        stream => stream.file_type() == FileType::CharacterDevice,
    };
    Ok(is_terminal.then(|| call.table.push(terminal)).transpose()?)
}
