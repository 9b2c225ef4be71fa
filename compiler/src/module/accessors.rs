//! Imported functions that only get or set a word, such as `context.get` and `context.set` of the component model.
//!
//! A module whose loader knows of them also imports each word as a global. A call of one is then translated as an access
//! to that, and so costs the same in every tier.

use super::{Entity, FuncIndex, GlobalIndex, Import, Kind, ModuleInfo};
use wasmparser::{GlobalType, ValType};

/// How many words there are. Their imports come after all the module's own.
pub const ACCESSED_WORDS: u32 = 2;

/// What an import of this name is bound to in every instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Accessor {
    pub module: Box<str>,
    pub name: Box<str>,
    pub word: u32,
    pub is_setter: bool,
}

impl ModuleInfo {
    /// Ignores one that the module does not import as `() -> i32` or `(i32) -> ()`.
    pub fn add_accessors(&mut self, accessors: &[Accessor]) {
        let first = self.globals.len() as u32;
        for import in &self.imports {
            let Entity::Func(func) = import.entity else { continue };
            let is_named = |it: &&Accessor| it.module == import.module && it.name == import.name;
            let Some(accessor) = accessors.iter().find(is_named).filter(|it| it.word < ACCESSED_WORDS) else {
                continue;
            };
            let signature = self.func_signature(func);
            let (word, nothing) = match accessor.is_setter {
                true => (&signature.params, &signature.results),
                false => (&signature.results, &signature.params),
            };
            if **word == [Kind::I32] && nothing.is_empty() {
                self.accessors.insert(func, (GlobalIndex::from_u32(first + accessor.word), accessor.is_setter));
            }
        }
        for word in 0..self.accessed_words() {
            let global = self.globals.push(GlobalType { content_type: ValType::I32, mutable: true, shared: false });
            let name = word.to_string().into();
            self.imports.push(Import { module: "[context]".into(), name, entity: Entity::Global(global) });
        }
    }

    /// How many of the last imports are such words.
    pub fn accessed_words(&self) -> u32 {
        if self.accessors.is_empty() { 0 } else { ACCESSED_WORDS }
    }

    /// The global that a function accesses, and whether it sets it.
    #[inline]
    pub fn accessor(&self, func: FuncIndex) -> Option<(GlobalIndex, bool)> {
        self.is_imported(func).then(|| self.accessors.get(&func).copied())?
    }

    /// The accessed words are numbered after the defined globals.
    #[inline]
    pub fn is_imported_global(&self, global: GlobalIndex) -> bool {
        global
            .as_u32()
            .checked_sub(self.imported.globals)
            .is_none_or(|it| it as usize >= self.global_initializers.len())
    }
}
