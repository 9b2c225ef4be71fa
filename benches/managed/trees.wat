;; Short-lived trees: builds binary trees of several depths, walks each once and drops it.
;; Nearly all objects die young, so this times allocation and the collection of a mostly dead heap.
(module
  (type $node (struct (field $left (ref null $node)) (field $right (ref null $node)) (field $value i32)))

  (func $build (param $depth i32) (param $value i32) (result (ref $node))
    (if (i32.eqz (local.get $depth))
      (then (return (struct.new $node (ref.null $node) (ref.null $node) (local.get $value)))))
    (struct.new $node
      (call $build (i32.sub (local.get $depth) (i32.const 1)) (i32.shl (local.get $value) (i32.const 1)))
      (call $build (i32.sub (local.get $depth) (i32.const 1)) (i32.add (local.get $value) (i32.const 3)))
      (local.get $value)))

  (func $sum (param $node (ref null $node)) (result i32)
    (if (ref.is_null (struct.get $node $left (local.get $node)))
      (then (return (struct.get $node $value (local.get $node)))))
    (i32.add
      (i32.add
        (call $sum (struct.get $node $left (local.get $node)))
        (call $sum (struct.get $node $right (local.get $node))))
      (struct.get $node $value (local.get $node))))

  (func (export "run") (result i64)
    (local $kept (ref $node)) (local $depth i32) (local $trees i32) (local $check i64)
    (local.set $kept (call $build (i32.const 14) (i32.const 1)))
    (local.set $depth (i32.const 4))
    (loop $depths
      ;; Every depth allocates about the same number of nodes.
      (local.set $trees (i32.shr_u (i32.const 0x600000) (local.get $depth)))
      (loop $trees
        (local.set $check
          (i64.add
            (i64.mul (local.get $check) (i64.const 31))
            (i64.extend_i32_u (call $sum (call $build (local.get $depth) (local.get $trees))))))
        (br_if $trees (local.tee $trees (i32.sub (local.get $trees) (i32.const 1)))))
      (br_if $depths (i32.le_u (local.tee $depth (i32.add (local.get $depth) (i32.const 3))) (i32.const 16))))
    (i64.add (local.get $check) (i64.extend_i32_u (call $sum (local.get $kept))))))
