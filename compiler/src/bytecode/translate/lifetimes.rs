//! Finds the stretch of a body in which each local holds a value that may be read.
//!
//! This is one pass over the operators. It tracks which locals have been set on every path so far. A local that is read
//! without that may be read as zero, so its life starts with the function's. Any other's starts where it is first named.

use wasmparser::{BinaryReaderError, Catch, FunctionBody, Operator};

/// Steps for each byte of the body that may go into merging paths. After that a merge forgets what was set.
const MERGE_STEPS_PER_BYTE: usize = 16;

/// Positions count operators from 1.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Lifetime {
    pub start: u32,
    pub end: u32,
    pub is_read: bool,
    pub is_written: bool,
    /// A loop that carries the value round, and so prolongs its life to the loop's end.
    carrier: Option<usize>,
}

struct Block {
    is_loop: bool,
    /// Whether its label is also reached without running its body: an `if` that has had no `else`.
    is_optional: bool,
    /// The length of `Scan::set_order` at its start.
    outer_sets: usize,
    /// The locals that it has set on all paths to its label so far, if there has been one.
    set_at_label: Option<Vec<u32>>,
}

struct Scan {
    lifetimes: Vec<Lifetime>,
    position: u32,
    is_reachable: bool,
    is_set: Vec<bool>,
    /// The locals for which `is_set` holds, oldest first.
    set_order: Vec<u32>,
    blocks: Vec<Block>,
    /// The start and the end of each loop so far, and the indices of those that are open.
    loops: Vec<(u32, u32)>,
    open_loops: Vec<usize>,
    merge_steps: usize,
}

/// `count` includes the parameters.
pub(super) fn lifetimes(body: &FunctionBody<'_>, count: usize) -> Result<Vec<Lifetime>, BinaryReaderError> {
    let mut scan = Scan {
        lifetimes: vec![Lifetime::default(); count],
        position: 0,
        is_reachable: true,
        is_set: vec![false; count],
        set_order: Vec::new(),
        blocks: Vec::new(),
        loops: Vec::new(),
        open_loops: Vec::new(),
        merge_steps: MERGE_STEPS_PER_BYTE * body.as_bytes().len(),
    };
    scan.open(false, false);
    let mut operators = body.get_operators_reader()?;
    while !operators.eof() {
        scan.position += 1;
        scan.operator(operators.read()?)?;
    }
    for lifetime in &mut scan.lifetimes {
        lifetime.end = lifetime.carrier.map_or(lifetime.end, |carrier| scan.loops[carrier].1);
    }
    Ok(scan.lifetimes)
}

impl Scan {
    fn operator(&mut self, operator: Operator<'_>) -> Result<(), BinaryReaderError> {
        match operator {
            Operator::LocalGet { local_index } => self.read(local_index),
            Operator::LocalSet { local_index } => self.write(local_index),
            Operator::LocalTee { local_index } => {
                self.write(local_index);
                self.read(local_index);
            }
            Operator::Block { .. } | Operator::Try { .. } => self.open(false, false),
            Operator::If { .. } => self.open(false, true),
            Operator::Loop { .. } => {
                self.open_loops.push(self.loops.len());
                self.loops.push((self.position, u32::MAX));
                self.open(true, false);
            }
            Operator::TryTable { try_table } => {
                // An exception can come before the body has set anything.
                for catch in try_table.catches {
                    let (Catch::One { label, .. }
                    | Catch::OneRef { label, .. }
                    | Catch::All { label }
                    | Catch::AllRef { label }) = catch;
                    self.branch(label);
                }
                self.open(false, false);
            }
            Operator::Else | Operator::Catch { .. } | Operator::CatchAll => self.start_other_arm(),
            Operator::End | Operator::Delegate { .. } => self.close(),
            Operator::BrIf { relative_depth }
            | Operator::BrOnNull { relative_depth }
            | Operator::BrOnNonNull { relative_depth }
            | Operator::BrOnCast { relative_depth, .. }
            | Operator::BrOnCastFail { relative_depth, .. } => self.branch(relative_depth),
            Operator::Br { relative_depth } => {
                self.branch(relative_depth);
                self.is_reachable = false;
            }
            Operator::BrTable { targets } => {
                for target in targets.targets() {
                    self.branch(target?);
                }
                self.branch(targets.default());
                self.is_reachable = false;
            }
            Operator::Return | Operator::Unreachable => self.is_reachable = false,
            _ => {}
        }
        Ok(())
    }

    fn read(&mut self, local: u32) {
        let lifetime = &mut self.lifetimes[local as usize];
        lifetime.is_read = true;
        if !self.is_set[local as usize] {
            lifetime.start = 0;
        }
        self.prolong(local);
    }

    fn write(&mut self, local: u32) {
        let lifetime = &mut self.lifetimes[local as usize];
        if !lifetime.is_read && !lifetime.is_written {
            lifetime.start = self.position;
        }
        lifetime.is_written = true;
        self.mark_as_set(local);
        self.prolong(local);
    }

    fn prolong(&mut self, local: u32) {
        let lifetime = &mut self.lifetimes[local as usize];
        let older_loops = self.open_loops.partition_point(|&open| self.loops[open].0 < lifetime.start);
        lifetime.carrier = self.open_loops.get(older_loops).copied();
        lifetime.end = self.position;
    }

    fn mark_as_set(&mut self, local: u32) {
        if !std::mem::replace(&mut self.is_set[local as usize], true) {
            self.set_order.push(local);
        }
    }

    fn open(&mut self, is_loop: bool, is_optional: bool) {
        self.blocks.push(Block { is_loop, is_optional, outer_sets: self.set_order.len(), set_at_label: None });
    }

    fn branch(&mut self, depth: u32) {
        let index = self.blocks.len() - 1 - depth as usize;
        let block = &mut self.blocks[index];
        // A back edge can only have set more than the loop's entry has.
        if block.is_loop || !self.is_reachable {
            return;
        }
        let own_sets = &self.set_order[block.outer_sets..];
        let steps = block.set_at_label.as_ref().map_or(own_sets.len(), Vec::len);
        match (&mut block.set_at_label, self.merge_steps.checked_sub(steps)) {
            (known, None) => *known = Some(Vec::new()),
            (Some(known), _) => known.retain(|&local| self.is_set[local as usize]),
            (unknown, _) => *unknown = Some(own_sets.to_vec()),
        }
        self.merge_steps = self.merge_steps.saturating_sub(steps);
    }

    /// Ends the path through the innermost block, and forgets what the block has set.
    fn leave_arm(&mut self) {
        self.branch(0);
        let outer_sets = self.blocks.last().map_or(0, |block| block.outer_sets);
        for local in self.set_order.drain(outer_sets..) {
            self.is_set[local as usize] = false;
        }
    }

    fn start_other_arm(&mut self) {
        self.leave_arm();
        self.is_reachable = true;
        if let Some(block) = self.blocks.last_mut() {
            block.is_optional = false;
        }
    }

    fn close(&mut self) {
        if self.blocks.pop_if(|block| block.is_loop).is_some() {
            if let Some(index) = self.open_loops.pop() {
                self.loops[index].1 = self.position;
            }
            return;
        }
        self.leave_arm();
        let Some(block) = self.blocks.pop() else { unreachable!("validation has matched each end") };
        self.is_reachable = block.is_optional || block.set_at_label.is_some();
        if !block.is_optional {
            block.set_at_label.into_iter().flatten().for_each(|local| self.mark_as_set(local));
        }
    }
}
