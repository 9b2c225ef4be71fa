//! What a guest is granted, collected before it starts.

use super::descriptor::{Descriptors, Directory, Resource};
use super::p1::WasiP1Ctx;
use super::pipe::{MemoryInputPipe, MemoryOutputPipe};
use super::stdio::{Input, Output};
use crate::Result;
use anyhow::Context;
use cap_std::fs::Dir;
use std::path::Path;

/// What a guest may do beneath a directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FsPerms {
    /// List directories and read files. Every change fails with `EPERM`.
    ReadOnly,
    /// Also create, write, rename and remove.
    ReadWrite,
}

/// Builds the WASI state of one store.
///
/// At first a guest has no arguments, variables or directories, its input is empty and its output is discarded.
/// It can always read the clocks and get random bytes.
#[derive(Debug, Default)]
pub struct WasiCtxBuilder {
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    stdin: Input,
    stdout: Output,
    stderr: Output,
    directories: Vec<Directory>,
}

impl WasiCtxBuilder {
    /// A builder that grants nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends an argument. By custom, the first is the program's name.
    pub fn arg(&mut self, arg: impl AsRef<str>) -> &mut Self {
        self.arguments.push(arg.as_ref().to_owned());
        self
    }

    /// Appends several arguments.
    pub fn args(&mut self, args: &[impl AsRef<str>]) -> &mut Self {
        args.iter().fold(self, Self::arg)
    }

    /// Appends this process's arguments, with U+FFFD for what is not UTF-8.
    pub fn inherit_args(&mut self) -> &mut Self {
        std::env::args_os().fold(self, |builder, arg| builder.arg(arg.to_string_lossy()))
    }

    /// Sets an environment variable, replacing an earlier one of the same name.
    pub fn env(&mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> &mut Self {
        self.environment.retain(|(earlier, _)| earlier != name.as_ref());
        self.environment.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Sets several environment variables.
    pub fn envs(&mut self, variables: &[(impl AsRef<str>, impl AsRef<str>)]) -> &mut Self {
        variables.iter().fold(self, |builder, (name, value)| builder.env(name, value))
    }

    /// Sets all of this process's environment variables, with U+FFFD for what is not UTF-8.
    pub fn inherit_env(&mut self) -> &mut Self {
        std::env::vars_os()
            .fold(self, |builder, (name, value)| builder.env(name.to_string_lossy(), value.to_string_lossy()))
    }

    /// Takes standard input from `pipe`.
    pub fn stdin(&mut self, pipe: MemoryInputPipe) -> &mut Self {
        self.stdin = Input::Memory(pipe);
        self
    }

    /// Collects standard output in `pipe`.
    pub fn stdout(&mut self, pipe: MemoryOutputPipe) -> &mut Self {
        self.stdout = Output::Memory(pipe);
        self
    }

    /// Collects standard error in `pipe`.
    pub fn stderr(&mut self, pipe: MemoryOutputPipe) -> &mut Self {
        self.stderr = Output::Memory(pipe);
        self
    }

    /// Lets the guest read this process's standard input, past the buffer of [`std::io::stdin`].
    pub fn inherit_stdin(&mut self) -> &mut Self {
        self.stdin = Input::Host(rustix::stdio::stdin());
        self
    }

    /// Lets the guest write to this process's standard output, past the buffer of [`std::io::stdout`].
    pub fn inherit_stdout(&mut self) -> &mut Self {
        self.stdout = Output::Host(rustix::stdio::stdout());
        self
    }

    /// Lets the guest write to this process's standard error.
    pub fn inherit_stderr(&mut self) -> &mut Self {
        self.stderr = Output::Host(rustix::stdio::stderr());
        self
    }

    /// Inherits all three standard streams. A guest that closes one closes it only for itself.
    pub fn inherit_stdio(&mut self) -> &mut Self {
        self.inherit_stdin().inherit_stdout().inherit_stderr()
    }

    /// Grants the directory `host_path` and all beneath it, under the name `guest_path`.
    ///
    /// # Errors
    ///
    /// If `host_path` cannot be opened as a directory.
    pub fn preopened_dir(
        &mut self,
        host_path: impl AsRef<Path>,
        guest_path: impl AsRef<str>,
        perms: FsPerms,
    ) -> Result<&mut Self> {
        let host_path = host_path.as_ref();
        let handle = Dir::open_ambient_dir(host_path, cap_std::ambient_authority())
            .with_context(|| format!("cannot open the directory `{}`", host_path.display()))?;
        self.directories.push(Directory::new(handle, perms, Some(guest_path.as_ref().to_owned())));
        Ok(self)
    }

    /// Moves all that was granted into a context, and leaves the builder as new.
    pub fn build_p1(&mut self) -> WasiP1Ctx {
        let Self { arguments, environment, stdin, stdout, stderr, directories } = std::mem::take(self);
        let streams = [Resource::Input(stdin), Resource::Output(stdout), Resource::Output(stderr)];
        WasiP1Ctx::new(
            arguments,
            environment.iter().map(|(name, value)| format!("{name}={value}")).collect(),
            Descriptors::new(streams.into_iter().chain(directories.into_iter().map(Resource::Directory))),
        )
    }
}
