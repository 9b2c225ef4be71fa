//! The slot bytecode: the one form of a function that the interpreter and the optimizer both start from.
//!
//! Wasm's operand stack becomes numbered slots and its structured control becomes jumps. The order of instructions
//! keeps Wasm's nesting: every jump goes forward, or back to the header of a loop that encloses it.

mod display;
pub mod fuel;
mod instantiation_fuel;
mod instr;
mod liveness;
mod observe;
pub mod ops;
mod thread_jumps;
mod translate;

pub use instantiation_fuel::{computed_array_fuel, instantiation_fuel};
pub use instr::*;
pub use liveness::{Liveness, SlotSet};
pub use translate::{TranslateOptions, Translator};

use crate::abi::{ARRAY_ELEMENTS_OFFSET, ARRAY_LENGTH_OFFSET, Field, StructLayout, array_bytes};
use crate::module::{FuncIndex, Kind, ModuleInfo, Shape, Signature, Storage, TypeIndex};
use cranelift_entity::PrimaryMap;
use std::borrow::Cow;

#[derive(Clone, Debug, Default)]
pub struct Bytecode {
    pub instrs: Vec<Instr>,
    /// For each instruction, the offset of its operator in the function's body.
    pub offsets: Vec<u32>,
    /// Where each label that is jumped to stands.
    pub labels: PrimaryMap<Label, Pc>,
    pub loops: PrimaryMap<LoopId, Loop>,
    pub calls: PrimaryMap<CallId, Call>,
    pub operands: Vec<(Operand, Kind)>,
    pub switch_targets: Vec<Label>,
    pub stack_nodes: PrimaryMap<StackNodeId, StackNode>,
    /// The slots that hold locals, ascending, and so parameters first.
    pub locals: Vec<(Slot, Kind)>,
    /// Whether a slot may stand for several locals. That of a parameter never does.
    pub shares_slots: bool,
    pub param_slots: u32,
    /// The slots of parameters and locals together.
    pub local_slots: u32,
    pub frame_slots: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Loop {
    pub label: Label,
    /// The position of [`Instr::LoopEnd`].
    pub end: Pc,
    pub parent: Option<LoopId>,
    pub stack: StackShape,
    /// A `loop` that nothing branches back to is only a block.
    pub repeats: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct StackNode {
    pub slot: Slot,
    pub kind: Kind,
    pub below: StackShape,
}

pub const ARRAY_LENGTH: Field =
    Field { offset: ARRAY_LENGTH_OFFSET, storage: Storage::Value(Kind::I32), mutable: false };

impl Pc {
    #[inline]
    pub fn next(self) -> Self {
        Self::from_u32(self.as_u32() + 1)
    }
}

impl<T> std::ops::Index<Pc> for Vec<T> {
    type Output = T;
    fn index(&self, pc: Pc) -> &T {
        &self[pc.as_u32() as usize]
    }
}

impl Slot {
    pub fn plus(self, slots: u32) -> Self {
        Self::from_u32(self.as_u32() + slots)
    }

    /// The slots of values that are laid out one after the other from here.
    pub fn sequence(self, kinds: &[Kind]) -> impl Iterator<Item = (Slot, Kind)> {
        kinds.iter().scan(self, |next, &kind| Some((std::mem::replace(next, next.plus(kind.slots())), kind)))
    }
}

impl Callee {
    pub fn signature(self, module: &ModuleInfo) -> &Signature {
        match self {
            Self::Direct(func) => module.func_signature(func),
            Self::Table { ty, .. } | Self::Reference { ty, .. } => module.signature(ty),
        }
    }

    pub fn direct(self) -> Option<FuncIndex> {
        if let Self::Direct(func) = self { Some(func) } else { None }
    }
}

/// The layout of what [`Instr::New`] makes from `count` fields.
pub fn object_layout(module: &ModuleInfo, ty: TypeIndex, count: usize) -> Cow<'_, StructLayout> {
    match &module.types[ty].shape {
        Shape::Struct(layout) => Cow::Borrowed(layout),
        Shape::Func(signature) => Cow::Owned(StructLayout::exception(&signature.params)),
        &Shape::Array(storage) => {
            let length = count as u32 - 1;
            let element = |i| Field { offset: ARRAY_ELEMENTS_OFFSET + i * storage.bytes(), storage, mutable: true };
            let fields = [ARRAY_LENGTH].into_iter().chain((0..length).map(element)).collect();
            Cow::Owned(StructLayout { fields, bytes: array_bytes(storage, length) as u32 })
        }
    }
}

impl Bytecode {
    /// The index of the local that has this slot to itself.
    pub fn local_in(&self, slot: Slot) -> Option<u32> {
        let position = self.locals.iter().position(|&(local, _)| local == slot)?;
        (!self.shares_slots || slot.as_u32() < self.param_slots).then_some(position as u32)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Pc, &Instr)> {
        self.instrs.iter().enumerate().map(|(index, instr)| (Pc::from_u32(index as u32), instr))
    }

    pub fn operands(&self, span: Span) -> &[(Operand, Kind)] {
        span.of(&self.operands)
    }

    pub fn header(&self, id: LoopId) -> Pc {
        self.labels[self.loops[id].label]
    }

    pub fn ends_flow(&self, instr: &Instr) -> bool {
        instr.ends_flow() || matches!(*instr, Instr::Call { call, .. } if self.calls[call].is_tail)
    }

    /// The slots that hold values where the operand stack has this shape.
    pub fn occupied_slots(&self, stack: StackShape) -> impl Iterator<Item = (Slot, Kind)> {
        let nodes = std::iter::successors(stack, |&node| self.stack_nodes[node].below);
        self.locals.iter().copied().chain(nodes.map(|node| (self.stack_nodes[node].slot, self.stack_nodes[node].kind)))
    }

    #[inline]
    pub fn for_each_target(&self, instr: &Instr, mut visit: impl FnMut(Label)) {
        match *instr {
            Instr::Jump(target) | Instr::Branch { target, .. } => visit(target),
            Instr::Switch { targets, .. } => targets.of(&self.switch_targets).iter().copied().for_each(visit),
            Instr::Call { call, .. } => self.calls[call].handler.into_iter().for_each(|handler| visit(handler.label)),
            _ => {}
        }
    }

    #[inline]
    pub fn for_each_def(&self, module: &ModuleInfo, instr: &Instr, mut visit: impl FnMut(Slot)) {
        if let Instr::Call { dst, call, .. } = *instr {
            let call = &self.calls[call];
            if !call.is_tail {
                dst.sequence(&call.callee.signature(module).results).for_each(|(slot, _)| visit(slot));
            }
        } else if let Some(&mut dst) = { *instr }.dst_mut() {
            visit(dst);
        }
    }

    #[inline]
    pub fn for_each_use(&self, instr: &Instr, mut visit: impl FnMut(Slot)) {
        use Instr::*;
        let mut all = |operands: &[Operand]| operands.iter().filter_map(|operand| operand.slot()).for_each(&mut visit);
        match *instr {
            Enter | Label(_) | Loop(_) | LoopEnd(_) | Landing | Fuel(_) | Poll { .. } | Jump(_) | Trap(_) | Fence => {}
            VectorConst { .. } | GlobalGet { .. } | MemorySize { .. } | TableSize { .. } => {}
            RefFunc { .. } | TagId { .. } => {}
            Observe { slot, .. } => all(&[Operand::Slot(slot)]),
            Switch { index: a, .. } | Throw(a) | Require { value: a, .. } | Copy { src: a, .. } => all(&[a]),
            Unary { a, .. } | GlobalSet { value: a, .. } | Load { address: a, .. } => all(&[a]),
            TableGet { index: a, .. } | FieldGet { object: a, .. } | FuelPerUnit { count: a, .. } => all(&[a]),
            Test { reference: a, .. } | Cast { reference: a, .. } => all(&[a]),
            Branch { condition: Condition { a, b, .. }, .. } | Binary { a, b, .. } => all(&[a, b]),
            Store { address: a, value: b, .. } | TableSet { index: a, value: b, .. } => all(&[a, b]),
            FieldSet { object: a, value: b, .. } | ElementGet { array: a, index: b, .. } => all(&[a, b]),
            Select { condition: a, a: b, b: c, .. } | ElementSet { array: a, index: b, value: c, .. } => {
                all(&[a, b, c])
            }
            Vector { op, args, .. } => all(&args.map(Operand::Slot)[..op.inputs().len()]),
            Shuffle { a, b, .. } => all(&[a, b].map(Operand::Slot)),
            Return(args) | Atomic { args, .. } | Builtin { args, .. } | New { fields: args, .. } => {
                self.operands(args).iter().for_each(|&(operand, _)| all(&[operand]));
            }
            Call { call, .. } => {
                let call = &self.calls[call];
                self.operands(call.args).iter().for_each(|&(operand, _)| all(&[operand]));
                if let Callee::Table { index: target, .. } | Callee::Reference { reference: target, .. } = call.callee {
                    all(&[target]);
                }
            }
        }
    }
}
