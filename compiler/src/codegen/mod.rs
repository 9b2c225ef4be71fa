//! From the graph to Cranelift IR, and from that to machine code with its side tables.
//!
//! Once [`spill`] has placed the stores and reloads, Cranelift selects instructions and picks the registers. Its
//! mid-end is off: it would sink the arithmetic that a frame state needs into every exit, and the graph's passes have
//! done its work with knowledge of frequencies.

mod aarch64;
mod bulk;
mod calls;
mod comparisons;
mod control;
mod lower;
mod memory;
mod moves;
mod objects;
mod scalar;
mod side_tables;
mod spill;
mod vector;
mod widths;
mod x86_64;

use crate::artifact::{Artifact, Symbol};
use crate::graph::{Cfg, Graph, verify};
use crate::quick;
use crate::request::{CompileError, Request, Stage};
use crate::target::{Architecture, Target};
use cranelift_codegen::{CompiledCode, FinalizedMachReloc};
use cranelift_frontend::FunctionBuilderContext;
use side_tables::Names;
use spill::RegisterCounts;
use std::cell::Cell;

/// All that differs between architectures, beside Cranelift's own back end.
struct Processor {
    registers: RegisterCounts,
    /// Whether a float constant is best loaded from memory, as the mask for an absolute value then is too.
    loads_float_constants: bool,
    /// Whether it has an instruction that truncates a float to an unsigned integer.
    truncates_to_unsigned: bool,
    /// Whether a store that runs into a guard page may write its first bytes, which Wasm forbids.
    tears_stores: bool,
    /// Resolves one of Cranelift's relocations, or lists it in the artifact.
    relocate: fn(&FinalizedMachReloc, Symbol, &mut Artifact) -> Result<(), CompileError>,
    /// Improves the finished code. If it cannot, it says so and leaves the code as it was.
    pack: Option<fn(&CompiledCode, &Names, &mut Artifact) -> bool>,
    /// Without this, the interpreter runs all that has not been compiled.
    quick: Option<fn(quick::Layout) -> Box<dyn quick::Backend>>,
}

impl Processor {
    fn of(architecture: Architecture) -> &'static Self {
        match architecture {
            Architecture::X86_64 => &x86_64::PROCESSOR,
            Architecture::Aarch64 => &aarch64::PROCESSOR,
        }
    }
}

/// Nothing if the target has no quick code. Valgrind would drop the loads that are only there to fault.
pub fn quick_backend(target: &Target, layout: quick::Layout) -> Option<Box<dyn quick::Backend>> {
    Some(Processor::of(target.architecture.filter(|_| !target.for_valgrind)?).quick?(layout))
}

fn internal(error: impl std::fmt::Debug) -> CompileError {
    CompileError::Internal(format!("{error:?}"))
}

type Buffers = Box<(cranelift_codegen::Context, FunctionBuilderContext)>;

/// Buffers that have grown for more code than this are freed: they take some hundred times its size.
const MAX_CODE_OF_KEPT_BUFFERS: usize = 16 << 10;

thread_local! {
    /// Taken for each compile and put back after it, so one that fails leaves nothing half used.
    static BUFFERS: Cell<Option<Buffers>> = const { Cell::new(None) };
}

/// The base of an imported or shared first memory takes a register that the spiller does not see.
fn registers_for_variables(request: &Request<'_>, all: RegisterCounts) -> RegisterCounts {
    let module = request.module;
    let holds_base = module.memories.keys().next().is_some_and(|memory| !module.memory_is_at_context(memory));
    RegisterCounts { integer: all.integer - usize::from(holds_base), ..all }
}

pub fn emit(request: &Request<'_>, mut graph: Graph<'_>, cfg: &Cfg) -> Result<Artifact, CompileError> {
    let isa = request.target.isa(request.verify).ok_or(CompileError::Unavailable)?;
    let processor = Processor::of(request.target.architecture.ok_or(CompileError::Unavailable)?);
    let spills = spill::insert(&mut graph, cfg, registers_for_variables(request, processor.registers))?;
    if request.verify {
        verify(&graph, "spilling", Some(spills.context))?;
    }
    let mut buffers = BUFFERS
        .try_with(Cell::take)
        .ok()
        .flatten()
        .unwrap_or_else(|| Box::new((cranelift_codegen::Context::new(), FunctionBuilderContext::new())));
    let (context, frontend) = &mut *buffers;
    let (mut artifact, names) =
        lower::lower((request, processor), &graph, cfg, &spills, &mut context.func, frontend, isa.frontend_config());
    artifact.positions = std::mem::take(&mut graph.positions);
    drop((graph, spills));
    request.show(Stage::Clif, &context.func.display());
    context.set_disasm(request.dump_stages.contains(&Stage::Assembly));
    let compiled = context.compile(isa, &mut Default::default()).map_err(|error| internal(error.inner))?;
    if let Some(text) = &compiled.vcode {
        request.show(Stage::Assembly, text);
    }
    side_tables::read(processor, compiled, &names, &mut artifact)?;
    if processor.pack.is_some_and(|pack| !pack(compiled, &names, &mut artifact)) && request.verify {
        return Err(internal("the machine code could not be packed"));
    }
    if artifact.code.len() <= MAX_CODE_OF_KEPT_BUFFERS {
        context.clear();
        _ = BUFFERS.try_with(|idle| idle.set(Some(buffers)));
    }
    Ok(artifact)
}
