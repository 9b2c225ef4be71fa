//! Instantiation: allocating a context, binding imports, and running a module's initializers.

use super::context::ContextAllocation;
use super::instance::ContextRoom;
use super::store::Stable;
use super::*;
use crate::exec;
use anyhow::{Result, ensure};
use std::sync::Arc;
use wager_compiler::abi::{Binding, FuncRecord};
use wager_compiler::module::*;

impl Store {
    /// Makes an instance and initializes it, short of calling its start function.
    ///
    /// One that fails halfway stays in the store, since its functions may already be in an imported table.
    ///
    /// # Safety
    /// The module must be of this store's engine, and `imports` must be of this store and match the module's.
    pub(crate) unsafe fn instantiate(
        &mut self,
        module: &crate::Module,
        imports: &[Extern],
    ) -> Result<Handle<Instance>, Unwind> {
        self.count_instance(module.vm().info())?;
        if module.vm().info().needs_heap {
            self.ensure_heap()?;
        }
        let mut instance = self.allocate_instance(module)?;
        self.bind_imports(&mut instance, imports);
        self.define_entities(&mut instance)?;

        let owner = Stable::new(Box::new(instance));
        let pointer = owner.pointer();
        self.instances.push(owner);
        // SAFETY: the store now keeps the instance, which is only ever shared, and its context has room for a header.
        let (instance, handle) = unsafe {
            (*pointer).context.header().write(self.context_header(pointer as usize));
            (&*pointer, Handle::new(self.id, pointer))
        };
        self.initialize_globals_and_tables(instance)?;
        self.initialize_elements(instance)?;
        self.initialize_data(instance)?;
        Ok(handle)
    }

    fn count_instance(&mut self, info: &ModuleInfo) -> Result<()> {
        let instances = self.instances.len() + 1;
        let memories = self.defined.0 + info.memories.len() - info.imported.memories as usize;
        let tables = self.defined.1 + info.tables.len() - info.imported.tables as usize;
        if let Some(limiter) = self.limiter() {
            for (what, count, limit) in [
                ("instances", instances, limiter.instances()),
                ("memories", memories, limiter.memories()),
                ("tables", tables, limiter.tables()),
            ] {
                ensure!(
                    count <= limit,
                    "resource limit exceeded: the store may have {limit} {what}, and needs {count}"
                );
            }
        }
        self.defined = (memories, tables);
        Ok(())
    }

    /// An instance whose context has what is the same for every use of its address: function records and type ids.
    fn allocate_instance(&mut self, handle: &crate::Module) -> Result<Instance> {
        let module = handle.vm();
        let ModuleSource { info, layout, .. } = module.source();
        let first = MemoryIndex::from_u32(0);
        let mut is_fresh = true;
        let room = if info.memories.is_valid(first) && info.memory_is_at_context(first) {
            Memory::admit(info.memories[first].into(), self.limiter())?;
            let idle = module.take_idle_memory().inspect(|_| is_fresh = false);
            ContextRoom::BeforeMemory(Some(idle.map_or_else(|| new_memory(module, first, layout.bytes()), Ok)?))
        } else {
            ContextRoom::Alone(ContextAllocation::new(layout.bytes())?)
        };
        let context = match &room {
            ContextRoom::Alone(allocation) => allocation.context(),
            ContextRoom::BeforeMemory(memory) => {
                let base = memory.as_ref().map_or(0, |memory| memory.record.base);
                // SAFETY: the memory was just set, and has room for this module's context before its base.
                unsafe { Context::from_address(base) }
            }
        };
        let instance = Instance {
            context,
            module: handle.clone(),
            store: self.id,
            layout: layout.clone(),
            room,
            memories: Vec::new(),
            imported_global_types: Vec::new(),
            segments: Default::default(),
        };
        if is_fresh {
            instance.write_records();
        }
        Ok(instance)
    }

    fn bind_imports(&self, instance: &mut Instance, imports: &[Extern]) {
        let module = instance.module.clone();
        let layout = &module.vm().source().layout;
        for (import, &item) in module.vm().info().imports.iter().zip(imports) {
            match (import.entity, item) {
                (Entity::Func(index), Extern::Func(func)) => {
                    instance.write(layout.imported_func(index), func.pointer())
                }
                (Entity::Table(index), Extern::Table(table)) => instance.bind_table(index, self.get(table)),
                (Entity::Memory(index), Extern::Memory(memory)) => instance.bind_memory(index, self.get(memory)),
                (Entity::Global(index), Extern::Global(global)) => {
                    instance.write(layout.global(index), global.value.pointer());
                    instance.imported_global_types.push(global.ty);
                }
                (Entity::Tag(index), Extern::Tag(_, tag)) => instance.write(layout.tag(index), tag),
                _ => unreachable!("imports are matched before instantiation"),
            }
        }
    }

    /// Makes the module's own memories, tables and tags, with nothing in them yet.
    fn define_entities(&mut self, instance: &mut Instance) -> Result<()> {
        let handle = instance.module.clone();
        let module = handle.vm();
        let ModuleSource { info, layout, type_ids, .. } = module.source();
        for (index, &ty) in info.memories.iter().skip(info.imported.memories as usize) {
            if let (0, ContextRoom::BeforeMemory(Some(memory))) = (index.as_u32(), &instance.room) {
                instance.bind_memory(index, memory);
            } else {
                Memory::admit(ty.into(), self.limiter())?;
                let memory = new_memory(module, index, 0)?;
                instance.bind_memory(index, &memory);
                instance.memories.push(memory);
            }
        }
        for index in info.tables.keys().skip(info.imported.tables as usize) {
            let table = self.add_table(module.table_type(index), 0)?;
            instance.bind_table(index, self.get(table));
        }
        for (index, &ty) in info.tags.iter().skip(info.imported.tags as usize) {
            instance.write(layout.tag(index), self.add_tag(type_ids[ty]));
        }
        // These are roots before they are initialized, and a recycled context has another store's references in them.
        for &global in &module.gc_globals {
            instance.write(layout.global(global), 0u128);
        }
        Ok(())
    }

    fn initialize_globals_and_tables(&mut self, instance: &Instance) -> Result<(), Unwind> {
        let info = instance.module().info();
        for (global, expr) in info.globals.keys().skip(info.imported.globals as usize).zip(&info.global_initializers) {
            instance.write(instance.layout.global(global), self.evaluate(instance, expr)?);
        }
        for (table, expr) in info.tables.keys().skip(info.imported.tables as usize).zip(&info.table_initializers) {
            if let Some(expr) = expr {
                let value = self.evaluate(instance, expr)? as u64;
                self.table_mut(instance.table(table)).elements().fill(value);
            }
        }
        Ok(())
    }

    fn initialize_elements(&mut self, instance: &Instance) -> Result<(), Unwind> {
        let elements = &instance.module().info().elements;
        for (elem, segment) in elements.iter().filter(|(_, segment)| !matches!(segment.mode, ElementMode::Declared)) {
            let ElementItems::Expressions(exprs) = &segment.items else { continue };
            for expr in exprs {
                let value = self.evaluate(instance, expr)? as u64;
                instance.segments.borrow_mut().values.entry(elem).or_default().push(value);
            }
        }
        for (elem, segment) in elements {
            let ElementMode::Active { table, offset } = &segment.mode else { continue };
            let count = match &segment.items {
                ElementItems::Functions(funcs) => funcs.len(),
                ElementItems::Expressions(exprs) => exprs.len(),
            };
            let offset = self.evaluate(instance, offset)? as u64;
            instance.copy_elements(elem, 0, self.table_mut(instance.table(*table)).range(offset, count as u64)?);
            instance.segments.borrow_mut().values.remove(&elem);
        }
        Ok(())
    }

    fn initialize_data(&mut self, instance: &Instance) -> Result<(), Unwind> {
        let source = instance.module().source();
        for &data in &instance.module().copied_data {
            if let Some((memory, offset)) = &source.info.data[data].destination {
                let offset = self.evaluate(instance, offset)? as u64;
                self.get(instance.memory(*memory)).write(offset, source.data(data))?;
            }
        }
        Ok(())
    }
}

fn new_memory(module: &Module, index: MemoryIndex, context_bytes: usize) -> Result<Arc<Memory>> {
    let memory = Memory::new(&module.engine, module.info().memories[index].into(), context_bytes)?;
    memory.prepare_context();
    if let (0, Some(image)) = (index.as_u32(), &module.image) {
        // SAFETY: the memory was just made.
        unsafe { memory.map_image(image)? };
    }
    Ok(memory)
}

impl Instance {
    /// Writes the field at an offset that the layout gave for an index of this module.
    fn write<T>(&self, offset: i32, value: T) {
        // SAFETY: each caller passes the offset of a `T`, and no code of the instance runs yet.
        unsafe { self.context.at::<T>(offset).write(value) }
    }

    fn write_records(&self) {
        let module = self.module();
        let ModuleSource { info, layout, type_ids, .. } = module.source();
        for (ty, &id) in type_ids {
            self.write(layout.type_id(ty), id);
        }
        let (code, context) = (exec::entry_stub(), self.context.address());
        for (&func, position) in info.escaping_funcs.iter().zip(0..) {
            let (cell, type_id) = (module.code.cell_address(func), type_ids[info.funcs[func].ty]);
            self.write(layout.func_record(position), FuncRecord { code, context, cell, type_id, index: func.as_u32() });
        }
    }

    fn bind_memory(&self, index: MemoryIndex, memory: &Memory) {
        let binding = Binding { record: std::ptr::from_ref(memory) as usize, base: memory.record.base };
        self.write(self.layout.memory(index), binding);
    }

    fn bind_table(&self, index: TableIndex, table: &Table) {
        let binding = Binding { record: std::ptr::from_ref(table) as usize, base: table.record.base };
        self.write(self.layout.table(index), binding);
    }
}
