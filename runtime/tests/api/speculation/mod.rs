//! Each kind of bet is seen made, lost, and not made again. Code gets hot by repetition, whatever the thresholds are.
//!
//! A module here exports `run`, and perhaps `set`, which is called before it with the same argument. Every result is
//! compared, bit for bit, with the interpreter's.

mod branches;
mod calls;
mod cliffs;
mod instances;
mod passes;
mod pressure;
mod references;
mod regions;
mod storms;
mod tables;
mod values;

use wager::profile::{Code, EventKind, Site, SiteKind, State};
use wager::*;

/// Far more than any threshold needs. Only a failing test gets this far.
const MAX_ROUNDS: usize = 2_000_000;

/// Rounds in which nothing may happen, once the code has settled.
const QUIET_ROUNDS: usize = 500;

struct Guest {
    store: Store<()>,
    module: Module,
    instance: Instance,
    set: Option<Func>,
    run: Func,
}

impl Guest {
    fn new(config: &Config, text: &str) -> Result<Self> {
        let engine = Engine::new(config)?;
        let (module, mut store) = (Module::new(&engine, text)?, Store::new(&engine, ()));
        let instance = Instance::new(&mut store, &module, &[])?;
        let (set, run) = (instance.get_func(&mut store, "set"), instance.get_func(&mut store, "run").unwrap());
        Ok(Self { store, module, instance, set, run })
    }

    /// Gives the bits of the results.
    fn call(&mut self, argument: Val) -> Result<Vec<u128>> {
        if let Some(set) = self.set {
            set.call(&mut self.store, &[argument], &mut [])?;
        }
        let mut results = vec![Val::I32(0); self.run.ty(&self.store).results().len()];
        self.run.call(&mut self.store, &[argument], &mut results)?;
        let bits = |value: &Val| match *value {
            Val::I32(value) => (value as u32).into(),
            Val::I64(value) => (value as u64).into(),
            Val::F32(bits) => bits.into(),
            Val::F64(bits) => bits.into(),
            Val::V128(value) => value.as_u128(),
            _ => panic!("{value:?} is not a number"),
        };
        Ok(results.iter().map(bits).collect())
    }
}

/// A tiered guest beside an interpreted one.
struct Trial {
    guest: Guest,
    oracle: Guest,
}

impl Trial {
    fn new(text: &str) -> Result<Self> {
        Self::with(&mut Config::new(), text)
    }

    fn with(config: &mut Config, text: &str) -> Result<Self> {
        // Shown only if the test fails.
        println!("{text}");
        let guest = Guest::new(config.blocking_compile(true).record_events(true), text)?;
        Ok(Self { guest, oracle: Guest::new(Config::new().tier(Tier::Interpreter), text)? })
    }

    fn stats(&self) -> Stats {
        self.guest.store.engine().stats()
    }

    /// Goes round the arguments for as long as `goes_on` says, which is given the number of rounds so far.
    fn repeat(&mut self, arguments: &[Val], mut goes_on: impl FnMut(&Self, usize) -> bool) -> Result<()> {
        let expected = arguments.iter().map(|&argument| self.oracle.call(argument)).collect::<Result<Vec<_>>>()?;
        for round in 0..MAX_ROUNDS {
            if !goes_on(self, round) {
                assert_eq!(self.stats().failed_compilations, 0);
                return Ok(());
            }
            for (&argument, expected) in arguments.iter().zip(&expected) {
                assert_eq!(&self.guest.call(argument)?, expected, "for {argument:?} in round {round}");
            }
        }
        panic!("no end: {:?}", self.stats())
    }

    /// The machine code for the start of a function.
    fn code(&self, name: &str) -> Option<Code> {
        let function = self.guest.module.profile().functions.into_iter().find(|found| found.symbol.name == name)?;
        function.code.into_iter().find(|code| code.loop_offset.is_none())
    }

    /// Repeats until the function has newer code than it has now.
    fn until_compiled(&mut self, name: &str, arguments: &[Val]) -> Result<()> {
        let generation = |trial: &Self| trial.code(name).map(|code| code.generation);
        let (before, mut compilations) = (generation(self), self.stats().compilations);
        self.repeat(arguments, |trial, _| {
            let now = trial.stats().compilations;
            std::mem::replace(&mut compilations, now) == now || generation(trial) == before
        })
    }

    fn assert_no_deopt(&mut self, arguments: &[Val]) -> Result<()> {
        let before = self.stats().deopts;
        self.repeat(arguments, |_, round| round < QUIET_ROUNDS)?;
        assert_eq!(self.stats().deopts, before);
        Ok(())
    }

    /// The module's first site of this kind.
    fn site(&self, kind: SiteKind) -> Site {
        let sites = self.guest.module.profile().functions.into_iter().flat_map(|function| function.sites);
        sites.filter(|site| site.kind == kind).min_by_key(|site| site.offset).expect("the site is profiled")
    }

    /// Compiles `run` on the usual arguments, and breaks its bet with the odd one. Gives the site before and after.
    fn lose_bet(&mut self, kind: SiteKind, reason: &str, usual: &[Val], odd: Val) -> Result<[Site; 2]> {
        self.until_compiled("run", usual)?;
        self.assert_no_deopt(usual)?;
        let before = self.site(kind);
        assert_eq!((self.stats().deopts, before.has_deoptimized), (0, false));

        self.repeat(&[odd], |_, round| round == 0)?;
        assert_eq!(self.stats().deopts, 1);
        let event = self.guest.module.profile().events.pop().unwrap();
        let EventKind::Deopt { reason: given, site_offset, .. } = &event.kind else { panic!("{event:?}") };
        assert_eq!((&**given, *site_offset), (reason, before.offset));
        let after = self.site(kind);
        assert!(after.has_deoptimized, "{after:?}");

        let all = [usual, &[odd]].concat();
        self.until_compiled(&event.function.name, &all)?;
        self.assert_no_deopt(&all)?;
        Ok([before, after])
    }

    /// The same for a profile that holds one value or type, which must be displayed as `shown`.
    fn lose_constant(&mut self, kind: SiteKind, usual: Val, shown: &str, odd: Val) -> Result<()> {
        let reason = if kind == SiteKind::Type { "type changed" } else { "value changed" };
        let [before, after] = self.lose_bet(kind, reason, &[usual], odd)?;
        assert_eq!((before.state, seen(&before)), (State::Constant, vec![shown]));
        assert_eq!((after.state, seen(&after), after.unrecorded), (State::Generic, vec![], 1.0));
        Ok(())
    }
}

/// In alphabetical order.
fn seen(site: &Site) -> Vec<&str> {
    let mut values: Vec<_> = site.outcomes.iter().map(|outcome| &*outcome.value).collect();
    values.sort_unstable();
    values
}

fn ints(values: &[i32]) -> Vec<Val> {
    values.iter().copied().map(Val::I32).collect()
}
