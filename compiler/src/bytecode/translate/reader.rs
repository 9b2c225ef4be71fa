//! Takes operators from a body: the frequent ones straight from their bytes, and all others from the decoder.

use super::control::Construct;
use super::memory::Transfer;
use super::{Callee, FunctionTranslator, MemoryAccess};
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use crate::module::window::Window;
use crate::module::{FuncIndex, GlobalIndex, Kind, MemoryIndex};
use wasmparser::{
    BinaryReader, BinaryReaderError, BlockType, FrameKind, FrameStack, Operator, VisitOperator, VisitSimdOperator,
};

const ELSE: u8 = 0x05;
const EMPTY_BLOCK: u8 = 0x40;
/// A memory's index follows an alignment that has this bit.
const NAMES_MEMORY: u8 = 0x40;

#[derive(Clone, Copy, Debug)]
enum Meaning {
    Unary(UnaryOp),
    Binary(BinaryOp),
    Transfer(Transfer),
    Other,
}

/// What the loads, stores and numeric operators mean, by opcode. The decoder is asked, so that none is listed twice.
#[derive(Debug)]
pub(super) struct Opcodes([Meaning; 256]);

impl Default for Opcodes {
    fn default() -> Self {
        let meaning = |opcode: u8| {
            let bytes = [opcode, 0, 0];
            let (operator, _) = matches!(opcode, 0x28..=0xc4).then(|| decode(&bytes, 0))?.ok()?;
            (BinaryOp::from_operator(&operator).map(Meaning::Binary))
                .or_else(|| UnaryOp::from_operator(&operator).map(Meaning::Unary))
                .or_else(|| Transfer::of(&operator).map(|(transfer, _)| Meaning::Transfer(transfer)))
        };
        Self(std::array::from_fn(|opcode| meaning(opcode as u8).unwrap_or(Meaning::Other)))
    }
}

impl FunctionTranslator<'_> {
    /// Translates the operator at the current offset, and gives its length.
    #[inline(always)]
    pub(super) fn next_operator(&mut self, body: &[u8], opcodes: &Opcodes) -> Result<usize, BinaryReaderError> {
        if self.reachable
            && !self.is_instrumented
            && let Some(immediates) = self.frequent(Window::at(body, self.offset as usize), opcodes)
        {
            return Ok(1 + immediates);
        }
        self.any_operator(body)
    }

    #[inline(never)]
    fn any_operator(&mut self, body: &[u8]) -> Result<usize, BinaryReaderError> {
        let (operator, len) = decode(body, self.offset as usize)?;
        self.operator(&operator).map(|()| len)
    }

    /// Gives the length of the operator's immediates. If it gives nothing, it has done nothing.
    #[inline(always)]
    fn frequent(&mut self, window: Window, opcodes: &Opcodes) -> Option<usize> {
        let immediates = window.rest();
        macro_rules! with {
            ($read:expr, $translate:expr) => {
                $read.inspect(|&(immediate, _)| $translate(immediate))?.1
            };
        }
        let block_type = || (immediates.byte() == EMPTY_BLOCK).then_some((BlockType::Empty, 1));
        Some(match window.byte() {
            0x20 => with!(immediates.small(), |index| self.get_local(index)),
            0x21 => with!(immediates.small(), |index| self.set_local(index)),
            0x22 => with!(immediates.small(), |index| self.tee_local(index)),
            0x23 => with!(immediates.small(), |index| self.global_get(GlobalIndex::from_u32(index))),
            0x24 => with!(immediates.small(), |index| self.global_set(GlobalIndex::from_u32(index))),
            0x41 => with!(immediates.signed(), |value| self.push_const(u64::from(value as u32), Kind::I32)),
            0x42 => with!(immediates.signed(), |value| self.push_const(value as u64, Kind::I64)),
            0x02 => with!(block_type(), |ty| self.open_block(Construct::Block, ty)),
            0x04 => with!(block_type(), |ty| self.open_if(ty)),
            0x0b => with!(Some(((), 0)), |()| self.close()),
            0x0c => with!(immediates.small(), |depth| self.jump_out(depth)),
            0x0d => with!(immediates.small(), |depth| self.branch_if(depth)),
            0x10 => {
                let callee = immediates.unsigned().filter(|&(index, _)| index >= self.module.imported.funcs);
                with!(callee, |index| self.call(Callee::Direct(FuncIndex::from_u32(index)), false))
            }
            opcode => match opcodes.0[usize::from(opcode)] {
                Meaning::Binary(op) => with!(Some((op, 0)), |op| self.binary(op)),
                Meaning::Unary(op) => with!(Some((op, 0)), |op| self.unary(op)),
                Meaning::Transfer(transfer) if immediates.byte() < NAMES_MEMORY => {
                    let (offset, len) = immediates.rest().unsigned()?;
                    let place =
                        |access| MemoryAccess { access, memory: MemoryIndex::from_u32(0), offset: offset.into() };
                    match transfer {
                        Transfer::Load(access) => self.load(place(access)),
                        Transfer::Store(access) => self.store(place(access)),
                    }
                    1 + len
                }
                _ => return None,
            },
        })
    }
}

/// The operator at an offset of a valid body, and its length.
fn decode(body: &[u8], offset: usize) -> Result<(Operator<'_>, usize), BinaryReaderError> {
    let mut reader = BinaryReader::new(&body[offset..], offset as u64);
    let enclosing = if body[offset] == ELSE { FrameKind::If } else { FrameKind::LegacyTry };
    Ok((reader.visit_operator(&mut Operators { enclosing })?, reader.current_position()))
}

/// Makes an [`Operator`] of each visit.
struct Operators {
    /// The decoder checks that `else`, `catch` and `delegate` are in their blocks. Validation has, so it is told they are.
    enclosing: FrameKind,
}

impl FrameStack for Operators {
    fn current_frame(&self) -> Option<FrameKind> {
        Some(self.enclosing)
    }
}

macro_rules! visit {
    ($(@$proposal:ident $op:ident $({ $($arg:ident: $ty:ty),* })? => $method:ident ($($arity:tt)*))*) => {$(
        #[inline]
        fn $method(&mut self $($(, $arg: $ty)*)?) -> Self::Output {
            Operator::$op $({ $($arg),* })?
        }
    )*};
}

impl<'a> VisitOperator<'a> for Operators {
    type Output = Operator<'a>;

    fn simd_visitor(&mut self) -> Option<&mut dyn VisitSimdOperator<'a, Output = Self::Output>> {
        Some(self)
    }

    wasmparser::for_each_visit_operator!(visit);
}

impl<'a> VisitSimdOperator<'a> for Operators {
    wasmparser::for_each_visit_simd_operator!(visit);
}
