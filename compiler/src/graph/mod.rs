//! The SSA form on which the optimizer works.
//!
//! Blocks hold nodes in order, and take parameters in place of phis. A guard is a node within a block: when it fails,
//! the unit is left, and the guard's frame state tells the interpreter where to go on.

mod bodies;
pub mod build;
mod cfg;
mod display;
mod division;
mod fold;
mod node;
mod objects;
mod verify;

pub use cfg::{Cfg, LoopIndex};
pub use node::*;
pub use verify::verify;

use crate::abi::TrapCode;
use crate::artifact::{Position, PositionId};
use crate::bytecode::{Pc, Slot};
use crate::deopt::Bet;
use crate::module::{FuncId, Kind, ModuleInfo, Signature};
use crate::region::SegmentId;
use bodies::Bodies;
use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

crate::index_type! {
    /// A node, and its result if it has one.
    Value = "v";
    BlockId = "block";
    StateId = "state";
}

pub type Values = SmallVec<[Value; 4]>;

pub struct Graph<'a> {
    pub module: &'a ModuleInfo,
    pub nodes: PrimaryMap<Value, Node>,
    /// The first is the entry, whose parameters are the unit's.
    pub blocks: PrimaryMap<BlockId, Block>,
    pub states: PrimaryMap<StateId, FrameState>,
    pub positions: PrimaryMap<PositionId, Position>,
    pub bodies: Bodies,
    /// Those that [`CallTarget::Code`] names.
    pub signatures: Vec<&'a Signature>,
    floating: FxHashMap<(Op, Kind), Value>,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub params: Vec<Value>,
    pub nodes: Vec<Value>,
    pub end: Terminator,
    /// Estimated runs, in no particular unit.
    pub frequency: f32,
    /// For a loop's header or the entry: the state in which the loop or the unit is entered, where a guard can go.
    pub entry_state: Option<StateId>,
}

/// Only a jump passes arguments. The blocks that the others lead to have no other predecessor.
#[derive(Clone, Debug)]
pub enum Terminator {
    Jump(BlockId, Values),
    /// To the first block if the value is not zero.
    Branch(Value, [BlockId; 2]),
    /// `cases` holds an index into `targets` for each value, and last for all others.
    Switch {
        index: Value,
        targets: Vec<BlockId>,
        cases: Vec<u32>,
    },
    /// The block's last node is a call. It returns to the first block, and throws to the second.
    Invoke([BlockId; 2]),
    Return(Values),
    TailCall(CallTarget, Values),
    Exit(Bet, StateId),
    Trap(TrapCode, Option<PositionId>),
}

/// One interpreter frame, as a failed guard is to rebuild it.
#[derive(Clone, Debug)]
pub struct FrameState {
    pub func: FuncId,
    pub pc: Pc,
    pub segment: Option<SegmentId>,
    pub values: Vec<(Slot, Value)>,
    pub caller: Option<StateId>,
}

impl Terminator {
    pub fn successors(&self) -> &[BlockId] {
        match self {
            Self::Jump(target, _) => std::slice::from_ref(target),
            Self::Branch(_, targets) | Self::Invoke(targets) => targets,
            Self::Switch { targets, .. } => targets,
            _ => &[],
        }
    }

    pub fn args(&self) -> &[Value] {
        match self {
            Self::Jump(_, args) | Self::Return(args) | Self::TailCall(_, args) => args,
            Self::Branch(value, _) | Self::Switch { index: value, .. } => std::slice::from_ref(value),
            _ => &[],
        }
    }

    pub fn args_mut(&mut self) -> &mut [Value] {
        match self {
            Self::Jump(_, args) | Self::Return(args) | Self::TailCall(_, args) => args,
            Self::Branch(value, _) | Self::Switch { index: value, .. } => std::slice::from_mut(value),
            _ => &mut [],
        }
    }

    /// Ends a block that is unfinished or that nothing reaches.
    pub const UNREACHABLE: Self = Self::Trap(TrapCode::UnreachableCodeReached, None);
}

impl<'a> Graph<'a> {
    pub const ENTRY: BlockId = BlockId(0);

    pub fn new(module: &'a ModuleInfo) -> Self {
        let (nodes, blocks, states, positions, bodies, signatures, floating) = Default::default();
        Self { module, nodes, blocks, states, positions, bodies, signatures, floating }
    }

    pub fn new_block(&mut self, frequency: f32) -> BlockId {
        self.blocks.push(Block {
            params: Vec::new(),
            nodes: Vec::new(),
            end: Terminator::UNREACHABLE,
            frequency,
            entry_state: None,
        })
    }

    pub fn new_param(&mut self, block: BlockId, kind: Kind) -> Value {
        let param = self.nodes.push(Node::new(Op::Param, &[], Some(kind)));
        self.blocks[block].params.push(param);
        param
    }

    /// A value that belongs to no block; see [`Op::is_floating`].
    pub fn floating(&mut self, op: Op, kind: Kind) -> Value {
        *self.floating.entry((op, kind)).or_insert_with(|| self.nodes.push(Node::new(op, &[], Some(kind))))
    }

    pub fn constant(&mut self, bits: u64, kind: Kind) -> Value {
        self.floating(Op::Const([if kind.bytes() == 4 { u64::from(bits as u32) } else { bits }, 0]), kind)
    }

    pub fn vector_constant(&mut self, bits: u128) -> Value {
        self.floating(Op::Const([bits as u64, (bits >> 64) as u64]), Kind::V128)
    }

    /// The bits of a constant that fits in a slot.
    pub fn bits(&self, value: Value) -> Option<u64> {
        if let Op::Const([bits, 0]) = self.nodes[value].op { Some(bits) } else { None }
    }

    pub fn kind(&self, value: Value) -> Kind {
        self.nodes[value].kind.unwrap_or_else(|| unreachable!("{value} has no result"))
    }

    /// The state and those of its callers.
    pub fn frames(&self, state: StateId) -> impl Iterator<Item = &FrameState> {
        std::iter::successors(Some(&self.states[state]), |frame| frame.caller.map(|caller| &self.states[caller]))
    }

    pub fn saved_values(&self, state: StateId) -> impl Iterator<Item = Value> {
        self.frames(state).flat_map(|frame| &frame.values).map(|&(_, value)| value)
    }

    /// Follows [`Op::Alias`].
    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        while let Op::Alias(other) = self.nodes[value].op {
            value = other;
        }
        value
    }

    /// Makes every use of `value` a use of `other`, which must dominate it. Takes full effect in [`Self::resolve_all`].
    pub fn replace(&mut self, value: Value, other: Value) {
        self.nodes[value].op = Op::Alias(other);
        self.nodes[value].args.clear();
    }

    pub fn resolve_all(&mut self) {
        let mut resolved: Vec<Value> = self.nodes.keys().collect();
        for value in self.nodes.keys() {
            let mut target = value;
            while let Op::Alias(other) = self.nodes[target].op {
                target = resolved[other.as_u32() as usize];
            }
            resolved[value.as_u32() as usize] = target;
        }
        let update = |value: &mut Value| *value = resolved[value.as_u32() as usize];
        self.nodes.values_mut().flat_map(|node| &mut node.args).for_each(update);
        self.blocks.values_mut().flat_map(|block| block.end.args_mut()).for_each(update);
        self.states.values_mut().flat_map(|state| &mut state.values).for_each(|(_, value)| update(value));
    }

    /// Removes the parameters that are not to be kept, with their arguments.
    pub fn retain_params(&mut self, cfg: &Cfg, keep: impl Fn(&Self, Value) -> bool) {
        for &block in &cfg.order[1..] {
            if self.blocks[block].params.iter().all(|&param| keep(self, param)) {
                continue;
            }
            let kept: Vec<bool> = self.blocks[block].params.iter().map(|&param| keep(self, param)).collect();
            for &predecessor in cfg.predecessors(block) {
                if let Terminator::Jump(_, args) = &mut self.blocks[predecessor].end {
                    let mut kept = kept.iter();
                    args.retain(|_| kept.next() == Some(&true));
                }
            }
            let mut kept = kept.iter();
            self.blocks[block].params.retain(|_| kept.next() == Some(&true));
        }
    }
}
