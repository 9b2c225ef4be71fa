//! A module's regions serve all its instances, on all threads.

use super::*;
use std::thread;

#[test]
fn instances_with_other_scripts_at_one_address_share_a_module() -> Result<()> {
    let script = |seed: i32| looping(&[(if seed % 2 == 0 { Add } else { Xor }, seed), (Divide, -1)]);
    let test = |engine: &Engine| {
        let (first, _) = trained(engine, |engine| Guest::new(engine, &script(0)))?;
        let run = |seed| -> Result<()> {
            let expected = Guest::new(&interpreting()?, &script(seed))?.run(TRIPS)?;
            let mut guest = Guest::of(&first.module, |_, _, pc| pc, None)?;
            guest.write(SCRIPT, &script(seed))?;
            (0..300).try_for_each(|_| guest.run(TRIPS).map(|result| assert_eq!(result, expected, "for {seed}")))
        };
        let before = first.regions().exits;
        thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || run(seed).unwrap())));
        assert!(first.regions().exits > before);
        Ok(())
    };
    in_each_mode(|config| config, test)?;
    with_engine(Config::new().record_events(true), test)
}

/// Has another thread do `rewrite` while the script runs in its region, and gives the script's result.
fn rewritten(engine: &Engine, script: &[Instruction], rewrite: impl Fn(&mut Guest) -> Result<()>) -> Result<i32> {
    /// Many times the dispatches after which generic code has looked for a region.
    const SETTLING_TRIPS: u32 = 200_000;
    let module = interpreter(engine, r#"(import "" "memory" (memory 1 1 shared))"#)?;
    let memory = SharedMemory::new(engine, MemoryType::shared(1, 1))?;
    let [runner, writer] = [(); 2].map(|()| Guest::of(&module, |_, _, pc| pc, Some(&memory)));
    let (mut runner, mut writer) = (runner?, writer?);
    writer.write(SCRIPT, script)?;
    thread::scope(|scope| {
        let running = scope.spawn(|| runner.run(0));
        while writer.regions().compilations == 0 {
            thread::yield_now();
        }
        let mut trips = || call::<_, u32>(&mut writer.store, writer.instance, "peek", 4).unwrap();
        let start = trips();
        while trips().wrapping_sub(start) < SETTLING_TRIPS {
            thread::yield_now();
        }
        writer.exiting(|writer| rewrite(writer).and_then(|()| running.join().unwrap()))
    })
}

const WAITING: &[Instruction] = &[(Acquire, 0), (Set, 5), (Add, 1), (Multiply, 3), (Wait, -5), (Halt, 0)];

#[test]
fn a_rewrite_by_another_thread_is_seen_once_that_thread_has_signalled() -> Result<()> {
    let rewrite = |writer: &mut Guest| writer.write(SCRIPT + 4, &[(Set, 9)]).and_then(|()| writer.poke(0, 1));
    in_each_mode(|config| config, |engine| rewritten(engine, WAITING, rewrite).map(|result| assert_eq!(result, 30)))
}

#[test]
fn another_thread_ends_an_endless_script_by_rewriting_its_jump() -> Result<()> {
    let rewrite = |writer: &mut Guest| writer.write(SCRIPT + 16, &[(Add, 2)]);
    in_each_mode(|config| config, |engine| rewritten(engine, WAITING, rewrite).map(|result| assert_eq!(result, 20)))
}
