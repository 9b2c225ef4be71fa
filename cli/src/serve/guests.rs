//! Links the component, makes the store for each of its instances, and runs a handler of 0.2.

use super::log::Logs;
use super::output::Output;
use super::{Options, slices};
use crate::http::Hooks;
use crate::limits::Limiter;
use crate::run::name_flag;
use anyhow::ensure;
use hyper::body::Incoming;
use hyper::{Request, Response};
use tokio::sync::oneshot;
use wager::component::{Component, Linker, ResourceTable};
use wager::wasi::http::p2::bindings::ProxyPre;
use wager::wasi::http::p2::bindings::http::types::{ErrorCode, Scheme};
use wager::wasi::http::p3::bindings::ServicePre;
use wager::wasi::http::{self, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpView};
use wager::wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView, p2, p3};
use wager::{Engine, Result, Store, StoreContextMut};

/// Any version that is compatible with these will do.
const P2_HANDLER: &str = "wasi:http/incoming-handler@0.2.0";
const P3_HANDLER: &str = "wasi:http/handler@0.3.0";

pub type Answer = Result<Response<WasiBody>, ErrorCode>;

pub struct Host {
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

pub enum Pre {
    P2(ProxyPre<Host>),
    P3(ServicePre<Host>),
}

pub struct Guests {
    pub options: &'static Options,
    pub pre: Pre,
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
        if !keys.no_p3 {
            let add_wasi = if keys.no_wasi { p3::add_to_linker_service_interfaces } else { p3::add_to_linker };
            add_wasi(&mut linker)?;
            http::p3::add_to_linker(&mut linker)?;
        }
        if keys.unknown_imports_trap {
            linker.define_unknown_imports_as_traps(component)?;
        }
        let linked = linker.instantiate_pre(component).map_err(|error| name_flag(error, keys))?;
        let exports = |name| component.get_export_index(None, name).is_some();
        let pre = if exports(P3_HANDLER) && !keys.no_p3 {
            Pre::P3(ServicePre::new(linked)?)
        } else {
            let message = "the component exports no `wasi:http/incoming-handler` 0.2 and no `wasi:http/handler` 0.3";
            ensure!(exports(P2_HANDLER) || exports(P3_HANDLER), message);
            Pre::P2(ProxyPre::new(linked)?)
        };
        let guests = Self { options, pre, http: options.grants.http.context(&keys.http), logs };
        guests.new_store(0)?;
        Ok(guests)
    }

    pub fn engine(&self) -> &Engine {
        match &self.pre {
            Pre::P2(pre) => pre.engine(),
            Pre::P3(pre) => pre.engine(),
        }
    }

    /// Gives an instance that is reused the fuel and the first time slice for another request.
    pub fn renew(&self, mut store: StoreContextMut<'_, Host>) -> Result<()> {
        slices::renew(&mut store);
        self.options.limits.fuel(self.options.engine.keys()).map_or(Ok(()), |fuel| store.set_fuel(fuel))
    }

    /// `id` is the number of the instance's first request.
    pub fn new_store(&self, id: u64) -> Result<Store<Host>> {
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
    pub async fn run(
        &self,
        pre: &ProxyPre<Host>,
        id: u64,
        request: Request<Incoming>,
        answer: oneshot::Sender<Answer>,
    ) -> Result<()> {
        let mut store = self.new_store(id)?;
        let request = store.data_mut().http().new_incoming_request(Scheme::Http, request)?;
        let outparam = store.data_mut().http().new_response_outparam(answer)?;
        let proxy = pre.instantiate_async(&mut store).await?;
        match proxy.wasi_http_incoming_handler().call_handle(&mut store, request, outparam).await {
            Err(error) if matches!(error.downcast_ref(), Some(I32Exit(0))) => Ok(()),
            outcome => outcome,
        }
    }
}
