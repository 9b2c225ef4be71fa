#!/usr/bin/env python3
"""Write programs that make a tiering policy look foolish, each as NAME.wat with an export `run`.

Usage: generate.py DIRECTORY
"""

import sys
from pathlib import Path

AT = "(i32.and (local.get $n) (i32.const 63))"
LENGTH = "(i32.and (local.get $n) (i32.const 7))"
COUNT_DOWN = "(br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1))))"


def repeated(body: str, head: str = "", locals_: str = "", before: str = "", result: str = "(local.get $s)") -> str:
    """A module whose `run(n)` does `body` n times."""
    return f"""(module (memory 1) {head}
      (func (export "run") (param $n i32) (result i32) (local $s i32) {locals_} {before}
        (loop {body} {COUNT_DOWN}) {result}))"""


def mix(rounds: int, every: int = 0) -> str:
    """Arithmetic on locals 0 to 7, with a branch that is all but never taken after every so many rounds."""

    def step(k: int) -> str:
        a, b, c = k % 8, (k + 3) % 8, (k + 5) % 8
        leave = f"(br_if 0 (i32.eq (local.get {a}) (i32.const {k + 12345})))" if every and k % every == 0 else ""
        return f"""(local.set {a} (i32.add (local.get {a}) (local.get {b}))) {leave}
          (local.set {c} (i32.rotl (i32.xor (local.get {c}) (local.get {a})) (i32.const {1 + k % 17})))"""

    return f"(block {''.join(map(step, range(rounds)))})"


def long_function(every: int) -> str:
    head = f"(func $mix (param i32) (result i32) (local {'i32 ' * 7}) {mix(12000, every)} (local.get 0))"
    return repeated("(local.set $s (call $mix (i32.add (local.get $s) (local.get $n))))", head)


def long_loop() -> str:
    body = f"(local.set 1 (i32.add (local.get 1) (local.get $n))) {mix(12000)}"
    return f"""(module (func (export "run") (param i32) (result i32) (local {"i32 " * 7}) (local $n i32)
      (local.set $n (local.get 0)) (loop {body} {COUNT_DOWN}) (local.get 0)))"""


def loops_in_sequence(count: int) -> str:
    loop = """(local.set $i (i32.const 0)) (loop
      (local.set $s (i32.add (i32.xor (local.get $s) (i32.load offset={0} (i32.and (local.get $i) (i32.const 1020))))
                             (i32.mul (local.get $i) (i32.const {1}))))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))"""
    loops = "".join(loop.format(4 * k, 2 * k + 3) for k in range(count))
    return f"""(module (memory 1)
      (func (export "run") (param $n i32) (result i32) (local $i i32) (local $s i32) {loops} (local.get $s)))"""


def work_beneath_recursion() -> str:
    """Each level passes through a function that is too cold to compile, so the recursion keeps crossing tiers."""
    steps = 500
    step = "(func $step{0} (param i32 i32) (result i32) (call $descend (local.get 0) (local.get 1)))"
    return f"""(module
      (table funcref (elem {" ".join(f"$step{k}" for k in range(steps))}))
      {"".join(map(step.format, range(steps)))}
      (func $fib (param $n i32) (result i32)
        (if (i32.lt_u (local.get $n) (i32.const 2)) (then (return (local.get $n))))
        (i32.add (call $fib (i32.sub (local.get $n) (i32.const 1))) (call $fib (i32.sub (local.get $n) (i32.const 2)))))
      (func $descend (param $depth i32) (param $n i32) (result i32)
        (if (i32.eqz (local.get $depth)) (then (return (call $fib (local.get $n)))))
        (call_indirect (param i32 i32) (result i32) (i32.sub (local.get $depth) (i32.const 1)) (local.get $n)
          (i32.rem_u (local.get $depth) (i32.const {steps}))))
      (func (export "run") (param $n i32) (result i32) (local $i i32)
        (loop (drop (call $descend (i32.const 0) (i32.const 1)))
          (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 3000000))))
        (call $descend (i32.const 7000) (local.get $n))))"""


def on_array(body: str) -> str:
    new = "(local.set $a (array.new $chars (i32.const 3) (i32.const 300)))"
    head = '(type $chars (array (mut i16))) (data $text "hello, world and all")'
    return repeated(body, head, "(local $a (ref $chars))", new, "(array.get_u $chars (local.get $a) (i32.const 9))")


def on_memory(body: str) -> str:
    head = '(data (i32.const 0) "hello, world and all")'
    return repeated(body, head, result="(i32.load (i32.const 9))")


def on_table(body: str) -> str:
    head = f"""(type $funcs (array (mut funcref))) (table 100 funcref) (elem $list func {"$f " * 8})
      (func $f (result i32) (i32.const 7))"""
    before = """(table.set (i32.const 1) (ref.func $f)) (local.set $a (array.new_default $funcs (i32.const 100)))"""
    result = """(i32.add (ref.is_null (table.get (i32.const 9)))
      (i32.shl (ref.is_null (array.get $funcs (local.get $a) (i32.const 9))) (i32.const 1)))"""
    return repeated(body, head, "(local $a (ref $funcs))", before, result)


def array_copy(length: str) -> str:
    return on_array(f"(array.copy $chars $chars (local.get $a) {AT} (local.get $a) (i32.const 1) {length})")


CASES = {
    "straight_line": long_function(0),
    "long_branchy": long_function(20),
    "long_loop": long_loop(),
    "many_loops": loops_in_sequence(1000),
    "deep_work": work_beneath_recursion(),
    "array_copy": array_copy(LENGTH),
    "array_copy_mid": array_copy("(i32.and (local.get $n) (i32.const 127))"),
    "array_fill": on_array(f"(array.fill $chars (local.get $a) {AT} (local.get $n) {LENGTH})"),
    "array_data": on_array(f"(array.init_data $chars $text (local.get $a) {AT} (i32.const 0) {LENGTH})"),
    "array_new_data": on_array("(local.set $a (array.new_data $chars $text (i32.const 0) (i32.const 10)))"),
    "array_elem": on_table(f"(array.init_elem $funcs $list (local.get $a) {AT} (i32.const 0) {LENGTH})"),
    "memory_init": on_array(f"(memory.init $text {AT} (i32.const 0) (i32.const 12))"),
    "memory_copy": on_memory(f"(memory.copy {AT} (i32.const 1) {LENGTH})"),
    "memory_fill": on_memory(f"(memory.fill {AT} (local.get $n) {LENGTH})"),
    "table_copy": on_table(f"(table.copy {AT} (i32.const 1) {LENGTH})"),
    "table_fill": on_table(f"(table.fill {AT} (ref.func $f) {LENGTH})"),
    "table_init": on_table(f"(table.init $list {AT} (i32.const 0) {LENGTH})"),
}

if __name__ == "__main__":
    for name, text in CASES.items():
        (Path(sys.argv[1]) / f"{name}.wat").write_text(text)
