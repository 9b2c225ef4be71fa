//! A guest's interpreter is specialized on its script, and nothing that the guest or the host can see is changed by that.

mod limits;
mod linked;
mod rewriting;
mod sharing;

use crate::support::{call, with_engine};
use Op::*;
use wager::*;

/// Where the main script is, and a function that it may call.
const SCRIPT: i32 = 0x1000;
const FUNCTION: i32 = 0x1800;

/// The trips of a run in training. An instruction that waits for a larger count does nothing there.
const TRIPS: i32 = 1000;
const LATE: i32 = 1500;
const LONG: i32 = 2000;

/// Far more than any threshold needs. Only a failing test gets this far.
const MAX_RUNS: usize = 20_000;

/// The opcodes of `interpreter.wat`. `n` counts the trips that are left.
#[derive(Clone, Copy)]
enum Op {
    Halt,
    Add,
    Multiply,
    Xor,
    /// Counts `n` down, and jumps by so many words unless it is zero.
    Loop,
    /// Calls the host, which gives the next pc.
    Visit,
    /// Divides by `n` less the operand, in a helper.
    Divide,
    /// Loads from `n` times the operand.
    Load,
    /// Runs the script at the operand in a nested call.
    Call,
    /// Changes the opcode and the operand of the next instruction, when `n` is the operand.
    Patch,
    /// Moves the main script and clears where it was, when `n` is the operand.
    Move,
    Set,
    /// Counts `n` up, stores it at address 4, and reads a flag from address 0.
    Acquire,
    /// Jumps by so many words unless that flag was set.
    Wait,
}

type Instruction = (Op, i32);

fn word((op, operand): Instruction) -> i32 {
    operand << 8 | op as i32
}

/// A loop of some arithmetic and then `body`.
fn looping(body: &[Instruction]) -> Vec<Instruction> {
    [&[(Add, 7), (Multiply, 3), (Xor, 1)], body, &[(Loop, -4 - body.len() as i32), (Halt, 0)]].concat()
}

fn interpreter(engine: &Engine, memory: &str) -> Result<Module> {
    Module::new(engine, include_str!("interpreter.wat").replace("(; memory ;)", memory))
}

/// What the host does at a `Visit`, given `n` and the pc.
type Visitor = fn(&mut Caller<'_, ()>, i32, i32) -> i32;

struct Guest {
    store: Store<()>,
    module: Module,
    instance: Instance,
}

impl Guest {
    fn new(engine: &Engine, script: &[Instruction]) -> Result<Self> {
        Self::visited(engine, script, |_, _, pc| pc)
    }

    fn visited(engine: &Engine, script: &[Instruction], visitor: Visitor) -> Result<Self> {
        let mut guest = Self::of(&interpreter(engine, r#"(memory (export "memory") 1)"#)?, visitor, None)?;
        guest.write(SCRIPT, script)?;
        Ok(guest)
    }

    fn of(module: &Module, visitor: Visitor, memory: Option<&SharedMemory>) -> Result<Self> {
        let mut store = Store::new(module.engine(), ());
        // This fails where the engine counts no fuel.
        _ = store.set_fuel(u64::MAX / 2);
        store.set_epoch_deadline(1);
        let visit = Func::wrap(&mut store, move |mut caller: Caller<'_, ()>, n, pc| visitor(&mut caller, n, pc));
        let imports: Vec<Extern> = [visit.into()].into_iter().chain(memory.map(|it| it.clone().into())).collect();
        let instance = Instance::new(&mut store, module, &imports)?;
        Ok(Self { store, module: module.clone(), instance })
    }

    fn poke(&mut self, address: i32, value: i32) -> Result<()> {
        call(&mut self.store, self.instance, "poke", (address, value))
    }

    fn write(&mut self, address: i32, script: &[Instruction]) -> Result<()> {
        (address..).step_by(4).zip(script).try_for_each(|(at, &instruction)| self.poke(at, word(instruction)))
    }

    fn run(&mut self, trips: i32) -> Result<i32> {
        call(&mut self.store, self.instance, "run", (SCRIPT, trips))
    }

    fn regions(&self) -> RegionStats {
        self.store.engine().stats().regions
    }

    /// Runs until there is a new region, and on until compiles and exits have stopped. Each run must give `expected`.
    fn train(&mut self, expected: i32) -> Result<()> {
        const QUIET_RUNS: usize = 40;
        let (before, mut events, mut quiet_runs) = (self.regions().compilations, 0, 0);
        // Otherwise generic code bets on the count, and a longer run leaves it before it reaches a region.
        self.run(2)?;
        for _ in 0..MAX_RUNS {
            assert_eq!(self.run(TRIPS)?, expected);
            let stats = self.store.engine().stats();
            let is_served = stats.regions.compilations > before
                && self.module.profile().regions.iter().any(|region| region.is_in_service);
            let events_now = stats.compilations + stats.regions.exits;
            quiet_runs = if is_served && events_now == events { quiet_runs + 1 } else { 0 };
            events = events_now;
            if quiet_runs == QUIET_RUNS {
                return Ok(());
            }
        }
        panic!("no region: {:?}", self.store.engine().stats())
    }

    /// Asserts that the action takes an exit, which shows that it ran in a region.
    #[track_caller]
    fn exiting<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.regions().exits;
        let result = action(self);
        assert!(self.regions().exits > before, "{:?}", self.regions());
        result
    }

    /// Shows that the script's loop still runs in a region, by spoiling it.
    #[track_caller]
    fn assert_runs_in_region(mut self) -> Result<()> {
        self.write(SCRIPT + 4, &[(Multiply, 9)])?;
        self.exiting(|guest| guest.run(TRIPS)).map(drop)
    }
}

fn interpreting() -> Result<Engine> {
    Engine::new(Config::new().tier(Tier::Interpreter))
}

/// At the usual thresholds, and with regions that rest on a few dispatches.
fn in_each_mode(adjust: impl Fn(&mut Config) -> &mut Config, test: impl Fn(&Engine) -> Result<()>) -> Result<()> {
    [Config::new().blocking_compile(true), Config::new().stress([Stress::TierUp])]
        .into_iter()
        .try_for_each(|config| with_engine(adjust(config.verify_compiler(true).record_events(true)), &test))
}

/// A guest with a region for its script, and one that is only interpreted.
fn trained(engine: &Engine, new: impl Fn(&Engine) -> Result<Guest>) -> Result<(Guest, Guest)> {
    let (mut guest, mut oracle) = (new(engine)?, new(&interpreting()?)?);
    guest.train(oracle.run(TRIPS)?)?;
    Ok((guest, oracle))
}

#[test]
fn a_script_that_ends_with_a_memory_of_small_pages_gets_no_region() -> Result<()> {
    let script = looping(&[]);
    let expected = Guest::new(&interpreting()?, &script)?.run(TRIPS)?;
    let memory = format!("(memory {} (pagesize 1))", SCRIPT as usize + 4 * script.len());
    in_each_mode(
        |config| config,
        |engine| {
            let mut guest = Guest::of(&interpreter(engine, &memory)?, |_, _, pc| pc, None)?;
            guest.write(SCRIPT, &script)?;
            for _ in 0..MAX_RUNS / 10 {
                assert_eq!(guest.run(TRIPS)?, expected);
            }
            assert!(engine.stats().compilations > 0);
            assert_eq!(guest.regions(), RegionStats::default());
            Ok(())
        },
    )
}

#[test]
fn a_loop_that_is_cut_short_by_its_first_region_fits_a_later_one() -> Result<()> {
    const LENGTH: i32 = 1500;
    let script = looping(&Vec::from_iter((0..LENGTH).map(|at| (Xor, at))));
    let expected = Guest::new(&interpreting()?, &script)?.run(TRIPS)?;
    with_engine(Config::new().blocking_compile(true).record_events(true), |engine| {
        let mut guest = Guest::new(engine, &script)?;
        let sizes = |guest: &Guest| Vec::from_iter(guest.module.profile().regions.iter().map(|it| it.positions as i32));
        for _ in 0..MAX_RUNS / 10 {
            assert_eq!(guest.run(TRIPS)?, expected);
            if sizes(&guest).iter().any(|&positions| positions > LENGTH) {
                assert!(sizes(&guest).iter().any(|positions| (LENGTH / 2..LENGTH).contains(positions)));
                return guest.assert_runs_in_region();
            }
        }
        panic!("no region holds the whole loop: {:?}", sizes(&guest))
    })
}

#[test]
fn only_the_switch_for_interpreters_gives_regions() -> Result<()> {
    use Speculation::*;
    let script = looping(&[(Divide, LATE)]);
    let expected = Guest::new(&interpreting()?, &script)?.run(TRIPS)?;
    in_each_mode(|config| config.speculate([Interpreters]), |engine| Guest::new(engine, &script)?.train(expected))?;
    in_each_mode(
        |config| config.speculate([Values, Calls, Branches, Types]),
        |engine| {
            let mut guest = Guest::new(engine, &script)?;
            for _ in 0..MAX_RUNS / 10 {
                assert_eq!(guest.run(TRIPS)?, expected);
            }
            assert!(engine.stats().compilations > 0);
            assert_eq!(guest.regions(), RegionStats::default());
            Ok(())
        },
    )
}

#[test]
fn a_local_of_an_enclosing_loop_changes_however_often_a_handler_goes_round() -> Result<()> {
    let test = |engine: &Engine| {
        let (mut store, instance) = crate::support::start(engine, include_str!("laps.wat"))?;
        assert_eq!(call::<_, i32>(&mut store, instance, "run", 1_000_000)?, 1_000_001);
        assert!(engine.stats().regions.exits > 0);
        Ok(())
    };
    in_each_mode(|config| config, test)
}

#[test]
fn a_lexer_gets_no_region_and_loses_its_gate() -> Result<()> {
    let cases = (0..8).fold("(br_table 0 1 2 3 4 5 6 7 (i32.and (local.get $byte) (i32.const 7)))".into(), |inner, case| {
        format!("(block {inner}) (local.set $sum (i32.add (i32.rotl (local.get $sum) (i32.const {case})) (local.get $byte))) (br $next)")
    });
    let text = format!(
        r#"(module (memory (export "memory") 4)
          (func (export "scan") (result i32) (local $at i32) (local $byte i32) (local $sum i32)
            (loop $next
              (if (i32.eq (local.get $at) (i32.const 0x40000)) (then (return (local.get $sum))))
              (local.set $byte (i32.load8_u (local.get $at)))
              (local.set $at (i32.add (local.get $at) (i32.const 1)))
              {cases})
            (unreachable)))"#
    );
    let engine = Engine::new(Config::new().blocking_compile(true))?;
    let (mut store, instance) = crate::support::start(&engine, &text)?;
    let input = instance.get_memory(&mut store, "memory").unwrap().data_mut(&mut store);
    fastrand::Rng::with_seed(1).fill(input);
    let expected = input.iter().fold(0u32, |sum, &byte| sum.rotate_left((byte & 7).into()).wrapping_add(byte.into()));
    let mut history = Vec::new();
    for _ in 0..100 {
        assert_eq!(call::<_, u32>(&mut store, instance, "scan", ())?, expected);
        history.push(engine.stats());
    }
    // It was recorded for a while. Then it was compiled again, although no bet was lost, and was left in peace.
    let end = engine.stats();
    let last = history.iter().position(|stats| stats.regions.lookahead_steps == end.regions.lookahead_steps).unwrap();
    assert!((1..history.len() / 2).contains(&last) && end.regions.compilations == 0, "{last}: {end:?}");
    assert!(end.compilations > history[last - 1].compilations && end.failed_compilations == 0, "{history:?}");
    Ok(())
}
