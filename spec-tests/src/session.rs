//! The store of a running script, its named modules and instances, and the commands that act on them.

use crate::names::Names;
use crate::{component_value, spectest, value};
use anyhow::{Context, anyhow, bail};
use std::task::{Poll, Waker};
use std::time::Duration;
use wager::component::{self, Component};
use wager::{
    CodeBuilder, CodeHint, Engine, Extern, Linker, Module, Result, Store, ThrownException, UpdateDeadline, Val,
};
use wast::token::Id;
use wast::{QuoteWat, WastDirective, WastExecute, WastInvoke};

/// An instance, as far as a script can see it. One that a thread was lent has only its shared memories.
type Exports = Vec<(String, Extern)>;

/// What a script can define.
#[derive(Clone)]
pub(crate) enum Definition {
    Module(Module),
    Component(Component),
}

#[derive(Clone, Copy)]
pub(crate) enum Instance {
    /// An index into [`Session::exports`].
    Core(usize),
    Component(component::Instance),
}

/// The results of an action.
pub(crate) enum Values {
    Core(Vec<Val>),
    Component(Vec<component::Val>),
}

impl Values {
    fn into_core(self) -> Vec<Val> {
        if let Self::Core(values) = self { values } else { Vec::new() }
    }
}

/// How far each store of a script may go. The engine must have the settings that these need.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    /// Without an amount there is plenty.
    pub fuel: Option<u64>,
    /// From when the store is made.
    pub timeout: Option<Duration>,
}

/// Carries out the commands of one script, or of one of its threads.
pub struct Session {
    store: Store<()>,
    linker: Linker<()>,
    modules: Names<Definition>,
    instances: Names<Instance>,
    exports: Vec<Exports>,
    /// Whether calls are async.
    yields: bool,
    budget: Budget,
}

/// At every so many checks, a yielding session collects garbage too.
const CHECKS_PER_COLLECTION: u64 = 37;

/// Polls a future that waits for nothing but its own yields.
fn finish<T>(future: impl Future<Output = T>) -> T {
    let mut future = std::pin::pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())) {
            return output;
        }
    }
}

impl Session {
    /// A new store that offers the `spectest` module. If the engine counts fuel, the store has plenty.
    pub fn new(engine: &Engine) -> Result<Self> {
        Self::within(engine, Budget::default())
    }

    pub(crate) fn within(engine: &Engine, budget: Budget) -> Result<Self> {
        let mut store = Store::new(engine, ());
        if store.get_fuel().is_ok() {
            store.set_fuel(budget.fuel.unwrap_or(1 << 60))?;
        }
        if let Some(timeout) = budget.timeout {
            store.set_timeout(timeout)?;
        }
        let mut linker = Linker::new(engine);
        linker.allow_shadowing(true);
        spectest::define(&mut linker, &mut store)?;
        Ok(Self {
            store,
            linker,
            modules: Names::new("module"),
            instances: Names::new("instance"),
            exports: Vec::new(),
            yields: false,
            budget,
        })
    }

    /// Suspends the guest at every check of its fuel or its deadline from now on. The engine must have both.
    pub fn yield_at_every_check(&mut self) -> Result<()> {
        let mut checks = 0;
        self.store.epoch_deadline_callback(move |mut store| {
            checks += 1;
            if checks % CHECKS_PER_COLLECTION == 0 {
                store.gc(None)?;
            }
            Ok(UpdateDeadline::Yield(0))
        });
        self.yields = true;
        self.store.fuel_async_yield_interval(Some(1))
    }

    /// The store that holds the script's instances.
    pub fn store(&mut self) -> &mut Store<()> {
        &mut self.store
    }

    /// The exports of the instance with this name, or of the latest.
    pub fn exports(&self, instance: Option<Id<'_>>) -> Result<&[(String, Extern)]> {
        Ok(&self.exports[self.core_instance(instance)?])
    }

    fn core_instance(&self, id: Option<Id<'_>>) -> Result<usize> {
        match *self.instances.get(id)? {
            Instance::Core(index) => Ok(index),
            Instance::Component(_) => bail!("the instance is a component's, and has no core exports"),
        }
    }

    /// Whether the action is a call of a component.
    pub(crate) fn calls_component(&self, action: &WastExecute<'_>) -> bool {
        matches!(action, WastExecute::Invoke(call) if matches!(self.instances.get(call.module), Ok(Instance::Component(_))))
    }

    /// Carries out a `module`, `register` or `invoke`, and returns the results if it is a call of a core function.
    pub fn perform(&mut self, directive: WastDirective<'_>) -> Result<Vec<Val>> {
        match directive {
            WastDirective::Module(module) => {
                let name = module.name();
                let defined = self.define(module);
                let instance = defined.and_then(|()| self.instantiate_defined(None));
                self.instances.bind(name, instance)?;
            }
            WastDirective::ModuleDefinition(module) => self.define(module)?,
            WastDirective::ModuleInstance { instance: name, module, .. } => {
                let instance = self.instantiate_defined(module);
                self.instances.bind(name, instance)?;
            }
            WastDirective::Register { name, module, .. } => {
                for (field, export) in &self.exports[self.core_instance(module)?] {
                    self.linker.define(&self.store, name, field, export.clone())?;
                }
            }
            WastDirective::Invoke(call) => return self.invoke(&call).map(Values::into_core),
            _ => bail!("the directive is not a module, a registration or a call"),
        }
        Ok(Vec::new())
    }

    /// Carries out the action of an assertion, and returns its core values.
    pub fn execute(&mut self, action: WastExecute<'_>) -> Result<Vec<Val>> {
        self.act(action).map(Values::into_core)
    }

    pub(crate) fn act(&mut self, action: WastExecute<'_>) -> Result<Values> {
        match action {
            WastExecute::Invoke(call) => self.invoke(&call),
            WastExecute::Wat(module) => {
                let module = self.compile(QuoteWat::Wat(module))?;
                self.instantiate(&module).map(|_| Values::Core(Vec::new()))
            }
            WastExecute::Get { module, global: name, .. } => match self.export(module, name)? {
                Extern::Global(global) => Ok(Values::Core(vec![global.get(&mut self.store)])),
                _ => bail!("the export {name:?} is not a global"),
            },
        }
    }

    pub(crate) fn invoke(&mut self, call: &WastInvoke<'_>) -> Result<Values> {
        match *self.instances.get(call.module)? {
            Instance::Core(_) => self.invoke_core(call).map(Values::Core),
            Instance::Component(instance) => self.invoke_component(instance, call).map(Values::Component),
        }
    }

    fn invoke_component(
        &mut self,
        instance: component::Instance,
        call: &WastInvoke<'_>,
    ) -> Result<Vec<component::Val>> {
        let func = instance.get_func(&mut self.store, call.name);
        let func = func.with_context(|| format!("there is no exported function {:?}", call.name))?;
        let args = call.args.iter().map(component_value::argument).collect::<Result<Vec<_>>>()?;
        let mut results = vec![component::Val::Bool(false); func.ty(&self.store).results().len()];
        if self.yields {
            finish(func.call_async(&mut self.store, &args, &mut results))?;
        } else {
            func.call(&mut self.store, &args, &mut results)?;
        }
        Ok(results)
    }

    fn invoke_core(&mut self, call: &WastInvoke<'_>) -> Result<Vec<Val>> {
        let Extern::Func(func) = self.export(call.module, call.name)? else {
            bail!("the export {:?} is not a function", call.name);
        };
        let args = call.args.iter().map(|arg| value::argument(&mut self.store, arg)).collect::<Result<Vec<_>>>()?;
        let mut results = vec![Val::I32(0); func.ty(&self.store).results().len()];
        let called = if self.yields {
            finish(func.call_async(&mut self.store, &args, &mut results))
        } else {
            func.call(&mut self.store, &args, &mut results)
        };
        self.settle(called).map(|()| results)
    }

    pub(crate) fn compile(&self, mut module: QuoteWat<'_>) -> Result<Definition> {
        let bytes = module.encode().map_err(|error| anyhow!("malformed text: {}", error.message()))?;
        let engine = self.store.engine();
        match CodeBuilder::new(engine).wasm_binary(&bytes, None)?.hint() {
            Some(CodeHint::Component) => Component::from_binary(engine, &bytes).map(Definition::Component),
            _ => Module::from_binary(engine, &bytes).map(Definition::Module),
        }
    }

    pub(crate) fn instantiate(&mut self, definition: &Definition) -> Result<Instance> {
        match definition {
            Definition::Module(module) => self.instantiate_core(module).map(Instance::Core),
            Definition::Component(component) => self.instantiate_component(component).map(Instance::Component),
        }
    }

    /// The official scripts import nothing from the host.
    fn instantiate_component(&mut self, component: &Component) -> Result<component::Instance> {
        let linker = component::Linker::new(self.store.engine());
        let instance = if self.yields {
            finish(linker.instantiate_async(&mut self.store, component))
        } else {
            linker.instantiate(&mut self.store, component)
        };
        self.settle(instance)
    }

    fn instantiate_core(&mut self, module: &Module) -> Result<usize> {
        let instance = if self.yields {
            finish(self.linker.instantiate_async(&mut self.store, module))
        } else {
            self.linker.instantiate(&mut self.store, module)
        };
        let instance = self.settle(instance)?;
        let exports = instance.exports(&mut self.store).map(|export| (export.name().to_owned(), export.into_extern()));
        self.exports.push(exports.collect());
        Ok(self.exports.len() - 1)
    }

    /// The session of a new thread: a store of its own, in which `shared` names that instance's shared memories.
    pub(crate) fn for_thread(&self, shared: Option<Id<'_>>) -> Result<Self> {
        let mut session = Self::within(self.store.engine(), self.budget)?;
        if shared.is_some() {
            let memories = self.exports(shared)?.iter().filter(|(_, export)| matches!(export, Extern::SharedMemory(_)));
            session.exports.push(memories.cloned().collect());
            session.instances.bind(shared, Ok(Instance::Core(0)))?;
        }
        Ok(session)
    }

    fn define(&mut self, module: QuoteWat<'_>) -> Result<()> {
        let name = module.name();
        let compiled = self.compile(module).context("the module was refused");
        self.modules.bind(name, compiled)
    }

    fn instantiate_defined(&mut self, id: Option<Id<'_>>) -> Result<Instance> {
        let module = self.modules.get(id)?.clone();
        self.instantiate(&module).context("the module was not instantiated")
    }

    fn export(&self, instance: Option<Id<'_>>, name: &str) -> Result<Extern> {
        let found = self.exports(instance)?.iter().find(|(field, _)| field == name);
        found.map(|(_, export)| export.clone()).ok_or_else(|| anyhow!("there is no export {name:?}"))
    }

    /// Takes an uncaught exception out of the store, where it would be pending during the next call.
    fn settle<T>(&mut self, result: Result<T>) -> Result<T> {
        if result.as_ref().is_err_and(|error| error.is::<ThrownException>()) {
            self.store.take_pending_exception();
        }
        result
    }
}
