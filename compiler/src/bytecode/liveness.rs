//! Which slots hold a value that may still be read. A deopt state and a join carry only those.

use super::{Bytecode, Instr, Label, LoopId, Pc, Slot};
use crate::module::ModuleInfo;
use cranelift_entity::{EntityRef, SecondaryMap};
use smallvec::SmallVec;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SlotSet(SmallVec<[u64; 2]>);

impl SlotSet {
    pub fn new(slots: u32) -> Self {
        Self(smallvec::smallvec![0; slots.div_ceil(64) as usize])
    }

    pub fn insert(&mut self, slot: Slot) {
        self.0[slot.index() / 64] |= 1 << (slot.index() % 64);
    }

    pub fn remove(&mut self, slot: Slot) {
        self.0[slot.index() / 64] &= !(1 << (slot.index() % 64));
    }

    pub fn contains(&self, slot: Slot) -> bool {
        self.0.get(slot.index() / 64).is_some_and(|word| word >> (slot.index() % 64) & 1 == 1)
    }

    pub fn union(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        self.0.iter().enumerate().flat_map(|(index, &word)| {
            std::iter::successors(Some(word), |word| Some(word & word.wrapping_sub(1)))
                .take_while(|&word| word != 0)
                .map(move |word| Slot::new(64 * index + word.trailing_zeros() as usize))
        })
    }
}

/// Live sets are kept at every label and at every multiple of this; others are derived from the next one kept.
const CHECKPOINT_SPACING: usize = 8;

#[derive(Debug)]
pub struct Liveness {
    at_labels: SecondaryMap<Label, SlotSet>,
    at_checkpoints: Vec<SlotSet>,
    written_in_loops: SecondaryMap<LoopId, SlotSet>,
}

impl Liveness {
    /// Roughly the bytes that [`Self::new`] needs, which grow with instructions times slots.
    pub fn cost(code: &Bytecode) -> usize {
        (code.instrs.len() / CHECKPOINT_SPACING + code.labels.len() + code.loops.len()) * code.frame_slots as usize / 8
    }

    pub fn new(module: &ModuleInfo, code: &Bytecode) -> Self {
        let empty = SlotSet::new(code.frame_slots);
        let mut this = Self {
            at_labels: SecondaryMap::with_default(empty.clone()),
            at_checkpoints: vec![empty.clone(); code.instrs.len() / CHECKPOINT_SPACING + 2],
            written_in_loops: SecondaryMap::with_default(empty),
        };
        this.find_loop_writes(module, code);
        // Each sweep carries facts over one more back edge. What is live at a loop's header is live at most
        // throughout its body, so assuming that for the headers of inner loops bounds the sweeps.
        for sweep in 0.. {
            if !this.sweep(module, code) {
                break;
            }
            if sweep >= 3 {
                this.inherit_from_outer_loops(code);
            }
        }
        this
    }

    /// Returns whether a loop's header gained a live slot.
    fn sweep(&mut self, module: &ModuleInfo, code: &Bytecode) -> bool {
        let mut live = SlotSet::new(code.frame_slots);
        let (mut changed, mut is_header) = (false, false);
        for (pc, instr) in code.iter().rev() {
            self.step_back(module, code, instr, &mut live);
            if let Instr::Label(label) = *instr {
                live.union(&self.at_labels[label]);
                changed |= is_header && live != self.at_labels[label];
                self.at_labels[label].clone_from(&live);
            }
            is_header = matches!(instr, Instr::Loop(_));
            if pc.index() % CHECKPOINT_SPACING == 0 {
                self.at_checkpoints[pc.index() / CHECKPOINT_SPACING].clone_from(&live);
            }
        }
        changed
    }

    /// Only locals are inherited: they hold a value of their kind everywhere, so calling one live does no harm.
    fn inherit_from_outer_loops(&mut self, code: &Bytecode) {
        let mut locals = SlotSet::new(code.frame_slots);
        code.locals.iter().for_each(|&(slot, _)| locals.insert(slot));
        for info in code.loops.values() {
            if let Some(parent) = info.parent {
                let mut outer = self.at_labels[code.loops[parent].label].clone();
                let written = &self.written_in_loops[parent];
                for ((word, local), written) in outer.0.iter_mut().zip(&locals.0).zip(&written.0) {
                    *word &= local | !written;
                }
                self.at_labels[info.label].union(&outer);
            }
        }
    }

    fn find_loop_writes(&mut self, module: &ModuleInfo, code: &Bytecode) {
        let mut open: Vec<LoopId> = Vec::new();
        for instr in &code.instrs {
            match (*instr, open.last()) {
                (Instr::Loop(id), _) => open.push(id),
                (Instr::LoopEnd(id), _) => {
                    open.pop();
                    if let Some(&parent) = open.last() {
                        let inner = self.written_in_loops[id].clone();
                        self.written_in_loops[parent].union(&inner);
                    }
                }
                (_, Some(&id)) => code.for_each_def(module, instr, |slot| self.written_in_loops[id].insert(slot)),
                (_, None) => {}
            }
        }
    }

    /// Turns what is live after the instruction into what is live while it waits for a callee.
    fn step_over_results(&self, module: &ModuleInfo, code: &Bytecode, instr: &Instr, live: &mut SlotSet) {
        if code.ends_flow(instr) {
            live.0.fill(0);
        }
        code.for_each_def(module, instr, |slot| live.remove(slot));
        if let Instr::Call { call, .. } = *instr {
            if let Some(handler) = code.calls[call].handler {
                let mut in_handler = self.at_labels[handler.label].clone();
                in_handler.remove(handler.exception);
                live.union(&in_handler);
            }
        } else {
            code.for_each_target(instr, |label| live.union(&self.at_labels[label]));
        }
    }

    fn step_back(&self, module: &ModuleInfo, code: &Bytecode, instr: &Instr, live: &mut SlotSet) {
        self.step_over_results(module, code, instr, live);
        code.for_each_use(instr, |slot| live.insert(slot));
    }

    pub fn at_label(&self, label: Label) -> &SlotSet {
        &self.at_labels[label]
    }

    pub fn before(&self, module: &ModuleInfo, code: &Bytecode, pc: Pc) -> SlotSet {
        let checkpoint = pc.index().div_ceil(CHECKPOINT_SPACING);
        let mut live = self.at_checkpoints[checkpoint].clone();
        for index in (pc.index()..(checkpoint * CHECKPOINT_SPACING).min(code.instrs.len())).rev() {
            match code.instrs[Pc::new(index)] {
                Instr::Label(label) => live.clone_from(&self.at_labels[label]),
                ref instr => self.step_back(module, code, instr, &mut live),
            }
        }
        live
    }

    /// What the frame needs once the call at `pc` has returned or thrown, besides its results.
    pub fn across_call(&self, module: &ModuleInfo, code: &Bytecode, pc: Pc) -> SlotSet {
        let mut live = self.before(module, code, pc.next());
        self.step_over_results(module, code, &code.instrs[pc], &mut live);
        live
    }

    pub fn written_in(&self, id: LoopId) -> &SlotSet {
        &self.written_in_loops[id]
    }
}
