//! A paused instance, as a lookahead sees it.

use crate::tiering::ModuleCode;
use crate::vm::{Instance, Paused};
use std::cell::RefCell;
use wager_compiler::bytecode::{Bytecode, Pc};
use wager_compiler::deopt::ExitFrame;
use wager_compiler::module::{FuncIndex, GlobalIndex, ModuleInfo, TableIndex, TypeIndex};
use wager_compiler::profile::FunctionProfile;
use wager_compiler::region::{Guest, InstanceId, Sources, Start};

pub(super) struct PausedGuest<'a> {
    module: &'a ModuleCode,
    paused: &'a Paused<'a>,
    /// By their ids.
    instances: RefCell<Vec<&'a Instance>>,
}

impl<'a> PausedGuest<'a> {
    pub fn new(module: &'a ModuleCode, paused: &'a Paused<'a>) -> Self {
        Self { module, paused, instances: vec![paused.instance].into() }
    }

    fn instance(&self, id: InstanceId) -> &'a Instance {
        self.instances.borrow()[id.as_u32() as usize]
    }

    fn callee(&self, (instance, func): (&'a Instance, FuncIndex)) -> Option<(InstanceId, FuncIndex)> {
        let mut instances = self.instances.borrow_mut();
        let index = instances.iter().position(|&known| std::ptr::eq(known, instance)).or_else(|| {
            self.paused.shares_memory_with(instance).then(|| {
                instances.push(instance);
                instances.len() - 1
            })
        })?;
        Some((InstanceId::from_u32(index as u32), func))
    }

    /// The frame of a sample.
    pub fn sampled_frame(&self, func: FuncIndex, header: Pc) -> Start {
        let slots = self.paused.transfer[..self.module.bytecode(func).frame_slots as usize].to_vec();
        Start { func, pc: header, segment: None, slots }
    }

    pub fn exited_frame(&self, frame: &ExitFrame) -> Start {
        let mut slots = vec![0; self.module.bytecode(frame.func).frame_slots as usize];
        frame.restore(self.paused.transfer, &mut slots);
        Start { func: frame.func, pc: frame.pc, segment: frame.segment, slots }
    }
}

impl Sources for ModuleCode {
    fn bytecode(&self, func: FuncIndex) -> &Bytecode {
        self.bytecode(func)
    }

    fn profile(&self, func: FuncIndex) -> FunctionProfile {
        self.profile(func)
    }
}

impl Guest for PausedGuest<'_> {
    fn module(&self, instance: InstanceId) -> &ModuleInfo {
        self.instance(instance).module().info()
    }

    fn bytecode(&self, instance: InstanceId, func: FuncIndex) -> Option<&Bytecode> {
        let module = ModuleCode::of(self.instance(instance).module());
        let is_usable = module.settings().may_compile(func) && module.source().fetch_body(func).is_ok();
        is_usable.then(|| module.bytecode(func))
    }

    fn memory_bytes(&self) -> u64 {
        self.paused.memory_bytes() as u64
    }

    fn read_memory(&self, address: usize, into: &mut [u8]) {
        self.paused.read_memory(address, into);
    }

    fn global(&self, instance: InstanceId, global: GlobalIndex) -> (usize, u64) {
        self.paused.global(self.instance(instance), global)
    }

    fn import(&self, instance: InstanceId, func: FuncIndex) -> Option<(InstanceId, FuncIndex)> {
        self.callee(self.paused.import(self.instance(instance), func)?)
    }

    fn table_element(
        &self,
        instance: InstanceId,
        table: TableIndex,
        index: u32,
        ty: TypeIndex,
    ) -> Option<(InstanceId, FuncIndex)> {
        self.callee(self.paused.table_function(self.instance(instance), table, index, ty)?)
    }
}
