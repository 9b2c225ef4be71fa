//! Core dumps, in the format of the WebAssembly tool conventions.

mod segments;

use super::backtrace::instance_of;
use super::store::vm_of;
use crate::vm::{self, Handle};
use crate::{AsContextMut, FrameInfo, Global, Instance, Memory, Module, WasmBacktrace, exec};
use rustc_hash::FxHashMap;
use std::fmt;
use wasm_encoder::{self as encode, Section};

/// The state of a store when its guest failed. With [`Config::coredump_on_trap`](crate::Config::coredump_on_trap),
/// errors that passed through Wasm code downcast to this.
///
/// A frame is attributed to the store's first instance of its module.
/// The dump refers to memories and globals by handle, so [serialize](Self::serialize) it before the store runs again.
pub struct WasmCoreDump {
    backtrace: WasmBacktrace,
    /// For each frame, its position in `instances`.
    frame_instances: Vec<u32>,
    modules: Vec<Module>,
    instances: Vec<Instance>,
    /// For each instance, the positions of its module, its memories and its globals.
    members: Vec<(u32, Vec<u32>, Vec<u32>)>,
    memories: Vec<Handle<vm::Memory>>,
    unshared_memories: Vec<Memory>,
    globals: Vec<Global>,
}

/// Gives each distinct item a position in a list.
struct Numbering<T>(Vec<T>, FxHashMap<usize, u32>);

impl<T> Numbering<T> {
    fn new() -> Self {
        Self(Vec::new(), FxHashMap::default())
    }

    fn position(&mut self, identity: usize, item: T) -> u32 {
        *self.1.entry(identity).or_insert_with(|| {
            self.0.push(item);
            self.0.len() as u32 - 1
        })
    }
}

impl WasmCoreDump {
    pub(super) fn new(store: &vm::Store, frames: &[exec::Frame]) -> Self {
        let mut modules = Numbering::new();
        let mut instances = Numbering::new();
        let mut memories = Numbering::new();
        let mut globals = Numbering::new();
        let members = store.entities.instances().map(|instance| {
            instances.position(instance.handle().pointer().addr(), Instance(instance.handle()));
            let info = instance.module().info();
            let own_memories = info.memories.keys().map(|index| instance.memory(index));
            let own_globals = info.globals.keys().map(|index| instance.global(index));
            (
                modules.position(instance.module().id as usize, instance.module.clone()),
                own_memories.map(|memory| memories.position(memory.pointer().addr(), memory)).collect(),
                own_globals.map(|global| globals.position(global.value().pointer().addr(), Global(global))).collect(),
            )
        });
        let members = members.collect();
        let own_frames = frames.iter().filter_map(|frame| instance_of(store, frame));
        Self {
            backtrace: WasmBacktrace::new(store, frames),
            frame_instances: own_frames.map(|instance| instances.1[&instance.handle().pointer().addr()]).collect(),
            modules: modules.0,
            instances: instances.0,
            members,
            unshared_memories: memories
                .0
                .iter()
                .filter(|&&it| !store.get(it).ty().shared)
                .map(|&it| Memory(it))
                .collect(),
            memories: memories.0,
            globals: globals.0,
        }
    }

    /// The Wasm frames, innermost first.
    pub fn frames(&self) -> &[FrameInfo] {
        self.backtrace.frames()
    }

    /// The modules of the store's instances.
    pub fn modules(&self) -> &[Module] {
        &self.modules
    }

    /// The store's instances.
    pub fn instances(&self) -> &[Instance] {
        &self.instances
    }

    /// The globals of the store's instances.
    pub fn globals(&self) -> &[Global] {
        &self.globals
    }

    /// The memories of the store's instances, but for shared ones.
    pub fn memories(&self) -> &[Memory] {
        &self.unshared_memories
    }

    /// Writes the dump, as a Wasm module, for a program called `name`. Frames have no locals, references are null, and
    /// shared memories, which other threads may be changing, are empty. A module cannot hold more than 4 GiB, so
    /// contents beyond that are left out.
    ///
    /// # Panics
    /// If this is not the store that failed.
    pub fn serialize(&self, store: impl AsContextMut, name: &str) -> Vec<u8> {
        let store = vm_of(&store);
        let mut dump = encode::Module::new();
        dump.section(&encode::CoreDumpSection::new(name));

        let mut memories = encode::MemorySection::new();
        let mut contents = Vec::new();
        for &memory in &self.memories {
            let ty @ vm::MemoryType { limits, shared, page_size_log2 } = store.get(memory).ty();
            memories.memory(encode::MemoryType {
                minimum: store.get(memory).pages(),
                maximum: limits.maximum,
                memory64: limits.is_64,
                shared,
                page_size_log2: (!ty.has_usual_pages()).then_some(page_size_log2.into()),
            });
            let bytes = if shared { &[] } else { store.entities.memory_data(memory) };
            contents.push(segments::Contents { bytes, is_64: limits.is_64 });
        }
        let mut globals = encode::GlobalSection::new();
        for Global(global) in &self.globals {
            let (val_type, value) = encode_value(global.ty().content, *store.get(global.value()));
            globals.global(encode::GlobalType { val_type, mutable: global.ty().mutable, shared: false }, &value);
        }
        dump.section(&memories).section(&globals);
        let mut dump = dump.finish();
        segments::append_data_section(&mut dump, &contents);

        let mut modules = encode::CoreDumpModulesSection::new();
        for (position, module) in self.modules.iter().enumerate() {
            modules.module(module.name().map_or_else(|| format!("<module {position}>"), str::to_owned));
        }
        let mut instances = encode::CoreDumpInstancesSection::new();
        for (module, memories, globals) in &self.members {
            instances.instance(*module, memories.iter().copied(), globals.iter().copied());
        }
        let mut stack = encode::CoreDumpStackSection::new("main");
        for (frame, &instance) in self.frames().iter().zip(&self.frame_instances) {
            stack.frame(instance, frame.func_index(), frame.func_offset().unwrap_or(0) as u32, [], []);
        }
        modules.append_to(&mut dump);
        instances.append_to(&mut dump);
        stack.append_to(&mut dump);
        dump
    }
}

fn encode_value(ty: vm::ValType, bits: u128) -> (encode::ValType, encode::ConstExpr) {
    use encode::{ConstExpr, HeapType, ValType};
    match ty {
        vm::ValType::I32 => (ValType::I32, ConstExpr::i32_const(bits as i32)),
        vm::ValType::I64 => (ValType::I64, ConstExpr::i64_const(bits as i64)),
        vm::ValType::F32 => (ValType::F32, ConstExpr::f32_const(encode::Ieee32::new(bits as u32))),
        vm::ValType::F64 => (ValType::F64, ConstExpr::f64_const(encode::Ieee64::new(bits as u64))),
        vm::ValType::V128 => (ValType::V128, ConstExpr::v128_const(bits as i128)),
        vm::ValType::Ref(ty) => {
            let heap_type = match ty.heap.top() {
                vm::HeapType::Func => HeapType::FUNC,
                vm::HeapType::Extern => HeapType::EXTERN,
                vm::HeapType::Exn => encode::RefType::EXNREF.heap_type,
                _ => HeapType::ANY,
            };
            (ValType::Ref(encode::RefType { nullable: true, heap_type }), ConstExpr::ref_null(heap_type))
        }
    }
}

impl fmt::Display for WasmCoreDump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a core dump was taken")
    }
}

impl fmt::Debug for WasmCoreDump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WasmCoreDump").field("instances", &self.instances).finish_non_exhaustive()
    }
}
