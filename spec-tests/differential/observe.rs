//! Runs a case in one engine and writes down all that a program could notice.
//!
//! A case is a `.wast` script of commands alone: modules, registrations and calls.

use anyhow::{Result, bail};
use std::collections::BTreeMap;
use std::time::Duration;
use wager::{Engine, Extern, Store, ThrownException, Trap};
use wager_spec_tests::{Session, describe_value};
use wast::parser::{self, ParseBuffer};
use wast::token::Id;
use wast::{Wast, WastDirective};

/// Fuel for one command. A case that needs more does not end, or asks a bulk operator for a huge count.
const AMPLE_FUEL: u64 = 50_000_000;

/// Time for one command, which tells those two apart.
const AMPLE_TIME: Duration = Duration::from_secs(1);

/// How much fuel each command gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fuel {
    /// The engine counts none, which gives different code.
    Off,
    /// As `Off`, with a timeout.
    Timed,
    Ample,
    /// As `Ample`, handed out a unit at a time. The guest is suspended at each check of it, and of the deadline.
    Yielding,
    /// Every third call gets so little that it may be cut short.
    Scarce,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Results, in a script's notation.
    Returned(Vec<String>),
    Trapped(Trap),
    Threw,
}

/// What one command did.
#[derive(Debug)]
pub struct Step {
    /// Where the command's opening parenthesis is in the case.
    pub offset: usize,
    /// The export, if the command is a call.
    pub called: Option<String>,
    pub outcome: Outcome,
    pub fuel_used: Option<u64>,
    /// Exported globals afterwards.
    pub globals: BTreeMap<ExportName, String>,
    /// The engine's count so far.
    pub deopts: u64,
}

impl Step {
    /// Tiers need different amounts of stack and heap, so they may part ways at a step that ran out.
    pub fn ran_out(&self) -> bool {
        matches!(self.outcome, Outcome::Trapped(Trap::StackOverflow | Trap::AllocationTooLarge))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ExportName {
    pub instance: String,
    pub field: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct MemoryImage {
    pub is_64: bool,
    /// The maximum in pages, which a shared memory's import has to state.
    pub shared_maximum: Option<u64>,
    pub bytes: Vec<u8>,
}

/// A whole run. It ends early at a module that traps, and at a step that runs out of stack or heap.
#[derive(Default)]
pub struct Transcript {
    pub steps: Vec<Step>,
    /// Exported memories at the end.
    pub memories: BTreeMap<ExportName, MemoryImage>,
}

/// Fails if the case is not a script of valid modules and well-typed calls, or with [`Trap::OutOfFuel`] if ample
/// fuel is not enough.
pub fn observe(engine: &Engine, fuel: Fuel, case: &str) -> Result<Transcript> {
    let buffer = ParseBuffer::new(case)?;
    let mut session = Session::new(engine)?;
    if fuel == Fuel::Yielding {
        session.yield_at_every_check()?;
    }
    let (mut transcript, mut instances) = (Transcript::default(), Vec::new());
    for (index, command) in parser::parse::<Wast<'_>>(&buffer)?.directives.into_iter().enumerate() {
        let offset = case[..command.span().offset()].rfind('(').unwrap_or(0);
        let (called, created) = match &command {
            WastDirective::Invoke(call) => (Some(call.name.to_owned()), None),
            WastDirective::Module(module) => (None, module.name()),
            WastDirective::ModuleInstance { instance, .. } => (None, *instance),
            _ => (None, None),
        };
        let budget = budget(fuel, index, called.is_some());
        if let Some(budget) = budget {
            session.store().set_fuel(budget)?;
        }
        if fuel == Fuel::Timed {
            session.store().set_timeout(AMPLE_TIME)?;
        }
        let outcome = perform(&mut session, command)?;
        let fuel_used = budget.map(|budget| session.store().get_fuel().map(|left| budget - left)).transpose()?;
        if fuel == Fuel::Ample && outcome == Outcome::Trapped(Trap::OutOfFuel) {
            bail!(Trap::OutOfFuel);
        } else if outcome == Outcome::Trapped(Trap::Interrupt) {
            bail!("a command does not end within {AMPLE_FUEL} units of fuel, nor within {AMPLE_TIME:?}");
        }

        let no_instance = called.is_none() && !matches!(outcome, Outcome::Returned(_));
        instances.extend(created.filter(|_| !no_instance));
        let globals = read_exports(&mut session, &instances, |store, export| {
            let value = export.into_global()?.get(&mut *store);
            Some(describe_value(store, &value))
        })?;
        let step = Step { offset, called, outcome, fuel_used, globals, deopts: engine.stats().deopts };
        let is_last = no_instance || step.ran_out();
        transcript.steps.push(step);
        if is_last {
            break;
        }
    }
    transcript.memories = read_exports(&mut session, &instances, read_memory)?;
    Ok(transcript)
}

fn budget(fuel: Fuel, index: usize, is_call: bool) -> Option<u64> {
    match fuel {
        Fuel::Off | Fuel::Timed => None,
        Fuel::Scarce if is_call && index % 3 == 2 => {
            let mut rng = fastrand::Rng::with_seed(index as u64);
            let magnitude = rng.u32(3..13);
            Some(rng.u64(..1 << magnitude))
        }
        Fuel::Ample | Fuel::Yielding | Fuel::Scarce => Some(AMPLE_FUEL),
    }
}

fn perform(session: &mut Session, command: WastDirective<'_>) -> Result<Outcome> {
    match session.perform(command) {
        Ok(values) => Ok(Outcome::Returned(values.iter().map(|v| describe_value(session.store(), v)).collect())),
        Err(error) if error.is::<ThrownException>() => Ok(Outcome::Threw),
        Err(error) => error.downcast_ref().map(|trap| Outcome::Trapped(*trap)).ok_or(error),
    }
}

fn read_exports<T>(
    session: &mut Session,
    instances: &[Id<'_>],
    read: impl Fn(&mut Store<()>, Extern) -> Option<T>,
) -> Result<BTreeMap<ExportName, T>> {
    let mut found = BTreeMap::new();
    for id in instances {
        let exports = session.exports(Some(*id))?.to_vec();
        for (field, export) in exports {
            if let Some(value) = read(session.store(), export) {
                found.insert(ExportName { instance: id.name().to_owned(), field }, value);
            }
        }
    }
    Ok(found)
}

fn read_memory(store: &mut Store<()>, export: Extern) -> Option<MemoryImage> {
    let (ty, bytes) = match export {
        Extern::Memory(memory) => (memory.ty(&*store), memory.data(&*store).to_vec()),
        // SAFETY: a case starts no threads, so nothing writes to the memory during the read.
        Extern::SharedMemory(memory) => (memory.ty(), memory.data().iter().map(|b| unsafe { *b.get() }).collect()),
        _ => return None,
    };
    Some(MemoryImage { is_64: ty.is_64(), shared_maximum: ty.maximum().filter(|_| ty.is_shared()), bytes })
}
