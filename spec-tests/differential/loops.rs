//! Cases aimed at the vectorizer: counted loops over arrays, which random modules never have.
//!
//! A loop is trained on arrays that lie apart. Then it is given arrays that overlap, that reach past the memory's end
//! or below address zero, and counts that are tiny or that wrap. Some loops have a flaw, such as one element of a
//! group that is treated differently, and must be left alone.

use crate::constant::{Number, pick};
use fastrand::Rng;

const MEMORY_BYTES: i32 = 65536;
const ARRAYS: [&str; 3] = ["$d", "$a", "$b"];

/// Keeps every byte of the memory in play, and shows after each call what it has become.
const PRELUDE: &str = r#"(memory (export "memory") 1)
  (func (export "scramble") (param $x i64) (local $at i32)
    (loop $again
      (local.set $x (i64.add (i64.mul (local.get $x) (i64.const 6364136223846793005)) (i64.const 1)))
      (i64.store (local.get $at) (i64.xor (local.get $x) (i64.shr_u (local.get $x) (i64.const 29))))
      (br_if $again (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 8))) (i32.const 65536)))))
  (func (export "digest") (param $at i32) (result i64) (local $sum i64) (local $left i32)
    (local.set $left (i32.const 160))
    (loop $again
      (local.set $sum (i64.add (i64.rotl (local.get $sum) (i64.const 7))
        (i64.load (i32.and (local.tee $at (i32.add (local.get $at) (i32.const 8))) (i32.const 0xfff8)))))
      (br_if $again (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
    (local.get $sum))"#;

/// One function `kernel(d, a, b, n, k)`, which makes `n` iterations.
struct Kernel {
    ty: Number,
    /// Of the elements of each of [`ARRAYS`].
    bytes: [i32; 3],
    /// The elements in each iteration.
    group: i32,
    /// One, or minus one for a loop that descends.
    direction: i32,
    /// Whether addresses are `base + i * size`. If not, the loop advances the pointers.
    is_indexed: bool,
}

pub fn generate(seed: u64) -> String {
    let rng = &mut Rng::with_seed(seed);
    let mut functions = String::new();
    let mut calls = vec![format!("(invoke $m \"scramble\" (i64.const {}))", rng.i64(..))];
    for index in 0..3 {
        let kernel = Kernel::new(rng);
        functions += &kernel.function(rng, index);
        calls.extend((0..24).map(|turn| kernel.call(rng, index, turn < 4)));
    }
    format!("(module $m {PRELUDE}\n{functions})\n{}\n", calls.join("\n"))
}

impl Kernel {
    fn new(rng: &mut Rng) -> Self {
        let ty = pick(rng, &[Number::I32, Number::I32, Number::I32, Number::I64, Number::F32, Number::F64]);
        let sizes: &[i32] = match ty {
            Number::I32 => &[1, 2, 4, 4],
            Number::I64 => &[1, 2, 4, 8, 8, 8],
            Number::F32 => &[4],
            _ => &[8],
        };
        let bytes = if rng.bool() { [pick(rng, sizes); 3] } else { [(); 3].map(|()| pick(rng, sizes)) };
        Self {
            ty,
            bytes,
            group: pick(rng, &[1, 1, 1, 2, 4, 8]),
            direction: pick(rng, &[1, 1, -1]),
            is_indexed: rng.bool(),
        }
    }

    fn is_float(&self) -> bool {
        matches!(self.ty, Number::F32 | Number::F64)
    }

    fn step(&self, array: usize) -> i32 {
        self.direction * self.group * self.bytes[array]
    }

    /// The suffix of a load or a store, its offset and its address, for an element of the iteration's group.
    fn place(&self, array: usize, element: i32, in_offset: bool, sign: &str) -> String {
        let bytes = self.bytes[array];
        let is_whole = bytes == 8 || bytes == 4 && self.ty != Number::I64;
        let suffix = if is_whole { String::new() } else { format!("{}{sign}", 8 * bytes) };
        let mut address = format!("(local.get {})", ARRAYS[array]);
        if self.is_indexed {
            address = format!("(i32.add {address} (i32.mul (local.get $i) (i32.const {})))", self.step(array));
        }
        match element * bytes {
            offset @ 0.. if in_offset => format!("{suffix} offset={offset} {address}"),
            offset => format!("{suffix} (i32.add {address} (i32.const {offset}))"),
        }
    }

    /// The same generator gives the same expression for each element.
    fn expression(&self, rng: &mut Rng, element: i32, depth: u32) -> String {
        let ty = self.ty.name();
        let operand = |rng: &mut Rng| self.expression(rng, element, depth - 1);
        match if depth == 0 { rng.u8(..8) } else { rng.u8(4..20) } {
            0 => self.ty.constant(rng),
            1 => "(local.get $k)".to_owned(),
            2 => format!("({ty}.load (local.get $fixed))"),
            3..8 => {
                let neighbour = element + pick(rng, &[0, 0, 0, 0, 1, -1]);
                format!("({ty}.load{})", self.place(rng.usize(..3), neighbour, rng.bool(), pick(rng, &["_s", "_u"])))
            }
            8..11 if self.is_float() => format!("({ty}.{} {})", pick(rng, &["abs", "neg", "sqrt"]), operand(rng)),
            8..11 => {
                let count = pick(rng, &[1, 3, 7, 8, 15, 31, 33]);
                format!("({ty}.{} {} ({ty}.const {count}))", pick(rng, &["shl", "shr_s", "shr_u"]), operand(rng))
            }
            11..13 => {
                let tests: &[&str] = if self.is_float() {
                    &["lt", "ge", "gt", "le", "eq"]
                } else {
                    &["lt_s", "ge_u", "gt_u", "le_s", "ne"]
                };
                let [a, b] = [(); 2].map(|()| operand(rng));
                format!("(select {a} {b} ({ty}.{} {a} {b}))", pick(rng, tests))
            }
            _ => {
                let ops: &[&str] = if self.is_float() {
                    &["add", "sub", "mul", "div"]
                } else {
                    &["add", "sub", "mul", "and", "or", "xor"]
                };
                format!("({ty}.{} {} {})", pick(rng, ops), operand(rng), operand(rng))
            }
        }
    }

    fn body(&self, rng: &mut Rng) -> String {
        let ty = self.ty.name();
        let reduction = (!self.is_float() && rng.u8(..4) == 0).then(|| pick(rng, &["add", "add", "xor", "and", "or"]));
        let (seed, depth) = (rng.u64(..), rng.u32(..if self.group > 2 { 2 } else { 3 }));
        let mut elements: Vec<i32> = (0..self.group).collect();
        match rng.u8(..8) {
            0 => rng.shuffle(&mut elements),
            _ if self.direction < 0 => elements.reverse(),
            _ => {}
        }
        let statement = |element| {
            let seed = if rng.u8(..40) == 0 { rng.u64(..) } else { seed };
            let mut value = self.expression(&mut Rng::with_seed(seed), element, depth);
            if self.is_float() {
                let is_nan = format!("({ty}.ne (local.get $sum) (local.get $sum))");
                value = format!("(select ({ty}.const nan) (local.tee $sum {value}) {is_nan})");
            }
            match reduction {
                Some(op) => format!("(local.set $sum ({ty}.{op} {value} (local.get $sum)))\n"),
                None => format!("({ty}.store{} {value})\n", self.place(0, element, rng.bool(), "")),
            }
        };
        elements.into_iter().map(statement).collect()
    }

    /// Whether to go on. `$i` counts the iterations, and `$c` moves from `$c` to `$end`.
    fn test(rng: &mut Rng, stride: i32) -> String {
        let ops: &[&str] = if stride > 0 { &["ne", "lt_u", "lt_s"] } else { &["ne", "gt_u", "gt_s"] };
        match rng.u8(..3) {
            0 => format!("(i32.{} (local.get $i) (local.get $n))", pick(rng, &["lt_u", "lt_s", "le_u"])),
            1 => "(i32.gt_s (i32.sub (local.get $n) (local.get $i)) (i32.const 0))".to_owned(),
            _ => format!("(i32.{} (local.get $c) (local.get $end))", pick(rng, ops)),
        }
    }

    fn function(&self, rng: &mut Rng, index: u32) -> String {
        let ty = self.ty.name();
        let stride = pick(rng, &[1, 3, 4, -1, -8]);
        let add =
            |local: &str, step: i32| format!("(local.set {local} (i32.add (local.get {local}) (i32.const {step})))");
        let mut advance = add("$i", 1) + &add("$c", stride);
        if !self.is_indexed {
            advance.extend((0..3).map(|array| add(ARRAYS[array], self.step(array))));
        }
        let before = if rng.u8(..3) == 0 { Self::test(rng, stride) } else { "(i32.const 1)".to_owned() };
        let start = pick(rng, &[0, 1000, -50, i32::MAX - 50, i32::MIN + 50]);
        format!(
            r#"(func (export "kernel{index}") (param $d i32) (param $a i32) (param $b i32) (param $n i32) (param $k {ty})
              (result {ty} i32 i32 i32) (local $i i32) (local $c i32) (local $end i32) (local $fixed i32) (local $sum {ty})
              (local.set $fixed (i32.add (local.get $b) (i32.const 24)))
              (local.set $c (i32.const {start}))
              (local.set $end (i32.add (local.get $c) (i32.mul (local.get $n) (i32.const {stride}))))
              (local.set $sum (local.get $k))
              (block $done (loop $again
                (br_if $done (i32.eqz {before}))
                {} {advance}
                (br_if $again {})))
              (local.get {}) (local.get $i) (local.get $c) (local.get $a))
            "#,
            self.body(rng),
            Self::test(rng, stride),
            if self.is_float() { "$k" } else { "$sum" },
        )
    }

    fn call(&self, rng: &mut Rng, index: u32, is_training: bool) -> String {
        let count = if is_training { 70 } else { pick(rng, &[1, 2, 3, 5, 16, 17, 31, 33, 64, 100]) };
        let mut arrays = [10_000, 30_000, 50_000].map(|start| start + rng.i32(..64).rem_euclid(64));
        let moved = rng.usize(..3);
        let reach = count * self.step(moved);
        match rng.u8(..8) {
            _ if is_training => {}
            0 => arrays = [arrays[0]; 3],
            1..4 => arrays[moved.max(1)] = arrays[0] + rng.i32(-40..40),
            4 => arrays[moved.max(1)] = arrays[0] + pick(rng, &[reach, -reach]) + rng.i32(-20..20),
            5 | 6 => arrays[moved] = if reach > 0 { MEMORY_BYTES } else { 0 } - reach + rng.i32(-40..40),
            _ => arrays[moved] = pick(rng, &[0, MEMORY_BYTES]) + rng.i32(-20..20),
        }
        let [d, a, b] = arrays;
        let near = if self.direction > 0 { d - 100 } else { d - 1100 };
        format!(
            "(invoke $m \"kernel{index}\" (i32.const {d}) (i32.const {a}) (i32.const {b}) (i32.const {count}) {})
            (invoke $m \"digest\" (i32.const {near}))",
            self.ty.constant(rng)
        )
    }
}
