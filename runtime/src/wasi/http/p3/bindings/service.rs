//! Calls a component's `wasi:http/handler`.

use crate::component::types::ComponentItem;
use crate::component::{
    Accessor, Component, ComponentExportIndex, Instance, InstancePre, Linker, Resource, Type, TypedFunc,
};
use crate::error::Context as _;
use crate::wasi::http::WasiHttpView;
use crate::wasi::http::p3::{ErrorCode, Request, Response};
use crate::{AsContextMut, Engine, Result, bail, ensure};

const INTERFACE: &str = "wasi:http/handler@0.3.0";

type Answer = Result<Resource<Response>, ErrorCode>;

fn find_handle(component: &Component) -> Result<ComponentExportIndex> {
    let interface = component.get_export_index(None, INTERFACE);
    let interface = interface.context("the component exports no `wasi:http/handler` of a version 0.3.x")?;
    let Some((ComponentItem::ComponentFunc(ty), index)) = component.get_export(Some(&interface), "handle") else {
        bail!("the component's `wasi:http/handler` has no function `handle`");
    };
    let takes_request = ty.params().len() == 1 && ty.params().all(|(_, ty)| matches!(ty, Type::Own(_)));
    let gives_result = matches!(ty.results().next(), Some(Type::Result(_)));
    ensure!(takes_request && gives_result, "the component's `handle` must take a `request`, and give a `result`");
    Ok(index)
}

/// A component whose imports are resolved and whose handler is found.
pub struct ServicePre<T: 'static> {
    pre: InstancePre<T>,
    handle: ComponentExportIndex,
}

impl<T: 'static> ServicePre<T> {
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
    pub fn instantiate(&self, mut store: impl AsContextMut<Data = T>) -> Result<Service> {
        let instance = self.pre.instantiate(&mut store)?;
        Service::with_handle(store, &instance, self.handle)
    }

    /// Makes an instance in a store that takes async calls.
    pub async fn instantiate_async(&self, mut store: impl AsContextMut<Data = T>) -> Result<Service> {
        let instance = self.pre.instantiate_async(&mut store).await?;
        Service::with_handle(store, &instance, self.handle)
    }
}

impl<T: 'static> Clone for ServicePre<T> {
    fn clone(&self) -> Self {
        Self { pre: self.pre.clone(), handle: self.handle }
    }
}

/// An instance that answers requests, any number of them at once.
#[derive(Clone, Copy, Debug)]
pub struct Service(Handler);

impl Service {
    /// Finds the handler of an instance.
    pub fn new(store: impl AsContextMut, instance: &Instance) -> Result<Self> {
        let handle = find_handle(instance.instance_pre(&store).component())?;
        Self::with_handle(store, instance, handle)
    }

    fn with_handle(store: impl AsContextMut, instance: &Instance, handle: ComponentExportIndex) -> Result<Self> {
        Ok(Self(Handler(instance.get_typed_func(store, handle)?)))
    }

    /// Links and instantiates a component. For many instances, [`ServicePre`] is faster.
    pub fn instantiate<T>(
        store: impl AsContextMut<Data = T>,
        component: &Component,
        linker: &Linker<T>,
    ) -> Result<Self> {
        ServicePre::new(linker.instantiate_pre(component)?)?.instantiate(store)
    }

    /// The same in a store that takes async calls.
    pub async fn instantiate_async<T>(
        store: impl AsContextMut<Data = T>,
        component: &Component,
        linker: &Linker<T>,
    ) -> Result<Self> {
        ServicePre::new(linker.instantiate_pre(component)?)?.instantiate_async(store).await
    }

    /// The interface that it exports.
    pub fn wasi_http_handler(&self) -> &Handler {
        &self.0
    }

    /// Has the guest answer a request. It writes the response's body for as long as the event loop goes on.
    ///
    /// # Errors
    /// If the guest is at a limit, or its instance has failed.
    pub async fn handle<T: WasiHttpView>(
        &self,
        accessor: &Accessor<T>,
        request: impl Into<Request>,
    ) -> Result<Result<Response, ErrorCode>> {
        let request = accessor.with(|mut store| request.into().give(store.data_mut().http()))?;
        Ok(match self.0.call_handle(accessor, request).await? {
            Ok(response) => Ok(accessor.with(|mut store| store.data_mut().http().table.delete(response))?),
            Err(code) => Err(code),
        })
    }
}

/// The interface `wasi:http/handler` of an instance.
#[derive(Clone, Copy, Debug)]
pub struct Handler(TypedFunc<(Resource<Request>,), (Answer,)>);

impl Handler {
    /// Its one function.
    pub fn func_handle(&self) -> TypedFunc<(Resource<Request>,), (Answer,)> {
        self.0
    }

    /// As [`Service::handle`], for messages that are in the store's table.
    pub async fn call_handle<T>(&self, accessor: &Accessor<T>, request: Resource<Request>) -> Result<Answer> {
        Ok(self.0.call_concurrent(accessor, (request,)).await?.0)
    }
}
