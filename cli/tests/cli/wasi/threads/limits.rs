//! Limits hold for all of a program's threads together.

use super::library::{Program, builder};
use super::program;
use wager::{Config, StoreLimitsBuilder, Stress, Trap};

fn with_limits(limits: StoreLimitsBuilder) -> Program {
    Program::with(&mut Config::new(), limits.build())
}

/// Counts in `$n` how many threads start.
const SPAWN_ALL: &str = "
    (loop (if (i32.gt_s (call $spawn (global.get $PASS_GATE)) (i32.const 0))
      (then (local.set $n (i32.add (local.get $n) (i32.const 1))) (br 1))))";

#[test]
fn spawning_fails_at_the_limit_and_works_again_once_threads_end() {
    let main = format!(
        "{SPAWN_ALL} (call $bump (i32.const 12))
         (loop (br_if 0 (i32.lt_s (call $spawn (global.get $WAIT)) (i32.const 0))))
         (call $proc_exit (local.get $n))"
    );
    assert_eq!(Program::new().run_text(builder().max_threads(5), &program(&main)).unwrap(), 5);
}

#[test]
fn spawning_fails_when_there_is_no_room_for_another_instance() {
    let text = program(&format!("{SPAWN_ALL} (call $proc_exit (local.get $n))")).replace("$spare 0", "$spare 131072");
    let limits = StoreLimitsBuilder::new().total_size((4 << 20) + (1 << 19));
    assert_eq!(with_limits(limits).run_text(builder(), &text).unwrap(), 3);
}

#[test]
fn threads_spend_the_same_fuel() {
    const WORK: u64 = 4 * 800_000;
    let main = "(call $start_many (global.get $COUNT) (i32.const 4)) (call $join (i32.const 4))";
    for stress in [&[][..], &[Stress::TierUp]] {
        let run = |fuel| {
            let mut program =
                Program::with(Config::new().consume_fuel(true).stress(stress.to_vec()), Default::default());
            program.store.set_fuel(fuel).unwrap();
            program.run(main).map(|_| fuel - program.store.get_fuel().unwrap())
        };
        let spent = run(WORK + WORK / 50).unwrap();
        assert!((WORK..WORK + 2000).contains(&spent), "{spent}");
        assert_eq!(run(WORK).unwrap_err().downcast_ref(), Some(&Trap::OutOfFuel));
    }
}

#[test]
fn idle_threads_keep_no_fuel_from_a_busy_one() {
    let mut program = Program::with(Config::new().consume_fuel(true), Default::default());
    program.store.set_fuel(850_000).unwrap();
    let main = "(call $start_many (global.get $WAIT) (i32.const 100)) (call $await (i32.const 0) (i32.const 100)) (call $count)";
    assert_eq!(program.run(main).unwrap(), 0);
}

#[test]
fn threads_that_race_to_grow_get_no_more_than_the_total() {
    for (job, most) in [("GROW_MEMORY", 10 * 16), ("GROW_TABLE", 10)] {
        let main = format!(
            "(call $start_many (global.get ${job}) (i32.const 4)) (call $join (i32.const 4)) (call $proc_exit (call $sum))"
        );
        let limits = StoreLimitsBuilder::new().total_size((10 << 20) + (1 << 16) + 1000);
        assert_eq!(with_limits(limits).run(&main).unwrap(), most, "{job}");
    }
}

#[test]
fn the_heaps_of_all_threads_count() {
    for limit in [StoreLimitsBuilder::total_size, StoreLimitsBuilder::gc_heap_size] {
        let run = |threads| {
            let main = format!(
                "(call $start_many (global.get $HOARD) (i32.const {threads})) (call $join (i32.const {threads}))"
            );
            with_limits(limit(StoreLimitsBuilder::new(), 30 << 20)).run(&main)
        };
        assert_eq!(run(2).unwrap(), 0);
        assert_eq!(run(4).unwrap_err().downcast_ref(), Some(&Trap::AllocationTooLarge));
    }
}

#[test]
fn the_first_size_of_the_shared_memory_is_limited_too() {
    for limit in [StoreLimitsBuilder::total_size, StoreLimitsBuilder::memory_size] {
        let error = with_limits(limit(StoreLimitsBuilder::new(), 1000)).run("").unwrap_err();
        assert_eq!(error.to_string(), "cannot make the shared memory");
    }
}
