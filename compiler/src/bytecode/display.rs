//! Bytecode as text, for `--dump bytecode`.

use super::{Bytecode, Instr};
use std::fmt;

impl fmt::Display for Bytecode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "; {} slots: {} of parameters, {} with locals",
            self.frame_slots, self.param_slots, self.local_slots
        )?;
        for (pc, instr) in self.iter() {
            write!(f, "{:>6}  ", pc.to_string())?;
            match *instr {
                Instr::Label(label) => writeln!(f, "{label}:"),
                Instr::Call { dst, call, .. } => {
                    let call = &self.calls[call];
                    let name = if call.is_tail { "TailCall" } else { "Call" };
                    writeln!(f, "  {name} {dst} = {:?} {:?} {:?}", call.callee, self.operands(call.args), call.handler)
                }
                Instr::Switch { index, targets } => {
                    writeln!(f, "  Switch {index:?} {:?}", targets.of(&self.switch_targets))
                }
                Instr::Return(args)
                | Instr::Atomic { args, .. }
                | Instr::Builtin { args, .. }
                | Instr::New { fields: args, .. } => writeln!(f, "  {instr:?} {:?}", self.operands(args)),
                _ => writeln!(f, "  {instr:?}"),
            }?;
        }
        Ok(())
    }
}
