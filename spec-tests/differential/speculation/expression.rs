//! Generates expressions, with steady values in the places where a compiler gains by betting on them.

use super::body::{Body, mix};
use super::plan::{F32, F64, I32, I64, Type, V128};
use crate::constant::pick;

const CLASSES: &[&str] = &["$base", "$left", "$leftmost", "$right"];

impl Body<'_> {
    pub fn expression(&mut self, ty: Type, depth: u8) -> String {
        let Some(inner) = depth.checked_sub(1) else { return self.leaf(ty) };
        let text = ty.text();
        match self.rng.u8(..14) {
            0 => self.leaf(ty),
            // Whatever surrounds this expression waits on the operand stack while the statements run.
            1 | 2 if inner > 0 => format!("(block (result {text}) {} {})", self.statements(inner - 1), self.leaf(ty)),
            3 => {
                let [a, b] = [(); 2].map(|()| self.expression(ty, inner));
                if self.rng.bool() {
                    format!("(if (result {text}) {} (then {a}) (else {b}))", self.condition())
                } else {
                    format!("(select (result {text}) {a} {b} {})", self.condition())
                }
            }
            4 => {
                let [taken, not_taken] = [(); 2].map(|()| self.expression(ty, inner));
                format!("(block (result {text}) (drop (br_if 0 {taken} {})) {not_taken})", self.rare())
            }
            5..=7 if self.plan.results[0] == ty && self.may_call() => {
                let others: String = self.plan.results[1..].iter().rev().map(|ty| mix(*ty, "")).collect();
                format!("(block (result {text}) {} {others})", self.call("call"))
            }
            _ => match ty {
                I32 | I64 => self.integer(ty, inner),
                F32 | F64 => self.float(ty, inner),
                Type::Number(_) => self.vector(inner),
                Type::Object => self.object(inner),
                Type::Any if self.rng.u8(..3) == 0 => format!("(ref.i31 {})", self.expression(I32, inner)),
                Type::Any => self.object(inner),
            },
        }
    }

    fn leaf(&mut self, ty: Type) -> String {
        let variables: Vec<_> = self.variables.iter().filter(|(other, _)| *other == ty).collect();
        match self.rng.u8(..6) {
            0 => ty.constant(self.rng),
            1..=4 if !variables.is_empty() => format!("(local.get {})", pick(self.rng, &variables).1),
            _ => self.steady(ty),
        }
    }

    pub fn steady(&mut self, ty: Type) -> String {
        let knobs: Vec<_> = self.plan.knobs.iter().filter(|knob| knob.ty == ty).collect();
        pick(self.rng, &knobs).read.clone()
    }

    /// False during training.
    pub fn rare(&mut self) -> String {
        self.plan.knobs[self.rng.usize(..self.plan.knobs.len())].is_changed.clone()
    }

    pub fn condition(&mut self) -> String {
        match self.rng.u8(..4) {
            0 => self.rare(),
            1 => format!("(i32.eqz {})", self.rare()),
            2 => self.selector(1),
            _ => self.expression(I32, 1),
        }
    }

    /// A number up to `mask` that is steady, or that keeps changing.
    pub fn selector(&mut self, mask: u32) -> String {
        let number = match self.rng.u8(..4) {
            0 => "(i32.wrap_i64 (i64.shr_u (global.get $sum) (i64.const 40)))".to_owned(),
            1 => self.leaf(I32),
            _ => self.steady(I32),
        };
        format!("(i32.and {number} (i32.const {mask}))")
    }

    pub fn address(&mut self) -> String {
        self.selector(255)
    }

    fn integer(&mut self, ty: Type, depth: u8) -> String {
        let text = ty.text();
        match (self.rng.u8(..12), ty) {
            (0..=2, _) => {
                let operator = pick(self.rng, &["add", "sub", "xor", "mul", "and", "or"]);
                format!("({text}.{operator} {} {})", self.expression(ty, depth), self.expression(ty, depth))
            }
            (3 | 4, _) => {
                let operator = pick(self.rng, &["mul", "shl", "shr_s", "shr_u", "rotl"]);
                format!("({text}.{operator} {} {})", self.expression(ty, depth), self.leaf(ty))
            }
            (5, _) => {
                let operator = pick(self.rng, &["div_s", "div_u", "rem_s", "rem_u"]);
                let (dividend, divisor) = (self.expression(ty, depth), self.steady(ty));
                // Few divisions may trap, or few calls would get far.
                let floor = u8::from(self.rng.u8(..8) > 0);
                format!("({text}.{operator} {dividend} ({text}.or {divisor} ({text}.const {floor})))")
            }
            (6, _) => format!("({text}.{} {})", pick(self.rng, &["load", "load8_s", "load16_u"]), self.address()),
            (7, I32) => format!("(struct.get $base 0 {})", self.expression(Type::Object, depth)),
            (8, I32) => {
                let (null, class) = (pick(self.rng, &["", "null"]), pick(self.rng, CLASSES));
                format!("(ref.test (ref {null} {class}) {})", self.expression(Type::Any, depth))
            }
            (9, I32) => {
                format!("(ref.eq {} {})", self.expression(Type::Object, depth), self.expression(Type::Object, depth))
            }
            (10, I32) => format!("(array.get_s $shorts (global.get $shorts) {})", self.selector(7)),
            (_, I32) => {
                let (ty, operator) = pick(self.rng, &[(I32, "lt_s"), (I64, "ge_u"), (F32, "eq"), (F64, "lt")]);
                format!("({}.{operator} {} {})", ty.text(), self.expression(ty, depth), self.leaf(ty))
            }
            (7 | 8, _) => format!(
                "(block (result i64)
                   (call $bits_of_any (block (result anyref)
                     (br 1 (struct.get $left 2 (br_on_cast_fail 0 anyref (ref $left) {}))))))",
                self.expression(Type::Any, depth)
            ),
            _ => {
                let ty = Type::random(self.rng);
                format!("(call $bits_of_{} {})", ty.word(), self.expression(ty, depth))
            }
        }
    }

    fn float(&mut self, ty: Type, depth: u8) -> String {
        let text = ty.text();
        match self.rng.u8(..6) {
            0 => format!("({text}.convert_i32_s {})", self.expression(I32, depth)),
            1 => format!("({text}.copysign {} {})", self.expression(ty, depth), self.leaf(ty)),
            2 => format!("({text}.neg {})", self.expression(ty, depth)),
            _ => {
                let operator = pick(self.rng, &["add", "mul", "mul", "div", "div", "min"]);
                format!("(call $canonical_{text} ({text}.{operator} {} {}))", self.expression(ty, depth), self.leaf(ty))
            }
        }
    }

    fn vector(&mut self, depth: u8) -> String {
        match self.rng.u8(..5) {
            0 => format!("(i64x2.replace_lane 1 {} {})", self.expression(V128, depth), self.expression(I64, depth)),
            1 => format!("(i16x8.shl {} {})", self.expression(V128, depth), self.leaf(I32)),
            _ => {
                let operator = pick(self.rng, &["i32x4.mul", "i64x2.add", "v128.xor", "i8x16.swizzle"]);
                format!("({operator} {} {})", self.expression(V128, depth), self.leaf(V128))
            }
        }
    }

    fn object(&mut self, depth: u8) -> String {
        match self.rng.u8(..8) {
            0 => "(global.get $escaped)".to_owned(),
            1 => format!(
                "(block (result (ref null $base)) (drop (br_on_cast 0 anyref (ref {}) {})) (global.get $a_base))",
                pick(self.rng, CLASSES),
                self.expression(Type::Any, depth)
            ),
            2 if self.rng.u8(..4) == 0 => format!("(ref.cast (ref null $base) {})", self.steady(Type::Any)),
            _ => {
                let class = pick(self.rng, CLASSES);
                let (value, next) = (self.expression(I32, depth), self.expression(Type::Object, depth));
                let extra = match class {
                    "$base" => String::new(),
                    "$right" => self.leaf(F64),
                    _ => self.leaf(I64),
                };
                let new = format!("(struct.new {class} {value} {next} {extra})");
                if !self.plan.is_lean {
                    return new;
                }
                format!("(if (result (ref null $base)) {} (then {new}) (else (global.get $a_left)))", self.rare())
            }
        }
    }
}
