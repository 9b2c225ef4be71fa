//! Chooses what is in registers where paths meet, and makes each path agree.
//!
//! The frequent paths decide, so the rare ones pay for the stores and reloads. Every held variable becomes a parameter.

use super::rewrite::{Class, Held, Holding, Rewriter};
use super::schedule::{Schedule, frequency};
use super::variables::Variables;
use crate::graph::{BlockId, Cfg, Graph, LoopIndex, Terminator, Value, Values};
use crate::limits::{
    COLD_FREQUENCY, MAX_HOLDING_EDGES, MAX_LOSSES_PER_READ, MIN_CALLEE_SAVED_SHARE, MIN_COLD_HELD_SHARE, MIN_HELD_SHARE,
};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// What a block expects of the jumps to it.
#[derive(Clone, Default)]
pub(super) struct Expectation {
    /// Its parameters before rewriting.
    params: Vec<Value>,
    held: Vec<Held>,
}

/// A variable that could be held at a block's start.
#[derive(Clone, Copy)]
struct Candidate {
    variable: Value,
    merit: f64,
    is_saved: bool,
}

pub(super) fn loop_pressure(
    graph: &Graph<'_>,
    cfg: &Cfg,
    schedule: &Schedule,
    variables: &Variables,
) -> SecondaryMap<LoopIndex, [usize; 2]> {
    let mut peaks = SecondaryMap::<LoopIndex, [usize; 2]>::new();
    if cfg.loops.is_empty() {
        return peaks;
    }
    let mut changes = vec![[0i32; 2]; schedule.end as usize + 1];
    for variable in variables.all() {
        let class = Class::of(graph.kind(variable)) as usize;
        for &(start, end) in &variables.ranges[variable].0 {
            changes[start as usize][class] += 1;
            changes[end as usize][class] -= 1;
        }
    }
    let higher = |a: [usize; 2], b: [usize; 2]| [a[0].max(b[0]), a[1].max(b[1])];
    let mut live = [0; 2];
    for &block in &schedule.order {
        for change in schedule.span(block).map(|point| changes[point as usize]) {
            live = [live[0] + change[0], live[1] + change[1]];
            if let Some(index) = cfg.innermost_loop(block) {
                peaks[index] = higher(peaks[index], live.map(|count| count as usize));
            }
        }
    }
    for (index, natural) in cfg.loops.iter() {
        natural.parent.inspect(|&parent| peaks[parent] = higher(peaks[parent], peaks[index]));
    }
    peaks
}

impl Rewriter<'_, '_> {
    pub(super) fn leave(&mut self) {
        match self.graph.blocks[self.block].end {
            Terminator::Jump(header, _) if self.cfg.is_back_edge(self.block, header) => {
                let Some(index) = self.cfg.loop_headed_by(header) else { unreachable!("the graph is reducible") };
                let entry = std::mem::take(&mut self.loop_entries[index]);
                self.connect(header, &entry);
                self.loop_entries[index] = entry;
            }
            ref end if end.successors().is_empty() => {}
            ref end if end.successors().len() > MAX_HOLDING_EDGES => {
                (0..self.held.len()).for_each(|index| self.save(index));
            }
            _ => self.held_at_end[self.block] = self.held.to_vec(),
        }
    }

    pub(super) fn enter(&mut self, block: BlockId) {
        let (cfg, start) = (self.cfg, self.schedule.span(block).start);
        self.held = match (cfg.predecessors(block), &self.graph.blocks[block].params[..]) {
            (&[only], []) => Holding::from_slice(&self.held_at_end[only]),
            _ => self.join(block),
        };
        (self.block, self.point, self.announced) = (block, start, None);
        let ranges = &self.variables.ranges;
        self.held.retain(|held| {
            held.until = ranges[held.variable].end_from(start);
            ranges[held.variable].contains(start)
        });
    }

    fn join(&mut self, block: BlockId) -> Holding {
        let cfg = self.cfg;
        let earlier = cfg.predecessors(block).iter().copied().filter(|&from| !cfg.is_back_edge(from, block));
        let mut candidates = match cfg.loop_headed_by(block) {
            _ if cfg.predecessors(block).len() > MAX_HOLDING_EDGES => Vec::new(),
            Some(index) => self.wanted_by_loop(index),
            None => self.usually_held(block),
        };
        candidates.sort_by(|a, b| b.merit.total_cmp(&a.merit));
        let params = std::mem::take(&mut self.graph.blocks[block].params);
        self.graph.blocks[block].params.extend(params.iter().filter(|&&param| self.variables.of(param).is_none()));

        // A loop's temporaries need room too.
        let spare = usize::from(cfg.loop_headed_by(block).is_some());
        let mut room = [Class::Integer, Class::Vector].map(|class| class.registers(self.registers) - spare);
        let mut entry = Expectation { params, held: Vec::new() };
        for Candidate { variable, is_saved, .. } in candidates {
            let kind = self.graph.kind(variable);
            let class = Class::of(kind);
            if let Some(left) = room[class as usize].checked_sub(usize::from(variable != self.variables.context)) {
                room[class as usize] = left;
                let value = self.graph.new_param(block, kind);
                entry.held.push(Held { variable, value, class, is_saved, until: 0 });
            }
        }
        for from in earlier {
            self.held = Holding::from_vec(std::mem::take(&mut self.held_at_end[from]));
            (self.block, self.point, self.announced) = (from, self.schedule.span(from).end - 1, None);
            self.connect(block, &entry);
        }
        let held = Holding::from_slice(&entry.held);
        if let Some(index) = cfg.loop_headed_by(block) {
            self.loop_entries[index] = entry;
        }
        held
    }

    /// The variables that most runs arrive with.
    fn usually_held(&self, block: BlockId) -> Vec<Candidate> {
        let (variables, start) = (self.variables, self.schedule.span(block).start);
        let params = &self.graph.blocks[block].params;
        // How often each arrives in a register, and how often with no copy in its slot.
        let mut arrivals = FxHashMap::<Value, (f64, f64)>::default();
        let mut total = 0.0;
        for &from in self.cfg.predecessors(block) {
            let (weight, exit) = (frequency(&self.graph.blocks[from]), &self.held_at_end[from]);
            let mut arrive = |variable, is_saved: bool| {
                let (held, unsaved) = arrivals.entry(variable).or_default();
                (*held, *unsaved) = (*held + weight, *unsaved + if is_saved { 0.0 } else { weight });
            };
            total += weight;
            let mut moved = SmallVec::<[Value; 8]>::new();
            for (&param, &arg) in params.iter().zip(self.graph.blocks[from].end.args()) {
                if let Some(variable) = variables.of(param).filter(|&variable| variables.of(arg) != Some(variable)) {
                    arrive(variable, false);
                    moved.push(variable);
                }
            }
            let is_kept =
                |held: &&Held| variables.ranges[held.variable].contains(start) && !moved.contains(&held.variable);
            exit.iter().filter(is_kept).for_each(|held| arrive(held.variable, held.is_saved));
        }
        // Cranelift merges the ranges of a value with a fixed register in quadratic time, so the context's are cut
        // wherever that costs little.
        let reference = self.cfg.innermost_loop(block).map_or(Graph::ENTRY, |index| self.cfg.loops[index].header);
        let held_context = |&from: &BlockId| {
            self.held_at_end[from].iter().find(|it| it.variable == variables.context).map(|it| it.value)
        };
        let mut contexts = self.cfg.predecessors(block).iter().map(held_context);
        let is_cold = total < f64::from(COLD_FREQUENCY) * frequency(&self.graph.blocks[reference]);
        if is_cold && contexts.next().is_some_and(|first| contexts.any(|other| other != first)) {
            arrivals.remove(&variables.context);
        }
        let candidate = |(variable, (held, unsaved)): (Value, (f64, f64))| {
            let least = match variables.callee_saved.contains(variable) {
                _ if is_cold => MIN_COLD_HELD_SHARE,
                true => MIN_CALLEE_SAVED_SHARE,
                false => MIN_HELD_SHARE,
            };
            (held >= least * total).then_some(Candidate { variable, merit: held, is_saved: unsaved < 0.5 * total })
        };
        arrivals.into_iter().filter_map(candidate).collect()
    }

    /// The variables that the loop uses more often than its calls would make it reload them, and those that it leaves
    /// alone if it has room for them.
    fn wanted_by_loop(&self, index: LoopIndex) -> Vec<Candidate> {
        let (variables, span, header) = (self.variables, self.schedule.loop_span(index), self.cfg.loops[index].header);
        let (runs, calls) = (frequency(&self.graph.blocks[header]), self.schedule.calls());
        let arriving = &self.held_at_end[self.cfg.predecessors(header)[0]];
        let carried = self.graph.blocks[header].params.iter().filter_map(|&param| variables.of(param));
        let inputs = self.loop_inputs(index, arriving);
        let candidate = |(variable, is_carried): (Value, bool)| {
            let class = Class::of(self.graph.kind(variable));
            let is_roomy = self.loop_pressure[index][class as usize] <= class.registers(self.registers);
            let crossed = || variables.ranges[variable].within(span.clone()).map(|life| calls.within(life)).sum();
            let lost: f64 = if variables.callee_saved.contains(variable) { 0.0 } else { crossed() };
            let reads = variables.reads(variable).within(span.clone());
            let held = arriving.iter().find(|held| held.variable == variable);
            let is_undisturbed = is_roomy && lost == 0.0;
            let is_used = reads >= f64::from(COLD_FREQUENCY) * runs && lost < MAX_LOSSES_PER_READ * reads.min(runs);
            let is_saved = !is_carried && (!is_undisturbed || held.is_none_or(|held| held.is_saved));
            // One that changes would have to be stored as well.
            let merit = reads.min(2.0 * runs) * if is_carried { 2.0 } else { 1.0 };
            (variable == variables.context || is_used || is_undisturbed && (is_carried || held.is_some()))
                .then_some(Candidate { variable, merit, is_saved })
        };
        carried
            .map(|variable| (variable, true))
            .chain(inputs.into_iter().map(|it| (it, false)))
            .filter_map(candidate)
            .collect()
    }

    /// The variables that stay the same in the loop, as far as it reads them or they arrive in registers.
    fn loop_inputs(&self, index: LoopIndex, arriving: &[Held]) -> Vec<Value> {
        let variables = self.variables;
        let (params, start) =
            (&self.graph.blocks[self.cfg.loops[index].header].params, self.schedule.loop_span(index).start);
        let passes_through = |&variable: &Value| {
            variables.ranges[variable].contains(start) && params.iter().all(|&it| variables.of(it) != Some(variable))
        };
        let mut inputs: Vec<_> = variables.loop_inputs[index].iter().filter_map(|&value| variables.of(value)).collect();
        inputs.extend(arriving.iter().map(|held| held.variable).filter(passes_through).chain([variables.context]));
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }

    /// Ends the current block in what its jump to `target` needs.
    fn connect(&mut self, target: BlockId, entry: &Expectation) {
        let (variables, start) = (self.variables, self.schedule.span(target).start);
        let old_args = Values::from(self.graph.blocks[self.block].end.args());
        // The parameters are assigned all at once, so every argument is read before any slot is written.
        let (mut args, mut moves) = (Values::new(), SmallVec::<[(Value, Value); 8]>::new());
        for (&param, arg) in entry.params.iter().zip(old_args) {
            match variables.of(param) {
                None => args.push(self.fetch_for_parameter(arg)),
                Some(variable) if variables.of(arg) != Some(variable) => {
                    moves.push((variable, self.fetch_for_parameter(arg)))
                }
                Some(_) => {}
            }
        }
        let expects_in_slot = |variable| entry.held.iter().all(|held| held.variable != variable || held.is_saved);
        for &(variable, value) in &moves {
            self.held.retain(|held| held.variable != variable);
            if expects_in_slot(variable) {
                self.store(variable, value);
            }
        }
        for index in 0..self.held.len() {
            let Held { variable, is_saved, .. } = self.held[index];
            if !is_saved && expects_in_slot(variable) && variables.ranges[variable].contains(start) {
                self.save(index);
            }
        }
        for &Held { variable, .. } in &entry.held {
            let moved = moves.iter().find(|&&(other, _)| other == variable).map(|&(_, value)| value);
            args.push(moved.or(self.find(variable).map(|held| held.value)).unwrap_or_else(|| self.load(variable)));
        }
        self.graph.blocks[self.block].end = Terminator::Jump(target, args);
    }
}
