//! Generates a function: its frame, its statements and its calls.
//!
//! Values are left in locals and on the operand stack around every place where a bet may fail, and all of them end up
//! in the module's sum, so that one that a deopt loses shows.

use super::plan::{self, F64, I32, I64, Plan, SLOTS, Type};
use crate::constant::pick;
use fastrand::Rng;

pub struct Body<'a> {
    pub rng: &'a mut Rng,
    pub plan: &'a Plan,
    level: usize,
    /// Parameters first. Loop counters are not among them, so no statement can make a loop endless.
    pub variables: Vec<(Type, String)>,
    counters: usize,
    /// Calls and loops that may still be added, which bounds the function's running time.
    allowance: u8,
}

impl<'a> Body<'a> {
    pub fn new(rng: &'a mut Rng, plan: &'a Plan, level: usize) -> Self {
        let variables = plan.params.iter().enumerate().map(|(index, ty)| (*ty, format!("$p{index}"))).collect();
        Self { rng, plan, level, variables, counters: 0, allowance: if level == 0 { 1 } else { 2 } }
    }

    pub fn function(mut self, name: &str) -> String {
        let params: String = self.variables.iter().map(|(ty, name)| format!("(param {name} {})", ty.text())).collect();
        let (mut locals, mut code) = (String::new(), String::new());
        for index in 0..self.rng.usize(1..=2 + 2 * self.level) {
            let ty = Type::random(self.rng);
            locals += &format!("(local $v{index} {})", ty.text());
            code += &format!("(local.set $v{index} {})", self.expression(ty, 1));
            self.variables.push((ty, format!("$v{index}")));
        }
        code += &self.statements(2);
        if self.level > 0 {
            code += &self.protected_call();
            code += &self.statements(1);
        }
        for (ty, name) in &self.variables {
            if self.rng.u8(..4) > 0 {
                code += &mix(*ty, &format!("(local.get {name})"));
            }
        }
        code += &self.exit();
        locals.extend((0..self.counters).map(|index| format!("(local $counter{index} i32)")));
        format!("(func {name} (type $work) {params} (result {}) {locals} {code})", plan::list(&self.plan.results))
    }

    pub fn statements(&mut self, depth: u8) -> String {
        (0..self.rng.usize(1..=2)).map(|_| self.statement(depth)).collect()
    }

    fn statement(&mut self, depth: u8) -> String {
        let inner = depth.saturating_sub(1);
        match self.rng.u8(..if depth == 0 { 7 } else { 17 }) {
            0..=2 => {
                let (ty, name) = self.variables[self.rng.usize(..self.variables.len())].clone();
                format!("(local.set {name} {})", self.expression(ty, depth + 1))
            }
            3 | 4 => {
                let ty = Type::random(self.rng);
                mix(ty, &self.expression(ty, depth + 1))
            }
            5 | 6 => self.effect(depth),
            7 => format!("(if {} (then {}))", self.rare(), self.statements(inner)),
            8 => {
                format!("(if {} (then {}) (else {}))", self.condition(), self.statements(inner), self.statements(inner))
            }
            9 => format!("(if {} (then {}))", self.rare(), self.departure()),
            10 => {
                let (index, cases) = (self.selector(3), [(); 3].map(|()| self.statement(inner)));
                let [a, b, c] = cases;
                format!("(block (block (block (block (br_table 0 1 2 1 {index})) {a} (br 2)) {b}) {c})")
            }
            11 | 12 if self.spend() => self.counted_loop(inner),
            13 | 14 if self.may_call() => self.mixed_call(),
            15 => {
                let body = format!("{} (if {} (then {}))", self.statements(inner), self.rare(), self.throw());
                self.handler(&body)
            }
            _ => self.effect(depth),
        }
    }

    fn effect(&mut self, depth: u8) -> String {
        let choice = self.rng.u8(..9);
        let effect = self.effect_of(choice, depth);
        if self.plan.is_lean && matches!(choice, 2 | 3) {
            format!("(if {} (then {effect}))", self.rare())
        } else {
            effect
        }
    }

    fn effect_of(&mut self, choice: u8, depth: u8) -> String {
        match choice {
            0 | 1 => {
                let ty = pick(self.rng, &[I32, I64, F64]);
                format!("({}.store {} {})", ty.text(), self.address(), self.expression(ty, depth))
            }
            2 => format!("(memory.copy {} {} {})", self.address(), self.address(), self.selector(31)),
            3 => format!("(memory.fill {} {} {})", self.address(), self.expression(I32, 0), self.selector(31)),
            4 => {
                format!("(struct.set $base 0 {} {})", self.expression(Type::Object, depth), self.expression(I32, depth))
            }
            5 => format!("(global.set $escaped {})", self.expression(Type::Object, depth + 1)),
            6 => {
                format!("(array.set $shorts (global.get $shorts) {} {})", self.selector(7), self.expression(I32, depth))
            }
            7 => format!("(if {} (then {}))", self.rare(), mix(I32, "(memory.grow (i32.const 1))")),
            _ => {
                let level = self.rng.usize(..self.plan.table_levels());
                let slot = format!("(i32.const {})", level * SLOTS + self.rng.usize(..SLOTS));
                let set = format!("(table.set $table {slot} (ref.func {}))", self.plan.function(self.rng, level));
                format!("(if {} (then {set}))", self.rare())
            }
        }
    }

    /// One to four iterations.
    fn counted_loop(&mut self, depth: u8) -> String {
        let counter = format!("$counter{}", self.counters);
        self.counters += 1;
        let (bound, body) = (self.selector(3), self.statements(depth));
        let next = format!("(local.tee {counter} (i32.add (local.get {counter}) (i32.const 1)))");
        let counted = mix(I32, &format!("(local.get {counter})"));
        format!("(local.set {counter} (i32.const 0)) (loop {body} {counted} (br_if 0 (i32.le_u {next} {bound})))")
    }

    /// Leaves the function, or tries to.
    fn departure(&mut self) -> String {
        match self.rng.u8(..8) {
            0..=3 => self.exit(),
            4..=6 => self.throw(),
            _ => "(unreachable)".to_owned(),
        }
    }

    fn exit(&mut self) -> String {
        if self.level > 0 && self.rng.u8(..3) == 0 {
            return self.call("return_call");
        }
        format!("(return {})", self.plan.results.iter().map(|ty| self.expression(*ty, 1)).collect::<String>())
    }

    fn throw(&mut self) -> String {
        if self.rng.bool() {
            format!("(throw $oops {})", self.expression(I32, 1))
        } else {
            format!("(throw $carrier {} {})", self.expression(Type::Object, 1), self.expression(I64, 0))
        }
    }

    fn handler(&mut self, body: &str) -> String {
        let (on_oops, on_carrier) = (mix(I32, ""), format!("(call $mix) {}", mix(Type::Object, "")));
        let cleanup = self.statement(0);
        match self.rng.u8(..if self.plan.legacy_exceptions { 7 } else { 4 }) {
            0 => format!("(block (block (result i32) (try_table (catch $oops 0) {body}) (br 1)) {on_oops} {cleanup})"),
            1 => format!(
                "(block (block (result (ref null $base) i64) (try_table (catch $carrier 0) (catch_all 1) {body}) (br 1))
                   {on_carrier})"
            ),
            2 => format!("(block (block (try_table (catch_all 0) {body}) (br 1)) {cleanup})"),
            3 => format!(
                "(block (block (result exnref) (try_table (catch_all_ref 0) {body}) (br 1)) {cleanup} (throw_ref))"
            ),
            4 => format!("(block try {body} catch $oops {on_oops} catch $carrier {on_carrier} end)"),
            5 => format!("(block try {body} catch_all {cleanup} rethrow 0 end)"),
            _ => format!("(block try try {body} delegate 0 catch_all {cleanup} end)"),
        }
    }

    /// A call to a lower level, often under a handler.
    pub fn protected_call(&mut self) -> String {
        let call = self.mixed_call();
        if self.rng.bool() { self.handler(&call) } else { call }
    }

    fn mixed_call(&mut self) -> String {
        self.call("call") + &self.plan.results.iter().rev().map(|ty| mix(*ty, "")).collect::<String>()
    }

    /// `verb` is `call` or `return_call`.
    pub fn call(&mut self, verb: &str) -> String {
        let level = if self.rng.u8(..4) == 0 { self.rng.usize(..self.level) } else { self.level - 1 };
        let params = &self.plan.params;
        let argument = |ty: &Type| if self.rng.bool() { self.steady(*ty) } else { self.expression(*ty, 1) };
        let args: String = params.iter().map(argument).collect();
        match self.rng.u8(..if level == self.plan.table_levels() { 1 } else { 4 }) {
            0 => format!("({verb} {} {args})", self.plan.function(self.rng, level)),
            1 => format!("({verb}_ref $work {args} (global.get $target{level}))"),
            _ => {
                let mask = pick(self.rng, &[1, 3, SLOTS as u32 - 1]);
                let slot = format!("(i32.add (i32.const {}) {})", level * SLOTS, self.selector(mask));
                format!("({verb}_indirect $table (type $work) {args} {slot})")
            }
        }
    }

    pub fn may_call(&mut self) -> bool {
        self.level > 0 && self.spend()
    }

    fn spend(&mut self) -> bool {
        self.allowance.checked_sub(1).map(|left| self.allowance = left).is_some()
    }

    pub fn counters(&self) -> usize {
        self.counters
    }
}

/// Adds `value` to the sum. If it is empty, the value is on the stack already.
pub fn mix(ty: Type, value: &str) -> String {
    format!("(call $mix (call $bits_of_{} {value}))", ty.word())
}
