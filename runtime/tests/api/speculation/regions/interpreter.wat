;; An accumulator machine. An instruction is an opcode in the low byte of a word, and a signed operand in the rest.
(module
  (import "" "visit" (func $visit (param $n i32) (param $pc i32) (result i32)))
  (; memory ;)
  (func (export "poke") (param i32 i32) (i32.atomic.store (local.get 0) (local.get 1)))
  (func (export "peek") (param i32) (result i32) (i32.atomic.load (local.get 0)))
  (func $divide (param i32) (result i32) (i32.div_s (i32.const 100000000) (local.get 0)))
  (func $interpret (export "run") (param $pc i32) (param $n i32) (result i32)
    (local $acc i32) (local $word i32) (local $operand i32) (local $flag i32)
    (loop $next
      (local.set $operand (i32.shr_s (local.tee $word (i32.load (local.get $pc))) (i32.const 8)))
      (local.set $pc (i32.add (local.get $pc) (i32.const 4)))
      block $halt block $wait block $acquire block $set block $move block $patch block $call block $load block $divide
      block $visit block $loop block $xor block $multiply block $add
        (br_table $halt $add $multiply $xor $loop $visit $divide $load $call $patch $move $set $acquire $wait $halt
          (i32.and (local.get $word) (i32.const 255)))
      end $add
        (local.set $acc (i32.add (local.get $acc) (local.get $operand)))
        (br $next)
      end $multiply
        (local.set $acc (i32.mul (local.get $acc) (local.get $operand)))
        (br $next)
      end $xor
        (local.set $acc (i32.xor (local.get $acc) (i32.add (local.get $n) (local.get $operand))))
        (br $next)
      end $loop
        (br_if $next (i32.eqz (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
        (local.set $pc (i32.add (local.get $pc) (i32.shl (local.get $operand) (i32.const 2))))
        (br $next)
      end $visit
        ;; A lookahead ends at a call to the host, so in a run of up to 1,000 trips only every hundredth makes one.
        (br_if $next (i32.and (i32.le_u (local.get $n) (i32.const 1000))
          (i32.ne (i32.rem_u (local.get $n) (i32.const 100)) (i32.const 0))))
        (local.set $pc (call $visit (local.get $n) (local.get $pc)))
        (br $next)
      end $divide
        (local.set $acc (i32.add (local.get $acc) (call $divide (i32.sub (local.get $n) (local.get $operand)))))
        (br $next)
      end $load
        (local.set $acc (i32.add (local.get $acc) (i32.load8_u (i32.mul (local.get $n) (local.get $operand)))))
        (br $next)
      end $call
        (local.set $acc (i32.add (local.get $acc) (call $interpret (local.get $operand) (local.get $n))))
        (br $next)
      end $patch
        ;; With no branch, only the guard on the next word can notice.
        (i32.store (local.get $pc)
          (i32.xor (i32.load (local.get $pc))
            (select (i32.const 0x502) (i32.const 0) (i32.eq (local.get $n) (local.get $operand)))))
        (br $next)
      end $move
        (br_if $next (i32.ne (local.get $n) (local.get $operand)))
        (memory.copy (i32.const 0x2000) (i32.const 0x1000) (i32.const 64))
        (memory.fill (i32.const 0x1000) (i32.const 0) (i32.const 64))
        (local.set $pc (i32.add (local.get $pc) (i32.const 0x1000)))
        (br $next)
      end $set
        (local.set $acc (local.get $operand))
        (br $next)
      end $acquire
        (i32.atomic.store (i32.const 4) (local.tee $n (i32.add (local.get $n) (i32.const 1))))
        (local.set $flag (i32.atomic.load (i32.const 0)))
        (br $next)
      end $wait
        (br_if $next (local.get $flag))
        (local.set $pc (i32.add (local.get $pc) (i32.shl (local.get $operand) (i32.const 2))))
        (br $next)
      end $halt)
    (local.get $acc)))
