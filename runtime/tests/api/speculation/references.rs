//! Bets on references: which function or object, which `i31`, and which exact type.

use super::*;

#[test]
fn the_identity_of_a_function() -> Result<()> {
    for (kind, body) in
        [(SiteKind::Parameter, "(call $apply (global.get $g))"), (SiteKind::Global, "(call_ref $t (global.get $g))")]
    {
        let text = format!(
            r#"(module
              (type $t (func (result i32)))
              (table $all (ref null $t) (elem (ref.func $one) (ref.func $two)))
              (global $g (mut (ref null $t)) (ref.null $t))
              (func $one (type $t) (i32.const 1))
              (func $two (type $t) (i32.const 2))
              (func (export "set") (param i32) (global.set $g (table.get $all (local.get 0))))
              (func $apply (param (ref null $t)) (result i32) (call_ref $t (local.get 0)))
              (func $run (export "run") (param i32) (result i32) {body}))"#
        );
        Trial::new(&text)?.lose_constant(kind, Val::I32(0), "one", Val::I32(1))?;
    }
    Ok(())
}

#[test]
fn the_identity_of_an_object() -> Result<()> {
    let text = |body| {
        format!(
            r#"(module
              (type $t (func (result i32)))
              (type $methods (struct (field (ref $t))))
              (type $box (struct (field (mut (ref null $methods)))))
              (global $ones (ref $methods) (struct.new $methods (ref.func $one)))
              (global $twos (ref $methods) (struct.new $methods (ref.func $two)))
              (global $g (mut (ref null $methods)) (ref.null $methods))
              (global $box (ref $box) (struct.new_default $box))
              (func $one (type $t) (i32.const 1))
              (func $two (type $t) (i32.const 2))
              (func (export "set") (param i32)
                (global.set $g (select (result (ref $methods)) (global.get $twos) (global.get $ones) (local.get 0)))
                (struct.set $box 0 (global.get $box) (global.get $g)))
              (func $apply (param (ref null $methods)) (result i32) (call_ref $t (struct.get $methods 0 (local.get 0))))
              (func $run (export "run") (param i32) (result i32) {body}))"#
        )
    };
    [
        (SiteKind::Parameter, "(call $apply (global.get $g))"),
        (SiteKind::Global, "(call_ref $t (struct.get $methods 0 (global.get $g)))"),
        (SiteKind::Load, "(call_ref $t (struct.get $methods 0 (struct.get $box 0 (global.get $box))))"),
    ]
    .into_iter()
    .try_for_each(|(kind, body)| {
        // A method table that is read from a field is otherwise left to the call's own guard.
        let mut trial = Trial::with(Config::new().speculate([Speculation::Values]), &text(body))?;
        trial.lose_constant(kind, Val::I32(0), "the object in global 0", Val::I32(1))
    })
}

#[test]
fn the_value_of_an_i31() -> Result<()> {
    let text = |body| {
        format!(
            r#"(module
              (type $box (struct (field (mut i31ref))))
              (global $g (mut i31ref) (ref.null i31))
              (global $box (ref $box) (struct.new_default $box))
              (func (export "set") (param i32)
                (global.set $g (ref.i31 (local.get 0)))
                (struct.set $box 0 (global.get $box) (ref.i31 (local.get 0))))
              (func $divide (param i31ref) (result i32) (i32.div_s (i32.const 1000) (i31.get_s (local.get 0))))
              (func $run (export "run") (param i32) (result i32) {body}))"#
        )
    };
    [
        (SiteKind::Parameter, "(call $divide (global.get $g))"),
        (SiteKind::Global, "(i32.div_s (i32.const 1000) (i31.get_s (global.get $g)))"),
        (SiteKind::Load, "(i32.div_s (i32.const 1000) (i31.get_s (struct.get $box 0 (global.get $box))))"),
    ]
    .into_iter()
    .try_for_each(|(kind, body)| Trial::new(&text(body))?.lose_constant(kind, Val::I32(-7), "i31 -7", Val::I32(7)))
}

const SUBTYPE: Val = Val::I32(0);
const SIBLING: Val = Val::I32(1);
const NULL: Val = Val::I32(2);
const I31: Val = Val::I32(3);

fn lose_type(body: &str, odd: Val) -> Result<()> {
    let text = format!(
        r#"(module
          (type $base (sub (struct (field i32))))
          (type $left (sub $base (struct (field i32) (field i64))))
          (type $right (sub $base (struct (field i32) (field f64))))
          (table $all anyref (elem
            (struct.new $left (i32.const 10) (i64.const 0)) (struct.new $right (i32.const 20) (f64.const 0))
            (ref.null any) (ref.i31 (i32.const 5))))
          (func $run (export "run") (param i32) (result i32) (local $object anyref)
            (local.set $object (table.get $all (local.get 0)))
            {body}))"#
    );
    Trial::new(&text)?.lose_constant(SiteKind::Type, SUBTYPE, "type 1", odd)
}

#[test]
fn the_type_at_a_cast() -> Result<()> {
    lose_type("(struct.get $base 0 (ref.cast (ref $base) (local.get $object)))", SIBLING)
}

#[test]
fn the_type_at_a_test() -> Result<()> {
    [SIBLING, NULL, I31].into_iter().try_for_each(|odd| lose_type("(ref.test (ref $left) (local.get $object))", odd))
}

#[test]
fn the_type_at_a_branch() -> Result<()> {
    let body = "(struct.get $left 0 (block (result (ref $left))
                  (br_on_cast 0 anyref (ref $left) (local.get $object))
                  (return (i32.const -1))))";
    [SIBLING, NULL].into_iter().try_for_each(|odd| lose_type(body, odd))
}
