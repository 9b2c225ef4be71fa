;; A large live heap that is mutated: a chained hash map of half a million keys, whose values are replaced at random
;; and whose entries are removed and put back. Old objects keep pointing at new ones, and much survives.
(module
  (type $history (array (mut i32)))
  (type $record (struct (field $total i64) (field $history (ref $history))))
  (type $entry (struct (field $key i32) (field $record (mut (ref $record))) (field $next (mut (ref null $entry)))))
  (type $buckets (array (mut (ref null $entry))))

  (global $buckets (ref $buckets) (array.new_default $buckets (i32.const 0x40000)))

  (func $bucket (param $key i32) (result i32)
    (i32.shr_u (i32.mul (local.get $key) (i32.const 0x9e3779b1)) (i32.const 14)))

  (func $record (param $total i64) (result (ref $record))
    (struct.new $record
      (local.get $total)
      (array.new $history
        (i32.wrap_i64 (local.get $total))
        (i32.add (i32.and (i32.wrap_i64 (local.get $total)) (i32.const 7)) (i32.const 1)))))

  (func $insert (param $key i32) (param $record (ref $record))
    (local $bucket i32)
    (local.set $bucket (call $bucket (local.get $key)))
    (array.set $buckets (global.get $buckets) (local.get $bucket)
      (struct.new $entry
        (local.get $key)
        (local.get $record)
        (array.get $buckets (global.get $buckets) (local.get $bucket)))))

  ;; Gives the key a new record, and returns its total. An entry that is not first in its chain is made anew there.
  (func $update (param $key i32) (param $amount i64) (result i64)
    (local $entry (ref null $entry)) (local $before (ref null $entry)) (local $record (ref $record))
    (local.set $entry (array.get $buckets (global.get $buckets) (call $bucket (local.get $key))))
    (loop $search
      (if (i32.ne (struct.get $entry $key (local.get $entry)) (local.get $key))
        (then
          (local.set $entry (struct.get $entry $next (local.tee $before (local.get $entry))))
          (br $search))))
    (local.set $record (struct.get $entry $record (local.get $entry)))
    (local.set $record
      (call $record
        (i64.add
          (i64.add (struct.get $record $total (local.get $record)) (local.get $amount))
          (i64.extend_i32_u (array.get $history (struct.get $record $history (local.get $record)) (i32.const 0))))))
    (if (ref.is_null (local.get $before))
      (then (struct.set $entry $record (local.get $entry) (local.get $record)))
      (else
        (struct.set $entry $next (local.get $before) (struct.get $entry $next (local.get $entry)))
        (call $insert (local.get $key) (local.get $record))))
    (struct.get $record $total (local.get $record)))

  (func (export "run") (result i64)
    (local $i i32) (local $random i64) (local $check i64)
    (loop $fill
      (call $insert (local.get $i) (call $record (i64.extend_i32_u (local.get $i))))
      (br_if $fill (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 0x80000))))
    (local.set $i (i32.const 500000))
    (loop $mutate
      (local.set $random (i64.add (i64.mul (local.get $random) (i64.const 6364136223846793005)) (i64.const 1)))
      (local.set $check
        (i64.add
          (i64.mul (local.get $check) (i64.const 31))
          (call $update
            (i32.wrap_i64 (i64.shr_u (local.get $random) (i64.const 45)))
            (i64.extend_i32_u (local.get $i)))))
      (br_if $mutate (local.tee $i (i32.sub (local.get $i) (i32.const 1)))))
    (local.get $check)))
