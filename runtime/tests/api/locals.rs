//! Locals that share slots give the results that they give with a slot each.

use crate::support::{call, in_each_gc_mode, in_each_mode, start};
use fastrand::Rng;
use wager::Result;

/// Enough for the function's locals to share slots.
const PADDING: usize = 200;
const LOCALS: u32 = 24;

/// Writes statements that set, read and skip a few neighbouring locals, and that fold what they read into `$hash`.
struct Writer {
    rng: Rng,
    /// The locals in use drift upwards, so that their lives are short.
    written: u32,
}

impl Writer {
    fn local(&mut self) -> u32 {
        (self.written / 6 + self.rng.u32(..3)) % LOCALS
    }

    fn statements(&mut self, labels: u32) -> String {
        (0..self.rng.u32(1..5)).map(|_| self.statement(labels)).collect()
    }

    fn statement(&mut self, labels: u32) -> String {
        self.written += 1;
        let local = self.local();
        let label = self.rng.u32(..labels);
        match self.rng.u32(..if labels < 5 && self.written < 150 { 18 } else { 11 }) {
            0..=3 => format!("(local.set {local} (call $next))"),
            4 => format!("(call $mix (local.get {local}) (local.set {} (call $next)))", self.local()),
            5 => format!("(local.set {local} (local.tee {} (local.get {})))", self.local(), self.local()),
            6 | 7 => format!("(call $mix (local.get {local}))"),
            8 => format!("(br_if {label} (call $toss))"),
            9 => format!("(if (call $toss) (then (br_table {} 0 (call $toss))))", label + 1),
            10 => "(if (call $toss) (then (throw $tag)))".into(),
            11 => format!("(block {})", self.statements(labels + 1)),
            12 => format!("(block (block {} (br 1)) {})", self.statements(labels + 2), self.statements(labels + 1)),
            13 => format!("(loop {} (br_if 0 (call $toss)))", self.statements(labels + 1)),
            14 => format!("(if (call $toss) (then {}))", self.statements(labels + 1)),
            15 => format!(
                "(if (call $toss) (then {}) (else {}))",
                self.statements(labels + 1),
                self.statements(labels + 1)
            ),
            16 => format!("(block (try_table (catch_all 0) {}))", self.statements(labels + 2)),
            _ => format!(" try {} catch_all {} end ", self.statements(labels + 1), self.statements(labels + 1)),
        }
    }
}

#[test]
fn random_bodies_give_the_same_results_with_shared_slots() -> Result<()> {
    in_each_mode(|engine| {
        for seed in 0..100 {
            let mut writer = Writer { rng: Rng::with_seed(seed), written: 0 };
            let body: String =
                (0..8).map(|_| format!("(block (try_table (catch_all 0) {}))", writer.statements(1))).collect();
            let function = |name: &str, padding: usize| {
                let locals = "i32 ".repeat(LOCALS as usize + padding);
                format!(
                    r#"(func ${name} (local {locals}) {body})
                       (func (export "{name}") (param i32) (result i32)
                         (global.set $state (local.get 0)) (global.set $hash (i32.const 0))
                         (global.set $tosses (i32.const 300)) (call ${name}) (global.get $hash))"#
                )
            };
            let text = format!(
                r#"(module (tag $tag) (global $state (mut i32) (i32.const 0)) (global $hash (mut i32) (i32.const 0))
                     (global $tosses (mut i32) (i32.const 0))
                     (func $next (result i32)
                       (global.set $state (i32.add (i32.mul (global.get $state) (i32.const 1664525)) (i32.const 12345)))
                       (global.get $state))
                     (func $toss (result i32)
                       (global.set $tosses (i32.sub (global.get $tosses) (i32.const 1)))
                       (i32.and (i32.gt_s (global.get $tosses) (i32.const 0)) (i32.lt_u (call $next) (i32.const 0x60000000))))
                     (func $mix (param i32)
                       (global.set $hash (i32.add (i32.mul (global.get $hash) (i32.const 31)) (local.get 0))))
                     {} {})"#,
                function("apart", 0),
                function("shared", PADDING)
            );
            let (mut store, instance) = start(engine, &text)?;
            for state in 0..12 {
                let [apart, shared] = ["apart", "shared"].map(|name| call::<_, i32>(&mut store, instance, name, state));
                assert_eq!(apart?, shared?, "seed {seed}, state {state}");
            }
        }
        Ok(())
    })
}

#[test]
fn a_shared_slot_is_one_root() -> Result<()> {
    let step = |index: usize| {
        format!(
            "(local.set {index} (struct.new $box (i32.const {index}))) (drop (struct.new $box (i32.const 0)))
             (i32.add (struct.get $box 0 (local.get {index})))"
        )
    };
    let text = format!(
        r#"(module (type $box (struct (field i32))) (func (export "sum") (result i32) (local {}) (i32.const 0) {}))"#,
        "(ref null $box) ".repeat(PADDING),
        (0..PADDING).map(step).collect::<String>()
    );
    in_each_gc_mode(|engine| {
        let (mut store, instance) = start(engine, &text)?;
        for _ in 0..4 {
            assert_eq!(call::<_, u32>(&mut store, instance, "sum", ())? as usize, (0..PADDING).sum::<usize>());
        }
        Ok(())
    })
}

#[test]
fn a_local_of_any_type_starts_as_zero_in_a_slot_that_was_used() -> Result<()> {
    let cases = [
        ("i64", "(i64.const -1)", "i64.eqz"),
        ("f32", "(f32.const 1)", "i32.reinterpret_f32 i32.eqz"),
        ("f64", "(f64.const 1)", "i64.reinterpret_f64 i64.eqz"),
        ("v128", "(v128.const i64x2 -1 -1)", "v128.any_true i32.eqz"),
        ("funcref", "(ref.func 0)", "ref.is_null"),
        ("anyref", "(ref.i31 (i32.const 1))", "ref.is_null"),
    ];
    in_each_mode(|engine| {
        for (ty, value, is_zero) in cases {
            let step = |local| format!("(local.get {local}) {is_zero} i32.add (local.set {local} {value})");
            let text = format!(
                r#"(module (func (export "zeros") (result i32) (local {}) (i32.const 0) {}))"#,
                format!("{ty} ").repeat(PADDING),
                (0..PADDING).map(step).collect::<String>()
            );
            let (mut store, instance) = start(engine, &text)?;
            for _ in 0..4 {
                assert_eq!(call::<_, u32>(&mut store, instance, "zeros", ())? as usize, PADDING, "{ty}");
            }
        }
        Ok(())
    })
}
