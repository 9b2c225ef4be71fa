//! Finds the stretch of a body in which each local holds a value that may be read.
//!
//! This is one pass over the operators. It tracks which locals have been set on every path so far. A local that is read
//! without that may be read as zero, so its life starts at the last place that every use comes after and that no loop
//! repeats. Any other's starts where it is first named.

use wasmparser::{BinaryReaderError, Catch, FunctionBody, Operator};

/// Steps for each byte of the body that may go into merging paths and finding starts. After that, lives are longer.
const STEPS_PER_BYTE: usize = 16;

/// Positions are the offsets of operators in the body, and zero is before them all.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Lifetime {
    pub start: u32,
    pub end: u32,
    pub is_read: bool,
    pub is_written: bool,
    /// Whether it must be zero at its start.
    pub needs_zero: bool,
    /// Where it is first named, or the start of the outermost loop around that place.
    first_use: u32,
    /// The innermost arm around that.
    first_arm: usize,
    /// A loop that carries the value round, and so prolongs its life to the loop's end.
    carrier: Option<usize>,
}

/// The body of a block, or one of the alternatives of an `if` or a `try`.
struct Arm {
    parent: usize,
    /// The position of the operator that opens its block.
    block_start: u32,
    end: u32,
}

struct Block {
    arm: usize,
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
    arms: Vec<Arm>,
    /// The start and the end of each loop so far, and the indices of those that are open.
    loops: Vec<(u32, u32)>,
    open_loops: Vec<usize>,
    steps_left: usize,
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
        arms: Vec::new(),
        loops: Vec::new(),
        open_loops: Vec::new(),
        steps_left: STEPS_PER_BYTE * body.as_bytes().len(),
    };
    scan.open(false, false);
    let mut operators = body.get_operators_reader()?;
    while !operators.eof() {
        scan.position = operators.original_position() as u32;
        scan.operator(operators.read()?)?;
    }
    let mut lifetimes = std::mem::take(&mut scan.lifetimes);
    for lifetime in &mut lifetimes {
        if lifetime.needs_zero {
            lifetime.start = scan.place_before_all_uses(lifetime).unwrap_or(0);
        }
        lifetime.end = lifetime.carrier.map_or(lifetime.end, |carrier| scan.loops[carrier].1);
    }
    Ok(lifetimes)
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
        self.lifetimes[local as usize].needs_zero |= !self.is_set[local as usize];
        self.prolong(local);
        self.lifetimes[local as usize].is_read = true;
    }

    fn write(&mut self, local: u32) {
        self.mark_as_set(local);
        self.prolong(local);
        self.lifetimes[local as usize].is_written = true;
    }

    fn prolong(&mut self, local: u32) {
        let lifetime = &mut self.lifetimes[local as usize];
        if !lifetime.is_read && !lifetime.is_written {
            lifetime.start = self.position;
            lifetime.first_use = self.open_loops.first().map_or(self.position, |&open| self.loops[open].0);
            lifetime.first_arm = self.blocks.last().map_or(0, |block| block.arm);
        }
        let start = if lifetime.needs_zero { 0 } else { lifetime.start };
        let older_loops = self.open_loops.partition_point(|&open| self.loops[open].0 < start);
        lifetime.carrier = self.open_loops.get(older_loops).copied();
        lifetime.end = self.position;
    }

    /// Goes outwards from the first use to an arm that holds the last too.
    fn place_before_all_uses(&mut self, lifetime: &Lifetime) -> Option<u32> {
        let mut place = lifetime.first_use;
        let mut arm = &self.arms[lifetime.first_arm];
        while arm.end < lifetime.end {
            self.steps_left = self.steps_left.checked_sub(1)?;
            place = place.min(arm.block_start);
            arm = &self.arms[arm.parent];
        }
        Some(place)
    }

    fn mark_as_set(&mut self, local: u32) {
        if !std::mem::replace(&mut self.is_set[local as usize], true) {
            self.set_order.push(local);
        }
    }

    fn open(&mut self, is_loop: bool, is_optional: bool) {
        let parent = self.blocks.last().map_or(0, |block| block.arm);
        let outer_sets = self.set_order.len();
        self.blocks.push(Block { arm: self.arms.len(), is_loop, is_optional, outer_sets, set_at_label: None });
        self.arms.push(Arm { parent, block_start: self.position, end: u32::MAX });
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
        match (&mut block.set_at_label, self.steps_left.checked_sub(steps)) {
            (known, None) => *known = Some(Vec::new()),
            (Some(known), _) => known.retain(|&local| self.is_set[local as usize]),
            (unknown, _) => *unknown = Some(own_sets.to_vec()),
        }
        self.steps_left = self.steps_left.saturating_sub(steps);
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
            let other = Arm { ..self.arms[block.arm] };
            self.arms[block.arm].end = self.position;
            block.arm = self.arms.len();
            self.arms.push(other);
        }
    }

    fn close(&mut self) {
        if let Some(block) = self.blocks.last() {
            self.arms[block.arm].end = self.position;
        }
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
