//! The graph as text, for `--dump graph`.

use super::{Cfg, Graph, Op, StateId, Terminator, Value};
use std::fmt::{self, Formatter};

impl Graph<'_> {
    fn list(&self, values: &[Value]) -> String {
        let name = |&value: &Value| match self.nodes[value].op {
            Op::Const([bits, 0]) => format!("{bits:#x}"),
            op if op.is_floating() => format!("{op:?}"),
            _ => value.to_string(),
        };
        values.iter().map(name).collect::<Vec<_>>().join(", ")
    }

    fn write_state(&self, f: &mut Formatter<'_>, state: StateId) -> fmt::Result {
        self.frames(state).try_for_each(|frame| {
            let slots: Vec<_> =
                frame.values.iter().map(|&(slot, value)| format!("{slot}={}", self.list(&[value]))).collect();
            let module = if frame.func.is_foreign() { format!("{}.", frame.func.module) } else { String::new() };
            write!(f, " [{module}{}{} {}]", frame.func.func, frame.pc, slots.join(" "))
        })
    }
}

impl fmt::Display for Graph<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for id in Cfg::new(self).order {
            let block = &self.blocks[id];
            writeln!(f, "{id}({}):  ; frequency {}", self.list(&block.params), block.frequency)?;
            for &value in &block.nodes {
                let node = &self.nodes[value];
                if let Op::Guard { bet, state, .. } = node.op {
                    write!(f, "    Guard {} else {}", self.list(&node.args), bet.reason)?;
                    self.write_state(f, state)?;
                    writeln!(f)?;
                } else {
                    writeln!(f, "    {value} = {:?} {}", node.op, self.list(&node.args))?;
                }
            }
            match &block.end {
                Terminator::Jump(target, args) => write!(f, "    Jump {target}({})", self.list(args)),
                Terminator::Return(args) => write!(f, "    Return {}", self.list(args)),
                Terminator::Exit(bet, state) => {
                    write!(f, "    Exit {}", bet.reason).and_then(|()| self.write_state(f, *state))
                }
                other => write!(f, "    {other:?}"),
            }?;
            writeln!(f)?;
        }
        Ok(())
    }
}
