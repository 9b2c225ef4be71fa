//! A paused instance, as a lookahead sees it.

use crate::tiering::ModuleCode;
use crate::vm::Paused;
use wager_compiler::bytecode::{Bytecode, Pc};
use wager_compiler::deopt::ExitFrame;
use wager_compiler::module::{FuncIndex, GlobalIndex, ModuleInfo, TableIndex};
use wager_compiler::profile::FunctionProfile;
use wager_compiler::region::{Guest, Sources, Start};

pub(super) struct PausedGuest<'a> {
    pub module: &'a ModuleCode,
    pub paused: &'a Paused<'a>,
}

impl PausedGuest<'_> {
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
    fn module(&self) -> &ModuleInfo {
        &self.module.source().info
    }

    fn bytecode(&self, func: FuncIndex) -> Option<&Bytecode> {
        let is_usable = self.module.settings().may_compile(func) && self.module.source().fetch_body(func).is_ok();
        is_usable.then(|| self.module.bytecode(func))
    }

    fn memory_bytes(&self) -> u64 {
        self.paused.memory_bytes() as u64
    }

    fn read_memory(&self, address: usize, into: &mut [u8]) {
        self.paused.read_memory(address, into);
    }

    fn global(&self, global: GlobalIndex) -> u64 {
        self.paused.global(global)
    }

    fn table_element(&self, table: TableIndex, index: u32) -> Option<FuncIndex> {
        self.paused.table_function(table, index)
    }
}
