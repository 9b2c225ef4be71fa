//! `wager serve`: answers HTTP requests with a component of `wasi:http` 0.2 or 0.3.

mod client;
mod guests;
mod handler;
mod headers;
mod listener;
mod log;
mod output;
mod reuse;
mod slices;
mod streamed;

use crate::grants::Grants;
use crate::limits::{self, Limits};
use crate::source::{Program, Trust};
use crate::{engine, signals};
use anyhow::{Context, bail, ensure};
use clap::value_parser;
use guests::Guests;
use handler::Handler;
use headers::Headers;
use listener::Listener;
use log::Logs;
use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;
use tokio::sync::watch;
use wager::{Engine, Result};

/// For one request, from the start of its instance to the end of its handler.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// For one instance. CPython and SpiderMonkey start with about 20 MiB.
const DEFAULT_MAX_MEMORY: usize = 512 << 20;

#[derive(clap::Args)]
#[command(
    after_help = "--timeout and --fuel are for each request, and the other limits for each instance. By default, --timeout is 30s and --max-memory is 512MiB."
)]
pub struct Options {
    /// A component that exports wasi:http/incoming-handler 0.2 or wasi:http/handler 0.3
    #[arg(value_name = "COMPONENT", value_hint = clap::ValueHint::FilePath)]
    component: PathBuf,

    /// Where to listen; 0.0.0.0:8080 takes requests from other machines, and port 0 any free port
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    addr: SocketAddr,

    /// Also listen here, and shut down at the first connection
    #[arg(long, value_name = "IP:PORT")]
    shutdown_addr: Option<SocketAddr>,

    /// Set this header on every request, in place of the client's; @FILE has one on each line
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,

    /// Write the guest's lines without `stdout [ID] :: ` or `stderr [ID] :: `
    #[arg(long)]
    no_logging_prefix: bool,

    /// The most requests that guests handle at once; further ones wait
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    max_concurrent_requests: u32,

    /// The most open connections; further ones wait
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    max_concurrent_connections: u32,

    /// The most bytes in a request's first line and headers
    #[arg(long, value_name = "SIZE", default_value = "64KiB", value_parser = header_size)]
    max_header_size: usize,

    /// Close a connection that takes this long to send its next request's headers, or to read any of a response
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = client_timeout)]
    client_timeout: Duration,

    /// The most requests that one instance of a 0.3 component gets in all; one of 0.2 gets only one
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = value_parser!(u64).range(1..))]
    max_instance_reuse_count: u64,

    /// The most requests that one instance of a 0.3 component handles at once
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u64).range(1..))]
    max_instance_concurrent_reuse_count: u64,

    /// Drop an instance of a 0.3 component that has had no request for this long
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = idle_timeout)]
    idle_instance_timeout: Duration,

    #[command(flatten)]
    grants: Grants,

    #[command(flatten)]
    trust: Trust,

    #[command(flatten)]
    limits: Limits,

    #[command(flatten)]
    engine: engine::Options,
}

fn header_size(text: &str) -> Result<usize> {
    let size = limits::size(text)?;
    ensure!((256..=16 << 20).contains(&size), "expected a size from 256 bytes to 16MiB");
    Ok(size)
}

fn client_timeout(text: &str) -> Result<Duration> {
    let timeout = humantime::parse_duration(text)?;
    ensure!(!timeout.is_zero(), "no client is that fast");
    // hyper adds it to the present, and panics if that overflows.
    Ok(timeout.min(Duration::from_secs(u32::MAX.into())))
}

/// A bare number is seconds, as in Wasmtime.
fn idle_timeout(text: &str) -> Result<Duration> {
    Ok(text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text))?)
}

pub fn execute(mut options: Box<Options>) -> Result<i32> {
    let timeout = options.limits.fill_in(options.engine.keys(), DEFAULT_TIMEOUT, DEFAULT_MAX_MEMORY);
    // Requests need them until the process ends.
    let options: &Options = Box::leak(options);
    let (stop, _) = watch::channel(false);
    let on_signal = stop.clone();
    signals::catch_shutdown(move || _ = on_signal.send_replace(true));

    let mut config = options.engine.config();
    options.limits.configure(&mut config);
    let config = options.engine.with_cache(config)?;
    options.engine.with_engine(&config, |engine| serve(options, engine, timeout, stop))
}

fn serve(options: &'static Options, engine: &Engine, timeout: Duration, stop: watch::Sender<bool>) -> Result<i32> {
    let headers = Headers::parse(&options.headers)?;
    let Program::Component(component) = options.trust.load(engine, &options.component)? else {
        bail!("`{}` is a core module, and only a component can be served", options.component.display());
    };
    let logs = Logs::start().context("cannot start the log")?;
    let guests = Guests::new(options, &component, logs)
        .with_context(|| format!("cannot serve `{}`", options.component.display()))?;
    let handler = Handler::start(guests, headers, logs, options.max_concurrent_requests, timeout)?;

    // Never dropped, which would wait for any work on files that a guest has left behind.
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_name("wager-serve").build();
    let runtime = ManuallyDrop::new(runtime.context("cannot start the server's threads")?);
    let listener = runtime.block_on(Listener::bind(options, handler, logs, stop))?;
    // On a worker, a connection starts on the thread that has accepted it.
    runtime.block_on(runtime.spawn(listener.serve()))?;

    // The cache is disposable, so its troubles are not the server's.
    _ = component.save_cache();
    logs.flush();
    Ok(0)
}
