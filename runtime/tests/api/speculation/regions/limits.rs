//! Traps, fuel and deadlines inside a region.

use super::*;
use crate::support::assert_traps;
use std::time::Duration;

#[test]
fn a_trap_has_the_interpreters_backtrace() -> Result<()> {
    // In a handler, in its helper, and in each of those under a nested call of the interpreter.
    let (load, divide) = (((Load, 40), Trap::MemoryOutOfBounds), ((Divide, LATE), Trap::IntegerDivisionByZero));
    for ((instruction, trap), is_nested, depth) in
        [(load, false, 1), (divide, false, 2), (load, true, 2), (divide, true, 3)]
    {
        let new = |engine: &Engine| {
            let mut guest = Guest::new(engine, &looping(&[if is_nested { (Call, FUNCTION) } else { instruction }]))?;
            guest.write(FUNCTION, &[(Add, 1), instruction, (Halt, 0)])?;
            Ok(guest)
        };
        let test = |engine: &Engine| {
            let (mut guest, mut oracle) = trained(engine, new)?;
            let exits = guest.regions().exits;
            let [actual, expected] = [&mut guest, &mut oracle].map(|guest| guest.run(LONG).unwrap_err());
            assert_eq!((actual.downcast_ref(), guest.regions().exits), (Some(&trap), exits));
            assert_eq!(actual.downcast_ref::<WasmBacktrace>().unwrap().frames().len(), depth);
            assert_eq!(format!("{actual:#}"), format!("{expected:#}"));
            guest.assert_runs_in_region()
        };
        in_each_mode(|config| config, test)?;
    }
    Ok(())
}

#[test]
fn fuel_runs_out_at_the_same_place() -> Result<()> {
    let new = |engine: &Engine| {
        let mut guest = Guest::new(engine, &looping(&[(Divide, -1), (Call, FUNCTION)]))?;
        guest.write(FUNCTION, &[(Acquire, 0), (Halt, 0)])?;
        Ok(guest)
    };
    // The result or the backtrace, the fuel that is left, and how far the script came.
    let spend = |guest: &mut Guest, fuel: u64| -> Result<_> {
        guest.store.set_fuel(fuel)?;
        let (outcome, left) = (guest.run(TRIPS).map_err(|error| format!("{error:#}")), guest.store.get_fuel()?);
        guest.store.set_fuel(100)?;
        Ok((outcome, left, call::<_, i32>(&mut guest.store, guest.instance, "peek", 4)?))
    };
    let test = |engine: &Engine| {
        let mut guest = trained(engine, new)?.0;
        let mut oracle = new(&Engine::new(Config::new().tier(Tier::Interpreter).consume_fuel(true))?)?;
        let whole = spend(&mut guest, 1 << 30)?;
        assert!(whole.0.is_ok() && whole == spend(&mut oracle, 1 << 30)?);
        assert_eq!(guest.exiting(|guest| spend(guest, 20_000))?, spend(&mut oracle, 20_000)?);
        // More than one trip's worth, so that it runs out at each place.
        for fuel in 20_000..20_400 {
            assert_eq!(spend(&mut guest, fuel)?, spend(&mut oracle, fuel)?, "with {fuel}");
        }
        Ok(())
    };
    in_each_mode(|config| config.consume_fuel(true), test)
}

/// A guest that also has a script that never ends, since it never reads the flag that it waits for.
fn endless(engine: &Engine) -> Result<Guest> {
    let new = |engine: &Engine| {
        let mut guest = Guest::new(engine, &looping(&[(Divide, -1)]))?;
        guest.write(FUNCTION, &[(Add, 1), (Multiply, 3), (Xor, 0), (Wait, -4)])?;
        Ok(guest)
    };
    Ok(trained(engine, new)?.0)
}

fn spin(guest: &mut Guest) -> Result<i32> {
    call(&mut guest.store, guest.instance, "run", (FUNCTION, 0))
}

#[test]
fn a_deadline_ends_an_endless_script() -> Result<()> {
    let test = |engine: &Engine| {
        let mut guest = endless(engine)?;
        // Each timeout may come before the loop has its region. The runs after that start in it.
        let before = guest.regions().compilations;
        while guest.regions().compilations == before {
            guest.store.set_timeout(Duration::from_millis(5))?;
            assert_traps(spin(&mut guest), Trap::Interrupt);
        }
        for _ in 0..5 {
            guest.store.set_timeout(Duration::from_millis(5))?;
            assert_traps(spin(&mut guest), Trap::Interrupt);
        }
        guest.store.set_timeout(Duration::from_secs(3600))?;
        guest.write(FUNCTION + 8, &[(Halt, 0)])?;
        assert_eq!(guest.exiting(spin)?, 3);
        Ok(())
    };
    in_each_mode(|config| config.epoch_interruption(true), test)
}

#[test]
fn an_epoch_ends_a_script_in_the_trip_in_which_it_passes() -> Result<()> {
    let visitor: Visitor = |caller, n, pc| {
        assert!(n >= LATE || n <= TRIPS, "the script went on");
        if n == LATE {
            caller.engine().increment_epoch();
        }
        pc
    };
    let test = |engine: &Engine| {
        let mut guest = trained(engine, |engine| Guest::visited(engine, &looping(&[(Visit, 0)]), visitor))?.0;
        assert_traps(guest.run(LONG), Trap::Interrupt);
        guest.store.set_epoch_deadline(1);
        guest.assert_runs_in_region()
    };
    in_each_mode(|config| config.epoch_interruption(true), test)
}
