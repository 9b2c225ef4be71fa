//! Gives the addresses in a sample their meaning: functions, with those that were inlined there, and the host's work.
//!
//! An address may be of any module, or of code that is gone. So it is only compared with the code of the modules that the
//! sampler keeps alive, and never read.

use super::gather::{printable_name, symbol};
use super::{FrameKind, SampledFunction};
use crate::exec::{Sampled, Unit, Work};
use crate::interpreter::FunctionCell;
use crate::tiering::ModuleCode;
use std::sync::Arc;
use wager_compiler::artifact::PositionId;
use wager_compiler::module::{Entity, FuncIndex, ModuleId};
use wasmparser::{BinaryReader, Operator, OperatorsReader};

/// What a frame is named after. Modules are given by their index among the sampler's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Callee {
    Defined(usize, FuncIndex),
    Import(usize, FuncIndex),
    Label(&'static str),
}

pub(super) type Frame = (Callee, FrameKind);

/// The only frame of a thread that runs no Wasm.
pub(super) const OUTSIDE: Frame = (Callee::Label("[outside Wasm]"), FrameKind::Host);
const RUNTIME: Frame = (Callee::Label("[runtime]"), FrameKind::Runtime);
const OTHER_MODULE: Frame = (Callee::Label("[other module]"), FrameKind::Omitted);

pub(super) struct Resolver<'a> {
    /// The first is the profile's own.
    modules: Vec<(&'a str, &'a ModuleCode)>,
    /// So many of the first are the profile's own.
    pub own: usize,
    /// Each with its module, by address.
    units: Vec<(usize, Arc<Unit>)>,
}

impl<'a> Resolver<'a> {
    pub fn new(modules: Vec<(&'a str, &'a ModuleCode)>, own: usize) -> Self {
        let mut units = Vec::new();
        for (index, (_, module)) in modules.iter().enumerate() {
            units.extend(module.linker.units().into_iter().map(|unit| (index, unit)));
        }
        units.sort_by_key(|(_, unit)| unit.start);
        Self { modules, own, units }
    }

    pub fn unit_at(&self, pc: usize) -> Option<(usize, &Unit)> {
        let (module, unit) = self.units[..self.units.partition_point(|(_, unit)| unit.start <= pc)].last()?;
        (pc < unit.start + unit.bytes).then_some((*module, unit))
    }

    pub fn function_at(&self, cell: usize) -> Option<(usize, FuncIndex)> {
        let mut modules = self.modules.iter().enumerate();
        modules.find_map(|(index, (_, module))| Some((index, FunctionCell::at_address(module.cells(), cell)?.func)))
    }

    /// The guest's frames that a sampled one stands for, outermost first.
    pub fn frames(&self, frame: Sampled, caller: Option<Sampled>) -> Vec<Frame> {
        let single = match frame {
            Sampled::Running(pc) => match self.unit_at(pc) {
                Some((module, unit)) => return self.compiled(module, unit, unit.artifact.body_at(unit.offset_of(pc))),
                // The thunk of a function that has no code.
                None if self.has_called_own_function(caller) => RUNTIME,
                None => OTHER_MODULE,
            },
            Sampled::Waiting(pc) => match self.unit_at(pc - 1) {
                Some((module, unit)) => return self.compiled(module, unit, position_of_call(unit, pc)),
                None => OTHER_MODULE,
            },
            Sampled::Interpreted(cell) => match self.function_at(cell) {
                Some((module, func)) => (Callee::Defined(module, func), FrameKind::Interpreted),
                None => OTHER_MODULE,
            },
            Sampled::Host(ip) => self.native(true, ip, caller),
            Sampled::Runtime(ip) => self.native(false, ip, caller),
            Sampled::Work(work) => (Callee::Label(name_of(work)), FrameKind::Runtime),
            Sampled::Folded => (Callee::Label("[recursion]"), FrameKind::Omitted),
            Sampled::Unknown => (Callee::Label("[unknown]"), FrameKind::Omitted),
        };
        vec![single]
    }

    /// The index of a module that a unit of the module at `own` names, if the sampler has it.
    fn module_of(&self, module: ModuleId, own: usize, unit: &Unit) -> Option<usize> {
        let Some(foreign) = unit.foreign_module(module) else { return Some(own) };
        self.modules.iter().position(|(_, code)| Arc::as_ptr(code.source()) == foreign.source.as_ptr())
    }

    fn compiled(&self, module: usize, unit: &Unit, position: Option<PositionId>) -> Vec<Frame> {
        let inlined = unit.artifact.inlined_frames(position).map(|at| match self.module_of(at.module, module, unit) {
            Some(module) => (Callee::Defined(module, at.func), FrameKind::Inlined),
            None => OTHER_MODULE,
        });
        let mut frames: Vec<_> = inlined.collect();
        // The outermost has the native frame. After an inlined tail call, that is not the unit's own function.
        let (owner, _) = frames.pop().unwrap_or((Callee::Defined(module, unit.key.func), FrameKind::Compiled));
        frames.push((owner, if unit.artifact.is_region { FrameKind::Region } else { FrameKind::Compiled }));
        frames.reverse();
        frames
    }

    /// The operator at which a frame waits, with its module. `ip` is the place of an interpreted one.
    fn operator(&self, frame: Sampled, ip: usize) -> Option<(usize, Operator<'a>)> {
        let (module, func, offset) = match frame {
            Sampled::Waiting(pc) => {
                let (module, unit) = self.unit_at(pc - 1)?;
                let position = unit.artifact.positions[position_of_call(unit, pc)?];
                (self.module_of(position.module, module, unit)?, position.func, position.offset)
            }
            Sampled::Interpreted(cell) => {
                let (module, func) = self.function_at(cell)?;
                let code = self.modules[module].1;
                let pc = code.cell(func).function()?.code.pc_at(code, ip)?;
                (module, func, code.bytecode(func).offsets[pc])
            }
            _ => return None,
        };
        // A function's entry has the offset of its locals' declarations, which are no operator.
        let bytes = self.modules[module].1.source().body(func).get(offset as usize..).filter(|_| offset > 0)?;
        Some((module, OperatorsReader::new(BinaryReader::new(bytes, 0)).read().ok()?))
    }

    fn is_imported(&self, module: usize, function_index: u32) -> bool {
        self.modules[module].1.source().info.is_imported(FuncIndex::from_u32(function_index))
    }

    fn has_called_own_function(&self, frame: Option<Sampled>) -> bool {
        matches!(
            frame.and_then(|frame| self.operator(frame, 0)),
            Some((module, Operator::Call { function_index })) if !self.is_imported(module, function_index)
        )
    }

    /// Names the host's or the runtime's work after the operator that asked for it.
    fn native(&self, is_in_host: bool, ip: usize, caller: Option<Sampled>) -> Frame {
        const HOST: Frame = (Callee::Label("[host function]"), FrameKind::Host);
        let Some((module, operator)) = caller.and_then(|frame| self.operator(frame, ip)) else {
            return if is_in_host { HOST } else { RUNTIME };
        };
        let work = match operator {
            Operator::Call { function_index } if is_in_host && self.is_imported(module, function_index) => {
                return (Callee::Import(module, FuncIndex::from_u32(function_index)), FrameKind::Host);
            }
            Operator::Call { .. } | Operator::CallIndirect { .. } | Operator::CallRef { .. } if is_in_host => {
                return HOST;
            }
            Operator::MemoryCopy { .. } => "[memory.copy]",
            Operator::MemoryFill { .. } => "[memory.fill]",
            Operator::MemoryInit { .. } => "[memory.init]",
            Operator::MemoryGrow { .. } => "[memory.grow]",
            Operator::MemoryAtomicWait32 { .. } | Operator::MemoryAtomicWait64 { .. } => "[memory.atomic.wait]",
            Operator::MemoryAtomicNotify { .. } => "[memory.atomic.notify]",
            Operator::Throw { .. } | Operator::ThrowRef | Operator::Rethrow { .. } => "[throw]",
            Operator::StructNew { .. }
            | Operator::StructNewDefault { .. }
            | Operator::ArrayNew { .. }
            | Operator::ArrayNewDefault { .. }
            | Operator::ArrayNewFixed { .. }
            | Operator::ArrayNewData { .. }
            | Operator::ArrayNewElem { .. } => "[allocation and collection]",
            _ => return RUNTIME,
        };
        (Callee::Label(work), FrameKind::Runtime)
    }

    /// Without samples so far.
    pub fn describe(&self, callee: Callee) -> SampledFunction {
        let (name, index, module) = match callee {
            Callee::Defined(module, func) => {
                let (name, code) = self.modules[module];
                let is_own = module < self.own;
                let name = (!is_own || !name.is_empty()).then(|| printable_name(name));
                (symbol(code, func).name, is_own.then(|| func.as_u32()), name)
            }
            Callee::Import(module, func) => {
                let imports = &self.modules[module].1.source().info.imports;
                let import = imports.iter().find(|import| import.entity == Entity::Func(func));
                let import = import.unwrap_or_else(|| unreachable!("the function is imported"));
                (printable_name(&import.name), None, Some(printable_name(&import.module)))
            }
            Callee::Label(label) => (label.into(), None, None),
        };
        SampledFunction { name, index, module, self_samples: 0, total_samples: 0, callers: Vec::new() }
    }
}

fn name_of(work: Work) -> &'static str {
    match work {
        Work::Translation => "[translation]",
        Work::Compile => "[compile]",
        Work::Deopt => "[deopt]",
        Work::Lookahead => "[region recording]",
    }
}

fn position_of_call(unit: &Unit, return_address: usize) -> Option<PositionId> {
    unit.artifact.call_returning_to(unit.offset_of(return_address))?.position
}
