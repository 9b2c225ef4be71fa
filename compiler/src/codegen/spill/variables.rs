//! Groups values into variables, and finds where each is live and how often it is read.
//!
//! A block's parameter and its arguments are one variable where they are never live at once. A variable has one spill
//! slot, so passing it on costs nothing while it is in memory. It is named by one of its values.

use super::ranges::{Events, Point, Ranges};
use super::schedule::{Schedule, frequency};
use crate::graph::{BlockId, Cfg, Graph, LoopIndex, Node, Op, Terminator, Value};
use crate::limits::MAX_BUILD_STEPS;
use crate::module::Kind;
use crate::request::CompileError;
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashSet;
use std::ops::Range;

pub(super) struct Variables {
    /// The context pointer, which is live everywhere.
    pub context: Value,
    /// Nothing for a value that is left to Cranelift: a GC reference, which its stack maps spill, a comparison that
    /// fuses with its test, or a field of an object that only exits make.
    owners: SecondaryMap<Value, Option<Value>>,
    pub ranges: SecondaryMap<Value, Ranges>,
    reads: Vec<(Point, f64)>,
    read_spans: SecondaryMap<Value, (u32, u32)>,
    /// How often each is given a new value.
    pub writes: SecondaryMap<Value, f64>,
    /// For each loop, the values from outside that it or what follows it needs.
    pub loop_inputs: SecondaryMap<LoopIndex, Vec<Value>>,
    /// Those that are live at some loop's header.
    pub in_loops: EntitySet<Value>,
    /// Those that stay in registers across calls.
    pub callee_saved: EntitySet<Value>,
}

impl Variables {
    pub fn new(
        graph: &mut Graph<'_>,
        cfg: &Cfg,
        schedule: &Schedule,
        tests: &EntitySet<Value>,
    ) -> Result<Self, CompileError> {
        let context = graph.nodes.push(Node::new(Op::Param, &[], Some(Kind::I64)));
        let count = graph.nodes.len();
        let mut this = Self {
            context,
            owners: SecondaryMap::with_capacity(count),
            ranges: SecondaryMap::with_capacity(count),
            reads: Vec::new(),
            read_spans: SecondaryMap::with_capacity(count),
            writes: SecondaryMap::with_capacity(count),
            loop_inputs: SecondaryMap::new(),
            in_loops: EntitySet::new(),
            callee_saved: EntitySet::new(),
        };
        for block in schedule.order.iter().map(|&block| &graph.blocks[block]) {
            for &value in block.params.iter().chain(&block.nodes) {
                let node = &graph.nodes[value];
                if let Op::Virtual(_) = node.op {
                    node.args.iter().for_each(|&field| this.owners[field] = None);
                } else if node.kind.is_some_and(|kind| kind != Kind::Gc) && !tests.contains(value) {
                    this.owners[value] = Some(value);
                }
            }
        }
        this.find_ranges(graph, cfg, schedule)?;
        this.join_parameters(graph, schedule);
        this.count_uses(graph, schedule);
        for (index, natural) in cfg.loops.iter() {
            for &value in graph.blocks[natural.header].params.iter().chain(&this.loop_inputs[index]) {
                if let Some(variable) = this.owners[value] {
                    this.in_loops.insert(variable);
                }
            }
        }
        this.ranges[context].0.push((0, schedule.end));
        Ok(this)
    }

    #[inline]
    pub fn of(&self, value: Value) -> Option<Value> {
        self.owners[value]
    }

    pub fn all(&self) -> impl Iterator<Item = Value> {
        self.owners.iter().filter(|&(value, &owner)| owner == Some(value)).map(|(value, _)| value)
    }

    /// Reads by exits are not among them: a value serves those as well from memory.
    pub fn reads(&self, variable: Value) -> Events<'_> {
        let (start, end) = self.read_spans[variable];
        Events(&self.reads[start as usize..end as usize])
    }

    fn find_ranges(&mut self, graph: &Graph<'_>, cfg: &Cfg, schedule: &Schedule) -> Result<(), CompileError> {
        let (owners, ranges) = (&self.owners, &mut self.ranges);
        let mut live =
            Live { owners, ranges, is_live: SecondaryMap::with_capacity(graph.nodes.len()), seen: Vec::new() };
        // The values that are live into each block, one list after the other.
        let (mut inputs, mut input_spans) = (Vec::new(), SecondaryMap::<BlockId, (usize, usize)>::new());
        for &id in schedule.order.iter().rev() {
            let (block, Range { start, end }) = (&graph.blocks[id], schedule.span(id));
            for (first, last) in block.end.successors().iter().map(|&next| input_spans[next]) {
                inputs[first..last].iter().for_each(|&value| live.need(value, start..end));
            }
            block.end.args().iter().for_each(|&value| live.need(value, start..end - 1));
            if let Terminator::Exit(_, state) = block.end {
                graph.saved_values(state).for_each(|value| live.need(value, start..end - 1));
            }
            for (&value, point) in block.nodes.iter().zip(start + 1..end - 1).rev() {
                live.define(value, point);
                graph.nodes[value].args.iter().for_each(|&arg| live.need(arg, start..point));
                if let Op::Guard { state, .. } = graph.nodes[value].op {
                    graph.saved_values(state).for_each(|value| live.need(value, start..point));
                }
            }
            block.params.iter().for_each(|&param| live.define(param, start));
            let first = inputs.len();
            inputs.extend(live.seen.drain(..).filter(|&value| std::mem::take(&mut live.is_live[value])));
            input_spans[id] = (first, inputs.len());
            if let Some(index) = cfg.loop_headed_by(id) {
                inputs[first..].iter().for_each(|&value| live.cover(value, schedule.loop_span(index)));
                self.loop_inputs[index] = inputs[first..].to_vec();
            }
            if inputs.len() > MAX_BUILD_STEPS {
                return Err(CompileError::OverBudget("too many values are live across too many branches"));
            }
        }
        self.ranges.values_mut().for_each(|ranges| ranges.0.reverse());
        Ok(())
    }

    fn leader(&self, mut value: Value) -> Option<Value> {
        while self.owners[value]? != value {
            value = self.owners[value]?;
        }
        Some(value)
    }

    /// The most frequent edges have the first choice.
    fn join_parameters(&mut self, graph: &Graph<'_>, schedule: &Schedule) {
        let blocks = schedule.order.iter().map(|&block| &graph.blocks[block]);
        let mut edges: Vec<_> =
            blocks.filter(|block| matches!(&block.end, Terminator::Jump(_, args) if !args.is_empty())).collect();
        edges.sort_by(|a, b| b.frequency.total_cmp(&a.frequency));
        let mut sizes = SecondaryMap::<Value, u32>::with_default(1);
        // Ranges only grow, so a pair that has overlapped once always will.
        let mut tried = FxHashSet::default();
        for end in edges.into_iter().map(|block| &block.end) {
            for (&param, &arg) in graph.blocks[end.successors()[0]].params.iter().zip(end.args()) {
                let (Some(a), Some(b)) = (self.leader(param), self.leader(arg)) else { continue };
                let size = |value| sizes[value] as usize + self.ranges[value].0.len();
                let (large, small) = if size(a) >= size(b) { (a, b) } else { (b, a) };
                if a != b && tried.insert((large, small)) && !self.ranges[large].overlaps(&self.ranges[small]) {
                    let absorbed = std::mem::take(&mut self.ranges[small]);
                    self.ranges[large].add(&absorbed);
                    sizes[large] += sizes[small];
                    self.owners[small] = Some(large);
                }
            }
        }
        for value in graph.nodes.keys() {
            self.owners[value] = self.leader(value);
        }
    }

    fn count_uses(&mut self, graph: &Graph<'_>, schedule: &Schedule) {
        let mut reads: Vec<(Value, Point, f64)> = Vec::with_capacity(graph.nodes.len());
        let (owners, writes) = (&self.owners, &mut self.writes);
        for &param in &graph.blocks[Graph::ENTRY].params {
            owners[param].inspect(|&variable| writes[variable] += frequency(&graph.blocks[Graph::ENTRY]));
        }
        for &id in &schedule.order {
            let (block, span) = (&graph.blocks[id], schedule.span(id));
            let weight = frequency(block);
            let mut read = |value: Value, point| reads.extend(owners[value].map(|variable| (variable, point, weight)));
            let mut write = |value: Value| _ = owners[value].inspect(|&variable| writes[variable] += weight);
            for (&value, point) in block.nodes.iter().zip(span.start + 1..) {
                graph.nodes[value].args.iter().for_each(|&arg| read(arg, point));
                write(value);
            }
            for (index, &arg) in block.end.args().iter().enumerate() {
                match block.end {
                    Terminator::Jump(next, _) if owners[graph.blocks[next].params[index]] == owners[arg] => continue,
                    Terminator::Jump(next, _) => write(graph.blocks[next].params[index]),
                    _ => {}
                }
                read(arg, span.end - 1);
            }
        }
        // A counting sort by variable, which keeps each one's reads in order.
        reads.iter().for_each(|&(variable, ..)| self.read_spans[variable].1 += 1);
        let mut next = 0;
        for span in self.read_spans.values_mut() {
            (*span, next) = ((next, next), next + span.1);
        }
        self.reads = vec![(0, 0.0); reads.len()];
        for (variable, point, weight) in reads {
            self.reads[self.read_spans[variable].1 as usize] = (point, self.reads(variable).total() + weight);
            self.read_spans[variable].1 += 1;
        }
    }
}

/// The live values during a backward walk of one block. Ranges are in descending order meanwhile.
struct Live<'a> {
    owners: &'a SecondaryMap<Value, Option<Value>>,
    ranges: &'a mut SecondaryMap<Value, Ranges>,
    /// Not an `EntitySet`, which scans itself whenever its greatest member is removed.
    is_live: SecondaryMap<Value, bool>,
    /// Those that have been live anywhere in the block.
    seen: Vec<Value>,
}

impl Live<'_> {
    #[inline]
    fn need(&mut self, value: Value, range: Range<Point>) {
        if self.owners[value].is_some() && !std::mem::replace(&mut self.is_live[value], true) {
            self.seen.push(value);
            match self.ranges[value].0.last_mut() {
                Some(next) if next.0 == range.end => next.0 = range.start,
                _ => self.ranges[value].0.push((range.start, range.end)),
            }
        }
    }

    fn define(&mut self, value: Value, point: Point) {
        if self.owners[value].is_some() {
            self.need(value, point..point + 1);
            self.is_live[value] = false;
            self.ranges[value].0.last_mut().into_iter().for_each(|first| first.0 = point);
        }
    }

    fn cover(&mut self, value: Value, Range { start, mut end }: Range<Point>) {
        let ranges = &mut self.ranges[value].0;
        while let Some(&(_, covered)) = ranges.last().filter(|next| next.0 <= end) {
            end = end.max(covered);
            ranges.pop();
        }
        ranges.push((start, end));
    }
}
