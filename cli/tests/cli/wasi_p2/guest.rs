//! An instance of the forwarder, on which a test makes the guest's calls.

use super::{forwarder, json};
use crate::wasi::guest::block_on;
use serde_json::{Value, json};
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;
use wager::component::{Component, Instance, Linker, Val};
use wager::wasi::p2::bindings::LinkOptions;
use wager::wasi::sockets::NetworkRefusal;
use wager::wasi::{ResourceTable, WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView, p2};
use wager::{Config, Engine, Store, Trap};

pub static FORWARDER: LazyLock<Component> = LazyLock::new(|| {
    Component::new(&Engine::new(Config::new().epoch_interruption(true)).unwrap(), forwarder::build()).unwrap()
});

pub struct Host {
    pub wasi: WasiCtx,
    pub table: ResourceTable,
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

/// A store in which a call that hangs fails the test.
pub fn store(engine: &Engine, builder: &mut WasiCtxBuilder) -> Store<Host> {
    let mut store = Store::new(engine, Host { wasi: builder.build(), table: ResourceTable::new() });
    store.set_epoch_deadline(1);
    store.set_timeout(Duration::from_secs(120)).unwrap();
    store
}

pub struct Guest {
    pub store: Store<Host>,
    pub instance: Instance,
    is_async: bool,
    refusals: Arc<Mutex<Vec<NetworkRefusal>>>,
}

/// A guest that blocks and one that suspends, each with what `grant` gives it, and with what that returns.
pub fn guests<T>(grant: impl Fn(&mut WasiCtxBuilder) -> T) -> impl Iterator<Item = (Guest, T)> {
    let link = |linker: &mut Linker<Host>, is_async| {
        let options = LinkOptions::default().network_error_code(true).clone();
        match is_async {
            true => p2::add_to_linker_with_options_async(linker, &options),
            false => p2::add_to_linker_with_options_sync(linker, &options),
        }
    };
    guests_of(&FORWARDER, link, grant)
}

/// The same for another forwarder.
pub fn guests_of<T>(
    forwarder: &Component,
    link: fn(&mut Linker<Host>, bool) -> wager::Result<()>,
    grant: impl Fn(&mut WasiCtxBuilder) -> T,
) -> impl Iterator<Item = (Guest, T)> {
    [false, true].into_iter().map(move |is_async| {
        let mut builder = WasiCtx::builder();
        let refusals = Arc::<Mutex<Vec<_>>>::default();
        let observed = refusals.clone();
        builder.on_network_refusal(move |refusal| observed.lock().unwrap().push(refusal.clone()));
        let fixture = grant(&mut builder);

        let mut linker = Linker::new(forwarder.engine());
        let mut store = store(forwarder.engine(), &mut builder);
        link(&mut linker, is_async).unwrap();
        let instance = if is_async {
            block_on(linker.instantiate_async(&mut store, forwarder))
        } else {
            linker.instantiate(&mut store, forwarder)
        };
        (Guest { store, instance: instance.unwrap(), is_async, refusals }, fixture)
    })
}

impl Guest {
    pub fn try_call(&mut self, name: &str, arguments: Value) -> wager::Result<Value> {
        let func = self.instance.get_func(&mut self.store, &*name.replace('.', "-")).expect(name);
        let ty = func.ty(&self.store);
        let arguments = arguments.as_array().unwrap().iter().zip(ty.params());
        let params: Vec<_> = arguments.map(|(value, (_, ty))| json::to_val(value, &ty)).collect();
        let mut results = vec![Val::Bool(false); ty.results().len()];
        match self.is_async {
            true => block_on(func.call_async(&mut self.store, &params, &mut results))?,
            false => func.call(&mut self.store, &params, &mut results)?,
        }
        Ok(results.first().map_or(Value::Null, json::from_val))
    }

    /// The message with which a call ends the guest.
    pub fn trap(&mut self, name: &str, arguments: Value) -> String {
        format!("{:#}", self.try_call(name, arguments).unwrap_err())
    }

    /// Asserts that a call waits until the store's timeout ends it.
    pub fn assert_times_out(&mut self, name: &str, arguments: Value) {
        self.store.set_timeout(Duration::from_millis(50)).unwrap();
        assert_eq!(self.try_call(name, arguments).unwrap_err().downcast::<Trap>().unwrap(), Trap::Interrupt);
    }

    /// Waits until a resource of this kind is ready.
    pub fn wait(&mut self, kind: &str, handle: &Value) {
        let pollable = ok!(self, &format!("{kind}.subscribe"), handle);
        ok!(self, "pollable.block", pollable);
        ok!(self, "pollable.drop", pollable);
    }

    /// The refusals since this was last asked.
    pub fn refusals(&self) -> Vec<NetworkRefusal> {
        std::mem::take(&mut self.refusals.lock().unwrap())
    }
}

pub fn address(address: SocketAddr) -> Value {
    match address {
        SocketAddr::V4(v4) => json!({ "ipv4": { "port": v4.port(), "address": v4.ip().octets() } }),
        SocketAddr::V6(v6) => {
            json!({ "ipv6": { "port": v6.port(), "flow-info": 0, "address": v6.ip().segments(), "scope-id": 0 } })
        }
    }
}

pub fn loopback(port: u16) -> SocketAddr {
    ([127, 0, 0, 1], port).into()
}

/// The address on loopback that a guest has given.
pub fn on_loopback(given: &Value) -> SocketAddr {
    let found = loopback(given["ipv4"]["port"].as_u64().unwrap() as u16);
    assert_eq!(given, &address(found));
    found
}

/// Calls a function with arguments in JSON, and gives its result.
macro_rules! call {
    ($guest:expr, $name:expr $(, $($arguments:tt)*)?) => {
        $guest.try_call($name, serde_json::json!([$($($arguments)*)?])).unwrap()
    };
}

/// The same for a call that must not give an error.
macro_rules! ok {
    ($guest:expr, $name:expr $(, $($arguments:tt)*)?) => {{
        let result = $crate::wasi_p2::guest::call!($guest, $name $(, $($arguments)*)?);
        assert!(result.get("err").is_none(), "{}: {result}", $name);
        result
    }};
}

/// Asserts the result of each of some calls. `!` stands before an error.
macro_rules! check {
    ($guest:expr, $($name:literal $arguments:tt => $(!$error:literal)? $(=$result:tt)?,)+) => {$(
        let expected = serde_json::json!($({ "err": $error })? $($result)?);
        let result = $crate::wasi_p2::guest::check!(@call $guest, $name, $arguments);
        assert_eq!(result, expected, "{}{}", $name, stringify!($arguments));
    )+};
    (@call $guest:expr, $name:expr, ($($arguments:tt)*)) => {
        $crate::wasi_p2::guest::call!($guest, $name, $($arguments)*)
    };
}

pub(crate) use {call, check, ok};
