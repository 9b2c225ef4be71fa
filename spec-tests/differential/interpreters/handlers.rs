//! Writes one handler. Its inputs go to `$x` and `$y`, and its result comes from `$r`.

use super::function::pay;
use super::machine::{FRAME_BYTES, Home, MOVE_BIT, Machine, Pc, RETURNS, Tag, plus, times};
use super::operations::{Form, Operation};
use crate::constant::pick;
use fastrand::Rng;

const MAX_DEPTH: u32 = 3;

/// The code by which a handler ends.
pub struct Ways {
    pub next: String,
    pub halt: String,
    pub restart: String,
}

pub struct Handler<'a> {
    pub rng: &'a mut Rng,
    pub machine: &'a Machine,
    pub ways: &'a Ways,
    /// The functions that handlers call.
    pub helpers: &'a mut Vec<String>,
}

const A: &str = "(local.get $a)";
/// Field `b`, or the immediate.
const B: &str = "(local.get $b)";
const C: &str = "(local.get $c)";
pub const X: &str = "(local.get $x)";
pub const Y: &str = "(local.get $y)";
pub const R: &str = "(local.get $r)";

impl Handler<'_> {
    pub fn write(&mut self, operation: Operation) -> String {
        let (decode, advance, work) = (self.decode(operation.form()), self.advance(operation), self.work(operation));
        let next = &self.ways.next;
        let may_advance_late = operation.form() == Form::Binary && operation != Operation::Throw;
        if may_advance_late && self.rng.bool() {
            format!("{decode} {work} {advance} {next}")
        } else {
            format!("{decode} {advance} {work} {next}")
        }
    }

    fn decode(&mut self, form: Form) -> String {
        let machine = self.machine;
        let (word, bytes) = (machine.word.get(), machine.word_bytes);
        let (origin, skipped) = match self.rng.bool() {
            true => (machine.at.get(), 0),
            false => (machine.here(), u32::from(machine.fetch_advances)),
        };
        let field = |index: u32| {
            let (is_immediate, offset) = (form == Form::Immediate && index == 2, (index - skipped) * bytes);
            match (machine.is_packed, is_immediate) {
                (true, true) => format!("(i32.shr_s {word} (i32.const 16))"),
                (true, false) => format!("(i32.and (i32.shr_u {word} (i32.const {})) (i32.const 255))", 8 * index),
                (false, true) if bytes < 4 => format!("(i32.load16_s offset={offset} {origin})"),
                (false, _) => format!("({} offset={offset} {origin})", machine.load_word()),
            }
        };
        let count = if form == Form::Immediate { 2 } else { form.fields(machine.has_stack) };
        (1..=count).zip(["a", "b", "c"]).map(|(index, name)| format!("(local.set ${name} {})", field(index))).collect()
    }

    fn advance(&self, operation: Operation) -> String {
        let machine = self.machine;
        let length = machine.length(operation);
        match (machine.pc_form, length - u32::from(machine.fetch_advances)) {
            (_, 0) => String::new(),
            (Pc::Pair, _) => machine.pc.set(&plus(&machine.at.get(), (length * machine.word_bytes) as i32)),
            (_, words) => machine.pc.add((words * machine.pc_unit()) as i32),
        }
    }

    fn work(&mut self, operation: Operation) -> String {
        let machine = self.machine;
        let computation = match operation {
            Operation::Halt => return self.ways.halt.clone(),
            Operation::Restart => return self.ways.restart.clone(),
            Operation::Get => return self.read("r", &self.variable(A)) + &self.output(),
            Operation::Set => return self.input("r", A) + &self.store(&self.variable(A)),
            Operation::Constant => return format!("(local.set $r {B}) {}", self.output()),
            Operation::Loop => return self.count_down(),
            Operation::JumpIf => {
                let test = format!("(i32.and {X} (i32.const {}))", pick(self.rng, &[1, 3, 8, -1]));
                return format!("{} (if {test} (then {}))", self.input("x", A), self.jump());
            }
            Operation::Call if machine.recurses => return self.recurse(),
            Operation::Return if machine.recurses => return self.ways.halt.clone(),
            Operation::Call => return self.push_frame(),
            Operation::Return => return self.pop_frame(),
            Operation::Rewrite => return self.rewrite(),
            Operation::Move => return self.move_script(),
            Operation::Arithmetic => self.arithmetic(),
            Operation::Accesses => self.accesses(),
            Operation::Control => self.control(),
            Operation::Accumulate => self.accumulate(),
            Operation::Effect => format!("{} (local.set $r (i32.add {X} {Y}))", self.effect()),
            Operation::Throw => self.throw(),
        };
        format!("{} {} {computation} {}", self.input("y", C), self.input("x", B), self.output())
    }

    /// A condition that is false while the first regions are made, or one that comes true again and again.
    pub fn sometimes(&mut self) -> String {
        let time = self.rng.u32(8..24);
        match self.rng.u8(..5) {
            0 => format!("(i32.ge_u (global.get $clock) (i32.const {time}))"),
            1 => format!("(i32.eq (i32.and (global.get $clock) (i32.const 7)) (i32.const {}))", time % 8),
            _ => format!("(i32.eq (global.get $clock) (i32.const {time}))"),
        }
    }

    fn variable(&self, index: &str) -> String {
        let start = plus(&self.machine.vars.get(), self.machine.bias.wrapping_neg());
        format!("(i32.add {start} {})", times(index, self.machine.value_bytes()))
    }

    fn stack_top(&self) -> String {
        plus(&self.machine.sp.get(), self.machine.bias.wrapping_neg())
    }

    fn read(&mut self, local: &str, address: &str) -> String {
        let (value, is_odd) = match self.machine.tag {
            Tag::None => return format!("(local.set ${local} (i32.load {address}))"),
            Tag::Beside => {
                (format!("(i32.load {address})"), format!("(i32.gt_u (i32.load8_u offset=4 {address}) (i32.const 1))"))
            }
            Tag::Boxed(tag) => {
                let (word, tag) = (format!("(i64.load {address})"), i64::from(tag));
                let test = match pick(self.rng, &["ne", "lt_s", "gt_u"]) {
                    "ne" => format!("(i64.ne (i64.shr_s {word} (i64.const 32)) (i64.const {tag}))"),
                    op => format!("(i64.{op} {word} (i64.const {}))", (tag << 32) + pick(self.rng, &[0, 5, 1 << 32])),
                };
                (format!("(i32.wrap_i64 {word})"), test)
            }
        };
        format!("(local.set ${local} {value}) (if {is_odd} (then (call $mix (i32.const 1))))")
    }

    fn store(&self, address: &str) -> String {
        match self.machine.tag {
            Tag::None => format!("(i32.store {address} {R})"),
            Tag::Beside => format!("(i32.store {address} {R}) (i32.store8 offset=4 {address} (i32.const 1))"),
            Tag::Boxed(tag) => {
                format!("(i64.store {address} (i64.or (i64.extend_i32_u {R}) (i64.const {})))", i64::from(tag) << 32)
            }
        }
    }

    fn input(&mut self, local: &str, field: &str) -> String {
        if self.machine.has_stack {
            self.machine.sp.add(-(self.machine.value_bytes() as i32)) + &self.read(local, &self.stack_top())
        } else {
            self.read(local, &self.variable(field))
        }
    }

    fn output(&self) -> String {
        if self.machine.has_stack {
            self.store(&self.stack_top()) + &self.machine.sp.add(self.machine.value_bytes() as i32)
        } else {
            self.store(&self.variable(A))
        }
    }

    fn pay_for_jump(&self) -> String {
        if self.machine.pays_at_each_dispatch { String::new() } else { pay(&self.ways.halt) }
    }

    fn jump(&self) -> String {
        let (machine, pc) = (self.machine, self.machine.pc);
        let relative = pc.set(&format!("(i32.add {} {})", pc.get(), times(B, machine.pc_unit())));
        self.pay_for_jump() + &if machine.has_relative_jumps { relative } else { machine.go_to(B) }
    }

    /// It also sums up a variable, since a wrong value may be overwritten before the run ends.
    fn count_down(&mut self) -> String {
        let counter = self.variable(A);
        let sample = self.variable("(i32.and (global.get $clock) (i32.const 3))");
        format!(
            "(global.set $clock (i32.add (global.get $clock) (i32.const 1))) (call $mix (i32.load {sample}))
            (i32.store {counter} (local.tee $r (i32.sub (i32.load {counter}) (i32.const 1))))
            (if (i32.gt_s {R} (i32.const 0)) (then {}))",
            self.jump()
        )
    }

    /// The registers that the callee shares wait on the operand stack.
    fn recurse(&mut self) -> String {
        let shared = self.machine.registers().into_iter().filter(|it| matches!(it.home, Home::Global | Home::Static));
        let saved: String = shared.clone().map(|register| register.get()).collect();
        let restored: String = shared.rev().map(|register| format!("(local.set $r) {}", register.set(R))).collect();
        let frame = plus("(local.get $fp)", -(FRAME_BYTES as i32));
        format!(
            "{} (if (i32.lt_u (local.get $depth) (i32.const {MAX_DEPTH})) (then
              {saved} (call $mix (call $interpret {B} (i32.add (local.get $depth) (i32.const 1)) {frame})) {restored}))",
            self.pay_for_jump()
        )
    }

    fn push_frame(&self) -> String {
        let Machine { top, pc, .. } = *self.machine;
        format!(
            "{} (if (i32.lt_u {} (i32.const {})) (then (i32.store {} {}) {} {}))",
            self.pay_for_jump(),
            top.get(),
            RETURNS + 4 * MAX_DEPTH,
            top.get(),
            pc.get(),
            top.add(4),
            self.machine.go_to(B)
        )
    }

    fn pop_frame(&self) -> String {
        let Machine { top, pc, .. } = *self.machine;
        format!("{} {} {}", self.pay_for_jump(), top.add(-4), pc.set(&format!("(i32.load {})", top.get())))
    }

    fn rewrite(&mut self) -> String {
        let (address, is_time) = (format!("(i32.add {} {B})", self.machine.base.get()), self.sometimes());
        // With no branch to fail first, the guards on the script's words themselves meet the change.
        let is_branchless = self.rng.u8(..4) > 0;
        let bits = if is_branchless { format!("(select {A} (i32.const 0) {is_time})") } else { A.to_owned() };
        let flipped = format!("(i32.xor (i32.load8_u {address}) {bits})");
        let flip = match self.rng.u8(..8) {
            0 | 1 if self.machine.imports_memory => format!("(call $foreign_flip {address} {bits})"),
            2 | 3 if self.machine.imports_memory => format!("(i32.store8 $alias {address} {flipped})"),
            0 | 4 => format!("(call $flip {address} {bits})"),
            5 => format!("(drop (i32.atomic.rmw8.xor_u {address} {bits}))"),
            6 => format!("(memory.fill {address} {flipped} (i32.const 1))"),
            _ => format!("(i32.store8 {address} {flipped})"),
        };
        if is_branchless { flip } else { format!("(if {is_time} (then {flip}))") }
    }

    fn move_script(&mut self) -> String {
        let Machine { base, pc, pc_form, script_bytes, .. } = *self.machine;
        let (old, length) = (base.get(), format!("(i32.const {script_bytes})"));
        let mut steps = vec![
            self.pay_for_jump(),
            format!("(local.set $p (i32.xor {old} (i32.const {MOVE_BIT})))"),
            format!("(memory.copy (local.get $p) {old} {length})"),
        ];
        steps.extend(self.rng.bool().then(|| format!("(memory.fill {old} (i32.const 0) {length})")));
        if pc_form != Pc::Index {
            steps.push(pc.set(&format!("(i32.add {} (i32.sub (local.get $p) {old}))", pc.get())));
        }
        steps.extend([base.set("(local.get $p)"), "(global.set $script (local.get $p))".into()]);
        format!("(if {} (then {}))", self.sometimes(), steps.concat())
    }

    /// Sets `$r` to the expression, in place or through a helper or two.
    pub fn compute(&mut self, statements: &str, expression: &str) -> String {
        if self.rng.u8(..3) > 0 {
            return format!("{statements} (local.set $r {expression})");
        }
        let signature = "(param $x i32) (param $y i32) (result i32)";
        let mut body = format!("(local $r i32) (local $p i32) {statements} {expression}");
        loop {
            let name = format!("$helper{}", self.helpers.len());
            self.helpers.push(format!("(func {name} {signature} {body})"));
            match self.rng.u8(..6) {
                0 => body = format!("(return_call {name} {X} {Y})"),
                1 => body = format!("(i32.add (call {name} {X} {Y}) {X})"),
                _ => return format!("(local.set $r (call {name} {X} {Y}))"),
            }
        }
    }

    fn arithmetic(&mut self) -> String {
        let expression = match pick(self.rng, &["add", "add", "sub", "mul", "xor", "rotl", "lt_s", "div_u", "rem_s"]) {
            op @ ("div_u" | "rem_s") => {
                format!("(i32.{op} {X} (select {Y} (i32.or {Y} (i32.const 1)) {}))", self.sometimes())
            }
            op => format!("(i32.{op} {X} {Y})"),
        };
        self.compute("", &expression)
    }

    fn control(&mut self) -> String {
        let statements = match self.rng.u8(..3) {
            0 => format!(
                "(local.set $p (i32.and {Y} (i32.const 3))) (local.set $r {X})
                (loop $again (local.set $r (i32.add (i32.rotl {R} (i32.const 3)) (local.get $p)))
                  (br_if $again (i32.ge_s (local.tee $p (i32.sub (local.get $p) (i32.const 1))) (i32.const 0))))"
            ),
            1 => format!(
                "(local.set $r {X})
                (block $two (block $one (block $zero (br_table $zero $one $two (i32.and {Y} (i32.const 3))))
                  (call $mix {X})) (local.set $r (i32.add {X} {Y})))"
            ),
            _ => format!(
                "(local.set $r {Y})
                (if (i32.eq {X} (i32.const {})) (then (local.set $r {X})) (else (call $mix {X})))",
                self.rng.i32(-1..3)
            ),
        };
        self.compute(&statements, R)
    }

    fn accumulate(&mut self) -> String {
        match self.rng.u8(..4) {
            0 => format!(
                "(local.set $wide (i64.add (i64.rotl (local.get $wide) (i64.const 9)) (i64.extend_i32_s {X})))
                (local.set $r (i32.wrap_i64 (local.get $wide)))"
            ),
            1 => format!(
                "(local.set $real (f64.add (f64.mul (local.get $real) (f64.const 0.5)) (f64.convert_i32_s {X})))
                (local.set $r (i32.trunc_sat_f64_s (local.get $real)))"
            ),
            2 => format!(
                "(local.set $vector (i32x4.add (local.get $vector) (i32x4.replace_lane 3 (i32x4.splat {X}) {Y})))
                (local.set $r (i32x4.extract_lane {} (local.get $vector)))",
                self.rng.u8(..4)
            ),
            _ => format!(
                "(local.get $object) (local.set $object (struct.new $box (i32.add {X} {Y})))
                (local.set $r (block $old (param (ref null $box)) (result i32)
                  (block $none (param (ref null $box)) (br_on_null $none) (struct.get $box 0) (br $old)) {Y}))"
            ),
        }
    }

    fn effect(&mut self) -> String {
        let is_time = self.sometimes();
        let same = if self.machine.imports_memory { "$same" } else { "$total" };
        match self.rng.u8(..7) {
            0 => format!("(call $host {X})"),
            1 => format!("(if {is_time} (then (call $host {X})))"),
            2 => format!("(call $mix (memory.grow {is_time}))"),
            3 => format!("(if {is_time} (then (drop (memory.grow (i32.const 1))))) (call $mix (memory.size))"),
            4 => format!("(if {is_time} (then (unreachable)))"),
            _ => format!("(global.set $total {X}) (global.set {same} {Y}) (call $mix (global.get $total))"),
        }
    }

    fn throw(&mut self) -> String {
        let throw = match self.sometimes() {
            is_time if self.rng.bool() => format!("(call $throw_if {is_time} {X})"),
            is_time => format!("(if {is_time} (then (throw $oops {X})))"),
        };
        if self.rng.u8(..3) > 0 {
            return format!("{throw} (local.set $r {Y})");
        }
        self.compute("", &format!("(block $own (result i32) (try_table (catch $oops $own) {throw}) {Y})"))
    }
}
