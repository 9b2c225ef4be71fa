//! Instantiation: allocating a context, binding imports, and running a module's initializers.
//!
//! Until its active segments are applied, nothing outside an instance can refer to it, and its globals and tables may
//! not hold values of their types yet. So a failure up to there takes it out of the store again. After that it stays,
//! since its functions may be in an imported table, and all that can be seen of it is initialized.

use super::context::ContextAllocation;
use super::instance::ContextRoom;
use super::store::Stable;
use super::*;
use anyhow::{Context as _, Result, ensure};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use wager_compiler::abi::{Binding, FuncRecord};
use wager_compiler::module::*;

/// How much a store had of all that an instantiation adds to it.
struct Checkpoint {
    instances: usize,
    shared_memories: usize,
    tables: usize,
    tags: usize,
    roots: usize,
    defined: (usize, usize),
    unshared_bytes: usize,
}

impl Store {
    /// Makes an instance and initializes it, short of calling its start function.
    ///
    /// # Safety
    /// The module must be of this store's engine, and `imports` must be of this store and match the module's.
    pub(crate) unsafe fn instantiate(
        &mut self,
        module: &Module,
        imports: &[Extern],
    ) -> Result<Handle<Instance>, Unwind> {
        // A store starts out interrupted. That stops only code, so that a deadline can be set after instantiation.
        let signal = self.deadlines.armed_signal();
        let interruption = signal.as_ref().map_or(Interruption::NEVER, |signal| Interruption::by(signal.flag()));
        let checkpoint = self.checkpoint();
        // A limiter or the destructor of a host value can panic.
        let made = catch_unwind(AssertUnwindSafe(|| self.make_instance(module, imports, interruption)));
        let handle =
            made.unwrap_or_else(|panic| Err(Unwind::Panic(panic))).inspect_err(|_| self.roll_back(checkpoint))?;
        // SAFETY: the store keeps the instance from now on, and it is only ever shared.
        let instance = unsafe { &*handle.pointer() };
        self.apply_elements(instance, interruption)?;
        self.apply_data(instance, interruption)?;
        Ok(handle)
    }

    fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            instances: self.instances.len(),
            shared_memories: self.shared_memories.len(),
            tables: self.tables.len(),
            tags: self.tags.len(),
            roots: self.roots.scope(),
            defined: self.defined,
            unshared_bytes: self.unshared_bytes,
        }
    }

    /// The GC objects that were made since stay in the heap, as garbage that nothing looks at again.
    fn roll_back(&mut self, checkpoint: Checkpoint) {
        self.instances.truncate(checkpoint.instances);
        self.shared_memories.truncate(checkpoint.shared_memories);
        self.tables.truncate(checkpoint.tables);
        self.tags.truncate(checkpoint.tags);
        self.roots.close(checkpoint.roots);
        self.defined = checkpoint.defined;
        self.unshared_bytes = checkpoint.unshared_bytes;
    }

    /// All of instantiation that changes nothing outside the instance.
    fn make_instance(
        &mut self,
        module: &Module,
        imports: &[Extern],
        interruption: Interruption<'_>,
    ) -> Result<Handle<Instance>, Unwind> {
        self.count_instance(module.vm().info())?;
        if imports.iter().any(|&item| matches!(item, Extern::Memory(memory) if self.get(memory).ty().shared)) {
            self.make_room(0)?.context("no room for a shared memory")?;
        }
        if module.vm().info().needs_heap {
            self.ensure_heap()?;
        }
        let mut instance = self.allocate_instance(module)?;
        self.bind_imports(&mut instance, imports);
        self.define_entities(&mut instance, interruption)?;

        let owner = Stable::new(Box::new(instance));
        let pointer = owner.pointer();
        self.instances.push(owner);
        // SAFETY: the store now keeps the instance, which is only ever shared, and its context has room for a header.
        let instance = unsafe {
            (*pointer).context.header().write(self.context_header(pointer as usize));
            &*pointer
        };
        self.charge(module.vm().instantiation_fuel)?;
        self.initialize_globals_and_tables(instance, interruption)?;
        self.evaluate_elements(instance, interruption)?;
        // SAFETY: nothing fails from here on that would take the instance out of the store.
        Ok(unsafe { Handle::new(self.id, pointer) })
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
    fn allocate_instance(&mut self, handle: &Module) -> Result<Instance> {
        let module = handle.vm();
        let ModuleSource { info, layout, .. } = &**module.source();
        let first = MemoryIndex::from_u32(0);
        let code_hold = module.code.retirements().hold();
        // Of the context's last instance, if it has had one.
        let mut retirements_read = None;
        let room = if info.memories.is_valid(first) && info.memory_is_at_context(first) {
            self.admit_memory(info.memories[first].into())?;
            let limit = self.total_limit();
            let idle = module.take_idle_memory().and_then(|(memory, position)| {
                memory.reuse(&module.engine, limit).inspect(|_| retirements_read = Some(position))
            });
            let memory = idle.map_or_else(|| new_memory(module, first, layout.bytes(), limit), Ok)?;
            self.count_memory(&memory);
            ContextRoom::BeforeMemory(Some(memory))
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
            code_hold,
        };
        if retirements_read != Some(instance.code_hold.position()) {
            instance.write_records();
        }
        if retirements_read.is_some() {
            // They hold another store's values, and those of reference type are roots before they are initialized.
            info.globals.keys().for_each(|global| instance.write(layout.global(global), 0u128));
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
    fn define_entities(&mut self, instance: &mut Instance, interruption: Interruption<'_>) -> Result<(), Unwind> {
        let handle = instance.module.clone();
        let module = handle.vm();
        let ModuleSource { info, layout, type_ids, .. } = &**module.source();
        for (index, &ty) in info.memories.iter().skip(info.imported.memories as usize) {
            if let (0, ContextRoom::BeforeMemory(Some(memory))) = (index.as_u32(), &instance.room) {
                instance.bind_memory(index, memory);
            } else {
                self.admit_memory(ty.into())?;
                let memory = new_memory(module, index, 0, self.total_limit())?;
                self.count_memory(&memory);
                instance.bind_memory(index, &memory);
                instance.memories.push(memory);
            }
        }
        for index in info.tables.keys().skip(info.imported.tables as usize) {
            interruption.poll()?;
            let table = self.add_table(module.table_type(index), 0, module.segment_items[index])?;
            instance.bind_table(index, self.get(table));
        }
        for (index, &ty) in info.tags.iter().skip(info.imported.tags as usize) {
            instance.write(layout.tag(index), self.add_tag(type_ids[ty]));
        }
        Ok(())
    }

    fn initialize_globals_and_tables(
        &mut self,
        instance: &Instance,
        interruption: Interruption<'_>,
    ) -> Result<(), Unwind> {
        let info = instance.module().info();
        for (global, expr) in info.globals.keys().skip(info.imported.globals as usize).zip(&info.global_initializers) {
            instance.write(instance.layout.global(global), self.evaluate(instance, expr, interruption)?);
        }
        for (table, expr) in info.tables.keys().skip(info.imported.tables as usize).zip(&info.table_initializers) {
            let Some(expr) = expr else { continue };
            let value = self.evaluate(instance, expr, interruption)? as u64;
            if value != 0 {
                self.table_mut(instance.table(table)).fill(0, value, info.tables[table].initial, interruption)?;
            }
        }
        Ok(())
    }

    fn evaluate_elements(&mut self, instance: &Instance, interruption: Interruption<'_>) -> Result<(), Unwind> {
        let elements = &instance.module().info().elements;
        for (elem, segment) in elements.iter().filter(|(_, segment)| !matches!(segment.mode, ElementMode::Declared)) {
            let ElementItems::Expressions(exprs) = &segment.items else { continue };
            for expr in exprs {
                let value = self.evaluate(instance, expr, interruption)? as u64;
                instance.segments.borrow_mut().values.entry(elem).or_default().push(value);
            }
        }
        Ok(())
    }

    fn apply_elements(&mut self, instance: &Instance, interruption: Interruption<'_>) -> Result<(), Unwind> {
        for (elem, segment) in &instance.module().info().elements {
            let ElementMode::Active { table, offset } = &segment.mode else { continue };
            let offset = self.evaluate(instance, offset, interruption)? as u64;
            let elements = self.table_mut(instance.table(*table)).range(offset, segment.len() as u64)?;
            instance.copy_elements(elem, 0, elements, interruption)?;
            instance.segments.borrow_mut().values.remove(&elem);
        }
        Ok(())
    }

    fn apply_data(&mut self, instance: &Instance, interruption: Interruption<'_>) -> Result<(), Unwind> {
        let source = instance.module().source();
        for &data in &instance.module().copied_data {
            if let Some((memory, offset)) = &source.info.data[data].destination {
                let offset = self.evaluate(instance, offset, interruption)? as u64;
                self.get(instance.memory(*memory)).write(offset, source.data(data), interruption)?;
            }
        }
        Ok(())
    }
}

fn new_memory(
    module: &LoadedModule,
    index: MemoryIndex,
    context_bytes: usize,
    limit: Option<usize>,
) -> Result<Arc<Memory>> {
    let memory = Memory::new(&module.engine, module.info().memories[index].into(), context_bytes, limit)?;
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
        let ModuleSource { info, layout, type_ids, .. } = &**module.source();
        for (ty, &id) in type_ids {
            self.write(layout.type_id(ty), id);
        }
        let (code, context) = (module.code.entry_stub(), self.context.address());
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
