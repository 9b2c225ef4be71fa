//! What a guest reads or computes stays out of the cache, and each run bets on it all the same.

use super::{Counts, HOT, sum};
use crate::support::Scratch;
use std::fs;

/// Uses eight bytes of its input at every width, and at every kind of site. It takes the same branches for all.
const KEYED: &str = r#"(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\10\00\00\00\08")
  (type $box (struct (field i32)))
  (global $one (ref $box) (struct.new $box (i32.const 3)))
  (global $other (ref $box) (struct.new $box (i32.const 5)))
  (global $key (mut i64) (i64.const 0))
  (global $sum (mut i64) (i64.const 0))
  (func $add (param i64) (global.set $sum (i64.add (global.get $sum) (local.get 0))))
  (func $key (result i64) (i64.load (i32.const 16)))
  (func $wide (param $i i64) (param $key i64) (call $add (i64.div_u (local.get $i) (local.get $key))))
  (func $narrow (param $i i32) (param $key i32) (call $add (i64.extend_i32_u (i32.mul (local.get $i) (local.get $key)))))
  (func $floats (param $i i32) (param $single f32) (param $double f64)
    (f32.store (i32.const 32) (f32.div (f32.convert_i32_u (local.get $i)) (local.get $single)))
    (f64.store (i32.const 40) (f64.div (f64.convert_i32_u (local.get $i)) (local.get $double))))
  (func $vector (param $i i32) (param $key v128)
    (v128.store (i32.const 48) (i32x4.mul (i32x4.splat (local.get $i)) (local.get $key))))
  (func $references (param $i i32) (param $small i31ref) (param $box (ref $box))
    (call $add (i64.extend_i32_u (i32.rem_u (local.get $i) (i31.get_u (local.get $small)))))
    (call $add (i64.extend_i32_u (i32.rem_u (local.get $i) (struct.get $box 0 (local.get $box))))))
  ;; Its profile becomes generic, and the first value that it saw was the key.
  (func $varying (param $i i64) (param $factor i64) (call $add (i64.mul (local.get $i) (local.get $factor))))
  (func (export "_start") (local $i i32) (local $wide i64) (local $key i64) (local $half i32)
    (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
    (global.set $key (local.tee $key (call $key)))
    (local.set $half (i32.load (i32.const 16)))
    (loop $next
      (local.set $wide (i64.extend_i32_u (local.get $i)))
      (call $wide (local.get $wide) (local.get $key))
      (call $narrow (local.get $i) (local.get $half))
      (call $floats (local.get $i) (f32.load (i32.const 16)) (f64.load (i32.const 16)))
      (call $vector (local.get $i) (i64x2.splat (local.get $key)))
      (call $references (local.get $i) (ref.i31 (local.get $half))
        (select (result (ref $box)) (global.get $one) (global.get $other) (i32.and (local.get $half) (i32.const 1))))
      (call $varying (local.get $wide) (i64.add (local.get $key) (local.get $wide)))
      (call $add (i64.mul (local.get $wide) (local.get $key)))
      (call $add (i64.rem_u (local.get $wide) (global.get $key)))
      (call $add (i64.rem_u (local.get $wide) (call $key)))
      (call $add (i64.rem_u (local.get $wide) (i64.load8_u (i32.const 17))))
      (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 20000))))))"#;

impl Scratch {
    /// Runs [`KEYED`], and gives its entry.
    fn entry_after(&self, options: &str, secret: &[u8; 8]) -> Vec<u8> {
        fs::write(self.path("secret"), secret).unwrap();
        let mut command = self.command(&format!("{options} --stats stats.json m.wat"));
        assert!(command.stdin(fs::File::open(self.path("secret")).unwrap()).status().unwrap().success());
        assert_eq!(self.stat("failed_compilations"), 0);
        fs::read(self.entry()).unwrap()
    }
}

#[test]
fn two_secrets_that_take_the_same_branches_leave_the_same_cache() {
    for options in ["--blocking-compile", "--stress tier-up", "--blocking-compile --fuel 1000000000"] {
        let [one, other] = [(); 2].map(|()| Scratch::new().with("m.wat", KEYED));
        for run in 0..4 {
            let entry = one.entry_after(options, b"Hunter2!");
            assert!(entry == other.entry_after(options, b"sw0rdf1s"), "{options}, run {run}");
            // The secrets were bet on, and the cache is of use.
            assert!(one.stat("guards/values") >= 8, "{options}, run {run}: {}", one.stat("guards/values"));
            assert_eq!(one.stat("cached_functions") > 0, run > 0);
        }
    }
}

#[test]
fn no_spelling_of_a_secret_is_stored_when_compiling_in_the_background() {
    let secret = b"Hunter2!";
    let varint = |mut rest: u64| {
        let mut bytes = Vec::new();
        while rest > 0 {
            bytes.push(rest as u8 & 127 | u8::from(rest > 127) << 7);
            rest >>= 7;
        }
        bytes
    };
    let whole = u64::from_le_bytes(*secret);
    let spellings =
        [secret[..4].to_vec(), secret[4..].to_vec(), varint(whole), varint(whole >> 32), varint(whole << 32 >> 32)];
    let scratch = Scratch::new().with("m.wat", KEYED);
    for _ in 0..3 {
        let entry = scratch.entry_after("", secret);
        assert!(!spellings.iter().any(|spelling| entry.windows(spelling.len()).any(|bytes| bytes == spelling)));
    }
}

#[test]
fn each_run_bets_on_its_own_value_and_loses_nothing() {
    let scratch = Scratch::with_program(0);
    for (run, divisor) in [7, 7, 13, 1000].into_iter().enumerate() {
        let counts = scratch.sum("", HOT, divisor);
        assert!(scratch.stat("guards/values") > 0 && (counts.cached > 0) == (run > 0), "{counts:?}");
        // Only the first has to find out that the loop ends.
        assert!(run < 2 || counts.deopts == 0, "{counts:?}");
    }
}

#[test]
fn zero_and_one_are_bet_on_in_stored_code() {
    let scratch = Scratch::with_program(0);
    scratch.settle(HOT, 1);
    assert!(scratch.sum("", HOT, 13).deopts > 0);
}

#[test]
fn a_job_that_is_too_short_to_gain_compiles_nothing() {
    let scratch = Scratch::with_program(0);
    scratch.settle(HOT, 7);
    let counts = scratch.counts("--invoke sum m.wasm 50 9", &sum(50, 9, 1));
    assert_eq!(counts, Counts { cached: counts.cached.max(1), ..Counts::default() });
}

/// `run(n, change)` adds up `i % 7` for each `i` below `change`, and then `i % 13` up to `n`.
const CHANGING: &str = r#"(module
  (func $remainder (param i32 i32) (result i32) (i32.rem_u (local.get 0) (local.get 1)))
  (func (export "run") (param $n i32) (param $change i32) (result i32) (local $i i32) (local $sum i32)
    (loop $next
      (local.set $sum (i32.add (local.get $sum)
        (call $remainder (local.get $i) (select (i32.const 7) (i32.const 13) (i32.lt_u (local.get $i) (local.get $change))))))
      (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.get $sum)))"#;

fn run_changing(scratch: &Scratch, change: u32) -> Counts {
    let expected: u32 = (0..HOT).map(|i| i % if i < change { 7 } else { 13 }).sum();
    scratch.counts(&format!("--invoke run m.wat {HOT} {change}"), &format!("{expected}\n"))
}

#[test]
fn a_bet_that_is_made_again_can_be_lost_and_is_then_not_made_again() {
    let scratch = Scratch::new().with("m.wat", CHANGING);
    for _ in 0..3 {
        run_changing(&scratch, HOT);
    }
    let counts = run_changing(&scratch, HOT / 2);
    assert!(counts.cached > 0 && counts.deopts > 0 && scratch.stat("guards/values") > 0, "{counts:?}");
    assert_eq!(run_changing(&scratch, HOT / 2).deopts, 0);
}

#[test]
fn a_value_that_changes_while_it_is_watched_is_not_bet_on() {
    let scratch = Scratch::new().with("m.wat", CHANGING);
    for _ in 0..3 {
        run_changing(&scratch, HOT);
    }
    let counts = run_changing(&scratch, 10);
    assert!(counts.cached > 0 && counts.compilations > 0 && counts.deopts == 0, "{counts:?}");
}

#[test]
fn a_later_phase_gets_its_bets_although_an_earlier_one_made_the_code_hot() {
    let phase = |offset: u32| {
        format!(
            "(i32.store offset={offset} (i32.const 0) (local.get $d))
             (loop (local.set $sum (i32.add (local.get $sum) (i32.rem_u (local.get $i) (i32.load offset={offset} (i32.const 0)))))
               (br_if 0 (i32.rem_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 5000))))"
        )
    };
    let text = format!(
        r#"(module (memory 1) (func (export "run") (param $d i32) (result i32) (local $i i32) (local $sum i32)
             {} {} (local.get $sum)))"#,
        phase(0),
        phase(4)
    );
    let scratch = Scratch::new().with("m.wat", text);
    let run = |divisor: u32| scratch.counts(&format!("--invoke run m.wat {divisor}"), &sum(10_000, divisor, 0));
    // By now the function is compiled from its start, with both loops.
    for divisor in 2..12 {
        run(divisor);
    }
    let counts = run(7);
    assert!(counts.cached == 1 && counts.deopts == 0 && scratch.stat("guards/values") >= 2, "{counts:?}");
}
