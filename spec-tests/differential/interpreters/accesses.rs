//! A handler's run of stores and loads. They have mixed widths, and reach the same bytes by different pointers.

use super::handlers::{Handler, R, X, Y};
use super::machine::{SCRATCH, plus};
use crate::constant::pick;

/// Each with the operators that take its value to an `i32`, innermost first.
const LOADS: &[(&str, &[&str])] = &[
    ("i32.load", &[]),
    ("i32.load", &[]),
    ("i32.load8_s", &[]),
    ("i32.load8_u", &[]),
    ("i32.load16_s", &[]),
    ("i32.load16_u", &[]),
    ("i64.load", &["i64.popcnt", "i32.wrap_i64"]),
    ("i64.load", &["i32.wrap_i64"]),
    ("i64.load8_s", &["i64.popcnt", "i32.wrap_i64"]),
    ("i64.load16_u", &["i32.wrap_i64"]),
    ("i64.load32_s", &["i64.popcnt", "i32.wrap_i64"]),
    ("i64.load32_u", &["i64.popcnt", "i32.wrap_i64"]),
    ("f32.load", &["i32.reinterpret_f32"]),
    ("f64.load", &["i64.reinterpret_f64", "i64.popcnt", "i32.wrap_i64"]),
    ("v128.load", &["i32x4.extract_lane 1"]),
    ("v128.load32_zero", &["i8x16.bitmask"]),
    ("v128.load16_splat", &["i32x4.extract_lane 2"]),
    ("i32.atomic.load8_u", &[]),
];

/// Each with the operators that make its value of an `i32`.
const STORES: &[(&str, &[&str])] = &[
    ("i32.store", &[]),
    ("i32.store", &[]),
    ("i32.store", &[]),
    ("i32.store8", &[]),
    ("i32.store8", &[]),
    ("i32.store16", &[]),
    ("i64.store", &["i64.extend_i32_s"]),
    ("i64.store8", &["i64.extend_i32_u"]),
    ("i64.store32", &["i64.extend_i32_s"]),
    ("f32.store", &["f32.reinterpret_i32"]),
    ("f64.store", &["f64.convert_i32_s"]),
    ("v128.store", &["i32x4.splat"]),
    ("v128.store16_lane 1", &["i32x4.splat"]),
    ("i32.atomic.store8", &[]),
];

fn apply(operators: &[&str], value: String) -> String {
    operators.iter().fold(value, |value, operator| format!("({operator} {value})"))
}

impl Handler<'_> {
    pub fn accesses(&mut self) -> String {
        // Only a pointer that needs no register can be used in a helper.
        let is_portable = self.rng.bool();
        let pointers = [(); 2].map(|()| self.pointer(is_portable));
        let mut statements = format!("(local.set $r {X}) (local.set $p {})", pointers[0]);
        for _ in 0..self.rng.usize(2..6) {
            let pointer =
                pick(self.rng, &["(local.get $p)", "(local.get $p)", &pointers[0], &pointers[1], &pointers[1]]);
            statements += &self.access(pointer);
        }
        if is_portable { self.compute(&statements, R) } else { statements }
    }

    fn pointer(&mut self, is_portable: bool) -> String {
        let machine = self.machine;
        let unbiased = |register: String| plus(&register, machine.bias.wrapping_neg());
        match self.rng.u8(..if is_portable { 7 } else { 11 }) {
            0 => format!("(i32.const {})", pick(self.rng, &[machine.variables, SCRATCH])),
            1 => format!("(i32.add (i32.const {}) (i32.and {Y} (i32.const 7)))", machine.variables),
            2 => format!("(i32.add (i32.const {SCRATCH}) (i32.and (global.get $clock) (i32.const 12)))"),
            3 | 4 => format!("(i32.xor (global.get $aim) (i32.const {SCRATCH}))"),
            5 | 6 => {
                let late = machine.sensitive_address(self.rng) as i32;
                format!("(select (i32.const {late}) (i32.const {SCRATCH}) {})", self.sometimes())
            }
            7 | 8 => unbiased(machine.vars.get()),
            9 => unbiased(machine.sp.get()),
            _ => plus("(local.get $fp)", 28),
        }
    }

    fn access(&mut self, pointer: &str) -> String {
        // The distance is split between an addition, which wraps, and the static offset, which does not.
        let distance = pick(self.rng, &[0, 0, 0, 0, 1, 2, 3, 4, 4, 6, 8]);
        let offset = if self.rng.u8(..12) == 0 { distance + 4 } else { pick(self.rng, &[0, distance]) };
        let address = plus(pointer, distance - offset);
        let memory = if self.machine.imports_memory && self.rng.u8(..4) == 0 { "$alias" } else { "$memory" };
        if self.rng.bool() {
            let (load, conversion) = pick(self.rng, LOADS);
            let value = apply(conversion, format!("({load} {memory} offset={offset} {address})"));
            return format!("(local.set $r (i32.xor (i32.rotl {R} (i32.const 7)) {value}))");
        }
        let (store, conversion) = pick(self.rng, STORES);
        let (store, lane) = store.split_once(' ').unwrap_or((store, ""));
        let old = format!("(i32.load offset={offset} {address})");
        let value = pick(self.rng, &[X, Y, R, &old, "(i32.const 1)", "(i32.const -2)", "(i32.const 0x8102)"]);
        format!("({store} {memory} offset={offset} {lane} {address} {})", apply(conversion, value.to_owned()))
    }
}
