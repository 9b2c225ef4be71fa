//! Copies and fills of memory, which become loads and stores when they are short.

use super::*;
use crate::bytecode::ops::{UnaryOp, VectorOp};
use crate::module::MemoryIndex;

impl Builder<'_, '_> {
    pub(super) fn builtin(&mut self, dst: Slot, result: Option<Kind>, builtin: Builtin, args: Span) -> Built {
        let args = self.operands(args);
        match (builtin, result) {
            (Builtin::MemoryCopy { dst, src }, _) => self.memory_copy(dst, src, &args)?,
            (Builtin::MemoryFill(memory), _) => self.memory_fill(memory, &args)?,
            (Builtin::ArrayNew(ty), _) => self.define(dst, Op::NewArray(ty), &args, Kind::Gc),
            (_, Some(kind)) => self.define(dst, Op::Builtin(builtin), &args, kind),
            (_, None) => self.effect(Op::Builtin(builtin), &args),
        }
        Ok(())
    }

    /// The pieces that cover a short, known length, the highest first. If that one is in bounds then all are, so a
    /// trap leaves nothing half written.
    fn pieces(&self, length: Value) -> Option<(Access, Vec<u64>)> {
        let length = self.graph.bits(length).filter(|length| (1..=MAX_INLINE_COPY_BYTES).contains(length))?;
        let bytes = 1 << length.ilog2().min(4);
        let access = match bytes {
            16 => Access::whole(Kind::V128),
            8 => Access::whole(Kind::I64),
            _ => Access::unsigned(Kind::I32, bytes as u8),
        };
        Some((access, [length - bytes].into_iter().chain((0..length - bytes).step_by(bytes as usize)).collect()))
    }

    fn memory_copy(&mut self, dst: MemoryIndex, src: MemoryIndex, args: &[Value]) -> Built {
        let Some((access, offsets)) = self.pieces(args[2]) else {
            return self.poll_and_resume().map(|()| self.effect(Op::MemoryCopy { dst, src }, args));
        };
        let load =
            |&offset| self.value(Op::Load(MemoryAccess { access, memory: src, offset }), &[args[1]], access.kind);
        for (value, &offset) in offsets.iter().map(load).collect::<Values>().into_iter().zip(&offsets) {
            self.effect(Op::Store(MemoryAccess { access, memory: dst, offset }), &[args[0], value]);
        }
        Ok(())
    }

    fn memory_fill(&mut self, memory: MemoryIndex, args: &[Value]) -> Built {
        let Some((access, offsets)) = self.pieces(args[2]) else {
            return self.poll_and_resume().map(|()| self.effect(Op::MemoryFill(memory), args));
        };
        let byte = self.binary_with(BinaryOp::I32And, args[1], 0xff);
        let pattern = match (access.kind, self.graph.bits(byte)) {
            (Kind::V128, Some(byte)) => self.graph.vector_constant(u128::from_ne_bytes([byte as u8; 16])),
            (Kind::V128, None) => self.value(Op::Vector(VectorOp::I8x16Splat, 0), &[byte], Kind::V128),
            (Kind::I64, _) => {
                let wide = self.value(Op::Unary(UnaryOp::I64ExtendI32U), &[byte], Kind::I64);
                self.binary_with(BinaryOp::I64Mul, wide, u64::MAX / 0xff)
            }
            _ => self.binary_with(BinaryOp::I32Mul, byte, u64::MAX / 0xff),
        };
        for offset in offsets {
            self.effect(Op::Store(MemoryAccess { access, memory, offset }), &[args[0], pattern]);
        }
        Ok(())
    }
}
