//! A component answers an HTTP request, as it would within a server of the host's own.

use http_body_util::{BodyExt, Empty};
use wager::component::{Component, Linker, ResourceTable};
use wager::wasi::http::p2::bindings::ProxyPre;
use wager::wasi::http::p2::bindings::http::types::Scheme;
use wager::wasi::http::{WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpView, default_hooks, p2};
use wager::wasi::{WasiCtx, WasiCtxView, WasiView};
use wager::{Engine, Result, Store, format_err};

#[derive(Default)]
struct Host {
    table: ResourceTable,
    wasi: WasiCtx,
    http: WasiHttpCtx,
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Host {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: default_hooks() }
    }
}

async fn answer(pre: ProxyPre<Host>, request: http::Request<Empty<bytes::Bytes>>) -> Result<http::Response<WasiBody>> {
    let mut store = Store::new(pre.engine(), Host::default());
    store.data_mut().http.allow_host("https://api.example.com".parse()?);
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let request = store.data_mut().http().new_incoming_request(Scheme::Http, request)?;
    let outparam = store.data_mut().http().new_response_outparam(sender)?;

    // The guest goes on writing the body after it has set the response.
    let guest = tokio::spawn(async move {
        let proxy = pre.instantiate_async(&mut store).await?;
        proxy.wasi_http_incoming_handler().call_handle(store, request, outparam).await
    });
    match receiver.await {
        Ok(response) => Ok(response?),
        Err(_) => Err(guest.await?.err().unwrap_or_else(|| format_err!("the guest gave no response"))),
    }
}

pub fn main() -> Result<()> {
    let engine = Engine::default();
    let mut linker = Linker::new(&engine);
    p2::add_to_linker_async(&mut linker)?;
    let component = Component::new(&engine, include_str!("hello_http.wat"))?;
    let pre = ProxyPre::new(linker.instantiate_pre(&component)?)?;

    tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        let response = answer(pre, http::Request::get("http://localhost/world").body(Empty::new())?).await?;
        assert_eq!(response.status(), 200);
        assert_eq!(response.into_body().collect().await?.to_bytes(), "Hello, /world\n");
        Ok(())
    })
}
