//! A quick way through the usual function body, which has numbers, one memory and blocks of at most one result.
//!
//! It only ever says that a body is valid. At anything else, be that an error or merely rare, it gives up, and the general
//! validator decides. Unreachable code passes only if it would as reachable code that starts with no operands.

use super::window::Window;
use super::{FuncIndex, Kind, ModuleInfo, Shape};
use wasmparser::WasmFeatures;

/// The types of a block's operands, three bits each, with the top in the lowest bits. No type is zero.
type Types = u64;

const NONE: Types = 0;
const I32: Types = 1;
const I64: Types = 2;
const F32: Types = 3;
const F64: Types = 4;
const TYPE_BITS: u32 = 3;
const TOP: Types = (1 << TYPE_BITS) - 1;

/// One more fits, and no operator adds more than one. So none is lost before the excess shows.
const MAX_OPERANDS: u32 = 20;

/// The validator's limit.
const MAX_LOCALS: usize = 50_000;
/// Listing them takes time, which must stay in proportion to the body.
const MAX_LOCALS_PER_BYTE: usize = 16;

/// The proposals that all the operators here need, but for tail calls.
const NEEDED: WasmFeatures = WasmFeatures::WASM2.difference(WasmFeatures::SIMD.union(WasmFeatures::MULTI_VALUE));

/// What an operator does to the operands.
#[derive(Clone, Copy)]
struct Effect {
    takes: Types,
    taken_bits: u8,
    gives: u8,
    given_bits: u8,
    /// For an access to memory: the highest alignment.
    align: u8,
}

impl Effect {
    const fn new(operands: &[Types], result: Types) -> Self {
        let (mut takes, mut index) = (0, 0);
        while index < operands.len() {
            takes = takes << TYPE_BITS | operands[index];
            index += 1;
        }
        let taken_bits = (operands.len() as u32 * TYPE_BITS) as u8;
        Self { takes, taken_bits, gives: result as u8, given_bits: bits_of(result) as u8, align: 0 }
    }

    const fn access(operands: &[Types], result: Types, align: u8) -> Self {
        Self { align, ..Self::new(operands, result) }
    }

    #[inline(always)]
    fn apply(&self, stack: Types) -> Option<Types> {
        let rest = stack >> self.taken_bits;
        (rest << self.taken_bits | self.takes == stack).then_some(rest << self.given_bits | Types::from(self.gives))
    }
}

#[inline(always)]
const fn bits_of(ty: Types) -> u32 {
    if ty == NONE { 0 } else { TYPE_BITS }
}

#[inline(always)]
fn push(stack: Types, ty: Types) -> Types {
    stack << TYPE_BITS | ty
}

#[inline(always)]
fn pop(stack: Types, ty: Types) -> Option<Types> {
    (stack & TOP == ty).then_some(stack >> TYPE_BITS)
}

/// Whether the operands suit a branch that carries this type, or nothing.
#[inline(always)]
fn carries(stack: Types, ty: Types) -> Option<()> {
    (stack & ((1 << bits_of(ty)) - 1) == ty).then_some(())
}

/// Of the loads, stores and numeric operators, by opcode.
static EFFECTS: [Effect; 256] = {
    let mut effects = [Effect::new(&[], NONE); 256];
    let mut opcode = 0;
    while opcode < 256 {
        effects[opcode] = effect_of(opcode as u8);
        opcode += 1;
    }
    effects
};

const fn effect_of(opcode: u8) -> Effect {
    match opcode {
        0x28 => Effect::access(&[I32], I32, 2),
        0x29 => Effect::access(&[I32], I64, 3),
        0x2a => Effect::access(&[I32], F32, 2),
        0x2b => Effect::access(&[I32], F64, 3),
        0x2c..=0x2f => Effect::access(&[I32], I32, (opcode - 0x2c) / 2),
        0x30..=0x35 => Effect::access(&[I32], I64, (opcode - 0x30) / 2),
        0x36 => Effect::access(&[I32, I32], NONE, 2),
        0x37 => Effect::access(&[I32, I64], NONE, 3),
        0x38 => Effect::access(&[I32, F32], NONE, 2),
        0x39 => Effect::access(&[I32, F64], NONE, 3),
        0x3a..=0x3b => Effect::access(&[I32, I32], NONE, opcode - 0x3a),
        0x3c..=0x3e => Effect::access(&[I32, I64], NONE, opcode - 0x3c),
        0x45 | 0x67..=0x69 | 0xc0 | 0xc1 => Effect::new(&[I32], I32),
        0x46..=0x4f | 0x6a..=0x78 => Effect::new(&[I32, I32], I32),
        0x50 | 0xa7 => Effect::new(&[I64], I32),
        0x51..=0x5a => Effect::new(&[I64, I64], I32),
        0x5b..=0x60 => Effect::new(&[F32, F32], I32),
        0x61..=0x66 => Effect::new(&[F64, F64], I32),
        0x79..=0x7b | 0xc2..=0xc4 => Effect::new(&[I64], I64),
        0x7c..=0x8a => Effect::new(&[I64, I64], I64),
        0x8b..=0x91 => Effect::new(&[F32], F32),
        0x92..=0x98 => Effect::new(&[F32, F32], F32),
        0x99..=0x9f => Effect::new(&[F64], F64),
        0xa0..=0xa6 => Effect::new(&[F64, F64], F64),
        0xa8 | 0xa9 | 0xbc => Effect::new(&[F32], I32),
        0xaa | 0xab => Effect::new(&[F64], I32),
        0xac | 0xad => Effect::new(&[I32], I64),
        0xae | 0xaf => Effect::new(&[F32], I64),
        0xb0 | 0xb1 | 0xbd => Effect::new(&[F64], I64),
        0xb2 | 0xb3 | 0xbe => Effect::new(&[I32], F32),
        0xb4 | 0xb5 => Effect::new(&[I64], F32),
        0xb6 => Effect::new(&[F64], F32),
        0xb7 | 0xb8 => Effect::new(&[I32], F64),
        0xb9 | 0xba | 0xbf => Effect::new(&[I64], F64),
        0xbb => Effect::new(&[F32], F64),
        _ => Effect::new(&[], NONE),
    }
}

fn type_of(kind: Kind) -> Option<Types> {
    match kind {
        Kind::I32 => Some(I32),
        Kind::I64 => Some(I64),
        Kind::F32 => Some(F32),
        Kind::F64 => Some(F64),
        Kind::V128 | Kind::Func | Kind::Gc => None,
    }
}

#[inline(always)]
fn type_with_code(code: u8) -> Option<Types> {
    (0x7c..=0x7f).contains(&code).then(|| Types::from(0x80 - code))
}

/// What bodies can refer to. Nothing stands for an item that is not plain.
pub(super) struct Declarations<'a> {
    info: &'a ModuleInfo,
    calls: Vec<Option<Effect>>,
    /// Each with whether it is mutable.
    globals: Vec<Option<(u8, bool)>>,
    has_memory: bool,
    has_table: bool,
    has_tail_calls: bool,
}

#[derive(Clone, Copy)]
struct Block {
    /// The operands of the block around it.
    outer: Types,
    result: u8,
    /// What a branch to it carries.
    label: u8,
    awaits_else: bool,
}

/// Reused from one body to the next.
#[derive(Default)]
pub(super) struct Buffers {
    locals: Vec<u8>,
    blocks: Vec<Block>,
}

impl<'a> Declarations<'a> {
    /// Nothing if a proposal is off that nearly all modules use.
    pub fn new(info: &'a ModuleInfo, features: WasmFeatures) -> Option<Self> {
        let call = |shape: &Shape| {
            let Shape::Func(signature) = shape else { return None };
            (signature.params.len() <= MAX_OPERANDS as usize && signature.results.len() <= 1).then_some(())?;
            let params: Vec<_> = signature.params.iter().copied().map(type_of).collect::<Option<_>>()?;
            Some(Effect::new(&params, signature.results.first().map_or(Some(NONE), |&kind| type_of(kind))?))
        };
        let global = |ty: &wasmparser::GlobalType| Some((type_of(info.kind(ty.content_type))? as u8, ty.mutable));
        let holds_funcs = |ty: &wasmparser::TableType| info.reference_kind(ty.element_type.heap_type()) == Kind::Func;
        features.contains(NEEDED).then(|| Self {
            info,
            calls: info.types.values().map(|ty| call(&ty.shape)).collect(),
            globals: info.globals.values().map(global).collect(),
            has_memory: info.memories.values().next().is_some_and(|memory| !memory.memory64),
            has_table: info.tables.values().next().is_some_and(|table| !table.table64 && holds_funcs(table)),
            has_tail_calls: features.tail_call(),
        })
    }

    #[inline(always)]
    fn call_of_type(&self, ty: u32) -> Option<&Effect> {
        self.calls.get(ty as usize)?.as_ref()
    }

    #[inline(always)]
    fn call_of(&self, func: u32) -> Option<&Effect> {
        self.call_of_type(self.info.funcs.as_values_slice().get(func as usize)?.ty.as_u32())
    }

    /// Whether the first `len` bytes are known to be a valid body for the function. Such a body changes no table.
    pub fn vouch_for(&self, func: FuncIndex, bytes: &[u8], len: usize, buffers: &mut Buffers) -> bool {
        let mut end = || {
            let result = self.call_of(func.as_u32())?.gives;
            let start = self.read_locals(func, bytes.get(..len)?, &mut buffers.locals)?;
            buffers.blocks.clear();
            buffers.blocks.push(Block { outer: NONE, result, label: result, awaits_else: false });
            self.read_operators(bytes, start..len, result.into(), buffers)
        };
        end() == Some(len)
    }

    /// Gives the offset of the first operator.
    fn read_locals(&self, func: FuncIndex, bytes: &[u8], locals: &mut Vec<u8>) -> Option<usize> {
        locals.clear();
        for &kind in &self.info.func_signature(func).params {
            locals.push(type_of(kind)? as u8);
        }
        let (groups, mut at) = Window::at(bytes, 0).small()?;
        let most = MAX_LOCALS.min(MAX_LOCALS_PER_BYTE * bytes.len());
        for _ in 0..groups {
            let (count, len) = Window::at(bytes, at).small()?;
            let total = Some(locals.len() + count as usize).filter(|&total| total <= most)?;
            locals.resize(total, type_with_code(*bytes.get(at + len)?)? as u8);
            at += len + 1;
        }
        Some(at)
    }

    /// Gives the offset after the function's last `end`.
    fn read_operators(
        &self,
        bytes: &[u8],
        std::ops::Range { start: mut at, end }: std::ops::Range<usize>,
        returned: Types,
        Buffers { locals, blocks }: &mut Buffers,
    ) -> Option<usize> {
        let (mut stack, mut is_unreachable) = (NONE, false);
        let label = |blocks: &[Block], depth: u32| {
            Some(Types::from(blocks.get(blocks.len().wrapping_sub(depth as usize + 1))?.label))
        };
        while at < end && stack >> (TYPE_BITS * MAX_OPERANDS) == 0 {
            let window = Window::at(bytes, at);
            let (opcode, immediates) = (window.byte(), window.rest());
            at += 1;
            // Reads an immediate, and moves past it.
            macro_rules! next {
                ($read:expr) => {{
                    let (value, len) = $read?;
                    at += len;
                    value
                }};
            }
            match opcode {
                0x20 => stack = push(stack, (*locals.get(next!(immediates.small()) as usize)?).into()),
                0x21 | 0x22 => {
                    pop(stack, (*locals.get(next!(immediates.small()) as usize)?).into())?;
                    stack >>= TYPE_BITS * u32::from(opcode & 1);
                }
                0x41 => {
                    let len = immediates.number_len();
                    if len > 4 {
                        i32::try_from(immediates.signed()?.0).ok()?;
                    }
                    at += len;
                    stack = push(stack, I32);
                }
                0x28..=0x3e => {
                    let effect = &EFFECTS[usize::from(opcode)];
                    let len = immediates.rest().number_len();
                    (self.has_memory && immediates.byte() <= effect.align).then_some(())?;
                    if len > 4 {
                        immediates.rest().unsigned()?;
                    }
                    at += 1 + len;
                    stack = effect.apply(stack)?;
                }
                0x45..=0xc4 => stack = EFFECTS[usize::from(opcode)].apply(stack)?,
                0x02..=0x04 => {
                    let result =
                        if immediates.byte() == 0x40 { NONE } else { type_with_code(immediates.byte())? } as u8;
                    let outer = if opcode == 0x04 { pop(stack, I32)? } else { stack };
                    let label = if opcode == 0x03 { NONE as u8 } else { result };
                    blocks.push(Block { outer, result, label, awaits_else: opcode == 0x04 });
                    at += 1;
                    (stack, is_unreachable) = (NONE, false);
                }
                0x05 => {
                    let block = blocks.last_mut().filter(|block| block.awaits_else)?;
                    (stack == block.result.into() || is_unreachable && stack == NONE).then_some(())?;
                    block.awaits_else = false;
                    (stack, is_unreachable) = (NONE, false);
                }
                0x0b => {
                    let Block { outer, result, awaits_else, .. } = blocks.pop()?;
                    let result = Types::from(result);
                    let is_left_right = (stack == result) | is_unreachable & (stack == NONE);
                    (is_left_right & (!awaits_else | (result == NONE))).then_some(())?;
                    if blocks.is_empty() {
                        return Some(at);
                    }
                    (stack, is_unreachable) = (outer << bits_of(result) | result, false);
                }
                0x0d => {
                    stack = pop(stack, I32)?;
                    carries(stack, label(blocks, next!(immediates.small()))?)?;
                }
                0x0c => {
                    carries(stack, label(blocks, next!(immediates.small()))?)?;
                    (stack, is_unreachable) = (NONE, true);
                }
                0x0e => {
                    let cases = next!(immediates.unsigned().filter(|&(cases, _)| (cases as usize) < end));
                    let carried = label(blocks, next!(Window::at(bytes, at).unsigned()))?;
                    carries(pop(stack, I32)?, carried)?;
                    for _ in 0..cases {
                        (label(blocks, next!(Window::at(bytes, at).small()))? == carried).then_some(())?;
                    }
                    (stack, is_unreachable) = (NONE, true);
                }
                0x0f => {
                    carries(stack, returned)?;
                    (stack, is_unreachable) = (NONE, true);
                }
                0x00 => (stack, is_unreachable) = (NONE, true),
                0x01 => {}
                0x10 => stack = self.call_of(next!(immediates.unsigned()))?.apply(stack)?,
                0x11..=0x13 => {
                    let index = next!(immediates.unsigned());
                    let call = if opcode == 0x12 {
                        self.call_of(index)?
                    } else {
                        (next!(Window::at(bytes, at).small()) == 0 && self.has_table).then_some(())?;
                        stack = pop(stack, I32)?;
                        self.call_of_type(index)?
                    };
                    stack = call.apply(stack)?;
                    if opcode != 0x11 {
                        (self.has_tail_calls && returned == call.gives.into()).then_some(())?;
                        (stack, is_unreachable) = (NONE, true);
                    }
                }
                0x1a => stack = (stack != NONE).then_some(stack >> TYPE_BITS)?,
                0x1b => {
                    stack = pop(stack, I32).filter(|&stack| stack != NONE)?;
                    pop(stack >> TYPE_BITS, stack & TOP)?;
                    stack >>= TYPE_BITS;
                }
                0x23 => stack = push(stack, (*self.globals.get(next!(immediates.small()) as usize)?)?.0.into()),
                0x24 => {
                    let (ty, is_mutable) = (*self.globals.get(next!(immediates.small()) as usize)?)?;
                    stack = pop(stack, ty.into()).filter(|_| is_mutable)?;
                }
                0x3f | 0x40 => {
                    (self.has_memory && immediates.byte() == 0).then_some(())?;
                    at += 1;
                    stack = push(if opcode == 0x40 { pop(stack, I32)? } else { stack }, I32);
                }
                0x42 => {
                    let mut len = Window::at(bytes, at).number_len();
                    if len > 8 {
                        // A tenth byte holds only the sign.
                        let last = Window::at(bytes, at + 8);
                        len = 8 + last.number_len();
                        (len == 9 || len == 10 && matches!(last.rest().byte(), 0x00 | 0x7f)).then_some(())?;
                    }
                    at += len;
                    stack = push(stack, I64);
                }
                0x43 => (at, stack) = (at + 4, push(stack, F32)),
                0x44 => (at, stack) = (at + 8, push(stack, F64)),
                0xfc => stack = next!(self.prefixed(immediates)).apply(stack)?,
                _ => return None,
            }
        }
        None
    }

    /// The saturating truncations, `memory.copy` and `memory.fill`, each with the length of what follows its prefix.
    fn prefixed(&self, window: Window) -> Option<(Effect, usize)> {
        let is_first_memory = |index: Window| self.has_memory && index.byte() == 0;
        let bulk = Effect::new(&[I32; 3], NONE);
        match window.byte() {
            number @ 0..=3 => Some((effect_of(0xa8 + number), 1)),
            number @ 4..=7 => Some((effect_of(0xae + number - 4), 1)),
            10 if is_first_memory(window.rest()) && is_first_memory(window.rest().rest()) => Some((bulk, 3)),
            11 if is_first_memory(window.rest()) => Some((bulk, 2)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests;
