//! Threads jumps through a dispatch loop.
//!
//! A compiler for a language with `goto`, such as Go, may emit each jump as "set a local, go to the top of a loop,
//! `br_table` on that local". Where the case lies ahead, the jump can go straight there. One that lies behind must still
//! pass the loop's header, which keeps control flow reducible.

use super::{Bytecode, Instr, Operand};

pub(super) fn thread_jumps(code: &mut Bytecode) {
    for index in 1..code.instrs.len() {
        let [Instr::Copy { dst, src: Operand::Const(case), .. }, Instr::Jump(label)] = code.instrs[index - 1..=index]
        else {
            continue;
        };
        // Fuel or a poll at the header would be skipped, so neither may stand between the loop and its table.
        if let [_, Instr::Loop(_), Instr::Switch { index: Operand::Slot(slot), targets }, ..] =
            code.instrs[code.labels[label].as_u32() as usize..]
            && slot == dst
        {
            let targets = targets.of(&code.switch_targets);
            let target = targets[(targets.len() - 1).min(case as usize)];
            if code.labels[target].as_u32() as usize > index {
                code.instrs[index] = Instr::Jump(target);
            }
        }
    }
}
