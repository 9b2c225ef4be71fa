;; The world `sizer`. It returns what the host says.
(import "test:worlds/status" (instance $status
  (type $c (enum "not-found" "denied"))
  (export "code" (type (eq $c)))))
(alias export $status "code" (type $code))
(import "test:worlds/files" (instance $files
  (export "code" (type $used (eq $code)))
  (export "size" (func (param "file" u32) (result (result u32 (error $used)))))))

(core func $size (canon lower (func $files "size") (memory $memory)))
(core module $main
  (import "" "size" (func $size (param i32 i32)))
  (func (export "size") (param i32) (result i32)
    (call $size (local.get 0) (i32.const 0))
    (i32.const 0)))
(core instance $main (instantiate $main (with "" (instance (export "size" (func $size))))))
(func (export "size") (param "file" u32) (result (result u32 (error $code)))
  (canon lift (core func $main "size") (memory $memory)))
