//! What is known of mutable state at one point: which reads would give a value that is already at hand.

use crate::bytecode::MemoryAccess;
use crate::graph::{Area, Cfg, Graph, LoopIndex, Node, Op, Value, Writes};
use crate::limits::{MAX_MEMORY_FACTS, MAX_WRITTEN_AREAS};
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

/// The areas that some code may write.
#[derive(Clone, Default)]
pub struct WriteSet {
    anything: bool,
    areas: SmallVec<[Area; 4]>,
}

impl WriteSet {
    fn add(&mut self, writes: Writes) {
        match writes {
            Writes::Only(area) if self.areas.len() < MAX_WRITTEN_AREAS => {
                self.areas.extend((!self.areas.contains(&area)).then_some(area))
            }
            Writes::Only(_) | Writes::Anything => self.anything = true,
            Writes::Nothing => {}
        }
    }

    pub fn contains(&self, area: Area) -> bool {
        self.anything || area == Area::Volatile || self.areas.contains(&area)
    }

    pub fn of_loops(graph: &Graph<'_>, cfg: &Cfg) -> SecondaryMap<LoopIndex, Self> {
        let mut sets = SecondaryMap::<LoopIndex, Self>::new();
        for &block in &cfg.order {
            if let Some(index) = cfg.innermost_loop(block) {
                graph.blocks[block].nodes.iter().for_each(|&value| sets[index].add(graph.nodes[value].op.writes()));
            }
        }
        for (index, natural) in cfg.loops.iter() {
            if let Some(parent) = natural.parent {
                let inner = sets[index].clone();
                sets[parent].anything |= inner.anything;
                inner.areas.iter().for_each(|&area| sets[parent].add(Writes::Only(area)));
            }
        }
        sets
    }
}

/// A read, by its operation and its arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Location {
    read: Op,
    base: Value,
    index: Option<Value>,
}

impl Location {
    /// For a write, the read that gives back exactly what it wrote.
    fn of(node: &Node) -> Option<Self> {
        let (read, index) = match node.op {
            Op::Read(_) | Op::FieldGet(_) | Op::Load(_) => (node.op, None),
            Op::ElementGet(_) | Op::IndexedLoad(_) => (node.op, Some(node.args[1])),
            Op::Write(place) => (Op::Read(place), None),
            Op::FieldSet(place) if place.access.is_whole() => (Op::FieldGet(place), None),
            Op::Store(place) if place.access.is_whole() => (Op::Load(place), None),
            Op::IndexedStore(place) if place.access.is_whole() => (Op::IndexedLoad(place), Some(node.args[1])),
            Op::ElementSet(access) if access.is_whole() => (Op::ElementGet(access), Some(node.args[1])),
            _ => return None,
        };
        read.reads().filter(|&area| area != Area::Volatile).map(|_| Self { read, base: node.args[0], index })
    }

    /// Two offsets from one address are distinct bytes, if their memories are one or not.
    fn survives(&self, write: &Node) -> bool {
        let end = |place: MemoryAccess| place.offset.saturating_add(place.access.bytes.into());
        match (self.read, write.op) {
            (Op::Load(read), Op::Store(written)) => {
                self.base == write.args[0] && (end(read) <= written.offset || end(written) <= read.offset)
            }
            (read, op) => op.writes() != Writes::Anything && Some(op.writes()) != read.reads().map(Writes::Only),
        }
    }
}

#[derive(Clone, Default)]
pub struct KnownMemory(SmallVec<[(Location, Value); 2]>);

impl KnownMemory {
    pub fn intersect(&mut self, other: &Self) {
        self.0.retain(|fact| other.0.contains(fact));
    }

    pub fn forget(&mut self, written: &WriteSet) {
        self.0.retain(|(location, _)| location.read.reads().is_some_and(|area| !written.contains(area)));
    }

    /// Gives the node's result if it is a read whose result is known. Otherwise notes what the node does.
    pub fn visit(&mut self, value: Value, node: &Node) -> Option<Value> {
        let location = Location::of(node);
        let content = if node.op.writes() == Writes::Nothing {
            let known = self.0.iter().find(|&&(known, _)| Some(known) == location);
            if let Some(&(_, content)) = known {
                return Some(content);
            }
            value
        } else {
            self.0.retain(|(known, _)| known.survives(node));
            *node.args.last()?
        };
        let location = location?;
        if self.0.len() == MAX_MEMORY_FACTS {
            self.0.remove(0);
        }
        self.0.push((location, content));
        None
    }
}
