//! The store of a running script, its named modules and instances, and the commands that act on them.

use crate::{spectest, value};
use anyhow::{Context, anyhow, bail};
use std::collections::HashMap;
use std::task::{Poll, Waker};
use std::time::Duration;
use wager::{Engine, Extern, Linker, Module, Result, Store, ThrownException, UpdateDeadline, Val};
use wast::token::Id;
use wast::{QuoteWat, WastDirective, WastExecute, WastInvoke};

/// An instance, as far as a script can see it. One that a thread was lent has only its shared memories.
type Exports = Vec<(String, Extern)>;

/// Things that a script refers to by `$name`, or without a name for the latest.
struct Names<T> {
    kind: &'static str,
    named: HashMap<String, T>,
    latest: Option<T>,
}

impl<T: Clone> Names<T> {
    fn new(kind: &'static str) -> Self {
        Self { kind, named: HashMap::new(), latest: None }
    }

    /// A failed definition unbinds its name, so that what follows cannot pass by reaching an earlier one.
    fn bind(&mut self, id: Option<Id<'_>>, made: Result<T>) -> Result<()> {
        self.latest = made.as_ref().ok().cloned();
        match (id, &self.latest) {
            (Some(id), Some(item)) => self.named.insert(id.name().to_owned(), item.clone()),
            (Some(id), None) => self.named.remove(id.name()),
            (None, _) => None,
        };
        made.map(drop)
    }

    fn get(&self, id: Option<Id<'_>>) -> Result<&T> {
        match id {
            Some(id) => self.named.get(id.name()).ok_or_else(|| anyhow!("there is no {} ${}", self.kind, id.name())),
            None => self.latest.as_ref().ok_or_else(|| anyhow!("there is no current {}", self.kind)),
        }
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
    modules: Names<Module>,
    /// Indices into `exports`.
    instances: Names<usize>,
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
        Ok(&self.exports[*self.instances.get(instance)?])
    }

    /// Carries out a `module`, `register` or `invoke`, and returns the results if it is a call.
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
                for (field, export) in &self.exports[*self.instances.get(module)?] {
                    self.linker.define(&self.store, name, field, export.clone())?;
                }
            }
            WastDirective::Invoke(call) => return self.invoke(&call),
            _ => bail!("the directive is not a module, a registration or a call"),
        }
        Ok(Vec::new())
    }

    /// Carries out the action of an assertion.
    pub fn execute(&mut self, action: WastExecute<'_>) -> Result<Vec<Val>> {
        match action {
            WastExecute::Invoke(call) => self.invoke(&call),
            WastExecute::Wat(module) => {
                let module = self.compile(QuoteWat::Wat(module))?;
                self.instantiate(&module).map(|_| Vec::new())
            }
            WastExecute::Get { module, global: name, .. } => match self.export(module, name)? {
                Extern::Global(global) => Ok(vec![global.get(&mut self.store)]),
                _ => bail!("the export {name:?} is not a global"),
            },
        }
    }

    pub(crate) fn invoke(&mut self, call: &WastInvoke<'_>) -> Result<Vec<Val>> {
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

    pub(crate) fn compile(&self, mut module: QuoteWat<'_>) -> Result<Module> {
        let bytes = module.encode().map_err(|error| anyhow!("malformed text: {}", error.message()))?;
        Module::from_binary(self.store.engine(), &bytes)
    }

    pub(crate) fn instantiate(&mut self, module: &Module) -> Result<usize> {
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
            session.instances.bind(shared, Ok(0))?;
        }
        Ok(session)
    }

    fn define(&mut self, module: QuoteWat<'_>) -> Result<()> {
        let name = module.name();
        let compiled = self.compile(module).context("the module was refused");
        self.modules.bind(name, compiled)
    }

    fn instantiate_defined(&mut self, id: Option<Id<'_>>) -> Result<usize> {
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
