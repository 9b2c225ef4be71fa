//! Blocks, their layout, and exits.

use super::lower::{Lowering, POINTER, TRUSTED, type_of};
use super::side_tables::{SWITCH_MARK, to_cranelift};
use crate::abi::{TRANSFER_OFFSET, TRANSFER_SLOTS};
use crate::artifact::{Stub, Symbol};
use crate::deopt::{Bet, Exit, ExitFrame, ExitValue};
use crate::graph::{BlockId, Graph, Op, StateId, Terminator, Value};
use crate::limits::{COLD_FREQUENCY, MAX_EXIT_VALUES};
use cranelift_codegen::ir::{self, BlockArg, InstBuilder, types};
use smallvec::SmallVec;
use std::collections::BTreeSet;

/// The slot of the transfer area from which the exits' tail copies the spill area there.
const SPILL_COPY: u32 = 2 * MAX_EXIT_VALUES as u32;

const _: () = assert!(SPILL_COPY as usize <= TRANSFER_SLOTS);

impl Lowering<'_> {
    pub fn lower_blocks(&mut self) {
        for &block in &self.cfg.order {
            if let Some(lowered) = self.blocks[block] {
                self.b.switch_to_block(lowered);
                self.is_cold = self.b.func.layout.is_cold(lowered);
            } else if block != Graph::ENTRY {
                continue;
            }
            let mut next = Some(block);
            while let Some(block) = next {
                next = self.lower_block(block);
            }
        }
        if let Some(block) = self.deopt_block {
            self.b.switch_to_block(block);
            self.set_frequency(0.0, 0.0);
            let &[context, id] = self.b.block_params(block) else { unreachable!("exits pass these two") };
            for (offset, bytes) in std::mem::take(&mut self.exit_slots) {
                let (slot, ty) = (self.spill_slot(offset), if bytes == 16 { types::I8X16 } else { types::I64 });
                let contents = self.b.ins().load(ty, TRUSTED, slot, 0);
                self.b.ins().store(TRUSTED, contents, context, TRANSFER_OFFSET + (8 * SPILL_COPY + offset) as i32);
            }
            let start = self.function(Symbol::Start);
            let args = [context, self.b.ins().func_addr(POINTER, start), id];
            let stub = self.function(Symbol::Stub(Stub::Deopt));
            self.b.ins().return_call(stub, &args);
        }
    }

    fn is_rarely_run(&self, block: BlockId) -> bool {
        let (blocks, cfg) = (&self.graph.blocks, self.cfg);
        let reference = cfg.innermost_loop(block).map_or(Graph::ENTRY, |index| cfg.loops[index].header);
        let is_rare = blocks[block].frequency <= COLD_FREQUENCY * blocks[reference].frequency
            && blocks[reference].frequency > 0.0;
        is_rare
            || matches!(blocks[block].end, Terminator::Exit(..) | Terminator::Trap(..))
            || blocks[block].frequency == 0.0 && self.is_cold
    }

    fn block(&mut self, block: BlockId) -> ir::Block {
        if let Some(lowered) = self.blocks[block] {
            return lowered;
        }
        let lowered = self.b.create_block();
        if self.is_rarely_run(block) {
            self.b.set_cold_block(lowered);
        }
        for &param in &self.graph.blocks[block].params {
            let ty = if self.wide.contains(param) { types::I64 } else { type_of(self.graph.kind(param)) };
            let value = self.b.append_block_param(lowered, ty);
            self.define(param, value);
        }
        self.blocks[block] = Some(lowered);
        lowered
    }

    /// Gives the block that goes on from this one's last instruction, if nothing else leads there.
    fn lower_block(&mut self, id: BlockId) -> Option<BlockId> {
        let (graph, block) = (self.graph, &self.graph.blocks[id]);
        let is_invoke = matches!(block.end, Terminator::Invoke(_));
        let (plain, invoked) = block.nodes.split_at(block.nodes.len() - usize::from(is_invoke));
        self.set_frequency(if matches!(block.end, Terminator::Exit(..)) { 0.0 } else { block.frequency }, 0.0);
        plain.iter().for_each(|&value| self.node(value));
        match &block.end {
            &Terminator::Jump(next, ref args) if args.is_empty() && self.cfg.predecessors(next).len() == 1 => {
                return Some(next);
            }
            &Terminator::Jump(next, ref args) => {
                let pass = |(&param, &arg)| if self.wide.contains(param) { self.widen(arg) } else { self.get(arg) };
                let args: SmallVec<[BlockArg; 8]> =
                    graph.blocks[next].params.iter().zip(args).map(pass).map(BlockArg::from).collect();
                let next = self.block(next);
                self.b.ins().jump(next, &args);
            }
            &Terminator::Branch(condition, [if_true, if_false]) => {
                // Cranelift places a branch's second target right after it.
                let negate = self.graph.blocks[if_true].frequency > self.graph.blocks[if_false].frequency;
                let [rare, usual] =
                    if negate { [if_false, if_true] } else { [if_true, if_false] }.map(|next| self.block(next));
                let condition = self.condition(condition, negate);
                self.set_frequency(block.frequency, self.expected_jumps(id, if negate { if_false } else { if_true }));
                self.b.ins().brif(condition, rare, &[], usual, &[]);
            }
            Terminator::Switch { index, targets, cases } => self.switch(*index, targets, cases),
            &Terminator::Invoke([returned, thrown]) => {
                let call = &self.graph.nodes[invoked[0]];
                let Op::Call(target) = call.op else { unreachable!("an invoke ends in its call") };
                let thrown = self.block(thrown);
                self.set_position(call.position);
                self.call(target, &call.args, Some(thrown));
                return Some(returned);
            }
            Terminator::Return(values) => self.return_values(values),
            Terminator::TailCall(target, args) => self.tail_call(*target, args),
            &Terminator::Exit(bet, state) => self.exit(bet, state),
            &Terminator::Trap(trap, position) => {
                self.set_position(position);
                self.b.ins().trap(to_cranelift(trap));
            }
        }
        None
    }

    /// How often the layout is to expect the edge to `rare`. A loop that has hardly repeated so far, such as that of a
    /// merge sort's first pass, may yet do so.
    fn expected_jumps(&self, block: BlockId, rare: BlockId) -> f32 {
        let (blocks, cfg) = (&self.graph.blocks, self.cfg);
        let usually_leaves =
            |index| blocks[block].end.successors().iter().all(|&next| cfg.is_in_loop(next, index) == (next == rare));
        if cfg.innermost_loop(block).is_some_and(usually_leaves) {
            return blocks[block].frequency / 2.0;
        }
        blocks[rare].frequency
    }

    fn switch(&mut self, index: Value, targets: &[BlockId], cases: &[u32]) {
        let targets: Vec<ir::Block> = targets.iter().map(|&target| self.block(target)).collect();
        let mut calls: Vec<_> =
            cases.iter().map(|&case| self.b.func.dfg.block_call(targets[case as usize], &[])).collect();
        let Some(default) = calls.pop() else { unreachable!("a switch has a default") };
        let (index, table) = (self.get(index), self.b.create_jump_table(ir::JumpTableData::new(default, &calls)));
        self.b.set_srcloc(ir::SourceLoc::new(SWITCH_MARK));
        self.b.ins().br_table(index, table);
        self.set_position(None);
    }

    pub fn guard(&mut self, condition: Value, bet: Bet, state: StateId) {
        let (fails, exit, rest) = (self.condition(condition, true), self.new_block(true), self.new_block(false));
        self.b.ins().brif(fails, exit, &[], rest, &[]);
        self.rarely(exit, |this| this.exit(bet, state));
        self.b.switch_to_block(rest);
    }

    /// Stores the live values that are in registers, which is cheaper for the hot path than passing them, and goes to
    /// the shared tail.
    fn exit(&mut self, bet: Bet, state: StateId) {
        let graph = self.graph;
        self.make_virtual_objects(state);
        let mut saved: SmallVec<[(Value, u16); 16]> = SmallVec::new();
        let mut next_slot = 0;
        let mut frames = Vec::new();
        for frame in graph.frames(state) {
            let mut locate = |value: Value| {
                let kind = graph.kind(value);
                if let Some(bits) = graph.bits(value) {
                    return ExitValue::Constant(bits);
                }
                if let Op::Spilled(variable) = graph.nodes[value].op
                    && let Some(offset) = self.spills.offsets[variable]
                    && SPILL_COPY + offset / 8 + 2 <= TRANSFER_SLOTS as u32
                {
                    self.exit_slots.insert((offset, 8 * kind.slots()));
                    return ExitValue::Transferred((SPILL_COPY + offset / 8) as u16, kind);
                }
                let slot =
                    saved.iter().find(|&&(other, _)| other == value).map(|&(_, slot)| slot).unwrap_or_else(|| {
                        saved.push((value, next_slot));
                        next_slot += kind.slots() as u16;
                        next_slot - kind.slots() as u16
                    });
                ExitValue::Transferred(slot, kind)
            };
            let values = frame.values.iter().map(|&(slot, value)| (slot, locate(value))).collect();
            frames.push(ExitFrame {
                module: frame.func.module,
                func: frame.func.func,
                pc: frame.pc,
                segment: frame.segment,
                values,
            });
        }
        frames.reverse();
        for (value, slot) in saved {
            let value = self.get(value);
            self.b.ins().store(TRUSTED, value, self.context, TRANSFER_OFFSET + 8 * i32::from(slot));
        }
        let id = self.artifact.exits.push(Exit { bet, frames });
        let id = self.b.ins().iconst(types::I32, i64::from(id.as_u32()));
        let tail = self.deopt_block.unwrap_or_else(|| {
            let block = self.new_block(true);
            [POINTER, types::I32].into_iter().for_each(|ty| _ = self.b.append_block_param(block, ty));
            block
        });
        self.deopt_block = Some(tail);
        self.b.ins().jump(tail, &[self.context.into(), id.into()]);
    }

    /// An object's fields were defined before it, so making them in the order of their values works.
    fn make_virtual_objects(&mut self, state: StateId) {
        let graph = self.graph;
        let mut objects = BTreeSet::new();
        let is_virtual = |value: &Value| matches!(graph.nodes[*value].op, Op::Virtual(_));
        let mut work: Vec<Value> = graph.saved_values(state).filter(is_virtual).collect();
        while let Some(object) = work.pop() {
            if objects.insert(object) {
                work.extend(graph.nodes[object].args.iter().copied().filter(is_virtual));
            }
        }
        for object in objects {
            let Op::Virtual(ty) = graph.nodes[object].op else { continue };
            self.set_position(graph.nodes[object].position);
            let made = self.new_object(ty, &graph.nodes[object].args);
            self.define(object, made);
        }
    }
}
