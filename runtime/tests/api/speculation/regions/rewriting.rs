//! A script that is changed, moved or freed under its region.

use super::*;

fn check(new: impl Fn(&Engine) -> Result<Guest>, action: impl Fn(&mut Guest) -> Result<i32>) -> Result<()> {
    let test = |engine: &Engine| {
        let (mut guest, mut oracle) = trained(engine, &new)?;
        let undisturbed = Guest::new(&interpreting()?, &looping(&[]))?.run(LONG)?;
        let expected = action(&mut oracle)?;
        assert_ne!(expected, undisturbed);
        assert_eq!(guest.exiting(&action)?, expected);
        assert_eq!(guest.run(TRIPS)?, oracle.run(TRIPS)?);
        Ok(())
    };
    in_each_mode(|config| config, test)
}

fn memory<'a>(caller: &'a mut Caller<'_, ()>) -> &'a mut [u8] {
    caller.get_export("memory").and_then(Extern::into_memory).unwrap().data_mut(caller)
}

#[test]
fn a_script_rewrites_its_next_instruction() -> Result<()> {
    check(|engine| Guest::new(engine, &looping(&[(Patch, LATE), (Add, 2)])), |guest| guest.run(LONG))
}

#[test]
fn a_script_moves_itself() -> Result<()> {
    check(|engine| Guest::new(engine, &looping(&[(Move, LATE), (Add, 2)])), |guest| guest.run(LONG))
}

#[test]
fn an_opcode_an_operand_or_a_jump_is_rewritten_between_runs() -> Result<()> {
    for (index, instruction) in [(0, (Xor, 7)), (1, (Multiply, 5)), (4, (Loop, -3)), (2, (Halt, 0))] {
        let action = |guest: &mut Guest| guest.write(SCRIPT + 4 * index, &[instruction]).and_then(|()| guest.run(LONG));
        check(|engine| Guest::new(engine, &looping(&[(Divide, -1)])), action)?;
    }
    Ok(())
}

#[test]
fn a_nested_script_is_freed_and_another_takes_its_place() -> Result<()> {
    let new = |engine: &Engine| {
        let mut guest = Guest::new(engine, &looping(&[(Call, FUNCTION)]))?;
        guest.write(FUNCTION, &[(Xor, 5), (Multiply, 11), (Halt, 0)])?;
        Ok(guest)
    };
    check(new, |guest| guest.write(FUNCTION, &[(Add, 1), (Xor, 2), (Add, 3), (Halt, 0)]).and_then(|()| guest.run(LONG)))
}

#[test]
fn the_host_rewrites_moves_or_frees_a_script_that_has_called_it() -> Result<()> {
    const START: usize = SCRIPT as usize;
    // A region leaves for a moved or freed script with no exit. An earlier trip with another factor shows that it runs.
    fn spoil_one_trip(caller: &mut Caller<'_, ()>, n: i32) {
        if n > LATE {
            memory(caller)[START + 5] = if n == LATE + 100 { 5 } else { 3 };
        }
    }
    let visitors: [Visitor; 3] = [
        |caller, n, pc| {
            memory(caller)[pc as usize + 1] += u8::from(n == LATE);
            pc
        },
        |caller, n, pc| {
            spoil_one_trip(caller, n);
            if n != LATE {
                return pc;
            }
            memory(caller).copy_within(START..START + 64, START + 0x100);
            memory(caller)[START..START + 64].fill(0);
            pc + 0x100
        },
        |caller, n, pc| {
            spoil_one_trip(caller, n);
            memory(caller)[START..START + if n == LATE { 64 } else { 0 }].fill(0);
            pc
        },
    ];
    let script = looping(&[(Visit, 0), (Add, 2)]);
    visitors.into_iter().try_for_each(|it| check(|engine| Guest::visited(engine, &script, it), |guest| guest.run(LONG)))
}

#[test]
fn a_changed_script_gets_a_new_region_and_the_old_one_is_freed() -> Result<()> {
    let test = |engine: &Engine| {
        let (mut guest, mut oracle) = trained(engine, |engine| Guest::new(engine, &looping(&[(Divide, -1)])))?;
        let (before, regions) = (engine.stats(), guest.module.profile().regions);
        guest.write(SCRIPT, &[(Add, 8)])?;
        oracle.write(SCRIPT, &[(Add, 8)])?;
        guest.train(oracle.run(TRIPS)?)?;

        let after = guest.module.profile().regions;
        let replaced = regions.iter().zip(&after).filter(|(old, new)| old.is_in_service && !new.is_in_service);
        let bytes: u64 = replaced.map(|(old, _)| old.bytes).sum();
        assert!(bytes > 0 && engine.stats().freed_code_bytes >= before.freed_code_bytes + bytes, "{after:?}");
        guest.assert_runs_in_region()
    };
    in_each_mode(|config| config, test)
}
