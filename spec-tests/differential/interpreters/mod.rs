//! Cases aimed at regions: a small interpreter, and a script for it that rewrites itself.
//!
//! `machine` chooses the interpreter's shape, `operations` its instruction set and `script` its bytecode. `function` and
//! `handlers` write it out. The script loops until it has regions. Then it, or a call between two runs, changes an
//! opcode, an operand, the jump table, the script's place, or what a pointer aliases.

mod accesses;
mod function;
mod handlers;
mod machine;
mod operations;
mod script;

use crate::constant::pick;
use crate::speculation::CHANGE;
use fastrand::Rng;
use machine::{Dispatch, FRAME, Home, Machine, SCRATCH};
use script::{COUNTER, Script};

pub fn generate(seed: u64) -> String {
    let rng = &mut Rng::with_seed(seed);
    let mut machine = Machine::new(rng);
    let script = Script::new(rng, &machine);
    machine.place_data(rng, script.bytes.len() as u32);
    let fields = [declarations(&machine, &script), function::interpreter(rng, &machine), exports(&machine)];
    format!(
        "{}\n(module definition $guest\n{})\n(module instance $a $guest)\n(module instance $b $guest)\n{}\n",
        hub(&machine),
        fields.join("\n"),
        calls(rng, &machine, &script).join("\n")
    )
}

fn memory_type(machine: &Machine) -> &'static str {
    if machine.is_shared { "1 2 shared" } else { "1 2" }
}

/// Another instance, whose writes no compile of the guest can see.
fn hub(machine: &Machine) -> String {
    if !machine.imports_memory {
        return String::new();
    }
    format!(
        r#"(module $hub (memory (export "memory") {}) (global (export "global") (mut i32) (i32.const 0))
          (func (export "flip") (param $at i32) (param $bits i32)
            (i32.store8 (local.get $at) (i32.xor (i32.load8_u (local.get $at)) (local.get $bits)))))
        (register "hub" $hub)"#,
        memory_type(machine)
    )
}

fn data(address: u32, bytes: &[u8]) -> String {
    let text: String = bytes.iter().map(|byte| format!("\\{byte:02x}")).collect();
    format!("(data (i32.const {address}) \"{text}\")")
}

fn declarations(machine: &Machine, script: &Script) -> String {
    let ty = memory_type(machine);
    let mut fields = vec![r#"(import "spectest" "print_i32" (func $host (param i32)))"#.to_owned()];
    if machine.imports_memory {
        // Each is imported twice, so that two indices name one thing.
        fields.push(format!(
            r#"(import "hub" "memory" (memory $memory {ty})) (import "hub" "memory" (memory $alias {ty}))
            (import "hub" "global" (global $total (mut i32))) (import "hub" "global" (global $same (mut i32)))
            (import "hub" "flip" (func $foreign_flip (param i32 i32)))"#
        ));
    } else {
        fields.push(format!(r#"(memory $memory (export "memory") {ty}) (global $total (mut i32) (i32.const 0))"#));
    }
    let registers = machine.registers().into_iter().filter(|register| register.home == Home::Global);
    let globals = [
        ("sum", 0),
        ("clock", 0),
        ("budget", 0),
        ("aim", 0),
        ("script", machine.script),
        ("stack_top", machine.stack_top),
    ];
    for (name, value) in globals.into_iter().chain(registers.map(|register| (register.name, 0))) {
        fields.push(format!(r#"(global ${name} (export "{name}") (mut i32) (i32.const {value}))"#));
    }
    fields.push(include_str!("prelude.wat").to_owned());
    fields.push(data(machine.script, &script.bytes));
    if let Dispatch::JumpTable { entry_bytes } = machine.dispatch {
        let entries = (0..machine.operations.len() as u32).map(u32::to_le_bytes);
        let table: Vec<u8> = entries.flat_map(|entry| entry.into_iter().take(entry_bytes as usize)).collect();
        fields.push(data(machine.jump_table(), &table));
    }
    fields.join("\n")
}

fn exports(machine: &Machine) -> String {
    // Enough for every script that has not lost its way.
    let budget = if machine.pays_at_each_dispatch { 700 } else { 120 };
    format!(
        r#"(func (export "run") (param $trips i32) (result i32)
          (global.set $budget (i32.const {budget}))
          (i32.store (i32.const {}) (local.get $trips))
          (call $interpret (i32.const 0) (i32.const 0) (i32.const {FRAME})))
        (func (export "{CHANGE}") (param $offset i32) (param $bits i32)
          (call $flip (i32.add (global.get $script) (local.get $offset)) (local.get $bits)))
        (func (export "point") (param $address i32) (global.set $aim (i32.xor (local.get $address) (i32.const {SCRATCH}))))"#,
        machine.variables + u32::from(COUNTER) * machine.value_bytes()
    )
}

fn calls(rng: &mut Rng, machine: &Machine, script: &Script) -> Vec<String> {
    let invoke = |instance: &str, export: &str, arguments: &[i32]| {
        let arguments: String = arguments.iter().map(|number| format!(" (i32.const {number})")).collect();
        format!(r#"(invoke {instance} "{export}"{arguments})"#)
    };
    let mut calls = vec![invoke("$a", "run", &[rng.i32(10..18)])];
    for _ in 0..rng.usize(2..4) {
        let instance = pick(rng, &["$a", "$a", "$a", "$b"]);
        if rng.bool() {
            let (offset, bits) = script.rewrite(rng, machine);
            calls.push(invoke(instance, CHANGE, &[offset.into(), bits.into()]));
        } else {
            calls.push(invoke(instance, "point", &[machine.sensitive_address(rng) as i32]));
        }
        calls.push(invoke(instance, "run", &[rng.i32(2..8)]));
    }
    calls
}
