//! Calls a component's `wasi:http/incoming-handler`. `ASYNC` chooses which kind of call `call_handle` is.

use crate::component::types::ComponentItem;
use crate::component::{Component, ComponentExportIndex, Instance, InstancePre, Linker, Resource, Type, TypedFunc};
use crate::error::Context as _;
use crate::wasi::http::p2::types::{HostIncomingRequest, HostResponseOutparam};
use crate::{AsContextMut, Engine, Result, ensure};

const INTERFACE: &str = "wasi:http/incoming-handler@0.2.12";

type Request = Resource<HostIncomingRequest>;
type Outparam = Resource<HostResponseOutparam>;

fn find_handle(component: &Component) -> Result<ComponentExportIndex> {
    let interface = component.get_export_index(None, INTERFACE);
    let interface = interface.context("the component exports no `wasi:http/incoming-handler` of a version 0.2.x")?;
    let found = component.get_export(Some(&interface), "handle");
    let Some((ComponentItem::ComponentFunc(ty), index)) = found else {
        crate::bail!("the component's `wasi:http/incoming-handler` has no function `handle`");
    };
    let takes_resources = ty.params().len() == 2 && ty.params().all(|(_, ty)| matches!(ty, Type::Own(_)));
    let message =
        "the component's `handle` must take an `incoming-request` and a `response-outparam`, and give nothing";
    ensure!(takes_resources && ty.results().len() == 0, message);
    Ok(index)
}

/// A component whose imports are resolved and whose handler is found, so that each request only instantiates it.
pub struct ProxyPre<T: 'static, const ASYNC: bool> {
    pre: InstancePre<T>,
    handle: ComponentExportIndex,
}

impl<T: 'static, const ASYNC: bool> ProxyPre<T, ASYNC> {
    /// # Errors
    /// If the component exports no handler.
    pub fn new(instance_pre: InstancePre<T>) -> Result<Self> {
        Ok(Self { handle: find_handle(instance_pre.component())?, pre: instance_pre })
    }

    /// The component's engine.
    pub fn engine(&self) -> &Engine {
        self.pre.engine()
    }

    /// What this was made from.
    pub fn instance_pre(&self) -> &InstancePre<T> {
        &self.pre
    }

    /// Makes an instance.
    pub fn instantiate(&self, mut store: impl AsContextMut<Data = T>) -> Result<Proxy<ASYNC>> {
        let instance = self.pre.instantiate(&mut store)?;
        Proxy::with_handle(store, &instance, self.handle)
    }

    /// Makes an instance in a store that takes async calls.
    pub async fn instantiate_async(&self, mut store: impl AsContextMut<Data = T>) -> Result<Proxy<ASYNC>> {
        let instance = self.pre.instantiate_async(&mut store).await?;
        Proxy::with_handle(store, &instance, self.handle)
    }
}

impl<T: 'static, const ASYNC: bool> Clone for ProxyPre<T, ASYNC> {
    fn clone(&self) -> Self {
        Self { pre: self.pre.clone(), handle: self.handle }
    }
}

/// An instance that answers requests.
#[derive(Clone, Copy, Debug)]
pub struct Proxy<const ASYNC: bool>(IncomingHandler<ASYNC>);

impl<const ASYNC: bool> Proxy<ASYNC> {
    /// Finds the handler of an instance.
    pub fn new(store: impl AsContextMut, instance: &Instance) -> Result<Self> {
        let handle = find_handle(instance.instance_pre(&store).component())?;
        Self::with_handle(store, instance, handle)
    }

    fn with_handle(store: impl AsContextMut, instance: &Instance, handle: ComponentExportIndex) -> Result<Self> {
        Ok(Self(IncomingHandler(instance.get_typed_func(store, handle)?)))
    }

    /// Links and instantiates a component. For many instances, [`ProxyPre`] is faster.
    pub fn instantiate<T>(
        store: impl AsContextMut<Data = T>,
        component: &Component,
        linker: &Linker<T>,
    ) -> Result<Self> {
        ProxyPre::new(linker.instantiate_pre(component)?)?.instantiate(store)
    }

    /// The same in a store that takes async calls.
    pub async fn instantiate_async<T>(
        store: impl AsContextMut<Data = T>,
        component: &Component,
        linker: &Linker<T>,
    ) -> Result<Self> {
        ProxyPre::new(linker.instantiate_pre(component)?)?.instantiate_async(store).await
    }

    /// The interface that it exports.
    pub fn wasi_http_incoming_handler(&self) -> &IncomingHandler<ASYNC> {
        &self.0
    }
}

/// The interface `wasi:http/incoming-handler` of an instance.
#[derive(Clone, Copy, Debug)]
pub struct IncomingHandler<const ASYNC: bool>(TypedFunc<(Request, Outparam), ()>);

impl IncomingHandler<true> {
    /// Has the guest answer a request. It sets the response as soon as it can, and goes on writing the body; so the
    /// host must read that while this runs.
    pub async fn call_handle(&self, store: impl AsContextMut, request: Request, response_out: Outparam) -> Result<()> {
        self.0.call_async(store, (request, response_out)).await
    }
}

impl IncomingHandler<false> {
    /// Has the guest answer a request. Another thread must read a body that is larger than its buffer.
    pub fn call_handle(&self, store: impl AsContextMut, request: Request, response_out: Outparam) -> Result<()> {
        self.0.call(store, (request, response_out))
    }
}
