;; Allocates 10 GB in pairs of objects that point at each other, of which only the last 256 stay reachable.
;; Reference counting alone would keep them all, so the figure to read is the peak memory.
(module
  (type $payload (array (mut i64)))
  (type $node (struct (field $peer (mut (ref null $node))) (field $payload (ref $payload))))
  (type $recent (array (mut (ref null $node))))

  ;; Two payloads of 500 words: 8,000 bytes.
  (func $pair (param $fill i64) (result (ref $node))
    (local $first (ref $node))
    (local.set $first (struct.new $node (ref.null $node) (array.new $payload (local.get $fill) (i32.const 500))))
    (struct.set $node $peer (local.get $first)
      (struct.new $node (local.get $first) (array.new $payload (i64.const 7) (i32.const 500))))
    (local.get $first))

  (func (export "run") (result i64)
    (local $recent (ref $recent)) (local $i i32) (local $slot i32) (local $check i64)
    (local.set $recent (array.new $recent (call $pair (i64.const 0)) (i32.const 256)))
    (local.set $i (i32.const 1250000))
    (loop $pairs
      (local.set $slot (i32.and (local.get $i) (i32.const 255)))
      ;; Goes once round the cycle that is about to become garbage.
      (local.set $check
        (i64.add
          (i64.mul (local.get $check) (i64.const 31))
          (array.get $payload
            (struct.get $node $payload
              (struct.get $node $peer
                (struct.get $node $peer (array.get $recent (local.get $recent) (local.get $slot)))))
            (local.get $slot))))
      (array.set $recent (local.get $recent) (local.get $slot) (call $pair (i64.extend_i32_u (local.get $i))))
      (br_if $pairs (local.tee $i (i32.sub (local.get $i) (i32.const 1)))))
    (local.get $check)))
