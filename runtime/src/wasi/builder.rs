//! What a guest is granted, collected before it starts.

use super::cli::{self, StdinStream, StdoutStream};
use super::clocks::{HostMonotonicClock, HostWallClock, WasiClocksCtx};
use super::ctx::WasiCtx;
use super::directory::Directory;
use super::filesystem::FsPerms;
use super::links::Root;
use super::p1::WasiP1Ctx;
use super::random::{Source, WasiRandomCtx};
use super::sockets::{NetworkRefusal, SocketAddrUse, WasiSocketsCtx};
use super::stdio::Streams;
use crate::Result;
use anyhow::Context;
use cap_std::fs::Dir;
use rand_core::Rng;
use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::{future, io};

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
    initial_cwd: Option<String>,
    clocks: WasiClocksCtx,
    random: WasiRandomCtx,
    sockets: WasiSocketsCtx,
    may_block_on_files: bool,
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

    /// Names the guest's working directory. Preview 1 has no such thing, and is not told.
    pub fn initial_cwd(&mut self, path: impl AsRef<str>) -> &mut Self {
        self.initial_cwd = Some(path.as_ref().to_owned());
        self
    }

    /// Takes standard input from one of the streams that [`cli`] lists.
    pub fn stdin(&mut self, stdin: impl StdinStream + 'static) -> &mut Self {
        self.streams.stdin = cli::input(stdin);
        self
    }

    /// Sends standard output to one of the streams that [`cli`] lists.
    pub fn stdout(&mut self, stdout: impl StdoutStream + 'static) -> &mut Self {
        self.streams.stdout = cli::output(stdout);
        self
    }

    /// Sends standard error to one of the streams that [`cli`] lists.
    pub fn stderr(&mut self, stderr: impl StdoutStream + 'static) -> &mut Self {
        self.streams.stderr = cli::output(stderr);
        self
    }

    /// Lets the guest read this process's standard input, past the buffer of [`std::io::stdin`].
    pub fn inherit_stdin(&mut self) -> &mut Self {
        self.stdin(io::stdin())
    }

    /// Lets the guest write to this process's standard output, past the buffer of [`std::io::stdout`].
    pub fn inherit_stdout(&mut self) -> &mut Self {
        self.stdout(io::stdout())
    }

    /// Lets the guest write to this process's standard error.
    pub fn inherit_stderr(&mut self) -> &mut Self {
        self.stderr(io::stderr())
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
            .and_then(super::forbidden::check_grant)
            .with_context(|| format!("cannot open the directory `{}`", host_path.display()))?;
        let preopened_as = Some(guest_path.as_ref().to_owned());
        self.directories.push(Directory { preopened_as, ..Directory::new(handle, perms, None) });
        Ok(self)
    }

    /// Lets an async call work on files and directories on the executor's thread, which saves handing each operation
    /// to another. Sleeps, polls, pipes and the host's streams still suspend the guest.
    pub fn allow_blocking_current_thread(&mut self, enable: bool) -> &mut Self {
        self.may_block_on_files = enable;
        self
    }

    /// Replaces the time of day.
    pub fn wall_clock(&mut self, clock: impl HostWallClock + 'static) -> &mut Self {
        self.clocks.wall = Some(Mutex::new(Box::new(clock)));
        self
    }

    /// Replaces the monotonic clock, and with it the clocks of processor time.
    pub fn monotonic_clock(&mut self, clock: impl HostMonotonicClock + 'static) -> &mut Self {
        self.clocks.monotonic = Some(Mutex::new(Box::new(clock)));
        self
    }

    /// Replaces the source of `random_get`. A guest makes its keys from this.
    pub fn secure_random(&mut self, random: impl Rng + Send + 'static) -> &mut Self {
        self.random.secure = Source::own(random);
        self
    }

    /// Replaces the source that need not be unpredictable, which preview 1 does not use.
    pub fn insecure_random(&mut self, insecure_random: impl Rng + Send + 'static) -> &mut Self {
        self.random.insecure = Source::own(insecure_random);
        self
    }

    /// Fixes the seed for hash tables, which preview 1 does not use.
    pub fn insecure_random_seed(&mut self, insecure_random_seed: u128) -> &mut Self {
        self.random.insecure_seed = Some(insecure_random_seed);
        self
    }

    /// Ends a guest that asks for more than `max_size` random bytes at once. By default a component may have 64 MiB.
    pub fn max_random_size(&mut self, max_size: u64) -> &mut Self {
        self.random.max_size = Some(max_size);
        self
    }

    /// Accepts every network address, for the protocols that [`allow_tcp`](Self::allow_tcp) and
    /// [`allow_udp`](Self::allow_udp) turn on. Like the other network grants, it gives a guest of preview 1 nothing.
    pub fn inherit_network(&mut self) -> &mut Self {
        self.socket_addr_check(|_, _| Box::pin(future::ready(true)))
    }

    /// Has `check` decide on each use of a network address.
    pub fn socket_addr_check<F>(&mut self, check: F) -> &mut Self
    where
        F: Fn(SocketAddr, SocketAddrUse) -> Pin<Box<dyn Future<Output = bool> + Send + Sync>> + Send + Sync + 'static,
    {
        self.sockets.check = Some(Arc::new(check));
        self
    }

    /// Has `observer` told of each use of the network that is refused for want of a grant. The guest decides how often
    /// that is.
    pub fn on_network_refusal(&mut self, observer: impl Fn(&NetworkRefusal) + Send + Sync + 'static) -> &mut Self {
        self.sockets.observer = Some(Arc::new(observer));
        self
    }

    /// Whether the guest may resolve host names.
    pub fn allow_ip_name_lookup(&mut self, enable: bool) -> &mut Self {
        self.sockets.name_lookup = enable;
        self
    }

    /// Whether the guest may use UDP, with the addresses that are accepted.
    pub fn allow_udp(&mut self, enable: bool) -> &mut Self {
        self.sockets.udp = enable;
        self
    }

    /// Whether the guest may use TCP, with the addresses that are accepted.
    pub fn allow_tcp(&mut self, enable: bool) -> &mut Self {
        self.sockets.tcp = enable;
        self
    }

    /// Moves all that was granted into a context, and leaves the builder as new.
    pub fn build(&mut self) -> WasiCtx {
        let Self {
            arguments,
            environment,
            streams,
            directories,
            initial_cwd,
            clocks,
            random,
            sockets,
            may_block_on_files,
        } = std::mem::take(self);
        let root = directories.iter().find_map(Root::from_grant);
        let with_root = |directory| Arc::new(Directory { root: root.clone(), ..directory });
        let directories = directories.into_iter().map(with_root).collect();
        let streams = streams.into_resources();
        WasiCtx {
            arguments,
            environment,
            initial_cwd,
            streams,
            directories,
            clocks,
            random,
            sockets,
            may_block_on_files,
            #[cfg(all(feature = "component-model", feature = "wasi-async"))]
            p2: Default::default(),
            #[cfg(all(feature = "component-model", feature = "wasi-async"))]
            p3: Default::default(),
        }
    }

    /// The same, for preview 1.
    pub fn build_p1(&mut self) -> WasiP1Ctx {
        self.build().into()
    }
}
