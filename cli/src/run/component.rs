//! `wager run` for a component: links it with WASI, and runs it as a command or calls one of its functions.

use super::wave::{self, Function};
use super::{Options, cannot_instantiate, ended_guest, print};
use crate::groups::Settings;
use crate::http::Hooks;
use crate::limits::Limiter;
use crate::{console, report};
use anyhow::{Context, anyhow, ensure};
use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Once;
use wager::component::{Component, ComponentExportIndex, Linker, ResourceTable, UnknownImportError, Val};
use wager::wasi::http::{self, WasiHttpCtx, WasiHttpCtxView, WasiHttpView};
use wager::wasi::p2::bindings::LinkOptions;
use wager::wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};
use wager::wasi::{p2, p3};
use wager::{Error, Result, Store};

/// Any version that is compatible with these will do. A component that exports both is run by the first.
const COMMANDS: [&str; 2] = ["wasi:cli/run@0.3.0", "wasi:cli/run@0.2.0"];
const HANDLERS: [&str; 2] = ["wasi:http/handler@0.3.0", "wasi:http/incoming-handler@0.2.0"];

/// The packages that `-S cli` stands for.
const PACKAGES: [&str; 6] = ["wasi:cli", "wasi:clocks", "wasi:filesystem", "wasi:io", "wasi:random", "wasi:sockets"];

struct Host {
    wasi: WasiCtx,
    table: ResourceTable,
    http: WasiHttpCtx,
    hooks: Hooks<fn(String)>,
    limiter: Limiter,
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Host {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: &mut self.hooks }
    }
}

/// Only once, since a guest may try for ever.
fn warn_once(text: String) {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| console::print_to_stderr(report::printable(&format!("warning: {text}\n"))));
}

/// Marks an error in lifting or lowering the values of the call, when no frame is left to give it a backtrace.
#[derive(Debug)]
pub struct BadValue;

impl fmt::Display for BadValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the call failed")
    }
}

type OnLoad<'a> = &'a mut dyn FnMut() -> Result<()>;

/// Runs the guest, reports how it ended, and gives the exit status.
pub fn execute(options: &Options, component: &Component, wasi: WasiCtx, on_load: OnLoad<'_>) -> Result<i32> {
    let keys = options.engine.keys();
    ensure!(options.preloads.is_empty(), "--preload is for core modules, and `{}` is a component", options.title());
    ensure!(
        !keys.unknown_imports_default,
        "`-W unknown-imports-default` is for core modules; a component can have `-W unknown-imports-trap`"
    );
    let host = Host {
        wasi,
        table: keys.resource_table(),
        http: options.grants.http.context(&keys.http),
        hooks: Hooks::new(&keys.http, warn_once),
        limiter: options.limits.limiter(keys),
    };
    // Never dropped, as for a core module.
    let mut store = ManuallyDrop::new(Store::new(component.engine(), host));
    let outcome = run(options, component, &mut store, on_load);
    // The cache is disposable, so its troubles are not the guest's.
    _ = component.save_cache();
    options.conclusion(&[]).status(outcome.as_ref().err(), &mut store)
}

fn run(options: &Options, component: &Component, store: &mut Store<Host>, on_load: OnLoad<'_>) -> Result<()> {
    let keys = options.engine.keys();
    let call = options.invoke.as_deref().map(|text| wave::parse_call(component, text)).transpose()?;
    let commands = if keys.no_p3 { &COMMANDS[1..] } else { &COMMANDS };
    let command = find_export(component, commands).and_then(|it| component.get_export_index(Some(&it), "run"));
    if call.is_none() && command.is_none() {
        return Err(no_command(options, component));
    }
    let linker = ManuallyDrop::new(link(options, component)?);
    let unusable = |error| cannot_instantiate(error, options.module());
    let linked = linker.instantiate_pre(component).map_err(|error| unusable(name_flag(error, keys)))?;

    on_load()?;
    let watchdog = options.start_clock(store, |host| &mut host.limiter)?;
    let instance = linked.instantiate(&mut *store).map_err(unusable)?;
    let Some((function, arguments)) = call else {
        let index = command.context("the component is not a command")?;
        let run = instance.get_typed_func::<(), (Result<(), ()>,)>(&mut *store, &index).map_err(unusable)?;
        return run.call(store, ())?.0.map_err(|()| I32Exit(1).into());
    };
    let mut results = vec![Val::Bool(false); function.ty.results().len()];
    let func = instance.get_func(&mut *store, function.index).context("the instance lacks the function")?;
    let called = func.call(&mut *store, &arguments, &mut results);
    called.map_err(|error| if ended_guest(&error) { error } else { error.context(BadValue) })?;
    drop(watchdog);
    print(wave::show(results.pop())? + "\n")
}

fn find_export(component: &Component, names: &[&str]) -> Option<ComponentExportIndex> {
    names.iter().find_map(|name| component.get_export_index(None, *name))
}

pub fn is_p3_command(component: &Component) -> bool {
    find_export(component, &COMMANDS[..1]).is_some()
}

fn is_p3(import: &str) -> bool {
    import.starts_with("wasi:") && import.contains("@0.3.")
}

fn link(options: &Options, component: &Component) -> Result<Linker<Host>> {
    let keys = options.engine.keys();
    let mut linker = Linker::new(component.engine());
    // Defining it takes time, which other components should not pay.
    let has_p3 = !keys.no_p3 && component.component_type().imports(component.engine()).any(|(name, _)| is_p3(name));
    if has_p3 && !keys.no_wasi {
        p3::add_to_linker(&mut linker)?;
    }
    if !keys.no_wasi {
        let mut unstable = LinkOptions::default();
        unstable.network_error_code(keys.has_network_error_code);
        p2::add_to_linker_with_options_sync(&mut linker, &unstable)?;
    }
    match options.grants.http.grants_any(&keys.http) {
        true if keys.no_wasi => http::p2::add_to_linker_sync(&mut linker)?,
        true => http::p2::add_only_http_to_linker_sync(&mut linker)?,
        false => {}
    }
    if has_p3 && options.grants.http.grants_any(&keys.http) {
        http::p3::add_to_linker(&mut linker)?;
    }
    if keys.unknown_imports_trap {
        linker.define_unknown_imports_as_traps(component)?;
    }
    Ok(linker)
}

/// Adds to the error of a missing import what the user can do about it.
pub fn name_flag(error: Error, keys: &Settings) -> Error {
    let Some(missing) = error.downcast_ref::<UnknownImportError>() else { return error };
    let advice = match missing.import().split('/').next() {
        Some(package) if keys.no_wasi && PACKAGES.contains(&package) => "grant it with `-S cli`",
        _ if keys.no_p3 && is_p3(missing.import()) => "grant it with `-S p3`",
        Some("wasi:http") => "grant it with `-S http`, or with --allow-http for some hosts",
        _ => "to run without it until it is called, pass `-W unknown-imports-trap`",
    };
    anyhow!("{error:#}; {advice}")
}

fn no_command(options: &Options, component: &Component) -> Error {
    let advice = match find_export(component, &HANDLERS) {
        _ if options.engine.keys().no_p3 && is_p3_command(component) => {
            return anyhow!("`{}` is a command of WASI 0.3; grant that with `-S p3`", options.title());
        }
        Some(_) => "it handles HTTP requests, so run it with `wager serve`".to_owned(),
        None => wave::advice(&Function::all(component)),
    };
    anyhow!("`{}` does not export `wasi:cli/run` in a version 0.2 or 0.3: {advice}", options.title())
}
