//! A function's threaded code, and the profiles that live in it.
//!
//! ```text
//! | handler (two words) | operands ... | profile cell | result's slot | handler | ...
//! ```
//!
//! An instruction has only the parts that it needs. All threads share the words. Only the cells ever change, and the
//! handlers that [quick code](quick) takes the place of.

mod image;
mod quick;
mod reader;
mod snapshot;

pub(crate) use quick::Coverage;

use super::Counter;
use super::encode::{Encoder, Output};
use super::machine::dispatch::{Handler, handler_of};
use super::machine::frame::Ip;
use super::machine::operand::ProfileCell;
use super::program::Program;
use super::routes::Routes;
use super::steps::control::{Compiled, Foreign, Untranslated};
use crate::exec::{Position, Work};
use crate::settings::Speculation;
use std::cell::RefCell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use wager_compiler::abi::TypeId;
use wager_compiler::bytecode::{Bytecode, Instr, LoopId, Operand, Pc, TranslateOptions, Translator};
use wager_compiler::module::{FuncIndex, Kind, Signature, TypeIndex};
use wager_compiler::profile::{CallCell, CallProfile, Count, FunctionProfile, Observed, SiteProfile, ValueCell};

/// Where a call from the interpreter jumps to: a function's threaded code, or one instruction that stops.
#[derive(Debug)]
pub(crate) struct EntryPoint(pub(super) Routes);

static UNTRANSLATED: Handler = handler_of::<Untranslated>();
/// The first serves any function. Each of the others tells the driver that the signature is plain, and which of
/// [`PLAIN_RESULTS`] it has, so that a call need not look that up.
static COMPILED: [Handler; 1 + PLAIN_RESULTS.len()] = [handler_of::<Compiled>(); _];
const PLAIN_RESULTS: [u64; 3] = [0, u32::MAX as u64, u64::MAX];
static FOREIGN: Handler = handler_of::<Foreign>();

fn as_code(instruction: &'static Handler) -> *mut u32 {
    std::ptr::from_ref(instruction).cast_mut().cast()
}

impl Default for EntryPoint {
    fn default() -> Self {
        Self(Routes::new(as_code(&UNTRANSLATED)))
    }
}

impl EntryPoint {
    #[inline(always)]
    pub(super) fn get(&self) -> Ip {
        self.0.threaded()
    }

    #[inline(always)]
    pub(super) fn foreign() -> Ip {
        as_code(&FOREIGN)
    }

    /// Does nothing if the function has been compiled in the meantime.
    pub fn set_interpreted(&self, code: &ThreadedCode) {
        self.0.set_interpreted(as_code(&UNTRANSLATED), code.start().cast_mut());
    }

    pub fn is_compiled(&self) -> bool {
        COMPILED.as_ptr_range().contains(&self.get().cast())
    }

    /// For a function that has been offered machine code.
    pub fn set_compiled(&self) {
        self.0.announce(as_code(&COMPILED[0]));
    }

    pub(super) fn set_machine_code(&self, code: usize, signature: &Signature) {
        let plain = signature.plain.and_then(|plain| PLAIN_RESULTS.iter().position(|&bits| bits == plain.result));
        self.0.set_machine_code(code, as_code(&COMPILED[plain.map_or(0, |index| 1 + index)]));
    }

    /// If `ip` is just past the entry point of a compiled function with a plain signature: the bits of its result.
    #[inline(always)]
    pub(super) fn plain_result(ip: Ip) -> Option<u64> {
        let index = ip.addr().wrapping_sub(COMPILED.as_ptr().addr() + 2 * size_of::<Handler>()) / size_of::<Handler>();
        (index < PLAIN_RESULTS.len()).then(|| PLAIN_RESULTS[index])
    }
}

/// An instruction that the driver executes, with its list of operands.
pub(super) struct SlowInstr {
    pub instr: Instr,
    pub args: Box<[(Operand, Kind)]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CellKind {
    Counter,
    Count,
    Branch,
    /// Counts alternate with jump targets.
    Switch {
        entries: u32,
    },
    Value32,
    Value64,
    Value128,
    /// A value that is a function reference, and so an index.
    Function,
    Type,
    Call,
}

/// The site, kind and first word of each profile cell.
type Cells = Vec<(Pc, CellKind, u32)>;

pub(crate) struct ThreadedCode {
    func: FuncIndex,
    /// The instructions, and then a bit for each of their words, which is set where one starts.
    words: Box<[AtomicU32]>,
    /// The words of the instructions.
    len: u32,
    /// Empty in code from the cache, which leaves them to its encoding.
    slow: Box<[SlowInstr]>,
    /// The length of the bytecode.
    pub instructions: u32,
    pub(super) frame_slots: u32,
    /// The kind and first word of each profile cell, if the profiles are to be saved.
    cells: Box<[(CellKind, u32)]>,
    /// What code from the cache was translated from. The module's file may have changed by the time that is needed.
    body: Option<Box<[u8]>>,
    encoding: OnceLock<Box<Encoding>>,
    quick: OnceLock<Box<quick::Version>>,
}

/// The bytecode, and how it maps to threaded code.
///
/// Most functions never trap, throw, meet the collector or get hot, so this is not kept from the first translation.
/// It is made again when first needed.
pub(crate) struct Encoding {
    pub bytecode: Bytecode,
    pub positions: Vec<Position>,
    cells: Cells,
    slow: Box<[SlowInstr]>,
}

impl Encoding {
    /// The kind and first word of an instruction's profile cell.
    fn cell_at(&self, site: Pc) -> Option<(CellKind, u32)> {
        let (_, kind, word) = self.cells[self.cells.binary_search_by_key(&site, |&(pc, ..)| pc).ok()?];
        Some((kind, word))
    }
}

thread_local! {
    static BUFFERS: RefCell<(Translator, Output)> = RefCell::default();
}

// Inlined into the driver, it could keep the address of one thread's buffers while the fiber moves to another.
#[inline(never)]
fn translate<R>(module: &Program, func: FuncIndex, body: &[u8], keep: impl Fn(&Bytecode, &mut Output) -> R) -> R {
    let run = |(translator, output): &mut (Translator, Output)| {
        let source = module.source();
        let settings = module.settings();
        let options = TranslateOptions {
            settings: settings.code,
            costs: settings.operator_cost(),
            observe_values: settings.speculates(Speculation::Values),
        };
        let bytecode = translator.translate(&source.info, func, body, options);
        let bytecode = bytecode.unwrap_or_else(|error| unreachable!("a validated body failed to decode: {error}"));
        Encoder::encode(source, module.cells(), bytecode, settings, output);
        keep(bytecode, output)
    };
    // The buffers are gone if this runs in the destructor of another thread-local.
    Work::Translation.of(|| {
        BUFFERS.try_with(|buffers| run(&mut buffers.borrow_mut())).unwrap_or_else(|_| run(&mut Default::default()))
    })
}

impl ThreadedCode {
    pub fn new(module: &Program, func: FuncIndex) -> Self {
        translate(module, func, module.source().body(func), |bytecode, output| Self::of(module, func, bytecode, output))
    }

    fn of(module: &Program, func: FuncIndex, bytecode: &Bytecode, output: &mut Output) -> Self {
        let saved_cells = if module.is_cached() { &output.cells[..] } else { &[] };
        Self {
            func,
            words: output.words_and_starts().into_iter().map(AtomicU32::new).collect(),
            len: output.words.len() as u32,
            slow: output.slow.drain(..).collect(),
            instructions: bytecode.instrs.len() as u32,
            frame_slots: bytecode.frame_slots,
            cells: saved_cells.iter().map(|&(_, kind, word)| (kind, word)).collect(),
            body: None,
            encoding: OnceLock::new(),
            quick: OnceLock::new(),
        }
    }

    pub fn encoding(&self, module: &Program) -> &Encoding {
        self.encoding.get_or_init(|| Box::new(self.encode_again(module)))
    }

    pub fn kept_encoding(&self) -> Option<&Encoding> {
        self.encoding.get().map(Box::as_ref)
    }

    pub fn encode_again(&self, module: &Program) -> Encoding {
        let body = self.body.as_deref().unwrap_or_else(|| module.source().body(self.func));
        translate(module, self.func, body, |bytecode, output| {
            let positions = output.positions.clone();
            let cells = output.cells.clone();
            Encoding { bytecode: bytecode.clone(), positions, cells, slow: output.slow.drain(..).collect() }
        })
    }

    pub(super) fn slow(&self, module: &Program, index: u32) -> &SlowInstr {
        self.slow.get(index as usize).unwrap_or_else(|| &self.encoding(module).slow[index as usize])
    }

    pub(super) fn start(&self) -> Ip {
        self.words.as_ptr().cast()
    }

    pub(super) fn ip(&self, position: Position) -> Ip {
        self.words.as_ptr().wrapping_add(position.word as usize).cast()
    }

    /// The instruction that was running, given that `ip` has moved into it or just past it.
    pub(super) fn pc_before(&self, encoding: &Encoding, ip: Ip) -> Pc {
        let word = (ip as usize - self.words.as_ptr() as usize) / 4;
        Pc::from_u32(encoding.positions.partition_point(|position| (position.word as usize) < word) as u32 - 1)
    }

    /// Whether the address is within an instruction, or just past one.
    #[inline]
    pub(super) fn holds(&self, ip: usize) -> bool {
        ip.wrapping_sub(self.start() as usize + 1) < 4 * self.len as usize
    }

    /// As [`Self::pc_before`], for an address that may not be in this code.
    pub fn pc_at(&self, module: &Program, ip: usize) -> Option<Pc> {
        self.holds(ip).then(|| self.pc_before(self.encoding(module), ip as Ip))
    }

    fn cell<T: ProfileCell>(&self, word: u32) -> &T {
        T::over(&self.words[word as usize..])
    }

    /// Only for code that is profiled. It follows the first handler and the three bounds of the frame.
    pub fn entry_counter(&self) -> &Counter {
        self.cell(size_of::<Handler>() as u32 / 4 + 3)
    }

    /// Nothing for a `loop` that never repeats.
    pub fn loop_counter(&self, module: &Program, id: LoopId) -> Option<&Counter> {
        self.loop_counter_by(self.encoding(module), id)
    }

    pub fn loop_counter_by(&self, encoding: &Encoding, id: LoopId) -> Option<&Counter> {
        let (kind, word) = encoding.cell_at(encoding.bytecode.header(id).next())?;
        (kind == CellKind::Counter).then(|| self.cell(word))
    }

    /// The state of a value's cell. All that goes to the cache reads it here, with `conceals` set.
    fn read_value(&self, kind: CellKind, word: u32, conceals: bool) -> Observed<u128> {
        let observed = match kind {
            CellKind::Value64 => self.cell::<ValueCell<2>>(word).read(),
            CellKind::Value128 => self.cell::<ValueCell<4>>(word).read(),
            _ => self.cell::<ValueCell<1>>(word).read(),
        };
        if conceals && kind != CellKind::Function { observed.conceal() } else { observed }
    }

    fn read_type(&self, module: &Program, word: u32) -> Observed<TypeIndex> {
        self.cell::<ValueCell<1>>(word).read().and_then(|id| module.type_with_id(TypeId(id as u32)))
    }

    /// Adds what compiled code has seen at the site of a value, and gives the state that results.
    pub fn widen_value(&self, module: &Program, site: Pc, seen: Observed<u128>) -> Observed<u128> {
        match self.encoding(module).cell_at(site) {
            Some((CellKind::Value32, word)) => self.cell::<ValueCell<1>>(word).widen(seen),
            Some((CellKind::Value64, word)) => self.cell::<ValueCell<2>>(word).widen(seen),
            Some((CellKind::Value128, word)) => self.cell::<ValueCell<4>>(word).widen(seen),
            _ => Observed::Generic,
        }
    }

    /// With `conceals`, the profile has no value that could be a secret.
    pub fn read_profile(&self, module: &Program, encoding: &Encoding, conceals: bool) -> FunctionProfile {
        let sites = encoding.cells.iter().filter_map(|&(pc, kind, word)| {
            let count = |word| self.cell::<Count>(word).get();
            let site = match kind {
                CellKind::Counter | CellKind::Count => SiteProfile::Count(count(word)),
                CellKind::Branch => SiteProfile::Branch { taken: count(word), not_taken: count(word + 1) },
                CellKind::Switch { entries } => {
                    SiteProfile::Switch((0..entries).map(|i| count(word + 2 * i + 1)).collect())
                }
                CellKind::Value32 | CellKind::Value64 | CellKind::Value128 | CellKind::Function => {
                    SiteProfile::Value(self.read_value(kind, word, conceals))
                }
                CellKind::Type => SiteProfile::Type(self.read_type(module, word)),
                CellKind::Call => SiteProfile::Call(self.cell::<CallCell>(word).read()),
            };
            site.has_run().then_some((pc, site))
        });
        FunctionProfile { sites: sites.collect(), ..FunctionProfile::default() }
    }

    /// Replaces every profile. An empty one resets them.
    pub fn write_profile(&self, module: &Program, profile: &FunctionProfile) {
        for &(pc, kind, word) in &self.encoding(module).cells {
            let set = |word, count| self.cell::<Count>(word).set(count);
            match kind {
                CellKind::Counter => self.cell::<Counter>(word).restart_at(profile.count(pc)),
                CellKind::Count => set(word, profile.count(pc)),
                CellKind::Branch => {
                    set(word, profile.branch(pc).0);
                    set(word + 1, profile.branch(pc).1);
                }
                CellKind::Switch { entries } => {
                    let count = |i: u32| profile.switch(pc).and_then(|counts| counts.get(i as usize).copied());
                    (0..entries).for_each(|i| set(word + 2 * i + 1, count(i).unwrap_or(0)));
                }
                CellKind::Value32 | CellKind::Function => self.cell::<ValueCell<1>>(word).write(profile.value(pc)),
                CellKind::Value64 => self.cell::<ValueCell<2>>(word).write(profile.value(pc)),
                CellKind::Value128 => self.cell::<ValueCell<4>>(word).write(profile.value(pc)),
                CellKind::Type => {
                    let id = profile.exact_type(pc).and_then(|ty| Some(module.source().type_ids.get(ty)?.0.into()));
                    self.cell::<ValueCell<1>>(word).write(id);
                }
                CellKind::Call => {
                    self.cell::<CallCell>(word).write(profile.call(pc).unwrap_or(&CallProfile::default()))
                }
            }
        }
    }
}
