//! What a guest is granted, collected before it starts.

use super::descriptor::{Descriptors, Resource};
use super::directory::Directory;
use super::links::Root;
use super::p1::WasiP1Ctx;
use super::pipe::{MemoryInputPipe, MemoryOutputPipe};
use super::stdio::{Input, Output, Stream, Streams};
use crate::Result;
use anyhow::Context;
use cap_std::fs::Dir;
use std::ffi::{OsStr, OsString};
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
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    streams: Streams,
    directories: Vec<Directory>,
}

impl WasiCtxBuilder {
    /// A builder that grants nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends an argument. By custom, the first is the program's name.
    pub fn arg(&mut self, arg: impl AsRef<str>) -> &mut Self {
        self.arg_os(arg.as_ref())
    }

    /// Appends an argument that need not be UTF-8. The guest gets its bytes.
    pub fn arg_os(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        self.arguments.push(arg.as_ref().to_owned());
        self
    }

    /// Appends several arguments.
    pub fn args(&mut self, args: &[impl AsRef<str>]) -> &mut Self {
        args.iter().fold(self, Self::arg)
    }

    /// Appends this process's arguments.
    pub fn inherit_args(&mut self) -> &mut Self {
        std::env::args_os().fold(self, Self::arg_os)
    }

    /// Sets an environment variable, replacing an earlier one of the same name.
    pub fn env(&mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> &mut Self {
        self.env_os(name.as_ref(), value.as_ref())
    }

    /// Like [`env`](Self::env), for a name or a value that need not be UTF-8.
    pub fn env_os(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.environment.retain(|(earlier, _)| earlier != name.as_ref());
        self.environment.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Sets several environment variables.
    pub fn envs(&mut self, variables: &[(impl AsRef<str>, impl AsRef<str>)]) -> &mut Self {
        variables.iter().fold(self, |builder, (name, value)| builder.env(name, value))
    }

    /// Sets all of this process's environment variables.
    pub fn inherit_env(&mut self) -> &mut Self {
        std::env::vars_os().fold(self, |builder, (name, value)| builder.env_os(name, value))
    }

    /// Takes standard input from `pipe`.
    pub fn stdin(&mut self, pipe: MemoryInputPipe) -> &mut Self {
        self.streams.stdin = Stream::Own(Input::Memory(pipe));
        self
    }

    /// Collects standard output in `pipe`.
    pub fn stdout(&mut self, pipe: MemoryOutputPipe) -> &mut Self {
        self.streams.stdout = Stream::Own(Output::Memory(pipe));
        self
    }

    /// Collects standard error in `pipe`.
    pub fn stderr(&mut self, pipe: MemoryOutputPipe) -> &mut Self {
        self.streams.stderr = Stream::Own(Output::Memory(pipe));
        self
    }

    /// Lets the guest read this process's standard input, past the buffer of [`std::io::stdin`].
    pub fn inherit_stdin(&mut self) -> &mut Self {
        self.streams.stdin = Stream::Inherited;
        self
    }

    /// Lets the guest write to this process's standard output, past the buffer of [`std::io::stdout`].
    pub fn inherit_stdout(&mut self) -> &mut Self {
        self.streams.stdout = Stream::Inherited;
        self
    }

    /// Lets the guest write to this process's standard error.
    pub fn inherit_stderr(&mut self) -> &mut Self {
        self.streams.stderr = Stream::Inherited;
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
        self.preopened_dir_os(host_path, guest_path.as_ref(), perms)
    }

    /// Like [`preopened_dir`](Self::preopened_dir), under a name that need not be UTF-8.
    ///
    /// # Errors
    ///
    /// If `host_path` cannot be opened as a directory.
    pub fn preopened_dir_os(
        &mut self,
        host_path: impl AsRef<Path>,
        guest_path: impl AsRef<OsStr>,
        perms: FsPerms,
    ) -> Result<&mut Self> {
        let host_path = host_path.as_ref();
        let handle = Dir::open_ambient_dir(host_path, cap_std::ambient_authority())
            .with_context(|| format!("cannot open the directory `{}`", host_path.display()))?;
        let preopened_as = Some(guest_path.as_ref().to_owned());
        self.directories.push(Directory { preopened_as, ..Directory::new(handle, perms, None) });
        Ok(self)
    }

    /// Moves all that was granted into a context, and leaves the builder as new.
    pub fn build_p1(&mut self) -> WasiP1Ctx {
        let Self { arguments, environment, streams, directories } = std::mem::take(self);
        let root = directories.iter().find_map(Root::from_grant);
        let directories =
            directories.into_iter().map(|directory| Resource::Directory(Directory { root: root.clone(), ..directory }));
        WasiP1Ctx::new(
            arguments,
            environment.into_iter().map(|(name, value)| [name, value].join(OsStr::new("="))).collect(),
            Descriptors::new(streams.into_resources().into_iter().chain(directories)),
        )
    }
}
