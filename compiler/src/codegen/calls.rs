//! Calls, returns and builtins, by the convention of [`crate::abi`].

use super::lower::*;
use crate::abi::*;
use crate::artifact::{Stub, Symbol};
use crate::graph::{CallTarget, Graph, Op, Value};
use crate::header_offset;
use crate::module::{Kind, Signature};
use cranelift_codegen::ir::{self, AbiParam, BlockArg, InstBuilder, types};
use cranelift_codegen::isa::CallConv;
use std::mem::offset_of;

fn transfer_offset(slot: u16) -> i32 {
    TRANSFER_OFFSET + 8 * i32::from(slot)
}

fn in_registers(values: impl Iterator<Item = (Kind, Location)>) -> impl Iterator<Item = ir::Type> {
    values.filter(|(_, location)| !matches!(location, Location::Transfer(_))).map(|(kind, _)| type_of(kind))
}

/// The pointers that follow the results in registers: the context that holds the rest, after a filler for the first
/// integer register if no result has taken it.
fn trailing_pointers(results: &[Kind]) -> usize {
    if results_overflow(results) { 1 + usize::from(results.iter().all(|kind| kind.is_float_or_vector())) } else { 0 }
}

pub(super) fn wasm_signature(params: &[Kind], results: &[Kind]) -> ir::Signature {
    let mut signature = ir::Signature::new(CallConv::Tail);
    signature.params.extend([POINTER].into_iter().chain(in_registers(argument_locations(params))).map(AbiParam::new));
    let trailing = std::iter::repeat_n(POINTER, trailing_pointers(results));
    signature.returns.extend(in_registers(result_locations(results)).chain(trailing).map(AbiParam::new));
    signature
}

enum Code {
    Named(ir::FuncRef),
    At(ir::SigRef, ir::Value),
}

impl Lowering<'_> {
    fn signature(&mut self, signature: &Signature) -> ir::SigRef {
        let new = || self.b.import_signature(wasm_signature(&signature.params, &signature.results));
        *self.signatures.entry(signature).or_insert_with(new)
    }

    pub fn function(&mut self, symbol: Symbol) -> ir::FuncRef {
        if let Some(&known) = self.functions.get(&symbol) {
            return known;
        }
        let module = self.graph.module;
        let mut plain = |convention, params: &[ir::Type]| {
            let params = params.iter().copied().map(AbiParam::new).collect();
            self.b.import_signature(ir::Signature { params, returns: Vec::new(), call_conv: convention })
        };
        let signature = match symbol {
            Symbol::Start | Symbol::Stub(Stub::Entry | Stub::Builtin) => plain(CallConv::PreserveAll, &[POINTER]),
            Symbol::Stub(Stub::Copy) => plain(CallConv::SystemV, &[POINTER, POINTER, POINTER]),
            Symbol::Stub(Stub::Fill) => plain(CallConv::SystemV, &[POINTER, types::I32, POINTER]),
            Symbol::Stub(Stub::Deopt) => self.b.import_signature(wasm_signature(
                &[Kind::I64, Kind::I32],
                &module.func_signature(self.request.key.func).results,
            )),
            Symbol::Func(func) => self.signature(module.func_signature(func)),
        };
        let name =
            self.b.func.declare_imported_user_function(ir::UserExternalName::new(0, self.names.symbols.len() as u32));
        self.names.symbols.push(symbol);
        let function = self.b.import_function(ir::ExtFuncData {
            name: ir::ExternalName::User(name),
            signature,
            colocated: true,
            patchable: false,
        });
        self.functions.insert(symbol, function);
        function
    }

    /// Gives the values that go in registers, and stores the others in the transfer area of `context`.
    fn send(
        &mut self,
        values: &[Value],
        locations: impl Iterator<Item = (Kind, Location)>,
        context: ir::Value,
    ) -> IrValues {
        let mut registers = IrValues::new();
        for (&value, (_, location)) in values.iter().zip(locations) {
            let value = self.get(value);
            match location {
                Location::Transfer(slot) => _ = self.b.ins().store(TRUSTED, value, context, transfer_offset(slot)),
                _ => registers.push(value),
            }
        }
        registers
    }

    fn receive(
        &mut self,
        registers: &[ir::Value],
        locations: impl Iterator<Item = (Kind, Location)>,
        context: ir::Value,
    ) -> IrValues {
        let mut taken = 0;
        let receive = |(kind, location)| match location {
            Location::Transfer(slot) => self.b.ins().load(type_of(kind), TRUSTED, context, transfer_offset(slot)),
            _ => {
                taken += 1;
                registers[taken - 1]
            }
        };
        locations.map(receive).collect()
    }

    pub fn receive_arguments(&mut self, entry: ir::Block, params: &[Kind]) {
        let registers = IrValues::from(&self.b.block_params(entry)[1..]);
        let values = self.receive(&registers, argument_locations(params), self.context);
        self.graph.blocks[Graph::ENTRY].params.iter().zip(values).for_each(|(&param, value)| self.define(param, value));
    }

    pub fn return_values(&mut self, values: &[Value]) {
        let results = &self.graph.module.func_signature(self.request.key.func).results;
        let mut registers = self.send(values, result_locations(results), self.context);
        registers.extend(std::iter::repeat_n(self.context, trailing_pointers(results)));
        self.b.ins().return_(&registers);
    }

    fn prepare_call(&mut self, target: CallTarget, args: &[Value]) -> (Code, IrValues) {
        let signature = target.signature(self.graph);
        let locations = argument_locations(&signature.params);
        let (code, context, mut registers) = match target {
            CallTarget::Direct(func) => {
                (Code::Named(self.function(Symbol::Func(func))), self.context, self.send(args, locations, self.context))
            }
            CallTarget::Resume(_) => {
                let signature = self.b.import_signature(wasm_signature(&[Kind::I64], &signature.results));
                let frame = self.context_address(TRANSFER_OFFSET);
                (Code::At(signature, self.get(args[0])), self.context, IrValues::from_slice(&[frame]))
            }
            CallTarget::Code(_) => {
                let (code, context) = (self.get(args[0]), self.get(args[1]));
                (Code::At(self.signature(signature), code), context, self.send(&args[2..], locations, context))
            }
            CallTarget::OwnRecord(_) => {
                let record = self.get(args[0]);
                self.b.ins().store(TRUSTED, record, self.context, header_offset!(callee));
                let registers = self.send(&args[1..], locations, self.context);
                let code = self.b.ins().load(POINTER, TRUSTED, record, offset_of!(FuncRecord, code) as i32);
                (Code::At(self.signature(signature), code), self.context, registers)
            }
            CallTarget::Record(_) => {
                let record = self.get(args[0]);
                let field = |this: &mut Self, offset: usize| this.b.ins().load(POINTER, TRUSTED, record, offset as i32);
                let context = field(self, offset_of!(FuncRecord, context));
                self.b.ins().store(TRUSTED, record, context, header_offset!(callee));
                self.b.ins().store(TRUSTED, self.context, context, header_offset!(caller));
                let registers = self.send(&args[1..], locations, context);
                // Loaded again, so that the two contexts never compete for the first argument's register. For an import,
                // which is often a short host function, waiting for that load would cost more.
                let is_import = matches!(self.graph.nodes[args[0]].op, Op::ContextField(_));
                let context = if is_import { context } else { field(self, offset_of!(FuncRecord, context)) };
                (Code::At(self.signature(signature), field(self, offset_of!(FuncRecord, code))), context, registers)
            }
        };
        registers.insert(0, context);
        (code, registers)
    }

    /// Past a mispredicted test of the cell, this gives an address at which nothing can be read.
    pub fn callee_context(&mut self, record: Value, cell: u64) -> ir::Value {
        let record = self.get(record);
        let found = self.b.ins().load(POINTER, TRUSTED, record, offset_of!(FuncRecord, cell) as i32);
        let context = self.b.ins().load(POINTER, TRUSTED, record, offset_of!(FuncRecord, context) as i32);
        let (expected, nowhere) = (self.b.ins().iconst(POINTER, cell as i64), self.b.ins().iconst(POINTER, i64::MIN));
        let is_expected = self.b.ins().icmp(ir::condcodes::IntCC::Equal, found, expected);
        self.b.ins().select_spectre_guard(is_expected, context, nowhere)
    }

    /// Leaves the results for the nodes that follow. With a handler, they follow in a new block.
    pub fn call(&mut self, target: CallTarget, args: &[Value], handler: Option<ir::Block>) {
        let (code, args) = self.prepare_call(target, args);
        let signature = target.signature(self.graph);
        let registers: IrValues = if let Some(handler) = handler {
            let returned = self.new_block(false);
            let signature = if let Code::At(signature, _) = code { signature } else { self.signature(signature) };
            let types: Vec<_> =
                self.b.func.dfg.signatures[signature].returns.iter().map(|result| result.value_type).collect();
            let passed: Vec<_> = (0..types.len() as u32).map(BlockArg::TryCallRet).collect();
            let dfg = &mut self.b.func.dfg;
            let (normal, thrown) = (dfg.block_call(returned, &passed), dfg.block_call(handler, &[]));
            let table = dfg.exception_tables.push(ir::ExceptionTableData::new(
                signature,
                normal,
                [ir::ExceptionTableItem::Default(thrown)],
            ));
            let results = types.into_iter().map(|ty| self.b.append_block_param(returned, ty)).collect();
            match code {
                Code::Named(function) => self.b.ins().try_call(function, &args, table),
                Code::At(_, address) => self.b.ins().try_call_indirect(address, &args, table),
            };
            self.b.switch_to_block(returned);
            results
        } else {
            let call = match code {
                Code::Named(function) => self.b.ins().call(function, &args),
                Code::At(signature, address) => self.b.ins().call_indirect(signature, address, &args),
            };
            self.b.inst_results(call).into()
        };
        let holder = registers.last().copied().unwrap_or(self.context);
        self.results = self.receive(&registers, result_locations(&signature.results), holder);
    }

    pub fn tail_call(&mut self, target: CallTarget, args: &[Value]) {
        match self.prepare_call(target, args) {
            (Code::Named(function), args) => self.b.ins().return_call(function, &args),
            (Code::At(signature, address), args) => self.b.ins().return_call_indirect(signature, address, &args),
        };
    }

    /// The stub preserves every register, so a call on a cold path costs the hot one nothing.
    pub fn builtin(&mut self, builtin: Builtin, args: &[ir::Value], result: Option<Kind>) -> Option<ir::Value> {
        let mut slot = 0;
        for &arg in args {
            let bytes = self.b.func.dfg.value_type(arg).bytes();
            let wide = if bytes == 4 {
                let bits = self.reinterpret(arg, types::I32);
                self.b.ins().uextend(types::I64, bits)
            } else {
                arg
            };
            self.b.ins().store(TRUSTED, wide, self.context, transfer_offset(slot));
            slot += bytes.div_ceil(8) as u16;
        }
        let builtins = &mut self.artifact.builtins;
        let index = builtins.iter().position(|&known| known == builtin).unwrap_or_else(|| {
            builtins.push(builtin);
            builtins.len() - 1
        });
        let start = self.function(Symbol::Start);
        let (start, index) = (self.b.ins().func_addr(POINTER, start), self.b.ins().iconst(POINTER, index as i64));
        self.b.ins().store(TRUSTED, start, self.context, header_offset!(callee));
        self.b.ins().store(TRUSTED, index, self.context, header_offset!(request));
        let stub = self.function(Symbol::Stub(Stub::Builtin));
        self.b.ins().call(stub, &[self.context]);
        result.map(|kind| self.b.ins().load(type_of(kind), TRUSTED, self.context, transfer_offset(0)))
    }
}
