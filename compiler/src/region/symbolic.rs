//! Follows the usual way through a loop on symbols, which tell what each value was loaded from.
//!
//! It assumes that calls and stores through other pointers change nothing that it knows. It only ever yields hints.

use super::Term;
use crate::bytecode::ops::BinaryOp;
use crate::bytecode::{Bytecode, Condition, Instr, MemoryAccess, Operand, Pc, Slot};
use crate::limits::{MAX_PC_TERMS, MAX_PROBE_STEPS};
use crate::module::Kind;
use crate::profile::FunctionProfile;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// A sum of multiples of the values at the walk's start, modulo 2³².
#[derive(Clone, Default)]
pub(super) struct Linear {
    pub terms: SmallVec<[(Term, u32); MAX_PC_TERMS]>,
    pub offset: u32,
}

impl Linear {
    fn of(term: Term) -> Self {
        Self { terms: smallvec::smallvec![(term, 1)], offset: 0 }
    }

    fn constant(&self) -> Option<u32> {
        self.terms.is_empty().then_some(self.offset)
    }

    fn times(mut self, factor: u32) -> Self {
        self.terms.iter_mut().for_each(|(_, own)| *own = own.wrapping_mul(factor));
        self.offset = self.offset.wrapping_mul(factor);
        self
    }

    fn plus(mut self, other: &Self) -> Option<Self> {
        for &(term, factor) in &other.terms {
            match self.terms.binary_search_by_key(&term, |&(own, _)| own) {
                Ok(at) => self.terms[at].1 = self.terms[at].1.wrapping_add(factor),
                Err(at) => self.terms.insert(at, (term, factor)),
            }
        }
        self.offset = self.offset.wrapping_add(other.offset);
        (self.terms.len() <= MAX_PC_TERMS).then_some(self)
    }

    /// The cell at this offset from the address, if the address is a slot or a constant.
    fn cell(&self, offset: u64) -> Option<(Option<Slot>, u32)> {
        let base = match self.terms[..] {
            [] => None,
            [(Term::Slot(slot), 1)] => Some(slot),
            _ => return None,
        };
        Some((base, self.offset.wrapping_add(offset as u32)))
    }
}

#[derive(Clone, Default)]
pub(super) struct Symbol {
    linear: Option<Linear>,
    /// The address that its bits were loaded from, and then the addresses of the indices of the tables on the way.
    pub sources: Vec<Linear>,
    /// Whether it has been multiplied since, as an index into a table is.
    is_scaled: bool,
}

impl Symbol {
    fn exactly(linear: Linear) -> Self {
        Self { linear: Some(linear), ..Self::default() }
    }

    fn constant(&self) -> Option<u32> {
        self.linear.as_ref()?.constant()
    }
}

#[derive(Clone)]
pub(super) struct Walk<'a> {
    code: &'a Bytecode,
    profile: &'a FunctionProfile,
    /// The slots and globals that have been written.
    variables: BTreeMap<Term, Symbol>,
    /// What has been stored in each cell, and in how many bytes.
    cells: FxHashMap<(Option<Slot>, u32), (Symbol, u8)>,
}

impl<'a> Walk<'a> {
    pub fn new(code: &'a Bytecode, profile: &'a FunctionProfile) -> Self {
        Self { code, profile, variables: BTreeMap::new(), cells: FxHashMap::default() }
    }

    fn variable(&self, term: Term) -> Symbol {
        self.variables.get(&term).cloned().unwrap_or_else(|| Symbol::exactly(Linear::of(term)))
    }

    pub fn operand(&self, operand: Operand) -> Symbol {
        match operand {
            Operand::Const(bits) => Symbol::exactly(Linear { offset: bits as u32, ..Linear::default() }),
            Operand::Slot(slot) | Operand::Last(slot) => self.variable(Term::Slot(slot)),
        }
    }

    /// What stands in the term's place now.
    pub fn term(&self, term: Term) -> Option<Linear> {
        let Term::Cell { base, offset } = term else { return self.variable(term).linear };
        let address = self.operand(base.map_or(Operand::Const(0), Operand::Slot));
        self.load(&address, offset.into(), 4).linear
    }

    /// Goes from one instruction until it is about to run another.
    pub fn follow(&mut self, mut pc: Pc, end: Pc) -> Option<()> {
        let mut passed = FxHashSet::default();
        for _ in 0..MAX_PROBE_STEPS {
            if pc == end {
                return Some(());
            }
            let target = match *self.code.instrs.get(pc.as_u32() as usize)? {
                Instr::Jump(target) => Some(target),
                Instr::Branch { condition, target, .. } => {
                    let (taken, not_taken) = self.profile.branch(pc);
                    // Going the other way the second time leaves an inner loop.
                    let guess = (taken > not_taken) == passed.insert(pc);
                    self.decide(condition).unwrap_or(guess).then_some(target)
                }
                Instr::Switch { index, targets } => {
                    let labels = targets.of(&self.code.switch_targets);
                    let hottest = || Some(self.profile.switch(pc)?.iter().zip(0..).max()?.1);
                    let case = self.operand(index).constant().or_else(hottest)?;
                    Some(labels[(case as usize).min(labels.len() - 1)])
                }
                ref instr if self.code.ends_flow(instr) => return None,
                ref instr => {
                    self.execute(instr);
                    None
                }
            };
            pc = target.map_or(pc.next(), |label| self.code.labels[label]);
        }
        None
    }

    fn decide(&self, Condition { op, a, b, negated }: Condition) -> Option<bool> {
        let (a, b) = (self.operand(a).constant()?, self.operand(b).constant()?);
        let result = op.evaluate(a.into(), b.into()).ok().filter(|_| op.input() == Kind::I32)?;
        Some((result != 0) != negated)
    }

    fn execute(&mut self, instr: &Instr) {
        let is_first = |place: MemoryAccess| place.memory.as_u32() == 0;
        let result = match *instr {
            Instr::Copy { src, .. } => self.operand(src),
            Instr::Unary { a, .. } => Symbol { linear: None, ..self.operand(a) },
            Instr::Binary { op, a, b, .. } => binary(op, self.operand(a), self.operand(b)),
            Instr::GlobalGet { global, .. } => self.variable(Term::Global(global)),
            Instr::GlobalSet { global, value, .. } => {
                self.variables.insert(Term::Global(global), self.operand(value));
                return;
            }
            Instr::Load { place, address, .. } if is_first(place) => {
                self.load(&self.operand(address), place.offset, place.access.bytes)
            }
            Instr::Store { place, address, value } if is_first(place) => {
                if let Some(cell) = self.operand(address).linear.and_then(|address| address.cell(place.offset)) {
                    self.cells.insert(cell, (self.operand(value), place.access.bytes));
                }
                return;
            }
            _ => Symbol::default(),
        };
        if let Some(&mut dst) = { *instr }.dst_mut() {
            self.variables.insert(Term::Slot(dst), result);
        }
    }

    fn load(&self, address: &Symbol, offset: u64, bytes: u8) -> Symbol {
        let cell = address.linear.as_ref().and_then(|address| address.cell(offset));
        if let Some((base, offset)) = cell {
            let stored = |back: u8| self.cells.get(&(base, offset.wrapping_sub(back.into()))).filter(|it| it.1 > back);
            match (stored(0), (1..8).find_map(stored)) {
                (Some((symbol, 4)), _) if bytes == 4 => return symbol.clone(),
                (Some((symbol, _)), _) | (_, Some((symbol, _))) => return Symbol { linear: None, ..symbol.clone() },
                (None, None) => {}
            }
        }
        let through_table = if address.is_scaled || bytes == 1 { &address.sources[..] } else { &[] };
        Symbol {
            linear: cell.filter(|_| bytes == 4).map(|(base, offset)| Linear::of(Term::Cell { base, offset })),
            sources: address.linear.iter().chain(through_table.iter().take(2)).cloned().collect(),
            is_scaled: false,
        }
    }
}

fn binary(op: BinaryOp, a: Symbol, b: Symbol) -> Symbol {
    use BinaryOp::*;
    let linear = match (op, a.linear.clone(), &b.linear, b.constant()) {
        (I32Add, Some(a), Some(b), _) => a.plus(b),
        (I32Sub, Some(a), Some(b), _) => a.plus(&b.clone().times(u32::MAX)),
        (I32Mul, Some(a), _, Some(factor)) => Some(a.times(factor)),
        (I32Shl, Some(a), _, Some(count)) => Some(a.times(1 << (count % 32))),
        _ => None,
    };
    // Of a table's base and its index, the index counts.
    let decoded = if b.is_scaled && !a.is_scaled || a.sources.is_empty() { b } else { a };
    Symbol { linear, sources: decoded.sources, is_scaled: decoded.is_scaled || matches!(op, I32Mul | I32Shl) }
}
