;; What the lines of operators.txt refer to.
(type $bytes (array (mut i8))) (type $longs (array (mut i64))) (type $funcs (array (mut funcref)))
(type $pair (struct (field (mut i32)) (field anyref))) (type $unary (func (param i32) (result i32)))
(import "" "host" (func $host))
(memory $m 1 4) (memory $wide i64 1) (table $t 400 1000 funcref) (table $wide i64 400 externref) (tag $e (param i32))
(global $g (mut i32) (i32.const 0))
(data $d "0123456789abcdef0123456789abcdef") (elem $s func $id $id $id $id $id $id $id $id) (elem (table $t) (i32.const 0) func $id)
(func $empty) (func $id (type $unary) (local.get 0)) (func $throw (throw $e (i32.const 1)))
(func $tail (result i32) (return_call $id (i32.const 1)))
