//! Loading components, and finding their exports.

use super::abi::ResourceIndex;
use super::load::{self, Export, ModuleRef, Plan, Step};
use super::types::{self, ComponentItem, Resources};
use super::{ResourceType, names};
use crate::api::{cannot_load, text_to_binary};
use crate::error::Context as _;
use crate::{Engine, Module, ResourcesRequired, Result};
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A component that has been validated. Like a [`Module`], it holds the profiles and the machine code of all its
/// instances, and its clones share them.
#[derive(Clone)]
pub struct Component(Arc<Loaded>);

struct Loaded {
    id: u64,
    engine: Engine,
    plan: Plan,
    resources: Resources,
}

impl Component {
    /// Loads a component from the binary or the text format.
    ///
    /// # Errors
    /// If it is malformed or invalid, is a core module, exceeds a limit, or needs a feature that Wager lacks.
    pub fn new(engine: &Engine, bytes: impl AsRef<[u8]>) -> Result<Self> {
        Self::from_text_or_binary(engine, bytes.as_ref(), None)
    }

    /// Like [`Component::new`], from a file.
    pub fn from_file(engine: &Engine, file: impl AsRef<Path>) -> Result<Self> {
        let path = file.as_ref();
        let load = || Self::from_text_or_binary(engine, &std::fs::read(path)?, Some(path));
        load().with_context(|| cannot_load(path))
    }

    fn from_text_or_binary(engine: &Engine, bytes: &[u8], path: Option<&Path>) -> Result<Self> {
        Self::from_binary(engine, text_to_binary(bytes, path)?.as_deref().unwrap_or(bytes))
    }

    /// Like [`Component::new`], for the binary format alone.
    pub fn from_binary(engine: &Engine, binary: &[u8]) -> Result<Self> {
        Ok(Self::with_plan(engine, load::load(engine, binary, &mut |bytes| Module::from_binary(engine, bytes))?))
    }

    fn with_plan(engine: &Engine, plan: Plan) -> Self {
        static COMPONENTS: AtomicU64 = AtomicU64::new(0);
        let id = COMPONENTS.fetch_add(1, Ordering::Relaxed);
        let resources =
            (0..plan.definers.len() as u32).map(|index| ResourceType::of_component(id, ResourceIndex(index)));
        Self(Arc::new(Loaded { id, engine: engine.clone(), resources: resources.collect(), plan }))
    }

    /// The engine that loaded the component.
    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// Its imports and exports. Their resources are abstract, and equal to those of no instance.
    pub fn component_type(&self) -> types::Component {
        types::Component::new(&self.plan().ty, &self.0.resources)
    }

    /// The core modules at any depth, in their order in the binary, and then those that Wager has made for the calls
    /// between nested components. Profiles and the cache are theirs.
    pub fn modules(&self) -> &[Module] {
        &self.plan().modules
    }

    /// What an instance defines, and so needs at its start; `None` if it instantiates a module that the host gives it.
    pub fn resources_required(&self) -> Option<ResourcesRequired> {
        let mut sum = ResourcesRequired::default();
        for step in &self.plan().steps {
            match step {
                Step::Instantiate(ModuleRef::Static(index), _) => {
                    sum.add(self.modules()[*index as usize].resources_required())
                }
                Step::Instantiate(ModuleRef::Imported(..), _) => return None,
                _ => {}
            }
        }
        Some(sum)
    }

    /// Does nothing, as for a [`Module`](Module::initialize_copy_on_write_image).
    pub fn initialize_copy_on_write_image(&self) -> Result<()> {
        Ok(())
    }

    /// Looks up an export of the component, or of an instance that it exports. A name with a version also finds the
    /// highest that is compatible with it.
    pub fn get_export_index(
        &self,
        instance: Option<&ComponentExportIndex>,
        name: impl ExportLookup,
    ) -> Option<ComponentExportIndex> {
        name.lookup(self, instance)
    }

    /// Like [`get_export_index`](Self::get_export_index), with the export's type.
    pub fn get_export(
        &self,
        instance: Option<&ComponentExportIndex>,
        name: impl ExportLookup,
    ) -> Option<(ComponentItem, ComponentExportIndex)> {
        let index = name.lookup(self, instance)?;
        Some((self.export_type(index, &self.0.resources), index))
    }

    pub(super) fn plan(&self) -> &Plan {
        &self.0.plan
    }

    pub(super) fn resources(&self) -> &Resources {
        &self.0.resources
    }

    /// The index must be this component's, as must the one of [`Self::export_type`].
    pub(super) fn export(&self, index: ComponentExportIndex) -> &Export {
        &self.plan().exports[index.index as usize].0
    }

    pub(super) fn export_type(&self, index: ComponentExportIndex, resources: &Resources) -> ComponentItem {
        ComponentItem::new(&self.plan().exports[index.index as usize].1, resources)
    }
}

impl fmt::Debug for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Component").finish_non_exhaustive()
    }
}

/// An export that has been looked up in its [`Component`], and can be fetched from any instance of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ComponentExportIndex {
    component: u64,
    index: u32,
}

/// What can name an export: its name, or a [`ComponentExportIndex`].
pub trait ExportLookup {
    #[doc(hidden)]
    fn lookup(&self, component: &Component, instance: Option<&ComponentExportIndex>) -> Option<ComponentExportIndex>;
}

impl ExportLookup for str {
    fn lookup(&self, component: &Component, instance: Option<&ComponentExportIndex>) -> Option<ComponentExportIndex> {
        let instance = match instance {
            Some(instance) => component.export(instance.lookup(component, None)?),
            None => &component.plan().exports.last()?.0,
        };
        let Export::Instance(exports) = instance else { return None };
        Some(ComponentExportIndex { component: component.0.id, index: *names::find(exports, self)? })
    }
}

impl ExportLookup for String {
    fn lookup(&self, component: &Component, instance: Option<&ComponentExportIndex>) -> Option<ComponentExportIndex> {
        self.as_str().lookup(component, instance)
    }
}

impl ExportLookup for ComponentExportIndex {
    fn lookup(&self, component: &Component, _: Option<&ComponentExportIndex>) -> Option<ComponentExportIndex> {
        (self.component == component.0.id).then_some(*self)
    }
}

impl<T: ExportLookup + ?Sized> ExportLookup for &T {
    fn lookup(&self, component: &Component, instance: Option<&ComponentExportIndex>) -> Option<ComponentExportIndex> {
        T::lookup(self, component, instance)
    }
}
