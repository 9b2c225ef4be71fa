//! Chooses the sites of value profiles: only values whose constancy would pay for a guard.
//!
//! One backward scan that ignores control flow is enough, because a wrong choice costs speed and nothing else.

use super::ops::{BinaryOp, VectorOp};
use super::{Bytecode, Callee, Gain, Instr, LoopId, Operand, Origin, Pc, Slot};
use crate::abi::Builtin;
use crate::limits::MAX_ENTRY_SITES;
use crate::module::{Kind, ModuleInfo};
use cranelift_entity::EntityRef;

/// A paying use of a local, in a loop whose header the scan has yet to reach.
#[derive(Clone, Copy, Debug)]
struct LoopUse {
    slot: Slot,
    at: Pc,
    /// The site that an inner loop made for it, which an outer loop can take over.
    site: Option<usize>,
}

#[derive(Debug, Default)]
pub(super) struct SiteChooser {
    gains: Vec<Gain>,
    /// For each slot, the nearest write that follows the scan's position.
    next_write: Vec<u32>,
    loop_uses: Vec<LoopUse>,
    loop_depth: u32,
    /// Instructions to insert before a position, last first.
    sites: Vec<(Pc, Option<Instr>)>,
}

impl SiteChooser {
    pub fn insert_sites(&mut self, module: &ModuleInfo, code: &mut Bytecode) {
        self.gains.clear();
        self.gains.resize(code.frame_slots as usize + 1, Gain::Nothing);
        self.next_write.clear();
        self.next_write.resize(code.frame_slots as usize + 1, u32::MAX);
        self.loop_uses.clear();
        self.sites.clear();
        for (pc, instr) in code.iter().rev() {
            self.visit(module, code, pc, instr);
        }
        self.sites.retain(|(_, site)| site.is_some());
        self.splice(code);
    }

    #[inline]
    fn visit(&mut self, module: &ModuleInfo, code: &Bytecode, pc: Pc, instr: &Instr) {
        let mut gain = Gain::Nothing;
        if let Some(&mut dst) = { *instr }.dst_mut() {
            gain = std::mem::take(&mut self.gains[dst.index()]);
            self.next_write[dst.index()] = pc.as_u32();
        }
        let in_loop = self.loop_depth > 0;
        // Most loads and results vary, and each site costs the interpreter a dispatch.
        let data_pays = gain == Gain::Large || gain == Gain::Arithmetic && in_loop;
        let mut site =
            |slot, kind, origin| self.sites.push((pc.next(), Some(Instr::Observe { slot, kind, origin, gain })));
        match *instr {
            Instr::Load { dst, place, .. } if data_pays => site(dst, place.access.kind, Origin::Load),
            Instr::FieldGet { dst, object, field, .. } => {
                if data_pays || gain == Gain::Target {
                    site(dst, field.storage.kind(), Origin::Load);
                }
                // Knowing which object it is tells what its constant fields hold.
                if !field.mutable && !module.object_globals.is_empty() {
                    self.want(code, pc, object, gain);
                }
            }
            Instr::GlobalGet { global, .. } if module.constant_object(global).is_some() => {}
            Instr::GlobalGet { dst, kind, .. }
                if gain >= Gain::Target || gain > Gain::Nothing && kind == Kind::Func =>
            {
                site(dst, kind, Origin::Global)
            }
            Instr::Call { dst, call, .. } => {
                let call = &code.calls[call];
                if let (true, false, &[kind]) = (data_pays, call.is_tail, &*call.callee.signature(module).results) {
                    site(dst, kind, Origin::CallResult);
                }
                if let Callee::Reference { reference, .. } = call.callee {
                    self.want(code, pc, reference, Gain::Target);
                }
            }
            Instr::Copy { src: a, .. } | Instr::Unary { a, .. } => self.want(code, pc, a, gain),
            Instr::Binary { op, a, b, .. } => {
                let (gain_a, gain_b) = operand_gains(op, a, b);
                let gain = if op.is_comparison() { gain.min(Gain::Branch) } else { gain };
                // A result is constant only if both operands are, which is less likely with each step.
                let gain = if a.slot().is_some() && b.slot().is_some() { gain.min(Gain::Branch) } else { gain };
                self.want(code, pc, a, gain.max(gain_a));
                self.want(code, pc, b, gain.max(gain_b));
            }
            Instr::Vector { op, args, .. } if is_vector_scaling(op) => {
                args[..2].iter().for_each(|&arg| self.want(code, pc, Operand::Slot(arg), Gain::Arithmetic));
            }
            Instr::Branch { condition, target, .. } => {
                let is_bound = code.labels[target] <= pc && condition.a.slot().and(condition.b.slot()).is_some();
                let gain = if is_bound { Gain::Arithmetic } else { Gain::Branch };
                self.want(code, pc, condition.a, gain);
                self.want(code, pc, condition.b, gain);
            }
            Instr::Switch { index, .. } => self.want(code, pc, index, Gain::Branch),
            Instr::Builtin { builtin: Builtin::MemoryCopy { .. } | Builtin::MemoryFill(_), args, .. } => {
                self.want(code, pc, code.operands(args)[2].0, Gain::Large);
            }
            Instr::LoopEnd(_) => self.loop_depth += 1,
            Instr::Loop(id) => self.enter_loop(code, id),
            Instr::Enter => {
                let params = code.locals.iter().take_while(|(slot, _)| slot.as_u32() < code.param_slots);
                let paying = params.filter(|(slot, _)| self.gains[slot.index()] > Gain::Nothing).take(MAX_ENTRY_SITES);
                let origin = Origin::Parameter;
                let site = |&(slot, kind): &(Slot, Kind)| Instr::Observe {
                    slot,
                    kind,
                    origin,
                    gain: self.gains[slot.index()],
                };
                self.sites.extend(paying.map(|param| (pc.next(), Some(site(param)))));
            }
            _ => {}
        }
    }

    #[inline]
    fn want(&mut self, code: &Bytecode, at: Pc, operand: Operand, gain: Gain) {
        let Some(slot) = operand.slot().filter(|_| gain > Gain::Nothing) else { return };
        self.gains[slot.index()] = self.gains[slot.index()].max(gain);
        if self.loop_depth > 0 && gain >= Gain::Arithmetic && slot.as_u32() < code.local_slots {
            self.loop_uses.push(LoopUse { slot, at, site: None });
        }
    }

    /// Profiles the paying locals that the loop does not write, once at its entry.
    fn enter_loop(&mut self, code: &Bytecode, id: LoopId) {
        self.loop_depth -= 1;
        let end = code.loops[id].end;
        let first = self.loop_uses.partition_point(|usage| usage.at > end);
        let mut kept = first;
        for index in first..self.loop_uses.len() {
            let LoopUse { slot, site, .. } = self.loop_uses[index];
            if self.next_write[slot.index()] < end.as_u32() {
                continue;
            }
            let is_new = self.loop_uses[first..kept].iter().all(|usage| usage.slot != slot);
            if is_new && kept - first == MAX_ENTRY_SITES {
                continue;
            }
            if let Some(inner) = site {
                self.sites[inner].1 = None;
            }
            if is_new {
                let kind: Kind = code.locals[code.locals.partition_point(|&(local, _)| local < slot)].1;
                self.loop_uses[kept] = LoopUse { slot, at: code.header(id), site: Some(self.sites.len()) };
                self.sites.push((
                    code.header(id),
                    Some(Instr::Observe { slot, kind, origin: Origin::LoopEntry, gain: self.gains[slot.index()] }),
                ));
                kept += 1;
            }
        }
        self.loop_uses.truncate(kept);
    }

    /// Makes room from the back, so that each instruction moves once.
    fn splice(&self, code: &mut Bytecode) {
        let mut unmoved = code.instrs.len();
        for _ in &self.sites {
            code.instrs.push(Instr::Enter);
            code.offsets.push(0);
        }
        let (instrs, offsets) = (&mut code.instrs, &mut code.offsets);
        for (index, &(before, site)) in self.sites.iter().enumerate() {
            let (at, shift) = (before.index(), self.sites.len() - index);
            instrs.copy_within(at..unmoved, at + shift);
            offsets.copy_within(at..unmoved, at + shift);
            instrs[at + shift - 1] = site.unwrap_or(Instr::Enter);
            offsets[at + shift - 1] = offsets[at - 1];
            unmoved = at;
        }
        let shifted = |pc: Pc| {
            let sites_before = self.sites.len() - self.sites.partition_point(|&(before, _)| before > pc);
            Pc::new(pc.index() + sites_before)
        };
        code.labels.values_mut().for_each(|pc| *pc = shifted(*pc));
        code.loops.values_mut().for_each(|info| info.end = shifted(info.end));
    }
}

fn operand_gains(op: BinaryOp, a: Operand, b: Operand) -> (Gain, Gain) {
    use BinaryOp::*;
    match op {
        _ if op.is_division() => (Gain::Nothing, Gain::Large),
        _ if op.is_shift() => (Gain::Nothing, Gain::Arithmetic),
        I32Mul | I64Mul if a.slot().and(b.slot()).is_some() => (Gain::Arithmetic, Gain::Arithmetic),
        F32Div | F64Div => (Gain::Nothing, Gain::Arithmetic),
        // A constant float is no cheaper to multiply by, but it is a register less.
        F32Mul | F64Mul => (Gain::Branch, Gain::Branch),
        _ => (Gain::Nothing, Gain::Nothing),
    }
}

fn is_vector_scaling(op: VectorOp) -> bool {
    use VectorOp::*;
    matches!(op, I16x8Mul | I32x4Mul | I64x2Mul | F32x4Div | F64x2Div | I8x16Swizzle)
}
