//! `wager run`: links a module with WASI, applies the limits, and calls it.

mod component;
mod wave;

pub use component::name_flag;

use crate::grants::Grants;
use crate::limits::{Limiter, Limits};
use crate::source::{Program, Trust};
use crate::{console, ending, engine, invoke, output, profile, report, threads};
use anyhow::{Context, anyhow, bail};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap_lex::OsStrExt;
use std::ffi::OsString;
use std::io;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use wager::wasi::p1::{self, WasiP1Ctx};
use wager::wasi::threads::Threads;
use wager::wasi::{I32Exit, p0};
use wager::{Config, Engine, ExternType, ThrownException, WasmBacktrace, WasmCoreDump};
use wager::{Error, Func, Instance, Linker, Module, Result, Store, Trap, Val};

/// How many exports a message names before it counts the rest.
const EXPORTS_LISTED: usize = 40;

#[derive(clap::Args)]
pub struct Options {
    /// A .wasm or .wat file, or - for stdin, and the guest's arguments, which may look like options
    #[arg(value_names = ["MODULE", "ARG"], num_args = 1.., required = true, trailing_var_arg = true)]
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    command_line: Vec<OsString>,

    #[command(flatten)]
    grants: Grants,

    /// Call this function instead of the default one, and print its results. A module's takes ARG as parameters; a
    /// component's is written as a call, such as 'area(circle(2))'
    #[arg(long, value_name = "EXPORT")]
    invoke: Option<String>,

    /// Instantiate MODULE first, and offer its exports as imports from NAME
    #[arg(long = "preload", value_name = "NAME=MODULE", value_parser = OsStringValueParser::new().try_map(preload))]
    preloads: Vec<(String, PathBuf)>,

    /// Write a Wasm core dump to FILE if the guest traps
    #[arg(long, value_name = "FILE")]
    coredump: Option<PathBuf>,

    /// guest[,PATH[,INTERVAL]] samples the guest for the Firefox profiler; perfmap is --perf-map
    #[arg(long, value_name = "STRATEGY", value_parser = OsStringValueParser::new().try_map(profile::Strategy::parse))]
    pub profile: Option<profile::Strategy>,

    #[command(flatten)]
    trust: Trust,

    #[command(flatten)]
    limits: Limits,

    #[command(flatten)]
    engine: engine::Options,
}

fn preload(word: OsString) -> Result<(String, PathBuf)> {
    let (name, path) = word.split_once("=").context("expected NAME=MODULE")?;
    Ok((name.to_str().context("NAME is not UTF-8, as the names of imports are")?.to_owned(), path.into()))
}

pub struct Host {
    pub wasi: WasiP1Ctx,
    pub limiter: Limiter,
}

/// What is left to do once the guest has ended, on whichever thread ended it.
pub struct Conclusion {
    modules: Vec<Module>,
    coredump: Option<PathBuf>,
    title: String,
}

impl Conclusion {
    /// Reports any error, and gives the exit status.
    pub fn status<T>(&self, error: Option<&Error>, store: &mut Store<T>) -> Result<i32> {
        // The cache is disposable, so its troubles are not the guest's.
        self.modules.iter().for_each(|module| _ = module.save_cache());
        let Some(error) = error else { return Ok(0) };
        if let Some(&I32Exit(code)) = error.downcast_ref() {
            return Ok(code);
        }
        if !ended_guest(error) {
            return Ok(report::failure(error));
        }
        let status = report::trap(error);
        if let (Some(file), Some(dump)) = (&self.coredump, error.downcast_ref::<WasmCoreDump>()) {
            output::write(file, "the core dump", dump.serialize(store, &self.title))?;
        }
        Ok(status)
    }
}

/// Whether the guest itself ended with `error`, as against never getting to run.
fn ended_guest(error: &Error) -> bool {
    let has_stopped = error.is::<Trap>() || error.is::<I32Exit>() || error.is::<ThrownException>();
    has_stopped || error.is::<WasmBacktrace>() || error.is::<component::BadValue>()
}

pub fn execute(options: &Options) -> Result<i32> {
    let (config, on_load) = (options.engine.with_cache(options.config())?, &mut profile::for_run(options));
    options.engine.with_engine(&config, |engine| options.execute(engine, options.can_start_early(), on_load))
}

/// Is shown the program, and the preloaded modules with their names, before any code runs.
type OnLoad<'a> = &'a mut dyn FnMut(&Program, &[(&str, &Module)]) -> Result<()>;
type OnPreload<'a> = &'a mut dyn FnMut(&[(&str, &Module)]) -> Result<()>;

pub fn execute_with(options: &Options, config: &Config, on_load: OnLoad<'_>) -> Result<i32> {
    options.engine.with_engine(config, |engine| options.execute(engine, false, on_load))
}

impl Options {
    pub fn config(&self) -> Config {
        let mut config = self.engine.config();
        self.limits.configure(&mut config);
        config.coredump_on_trap(self.coredump().is_some());
        if self.profile == Some(profile::Strategy::PerfMap) {
            config.perf_map(true);
        }
        config
    }

    pub fn module(&self) -> &Path {
        self.command_line.first().map_or(Path::new(""), Path::new)
    }

    /// The module's path, for reports.
    pub fn title(&self) -> String {
        self.module().to_string_lossy().into_owned()
    }

    fn coredump(&self) -> Option<&Path> {
        self.coredump.as_deref().or(self.engine.keys().coredump.as_deref())
    }

    /// Whether the guest may run while it is validated. It must not show in any report, nor lose any of its time.
    fn can_start_early(&self) -> bool {
        let has_timeout = self.limits.timeout.or(self.engine.keys().timeout).is_some();
        self.profile.is_none() && self.engine.stats.is_none() && self.preloads.is_empty() && !has_timeout
    }

    /// Runs the guest, reports how it ended, and gives the exit status.
    fn execute(&self, engine: &Engine, starts_early: bool, on_load: OnLoad<'_>) -> Result<i32> {
        let (path, arguments) = self.command_line.split_first().context("no module was named")?;
        let keys = self.engine.keys();
        let mut wasi = self.grants.builder(keys, path, arguments)?;
        let load = if starts_early { Trust::load_early } else { Trust::load };
        // Never dropped: the system frees a large module and its memories faster than they can.
        let program = ManuallyDrop::new(load(&self.trust, engine, path.as_ref())?);
        let module = match &*program {
            Program::Module(module) => module,
            Program::Component(loaded) => {
                // The official tests of WASI 0.3 expect a command's name to have no directory.
                if let Some(name) = Path::new(path).file_name().filter(|_| component::is_p3_command(loaded)) {
                    wasi = self.grants.builder(keys, name, arguments)?;
                }
                // Work on a regular file is short, and costs less than handing it to another thread.
                let wasi = wasi.allow_blocking_current_thread(true).build();
                return component::execute(self, loaded, wasi, &mut || on_load(&program, &[]));
            }
        };
        let mut host = Host { wasi: wasi.build_p1(), limiter: self.limits.limiter(keys) };
        host.wasi.hold_effects_of(module)?;
        let mut guest = ManuallyDrop::new(Guest {
            store: Store::new(engine, host),
            linker: Linker::new(engine),
            modules: Vec::new(),
            threads: None,
        });
        let outcome = self.run(&mut guest, module, arguments, &mut |preloads| on_load(&program, preloads));
        module.finish_validation()?;
        let outcome = guest.end_threads(outcome);
        self.conclusion(&guest.modules).status(outcome.as_ref().err(), &mut guest.store)
    }

    fn conclusion(&self, modules: &[Module]) -> Conclusion {
        Conclusion { modules: modules.to_vec(), coredump: self.coredump().map(Path::to_owned), title: self.title() }
    }

    /// Applies the limits. The guest is watched until the result is dropped.
    fn start_clock<T>(
        &self,
        store: &mut Store<T>,
        limiter: fn(&mut T) -> &mut Limiter,
    ) -> Result<Option<ending::Watchdog>> {
        self.limits.apply(self.engine.keys(), store, limiter)?;
        let deadline = store.deadline();
        if let Some(deadline) = deadline {
            console::set_deadline(deadline);
        }
        deadline.map(ending::Watchdog::start).transpose().context("cannot start the timer")
    }

    fn run(&self, guest: &mut Guest, module: &Module, arguments: &[OsString], on_load: OnPreload<'_>) -> Result<()> {
        let keys = self.engine.keys();
        let path = self.module();
        let load = |path| match self.trust.load(guest.store.engine(), path)? {
            Program::Module(module) => Ok(module),
            Program::Component(_) => bail!("--preload is for core modules, and `{}` is a component", path.display()),
        };
        let preloads = self.preloads.iter().map(|(_, path)| load(path)).collect::<Result<Vec<_>>>()?;
        if !keys.no_wasi {
            p1::add_to_linker_sync(&mut guest.linker, |host: &mut Host| &mut host.wasi)?;
        }
        // Few modules want the old name, and the others should not pay for defining it.
        let mut imports = preloads.iter().chain([module]).flat_map(Module::imports);
        if !keys.no_wasi && !keys.no_preview0 && imports.any(|import| import.module() == p0::MODULE) {
            p0::add_to_linker_sync(&mut guest.linker, |host: &mut Host| &mut host.wasi)?;
        }

        on_load(&Vec::from_iter(self.preloads.iter().map(|(name, _)| &**name).zip(&preloads)))?;
        let watchdog = self.start_clock(&mut guest.store, |host| &mut host.limiter)?;
        for ((name, path), module) in self.preloads.iter().zip(&preloads) {
            let instance = guest.instantiate(module, path)?;
            guest.linker.instance(&mut guest.store, name, instance)?;
        }
        if keys.unknown_imports_trap {
            guest.linker.define_unknown_imports_as_traps(module)?;
        }
        if keys.unknown_imports_default {
            guest.linker.define_unknown_imports_as_default_values(&mut guest.store, module)?;
        }
        if !keys.no_wasi_threads && wager::wasi::threads::is_imported_by(module) {
            // Another thread could end the guest, and report that.
            module.finish_validation()?;
            let conclusion = self.conclusion(&[&preloads[..], std::slice::from_ref(module)].concat());
            guest.threads = Some(threads::link(&mut guest.linker, &mut guest.store, module, conclusion)?);
        }
        let instance = guest.instantiate(module, path)?;
        let has_default_export = matches!(module.get_export(""), Some(ExternType::Func(_)));
        let name = self.invoke.as_deref().unwrap_or(if has_default_export { "" } else { "_start" });
        let function = instance.get_func(&mut guest.store, name).ok_or_else(|| no_function(path, module, name))?;
        // Instantiation has called the initializer, which must not run twice.
        let results = if name == "_initialize" { Vec::new() } else { guest.call(function, name, arguments)? };
        module.finish_validation()?;
        guest.end_threads(Ok(()))?;
        drop(watchdog);
        if self.invoke.is_none() && !has_default_export {
            return Ok(());
        }
        print(results.iter().map(|value| invoke::show(value) + "\n").collect())
    }
}

fn print(results: String) -> Result<()> {
    match console::print(results) {
        Err(error) if error.kind() == io::ErrorKind::TimedOut => Err(Error::from(Trap::Interrupt)),
        printed => printed.map_err(Error::from),
    }
    .context("cannot print the results")
}

fn cannot_instantiate(error: Error, path: &Path) -> Error {
    if ended_guest(&error) { error } else { error.context(format!("cannot instantiate `{}`", path.display())) }
}

struct Guest {
    store: Store<Host>,
    linker: Linker<Host>,
    /// Those that may have run.
    modules: Vec<Module>,
    threads: Option<Threads<Host>>,
}

impl Guest {
    /// If another thread has ended the guest, this waits until that thread has ended the process too.
    fn end_threads<R>(&mut self, outcome: Result<R>) -> Result<R> {
        match self.threads.take() {
            Some(threads) => threads.finish(outcome),
            None => outcome,
        }
    }

    /// Also runs `_initialize`, which a WASI library needs before any other call.
    fn instantiate(&mut self, module: &Module, path: &Path) -> Result<Instance> {
        self.modules.push(module.clone());
        let instance =
            self.linker.instantiate(&mut self.store, module).map_err(|error| cannot_instantiate(error, path))?;
        if let Some(initialize) = instance.get_func(&mut self.store, "_initialize") {
            self.call(initialize, "_initialize", &[])?;
        }
        Ok(instance)
    }

    fn call(&mut self, function: Func, name: &str, words: &[OsString]) -> Result<Vec<Val>> {
        let signature = function.ty(&self.store);
        let parameters = invoke::parameters(name, &signature, words)?;
        let mut results = vec![Val::I32(0); signature.results().len()];
        function.call(&mut self.store, &parameters, &mut results)?;
        Ok(results)
    }
}

fn no_function(path: &Path, module: &Module, name: &str) -> Error {
    let advice = match module.exports().len() {
        0 => "it exports nothing".to_owned(),
        _ => format!("choose one with --invoke; its exports are {}", list(module.exports().map(|it| it.name()))),
    };
    anyhow!("`{}` exports no function `{name}`: {advice}", path.display())
}

fn list(exports: impl ExactSizeIterator<Item = impl AsRef<str>>) -> String {
    let rest = exports.len().saturating_sub(EXPORTS_LISTED);
    let names: Vec<_> =
        exports.take(EXPORTS_LISTED).map(|name| format!("`{}`", name.as_ref().escape_debug())).collect();
    if rest == 0 { names.join(", ") } else { format!("{} and {rest} more", names.join(", ")) }
}
