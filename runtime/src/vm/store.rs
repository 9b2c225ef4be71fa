//! A store: the owner of instances and of all that they can reach, without the embedder's data.
//!
//! Each job has a part that owns its state. The store's own methods are those that need several parts at once.
//!
//! | Part | Job |
//! | --- | --- |
//! | [`Entities`] | Owns instances, memories, tables, globals and tags |
//! | [`HostFuncs`] | Owns the records of host functions, and their context |
//! | [`Heap`], [`Roots`] | Hold GC objects, and the references to them that Rust has |
//! | [`Footprint`] | Counts what the store has taken, and asks the limiter for more |
//! | [`Fuel`], [`Deadlines`] | Decide when a guest yields or ends |
//! | [`Membership`] | Ties it to the stores of the same program's other threads |
//! | [`Cells`] | Holds the words that Wasm code reads and writes directly |

use super::context::Cells;
use super::entities::Entities;
use super::footprint::Footprint;
use super::fuel::Fuel;
use super::gc::{Heap, Roots};
use super::group::Membership;
use super::interrupt::Deadlines;
use super::retirement::RetirementMark;
use super::{Chains, Context, Engine, FindLimiter, Handle, HeapType, HostFuncs, RefType, RegisteredType, StoreId};
use super::{Hook, Instance, UpdateDeadline, ValType};
use crate::settings::StackSizes;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::marker::PhantomPinned;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use wager_compiler::abi::{ContextHeader, StoreCells, TrapCode, TypeId};

/// Visits the GC references in a store's Wasm frames, which a layer above knows.
pub(crate) type VisitFrames = fn(&mut Store, &mut dyn FnMut(&mut u32));

/// Must not move once it has a context.
pub(crate) struct Store {
    pub(crate) id: StoreId,
    pub(crate) engine: Engine,
    pub(super) cells: Cells,
    pub(crate) deadlines: Deadlines,
    pub(crate) roots: Roots,
    /// An exception that has reached the host, or that the host is throwing. A GC root.
    pub(crate) pending_exception: u32,
    /// A copy from the engine, which spares each call a chain of loads.
    pub(crate) stack_sizes: StackSizes,
    pub(super) visit_frames: VisitFrames,
    /// Whether something in the store may wait for a future, so that a blocking call could not finish.
    pub(crate) requires_async: bool,
    /// Taken out while it runs.
    pub(crate) hook: Option<Hook>,
    /// What a layer above keeps for components.
    #[cfg(feature = "component-model")]
    pub(crate) components: Option<Box<dyn std::any::Any + Send + Sync>>,
    /// Ends the tasks of components, which needs the rest of the store.
    pub(crate) end_tasks: Option<fn(&mut Self)>,
    pub(crate) chains: Chains,
    pub retirement_mark: RetirementMark,
    pub(super) fuel: Fuel,
    pub(super) membership: Option<Membership>,
    pub(super) footprint: Footprint,
    pub(super) heap: Option<Heap>,
    pub(crate) entities: Entities,
    pub(super) host_funcs: HostFuncs,
    /// Types that the host brought in and no module of the store may have.
    types: FxHashMap<TypeId, RegisteredType>,
    /// Running code changes the store through its address while callers up the stack hold `&mut` to it.
    _aliased: PhantomPinned,
}

impl Store {
    pub(crate) fn new(engine: &Engine, host_funcs: HostFuncs, visit_frames: VisitFrames) -> Self {
        let entities = Entities::new();
        let id = entities.store();
        let cells = Cells::default();
        Self {
            id,
            engine: engine.clone(),
            deadlines: Deadlines::new(id, cells.signal().clone(), engine.settings().code.interruption),
            cells,
            roots: Roots::default(),
            pending_exception: 0,
            stack_sizes: engine.config().stack_sizes,
            visit_frames,
            requires_async: false,
            hook: None,
            #[cfg(feature = "component-model")]
            components: None,
            end_tasks: None,
            chains: Chains::default(),
            retirement_mark: RetirementMark::default(),
            fuel: Fuel::default(),
            membership: None,
            footprint: Footprint::default(),
            heap: None,
            entities,
            host_funcs,
            types: FxHashMap::default(),
            _aliased: PhantomPinned,
        }
    }

    #[inline]
    pub(crate) fn cells(&self) -> *mut StoreCells {
        self.cells.pointer()
    }

    pub(super) fn context_header(&self, instance: usize) -> ContextHeader {
        ContextHeader {
            store: std::ptr::from_ref(self) as usize,
            instance,
            cells: self.cells() as usize,
            heap_base: self.heap.as_ref().map_or(0, |heap| heap.base() as usize),
            type_displays: self.engine.types().displays_address(),
            ..ContextHeader::default()
        }
    }

    pub fn instances_with_replaced_code(&self) -> impl Iterator<Item = &Instance> {
        self.entities.instances().filter(|instance| instance.keeps_replaced_code())
    }

    /// Those of its instances, and that of its host functions.
    pub(super) fn contexts(&self) -> impl Iterator<Item = Context> {
        self.entities.instances().map(|instance| instance.context()).chain([self.cells.host_context()])
    }

    /// # Panics
    /// If `owner` is another store.
    #[inline]
    #[track_caller]
    pub(crate) fn assert_owns(&self, owner: StoreId) {
        assert!(owner == self.id, "object used with the wrong store");
    }

    /// # Panics
    /// If the handle is of another store.
    #[inline]
    #[track_caller]
    pub(crate) fn get<T>(&self, handle: Handle<T>) -> &T {
        self.entities.get(handle)
    }

    /// Keeps a type registered for as long as the store lives.
    pub(crate) fn keep_type(&mut self, id: TypeId) {
        self.types.entry(id).or_insert_with(|| self.engine.types().retain(id));
    }

    pub(super) fn keep_types_of(&mut self, ty: ValType) {
        if let ValType::Ref(RefType { heap: HeapType::Concrete(id, _), .. }) = ty {
            self.keep_type(id);
        }
    }

    /// Takes no lock, since `sub` is the type of something in this store.
    pub(super) fn is_subtype(&self, sub: TypeId, sup: TypeId) -> bool {
        std::iter::successors(Some(sub), |&id| self.type_def(id).declaration.supertype).any(|id| id == sup)
    }

    pub(crate) fn set_limiter(&mut self, find: Box<dyn FindLimiter>) {
        self.footprint.find_limiter = Some(find);
    }

    pub(crate) fn fuel(&self) -> u64 {
        self.fuel.total(&self.cells)
    }

    pub(crate) fn set_fuel(&mut self, fuel: u64) {
        self.fuel.set_total(&mut self.cells, fuel);
    }

    #[cfg(feature = "async")]
    pub(crate) fn set_fuel_yield_interval(&mut self, interval: Option<std::num::NonZero<u64>>) {
        self.fuel.set_yield_interval(&mut self.cells, interval);
    }

    /// See [`Fuel::refuel`].
    pub(crate) fn refuel(&mut self, needed: u64) -> Result<bool, TrapCode> {
        self.fuel.refuel(&mut self.cells, needed)
    }

    /// Pays for work that the runtime is about to do for a module, if the engine consumes fuel.
    pub(super) fn charge(&mut self, cost: u64) -> Result<(), TrapCode> {
        if cost == 0 || !self.engine.settings().code.fuel {
            return Ok(());
        }
        self.fuel.charge(&mut self.cells, cost)
    }

    /// Asks the callback what to do about a deadline that has passed.
    pub(crate) fn on_deadline(&mut self) -> Result<UpdateDeadline> {
        let Some(mut callback) = self.deadlines.take_callback() else { return Ok(UpdateDeadline::Interrupt) };
        let scope = self.roots.scope();
        let outcome = catch_unwind(AssertUnwindSafe(|| callback(self)));
        self.roots.close(scope);
        self.deadlines.restore_callback(callback);
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Must come before the embedder's data goes.
    pub(crate) fn wind_down(&mut self) {
        if let Some(end_tasks) = self.end_tasks.take() {
            end_tasks(self);
        }
    }

    /// The limit on all that the store holds, if it has one.
    #[cfg(feature = "component-model")]
    pub(crate) fn total_limit(&mut self) -> Option<usize> {
        self.footprint.total_limit()
    }

    #[cfg(feature = "component-model")]
    pub(crate) fn has_data<T: 'static>(&self) -> bool {
        self.host_funcs.data_type == std::any::TypeId::of::<T>()
    }

    /// Moves the exception in flight to where the host can take it.
    pub(crate) fn catch_exception(&mut self) {
        self.pending_exception = std::mem::take(self.cells.exception_mut());
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.wind_down();
        self.deadlines.cancel(self.engine.epochs());
        self.fuel.leave_pool(&self.cells);
    }
}
