//! The shape of an interpreter: where it keeps its registers and its data, and how it fetches and dispatches.

use super::operations::{self, Operation};
use crate::constant::pick;
use fastrand::Rng;

const PAGE: u32 = 0x1_0000;

/// The outermost call's frame. Those of nested calls lie below it.
pub const FRAME: u32 = 0x6000;
pub const FRAME_BYTES: u32 = 48;
/// The registers that have fixed addresses.
const STATICS: u32 = 0x6100;
/// The return addresses of an explicit frame stack.
pub const RETURNS: u32 = 0x6200;
/// Bytes that nothing else uses.
pub const SCRATCH: u32 = 0xc000;
/// A script moves to and fro between its address and the one that differs in this bit.
pub const MOVE_BIT: u32 = 0x2000;
pub const VARIABLES: u32 = 9;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    Local,
    Global,
    /// In memory, off the frame pointer, as in unoptimized code.
    Frame,
    /// In memory, at a fixed address.
    Static,
}

#[derive(Clone, Copy)]
pub struct Register {
    pub name: &'static str,
    pub home: Home,
    offset: u32,
}

impl Register {
    pub fn get(self) -> String {
        let Self { name, offset, .. } = self;
        match self.home {
            Home::Local => format!("(local.get ${name})"),
            Home::Global => format!("(global.get ${name})"),
            Home::Frame => format!("(i32.load offset={offset} (local.get $fp))"),
            Home::Static => format!("(i32.load (i32.const {}))", STATICS + offset),
        }
    }

    pub fn set(self, value: &str) -> String {
        let Self { name, offset, .. } = self;
        match self.home {
            Home::Local => format!("(local.set ${name} {value})"),
            Home::Global => format!("(global.set ${name} {value})"),
            Home::Frame => format!("(i32.store offset={offset} (local.get $fp) {value})"),
            Home::Static => format!("(i32.store (i32.const {}) {value})", STATICS + offset),
        }
    }

    pub fn add(self, step: i32) -> String {
        self.set(&plus(&self.get(), step))
    }
}

pub fn plus(value: &str, addend: i32) -> String {
    if addend == 0 { value.to_owned() } else { format!("(i32.add {value} (i32.const {addend}))") }
}

pub fn times(value: &str, factor: u32) -> String {
    if factor == 1 { value.to_owned() } else { format!("(i32.shl {value} (i32.const {}))", factor.ilog2()) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dispatch {
    Switch,
    /// A `br_table` on an entry of a table in memory, as a computed `goto` becomes.
    JumpTable {
        entry_bytes: u32,
    },
    /// Each handler is a function.
    Call,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tag {
    None,
    /// A byte after the value.
    Beside,
    /// The upper half of a 64-bit word.
    Boxed(i32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pc {
    Pointer,
    /// A pointer that each handler computes from a second one, which the fetch has left at the opcode.
    Pair,
    /// A count of words from the script's base.
    Index,
}

pub struct Machine {
    pub operations: Vec<Operation>,
    pub dispatch: Dispatch,
    pub pc_form: Pc,
    pub word_bytes: u32,
    /// Whether an instruction is one word of four fields. Otherwise each field has a word.
    pub is_packed: bool,
    /// Whether each handler fetches the next opcode, so that the loop's header comes after the fetch.
    pub prefetches: bool,
    /// Whether the fetch steps past the opcode.
    pub fetch_advances: bool,
    pub has_relative_jumps: bool,
    pub has_stack: bool,
    pub tag: Tag,
    /// What the stack pointer of a C program would start at. The heap is taken to begin above it.
    pub stack_top: u32,
    /// Whether a script's call is a call of the interpreter. Otherwise there is a stack of return addresses.
    pub recurses: bool,
    pub has_outer_loop: bool,
    /// A budget makes every script end. Unless a stray store can set the pc, it is enough that jumps pay.
    pub pays_at_each_dispatch: bool,
    pub is_shared: bool,
    pub imports_memory: bool,
    pub pc: Register,
    /// The address of the current instruction.
    pub at: Register,
    /// Its first word.
    pub word: Register,
    pub base: Register,
    pub vars: Register,
    pub sp: Register,
    /// The top of the stack of return addresses.
    pub top: Register,
    /// What `vars` and `sp` hold beyond their addresses. An access takes it off again, and so may wrap.
    pub bias: i32,
    pub script: u32,
    pub script_bytes: u32,
    pub variables: u32,
    pub stack: u32,
}

impl Machine {
    pub fn new(rng: &mut Rng) -> Self {
        use Home::*;
        let entry_bytes = pick(rng, &[1, 4]);
        let table = Dispatch::JumpTable { entry_bytes };
        let dispatch = pick(rng, &[Dispatch::Switch, Dispatch::Switch, Dispatch::Switch, table, table, Dispatch::Call]);
        let calls_handlers = dispatch == Dispatch::Call;
        let homes: &[Home] =
            pick(rng, &[&[Local][..], &[Local], &[Frame], &[Local, Global], &[Local, Local, Global, Frame, Static]]);
        let mut offsets = (0..).step_by(4);
        let [mut pc, at, word, mut base, vars, sp, top] = ["pc", "at", "word", "base", "vars", "sp", "top"]
            .map(|name| Register { name, home: pick(rng, homes), offset: offsets.next().unwrap_or(0) });
        if calls_handlers {
            // What a call returns is not known to be a pc.
            for register in [&mut pc, &mut base].into_iter().filter(|register| register.home == Local) {
                register.home = pick(rng, &[Global, Frame, Static]);
            }
        }
        let is_exposed = [pc, at, base].iter().any(|register| matches!(register.home, Frame | Static));
        let word_bytes = pick(rng, &[1, 1, 2, 4, 4]);
        let has_stack = rng.u8(..3) == 0;
        let has_outer_loop = rng.bool();
        Self {
            operations: operations::choose(rng, has_stack, has_outer_loop),
            dispatch,
            pc_form: pick(rng, &[Pc::Pointer, Pc::Pointer, Pc::Pair, Pc::Index]),
            word_bytes,
            is_packed: word_bytes == 4 && rng.u8(..3) > 0,
            prefetches: !calls_handlers && rng.u8(..3) == 0,
            fetch_advances: calls_handlers || rng.bool(),
            has_relative_jumps: rng.bool(),
            has_stack,
            tag: pick(rng, &[Tag::None, Tag::None, Tag::None, Tag::Beside, Tag::Boxed(0), Tag::Boxed(-2)]),
            stack_top: pick(rng, &[0, 0x5800, 0x6400, 0x6400]),
            recurses: rng.bool(),
            has_outer_loop,
            pays_at_each_dispatch: is_exposed || dispatch == table || rng.u8(..4) == 0,
            is_shared: rng.u8(..6) == 0,
            imports_memory: rng.u8(..4) == 0,
            pc,
            at,
            word,
            base,
            vars,
            sp,
            top,
            bias: pick(rng, &[0, 0, 0, 16, -0x8000, i32::MIN]),
            script: pick(rng, &[0x100, 0x400, 0x7f0, 0x1001]),
            script_bytes: 0,
            variables: 0,
            stack: 0,
        }
    }

    /// Puts the variables and the operand stack apart from all else, or next to something, or partly over it.
    pub fn place_data(&mut self, rng: &mut Rng, script_bytes: u32) {
        let (end, size) = ((self.script + script_bytes).next_multiple_of(4), VARIABLES * self.value_bytes());
        self.script_bytes = script_bytes;
        self.variables = pick(rng, &[0x5000, 0x5000, 0xa000, 0, end, end - 4, FRAME + 24, PAGE - size]);
        let behind = (self.variables + size).min(PAGE - 16);
        self.stack = pick(rng, &[0x5400, 0xa400, behind, behind, self.variables + 4, end, FRAME + 24, PAGE - 16]);
    }

    pub fn registers(&self) -> [Register; 7] {
        [self.pc, self.at, self.word, self.base, self.vars, self.sp, self.top]
    }

    pub fn value_bytes(&self) -> u32 {
        if self.tag == Tag::None { 4 } else { 8 }
    }

    pub fn jump_table(&self) -> u32 {
        self.script - 0x80
    }

    /// An address at which a store changes what a region may have relied on, or traps.
    pub fn sensitive_address(&self, rng: &mut Rng) -> u32 {
        match rng.u8(..10) {
            0..3 => self.script + rng.u32(..self.script_bytes),
            3..6 => self.variables + rng.u32(..24),
            6 => self.stack + rng.u32(..8),
            7 => pick(rng, &[FRAME, STATICS]) + 4 * rng.u32(..7),
            8 => pick(rng, &[self.jump_table() + 4, RETURNS]),
            _ => pick(rng, &[PAGE, 0]).wrapping_sub(rng.u32(..12)),
        }
    }

    /// The address that the pc stands for.
    pub fn here(&self) -> String {
        match self.pc_form {
            Pc::Index => format!("(i32.add {} {})", self.base.get(), times(&self.pc.get(), self.word_bytes)),
            Pc::Pointer | Pc::Pair => self.pc.get(),
        }
    }

    /// What the pc grows by for each word.
    pub fn pc_unit(&self) -> u32 {
        if self.pc_form == Pc::Index { 1 } else { self.word_bytes }
    }

    /// Sets the pc to a count of words from the script's start.
    pub fn go_to(&self, words: &str) -> String {
        match self.pc_form {
            Pc::Index => self.pc.set(words),
            _ => self.pc.set(&format!("(i32.add {} {})", self.base.get(), times(words, self.word_bytes))),
        }
    }

    pub fn load_word(&self) -> &'static str {
        match self.word_bytes {
            1 => "i32.load8_u",
            2 => "i32.load16_u",
            _ => "i32.load",
        }
    }

    pub fn fetch(&self) -> String {
        let word = self.word.set(&format!("({} {})", self.load_word(), self.at.get()));
        let step = if self.fetch_advances { self.pc.add(self.pc_unit() as i32) } else { String::new() };
        format!("{} {word} {step}", self.at.set(&self.here()))
    }

    /// The words of an instruction.
    pub fn length(&self, operation: Operation) -> u32 {
        if self.is_packed { 1 } else { 1 + operation.form().fields(self.has_stack) }
    }
}
