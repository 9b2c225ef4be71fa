//! Instantiation: matching a module's imports, and running its initializers.
//!
//! Until its active segments are applied, nothing outside an instance can refer to it, and its globals and tables may
//! not hold values of their types yet. So a failure up to there takes it out of the store again. After that it stays,
//! since its functions may be in an imported table, and all that can be seen of it is initialized.

use super::{Extern, ExternType, Handle, Instance, Interruption, Module, Store, StoreId, Unwind, const_expr};
use crate::settings::Processor;
use anyhow::{Result, bail};
use wager_compiler::module::{ConstExpr, ElementItems, ElementMode};

/// The first so many imports of a module, each known to be of one store and to have a type that the module accepts.
pub(crate) struct Imports<'a> {
    store: StoreId,
    module: &'a Module,
    items: Vec<Extern>,
}

impl<'a> Imports<'a> {
    /// Fails if the module is of another engine, or the engine is for another processor.
    pub fn new(store: &Store, module: &'a Module) -> Result<Self> {
        store.engine.ensure_same(&module.vm().engine, "module")?;
        let config = store.engine.config();
        if let Some(target) = config.target.as_ref().filter(|_| config.processor() == Processor::Foreign) {
            bail!("the engine's configuration does not match the host: `Config::target` is `{target}`");
        }
        Ok(Self { store: store.id, module, items: Vec::with_capacity(module.vm().info().imports.len()) })
    }

    pub fn module(&self) -> &'a Module {
        self.module
    }

    /// Takes the item for the next import. If it does not match, the error is the type that it has.
    ///
    /// # Panics
    /// If the item is of another store, or there are no more imports.
    #[inline]
    pub fn push(&mut self, store: &Store, item: Extern) -> Result<(), ExternType> {
        store.assert_owns(self.store);
        let module = self.module.vm();
        let expected = module.entity_type(module.info().imports[self.items.len()].entity);
        let found = store.extern_type(item);
        if !found.matches(expected, store.engine.types()) {
            return Err(found);
        }
        self.items.push(item);
        Ok(())
    }

    /// # Panics
    /// If they are for another store, or some are missing.
    pub(super) fn items(&self, store: &Store) -> &[Extern] {
        store.assert_owns(self.store);
        assert!(self.items.len() == self.module.vm().info().imports.len(), "each import has an item");
        &self.items
    }

    /// Makes an instance and initializes it, short of calling its start function.
    pub fn instantiate(&self, store: &mut Store) -> Result<Handle<Instance>, Unwind> {
        // A store starts out interrupted. That stops only code, so that a deadline can be set after instantiation.
        let signal = store.deadlines.armed_signal();
        let interruption = signal.as_ref().map_or(Interruption::NEVER, |signal| Interruption::by(signal.flag()));
        let instance = Instance::create(store, self, interruption)?;
        let mut initializer = Initializer { store, instance: &instance, interruption };
        initializer.apply_elements()?;
        initializer.apply_data()?;
        Ok(instance.handle())
    }
}

/// Gives a new instance the contents that its module declares.
pub(super) struct Initializer<'a> {
    pub store: &'a mut Store,
    pub instance: &'a Instance,
    pub interruption: Interruption<'a>,
}

impl Initializer<'_> {
    /// Initializes the globals, tables and element segments that the instance defines, and writes to nothing else.
    pub fn initialize_own_state(&mut self) -> Result<(), Unwind> {
        self.store.charge(self.instance.module().instantiation_fuel)?;
        self.initialize_globals()?;
        self.initialize_tables()?;
        self.evaluate_elements()
    }

    fn evaluate(&mut self, expr: &ConstExpr) -> Result<u128, Unwind> {
        const_expr::evaluate(self.store, self.instance, expr, self.interruption)
    }

    fn initialize_globals(&mut self) -> Result<(), Unwind> {
        let info = self.instance.module().info();
        for (global, expr) in info.globals.keys().skip(info.imported.globals as usize).zip(&info.global_initializers) {
            let bits = self.evaluate(expr)?;
            *self.store.entities.global_mut(self.instance.global_value(global)) = bits;
        }
        Ok(())
    }

    fn initialize_tables(&mut self) -> Result<(), Unwind> {
        let info = self.instance.module().info();
        for (index, expr) in info.tables.keys().skip(info.imported.tables as usize).zip(&info.table_initializers) {
            let Some(expr) = expr else { continue };
            let value = self.evaluate(expr)? as u64;
            if value != 0 {
                let table = self.store.entities.table_mut(self.instance.table(index));
                table.fill(0, value, info.tables[index].initial, self.interruption)?;
            }
        }
        Ok(())
    }

    fn evaluate_elements(&mut self) -> Result<(), Unwind> {
        let elements = &self.instance.module().info().elements;
        for (elem, segment) in elements.iter().filter(|(_, segment)| !matches!(segment.mode, ElementMode::Declared)) {
            let ElementItems::Expressions(exprs) = &segment.items else { continue };
            for expr in exprs {
                let value = self.evaluate(expr)? as u64;
                self.instance.segments.borrow_mut().values.entry(elem).or_default().push(value);
            }
        }
        Ok(())
    }

    fn apply_elements(&mut self) -> Result<(), Unwind> {
        for (elem, segment) in &self.instance.module().info().elements {
            let ElementMode::Active { table, offset } = &segment.mode else { continue };
            let offset = self.evaluate(offset)? as u64;
            let table = self.store.entities.table_mut(self.instance.table(*table));
            self.instance.copy_elements(elem, 0, table.range(offset, segment.len() as u64)?, self.interruption)?;
            self.instance.segments.borrow_mut().values.remove(&elem);
        }
        Ok(())
    }

    fn apply_data(&mut self) -> Result<(), Unwind> {
        let module = self.instance.module();
        for &data in &module.copied_data {
            let Some((memory, offset)) = &module.info().data[data].destination else { continue };
            let offset = self.evaluate(offset)? as u64;
            let memory = self.instance.memory(*memory);
            self.store.entities.write_memory(memory, offset, module.source().data(data), self.interruption)?;
        }
        Ok(())
    }
}
