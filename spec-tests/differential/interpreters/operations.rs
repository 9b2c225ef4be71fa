//! The instruction sets. An opcode is an index into a machine's operations, and each has a handler of its own.

use crate::constant::pick;
use fastrand::Rng;

/// Fewer handlers are not taken for an interpreter's.
const LEAST_OPERATIONS: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Halt,
    Get,
    Set,
    Constant,
    Arithmetic,
    /// Stores and loads of mixed widths, which may alias.
    Accesses,
    /// A loop or a `br_table` of the handler's own.
    Control,
    /// Uses locals of other types, which live across dispatches.
    Accumulate,
    /// Calls the host, grows the memory, uses an imported global or traps.
    Effect,
    Throw,
    /// Counts a variable down and jumps unless it is zero. It also advances the clock.
    Loop,
    JumpIf,
    Call,
    Return,
    /// Flips bits of one byte of the script or of the jump table, at some time.
    Rewrite,
    /// Copies the script elsewhere and goes on there, at some time.
    Move,
    /// Goes round the loop that encloses the dispatch.
    Restart,
}

/// How an instruction uses its fields `a`, `b` and `c`. The last two may be one immediate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Bare,
    /// Moves between variable `a` and the stack.
    Variable,
    /// Two inputs, from `b` and `c` or the stack, and a result.
    Binary,
    /// An immediate, and `a` unless the stack takes its place.
    Immediate,
}

impl Form {
    pub fn fields(self, has_stack: bool) -> u32 {
        match self {
            Self::Bare => 0,
            Self::Variable => 1,
            Self::Binary if has_stack => 0,
            Self::Binary | Self::Immediate => 3,
        }
    }
}

impl Operation {
    pub fn form(self) -> Form {
        use Operation::*;
        match self {
            Halt | Return | Move | Restart => Form::Bare,
            Get | Set => Form::Variable,
            Arithmetic | Accesses | Control | Accumulate | Effect | Throw => Form::Binary,
            Constant | Loop | JumpIf | Call | Rewrite => Form::Immediate,
        }
    }
}

/// Opcode zero halts, so a script that strays into empty memory ends.
pub fn choose(rng: &mut Rng, has_stack: bool, has_outer_loop: bool) -> Vec<Operation> {
    use Operation::*;
    let mut chosen = vec![Halt, Constant, Arithmetic, Accesses, Loop, Rewrite];
    if has_stack {
        chosen.extend([Get, Set]);
    }
    let count = LEAST_OPERATIONS.max(chosen.len() + 2) + rng.usize(..2);
    while chosen.len() < count {
        let all = [Arithmetic, Accesses, Accesses, Control, Accumulate, Effect, Throw, JumpIf, JumpIf, Call, Call];
        match if rng.u8(..5) == 0 { pick(rng, &[Move, Restart]) } else { pick(rng, &all) } {
            Call if !chosen.contains(&Call) => chosen.extend([Call, Return]),
            Restart if !has_outer_loop => {}
            Call => {}
            other => chosen.push(other),
        }
    }
    rng.shuffle(&mut chosen[1..]);
    chosen
}
