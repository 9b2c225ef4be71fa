//! A table that nothing can change is called through without being read. It must still behave as a table.

use super::*;

/// Slots 2 to 4 are filled, and the last of them has another type.
fn module(extra: &str) -> String {
    format!(
        r#"(module
          (type $t (func (result i32)))
          (table $all 7 funcref)
          (elem $first (i32.const 2) func $two $three $other)
          (func $two (type $t) (i32.const 2))
          (func $three (type $t) (i32.const 3))
          (func $other (result i64) (i64.const 4))
          (func $run (export "run") (param i32) (result i32) (call_indirect $all (type $t) (local.get 0)))
          {extra})"#
    )
}

fn trap_at(guest: &mut Guest, slot: i32) -> Trap {
    guest.call(Val::I32(slot)).unwrap_err().downcast().unwrap()
}

#[test]
fn a_guard_on_the_index_gives_way_to_another_slot() -> Result<()> {
    let mut trial = Trial::with(Config::new().speculate([Speculation::Calls]), &module(""))?;
    let [before, after] = trial.lose_bet(SiteKind::Call, "call target changed", &ints(&[2]), Val::I32(3))?;
    assert_eq!((seen(&before), seen(&after)), (vec!["two"], vec!["three", "two"]));
    Ok(())
}

#[test]
fn each_bad_slot_has_its_own_trap() -> Result<()> {
    for (usual, extra) in [&[2][..], &[2, 3]].into_iter().flat_map(|it| [(it, ""), (it, r#"(export "t" (table 0))"#)]) {
        for speculation in [Some(Speculation::Calls), None] {
            let mut trial = Trial::with(Config::new().speculate(speculation), &module(extra))?;
            trial.until_compiled("run", &ints(usual))?;
            for (slots, expected) in [
                (&[0, 1, 5, 6][..], Trap::IndirectCallToNull),
                (&[4], Trap::BadSignature),
                (&[7, 9, -1, i32::MIN, i32::MIN + 2], Trap::TableOutOfBounds),
            ] {
                slots.iter().for_each(|&slot| assert_eq!(trap_at(&mut trial.guest, slot), expected, "slot {slot}"));
            }
        }
    }
    Ok(())
}

/// Slots 0, 2 and 3 hold one function, which bets on a global. `run` takes the slot from its argument's low byte, and
/// the global from the rest.
const REPEATS: &str = r#"(module
  (type $t (func (result i32)))
  (table 5 funcref)
  (elem (i32.const 0) func $folded $other $folded $folded)
  (global $divisor (mut i32) (i32.const 1))
  (func $folded (type $t) (i32.div_u (i32.const 1000) (global.get $divisor)))
  (func $other (type $t) (i32.const 3))
  (func (export "set") (param i32) (global.set $divisor (i32.shr_u (local.get 0) (i32.const 8))))
  (func $run (export "run") (param i32) (result i32)
    (call_indirect (type $t) (i32.and (local.get 0) (i32.const 255)))))"#;

#[test]
fn a_bet_on_a_function_holds_in_all_its_slots() -> Result<()> {
    let mut trial = Trial::with(Config::new().speculate([Speculation::Calls]), REPEATS)?;
    trial.until_compiled("run", &ints(&[0x102]))?;
    assert_eq!(trial.stats().guards.calls, 1);
    trial.assert_no_deopt(&ints(&[0x100, 0x102, 0x103]))?;
    trial.repeat(&ints(&[0x101]), |_, round| round == 0)?;
    assert_eq!(trial.stats().deopts, 1);
    assert_eq!(trap_at(&mut trial.guest, 0x104), Trap::IndirectCallToNull);
    assert_eq!(trap_at(&mut trial.guest, 0x105), Trap::TableOutOfBounds);
    Ok(())
}

#[test]
fn every_slot_of_a_function_gets_its_newer_code() -> Result<()> {
    let mut trial = Trial::with(Config::new().speculate([Speculation::Values]), REPEATS)?;
    let (usual, odd) = (ints(&[0x700, 0x702, 0x703]), ints(&[0x900, 0x902, 0x903]));
    trial.repeat(&usual, |trial, _| trial.stats().compilations < 3)?;
    assert!(trial.code("run").is_some() && trial.code("folded").is_some());
    trial.assert_no_deopt(&usual)?;
    trial.until_compiled("folded", &odd)?;
    assert!(trial.stats().deopts > 0);
    // An instance learns of newer code at its next exit from the old.
    trial.repeat(&odd, |_, round| round == 0)?;
    trial.assert_no_deopt(&odd)
}

#[test]
fn any_operator_that_writes_a_table_is_seen() -> Result<()> {
    for (write, slot) in [
        ("(table.set $all (i32.const 2) (ref.func $three))", 2),
        ("(table.fill $all (i32.const 2) (ref.func $three) (i32.const 1))", 2),
        ("(table.copy $all $all (i32.const 2) (i32.const 3) (i32.const 1))", 2),
        ("(table.init $all $later (i32.const 2) (i32.const 0) (i32.const 1))", 2),
        ("(drop (table.grow $all (ref.func $three) (i32.const 1)))", 7),
    ] {
        let mut trial = Trial::new(&module(&format!(r#"(elem $later func $three) (func (export "write") {write})"#)))?;
        trial.until_compiled("run", &ints(&[2]))?;
        let Guest { store, instance, .. } = &mut trial.guest;
        instance.get_typed_func::<(), ()>(&mut *store, "write")?.call(store, ())?;
        assert_eq!(trial.guest.call(Val::I32(slot))?, [3], "{write}");
    }
    Ok(())
}

#[test]
fn the_host_may_write_an_exported_table() -> Result<()> {
    let mut trial = Trial::new(&module(r#"(export "all" (table $all))"#))?;
    trial.until_compiled("run", &ints(&[2]))?;
    let Guest { store, instance, .. } = &mut trial.guest;
    let (table, func) = (instance.get_table(&mut *store, "all").unwrap(), Func::wrap(&mut *store, || 9));
    table.set(store, 2, Ref::Func(Some(func)))?;
    assert_eq!((trial.guest.call(Val::I32(2))?, trial.stats().deopts), (vec![9], 1));
    Ok(())
}

#[test]
fn a_function_that_has_moved_to_another_slot_is_bet_on_again() -> Result<()> {
    let moving = r#"(func (export "set") (param i32) (table.set $all (i32.const 6) (ref.func $two)))"#;
    let mut trial = Trial::with(Config::new().speculate([Speculation::Calls]), &module(moving))?;
    trial.until_compiled("run", &ints(&[2, 3]))?;
    trial.assert_no_deopt(&ints(&[2, 3]))?;
    trial.until_compiled("run", &ints(&[6]))?;
    assert!(trial.stats().deopts > 0 && trial.code("run").unwrap().guards > 0);
    trial.assert_no_deopt(&ints(&[2, 3, 6]))
}

#[test]
fn a_loop_sees_each_write_to_the_slot_that_it_calls() -> Result<()> {
    let mut trial = Trial::new(
        r#"(module
          (type $t (func (result i32)))
          (table 3 funcref)
          (elem (i32.const 0) func $one $two $ten)
          (func $one (type $t) (i32.const 1))
          (func $two (type $t) (i32.const 2))
          (func $ten (type $t) (i32.const 10))
          (func $run (export "run") (param $at i32) (result i32) (local $n i32) (local $sum i32)
            (table.set (i32.const 1) (ref.func $two))
            (loop
              (if (i32.eq (local.get $n) (local.get $at)) (then (table.fill (i32.const 1) (ref.func $ten) (i32.const 1))))
              (local.set $sum
                (i32.add (local.get $sum) (call_indirect (type $t) (i32.and (local.get $n) (i32.const 1)))))
              (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 101))))
            (local.get $sum)))"#,
    )?;
    // A write in the last iteration is never called through, so the compiled loop has both it and the bets.
    let (usual, odd) = (ints(&[-1, 100]), ints(&[50]));
    trial.until_compiled("run", &usual)?;
    assert!(trial.stats().guards.calls > 0);
    trial.until_compiled("run", &odd)?;
    trial.assert_no_deopt(&[usual, odd].concat())
}
