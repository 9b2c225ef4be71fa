//! Makes the store and the instance for one request, and runs its handler.

use super::log::Logs;
use super::output::Output;
use super::{Options, slices};
use crate::http::Hooks;
use crate::limits::Limiter;
use crate::run::name_flag;
use hyper::body::Incoming;
use hyper::{Request, Response};
use tokio::sync::oneshot;
use wager::component::{Component, Linker, ResourceTable};
use wager::wasi::http::p2::bindings::ProxyPre;
use wager::wasi::http::p2::bindings::http::types::{ErrorCode, Scheme};
use wager::wasi::http::{self, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpView};
use wager::wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView, p2};
use wager::{Engine, Result, Store};

pub type Answer = Result<Response<WasiBody>, ErrorCode>;

struct Host {
    table: ResourceTable,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    hooks: Hooks<Box<dyn FnMut(String) + Send>>,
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

pub struct Guests {
    options: &'static Options,
    pre: ProxyPre<Host>,
    http: WasiHttpCtx,
    logs: Logs,
}

impl Guests {
    /// Fails for whatever would fail every request.
    pub fn new(options: &'static Options, component: &Component, logs: Logs) -> Result<Self> {
        let keys = options.engine.keys();
        let mut linker = Linker::new(component.engine());
        if keys.no_wasi {
            http::p2::add_to_linker_async(&mut linker)?;
        } else {
            p2::add_to_linker_async(&mut linker)?;
            http::p2::add_only_http_to_linker_async(&mut linker)?;
        }
        if keys.unknown_imports_trap {
            linker.define_unknown_imports_as_traps(component)?;
        }
        let pre = ProxyPre::new(linker.instantiate_pre(component).map_err(|error| name_flag(error, keys))?)?;
        let guests = Self { options, pre, http: options.grants.http.context(&keys.http), logs };
        guests.new_store(0)?;
        Ok(guests)
    }

    pub fn engine(&self) -> &Engine {
        self.pre.engine()
    }

    fn new_store(&self, id: u64) -> Result<Store<Host>> {
        let Self { options, logs, .. } = *self;
        let keys = options.engine.keys();
        let mut wasi = options.grants.builder_without_streams(keys, options.component.as_os_str())?;
        wasi.env("INSTANCE_ID", id.to_string());
        let output = |log, name| Output::new(log, (!options.no_logging_prefix).then_some((name, id)));
        if !keys.no_stdout {
            wasi.stdout(output(logs.stdout, "stdout"));
        }
        if !keys.no_stderr {
            wasi.stderr(output(logs.stderr, "stderr"));
        }
        let host = Host {
            table: keys.resource_table(),
            wasi: wasi.build(),
            http: self.http.clone(),
            hooks: Hooks::new(&keys.http, Box::new(move |text| logs.about_request("warning", id, &text))),
            limiter: options.limits.limiter(keys),
        };
        let mut store = Store::new(self.engine(), host);
        slices::share_thread(&mut store);
        options.limits.apply(keys, &mut store, |host| &mut host.limiter)?;
        Ok(store)
    }

    /// Ends when the handler has returned, which may be long after its answer.
    pub async fn run(&self, id: u64, request: Request<Incoming>, answer: oneshot::Sender<Answer>) -> Result<()> {
        let mut store = self.new_store(id)?;
        let request = store.data_mut().http().new_incoming_request(Scheme::Http, request)?;
        let outparam = store.data_mut().http().new_response_outparam(answer)?;
        let proxy = self.pre.instantiate_async(&mut store).await?;
        match proxy.wasi_http_incoming_handler().call_handle(&mut store, request, outparam).await {
            Err(error) if matches!(error.downcast_ref(), Some(I32Exit(0))) => Ok(()),
            outcome => outcome,
        }
    }
}
