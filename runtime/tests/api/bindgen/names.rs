//! WIT whose names are keywords, or those of the standard library or of generated items. Most of the test is that the
//! bindings compile.

use super::guest;
use wager::component::{HasSelf, Linker, bindgen};
use wager::{Engine, Result, Store};

mod awkward {
    wager::component::bindgen!({
        inline: "
            package %type:mod;

            interface crate {
                record %result { self: %option, gen: vec }
                record %option { ok: bool }
                type vec = list<string>;
                type %string = u8;
                enum send { self, ok, none, err }
                variant sized { ok(t), none }
                flags box { self, all }
                record t { f: u8 }
                record host { guest: guest }
                record guest { linker: u8 }

                resource d {
                    constructor();
                    new: static func();
                    drop: func();
                    clone: func() -> d;
                }
                resource s { new: static func(); }

                fn: func(self: %result, store: send, host: host, instance: option<d>, %result: box) -> result<t, sized>;
            }

            world awkward {
                import crate;
                export crate;
                export new: interface { new: func(results: u8, store: string) -> u8; }
                export instantiate: func();
            }
        ",
        imports: { default: trappable | tracing },
        exports: { default: tracing },
    });
}

#[test]
fn a_name_that_is_taken_gains_an_underscore() {
    use awkward::exports::type_::mod_::crate_::Guest_;
    use awkward::type_::mod_::crate_::{Guest, Host_, Option, Result, Send};

    let record = Result { self_: Option { ok: true }, gen_: Vec::new() };
    assert_eq!(format!("{record:?}"), "Result { self: Option { ok: true }, gen: [] }");
    assert_eq!(Host_ { guest: Guest { linker: 1 } }.guest.linker, Guest_ { linker: 1 }.linker);
    assert_eq!(Send::Self_ as u8, 0);
}

bindgen!({
    inline: "
        package test:names;

        world several {
            import test:meter/gauge@0.1.0;
            import test:meter/gauge@0.2.0;
            import left: test:meter/gauge@0.2.0;
            export read: func() -> u32;
        }

        package test:meter@0.1.0 { interface gauge { read: func() -> u8; } }
        package test:meter@0.2.0 { interface gauge { read: func() -> u32; } }
    ",
});

impl test::meter0_1_0::gauge::Host for u32 {
    fn read(&mut self) -> u8 {
        1
    }
}

impl test::meter0_2_0::gauge::Host for u32 {
    fn read(&mut self) -> u32 {
        *self *= 10;
        *self
    }
}

#[test]
fn an_interface_may_be_imported_in_two_versions_and_under_another_name() -> Result<()> {
    let definitions = r#"
        (import "test:meter/gauge@0.1.0" (instance $old (export "read" (func (result u8)))))
        (import "test:meter/gauge@0.2.0" (instance $new (export "read" (func (result u32)))))
        (import "left" (instance $left (export "read" (func (result u32)))))
        (core func $old (canon lower (func $old "read")))
        (core func $new (canon lower (func $new "read")))
        (core func $left (canon lower (func $left "read")))
        (core module $main
          (import "" "old" (func (result i32)))
          (import "" "new" (func (result i32)))
          (import "" "left" (func (result i32)))
          (func (export "read") (result i32) (i32.add (i32.add (call 0) (call 1)) (call 2))))
        (core instance $main (instantiate $main
          (with "" (instance (export "old" (func $old)) (export "new" (func $new)) (export "left" (func $left))))))
        (func (export "read") (result u32) (canon lift (core func $main "read")))"#;
    let engine = Engine::default();
    let mut linker = Linker::<u32>::new(&engine);
    Several::add_to_linker::<_, HasSelf<_>>(&mut linker, |reading| reading)?;
    let mut store = Store::new(&engine, 2);
    assert_eq!(Several::instantiate(&mut store, &guest(&engine, definitions)?, &linker)?.call_read(&mut store)?, 221);
    Ok(())
}
