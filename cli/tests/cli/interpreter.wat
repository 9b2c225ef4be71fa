;; `run(trips)` interprets a loop in which eight bytes of the input are operands, and gives its accumulator. Halfway, the
;; script's first operand changes. An instruction is two words: an opcode and an operand.
(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\0c\10\00\00\04\00\00\00\14\10\00\00\04\00\00\00")
  (data (i32.const 0x1000)
    "\01\00\00\00\07\00\00\00" "\02\00\00\00\00\00\00\00" "\03\00\00\00\00\00\00\00" "\04\00\00\00\05\00\00\00"
    "\07\00\00\00\00\10\00\00")
  (func $interpret (param $trips i32) (result i32) (local $pc i32) (local $acc i32) (local $operand i32)
    (local.set $pc (i32.const 0x1000))
    (loop $next
      block $halt block $loop block $or block $subtract block $rotate block $xor block $multiply block $add
        (i32.load (local.get $pc))
        (local.set $operand (i32.load offset=4 (local.get $pc)))
        (local.set $pc (i32.add (local.get $pc) (i32.const 8)))
        (br_table $halt $add $multiply $xor $rotate $subtract $or $loop $halt)
      end (local.set $acc (i32.add (local.get $acc) (local.get $operand))) (br $next)
      end (local.set $acc (i32.mul (local.get $acc) (local.get $operand))) (br $next)
      end (local.set $acc (i32.xor (local.get $acc) (local.get $operand))) (br $next)
      end (local.set $acc (i32.rotl (local.get $acc) (local.get $operand))) (br $next)
      end (local.set $acc (i32.sub (local.get $acc) (local.get $operand))) (br $next)
      end (local.set $acc (i32.or (local.get $acc) (local.get $operand))) (br $next)
      end
        (br_if $next (i32.eqz (local.tee $trips (i32.sub (local.get $trips) (i32.const 1)))))
        (local.set $pc (local.get $operand))
        (br $next)
      end)
    (local.get $acc))
  (func (export "run") (param $trips i32) (result i32)
    (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 16)))
    (drop (call $read (i32.const 0) (i32.const 8) (i32.const 1) (i32.const 16)))
    (call $interpret (local.get $trips))
    (i32.store (i32.const 0x1004) (i32.const 9))
    (i32.add (call $interpret (local.get $trips)))))
