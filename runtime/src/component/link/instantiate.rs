//! Runs a component's plan, to make an instance.

use super::builtins::{Builtin, Call};
use super::host::Lowering;
use super::imports::Imports;
use crate::api::{NumericFunc, numeric_host_func, vm_of_mut};
use crate::component::abi::{Endpoint, FuncTy, ResourceIndex};
use crate::component::concurrent::{self, Site};
use crate::component::func::Lifted;
use crate::component::instance::{InstanceData, MemberData, Status};
use crate::component::load::{CoreDef, ExportName, HostDef, Lift, MemberPlan, ModuleRef, Options, Step};
use crate::component::state::{Member, State};
use crate::component::{Component, Instance, ResourceType};
use crate::error::Context as _;
use crate::vm::{self, HostFuncs};
use crate::{AsContextMut, Engine, Extern, Func, FuncType, Global, Module, Result};
use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

/// A component whose imports a [`Linker`](super::Linker) has resolved, ready to be instantiated in many stores.
pub struct InstancePre<T: 'static>(Arc<Linked<T>>);

struct Linked<T: 'static> {
    component: Component,
    imports: Imports<T>,
    modules: Arc<[Module]>,
    destructors: Arc<[Arc<vm::HostFunc>]>,
}

impl<T: 'static> InstancePre<T> {
    pub(super) fn new(component: &Component, imports: Imports<T>) -> Self {
        let destructors = imports.destructors.iter().map(|(_, func)| func.clone()).collect();
        Self(Arc::new(Linked {
            component: component.clone(),
            modules: imports.modules[..].into(),
            destructors,
            imports,
        }))
    }

    pub(in crate::component) fn from_any(pre: Arc<dyn Any + Send + Sync>) -> Self {
        Self(pre.downcast().unwrap_or_else(|_| unreachable!("an instance is made for its store's type of data")))
    }

    /// The component's resource types, with those that the linker gave for its imports.
    pub(in crate::component) fn resource_types(&self) -> Arc<[ResourceType]> {
        self.0.imports.resource_types[..].into()
    }

    /// The component.
    pub fn component(&self) -> &Component {
        &self.0.component
    }

    /// The component's engine.
    pub fn engine(&self) -> &Engine {
        self.component().engine()
    }

    /// Makes an instance, and runs the start functions of its core modules.
    ///
    /// # Errors
    /// As for a [core instance](crate::Instance::new), of any of those modules.
    pub fn instantiate(&self, mut store: impl AsContextMut<Data = T>) -> Result<Instance> {
        let store = vm_of_mut(&mut store);
        store.engine.ensure_same(self.engine(), "component")?;
        let root = self.add_instance(store)?;
        let mut builder = Builder { linked: &self.0, root, instances: Vec::new(), host_funcs: Vec::new() };
        State::enter(store, root, |store| builder.run(store))?;
        Ok(Instance { store: store.id, root })
    }

    fn add_instance(&self, store: &mut vm::Store) -> Result<u32> {
        let Linked { component, imports, modules, destructors: of_host } = &*self.0;
        let lease = store.engine.lease(vm::Resource::ComponentInstances, 1)?;
        let plan = component.plan();
        let root = State::of(store).instances().len() as u32;
        let id = store.id;
        let mut destructors = vec![None; plan.definers.len()];
        for (func, (resource, _)) in HostFuncs::add(store, of_host.clone())?.zip(&imports.destructors) {
            destructors[resource.0 as usize] = Some(NumericFunc::new(store, Func(func))?);
        }
        store.requires_async |= imports.funcs.iter().any(|func| func.is_async);
        let resource_types = (0..).zip(&plan.definers).map(|(index, definer)| match definer {
            Some(_) => ResourceType::of_guest(id, root, ResourceIndex(index)),
            None => imports.resource_types[index as usize],
        });
        let members = plan.members.iter().map(|member| MemberData {
            context: member.has_context.then(|| [(); 2].map(|()| Global::new_word(store))),
            ..MemberData::default()
        });
        let members = members.collect();
        let instance = InstanceData {
            component: component.clone(),
            pre: self.0.clone(),
            imported_modules: modules.clone(),
            resource_types: resource_types.collect(),
            destructors,
            members,
            funcs: Vec::new(),
            status: Status::Idle,
            _lease: lease,
        };
        State::of(store).add_instance(instance);
        Ok(root)
    }
}

impl<T> Clone for InstancePre<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// What the steps have made so far.
struct Builder<'a, T: 'static> {
    linked: &'a Linked<T>,
    root: u32,
    instances: Vec<crate::Instance>,
    host_funcs: Vec<Func>,
}

impl<T> Builder<'_, T> {
    fn run(&mut self, store: &mut vm::Store) -> Result<()> {
        let plan = self.linked.component.plan();
        for step in &plan.steps {
            match step {
                Step::Instantiate(module, args) => {
                    let instance = self.instantiate(store, module, args)?;
                    self.instances.push(instance);
                }
                Step::HostFuncs(funcs) => {
                    let funcs = funcs
                        .iter()
                        .map(|(ty, func)| self.host_func(store, ty, func).map(Arc::new))
                        .collect::<Result<_>>()?;
                    self.host_funcs.extend(HostFuncs::add(store, funcs)?.map(Func));
                }
                Step::Destructor(resource, func) => {
                    let func = self.func(store, func)?;
                    State::of(store).instance(self.root).destructors[resource.0 as usize] = Some(func);
                }
            }
        }
        for lift in &plan.lifts {
            let func = self.lifted(store, lift)?;
            State::of(store).instance(self.root).funcs.push(func);
        }
        Ok(())
    }

    fn instantiate(&self, store: &mut vm::Store, module: &ModuleRef, args: &[CoreDef]) -> Result<crate::Instance> {
        let (module, imports) = match module {
            ModuleRef::Static(index) => {
                let imports = args.iter().map(|arg| self.item(store, arg)).collect::<Result<Vec<_>>>()?;
                (&self.linked.component.modules()[*index as usize], imports)
            }
            ModuleRef::Imported(index, ty) => {
                let module = &self.linked.modules[*index as usize];
                let args: HashMap<_, _> =
                    ty.imports.iter().map(|((module, name), _)| (&**module, &**name)).zip(args).collect();
                let imports = module.imports().map(|import| self.item(store, args[&(import.module(), import.name())]));
                (module, imports.collect::<Result<_>>()?)
            }
        };
        crate::Instance::new_in(store, module, &imports)
    }

    fn item(&self, store: &mut vm::Store, item: &CoreDef) -> Result<Extern> {
        match item {
            CoreDef::Export { instance, name } => {
                let instance = self.instances[*instance as usize];
                let export = match name {
                    ExportName::Index(export) => Some(*export),
                    ExportName::Text(name) => store.get(instance.0).module.get_export_index(name),
                };
                export.and_then(|export| instance.export_in(store, &export)).context("a core instance lacks an export")
            }
            CoreDef::Host(index) => Ok(self.host_funcs[*index as usize].into()),
            CoreDef::Confinement => {
                let global = State::of(store).confinement.unwrap_or_else(|| Global::new_word(store));
                State::of(store).confinement = Some(global);
                Ok(global.into())
            }
            CoreDef::Context(member, slot) => {
                let globals = State::of(store).member(self.member(*member)).context;
                Ok(globals.context("the instance has no context")?[*slot as usize].into())
            }
        }
    }

    fn func(&self, store: &mut vm::Store, func: &CoreDef) -> Result<NumericFunc> {
        let func = self.item(store, func)?.into_func().context("a core export is not a function")?;
        NumericFunc::new(store, func)
    }

    fn optional_func(&self, store: &mut vm::Store, func: &Option<CoreDef>) -> Result<Option<NumericFunc>> {
        func.as_ref().map(|func| self.func(store, func)).transpose()
    }

    fn member(&self, index: u32) -> Member {
        Member { root: self.root, index }
    }

    fn endpoint(&self, store: &mut vm::Store, options: &Options) -> Result<Endpoint> {
        let unshared = |memory| self.item(store, memory)?.into_memory().context("a function's memory cannot be shared");
        let memory = options.memory.as_ref().map(unshared).transpose()?;
        let realloc = self.optional_func(store, &options.realloc)?;
        let has_context = self.plan_of(options).has_context;
        Ok(Endpoint { member: self.member(options.member), memory, realloc, encoding: options.encoding, has_context })
    }

    fn plan_of(&self, options: &Options) -> MemberPlan {
        self.linked.component.plan().members[options.member as usize]
    }

    fn lifted(&self, store: &mut vm::Store, lift: &Lift) -> Result<Arc<Lifted>> {
        let Lift { ty, core, options } = lift;
        Ok(Arc::new(Lifted {
            ty: ty.clone(),
            core: self.func(store, core)?,
            side: self.endpoint(store, options)?,
            post_return: self.optional_func(store, &options.post_return)?,
            is_async: options.is_async,
            callback: self.optional_func(store, &options.callback)?,
            member: self.plan_of(options),
        }))
    }

    fn lowering(&self, store: &mut vm::Store, ty: &Arc<FuncTy>, options: &Options) -> Result<Arc<Lowering>> {
        Ok(Arc::new(Lowering { ty: ty.clone(), side: self.endpoint(store, options)?, is_async: options.is_async }))
    }

    fn host_func(&self, store: &mut vm::Store, core_type: &FuncType, func: &HostDef) -> Result<vm::HostFunc> {
        let builtin = match func {
            HostDef::Import { func, ty, options } => {
                let func = self.linked.imports.funcs[*func as usize].clone();
                let lowering = self.lowering(store, ty, options)?;
                return Ok(numeric_host_func(core_type, func.is_async, move |store, slots| {
                    (func.body)(store, &lowering, slots)
                }));
            }
            HostDef::ResourceNew(member, resource) => Builtin::ResourceNew(self.member(*member), *resource),
            HostDef::ResourceRep(member, resource) => Builtin::ResourceRep(self.member(*member), *resource),
            HostDef::ResourceDrop(member, resource) => Builtin::ResourceDrop(self.member(*member), *resource),
            HostDef::Arguments { ty, caller, callee } | HostDef::Results { ty, caller, callee } => {
                let post_return = self.optional_func(store, &callee.post_return)?;
                let call = Call {
                    ty: ty.clone(),
                    caller: self.endpoint(store, caller)?,
                    callee: self.endpoint(store, callee)?,
                    post_return,
                };
                if matches!(func, HostDef::Arguments { .. }) {
                    Builtin::Arguments(call)
                } else {
                    Builtin::Results(call)
                }
            }
            HostDef::Trap => Builtin::Trap,
            HostDef::Task { caller, callee } => {
                Builtin::Task(self.lowering(store, &callee.ty, caller)?, self.lifted(store, callee)?)
            }
            HostDef::Intrinsic(intrinsic, ty, options) => {
                let side = self.endpoint(store, options)?;
                Builtin::Intrinsic(Site { intrinsic: *intrinsic, ty: ty.clone(), side, is_async: options.is_async })
            }
            HostDef::NewThread(member, table) => {
                let member = self.member(*member);
                let table = self.item(store, table)?.into_table().context("a core export is not a table")?;
                return Ok(numeric_host_func::<T>(core_type, false, move |store, slots| {
                    concurrent::new_thread(store, member, table, slots)
                }));
            }
        };
        Ok(numeric_host_func::<T>(core_type, false, move |mut store, slots| builtin.run(vm_of_mut(&mut store), slots)))
    }
}
