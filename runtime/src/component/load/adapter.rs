//! Adapters: the core functions through which one component calls another.
//!
//! They make up a core module, so they are profiled, compiled and inlined like any other code. Scalars are checked and
//! narrowed in place. Values that have pointers or handles are left to two host functions, one on each side of the call.

use super::plan::Lift;
use super::planner::Planner;
use super::{CoreDef, HostDef, Options};
use crate::component::abi::{Flat, FuncTy, Kind, MAX_FLAT_PARAMS, Ty};
use crate::{Result, Trap};
use wager_compiler::module::ACCESSED_WORDS;
use wasm_encoder::{BlockType, Catch, CodeSection, EntityType, ExportKind, ExportSection, Function, FunctionSection};
use wasm_encoder::{GlobalType, ImportSection, InstructionSink, NameSection, TypeSection, ValType};

/// What an adapter can raise, by the number that it passes to the host.
pub const ADAPTER_TRAPS: [Trap; 5] = [
    Trap::CannotEnterComponent,
    Trap::CannotLeaveComponent,
    Trap::InvalidChar,
    Trap::InvalidDiscriminant,
    Trap::UncaughtException,
];

/// The indices of the first imports.
const TRAP: u32 = 0;
const CONFINEMENT: u32 = 0;

#[derive(Default)]
pub struct Adapters {
    types: TypeSection,
    imports: ImportSection,
    args: Vec<CoreDef>,
    imported_funcs: u32,
    imported_globals: u32,
    funcs: FunctionSection,
    code: CodeSection,
}

impl Adapters {
    pub fn new(planner: &mut Planner) -> Result<Self> {
        let mut this = Self::default();
        this.import_global(CoreDef::Confinement);
        this.import_host(planner, &[Flat::I32], &[], HostDef::Trap)?;
        Ok(this)
    }

    fn add_type(&mut self, params: &[Flat], results: &[Flat]) -> u32 {
        let value = |flat: &Flat| match flat {
            Flat::I32 => ValType::I32,
            Flat::I64 => ValType::I64,
            Flat::F32 => ValType::F32,
            Flat::F64 => ValType::F64,
        };
        self.types.ty().function(params.iter().map(value), results.iter().map(value));
        self.types.len() - 1
    }

    fn import(&mut self, params: &[Flat], results: &[Flat], func: CoreDef) -> u32 {
        let ty = self.add_type(params, results);
        self.imports.import("", "", EntityType::Function(ty));
        self.args.push(func);
        self.imported_funcs += 1;
        self.imported_funcs - 1
    }

    fn import_global(&mut self, global: CoreDef) -> u32 {
        self.imports.import("", "", GlobalType { val_type: ValType::I32, mutable: true, shared: false });
        self.args.push(global);
        self.imported_globals += 1;
        self.imported_globals - 1
    }

    fn import_host(&mut self, planner: &mut Planner, params: &[Flat], results: &[Flat], func: HostDef) -> Result<u32> {
        Ok(self.import(params, results, planner.add_host_func(params, results, func)?))
    }

    /// Gives the name of the new adapter's export.
    pub fn add(&mut self, planner: &mut Planner, caller: Options, callee: &Lift, is_reentrant: bool) -> Result<String> {
        let (params, results) = callee.ty.lowered_as(caller.is_async);
        let ty = self.add_type(&params, results);
        self.funcs.function(ty);
        let mut function = Function::new([(1, ValType::I32)]);
        let code = &mut function.instructions();
        if planner.may_throw {
            code.block(BlockType::Empty).try_table(BlockType::Empty, [Catch::All { label: 0 }]);
        }
        // The callee is a new task. Any thread of that member's that has a context is not running, and has saved it.
        if planner.members[callee.options.member as usize].has_context && !is_reentrant {
            for slot in 0..ACCESSED_WORDS {
                code.i32_const(0).global_set(self.import_global(CoreDef::Context(callee.options.member, slot)));
            }
        }
        if is_reentrant {
            raise(code, Trap::CannotEnterComponent);
        } else if has_only_scalars(&callee.ty) && callee.options.post_return.is_none() {
            self.call_directly(code, callee, params.len() as u32);
        } else {
            self.call_through_host(code, planner, caller, callee)?;
        }
        if planner.may_throw {
            code.return_().end().end();
            raise(code, Trap::UncaughtException);
        }
        code.end();
        self.code.function(&function);
        Ok((self.funcs.len() - 1).to_string())
    }

    fn call_directly(&mut self, code: &mut InstructionSink<'_>, callee: &Lift, temporary: u32) {
        code.global_get(CONFINEMENT);
        raise_if(code, Trap::CannotLeaveComponent);
        for (param, ty) in (0..).zip(scalars(&callee.ty.params)) {
            narrow(code.local_get(param), ty, temporary);
        }
        let (params, results) = callee.ty.lifted();
        code.call(self.import(params, results, callee.core.clone()));
        scalars(&callee.ty.results).into_iter().for_each(|ty| narrow(code, ty, temporary));
    }

    fn call_through_host(
        &mut self,
        code: &mut InstructionSink<'_>,
        planner: &mut Planner,
        caller: Options,
        callee: &Lift,
    ) -> Result<()> {
        let Lift { ty, core, options } = callee.clone();
        let (params, results) = callee.ty.lifted();
        let (lowered_params, lowered_results) = callee.ty.lowered();
        (0..params.len()).for_each(|param| _ = code.local_get(param as u32));
        let arguments = HostDef::Arguments { ty: ty.clone(), caller: caller.clone(), callee: options.clone() };
        code.call(self.import_host(planner, params, params, arguments)?);
        code.call(self.import(params, results, core));

        let result_pointer = &lowered_params[params.len()..];
        if !result_pointer.is_empty() {
            code.local_get(params.len() as u32);
        }
        let conclusion = HostDef::Results { ty, caller, callee: options };
        code.call(self.import_host(planner, &[results, result_pointer].concat(), lowered_results, conclusion)?);
        Ok(())
    }

    /// The module, and the arguments to instantiate it with.
    pub fn finish(self) -> (Vec<u8>, Box<[CoreDef]>) {
        let mut exports = ExportSection::new();
        for adapter in 0..self.funcs.len() {
            exports.export(&adapter.to_string(), ExportKind::Func, self.imported_funcs + adapter);
        }
        let mut names = NameSection::new();
        names.module("adapter");
        let mut module = wasm_encoder::Module::new();
        module.section(&self.types).section(&self.imports).section(&self.funcs);
        module.section(&exports).section(&self.code).section(&names);
        (module.finish(), self.args.into())
    }
}

fn has_only_scalars(ty: &FuncTy) -> bool {
    let is_scalar = |ty: &Ty| ty.flat.len() == 1 && !ty.is_handle() && !matches!(ty.kind, Kind::FixedLengthList(_));
    ty.params.flat.len() <= MAX_FLAT_PARAMS
        && ty.has_flat_results()
        && [&ty.params, &ty.results].into_iter().flat_map(scalars).all(is_scalar)
}

/// The type's parts that are neither records nor tuples.
fn scalars(ty: &Ty) -> Vec<&Ty> {
    match ty.kind {
        Kind::Record | Kind::Tuple => ty.members.iter().flat_map(|field| scalars(&field.ty)).collect(),
        _ => vec![ty],
    }
}

/// Lifts and lowers the core value on the stack.
fn narrow(code: &mut InstructionSink<'_>, ty: &Ty, temporary: u32) {
    match ty.kind {
        Kind::Bool => code.i32_const(0).i32_ne(),
        Kind::S8 => code.i32_extend8_s(),
        Kind::U8 => code.i32_const(0xff).i32_and(),
        Kind::S16 => code.i32_extend16_s(),
        Kind::U16 => code.i32_const(0xffff).i32_and(),
        Kind::Flags => code.i32_const(ty.flag_mask().cast_signed()).i32_and(),
        Kind::Char => {
            // This moves the surrogates to the bottom, and the subtraction wraps them to the top.
            code.local_tee(temporary).i32_const(0xd800).i32_xor().i32_const(0x800).i32_sub();
            raise_if(code.i32_const(0x11_0000 - 0x800).i32_ge_u(), Trap::InvalidChar);
            code.local_get(temporary)
        }
        Kind::Variant | Kind::Enum | Kind::Result => {
            raise_if(
                code.local_tee(temporary).i32_const(ty.members.len() as i32).i32_ge_u(),
                Trap::InvalidDiscriminant,
            );
            code.local_get(temporary)
        }
        _ => code,
    };
}

fn raise(code: &mut InstructionSink<'_>, trap: Trap) {
    let number = ADAPTER_TRAPS.iter().take_while(|&&other| other != trap).count();
    code.i32_const(number as i32).call(TRAP).unreachable();
}

fn raise_if(code: &mut InstructionSink<'_>, trap: Trap) {
    raise(code.if_(BlockType::Empty), trap);
    code.end();
}
