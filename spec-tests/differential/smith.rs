//! Cases from wasm-smith: any valid module, with a few calls to each of its functions.

use crate::Size;
use crate::assertions::quoted;
use crate::constant::Number;
use anyhow::{Context, Result};
use arbitrary::Unstructured;
use fastrand::Rng;
use wager::{Engine, ExternType, HeapType, Module, ValType};
use wager_spec_tests::Mode;
use wasm_smith::{Config, MemoryOffsetChoices};

/// Function entries and loop iterations after which a call is ended with `unreachable`.
const STEPS: u32 = 300;
/// The export that gives the next calls their steps. No name from wasm-smith is likely to be this.
pub const REFILL: &str = "refill the steps";

pub fn generate(seed: u64, size: Size) -> Result<String> {
    let mut rng = Rng::with_seed(seed);
    let module = loop {
        let text = module(&mut rng, size)?;
        // With no other thread to notify it, a wait may never end.
        if !text.contains("atomic.wait") {
            break text;
        }
    };
    let calls = calls(&mut rng, &module)?;
    Ok(format!("{module}\n{calls}"))
}

/// Each module gets a random subset of the features: with all at once, few operators would meet their operands.
fn config(rng: &mut Rng) -> Config {
    let references = rng.u8(..4) > 0;
    let simd = rng.bool();
    Config {
        reference_types_enabled: references,
        gc_enabled: references && rng.bool(),
        exceptions_enabled: references && rng.bool(),
        simd_enabled: simd,
        relaxed_simd_enabled: simd && rng.u8(..4) == 0,
        threads_enabled: rng.u8(..4) == 0,
        memory64_enabled: rng.bool(),
        tail_call_enabled: rng.bool(),
        allow_floats: simd || rng.bool(),
        branch_hinting_enabled: rng.u8(..4) == 0,
        compact_imports_enabled: false,
        disallow_traps: rng.u8(..3) > 0,
        allow_start_export: rng.u8(..8) == 0,
        // The standard leaves the payload of a computed NaN open.
        canonicalize_nans: true,
        export_everything: true,
        max_imports: 0,
        min_types: 3,
        max_types: 12,
        min_funcs: 3,
        max_funcs: 8,
        max_instructions: 300,
        min_globals: 2,
        max_globals: 12,
        max_tags: 3,
        min_memories: 1,
        max_memories: rng.usize(1..=3),
        max_memory32_bytes: 3 << 16,
        max_memory64_bytes: 3 << 16,
        memory_max_size_required: true,
        memory_offset_choices: MemoryOffsetChoices(95, 4, 1),
        max_tables: if references { 3 } else { 1 },
        max_table_elements: 100,
        table_max_size_required: true,
        max_data_segments: 3,
        max_element_segments: 3,
        max_elements: 10,
        limit_arrays_in_const_exprs: true,
        const_expr_fuel: 8,
        ..Config::default()
    }
}

/// The module as folded text with names, which is the form that the reducer can shrink.
fn module(rng: &mut Rng, size: Size) -> Result<String> {
    let config = match size {
        Size::Small => Config { min_funcs: 1, max_funcs: 2, max_instructions: 100, ..config(rng) },
        Size::Full => config(rng),
    };
    let mut entropy = vec![0; 1 << 15];
    rng.fill(&mut entropy);
    let mut module = wasm_smith::Module::new(config, &mut Unstructured::new(&entropy))?;
    let steps = module.ensure_termination(STEPS)?;
    let mut text = String::new();
    let mut printer = wasmprinter::Config::new();
    printer.name_unnamed(true).fold_instructions(true);
    printer.print(&module.to_bytes(), &mut wasmprinter::PrintFmtWrite(&mut text))?;
    let fields = text.trim_end().strip_prefix("(module").and_then(|rest| rest.strip_suffix(')'));
    let fields = with_canonical_relaxed_nans(fields.context("the printed module has an unknown form")?);
    Ok(format!("(module $m{fields}  (func (export {REFILL:?}) (global.set $#global{steps} (i32.const {STEPS}))))"))
}

/// wasm-smith leaves the NaNs of relaxed operators as they come, so each is wrapped in a function that does not.
fn with_canonical_relaxed_nans(fields: &str) -> String {
    let mut fields = fields.to_owned();
    for (shape, nans) in [("f32x4", "nan nan nan nan"), ("f64x2", "nan nan")] {
        for (name, arity) in [("min", 2), ("max", 2), ("madd", 3), ("nmadd", 3)] {
            let operator = format!("{shape}.relaxed_{name}");
            if fields.contains(&operator) {
                let params = " v128".repeat(arity);
                let operands: String = (0..arity).map(|index| format!(" (local.get {index})")).collect();
                fields = fields.replace(&format!("({operator}"), &format!("(call ${operator}"));
                fields += &format!(
                    "(func ${operator} (param{params}) (result v128)
                       (v128.bitselect (local.tee 0 ({operator}{operands})) (v128.const {shape} {nans})
                         ({shape}.eq (local.get 0) (local.get 0))))"
                );
            }
        }
    }
    fields
}

/// Calls each function three times alike, so that it is compiled on that profile, then with other arguments.
fn calls(rng: &mut Rng, module: &str) -> Result<String> {
    let module = Module::new(&Engine::new(&Mode::Interpreter.config())?, module)?;
    let mut calls = String::new();
    for export in module.exports().filter(|export| export.name() != REFILL) {
        let ExternType::Func(ty) = export.ty() else { continue };
        let params: Vec<_> = ty.params().collect();
        // A script cannot make most non-null references. Such a function is only called by the others.
        let Some(mut args) = params.iter().map(|ty| argument(rng, ty)).collect::<Option<Vec<_>>>() else { continue };
        calls += &format!("(invoke {REFILL:?})\n");
        for round in 0..6 {
            if round >= 3 && !params.is_empty() {
                let changed = rng.usize(..params.len());
                args[changed] = argument(rng, &params[changed]).context("the type had a value before")?;
                calls += &format!("(invoke {REFILL:?})\n");
            }
            calls += &format!("(invoke {} {})\n", quoted(export.name()), args.join(" "));
        }
    }
    Ok(calls)
}

fn argument(rng: &mut Rng, ty: &ValType) -> Option<String> {
    let number = match ty {
        ValType::I32 => Number::I32,
        ValType::I64 => Number::I64,
        ValType::F32 => Number::F32,
        ValType::F64 => Number::F64,
        ValType::V128 => Number::V128,
        ValType::Ref(ty) if matches!(ty.heap_type(), HeapType::Extern) && (!ty.is_nullable() || rng.bool()) => {
            return Some(format!("(ref.extern {})", rng.u8(..4)));
        }
        ValType::Ref(ty) => {
            let hierarchy = match ty.heap_type().top() {
                HeapType::Func => "func",
                HeapType::Extern => "extern",
                HeapType::Exn => "exn",
                _ => "any",
            };
            return ty.is_nullable().then(|| format!("(ref.null {hierarchy})"));
        }
    };
    Some(number.constant(rng))
}
