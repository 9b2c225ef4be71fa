//! That each pass takes effect, as `--dump graph` shows it.

use crate::support::Scratch;

/// The optimized graph of the module's first function, `$f`, once it has had 4 as its argument for long enough.
fn optimized(fields: &str) -> String {
    let text = format!(
        r#"(module {fields}
          (func (export "_start") (local $i i32)
            (loop $again
              (drop (call $f (i32.const 4) (local.get $i)))
              (br_if $again (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 200000))))))"#
    );
    let run = Scratch::new().with("m.wat", text).run("--blocking-compile --compile-only 0 --dump graph m.wat");
    assert_eq!(run.status, Some(0), "{run:?}");
    run.stderr.split_once("== optimized graph").expect("the function is compiled").1.to_owned()
}

#[track_caller]
fn assert_counts(graph: &str, expected: &[(&str, usize)]) {
    let found: Vec<_> = expected.iter().map(|&(word, _)| (word, graph.matches(word).count())).collect();
    assert_eq!(found, expected, "{graph}");
}

#[test]
fn a_loop_with_a_profiled_bound_is_unrolled() {
    let graph = optimized(
        "(memory 1) (func $f (param $n i32) (param $sum i32) (result i32) (local $i i32)
          (loop $again
            (local.set $sum (i32.add (local.get $sum) (i32.load8_u (local.get $i))))
            (br_if $again (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
          (local.get $sum))",
    );
    assert_counts(&graph, &[("= Load", 4), ("Guard", 1), ("Branch", 0)]);
}

#[test]
fn copies_and_fills_of_a_profiled_length_become_loads_and_stores() {
    let graph = optimized(
        "(memory 4) (func $f (param $n i32) (param $to i32) (result i32)
          (memory.copy (local.get $to) (i32.const 0) (local.get $n))
          (memory.fill (i32.const 64) (local.get $to) (local.get $n))
          (i32.const 0))",
    );
    assert_counts(&graph, &[("MemoryCopy", 0), ("MemoryFill", 0), ("= Load", 1), ("= Store", 2)]);
}

#[test]
fn repeated_casts_become_one_guard() {
    let graph = optimized(
        "(type $base (sub (struct (field i32)))) (type $leaf (sub $base (struct (field i32) (field i32))))
        (global $g (mut anyref) (struct.new_default $leaf))
        (func $f (param i32 i32) (result i32)
          (i32.add (struct.get $base 0 (ref.cast (ref $base) (global.get $g)))
                   (struct.get $leaf 1 (ref.cast (ref $leaf) (global.get $g)))))",
    );
    assert_counts(&graph, &[("TypeOf", 1), ("Guard", 1), ("Ancestor", 0), ("CastFailure", 0)]);
}

#[test]
fn an_invariant_guard_leaves_its_loop() {
    let graph = optimized(
        "(global $divisor (mut i32) (i32.const 7))
        (func $f (param i32) (param $sum i32) (result i32) (local $i i32)
          (loop $again
            (local.set $sum (i32.add (local.get $i) (i32.rem_u (local.get $sum) (global.get $divisor))))
            (br_if $again (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 20))))
          (local.get $sum))",
    );
    // Only the entry and the loop's header have parameters.
    let header = graph.lines().filter(|line| line.contains("; frequency") && !line.contains("()")).nth(1).unwrap();
    let (entry, body) = graph.split_once(header).unwrap();
    assert_counts(entry, &[("value changed", 1)]);
    assert_counts(body, &[("Guard", 0)]);
}

#[test]
fn an_object_that_only_an_exit_needs_is_not_made() {
    let graph = optimized(
        "(type $box (struct (field i32))) (global $kept (mut anyref) (ref.null any))
        (func $f (param i32) (param $x i32) (result i32) (local $box (ref $box))
          (local.set $box (struct.new $box (local.get $x)))
          (if (i32.lt_s (local.get $x) (i32.const 0)) (then (global.set $kept (local.get $box))))
          (struct.get $box 0 (local.get $box)))",
    );
    assert_counts(&graph, &[("= New", 0), ("FieldGet", 0), ("= Virtual", 1)]);
}
