//! What the passes must preserve when a bet is lost or the code traps. The command's tests see that they took effect.

use super::*;
use crate::support::assert_traps;

#[test]
fn an_unrolled_loop_gives_way_to_another_trip_count() -> Result<()> {
    let text = r#"(module (func $run (export "run") (param $n i32) (result i32) (local $i i32) (local $sum i32)
      (loop $again
        (local.set $sum (i32.add (i32.rotl (local.get $sum) (i32.const 4)) (memory.size)))
        (br_if $again (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
      (local.get $sum)) (memory 1))"#;
    let mut trial = Trial::new(text)?;
    trial.until_compiled("run", &ints(&[4]))?;
    assert_eq!([trial.guest.call(Val::I32(4))?, trial.guest.call(Val::I32(5))?], [[0x1111], [0x11111]]);
    assert_eq!(trial.stats().deopts, 1);
    Ok(())
}

#[test]
fn a_short_copy_or_fill_that_traps_writes_nothing() -> Result<()> {
    const END: i32 = 1 << 16;
    for operation in [
        "(memory.copy (local.get 0) (i32.const 0) (global.get $length))",
        "(memory.copy (i32.const 64) (local.get 0) (global.get $length))",
        "(memory.fill (local.get 0) (i32.const 7) (global.get $length))",
    ] {
        let mut trial = Trial::new(&format!(
            r#"(module (memory (export "memory") 1) (global $length (mut i32) (i32.const 40))
              (func $run (export "run") (param i32) {operation}))"#
        ))?;
        trial.until_compiled("run", &ints(&[128]))?;
        let Guest { store, instance, .. } = &mut trial.guest;
        let memory = instance.get_memory(&mut *store, "memory").unwrap();
        let pattern: Vec<_> = (0..END).map(|address| (address % 251) as u8).collect();
        memory.data_mut(store).copy_from_slice(&pattern);
        for address in [END - 39, END - 20, END - 1, -8] {
            assert_traps(trial.guest.call(Val::I32(address)), Trap::MemoryOutOfBounds);
            assert!(memory.data(&trial.guest.store) == pattern, "{operation} at {address}");
        }
        trial.guest.call(Val::I32(END - 40))?;
        assert!(memory.data(&trial.guest.store) != pattern);
        assert_eq!((trial.stats().guards.values, trial.stats().deopts), (1, 0));
    }
    Ok(())
}

#[test]
fn a_hoisted_guard_repeats_no_effect() -> Result<()> {
    let text = r#"(module (memory 1) (global $divisor (mut i32) (i32.const 0))
      (func (export "set") (param i32) (global.set $divisor (local.get 0)) (i32.store (i32.const 0) (i32.const 0)))
      (func $run (export "run") (param i32) (result i32) (local $i i32)
        (loop $again
          (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1000)))
          (i32.store (i32.const 0)
            (i32.add (i32.load (i32.const 0)) (i32.rem_u (local.get $i) (global.get $divisor))))
          (br_if $again (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 40))))
        (i32.load (i32.const 0))))"#;
    let mut trial = Trial::new(text)?;
    trial.lose_constant(SiteKind::Global, Val::I32(2), "2", Val::I32(4))?;
    assert_eq!(trial.guest.call(Val::I32(4))?, [40_060]);
    Ok(())
}

#[test]
fn objects_that_were_never_made_are_rebuilt_with_their_identity() -> Result<()> {
    let text = r#"(module
      (type $point (struct (field i32) (field f64)))
      (type $pair (struct (field (ref $point)) (field (ref $point))))
      (global $kept (mut (ref null $pair)) (ref.null $pair))
      (func $run (export "run") (param $x i32) (result i32 f64 i32) (local $point (ref $point)) (local $pair (ref $pair))
        (local.set $point (struct.new $point (local.get $x) (f64.const -0)))
        (local.set $pair (struct.new $pair (local.get $point) (local.get $point)))
        (if (i32.gt_u (local.get $x) (i32.const 100))
          (then
            (global.set $kept (local.get $pair))
            (return
              (struct.get $point 0 (struct.get $pair 0 (global.get $kept)))
              (struct.get $point 1 (struct.get $pair 1 (global.get $kept)))
              (ref.eq (struct.get $pair 1 (global.get $kept)) (local.get $point)))))
        (struct.get $point 0 (struct.get $pair 1 (local.get $pair))) (f64.const 1) (i32.const 2)))"#;
    let mut trial = Trial::new(text)?;
    trial.until_compiled("run", &ints(&[1, 2]))?;
    assert_eq!(trial.guest.call(Val::I32(200))?, [200, 1 << 63, 1]);
    assert_eq!(trial.stats().deopts, 1);
    Ok(())
}
