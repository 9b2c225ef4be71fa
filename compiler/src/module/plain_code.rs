//! A quick way through the usual function body, which has numbers, one memory and blocks of at most one result.
//!
//! It only ever says that a body is valid. At anything else, be that an error or merely rare, it gives up, and the general
//! validator decides. Unreachable code passes only if it would as reachable code that starts with no operands.

mod types;

use super::opcode::{CALL_INDIRECT, Class, EMPTY_BLOCK, IF, LOCAL_SET, LOOP, MEMORY_GROW, RETURN_CALL};
use super::window::Window;
use super::{FuncIndex, Kind, ModuleInfo, Shape};
use types::{EFFECTS, Effect, F32, F64, I32, I64, MAX_OPERANDS, NONE, TOP, TYPE_BITS, Types};
use types::{bits_of, carries, effect_of, pop, push, type_of, type_with_code};
use wasmparser::WasmFeatures;

/// The validator's limit.
const MAX_LOCALS: usize = 50_000;
/// Listing them takes time, which must stay in proportion to the body.
const MAX_LOCALS_PER_BYTE: usize = 16;

/// The proposals that all the operators here need, but for tail calls.
const NEEDED: WasmFeatures = WasmFeatures::WASM2.difference(WasmFeatures::SIMD.union(WasmFeatures::MULTI_VALUE));

/// What bodies can refer to. Nothing stands for an item that is not plain.
pub(super) struct Declarations {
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

impl Declarations {
    /// Nothing if a proposal is off that nearly all modules use.
    pub fn new(info: &ModuleInfo, features: WasmFeatures) -> Option<Self> {
        let call = |shape: &Shape| {
            let Shape::Func(signature) = shape else { return None };
            (signature.params.len() <= MAX_OPERANDS as usize && signature.results.len() <= 1).then_some(())?;
            let params: Vec<_> = signature.params.iter().copied().map(type_of).collect::<Option<_>>()?;
            Some(Effect::new(&params, signature.results.first().map_or(Some(NONE), |&kind| type_of(kind))?))
        };
        let global = |ty: &wasmparser::GlobalType| Some((type_of(info.kind(ty.content_type))? as u8, ty.mutable));
        let holds_funcs = |ty: &wasmparser::TableType| info.reference_kind(ty.element_type.heap_type()) == Kind::Func;
        features.contains(NEEDED).then(|| Self {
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
    fn call_of(&self, info: &ModuleInfo, func: u32) -> Option<&Effect> {
        self.call_of_type(info.funcs.as_values_slice().get(func as usize)?.ty.as_u32())
    }

    /// Whether the first `len` bytes are known to be a valid body for the function. Such a body changes no table.
    pub fn vouch_for(
        &self,
        info: &ModuleInfo,
        func: FuncIndex,
        bytes: &[u8],
        len: usize,
        buffers: &mut Buffers,
    ) -> bool {
        let mut end = || {
            let result = self.call_of(info, func.as_u32())?.gives;
            let start = Self::read_locals(info, func, bytes.get(..len)?, &mut buffers.locals)?;
            buffers.blocks.clear();
            buffers.blocks.push(Block { outer: NONE, result, label: result, awaits_else: false });
            self.read_operators(info, bytes, start..len, result.into(), buffers)
        };
        end() == Some(len)
    }

    /// Gives the offset of the first operator.
    fn read_locals(info: &ModuleInfo, func: FuncIndex, bytes: &[u8], locals: &mut Vec<u8>) -> Option<usize> {
        locals.clear();
        for &kind in &info.func_signature(func).params {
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
        info: &ModuleInfo,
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
            match Class::of(opcode) {
                Class::LocalGet => stack = push(stack, (*locals.get(next!(immediates.small()) as usize)?).into()),
                Class::LocalSet => {
                    pop(stack, (*locals.get(next!(immediates.small()) as usize)?).into())?;
                    stack >>= TYPE_BITS * u32::from(opcode == LOCAL_SET);
                }
                Class::I32Const => {
                    let len = immediates.number_len();
                    if len > 4 {
                        i32::try_from(immediates.signed()?.0).ok()?;
                    }
                    at += len;
                    stack = push(stack, I32);
                }
                Class::Access => {
                    let effect = &EFFECTS[usize::from(opcode)];
                    let len = immediates.rest().number_len();
                    (self.has_memory && immediates.byte() <= effect.align).then_some(())?;
                    if len > 4 {
                        immediates.rest().unsigned()?;
                    }
                    at += 1 + len;
                    stack = effect.apply(stack)?;
                }
                Class::Numeric => stack = EFFECTS[usize::from(opcode)].apply(stack)?,
                Class::Open => {
                    let result =
                        if immediates.byte() == EMPTY_BLOCK { NONE } else { type_with_code(immediates.byte())? } as u8;
                    let outer = if opcode == IF { pop(stack, I32)? } else { stack };
                    let label = if opcode == LOOP { NONE as u8 } else { result };
                    blocks.push(Block { outer, result, label, awaits_else: opcode == IF });
                    at += 1;
                    (stack, is_unreachable) = (NONE, false);
                }
                Class::Else => {
                    let block = blocks.last_mut().filter(|block| block.awaits_else)?;
                    (stack == block.result.into() || is_unreachable && stack == NONE).then_some(())?;
                    block.awaits_else = false;
                    (stack, is_unreachable) = (NONE, false);
                }
                Class::End => {
                    let Block { outer, result, awaits_else, .. } = blocks.pop()?;
                    let result = Types::from(result);
                    let has_its_result = (stack == result) | is_unreachable & (stack == NONE);
                    (has_its_result & (!awaits_else | (result == NONE))).then_some(())?;
                    if blocks.is_empty() {
                        return Some(at);
                    }
                    (stack, is_unreachable) = (outer << bits_of(result) | result, false);
                }
                Class::BrIf => {
                    stack = pop(stack, I32)?;
                    carries(stack, label(blocks, next!(immediates.small()))?)?;
                }
                Class::Br => {
                    carries(stack, label(blocks, next!(immediates.small()))?)?;
                    (stack, is_unreachable) = (NONE, true);
                }
                Class::BrTable => {
                    let cases = next!(immediates.unsigned().filter(|&(cases, _)| (cases as usize) < end));
                    let carried = label(blocks, next!(Window::at(bytes, at).unsigned()))?;
                    carries(pop(stack, I32)?, carried)?;
                    for _ in 0..cases {
                        (label(blocks, next!(Window::at(bytes, at).small()))? == carried).then_some(())?;
                    }
                    (stack, is_unreachable) = (NONE, true);
                }
                Class::Return => {
                    carries(stack, returned)?;
                    (stack, is_unreachable) = (NONE, true);
                }
                Class::Unreachable => (stack, is_unreachable) = (NONE, true),
                Class::Nop => {}
                Class::Call => stack = self.call_of(info, next!(immediates.unsigned()))?.apply(stack)?,
                Class::OtherCall => {
                    let index = next!(immediates.unsigned());
                    let call = if opcode == RETURN_CALL {
                        self.call_of(info, index)?
                    } else {
                        (next!(Window::at(bytes, at).small()) == 0 && self.has_table).then_some(())?;
                        stack = pop(stack, I32)?;
                        self.call_of_type(index)?
                    };
                    stack = call.apply(stack)?;
                    if opcode != CALL_INDIRECT {
                        (self.has_tail_calls && returned == call.gives.into()).then_some(())?;
                        (stack, is_unreachable) = (NONE, true);
                    }
                }
                Class::Drop => stack = (stack != NONE).then_some(stack >> TYPE_BITS)?,
                Class::Select => {
                    stack = pop(stack, I32).filter(|&stack| stack != NONE)?;
                    pop(stack >> TYPE_BITS, stack & TOP)?;
                    stack >>= TYPE_BITS;
                }
                Class::GlobalGet => {
                    stack = push(stack, (*self.globals.get(next!(immediates.small()) as usize)?)?.0.into())
                }
                Class::GlobalSet => {
                    let (ty, is_mutable) = (*self.globals.get(next!(immediates.small()) as usize)?)?;
                    stack = pop(stack, ty.into()).filter(|_| is_mutable)?;
                }
                Class::MemorySize => {
                    (self.has_memory && immediates.byte() == 0).then_some(())?;
                    at += 1;
                    stack = push(if opcode == MEMORY_GROW { pop(stack, I32)? } else { stack }, I32);
                }
                Class::I64Const => {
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
                Class::F32Const => (at, stack) = (at + 4, push(stack, F32)),
                Class::F64Const => (at, stack) = (at + 8, push(stack, F64)),
                Class::Prefix => stack = next!(self.prefixed(immediates)).apply(stack)?,
                Class::Other => return None,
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
