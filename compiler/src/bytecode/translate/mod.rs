//! Translates a validated function body to bytecode, in one pass and without recursion.

mod control;
mod exceptions;
mod lifetimes;
mod locals;
mod memory;
mod metering;
mod nans;
mod numeric;
mod reader;
mod references;
mod stack;

use super::fuel::OperatorCost;
use super::observe::SiteChooser;
use super::*;
use crate::abi::{Builtin, CodeSettings};
use crate::module::*;
use control::Frame;
use cranelift_entity::SecondaryMap;
use metering::Unpolled;
use stack::Stack;
use wasmparser::{BinaryReader, BinaryReaderError, FunctionBody, Operator};

#[derive(Clone, Copy, Debug)]
pub struct TranslateOptions<'a> {
    pub settings: CodeSettings,
    pub costs: &'a OperatorCost,
    /// Insert the sites of value profiles.
    pub observe_values: bool,
}

/// Holds the buffers that translation reuses from one function to the next.
#[derive(Debug, Default)]
pub struct Translator {
    code: Bytecode,
    stack: Stack,
    sites: SiteChooser,
    opcodes: reader::Opcodes,
}

impl Translator {
    /// `body` must be the bytes that were validated for `func`. The same input always gives the same bytecode.
    pub fn translate(
        &mut self,
        module: &ModuleInfo,
        func: FuncIndex,
        body: &[u8],
        options: TranslateOptions<'_>,
    ) -> Result<&Bytecode, BinaryReaderError> {
        let Self { code, stack, sites, opcodes } = self;
        code.clear();
        let (bytes, body) = (body, FunctionBody::new(BinaryReader::new(body, 0)));
        let mut clearings = locals::declare_locals(module, func, &body, code, &mut stack.locals)?;
        stack.reset(code.local_slots);
        let mut function = FunctionTranslator {
            module,
            func,
            settings: options.settings,
            costs: options.costs,
            is_instrumented: options.settings.fuel | options.settings.interruption | options.settings.canonical_nans,
            code,
            stack,
            frames: Vec::with_capacity(16),
            offset: 0,
            reachable: true,
            dead_depth: 0,
            producer: None,
            fuel: None,
            unpolled: Unpolled::default(),
            unpolled_at: SecondaryMap::new(),
        };
        function.begin();
        let mut offset = body.get_binary_reader_for_operators()?.original_position() as usize;
        while offset < bytes.len() {
            function.offset = offset as u32;
            while let Some(clearing) = clearings.pop_if(|clearing| clearing.offset == function.offset) {
                function.clear_local(clearing.local);
            }
            offset += function.next_operator(bytes, opcodes)?;
        }
        code.frame_slots = stack.high_water();
        if !code.switch_targets.is_empty() {
            super::thread_jumps::thread_jumps(code);
        }
        if options.observe_values {
            sites.insert_sites(module, code);
        }
        Ok(code)
    }
}

impl Bytecode {
    fn clear(&mut self) {
        self.instrs.clear();
        self.offsets.clear();
        self.labels.clear();
        self.loops.clear();
        self.calls.clear();
        self.operands.clear();
        self.switch_targets.clear();
        self.stack_nodes.clear();
        self.locals.clear();
        self.local_slots = 0;
    }
}

struct FunctionTranslator<'a> {
    module: &'a ModuleInfo,
    func: FuncIndex,
    settings: CodeSettings,
    costs: &'a OperatorCost,
    /// Whether the settings add instructions to those of an operator.
    is_instrumented: bool,
    code: &'a mut Bytecode,
    stack: &'a mut Stack,
    frames: Vec<Frame<'a>>,
    offset: u32,
    reachable: bool,
    /// Blocks opened since the code became unreachable.
    dead_depth: u32,
    /// The slot that the last instruction wrote, while that instruction may still be redirected or fused.
    producer: Option<Slot>,
    /// The instruction that pays for the current run of operators.
    fuel: Option<Pc>,
    unpolled: Unpolled,
    /// On the jumps to each label.
    unpolled_at: SecondaryMap<Label, Unpolled>,
}

impl FunctionTranslator<'_> {
    #[inline(never)]
    fn operator(&mut self, operator: &Operator<'_>) -> Result<(), BinaryReaderError> {
        use Operator::*;
        if !self.reachable && self.skips(operator) {
            return Ok(());
        }
        if self.reachable && (self.settings.fuel || self.settings.interruption) {
            self.meter(operator);
        }
        match *operator {
            LocalGet { local_index } => self.get_local(local_index),
            LocalSet { local_index } => self.set_local(local_index),
            LocalTee { local_index } => self.tee_local(local_index),
            I32Const { value } => self.push_const(u64::from(value as u32), Kind::I32),
            I64Const { value } => self.push_const(value as u64, Kind::I64),
            F32Const { value } => self.push_const(value.bits().into(), Kind::F32),
            F64Const { value } => self.push_const(value.bits(), Kind::F64),
            GlobalGet { global_index } => self.global_get(GlobalIndex::from_u32(global_index)),
            GlobalSet { global_index } => self.global_set(GlobalIndex::from_u32(global_index)),
            Call { function_index }
                if let Some((global, is_setter)) = self.module.accessor(FuncIndex::from_u32(function_index)) =>
            {
                if is_setter {
                    self.global_set(global)
                } else {
                    self.global_get(global)
                }
            }
            Drop => _ = self.pop(),
            Select | TypedSelect { .. } => {
                let (condition, b) = (self.pop(), self.pop());
                let (a, kind) = self.pop_typed();
                self.produce(kind, |dst| Instr::Select { dst, kind, condition, a, b });
            }
            Nop | AnyConvertExtern | ExternConvertAny => {}
            _ => {
                let known = self.control(operator)?
                    || self.scalar(operator)
                    || self.load_or_store(operator)
                    || self.vector(operator)
                    || self.vector_memory(operator)
                    || self.memory_or_table(operator)
                    || self.reference(operator)
                    || self.exception(operator)
                    || self.atomic(operator)
                    || self.wide_arithmetic(operator);
                assert!(known, "validation admits only the operators of supported proposals, not {operator:?}");
                if self.settings.canonical_nans {
                    self.canonicalize_nans(operator);
                }
            }
        }
        Ok(())
    }

    fn global_set(&mut self, global: GlobalIndex) {
        let (value, kind) = self.pop_typed();
        self.emit(Instr::GlobalSet { global, kind, value });
    }

    fn global_get(&mut self, global: GlobalIndex) {
        let kind = self.module.kind(self.module.globals[global].content_type);
        let literal =
            if self.module.globals[global].mutable { None } else { self.module.constant_globals.get(&global) };
        match literal {
            Some(&bits) if kind != Kind::V128 => self.push_const(bits as u64, kind),
            _ => self.produce(kind, |dst| Instr::GlobalGet { dst, global, kind }),
        }
    }

    #[inline(always)]
    fn emit(&mut self, instr: Instr) -> Pc {
        self.producer = None;
        self.code.offsets.push(self.offset);
        self.code.instrs.push(instr);
        Pc::from_u32(self.code.instrs.len() as u32 - 1)
    }

    /// Emits an instruction whose result becomes the top of the stack.
    #[inline(always)]
    fn produce(&mut self, kind: Kind, instr: impl FnOnce(Slot) -> Instr) {
        let dst = self.push_slot(kind);
        self.emit(instr(dst));
        self.producer = Some(dst);
    }

    /// The instruction that made `operand`, if it is the last one and nothing else reads its result.
    #[inline(always)]
    fn producer_of(&mut self, operand: Operand) -> Option<&mut Instr> {
        let is_produced = self.producer.is_some_and(|slot| operand == Operand::Last(slot));
        self.code.instrs.last_mut().filter(|_| is_produced)
    }

    fn retract(&mut self) {
        self.producer = None;
        self.code.instrs.pop();
        self.code.offsets.pop();
    }

    fn builtin(&mut self, builtin: Builtin, operands: usize, result: Option<Kind>) {
        let args = self.pop_span(operands);
        let stack = self.stack_shape();
        let instr = |dst| Instr::Builtin { dst, result, builtin, args, stack };
        match result {
            Some(kind) => self.produce(kind, instr),
            None => _ = self.emit(instr(Slot::from_u32(0))),
        }
    }
}
