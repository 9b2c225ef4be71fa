//! Writes the interpreter's function: its loops and its dispatch, round the handlers.

use super::handlers::{Handler, Ways};
use super::machine::{Dispatch, Home, Machine, RETURNS, plus, times};
use super::operations::Operation;
use crate::constant::pick;
use fastrand::Rng;

/// What any handler may use. Those from `$wide` on keep their values between dispatches.
const LOCALS: &str = "(local $a i32) (local $b i32) (local $c i32) (local $x i32) (local $y i32) (local $r i32)
    (local $p i32) (local $wide i64) (local $real f64) (local $vector v128) (local $object (ref null $box))";

/// What a handler that is a function gives: go on, halt, or go round the outer loop.
const STATUSES: [u32; 3] = [0, 1, 2];

/// Ends the run once the budget is spent.
pub fn pay(halt: &str) -> String {
    format!(
        "(global.set $budget (i32.sub (global.get $budget) (i32.const 1)))
        (if (i32.lt_s (global.get $budget) (i32.const 0)) (then {halt}))"
    )
}

/// `$interpret(entry, depth, fp)`, and all that it calls.
pub fn interpreter(rng: &mut Rng, machine: &Machine) -> String {
    let mut helpers = Vec::new();
    let dispatch = match machine.dispatch {
        Dispatch::Call => call_dispatch(rng, machine, &mut helpers),
        _ => switch_dispatch(rng, machine, &mut helpers),
    };
    let payment = if machine.pays_at_each_dispatch { pay("(br $halt)") } else { String::new() };
    let fetch = machine.fetch();
    let mut body = if machine.prefetches {
        format!("{fetch} (loop $dispatch {payment} {dispatch})")
    } else {
        format!("(loop $dispatch {payment} {fetch} {dispatch})")
    };
    if machine.has_outer_loop {
        body = catching(rng, machine, body);
        body = enclosing(rng, &body);
    }
    let Machine { base, vars, sp, top, bias, .. } = *machine;
    let start = [
        base.set("(global.get $script)"),
        vars.set(&format!("(i32.const {})", bias.wrapping_add_unsigned(machine.variables))),
        sp.set(&format!("(i32.const {})", bias.wrapping_add_unsigned(machine.stack))),
        top.set(&format!("(i32.const {RETURNS})")),
        machine.go_to("(local.get $entry)"),
    ];
    let mut result = String::from("(global.get $sum)");
    if machine.operations.contains(&Operation::Accumulate) {
        result = format!("(i32.xor {result} (i32.wrap_i64 (i64.shr_u (local.get $wide) (i64.const 20))))");
    }
    format!(
        "(func $interpret (param $entry i32) (param $depth i32) (param $fp i32) (result i32) {} {LOCALS}
          (local $rounds i32) (local $laps i32)
          {} (block $halt {body}) {result})\n{}",
        each_local(machine, |name| format!("(local ${name} i32)")),
        start.join(" "),
        helpers.join("\n")
    )
}

fn each_local(machine: &Machine, text: impl Fn(&str) -> String) -> String {
    machine.registers().iter().filter(|it| it.home == Home::Local).map(|it| text(it.name)).collect()
}

/// One loop, or two that go round some times between two dispatches.
fn enclosing(rng: &mut Rng, body: &str) -> String {
    if rng.bool() {
        return format!("(loop $outer {body})");
    }
    let (laps, is_long) = (rng.u32(2..9), rng.u32(1..4));
    format!(
        "(loop $outermost (local.set $rounds (i32.add (local.get $rounds) (i32.const 1)))
          (loop $outer
            (if (local.get $laps) (then
              (local.set $laps (i32.sub (local.get $laps) (i32.const 1)))
              (br_if $outermost (i32.eq (local.get $laps) (i32.const {is_long})))
              (br $outer)))
            (local.set $laps (i32.const {laps})) (call $mix (local.get $rounds))
            {body}))"
    )
}

/// Has the outer loop go on after an exception, as an interpreter's protected call does.
fn catching(rng: &mut Rng, machine: &Machine, body: String) -> String {
    if !machine.operations.contains(&Operation::Throw) {
        return body;
    }
    let mut recovery = format!("(call $mix) {}", pay("(br $halt)"));
    if rng.bool() {
        recovery += "(call $throw_if (local.get $depth) (i32.const 3))";
    }
    if rng.u8(..4) == 0 {
        format!("try {body} catch $oops {recovery} (br $outer) end")
    } else {
        format!(
            "(block $caught (result i32) (try_table (catch $oops $caught) {body}) (br $halt)) {recovery} (br $outer)"
        )
    }
}

fn opcode(rng: &mut Rng, machine: &Machine) -> String {
    let word = machine.word.get();
    if machine.is_packed || machine.dispatch != Dispatch::Switch || rng.bool() {
        format!("(i32.and {word} (i32.const {}))", pick(rng, &[15, 31]))
    } else {
        word
    }
}

fn switch_dispatch(rng: &mut Rng, machine: &Machine, helpers: &mut Vec<String>) -> String {
    let mut index = opcode(rng, machine);
    if let Dispatch::JumpTable { entry_bytes } = machine.dispatch {
        let (load, table) = (if entry_bytes == 1 { "i32.load8_u" } else { "i32.load" }, machine.jump_table());
        index = match times(&index, entry_bytes) {
            offset if rng.bool() => format!("({load} offset={table} {offset})"),
            offset => format!("({load} {})", plus(&offset, table as i32)),
        };
    }
    let next = if machine.prefetches { format!("{} (br $dispatch)", machine.fetch()) } else { "(br $dispatch)".into() };
    let ways = Ways { next, halt: "(br $halt)".into(), restart: "(br $outer)".into() };
    let labels: String = (0..machine.operations.len()).map(|opcode| format!("$case{opcode} ")).collect();
    let mut text = format!("(br_table {labels} $halt {index})");
    for (opcode, &operation) in machine.operations.iter().enumerate() {
        let handler = Handler { rng, machine, ways: &ways, helpers }.write(operation);
        text = format!("(block $case{opcode} {text})\n{handler}");
    }
    text
}

/// The registers that are locals go to each handler as arguments, and come back as results.
fn call_dispatch(rng: &mut Rng, machine: &Machine, helpers: &mut Vec<String>) -> String {
    let values = each_local(machine, |name| format!("(local.get ${name})"));
    let [next, halt, restart] = STATUSES.map(|status| format!("(return (i32.const {status}) {values})"));
    let ways = Ways { next, halt, restart };
    let signature = format!(
        "(param $depth i32) (param $fp i32) {} (result i32 {})",
        each_local(machine, |name| format!("(param ${name} i32)")),
        each_local(machine, |_| "i32 ".into())
    );
    let mut names = String::new();
    for (opcode, &operation) in machine.operations.iter().enumerate() {
        let handler = Handler { rng, machine, ways: &ways, helpers }.write(operation);
        helpers.push(format!("(func $case{opcode} {signature} {LOCALS} {handler})"));
        names += &format!(" $case{opcode}");
    }
    let export = if rng.bool() { r#"(export "handlers")"# } else { "" };
    helpers.push(format!("(type $handler (func {signature})) (table {export} funcref (elem{names}))"));
    let locals = machine.registers().into_iter().rev().filter(|register| register.home == Home::Local);
    let results: String = locals.map(|register| register.set("")).collect();
    format!(
        "(call_indirect (type $handler) (local.get $depth) (local.get $fp) {values} {}) {results}
        (br_table $dispatch $halt {} $halt $halt $halt $halt $halt)",
        opcode(rng, machine),
        if machine.has_outer_loop { "$outer" } else { "$halt" }
    )
}
