//! Writes a plan's steps, and keeps the flattening within its limits.
//!
//! Host functions and adapters are held back until a step needs them, so that many are made at once.

use super::adapter::Adapters;
use super::plan::Lift;
use super::{CoreDef, ExportName, HostDef, MemberPlan, ModuleRef, Options, Step};
use crate::component::abi::{Flat, Kind, ResourceIndex, Ty};
use crate::component::limits::{MAX_DEFINITIONS, MAX_INSTANCES};
use crate::{Engine, FuncType, Module, Result, ValType, ensure};
use std::sync::Arc;

pub struct Planner {
    pub engine: Engine,
    pub steps: Vec<Step>,
    pub modules: Vec<Module>,
    /// They are numbered after the modules.
    pub adapter_binaries: Vec<Vec<u8>>,
    pub definers: Vec<Option<u32>>,
    pub members: Vec<MemberPlan>,
    pub unit: Arc<Ty>,
    /// Whether a core module could throw, so that adapters must catch.
    pub may_throw: bool,
    core_instances: u32,
    /// Those that a step makes already.
    made_host_funcs: u32,
    host_funcs: Vec<(FuncType, HostDef)>,
    adapters: Option<Adapters>,
    work: usize,
}

impl Planner {
    pub fn new(engine: &Engine, modules: Vec<Module>) -> Self {
        Self {
            engine: engine.clone(),
            steps: Vec::new(),
            may_throw: modules.iter().any(|module| !module.vm().info().tags.is_empty()),
            modules,
            adapter_binaries: Vec::new(),
            definers: Vec::new(),
            members: Vec::new(),
            unit: Ty::new(Kind::Tuple, []).into(),
            core_instances: 0,
            made_host_funcs: 0,
            host_funcs: Vec::new(),
            adapters: None,
            work: 0,
        }
    }

    pub fn count(&mut self, definitions: usize) -> Result<()> {
        self.work += definitions;
        ensure!(
            self.work <= MAX_DEFINITIONS,
            "the component's nested instances have more than {MAX_DEFINITIONS} definitions in all"
        );
        Ok(())
    }

    /// For something whose name is copied or compared.
    pub fn count_name(&mut self, name: &str) -> Result<()> {
        const BYTES_PER_DEFINITION: usize = 128;
        self.count(1 + name.len() / BYTES_PER_DEFINITION)
    }

    fn ensure_room_for_instance(&self) -> Result<()> {
        let instances = self.members.len() + self.core_instances as usize;
        ensure!(instances < MAX_INSTANCES, "the component makes more than {MAX_INSTANCES} instances");
        Ok(())
    }

    pub fn add_member(&mut self) -> Result<u32> {
        self.ensure_room_for_instance()?;
        self.members.push(MemberPlan::default());
        Ok(self.members.len() as u32 - 1)
    }

    pub fn add_resource(&mut self, definer: Option<u32>) -> ResourceIndex {
        self.definers.push(definer);
        ResourceIndex(self.definers.len() as u32 - 1)
    }

    pub fn add_destructor(&mut self, resource: ResourceIndex, func: CoreDef) -> Result<()> {
        self.flush_for([&func])?;
        self.steps.push(Step::Destructor(resource, func));
        Ok(())
    }

    pub fn instantiate(&mut self, module: ModuleRef, args: Box<[CoreDef]>) -> Result<u32> {
        self.flush()?;
        self.ensure_room_for_instance()?;
        self.steps.push(Step::Instantiate(module, args));
        self.core_instances += 1;
        Ok(self.core_instances - 1)
    }

    pub fn add_host_func(&mut self, params: &[Flat], results: &[Flat], func: HostDef) -> Result<CoreDef> {
        match &func {
            HostDef::Import { options, .. } | HostDef::Intrinsic(_, _, options) => self.flush_for(options.funcs())?,
            HostDef::Task { caller, callee } => self.flush_for_call(caller, callee)?,
            _ => {}
        }
        let value = |flat: &Flat| match flat {
            Flat::I32 => ValType::I32,
            Flat::I64 => ValType::I64,
            Flat::F32 => ValType::F32,
            Flat::F64 => ValType::F64,
        };
        let ty = FuncType::try_new(&self.engine, params.iter().map(value), results.iter().map(value))?;
        self.host_funcs.push((ty, func));
        Ok(CoreDef::Host(self.made_host_funcs + self.host_funcs.len() as u32 - 1))
    }

    /// The core function through which `caller` calls a function of another member.
    pub fn add_adapter(&mut self, caller: Options, callee: &Lift, is_reentrant: bool) -> Result<CoreDef> {
        // An adapter takes as long to load as this many other definitions.
        self.count(32)?;
        self.flush_for_call(&caller, callee)?;
        let mut adapters = match self.adapters.take() {
            Some(adapters) => adapters,
            None => Adapters::new(self)?,
        };
        let name = adapters.add(self, caller, callee, is_reentrant)?;
        self.adapters = Some(adapters);
        // The adapters are instantiated before any other module.
        Ok(CoreDef::Export { instance: self.core_instances, name: ExportName::Text(name.into()) })
    }

    fn flush_for_call(&mut self, caller: &Options, callee: &Lift) -> Result<()> {
        self.flush_for(caller.funcs().chain(callee.options.funcs()).chain([&callee.core]))
    }

    fn flush_for<'a>(&mut self, needed: impl IntoIterator<Item = &'a CoreDef>) -> Result<()> {
        let is_held_back = |item: &CoreDef| match *item {
            CoreDef::Export { instance, .. } => instance == self.core_instances,
            CoreDef::Host(index) => index >= self.made_host_funcs,
            CoreDef::Confinement | CoreDef::Context(..) => false,
        };
        if needed.into_iter().any(is_held_back) { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        if !self.host_funcs.is_empty() {
            self.made_host_funcs += self.host_funcs.len() as u32;
            self.steps.push(Step::HostFuncs(std::mem::take(&mut self.host_funcs).into()));
        }
        if let Some(adapters) = self.adapters.take() {
            let (binary, args) = adapters.finish();
            let index = self.modules.len() + self.adapter_binaries.len();
            self.adapter_binaries.push(binary);
            self.instantiate(ModuleRef::Static(index as u32), args)?;
        }
        Ok(())
    }
}
