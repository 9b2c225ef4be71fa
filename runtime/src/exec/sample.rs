//! Walks the Wasm frames of a thread that the sampling signal has interrupted, at any instruction.
//!
//! Unlike [`super::frames`], this can rely on little: a frame may be half built, and a store's last exit long gone. So it
//! trusts only the lists of fibers and of entries, which are whole at every instruction. All else is read through a
//! [`StackView`], which refuses an address outside the fiber's stacks, and is checked before it is followed. A sample
//! holds bare addresses, and what they mean is looked up later, among the code that is known to be alive.

use super::stacks::StackView;
use super::thread::Thread;
use super::{Entry, Fiber};
use crate::sys::{self, CodeBlock, Interrupted, StackNotes};
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

/// How many stores can be told apart while their calls are nested in one another.
const NESTED_STORES: usize = 8;

/// The kinds of the runtime's own work that a profile tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Work {
    Translation = 1,
    Compile,
    Deopt,
    Lookahead,
}

impl Work {
    /// Samples within `run` are of this work. It runs no Wasm.
    pub fn of<T>(self, run: impl FnOnce() -> T) -> T {
        sys::sampled_as(self as usize, run)
    }

    /// Any other label is zero.
    fn from_label(label: usize) -> Option<Self> {
        [Self::Translation, Self::Compile, Self::Deopt, Self::Lookahead]
            .into_iter()
            .find(|&work| work as usize == label)
    }
}

/// One frame of a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sampled {
    /// The outer frames of a deep recursion.
    Folded,
    /// Frames that could not be read.
    Unknown,
    /// Machine code that was interrupted at this address.
    Running(usize),
    /// Machine code that is to be returned to at this address.
    Waiting(usize),
    /// The function whose cell has this address.
    Interpreted(usize),
    /// The host's code. If the interpreter has called it, this is the position in threaded code, and otherwise zero.
    Host(usize),
    /// The same for the runtime's.
    Runtime(usize),
    Work(Work),
}

impl Sampled {
    /// No address of a program has the bits from here on.
    const TAG_SHIFT: u32 = usize::BITS - 3;

    fn to_word(self) -> usize {
        let (tag, address) = match self {
            Self::Folded => return sys::FOLDED,
            Self::Unknown => (1, 0),
            Self::Running(address) => (2, address),
            Self::Waiting(address) => (3, address),
            Self::Interpreted(address) => (4, address),
            Self::Host(address) => (5, address),
            Self::Runtime(address) => (6, address),
            Self::Work(work) => (7, work as usize),
        };
        tag << Self::TAG_SHIFT | address
    }

    pub fn from_word(word: usize) -> Self {
        let address = word % (1 << Self::TAG_SHIFT);
        match word >> Self::TAG_SHIFT {
            _ if word == sys::FOLDED => Self::Folded,
            2 => Self::Running(address),
            3 => Self::Waiting(address),
            4 => Self::Interpreted(address),
            5 => Self::Host(address),
            6 => Self::Runtime(address),
            7 => Work::from_label(address).map_or(Self::Unknown, Self::Work),
            _ => Self::Unknown,
        }
    }
}

/// The walk of one entry's frames.
pub(crate) struct SampleWalk<'a> {
    pub stack: StackView<'a>,
    notes: &'a mut StackNotes,
    entry: &'a Entry,
}

/// What a frame pointer points to, before it has been checked.
#[derive(Clone, Copy)]
struct Link {
    caller: usize,
    return_address: usize,
}

/// Runs in a signal handler. `label` is what [`sys::sampled_as`] has been told.
pub(super) fn walk(interrupted: &Interrupted<'_>, label: usize, notes: &mut StackNotes) {
    Thread::with(|thread| {
        // For each store, the exit of its next entry. Those of its innermost are in its cells.
        let mut exits = [(0, 0); NESTED_STORES];
        let mut inner: Option<&Entry> = None;
        for fiber in std::iter::successors(thread.fiber(), |fiber| Fiber::outer(fiber)) {
            for entry in fiber.entries() {
                let store = entry.cells() as usize;
                let known = exits.iter().position(|&(cells, _)| cells == store);
                let exit = known.map_or_else(|| entry.last_exit_of_store(), |index| exits[index].1);
                exits[..=known.unwrap_or(NESTED_STORES - 1)].rotate_right(1);
                exits[0] = (store, entry.outer_exit());

                let mut walk = SampleWalk { stack: fiber.stacks.view(), notes, entry };
                let outcome = match inner.replace(entry) {
                    None => walk.innermost(interrupted, label, exit),
                    Some(inner) => walk.outer(inner.is_from_host, exit),
                };
                if outcome.is_break() {
                    return;
                }
            }
        }
    });
}

impl SampleWalk<'_> {
    pub fn push(&mut self, frame: Sampled) -> ControlFlow<()> {
        self.notes.push(frame.to_word())
    }

    fn innermost(&mut self, interrupted: &Interrupted<'_>, label: usize, exit: usize) -> ControlFlow<()> {
        let (pc, stack_pointer) = (interrupted.pc(), interrupted.stack_pointer());
        let frame_pointer = interrupted.frame_pointer() as usize;
        let read = |address| self.stack.read(address);
        let unsaved = interrupted.return_address(read).filter(|_| interrupted.is_frameless(read));
        let frameless = unsaved.map(|return_address| Link { caller: frame_pointer, return_address });
        let interpreter = self.entry.interpreter();
        let running = interpreter.filter(|frames| frames.runs_handlers());
        // Quick code runs in the interpreter's frames.
        if sys::is_generated_code(pc) && running.is_none() {
            let start = CodeBlock::start_of(pc);
            self.push(if start.is_some() { Sampled::Running(pc) } else { Sampled::Runtime(0) })?;
            let is_being_linked = start.is_some_and(|start| interrupted.may_be_linking(start))
                && self.stack.read(stack_pointer) == Some(frame_pointer);
            let link = frameless.or_else(|| self.link_at(if is_being_linked { stack_pointer } else { frame_pointer }));
            return self.compiled_frames(link);
        }
        if let Some(work) = Work::from_label(label) {
            self.push(Sampled::Work(work))?;
            return self.waiting_frames(exit);
        }
        if let Some(frames) = running {
            frames.sample(self, Some(interrupted))?;
            return self.compiled_frames(self.link_at(exit));
        }
        let is_in_host = self.entry.is_in_host().load(Relaxed);
        if is_in_host || interpreter.is_some() {
            self.push(self.native_frame(is_in_host))?;
            return self.waiting_frames(exit);
        }
        // A copy by the C library leaves no exit, and a stub has left none in its first instructions.
        self.push(Sampled::Runtime(0))?;
        let live = |address| self.link_at(address).filter(|_| address >= stack_pointer);
        let candidates = [frameless, live(exit), live(frame_pointer)];
        let link = candidates.into_iter().flatten().find(|&link| self.is_last(link) || self.is_compiled(link));
        link.map_or(ControlFlow::Continue(()), |link| self.compiled_frames(Some(link)))
    }

    fn outer(&mut self, is_in_host: bool, exit: usize) -> ControlFlow<()> {
        if is_in_host {
            self.push(self.native_frame(true))?;
        }
        self.waiting_frames(exit)
    }

    fn native_frame(&self, is_in_host: bool) -> Sampled {
        let position = self.entry.interpreter().map_or(0, |frames| frames.last_stop());
        if is_in_host { Sampled::Host(position) } else { Sampled::Runtime(position) }
    }

    fn waiting_frames(&mut self, exit: usize) -> ControlFlow<()> {
        if let Some(frames) = self.entry.interpreter() {
            frames.sample(self, None)?;
        }
        // An entry that is only beginning or ending has no exit.
        self.link_at(exit).map_or(ControlFlow::Continue(()), |link| self.compiled_frames(Some(link)))
    }

    fn link_at(&self, address: usize) -> Option<Link> {
        let (caller, return_address) = (self.stack.read(address)?, self.stack.read(address + size_of::<usize>())?);
        // Callers lie above, so a walk ends. A fiber's first entry is on another stack.
        (caller > address || caller == self.entry.frame_pointer()).then_some(Link { caller, return_address })
    }

    fn is_last(&self, link: Link) -> bool {
        link.caller == self.entry.frame_pointer()
    }

    fn is_compiled(&self, link: Link) -> bool {
        sys::is_generated_code(link.return_address) && self.link_at(link.caller).is_some()
    }

    fn compiled_frames(&mut self, mut next: Option<Link>) -> ControlFlow<()> {
        loop {
            match next {
                Some(link) if self.is_last(link) => return ControlFlow::Continue(()),
                Some(link) if sys::is_generated_code(link.return_address) => {
                    self.push(Sampled::Waiting(link.return_address))?;
                    next = self.link_at(link.caller);
                }
                _ => return self.push(Sampled::Unknown),
            }
        }
    }
}
