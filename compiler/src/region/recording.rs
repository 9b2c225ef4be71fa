//! What a dispatch loop has done, by position in the script.
//!
//! The record is a control-flow graph of *segments*. Each is a straight run of bytecode in one context: a position, and
//! the calls that lead to it. A *scope* holds the segments of one such chain of calls. The root scope is the dispatching
//! function itself, and an interpreter that calls itself has positions in nested scopes too.

use super::DispatchLoop;
use crate::bytecode::{Bytecode, Instr, Liveness, Pc, Slot};
use crate::limits::{
    MAX_LAPS, MAX_NESTED_DISPATCHES, MAX_NESTED_SCRIPT_SIZE, MAX_RECORDED_CALLEE, MAX_RECORDED_FUNCTION,
    MAX_RECORDED_SEGMENTS, MAX_RECORDED_SUCCESSORS, MAX_RECORDED_TARGETS, MAX_REGION_CALLEE_FORKS, MAX_SCOPE_DEPTH,
};
use crate::module::{FuncIndex, GlobalIndex, Kind, ModuleInfo};
use cranelift_entity::PrimaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

crate::index_type! {
    SegmentId = "segment";
    ScopeId = "scope";
}

/// The values that have passed one place in one context.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    pub bits: u64,
    /// How often in a row it has had these bits.
    pub streak: u32,
    pub changes: u16,
    /// For a load: its width, and its latest address.
    pub(super) bytes: u8,
    pub(super) address: u32,
}

impl Seen {
    #[inline]
    pub(super) fn note(&mut self, bits: u64) {
        if self.bits != bits {
            self.changes = self.changes.saturating_add(u16::from(self.streak > 0));
            (self.bits, self.streak) = (bits, 0);
        }
        self.streak = self.streak.saturating_add(1);
    }

    /// For a store, the bits are the lowest address that it has had, taken as signed.
    #[inline]
    pub(super) fn note_address(&mut self, address: u32) {
        if self.streak == 0 || (address as i32) < self.bits as i32 {
            (self.bits, self.streak) = (address.into(), 1);
        }
    }

    /// The only value, if there have been enough samples.
    pub fn constant(self, least: u32) -> Option<u64> {
        (self.changes == 0 && self.streak >= least).then_some(self.bits)
    }

    /// The value that it has settled on. Each change calls for four times the evidence.
    pub fn settled(self, least: u32) -> Option<u64> {
        (self.streak >= least << (2 * self.changes.min(3))).then_some(self.bits)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Successor {
    pub destination: Pc,
    /// That of the position, if the destination is the loop's header. Otherwise zero.
    pub key: u32,
    pub segment: SegmentId,
    pub runs: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct RecordedCall {
    pub pc: Pc,
    pub callee: FuncIndex,
    pub runs: u32,
    pub scope: Option<ScopeId>,
}

#[derive(Clone, Debug)]
pub struct Segment {
    pub scope: ScopeId,
    /// The first segment of its position, if it lies in one.
    pub position: Option<SegmentId>,
    /// How often its position has gone round loops that enclose the dispatch. It keeps such ways apart.
    pub lap: u8,
    pub start: Pc,
    pub size: u32,
    pub runs: u32,
    pub successors: SmallVec<[Successor; 2]>,
    /// Whether it goes on at positions that are not among the successors.
    pub leads_anywhere: bool,
    /// By distance from the start: what was loaded, read from a global, observed or switched on, and where was stored.
    pub(super) values: Vec<Seen>,
    pub calls: Vec<RecordedCall>,
}

impl Segment {
    pub(super) fn new(code: &Bytecode, scope: ScopeId, position: Option<SegmentId>, lap: u8, start: Pc) -> Self {
        let rest = &code.instrs[start.as_u32() as usize..];
        let is_last = |(at, instr): (usize, &Instr)| {
            code.ends_flow(instr) || matches!(instr, Instr::Branch { .. }) || at > 0 && matches!(instr, Instr::Label(_))
        };
        let length = rest.iter().enumerate().position(is_last).map_or(rest.len(), |last| last + 1);
        let is_code = |instr: &&Instr| !matches!(instr, Instr::Label(_) | Instr::Observe { .. } | Instr::Copy { .. });
        Self {
            scope,
            position,
            lap,
            start,
            size: rest[..length].iter().filter(is_code).count() as u32,
            runs: 0,
            successors: SmallVec::new(),
            leads_anywhere: false,
            values: vec![Seen::default(); length],
            calls: Vec::new(),
        }
    }

    /// The instruction that ends it, which may be the label of the next.
    pub(super) fn last(&self) -> Pc {
        Pc::from_u32(self.start.as_u32() + self.values.len() as u32 - 1)
    }

    pub fn seen(&self, pc: Pc) -> Seen {
        self.values.get((pc.as_u32() - self.start.as_u32()) as usize).copied().unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Scope {
    pub func: FuncIndex,
    pub caller: Option<SegmentId>,
    pub entry: Option<SegmentId>,
    /// The instructions of its segments, and of its callees'.
    pub size: u32,
    /// Whether it is too large to inline, or does what cannot be simulated. It is then recorded no further.
    pub is_opaque: bool,
    /// The ways out of its segments, beyond one for each.
    forks: u32,
    /// Whether the interpreter calls itself within it.
    pub holds_script: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Position {
    pub key: u32,
    /// For each of [`Recording::header_slots`].
    pub slots: Vec<Seen>,
    /// Of [`Recording::stack_pointer`]. If it changes, the function has been here in several frames.
    pub stack_pointer: Seen,
    /// How often the function has started here.
    pub starts: u32,
    /// The last round of recording that came by.
    pub round: u32,
    /// The regions that it has been in.
    pub generation: u32,
}

#[derive(Clone, Debug)]
pub struct Recording {
    pub func: FuncIndex,
    pub dispatch: DispatchLoop,
    pub header: Pc,
    /// The 32-bit slots that are live at the header.
    pub header_slots: Vec<Slot>,
    /// The module's first mutable 32-bit global, which is where toolchains keep that.
    pub stack_pointer: Option<GlobalIndex>,
    /// The headers of the loops round the dispatch loop.
    enclosing: Vec<Pc>,
    pub segments: PrimaryMap<SegmentId, Segment>,
    pub(super) scopes: PrimaryMap<ScopeId, Scope>,
    /// By their first segments.
    pub(super) positions: FxHashMap<SegmentId, Position>,
    pub(super) by_key: FxHashMap<(ScopeId, u32), SegmentId>,
    pub(super) by_start: FxHashMap<(ScopeId, Option<SegmentId>, u8, Pc), SegmentId>,
    /// The branches at which a region has taken an exit.
    pub(super) missed_branches: FxHashSet<(FuncIndex, Pc)>,
    /// For each large helper, the exits from it that led to something new.
    pub(super) surprises: FxHashMap<FuncIndex, u32>,
    /// The segments of the dispatching function, in all scopes.
    pub(super) own_segments: usize,
    /// Counts the regions that have been selected. Only what has run since the last can start a new one.
    pub(super) round: u32,
    /// The instructions that have been simulated in this round.
    pub round_steps: u64,
    /// Whether the last region needed more than the usual size.
    pub(super) has_outgrown: bool,
}

impl Recording {
    pub const ROOT: ScopeId = ScopeId(0);

    pub fn new(module: &ModuleInfo, func: FuncIndex, code: &Bytecode, dispatch: DispatchLoop) -> Self {
        let dispatching = code.loops[dispatch.id];
        let liveness = Liveness::new(module, code);
        let is_kept = |&(slot, kind): &_| kind == Kind::I32 && liveness.at_label(dispatching.label).contains(slot);
        let outer = std::iter::successors(dispatching.parent, |&id| code.loops[id].parent);
        Self {
            func,
            header: code.header(dispatch.id),
            dispatch,
            header_slots: code.occupied_slots(dispatching.stack).filter(is_kept).map(|(slot, _)| slot).collect(),
            stack_pointer: module
                .globals
                .iter()
                .find(|(_, it)| it.mutable && module.kind(it.content_type) == Kind::I32)
                .map(|(global, _)| global),
            enclosing: outer.map(|id| code.header(id)).collect(),
            segments: PrimaryMap::new(),
            scopes: PrimaryMap::from_iter([Scope::new(func, None)]),
            positions: FxHashMap::default(),
            by_key: FxHashMap::default(),
            by_start: FxHashMap::default(),
            missed_branches: FxHashSet::default(),
            surprises: FxHashMap::default(),
            own_segments: 0,
            round: 0,
            round_steps: 0,
            has_outgrown: false,
        }
    }

    pub fn is_full(&self) -> bool {
        self.segments.len() >= MAX_RECORDED_SEGMENTS
    }

    pub fn key_of(&self, position: SegmentId) -> u32 {
        self.positions[&position].key
    }

    /// Whether the position in the root scope that leads to this segment has run in several frames.
    pub(super) fn has_moving_frame(&self, segment: SegmentId) -> bool {
        let callers = std::iter::successors(Some(segment), |&inner| self.scopes[self.segments[inner].scope].caller);
        let first = callers.last().and_then(|outermost| self.segments[outermost].position);
        first.is_some_and(|first| self.positions[&first].stack_pointer.changes > 0)
    }

    fn scope_chain(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(scope), |&inner| Some(self.segments[self.scopes[inner].caller?].scope))
    }

    /// Gives nothing if the scope takes no more.
    fn add_segment(
        &mut self,
        code: &Bytecode,
        scope: ScopeId,
        position: Option<SegmentId>,
        lap: u8,
        start: Pc,
    ) -> Option<SegmentId> {
        if self.scopes[scope].is_opaque || self.is_full() {
            return None;
        }
        let segment = Segment::new(code, scope, position, lap, start);
        let mut holds_script = false;
        for outer in self.scope_chain(scope).collect::<SmallVec<[_; 16]>>() {
            let outer = &mut self.scopes[outer];
            holds_script |= outer.func == self.func;
            outer.holds_script |= holds_script;
            outer.size += segment.size;
            let most = if outer.holds_script { MAX_NESTED_SCRIPT_SIZE } else { MAX_RECORDED_CALLEE };
            outer.is_opaque |= outer.caller.is_some() && outer.size > most;
        }
        self.own_segments += usize::from(self.scopes[scope].func == self.func);
        Some(self.segments.push(segment))
    }

    fn add_successor(&mut self, from: SegmentId, destination: Pc, key: u32, segment: SegmentId) {
        let successors = &mut self.segments[from].successors;
        if destination != self.header || successors.len() < MAX_RECORDED_SUCCESSORS {
            successors.push(Successor { destination, key, segment, runs: 1 });
        } else {
            self.segments[from].leads_anywhere = true;
        }
    }

    #[inline(always)]
    fn take_successor(&mut self, from: SegmentId, destination: Pc, key: u32) -> Option<SegmentId> {
        let mut successors = self.segments[from].successors.iter_mut();
        let known = successors.find(|known| known.destination == destination && known.key == key)?;
        known.runs = known.runs.saturating_add(1);
        Some(known.segment)
    }

    #[inline]
    fn count_run(&mut self, segment: SegmentId) -> SegmentId {
        self.segments[segment].runs = self.segments[segment].runs.saturating_add(1);
        segment
    }

    /// Notes a step to anywhere but the dispatch loop's header.
    #[inline(always)]
    pub(super) fn go_on(&mut self, code: &Bytecode, from: SegmentId, destination: Pc) -> Option<SegmentId> {
        let next = self.take_successor(from, destination, 0).or_else(|| self.go_anew(code, from, destination))?;
        Some(self.count_run(next))
    }

    #[cold]
    fn go_anew(&mut self, code: &Bytecode, from: SegmentId, destination: Pc) -> Option<SegmentId> {
        let Segment { scope, position, lap, start, .. } = self.segments[from];
        let is_lap =
            self.scopes[scope].func == self.func && destination <= start && self.enclosing.contains(&destination);
        let context = (scope, position, (lap + u8::from(is_lap)).min(MAX_LAPS), destination);
        let next = match self.by_start.get(&context) {
            Some(&known) => known,
            None => self.add_segment(code, scope, position, context.2, destination)?,
        };
        self.by_start.insert(context, next);
        // A helper that goes many ways in one context goes by its state, and will find more.
        if self.scopes[scope].func != self.func && !self.segments[from].successors.is_empty() {
            let scope = &mut self.scopes[scope];
            scope.forks += 1;
            scope.is_opaque |= scope.forks > MAX_REGION_CALLEE_FORKS;
        }
        self.add_successor(from, destination, 0, next);
        Some(next)
    }

    /// Notes an arrival at the header. From code that is not being recorded, it is one in the root scope.
    pub(super) fn arrive(
        &mut self,
        code: &Bytecode,
        from: Option<SegmentId>,
        key: u32,
        slots: &[u64],
        stack_pointer: u32,
    ) -> Option<SegmentId> {
        let known = from.and_then(|from| self.take_successor(from, self.header, key));
        let first = known.or_else(|| self.arrive_anew(code, from, key))?;
        let position = self.positions.get_mut(&first)?;
        for (seen, slot) in position.slots.iter_mut().zip(&self.header_slots) {
            seen.note(u64::from(slots[slot.as_u32() as usize] as u32));
        }
        position.stack_pointer.note(stack_pointer.into());
        position.round = self.round;
        Some(self.count_run(first))
    }

    fn arrive_anew(&mut self, code: &Bytecode, from: Option<SegmentId>, key: u32) -> Option<SegmentId> {
        let scope = from.map_or(Self::ROOT, |from| self.segments[from].scope);
        let first = match self.by_key.get(&(scope, key)) {
            Some(&known) => known,
            None => {
                let first = self.add_segment(code, scope, None, 0, self.header)?;
                self.segments[first].position = Some(first);
                let slots = vec![Seen::default(); self.header_slots.len()];
                self.positions.insert(
                    first,
                    Position {
                        key,
                        slots,
                        stack_pointer: Seen::default(),
                        starts: 0,
                        round: self.round,
                        generation: 0,
                    },
                );
                self.by_key.insert((scope, key), first);
                first
            }
        };
        if let Some(from) = from {
            self.add_successor(from, self.header, key, first);
        }
        Some(first)
    }

    /// Notes a call, and gives the callee's first segment unless it is not to be recorded.
    pub(super) fn call(&mut self, code: &Bytecode, from: SegmentId, pc: Pc, callee: FuncIndex) -> Option<SegmentId> {
        let calls = &self.segments[from].calls;
        let known = calls.iter().position(|call| call.pc == pc && call.callee == callee);
        let index = known.or_else(|| self.call_anew(code, from, pc, callee))?;
        let call = &mut self.segments[from].calls[index];
        call.runs = call.runs.saturating_add(1);
        let scope = &self.scopes[call.scope?];
        let entry = scope.entry.filter(|_| !scope.is_opaque)?;
        Some(self.count_run(entry))
    }

    #[cold]
    fn call_anew(&mut self, code: &Bytecode, from: SegmentId, pc: Pc, callee: FuncIndex) -> Option<usize> {
        let targets = self.segments[from].calls.iter().filter(|call| call.pc == pc).count();
        if targets > MAX_RECORDED_TARGETS {
            return None;
        }
        let callers: SmallVec<[_; 16]> =
            self.scope_chain(self.segments[from].scope).map(|scope| self.scopes[scope].func).collect();
        let repeats = callers.iter().filter(|&&caller| caller == callee).count();
        let most_repeats = if callee == self.func { MAX_NESTED_DISPATCHES } else { 0 };
        let is_small = callee == self.func || code.instrs.len() <= MAX_RECORDED_FUNCTION;
        let is_recorded =
            is_small && callers.len() <= MAX_SCOPE_DEPTH && repeats <= most_repeats && targets < MAX_RECORDED_TARGETS;
        let scope = is_recorded.then(|| {
            let scope = self.scopes.push(Scope::new(callee, Some(from)));
            self.scopes[scope].entry = self.add_segment(code, scope, None, 0, Pc::from_u32(0));
            scope
        });
        self.segments[from].calls.push(RecordedCall { pc, callee, runs: 0, scope });
        Some(self.segments[from].calls.len() - 1)
    }
}

impl Scope {
    fn new(func: FuncIndex, caller: Option<SegmentId>) -> Self {
        Self { func, caller, entry: None, size: 0, forks: 0, is_opaque: false, holds_script: false }
    }
}
