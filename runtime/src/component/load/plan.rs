//! What is left of a component once it is flattened. Instantiation runs the steps in order.

use super::{ComponentTy, Intrinsic, ItemTy};
use crate::component::abi::{Encoding, FuncTy, ResourceIndex, Ty};
use crate::component::names::NameMap;
use crate::{FuncType, Module, ModuleExport};
use std::sync::Arc;

pub struct Plan {
    pub ty: ComponentTy,
    pub steps: Vec<Step>,
    /// Those of the binary in their order, and then the adapters.
    pub modules: Vec<Module>,
    /// The functions that the host can call.
    pub lifts: Vec<Lift>,
    /// Exports at any depth. The last is the component's own instance.
    pub exports: Vec<(Export, ItemTy)>,
    /// For each resource, the member that defines it, unless it is imported.
    pub definers: Vec<Option<u32>>,
    pub members: Vec<MemberPlan>,
}

/// What the built-ins and the imports of a member ask of the calls into it.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemberPlan {
    pub has_context: bool,
    /// Whether its code can block, and so must run on a fiber of its own.
    pub may_park: bool,
    /// Whether it has cooperative threads, so that even a call that is not async is a task.
    pub has_threads: bool,
}

impl Plan {
    /// The module of each core instance, unless the host gives it.
    pub fn core_instances(&self) -> impl Iterator<Item = Option<&Module>> {
        self.steps.iter().filter_map(|step| match step {
            Step::Instantiate(ModuleRef::Static(index), _) => Some(Some(&self.modules[*index as usize])),
            Step::Instantiate(ModuleRef::Imported(..), _) => Some(None),
            _ => None,
        })
    }
}

pub enum Step {
    /// Makes the next core instance. The arguments are in the order of the module's imports, or if it is imported, in
    /// that of its type's.
    Instantiate(ModuleRef, Box<[CoreDef]>),
    /// Makes the next host functions.
    HostFuncs(Box<[(FuncType, HostDef)]>),
    Destructor(ResourceIndex, CoreDef),
}

/// Imported functions and modules are each numbered in the order of a walk through the imports' types.
#[derive(Clone, Debug)]
pub enum ModuleRef {
    Static(u32),
    Imported(u32, Arc<super::ModuleTy>),
}

/// A core function, table, memory, global or tag.
#[derive(Clone, Debug)]
pub enum CoreDef {
    Export {
        instance: u32,
        name: ExportName,
    },
    Host(u32),
    /// The global that says whether calls out are forbidden.
    Confinement,
    /// The global that holds this slot of the context of a member's running thread.
    Context(u32, u32),
}

#[derive(Clone, Debug)]
pub enum ExportName {
    Index(ModuleExport),
    Text(Arc<str>),
}

/// The options of a `canon lift` or a `canon lower`, and the member that has it.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub member: u32,
    pub memory: Option<CoreDef>,
    pub realloc: Option<CoreDef>,
    pub post_return: Option<CoreDef>,
    pub encoding: Encoding,
    pub is_async: bool,
    pub callback: Option<CoreDef>,
}

impl Options {
    /// The core functions among them.
    pub fn funcs(&self) -> impl Iterator<Item = &CoreDef> {
        [&self.realloc, &self.post_return, &self.callback].into_iter().flatten()
    }
}

#[derive(Clone, Debug)]
pub struct Lift {
    pub ty: Arc<FuncTy>,
    pub core: CoreDef,
    pub options: Options,
}

/// A core function that the runtime implements.
pub enum HostDef {
    /// An imported function, lowered.
    Import {
        func: u32,
        ty: Arc<FuncTy>,
        options: Options,
    },
    ResourceNew(u32, ResourceIndex),
    ResourceRep(u32, ResourceIndex),
    ResourceDrop(u32, ResourceIndex),
    /// A function of another member's that runs as a task, lowered.
    Task {
        caller: Options,
        callee: Lift,
    },
    /// With the type that it names, if any.
    Intrinsic(Intrinsic, Option<Arc<Ty>>, Options),
    /// `thread.new-indirect`, with its member and its table.
    NewThread(u32, CoreDef),
    /// For an adapter: turns the caller's arguments into the callee's.
    Arguments {
        ty: Arc<FuncTy>,
        caller: Options,
        callee: Options,
    },
    /// For an adapter: turns the callee's results into the caller's, and ends the call.
    Results {
        ty: Arc<FuncTy>,
        caller: Options,
        callee: Options,
    },
    /// For an adapter: raises one of [`super::ADAPTER_TRAPS`].
    Trap,
}

pub enum Export {
    /// An index into [`Plan::lifts`].
    Func(u32),
    Module(ModuleRef),
    /// Indices into [`Plan::exports`].
    Instance(NameMap<u32>),
    Type,
}
