//! The modules as one compile sees them: the unit's own, and those whose functions it may inline.

use super::ModuleCode;
use super::thresholds::{MAX_KEPT_BYTECODE, PASSING_TRANSLATIONS};
use crate::exec::{ForeignModule, Position};
use crate::interpreter::{Encoding, Function};
use crate::vm::Code;
use elsa::{FrozenMap, FrozenVec};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wager_compiler::abi::ContextLayout;
use wager_compiler::bytecode::Bytecode;
use wager_compiler::deopt::{Exit, ExitFrame};
use wager_compiler::module::{FuncId, ModuleId, ModuleInfo, TypeIndex};
use wager_compiler::profile::{CallProfile, ForeignTarget, FunctionProfile};
use wager_compiler::request::{FuncAddresses, Functions};

pub(super) struct Sources<'a> {
    own: &'a ModuleCode,
    /// From id 1 on. The unit's own module is among them if another instance of it may be called.
    foreign: FrozenVec<Arc<ModuleCode>>,
    /// A function's bytecode is many times the size of its machine code, and seldom needed again.
    passing: FrozenMap<FuncId, Box<Encoding>>,
    /// Whether the code is to be stored. The compiler is then shown no value of the guest's, so it can store none.
    is_stored: bool,
}

impl<'a> Sources<'a> {
    pub fn new(own: &'a ModuleCode, is_stored: bool) -> Self {
        Self { own, foreign: FrozenVec::new(), passing: FrozenMap::new(), is_stored }
    }

    fn code(&self, module: ModuleId) -> &ModuleCode {
        module.as_u32().checked_sub(1).map_or(self.own, |index| &self.foreign[index as usize])
    }

    fn encoding(&self, func: FuncId) -> &Encoding {
        let module = self.code(func.module);
        let Function { code, retranslations, .. } = module.function(func.func);
        if let Some(known) = self.passing.get(&func).or_else(|| code.kept_encoding()) {
            known
        } else if code.instructions <= MAX_KEPT_BYTECODE && retranslations.fetch_add(1, Relaxed) >= PASSING_TRANSLATIONS
        {
            code.encoding(module)
        } else {
            self.passing.insert(func, Box::new(code.encode_again(module)))
        }
    }

    /// The innermost frame goes on at its instruction, and the others after their calls.
    pub fn place(&self, Exit { frames, .. }: &Exit) -> Vec<Position> {
        let place = |(depth, &ExitFrame { module, func, pc, .. }): (usize, &ExitFrame)| {
            self.encoding(FuncId { module, func }).positions[if depth + 1 == frames.len() { pc } else { pc.next() }]
        };
        frames.iter().enumerate().map(place).collect()
    }

    /// What the unit is to keep of the other modules.
    pub fn into_foreign_modules(self) -> Box<[ForeignModule]> {
        let keep = |module: Arc<ModuleCode>| ForeignModule {
            source: Arc::downgrade(module.source()),
            code: module.this.clone(),
            _cells: Box::new(module.reserve_cells()),
        };
        self.foreign.into_vec().into_iter().map(keep).collect()
    }
}

impl Functions for Sources<'_> {
    fn module(&self, module: ModuleId) -> (&ModuleInfo, &ContextLayout) {
        let source = self.code(module).source();
        (&source.info, &source.layout)
    }

    fn bytecode(&self, func: FuncId) -> &Bytecode {
        &self.encoding(func).bytecode
    }

    fn profile(&self, func: FuncId) -> FunctionProfile {
        self.code(func.module).profile_by(func.func, self.encoding(func), self.is_stored)
    }

    fn may_inline(&self, FuncId { module, func }: FuncId) -> bool {
        let code = self.code(module);
        self.own.settings().may_compile(func) && code.source().is_validated() && code.source().fetch_body(func).is_ok()
    }

    fn bindings(&self, import: FuncId) -> CallProfile {
        self.code(import.module).imports.bindings(import.func)
    }

    fn resolve(&self, target: ForeignTarget, caller: ModuleId, ty: TypeIndex) -> Option<FuncId> {
        let (code, func) = self.own.engine().targets().find(target)?;
        let module = ModuleCode::downcast(code);
        let (source, wanted) = (module.source(), self.code(caller).source().type_ids[ty]);
        let mut types = std::iter::successors(Some(source.info.funcs[func].ty), |&ty| source.info.types[ty].supertype);
        if source.info.is_imported(func) || !types.any(|ty| source.type_ids[ty] == wanted) {
            return None;
        }
        let index = self.foreign.iter().position(|known| std::ptr::eq(known, &*module)).unwrap_or_else(|| {
            self.foreign.push(module);
            self.foreign.len() - 1
        });
        Some(FuncId { module: ModuleId::from_u32(index as u32 + 1), func })
    }

    fn addresses(&self, FuncId { module, func }: FuncId) -> FuncAddresses {
        let module = self.code(module);
        FuncAddresses {
            cell: module.cell_address(func) as u64,
            code: module.cell(func).machine_code_address() as u64,
            entry_stub: module.entry_stub() as u64,
        }
    }
}
