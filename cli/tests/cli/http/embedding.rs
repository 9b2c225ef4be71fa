//! `wager::wasi::http` in a host of its own, with blocking and with async calls.

use super::guest;
use super::outgoing::{DENIED, TEAPOT, TOO_MANY};
use super::wire::{self, assert_untouched, upstream};
use http_body_util::{BodyExt, Empty, Full};
use hyper::http::request::Parts;
use hyper::{Request, Response};
use std::time::Duration;
use tokio::sync::oneshot;
use wager::component::{Component, Linker, Resource, ResourceTable};
use wager::wasi::http::p2::bindings::http::types::{ErrorCode, IncomingRequest, ResponseOutparam, Scheme};
use wager::wasi::http::p2::bindings::{ProxyPre, sync};
use wager::wasi::http::{self, HostPattern, RequestOptions, WasiBody};
use wager::wasi::http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView};
use wager::wasi::{WasiCtx, WasiCtxView, WasiView, p2};
use wager::{Config, Engine, Store, Trap};

#[derive(Default)]
struct Hooks {
    denied: Vec<String>,
    /// Whether it answers requests itself, with their URI.
    is_mock: bool,
}

type Work = Box<dyn Future<Output = http::Result<()>> + Send>;

impl WasiHttpHooks for Hooks {
    fn request_denied(&mut self, request: &Parts) {
        self.denied.push(request.uri.to_string());
    }

    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        outcome: Work,
    ) -> Box<dyn Future<Output = http::Result<(Response<WasiBody>, Work)>> + Send> {
        if !self.is_mock {
            return http::default_hooks().send_request(request, options, outcome);
        }
        let body = Full::from(request.uri().to_string()).map_err(Into::into).boxed_unsync();
        Box::new(async { Ok((Response::new(body), outcome)) })
    }
}

#[derive(Default)]
struct Host {
    table: ResourceTable,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    hooks: Hooks,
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

type Answer = oneshot::Receiver<Result<Response<WasiBody>, ErrorCode>>;

fn arguments(store: &mut Store<Host>, path: &str) -> (Resource<IncomingRequest>, Resource<ResponseOutparam>, Answer) {
    let request = Request::get(path).header("host", "test").body(Empty::new()).unwrap();
    let (sender, receiver) = oneshot::channel();
    let mut http = store.data_mut().http();
    (http.new_incoming_request(Scheme::Https, request).unwrap(), http.new_response_outparam(sender).unwrap(), receiver)
}

fn blocking_pre(engine: &Engine, routes: &[(&str, &str)]) -> sync::ProxyPre<Host> {
    let mut linker = Linker::new(engine);
    p2::add_to_linker_sync(&mut linker).unwrap();
    http::p2::add_only_http_to_linker_sync(&mut linker).unwrap();
    let component = Component::new(engine, guest::component(routes)).unwrap();
    sync::ProxyPre::new(linker.instantiate_pre(&component).unwrap()).unwrap()
}

fn call(pre: &sync::ProxyPre<Host>, store: &mut Store<Host>, path: &str) -> wager::Result<String> {
    let (request, outparam, mut answer) = arguments(store, path);
    pre.instantiate(&mut *store)?.wasi_http_incoming_handler().call_handle(store, request, outparam)?;
    let body = answer.try_recv()??.into_body().collect();
    let bytes = tokio::runtime::Builder::new_current_thread().build()?.block_on(body)?.to_bytes();
    Ok(String::from_utf8(bytes.into())?)
}

#[test]
fn a_blocking_call_needs_no_runtime() {
    let engine = Engine::default();
    let pre = blocking_pre(&engine, &[]);
    let mut store = Store::new(&engine, Host::default());
    let (address, _upstream) = upstream(TEAPOT);
    let path = format!("/http/{address}");
    assert_eq!(call(&pre, &mut store, &path).unwrap(), DENIED);
    assert_eq!(store.data().hooks.denied, [format!("http://{address}/a?b")]);
    store.data_mut().http.allow_host(address.to_string().parse().unwrap());
    assert_eq!(call(&pre, &mut store, &path).unwrap(), "tea");
}

#[test]
fn a_hook_sees_only_what_a_check_has_allowed() {
    let engine = Engine::default();
    let pre = blocking_pre(&engine, &[]);
    let (listener, address) = wire::listener();
    let mut store = Store::new(&engine, Host { hooks: Hooks { is_mock: true, ..Hooks::default() }, ..Host::default() });
    store
        .data_mut()
        .http
        .allow_requests(|request| request.method == "GET" && request.uri.scheme_str() == Some("https"));
    assert_eq!(call(&pre, &mut store, &format!("/http/{address}")).unwrap(), DENIED);
    assert_eq!(call(&pre, &mut store, &format!("/https/{address}")).unwrap(), format!("https://{address}/a?b"));
    assert_untouched(&listener);
}

#[test]
fn connections_are_limited_and_a_timeout_ends_the_wait_for_one() {
    let engine = Engine::new(Config::new().epoch_interruption(true)).unwrap();
    let send = "(call $send (call $new_request (i32.const 0)) (i32.const 0))";
    let pre =
        blocking_pre(&engine, &[("/three/", &format!("(drop {send}) (drop {send}) (call $show_response {send})"))]);
    let (_silent, address) = wire::listener();
    let mut store = Store::new(&engine, Host::default());
    store.set_timeout(Duration::MAX).unwrap();
    store.data_mut().http.allow_all_hosts().set_connection_limit(2);
    assert_eq!(call(&pre, &mut store, &format!("/three/{address}")).unwrap(), TOO_MANY);

    // A clone counts for itself.
    let mut store = Store::new(&engine, Host { http: store.data().http.clone(), ..Host::default() });
    store.set_timeout(Duration::from_millis(300)).unwrap();
    let error = call(&pre, &mut store, &format!("/http/{address}")).unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&Trap::Interrupt), "{error:?}");
}

#[tokio::test]
async fn an_async_call_waits_for_the_reader_of_its_body() {
    let engine = Engine::default();
    let mut linker = Linker::new(&engine);
    http::p2::add_to_linker_async(&mut linker).unwrap();
    let component = Component::new(&engine, guest::component(&[])).unwrap();
    let pre = ProxyPre::new(linker.instantiate_pre(&component).unwrap()).unwrap();
    let mut store = Store::new(&engine, Host::default());
    let (request, outparam, answer) = arguments(&mut store, "/endless");
    let guest = tokio::spawn(async move {
        let proxy = pre.instantiate_async(&mut store).await?;
        proxy.wasi_http_incoming_handler().call_handle(store, request, outparam).await
    });

    // There is one thread, so this runs only when the guest has filled its buffer.
    let mut body = answer.await.unwrap().unwrap().into_body();
    for _ in 0..3 {
        let size = body.frame().await.unwrap().unwrap().into_data().unwrap().len();
        assert!((1..=http::p2::DEFAULT_OUTGOING_BODY_CHUNK_SIZE).contains(&size), "{size}");
    }
    // The guest traps when a write fails.
    drop(body);
    assert_eq!(guest.await.unwrap().unwrap_err().downcast_ref(), Some(&Trap::UnreachableCodeReached));
}

#[test]
fn a_pattern_matches_whole_names_and_ports() {
    let cases = [
        (
            "Example.test",
            "https://EXAMPLE.test/ http://example.test:80/",
            "http://example.test:443/ http://a.example.test/",
        ),
        ("example.test", "http://example.test:/", "http://example.test@other.test/ http://example.test:99999/ /path"),
        ("https://example.test/", "https://example.test/a", "http://example.test/ https://example.test.other.test/"),
        ("*.example.test:8080", "http://a.b.example.test:8080/", "http://aexample.test:8080/ http://a.example.test/"),
        ("[0:0::1]:*", "http://[::1]:9/", "http://[::2]:9/"),
        ("https://*", "https://any.test/", "http://any.test/ https://any.test:22/"),
    ];
    for (text, inside, outside) in cases {
        let pattern: HostPattern = text.parse().unwrap();
        for (uris, expected) in [(inside, true), (outside, false)] {
            for uri in uris.split(' ') {
                assert_eq!(pattern.matches(&uri.parse().unwrap()), expected, "{text} and {uri}");
            }
        }
    }
    for text in ["", "ftp://a", "a/b", "a b", "u@a", "a:x", "a:1:*", "a*.test", "*a.test", "*.", "::1", "a,b"] {
        assert!(text.parse::<HostPattern>().is_err(), "{text}");
    }
}

#[test]
fn a_blocking_call_of_0_3_needs_no_runtime() {
    let mut config = Config::new();
    config.wasm_component_model_async_stackful(true).wasm_component_model_more_async_builtins(true);
    let engine = Engine::new(&config).unwrap();
    let mut linker = Linker::new(&engine);
    http::p3::add_to_linker(&mut linker).unwrap();
    let component = Component::new(&engine, super::reuse::service()).unwrap();
    let mut store = Store::new(&engine, Host::default());
    let service = http::p3::bindings::Service::instantiate(&mut store, &component, &linker).unwrap();
    let (address, upstream) = upstream(TEAPOT);
    let forward = |store: &mut Store<Host>| {
        let request =
            Request::post(format!("http://{address}/forward")).body(Full::<bytes::Bytes>::from("ping")).unwrap();
        let (request, _) = http::p3::Request::from_http(http::default_hooks(), request);
        let request = store.data_mut().table.push(request).unwrap();
        service.wasi_http_handler().func_handle().call(store, (request,)).unwrap().0
    };
    assert_eq!(forward(&mut store).err(), Some(ErrorCode::HttpRequestDenied));
    store.data_mut().http.allow_host(address.to_string().parse().unwrap());
    let response = forward(&mut store).unwrap();
    assert_eq!(store.data_mut().table.delete(response).unwrap().status, 418);
    assert_eq!(upstream.join().unwrap().1, b"ping");
    assert!(store.data().table.is_empty());
}
