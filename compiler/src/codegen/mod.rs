//! From the graph to Cranelift IR, and from that to machine code with its side tables.
//!
//! Once [`spill`] has placed the stores and reloads, Cranelift selects instructions and picks the registers. Its
//! mid-end is off: it would sink the arithmetic that a frame state needs into every exit, and the graph's passes have
//! done its work with knowledge of frequencies.

mod calls;
mod comparisons;
mod control;
mod lower;
mod memory;
mod objects;
mod pack;
mod scalar;
mod side_tables;
mod spill;
mod vector;
mod widths;

use crate::abi::UNPROBED_FRAME_BYTES;
use crate::artifact::Artifact;
use crate::graph::{Cfg, Graph, verify};
use crate::request::{CompileError, Request, Stage};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::FunctionBuilderContext;
use std::cell::Cell;
use std::sync::OnceLock;

fn internal(error: impl std::fmt::Debug) -> CompileError {
    CompileError::Internal(format!("{error:?}"))
}

fn new_isa(verify: bool) -> Option<OwnedTargetIsa> {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", "none"),
        ("enable_verifier", if verify { "true" } else { "false" }),
        ("preserve_frame_pointers", "true"),
        ("unwind_info", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("probestack_size_log2", &UNPROBED_FRAME_BYTES.ilog2().to_string()),
    ] {
        flags.set(name, value).ok()?;
    }
    cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()
}

fn isa(verify: bool) -> Option<&'static OwnedTargetIsa> {
    static ISAS: [OnceLock<Option<OwnedTargetIsa>>; 2] = [const { OnceLock::new() }; 2];
    ISAS[usize::from(verify)].get_or_init(|| new_isa(verify)).as_ref()
}

/// The processor features that generated code relies on, as text.
pub fn target_description() -> String {
    isa(false).map_or_else(String::new, |isa| isa.isa_flags().iter().map(|flag| format!("{flag};")).collect())
}

type Buffers = Box<(cranelift_codegen::Context, FunctionBuilderContext)>;

/// Buffers that have grown for more code than this are freed: they take some hundred times its size.
const MAX_CODE_OF_KEPT_BUFFERS: usize = 16 << 10;

thread_local! {
    /// Taken for each compile and put back after it, so one that fails leaves nothing half used.
    static BUFFERS: Cell<Option<Buffers>> = const { Cell::new(None) };
}

pub fn emit(request: &Request<'_>, mut graph: Graph<'_>, cfg: &Cfg) -> Result<Artifact, CompileError> {
    let isa = isa(request.verify).ok_or(CompileError::Unavailable)?;
    let spills = spill::insert(&mut graph, cfg)?;
    if request.verify {
        verify(&graph, "spilling", Some(spills.context))?;
    }
    let mut buffers = BUFFERS
        .try_with(Cell::take)
        .ok()
        .flatten()
        .unwrap_or_else(|| Box::new((cranelift_codegen::Context::new(), FunctionBuilderContext::new())));
    let (context, frontend) = &mut *buffers;
    let (mut artifact, symbols) =
        lower::lower(request, &graph, cfg, &spills, &mut context.func, frontend, isa.frontend_config());
    artifact.positions = std::mem::take(&mut graph.positions);
    drop((graph, spills));
    request.show(Stage::Clif, &context.func.display());
    context.set_disasm(request.dump_stages.contains(&Stage::Assembly));
    let compiled = context.compile(&**isa, &mut Default::default()).map_err(|error| internal(error.inner))?;
    compiled.vcode.as_ref().inspect(|text| request.show(Stage::Assembly, text));
    side_tables::read(compiled, &symbols, &mut artifact)?;
    if pack::pack(&mut artifact, &side_tables::switches(compiled)).is_none() && request.verify {
        return Err(internal("the machine code could not be packed"));
    }
    if artifact.code.len() <= MAX_CODE_OF_KEPT_BUFFERS {
        context.clear();
        _ = BUFFERS.try_with(|idle| idle.set(Some(buffers)));
    }
    Ok(artifact)
}
