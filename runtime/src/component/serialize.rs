//! A component's profiles and machine code, which are those of its core modules: in the cache, and serialized.

use super::Component;
use super::load::Binary;
use crate::error::Context as _;
use crate::tiering::cache::{self, Serialized, StoredCode};
use crate::{CodeBuilder, Engine, Module, Result};

impl Component {
    /// As [`Module::compile_all`], for all the core modules.
    pub fn compile_all(&self, mut progress: impl FnMut(usize, usize) + Send) -> Result<()> {
        let functions = |module: &Module| module.code().cells().len();
        let total = self.modules().iter().map(functions).sum();
        let mut before = 0;
        for module in self.modules() {
            module.compile_all(|done, _| progress(before + done, total))?;
            before += functions(module);
        }
        Ok(())
    }

    /// As [`Module::save_cache`]. Each core module has an entry of its own, which serves every component that has it.
    pub fn save_cache(&self) -> Result<()> {
        // One that fails costs none of the others.
        self.modules().iter().map(Module::save_cache).fold(Ok(()), Result::and)
    }

    /// As [`Module::serialize`], for [`Component::deserialize`].
    ///
    /// ```
    /// use wager::Engine;
    /// use wager::component::Component;
    ///
    /// let bytes = Component::new(&Engine::default(), "(component (core module $empty))")?.serialize()?;
    /// // SAFETY: the bytes were just made by `serialize`.
    /// let component = unsafe { Component::deserialize(&Engine::default(), &bytes)? };
    /// assert_eq!(component.modules()[0].name(), Some("empty"));
    /// # Ok::<(), wager::Error>(())
    /// ```
    pub fn serialize(&self) -> Result<Vec<u8>> {
        let binary = self.frame().join(self.modules()).context("cannot serialize the component")?;
        Ok(cache::serialize_component(self.engine().settings(), &binary, self.modules().iter().map(Module::code)))
    }

    pub(crate) fn open(engine: &Engine, serialized: Serialized<'_>) -> Result<Self> {
        let (binary, mut code) = StoredCode::of_component(engine.settings(), serialized)?;
        Self::load(engine, &Binary::Memory(&binary), &mut |bytes, accessors| {
            Module::restore(engine, bytes, code.next_module(), accessors)
        })
    }
}

impl Engine {
    /// As [`Engine::precompile_module`], for a component.
    pub fn precompile_component(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        Component::new(self, bytes)?.serialize()
    }
}

impl CodeBuilder<'_> {
    /// As [`Component::from_binary`].
    pub fn compile_component(&self) -> Result<Component> {
        self.load(Component::from_binary)
    }

    /// As [`Engine::precompile_component`].
    pub fn compile_component_serialized(&self) -> Result<Vec<u8>> {
        self.compile_component()?.serialize()
    }
}
