//! Cases aimed at speculation, which random modules seldom reach.
//!
//! A case trains a loop over a small call graph on steady values, targets, types and branches. Then it changes one of
//! them at a time, between calls or in the middle of the loop. Two instances share a table, so a target can also become
//! the same function of the other instance.

mod body;
mod expression;
mod plan;

use crate::Size;
use crate::constant::pick;
use body::{Body, mix};
use fastrand::Rng;
use plan::{I32, Plan, Type};

/// The export that changes knobs between calls. Training ends with the first call to it.
pub const CHANGE: &str = "change";

/// How many of a case's calls set up and train `$a`.
const TRAINING_CALLS: usize = 4;

const HUB: &str = r#"(module $hub (table (export "table") 32 funcref) (tag (export "oops") (param i32)))
(register "hub" $hub)"#;

pub fn generate(seed: u64, size: Size) -> String {
    let rng = &mut Rng::with_seed(seed);
    let plan = Plan::new(rng, size);
    let instances = "(module instance $a $worker)\n(module instance $b $worker)";
    format!(
        "{HUB}\n(module definition $worker\n{})\n{instances}\n{}\n",
        module(rng, &plan),
        calls(rng, &plan).join("\n")
    )
}

/// `$b` is linked to another instance of the same module as `$a` is, or to another module.
pub fn generate_linked(seed: u64) -> String {
    let rng = &mut Rng::with_seed(seed);
    let mut plan = Plan::new(rng, Size::Small);
    plan.is_lean = true;
    let mut script = vec![HUB.to_owned(), format!("(module definition $first\n{})", module(rng, &plan))];
    plan.is_linked = true;
    for name in ["$second", "$worker"] {
        script.push(format!("(module definition {name}\n{})", module(rng, &plan)));
    }
    let other = pick(rng, &["$first", "$second"]);
    for (instance, module) in [("$end", "$first"), ("$middle", "$second"), ("$a", "$worker")] {
        script.push(format!(r#"(module instance {instance} {module}) (register "far" {instance})"#));
    }
    let rebinding = format!(
        r#"(register "far" $end) (module instance $other {other}) (register "far" $other) (module instance $b $worker)"#
    );
    let mut calls = calls(rng, &plan);
    // Either code has seen both bindings from the start, or it is compiled before the second comes.
    let at = if rng.bool() {
        0
    } else {
        calls.remove(0);
        TRAINING_CALLS
    };
    calls.insert(at, rebinding);
    format!("{}\n{}\n", script.join("\n"), calls.join("\n"))
}

fn module(rng: &mut Rng, plan: &Plan) -> String {
    let mut fields = Vec::new();
    let mut setters = plan.setters.concat();
    if plan.is_linked {
        let import = |name: &str| {
            format!(r#"(import "far" "{name}" (func $far_{name} (type $work))) (elem declare func $far_{name})"#)
        };
        fields.push(r#"(import "far" "reset" (func $far_set (param i32)))"#.to_owned());
        fields.extend(plan.functions().map(|(_, name)| import(&name[1..])));
        // Whichever comes last fills the table.
        setters.insert_str(if rng.bool() { 0 } else { setters.len() }, "(call $far_set (local.get $mask))");
    }
    fields.push(include_str!("prelude.wat").to_owned());
    fields.push(format!(
        "(type $work (func (param {}) (result {})))",
        plan::list(&plan.params),
        plan::list(&plan.results)
    ));
    fields.extend(plan.fields.iter().cloned());
    fields.push(format!(r#"(func $set (export "reset") (export "{CHANGE}") (param $mask i32) {setters})"#));
    for (level, name) in plan.functions() {
        fields.push(format!(r#"(export "{}" (func {name}))"#, &name[1..]));
        fields.push(Body::new(rng, plan, level).function(&name));
    }
    fields.push(driver(rng, plan));
    fields.join("\n")
}

/// `run(count, at, mask, next)` loops `count` times, and goes from `mask` to `next` in iteration `at`.
fn driver(rng: &mut Rng, plan: &Plan) -> String {
    let mut body = Body::new(rng, plan, plan.driver_level());
    body.variables = vec![(I32, "$copy".to_owned())];
    let (mut locals, mut before, mut after) = (String::new(), String::new(), String::new());
    for index in 0..body.rng.usize(2..6) {
        let ty = Type::random(body.rng);
        locals += &format!("(local $v{index} {})", ty.text());
        before += &format!("(local.set $v{index} {})", body.expression(ty, 1));
        after += &mix(ty, &format!("(local.get $v{index})"));
        body.variables.push((ty, format!("$v{index}")));
    }
    let pending = Type::random(body.rng);
    let (operand, call) = (body.expression(pending, 1), body.protected_call());
    let is_time = "(i32.eq (local.get $i) (local.get $at))";
    let change = match body.rng.u8(..3) {
        0 => format!("(if {is_time} (then (call $set (local.get $next))))"),
        // With no branch to fail first, the guards on the knobs themselves meet the change.
        _ => {
            let setters = [(); 3].map(|()| plan.setters[body.rng.usize(..plan.setters.len())].as_str()).concat();
            let is_past = "(i32.ge_u (local.get $i) (local.get $at))";
            format!("(local.set $mask (select (local.get $next) (local.get $mask) {is_past})) {setters}")
        }
    };
    locals.extend((0..body.counters()).map(|index| format!("(local $counter{index} i32)")));
    format!(
        r#"(func (export "run") (param $count i32) (param $at i32) (param $mask i32) (param $next i32) (result i64)
          (local $i i32) (local $copy i32) {locals} {before}
          {operand}
          (loop $again
            {change}
            (local.set $copy (local.get $i))
            {call}
            (br_if $again (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $count))))
          {} {after}
          (global.get $sum))"#,
        mix(pending, "")
    )
}

fn calls(rng: &mut Rng, plan: &Plan) -> Vec<String> {
    let set = |instance: &str, export: &str, mask: i32| format!(r#"(invoke {instance} "{export}" (i32.const {mask}))"#);
    let run = |instance: &str, arguments: [i32; 4]| {
        format!(r#"(invoke {instance} "run" {})"#, arguments.map(|number| format!("(i32.const {number})")).join(" "))
    };
    let mut calls = vec![set("$b", "reset", 0), set("$a", "reset", 0)];
    // A few cases train long enough to be compiled at the usual thresholds, on richer profiles.
    let training = if rng.u8(..8) == 0 { 600 } else { 6 };
    calls.extend([training, 4, 4].map(|count| run("$a", [count, -1, 0, 0])));
    for _ in 0..6 {
        let mask = 1 << rng.usize(..plan.setters.len());
        match rng.u8(..6) {
            // The other instance takes over the table, and either of them runs.
            0 => calls.extend([set("$b", CHANGE, 0), run(pick(rng, &["$a", "$a", "$b"]), [3, -1, 0, 0])]),
            1 | 2 => calls.extend([set("$a", CHANGE, 0), run("$a", [7, 4, 0, mask | rng.i32(..) & rng.i32(..)])]),
            _ => calls.extend([set("$a", CHANGE, mask), run("$a", [3, -1, mask, mask])]),
        }
    }
    calls
}
