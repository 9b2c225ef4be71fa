//! Gives threaded code its [quick code](wager_compiler::quick), and leads the interpreter there.
//!
//! One pass over the instructions follows the ways that their profiles have seen. Wherever the interpreter may be
//! running, such as after a call or a stop, the next handler whose address is aligned is replaced by an entry of the
//! quick code. That is one store, and the two do the same, so other threads may be anywhere in the function.
//!
//! A later version covers more of the function. The earlier ones last as long as it does, so none is ever freed under a
//! thread.

use super::ThreadedCode;
use super::reader::{Lists, Reader};
use crate::exec::QUICK_PREFIX;
use crate::interpreter::encode::forms::Forms;
use crate::interpreter::machine::dispatch::handler_of;
use crate::interpreter::machine::frame::{FRAME_HEADER_BYTES, FrameHeader, Ip, ReturnTrailer};
use crate::interpreter::machine::operand::as_one_word;
use crate::interpreter::steps::control::Faulted;
use crate::interpreter::{Counter, FunctionCell, Program};
use crate::sys::{CodeBlock, CodeSpace, fork};
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};
use wager_compiler::quick::{Backend, Instruction, Layout, Op, QuickCode};

/// Positions are to fit an instruction, with room to spare.
const MAX_WORDS: u32 = 1 << 26;

/// How control can come to an instruction.
const FROM_QUICK_CODE: u8 = 1;
const FROM_INTERPRETER: u8 = 2;

/// Which of a function's instructions get quick code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coverage {
    Seen,
    All,
}

pub(super) struct Version {
    block: CodeBlock,
    bytes: usize,
    accesses: Box<[(u32, u32)]>,
    /// The position and the handler of each entry, ascending.
    replaced: Box<[(u32, u64)]>,
    next: OnceLock<Box<Version>>,
}

fn layout() -> Layout {
    const { assert!(offset_of!(FrameHeader, zero) == offset_of!(FrameHeader, loop_ticks) + 8) };
    let in_header = |offset: usize| offset as i32 - FRAME_HEADER_BYTES as i32;
    let in_trailer = |offset: usize| in_header(offset_of!(FrameHeader, trailer) + offset);
    Layout {
        return_ip: in_header(offset_of!(FrameHeader, return_ip)),
        function: in_header(offset_of!(FrameHeader, function)),
        zeros: in_header(offset_of!(FrameHeader, loop_ticks)),
        trailer: in_trailer(0),
        result_slot: in_trailer(offset_of!(ReturnTrailer, results)),
        frame_distance: in_trailer(offset_of!(ReturnTrailer, frame_distance)),
        entry_point: offset_of!(FunctionCell, entry_point.0.threaded) as i32,
        due: Counter::DUE_OFFSET,
        on_fault: handler_of::<Faulted>() as usize as u64,
    }
}

fn forms() -> &'static Forms {
    static FORMS: OnceLock<Forms> = OnceLock::new();
    FORMS.get().unwrap_or_else(|| fork::without_fork(|| FORMS.get_or_init(Forms::new)))
}

impl ThreadedCode {
    fn versions(&self) -> impl Iterator<Item = &Version> {
        std::iter::successors(self.quick.get(), |version| version.next.get()).map(Box::as_ref)
    }

    pub fn quick_versions(&self) -> usize {
        self.versions().count()
    }

    /// Makes a version and puts it into service, if it is at least `least_growth` percent larger than the last. Gives
    /// its addresses. No two threads may be in this for one function.
    pub fn add_quick_code(
        &self,
        module: &Program,
        (coverage, least_growth): (Coverage, usize),
        space: impl FnOnce() -> io::Result<CodeSpace>,
    ) -> Option<Range<usize>> {
        let is_possible = cfg!(quick_code) && self.len <= MAX_WORDS;
        let mut backend = is_possible.then(|| wager_compiler::quick_backend(&module.settings().target, layout()))??;
        let replaced = self.feed(module, coverage, &mut *backend);
        let QuickCode { bytes, entries, accesses } = backend.finish();
        let last = self.versions().last();
        if entries.is_empty() || last.is_some_and(|last| 100 * bytes.len() < (100 + least_growth) * last.bytes) {
            return None;
        }
        let block = space().and_then(|space| space.add(bytes.len(), &[])).ok()?;
        block.write(QUICK_PREFIX, &bytes, &[]).ok()?;
        let start = block.start();
        let (accesses, replaced) = (accesses.into(), replaced.into());
        let version = Version { block, bytes: bytes.len(), accesses, replaced, next: OnceLock::new() };
        // A fault must find the version, so it is listed before anything leads to it.
        last.map_or(&self.quick, |last| &last.next).set(Box::new(version)).ok()?;
        for (position, offset) in entries {
            self.handler_at(position)?.store(start as u64 + u64::from(offset), Release);
        }
        Some(start..start + bytes.len())
    }

    /// Gives every handler its place back.
    pub fn leave_quick_code(&self) {
        for &(position, handler) in self.versions().flat_map(|version| &version.replaced) {
            self.handler_at(position).into_iter().for_each(|word| word.store(handler, Release));
        }
    }

    /// The position after the instruction whose quick code has faulted at this address.
    #[cold]
    pub(in crate::interpreter) fn ip_after_fault(&self, pc: usize) -> Ip {
        let find = |version: &Version| {
            let offset = u32::try_from(pc.checked_sub(version.block.start())?).ok()?;
            Some(version.accesses[version.accesses.binary_search_by_key(&offset, |&(offset, _)| offset).ok()?].1)
        };
        let Some(position) = self.versions().find_map(find) else {
            eprintln!("wager: quick code faulted at {pc:#x}, where no trap is expected");
            std::process::abort()
        };
        self.start().wrapping_byte_add(position as usize)
    }

    fn handler_at(&self, position: u32) -> Option<&AtomicU64> {
        as_one_word(self.words[position as usize / 4..].first_chunk()?)
    }

    fn original_handler(&self, position: u32) -> Option<u64> {
        self.versions().find_map(|Version { replaced, .. }| {
            Some(replaced[replaced.binary_search_by_key(&position, |&(position, _)| position).ok()?].1)
        })
    }

    /// The position of each instruction, and that of the end.
    fn positions(&self) -> impl Iterator<Item = u32> {
        let in_group = |(bits, group): (&std::sync::atomic::AtomicU32, u32)| {
            let rests = std::iter::successors(Some(bits.load(Relaxed)), |&bits| Some(bits & bits.wrapping_sub(1)));
            rests.take_while(|&bits| bits != 0).map(move |bits| 4 * (32 * group + bits.trailing_zeros()))
        };
        self.words[self.len as usize..].iter().zip(0..).flat_map(in_group).chain([4 * self.len])
    }

    /// Hands the back end each instruction that control can come to. Gives the position and the handler of each entry.
    fn feed(&self, module: &Program, coverage: Coverage, backend: &mut dyn Backend) -> Vec<(u32, u64)> {
        let (forms, mut reader, mut lists) = (forms(), Reader::new(module, &self.words), Lists::default());
        let mut replaced = Vec::new();
        // By pairs of words, since no instruction is shorter.
        let mut arrivals = vec![0; self.len as usize / 2 + 1];
        arrivals[0] = FROM_INTERPRETER;
        let mut following = 0;
        for next in self.positions().skip(1) {
            let position = std::mem::replace(&mut following, next);
            let arrival = match arrivals[position as usize / 8] {
                0 if coverage == Coverage::Seen => continue,
                0 => FROM_INTERPRETER,
                arrival => arrival,
            };
            let mut handler = reader.begin(position);
            let form = forms.of(handler).or_else(|| {
                handler = self.original_handler(position)?;
                forms.of(handler)
            });
            let mut go_to = |position: u32, arrival| arrivals[position as usize / 8] |= arrival;
            let Some(op) = form.and_then(|form| reader.op(form, &mut lists)).filter(|op| backend.supports(op)) else {
                go_to(next, FROM_INTERPRETER);
                continue;
            };
            let is_entry = arrival & FROM_INTERPRETER != 0 && self.handler_at(position).is_some();
            replaced.extend(is_entry.then_some((position, handler)));
            backend.add(&Instruction { op, position, next, handler, is_entry });

            let onward = if is_entry { FROM_QUICK_CODE } else { arrival };
            let mut follow = |target: u32, count: u32| {
                if coverage == Coverage::All || reader.peek(count) != 0 {
                    go_to(target, onward);
                }
            };
            match op {
                Op::Branch { target, counts, .. } => {
                    follow(target, counts);
                    follow(next, counts + 4);
                }
                Op::Switch { targets, counts, .. } => {
                    targets.iter().zip((counts..).step_by(8)).for_each(|(&target, count)| follow(target, count));
                }
                Op::Jump(target) => go_to(target, onward),
                Op::Return(_) | Op::Call { trailer: None, .. } => {}
                Op::Call { .. } | Op::Enter { .. } | Op::LoopHeader { .. } => go_to(next, FROM_INTERPRETER),
                _ => go_to(next, onward),
            }
        }
        replaced
    }
}
