//! Generates a script: a loop of a few statements, and the functions that it calls.

use super::machine::{Dispatch, Machine};
use super::operations::{Form, Operation};
use crate::constant::pick;
use fastrand::Rng;

/// Variables below this hold data.
const DATA_VARIABLES: u8 = 6;
const INNER_COUNTER: u8 = 6;
/// The trips of the main loop, which the caller sets.
pub const COUNTER: u8 = 7;

#[derive(Clone, Copy)]
struct Instruction {
    opcode: u8,
    a: u8,
    /// The fields `b` and `c`, or the immediate.
    rest: i16,
    /// The instruction that it jumps to.
    target: Option<usize>,
}

#[derive(Default)]
pub struct Script {
    instructions: Vec<Instruction>,
    /// In words, for each instruction and for the end.
    starts: Vec<u32>,
    pub bytes: Vec<u8>,
}

struct Writer<'a> {
    rng: &'a mut Rng,
    machine: &'a Machine,
    instructions: Vec<Instruction>,
}

impl Script {
    pub fn new(rng: &mut Rng, machine: &Machine) -> Self {
        let mut writer = Writer { rng, machine, instructions: Vec::new() };
        writer.program();
        let mut script = Self { instructions: writer.instructions, starts: vec![0], bytes: Vec::new() };
        for (index, instruction) in script.instructions.iter().enumerate() {
            script.starts.push(script.starts[index] + machine.length(machine.operations[instruction.opcode as usize]));
        }
        for index in 0..script.instructions.len() {
            let Instruction { opcode, mut a, mut rest, target } = script.instructions[index];
            let operation = machine.operations[opcode as usize];
            if let Some(target) = target {
                let is_relative = machine.has_relative_jumps && operation != Operation::Call;
                rest = script.starts[target] as i16 - if is_relative { script.starts[index + 1] as i16 } else { 0 };
            } else if operation == Operation::Rewrite {
                (rest, a) = script.rewrite(rng, machine);
            }
            script.encode(machine, operation, [opcode, a], rest);
        }
        script
    }

    fn encode(&mut self, machine: &Machine, operation: Operation, [opcode, a]: [u8; 2], rest: i16) {
        let [b, c] = rest.to_le_bytes();
        if machine.is_packed {
            return self.bytes.extend([opcode, a, b, c]);
        }
        let b = if operation.form() == Form::Immediate { i32::from(rest) } else { b.into() };
        for field in &[opcode.into(), a.into(), b, c.into()][..machine.length(operation) as usize] {
            self.bytes.extend(&field.to_le_bytes()[..machine.word_bytes as usize]);
        }
    }

    /// A byte's offset from the script's start, and the bits to flip in it. Most such changes leave a script that runs.
    pub fn rewrite(&self, rng: &mut Rng, machine: &Machine) -> (i16, u8) {
        let index = rng.usize(..self.instructions.len());
        let (opcode, start) = (self.instructions[index].opcode, self.starts[index] * machine.word_bytes);
        let form = machine.operations[opcode as usize].form();
        let is_alike = |&other: &u8| other != opcode && machine.operations[other as usize].form() == form;
        let others: Vec<u8> = (0..machine.operations.len() as u8).filter(is_alike).collect();
        let swap = opcode ^ rng.choice(others).unwrap_or(0);
        let (fields, field_bytes) =
            (form.fields(machine.has_stack), if machine.is_packed { 1 } else { machine.word_bytes });
        match (rng.u8(..10), machine.dispatch) {
            (0, _) => ((start + rng.u32(..4)) as i16, rng.u8(1..)),
            (1..5, Dispatch::JumpTable { entry_bytes }) => {
                let entry = machine.jump_table() + u32::from(opcode) * entry_bytes;
                (entry.wrapping_sub(machine.script) as i16, swap)
            }
            (5.., _) if fields > 0 => ((start + rng.u32(1..=fields) * field_bytes) as i16, rng.u8(1..4)),
            _ => (start as i16, swap),
        }
    }
}

impl Writer<'_> {
    fn program(&mut self) {
        for variable in 0..self.rng.u8(1..3) {
            self.constant(variable, 1000);
        }
        let mut opcodes: Vec<u8> =
            (0..self.machine.operations.len() as u8).filter(|&it| self.is_statement(it)).collect();
        self.rng.shuffle(&mut opcodes);
        opcodes.truncate(if self.machine.has_stack { self.rng.usize(2..5) } else { self.rng.usize(3..7) });
        // One handler at two positions may go different ways at each.
        opcodes.push(pick(self.rng, &opcodes));
        let start = self.instructions.len();
        opcodes.iter().for_each(|&opcode| self.statement(opcode));
        if self.rng.u8(..5) == 0 {
            self.inner_loop();
        }
        self.jump(Operation::Loop, COUNTER, start);
        self.emit(Operation::Halt, 0, 0);
        if let Some(call) = self.opcode(Operation::Call) {
            self.function(call);
        }
    }

    /// All calls go to one function, which so returns to several places. It may call itself.
    fn function(&mut self, call: u8) {
        let start = self.instructions.len();
        self.computation();
        if self.rng.u8(..6) == 0 {
            self.statement(call);
        }
        self.emit(Operation::Return, 0, 0);
        self.instructions.iter_mut().filter(|it| it.opcode == call).for_each(|it| it.target = Some(start));
    }

    fn is_statement(&self, opcode: u8) -> bool {
        use Operation::*;
        !matches!(self.machine.operations[opcode as usize], Halt | Get | Set | Loop | Return)
    }

    fn statement(&mut self, opcode: u8) {
        let [a, b, c] = [(); 3].map(|()| self.rng.u8(..DATA_VARIABLES));
        let c = pick(self.rng, &[c, c, COUNTER]);
        match self.machine.operations[opcode as usize] {
            Operation::Constant => self.constant(a, 8),
            Operation::JumpIf => {
                self.on_stack(Operation::Get, c);
                let jump = self.push(opcode, c, 0);
                self.computation();
                self.instructions[jump].target = Some(self.instructions.len());
            }
            Operation::Call if self.rng.bool() => {
                self.push(opcode, 0, 0);
                self.push(opcode, 0, 0);
            }
            operation if operation.form() == Form::Binary => {
                self.on_stack(Operation::Get, b);
                self.on_stack(Operation::Get, c);
                self.push(opcode, a, i16::from_le_bytes([b, c]));
                self.on_stack(Operation::Set, a);
            }
            _ => _ = self.push(opcode, 0, 0),
        }
    }

    fn computation(&mut self) {
        let binary = (0..).zip(&self.machine.operations).filter(|(_, operation)| operation.form() == Form::Binary);
        let opcodes: Vec<u8> = binary.map(|(opcode, _)| opcode).collect();
        let opcode = pick(self.rng, &opcodes);
        self.statement(opcode);
    }

    fn inner_loop(&mut self) {
        self.emit(Operation::Constant, INNER_COUNTER, 2);
        self.on_stack(Operation::Set, INNER_COUNTER);
        let start = self.instructions.len();
        self.computation();
        self.jump(Operation::Loop, INNER_COUNTER, start);
    }

    fn constant(&mut self, variable: u8, bound: i16) {
        let value = self.rng.i16(-bound..bound);
        self.emit(Operation::Constant, variable, value);
        self.on_stack(Operation::Set, variable);
    }

    fn jump(&mut self, operation: Operation, a: u8, target: usize) {
        let index = self.emit(operation, a, 0);
        self.instructions[index].target = Some(target);
    }

    fn on_stack(&mut self, operation: Operation, variable: u8) {
        if self.machine.has_stack {
            self.emit(operation, variable, 0);
        }
    }

    fn opcode(&self, operation: Operation) -> Option<u8> {
        self.machine.operations.iter().position(|&known| known == operation).map(|opcode| opcode as u8)
    }

    fn emit(&mut self, operation: Operation, a: u8, rest: i16) -> usize {
        self.push(self.opcode(operation).expect("the machine has the operations that its scripts need"), a, rest)
    }

    fn push(&mut self, opcode: u8, a: u8, rest: i16) -> usize {
        self.instructions.push(Instruction { opcode, a, rest, target: None });
        self.instructions.len() - 1
    }
}
