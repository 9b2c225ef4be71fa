//! [Quick code](crate::quick) for x86-64: its registers, its layout, and the ways in and out.
//!
//! The registers are a handler's arguments under the System V convention, and the only others in use are free there.
//! So the code needs no stack. Within it, the register of the position holds the start of the threaded code instead.
//!
//! ```text
//! | the way on after a fault | instructions, in their order | their rare ways | entries and exits |
//! ```

mod access;
mod assembler;
mod control;
mod floats;
mod integers;

use crate::module::Kind;
use crate::quick::{Backend, HANDLER_BYTES, Instruction, Layout, Op, QuickCode, Sink, Source};
use assembler::Width::{W32, W64};
use assembler::{Alu, Assembler, Cc, Field, Reg, Rm, Width};
use assembler::{FROM_VECTOR, LOAD, R8, R9, RAX, RCX, RDI, RDX, RSI, STORE};

const WORDS: Reg = RDI;
const FRAME: Reg = RSI;
const MEMORY: Reg = RDX;
const INT: Reg = RCX;
const MEMORY_BYTES: Reg = R8;
const CONTEXT: Reg = R9;
const SINGLE: Reg = Reg(0);
const DOUBLE: Reg = Reg(1);
const SPARE_VECTOR: Reg = Reg(2);

/// Room for a function of usual size.
const FIRST_CAPACITY: usize = 4096;

/// Code that lies out of the way.
enum Rare {
    Retry {
        position: u32,
        handler: u64,
    },
    /// The way that a branch seldom takes.
    Taken {
        count: u32,
        target: u32,
    },
    /// A profile that has no value: it goes on at `next` if it is generic, and else the instruction is retried.
    NoValue {
        next: u32,
        position: u32,
        handler: u64,
    },
}

struct Emitter {
    asm: Assembler,
    layout: Layout,
    output: QuickCode,
    /// The position and the handler of the instruction at hand, and the position after it.
    position: u32,
    handler: u64,
    next: u32,
    /// Whether the last instruction goes on at `next`.
    falls_through: bool,
    /// The position and the offset of each instruction.
    starts: Vec<(u32, u32)>,
    /// The same for the entries that lie out of the way.
    side_entries: Vec<(u32, u32)>,
    /// Each with the position that it leads to.
    jumps: Vec<(Field, u32)>,
    rare: Vec<(Field, Rare)>,
}

pub(super) fn backend(layout: Layout) -> Box<dyn Backend> {
    let mut asm = Assembler { code: Vec::with_capacity(FIRST_CAPACITY) };
    asm.constant(RAX, layout.on_fault);
    asm.jump_to(RAX);
    Box::new(Emitter {
        asm,
        layout,
        output: QuickCode::default(),
        position: 0,
        handler: 0,
        next: 0,
        falls_through: false,
        starts: Vec::with_capacity(FIRST_CAPACITY / 16),
        side_entries: Vec::new(),
        jumps: Vec::new(),
        rare: Vec::new(),
    })
}

fn width_of(kind: Kind) -> Width {
    if kind.bytes() == 4 { W32 } else { W64 }
}

fn accumulator(kind: Kind) -> Reg {
    match kind {
        Kind::F32 => SINGLE,
        Kind::F64 => DOUBLE,
        _ => INT,
    }
}

/// A word of the threaded code.
fn word_at(position: u32) -> Rm {
    Rm::At(WORDS, position as i32)
}

impl Backend for Emitter {
    fn supports(&self, op: &Op<'_>) -> bool {
        match *op {
            Op::Unary { op, .. } => integers::has_unary(op) || floats::has_unary(op),
            Op::Binary { op, .. } => integers::has_binary(op) || floats::has_binary(op),
            _ => true,
        }
    }

    fn add(&mut self, &Instruction { op, position, next, handler, is_entry }: &Instruction<'_>) {
        if self.next != position {
            self.end_run();
        }
        if is_entry && self.falls_through {
            self.side_entries.push((position, self.asm.offset()));
        } else if is_entry {
            self.enter_at(position);
        }
        self.starts.push((position, self.asm.offset()));
        (self.position, self.handler, self.next, self.falls_through) = (position, handler, next, op.falls_through());
        match op {
            Op::Move { kind, src, dst } => {
                self.read(accumulator(kind), kind, src);
                self.write(kind, dst);
            }
            Op::Select { condition, a, b, dst } => self.select(condition, a, b, dst),
            Op::Unary { op, a, dst } => {
                if integers::has_unary(op) {
                    self.integer_unary(op, a)
                } else {
                    self.float_unary(op, a)
                }
                self.write(op.output(), dst);
            }
            Op::Binary { op, a, b, dst } => {
                if integers::has_binary(op) {
                    self.integer_binary(op, a, b)
                } else {
                    self.float_binary(op, a, b)
                }
                self.write(op.output(), dst);
            }
            Op::Load { place, access, dst } => self.load(place, access, dst),
            Op::Store { place, access, value } => self.store(place, access, value),
            Op::Observe { slot, kind, cell } => self.observe(slot, kind, cell),
            Op::Nothing => {}
            Op::Enter { locals, frame_end, counter } => self.enter_function(locals, frame_end, counter),
            Op::LoopHeader { counter } => self.tick(counter),
            Op::Fuel(cost) => self.spend_fuel(cost),
            Op::Poll(flag) => self.poll(flag),
            Op::Jump(target) => self.jump(target),
            Op::Branch { op, a, b, negated, target, counts, is_mostly_taken } => {
                let holds = self.test(op, a, b);
                self.branch(holds.inverted_if(negated), target, counts, is_mostly_taken);
            }
            Op::Switch { index, targets, counts } => self.switch(index, targets, counts),
            Op::Resolve { index, table, type_id } => self.resolve(index, table, type_id),
            Op::Call { callee, distance, args, trailer } => self.call(callee, distance as i32, args, trailer),
            Op::Return(value) => self.return_value(value),
        }
    }

    fn finish(&mut self) -> QuickCode {
        self.end_run();
        self.emit_rare_ways();
        for (position, start) in std::mem::take(&mut self.side_entries) {
            self.enter_at(position);
            let field = self.asm.jump();
            self.asm.aim(field, start);
        }
        self.aim_jumps();
        QuickCode { bytes: std::mem::take(&mut self.asm.code), ..std::mem::take(&mut self.output) }
    }
}

impl Emitter {
    /// A handler is given the position just past its address.
    fn enter_at(&mut self, position: u32) {
        self.output.entries.push((position, self.asm.offset()));
        self.asm.alu_immediate(Alu::Sub, W64, WORDS, (position + HANDLER_BYTES) as i32);
    }

    /// Goes on in the threaded code that is `position` past the register.
    fn dispatch(&mut self, position: u32) {
        self.asm.alu_immediate(Alu::Add, W64, WORDS, (position + HANDLER_BYTES) as i32);
        self.asm.jump_to(Rm::At(WORDS, -(HANDLER_BYTES as i32)));
    }

    fn end_run(&mut self) {
        if std::mem::take(&mut self.falls_through) {
            self.dispatch(self.next);
        }
    }

    fn jump(&mut self, target: u32) {
        self.jumps.push((self.asm.jump(), target));
    }

    /// The instruction must not have changed anything yet.
    fn retry_if(&mut self, cc: Cc) {
        self.rare.push((self.asm.jump_if(cc), Rare::Retry { position: self.position, handler: self.handler }));
    }

    /// The handler is not loaded from the threaded code, where an entry may have taken its place.
    fn retry(&mut self, position: u32, handler: u64) {
        self.asm.alu_immediate(Alu::Add, W64, WORDS, (position + HANDLER_BYTES) as i32);
        self.asm.constant(RAX, handler);
        self.asm.jump_to(RAX);
    }

    fn emit_rare_ways(&mut self) {
        let mut last_retry = None;
        for (field, way) in std::mem::take(&mut self.rare) {
            self.asm.aim_here(field);
            match way {
                Rare::Retry { position, handler } => match last_retry {
                    Some((retried, start)) if retried == position => self.asm.aim(field, start),
                    _ => {
                        last_retry = Some((position, self.asm.offset()));
                        self.retry(position, handler);
                    }
                },
                Rare::Taken { count, target } => {
                    self.asm.increment(word_at(count));
                    match self.start_of(target) {
                        Some(_) => self.jump(target),
                        None => self.dispatch(target),
                    }
                }
                Rare::NoValue { next, position, handler } => {
                    self.asm.alu_immediate(Alu::Cmp, W32, RAX, -1);
                    self.jumps.push((self.asm.jump_if(Cc::EQUAL), next));
                    last_retry = Some((position, self.asm.offset()));
                    self.retry(position, handler);
                }
            }
        }
    }

    fn start_of(&self, position: u32) -> Option<u32> {
        Some(self.starts[self.starts.binary_search_by_key(&position, |&(position, _)| position).ok()?].1)
    }

    /// Those to one position that has no code share an exit.
    fn aim_jumps(&mut self) {
        let mut jumps = std::mem::take(&mut self.jumps);
        jumps.sort_unstable_by_key(|&(_, target)| target);
        for same in jumps.chunk_by(|a, b| a.1 == b.1) {
            let (target, exit) = (same[0].1, self.asm.offset());
            let start = self.start_of(target).unwrap_or_else(|| {
                self.dispatch(target);
                exit
            });
            same.iter().for_each(|&(field, _)| self.asm.aim(field, start));
        }
    }

    /// Loads a register of the kind's class. That of a float may also change `rax`.
    fn read(&mut self, reg: Reg, kind: Kind, source: Source) {
        if kind.is_float_or_vector() {
            self.read_float(reg, kind, source)
        } else {
            self.read_int(reg, width_of(kind), source)
        }
    }

    /// Leaves the flags alone.
    fn read_int(&mut self, reg: Reg, width: Width, source: Source) {
        match source {
            Source::Slot(slot) => self.asm.op(LOAD, width, reg, Rm::At(FRAME, slot)),
            Source::Accumulator if reg == INT && width == W64 => {}
            Source::Accumulator => self.asm.op(LOAD, width, reg, INT),
            Source::Immediate(bits) => self.asm.constant(reg, bits),
        }
    }

    /// Loads an integer register with the bits of any scalar.
    fn read_bits(&mut self, reg: Reg, kind: Kind, source: Source) {
        if source == Source::Accumulator && kind.is_float_or_vector() {
            self.asm.op(FROM_VECTOR, width_of(kind), accumulator(kind), reg);
        } else {
            self.read_int(reg, width_of(kind), source);
        }
    }

    /// Copies the kind's accumulator to the result's slot, all of which is written.
    fn write(&mut self, kind: Kind, sink: Sink) {
        let Some(slot) = sink.map(|slot| Rm::At(FRAME, slot)) else { return };
        match kind {
            Kind::F32 => {
                self.read_bits(RAX, kind, Source::Accumulator);
                self.asm.op(STORE, W64, RAX, slot);
            }
            Kind::F64 => self.asm.op(FROM_VECTOR, W64, DOUBLE, slot),
            _ => self.asm.op(STORE, W64, INT, slot),
        }
    }
}
