//! Takes operators from a body: the frequent ones straight from their bytes, and all others from the decoder.

use super::control::Construct;
use super::memory::Transfer;
use super::{Callee, FunctionTranslator, MemoryAccess};
use crate::bytecode::ops::{BinaryOp, UnaryOp};
use crate::module::opcode::{BLOCK, Class, EMPTY_BLOCK, LOCAL_SET, LOOP};
use crate::module::window::Window;
use crate::module::{FuncIndex, GlobalIndex, Kind, MemoryIndex};
use wasmparser::{
    BinaryReader, BinaryReaderError, BlockType, FrameKind, FrameStack, Operator, VisitOperator, VisitSimdOperator,
};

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
            let (operator, _) =
                matches!(Class::of(opcode), Class::Access | Class::Numeric).then(|| decode(&bytes, 0))?.ok()?;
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
        let opcode = window.byte();
        macro_rules! with {
            ($read:expr, |$immediate:ident| $translate:expr) => {{
                let ($immediate, len) = $read?;
                $translate;
                return Some(len);
            }};
        }
        match Class::of(opcode) {
            Class::LocalGet => with!(immediates.small(), |index| self.get_local(index)),
            Class::LocalSet if opcode == LOCAL_SET => with!(immediates.small(), |index| self.set_local(index)),
            Class::LocalSet => with!(immediates.small(), |index| self.tee_local(index)),
            Class::GlobalGet => with!(immediates.small(), |index| self.global_get(GlobalIndex::from_u32(index))),
            Class::GlobalSet => with!(immediates.small(), |index| self.global_set(GlobalIndex::from_u32(index))),
            Class::I32Const => with!(immediates.signed(), |value| self.push_const(u64::from(value as u32), Kind::I32)),
            Class::I64Const => with!(immediates.signed(), |value| self.push_const(value as u64, Kind::I64)),
            Class::Br => with!(immediates.small(), |depth| self.jump_out(depth)),
            Class::BrIf => with!(immediates.small(), |depth| self.branch_if(depth)),
            Class::Call => {
                let defined = immediates.unsigned().filter(|&(index, _)| index >= self.module.imported.funcs);
                with!(defined, |index| self.call(Callee::Direct(FuncIndex::from_u32(index)), false))
            }
            Class::Open if immediates.byte() == EMPTY_BLOCK => {
                match opcode {
                    BLOCK => self.open_block(Construct::Block, BlockType::Empty),
                    LOOP => self.open_loop(BlockType::Empty),
                    _ => self.open_if(BlockType::Empty),
                }
                return Some(1);
            }
            Class::Access if immediates.byte() < NAMES_MEMORY => {
                let (offset, len) = immediates.rest().unsigned()?;
                let place = |access| MemoryAccess { access, memory: MemoryIndex::from_u32(0), offset: offset.into() };
                match opcodes.0[usize::from(opcode)] {
                    Meaning::Transfer(Transfer::Load(access)) => self.load(place(access)),
                    Meaning::Transfer(Transfer::Store(access)) => self.store(place(access)),
                    _ => return None,
                }
                return Some(1 + len);
            }
            Class::Numeric => match opcodes.0[usize::from(opcode)] {
                Meaning::Binary(op) => self.binary(op),
                Meaning::Unary(op) => self.unary(op),
                _ => return None,
            },
            Class::End => self.close(),
            Class::Drop => _ = self.pop(),
            _ => return None,
        }
        Some(0)
    }
}

/// The operator at an offset of a valid body, and its length.
fn decode(body: &[u8], offset: usize) -> Result<(Operator<'_>, usize), BinaryReaderError> {
    let mut reader = BinaryReader::new(&body[offset..], offset as u64);
    let enclosing = if Class::of(body[offset]) == Class::Else { FrameKind::If } else { FrameKind::LegacyTry };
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
