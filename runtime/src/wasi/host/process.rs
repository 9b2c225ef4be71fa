//! The part of `wasi:cli` that is not streams: arguments, environment, exit and terminals.

use super::link::{self, Call, Function, Immediate, Nothing, functions};
use crate::Result;
use crate::component::{Linker, Resource};
use crate::error::Context as _;
use crate::wasi::abi::FileType;
use crate::wasi::resource::Resource as Granted;
use crate::wasi::{I32Exit, WasiView};
use std::ffi::OsStr;

struct TerminalInput;
struct TerminalOutput;

/// The versions differ only in the name of the function that gives the first working directory.
pub fn define<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>, version: &str, cwd: &'static str) -> Result<()> {
    let name = |interface| format!("wasi:cli/{interface}@{version}");
    let mut interface = linker.instance(&name("environment"))?;
    Immediate(|call, ()| Ok((call.ctx.initial_cwd.clone(),))).define::<T, ASYNC>(&mut interface, cwd)?;
    functions! { interface;
        "get-environment" => environment();
        "get-arguments" => arguments();
    }
    functions! { linker.instance(&name("exit"))?;
        "exit" => exit(status);
        "exit-with-code" => exit_with_code(code);
    }
    link::resource::<T, TerminalInput>(&mut linker.instance(&name("terminal-input"))?, "terminal-input")?;
    link::resource::<T, TerminalOutput>(&mut linker.instance(&name("terminal-output"))?, "terminal-output")?;
    functions! { linker.instance(&name("terminal-stdin"))?; "get-terminal-stdin" => terminal_stdin(); }
    functions! { linker.instance(&name("terminal-stdout"))?; "get-terminal-stdout" => terminal_stdout(); }
    functions! { linker.instance(&name("terminal-stderr"))?; "get-terminal-stderr" => terminal_stderr(); }
    Ok(())
}

/// A component's strings are Unicode, and a name with a replacement character would be that of another file.
pub fn unicode(text: &OsStr, describe: impl FnOnce() -> String) -> Result<String> {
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

fn exit(call: &mut Call<'_>, status: Result<(), ()>) -> Result<Nothing> {
    exit_with_code(call, status.is_err().into())
}

fn exit_with_code(_: &mut Call<'_>, code: u8) -> Result<Nothing> {
    Err(I32Exit(code.into()).into())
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
