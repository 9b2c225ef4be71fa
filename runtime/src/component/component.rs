//! Loading components, and finding their exports.

use super::abi::ResourceIndex;
use super::load::{self, Binary, Export, Frame, LoadModule, Plan};
use super::types::{self, ComponentItem, Resources};
use super::{ResourceType, names};
use crate::api::{cannot_load, text_to_binary};
use crate::error::Context as _;
use crate::vm::{ModuleBytes, ModuleFile};
use crate::{Engine, Module, ResourcesRequired, Result, ensure};
use std::fmt;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use wasmparser::Parser;

/// A component that has been validated. Like a [`Module`], it holds the profiles and the machine code of all its
/// instances, and its clones share them.
#[derive(Clone)]
pub struct Component(Arc<Loaded>);

struct Loaded {
    id: u64,
    engine: Engine,
    plan: Plan,
    frame: Frame,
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

    /// Like [`Component::new`], from a file. Its large core modules are read as [from files of their own](Module::from_file).
    pub fn from_file(engine: &Engine, file: impl AsRef<Path>) -> Result<Self> {
        let path = file.as_ref();
        let load = || {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            let mut preamble = [0; 8];
            if metadata.is_file()
                && crate::sys::read_exact_at(&file, &mut preamble, 0).is_ok()
                && Parser::is_component(&preamble)
            {
                let binary = Binary::File(ModuleFile::new(file, &metadata));
                return Self::load(engine, &binary, &mut |bytes, accessors| Module::load(engine, bytes, accessors));
            }
            Self::from_text_or_binary(engine, ModuleBytes::read(file)?.all(), Some(path))
        };
        load().with_context(|| cannot_load(path))
    }

    fn from_text_or_binary(engine: &Engine, bytes: &[u8], path: Option<&Path>) -> Result<Self> {
        Self::from_binary(engine, text_to_binary(bytes, path)?.as_deref().unwrap_or(bytes))
    }

    /// Like [`Component::new`], for the binary format alone.
    pub fn from_binary(engine: &Engine, binary: &[u8]) -> Result<Self> {
        ensure!(
            Engine::detect_precompiled(binary).is_none(),
            "this is serialized, and holds machine code: if you trust it, load it with `Component::deserialize`"
        );
        Self::load(engine, &Binary::Memory(binary), &mut |bytes, accessors| Module::load(engine, bytes, accessors))
    }

    pub(super) fn load(engine: &Engine, binary: &Binary<'_>, load_module: LoadModule<'_>) -> Result<Self> {
        static COMPONENTS: AtomicU64 = AtomicU64::new(0);
        let (plan, frame) = load::load(engine, binary, load_module)?;
        if let Some(pool) = engine.pool() {
            let instances = plan.core_instances().map(|module| module.map(|module| module.vm().info()));
            pool.admit_component(&instances.collect::<Vec<_>>())?;
        }
        let id = COMPONENTS.fetch_add(1, Ordering::Relaxed);
        let resources =
            (0..plan.definers.len() as u32).map(|index| ResourceType::of_component(id, ResourceIndex(index)));
        Ok(Self(Arc::new(Loaded { id, engine: engine.clone(), resources: resources.collect(), plan, frame })))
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
        for module in self.plan().core_instances() {
            sum.add(module?.resources_required());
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

    pub(super) fn frame(&self) -> &Frame {
        &self.0.frame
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
