//! What functions with the `tracing` flag report.

use super::guest;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};
use wager::component::{HasSelf, Linker, bindgen};
use wager::{Engine, Result, Store};

bindgen!({
    inline: "
        package test:traces;

        world traced {
            import brief: func(count: u8, bytes: list<u8>) -> u8;
            import verbose: func(bytes: list<u8>);
            import silent: func();
            export run: func();
        }
    ",
    imports: { "brief": tracing, "verbose": tracing | verbose_tracing },
    exports: { default: tracing },
});

impl TracedImports for () {
    fn brief(&mut self, count: u8, _: Vec<u8>) -> u8 {
        count + 1
    }

    fn verbose(&mut self, _: Vec<u8>) {}
    fn silent(&mut self) {}
}

/// The fields of every span and event.
#[derive(Default)]
struct Log(Mutex<Vec<String>>);

impl Log {
    fn add(&self, field: &Field, value: &dyn Debug) {
        self.0.lock().unwrap().push(format!("{field}={value:?}"));
    }
}

impl Subscriber for Log {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        span.record(&mut |field: &Field, value: &dyn Debug| self.add(field, value));
        Id::from_u64(1)
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |field: &Field, value: &dyn Debug| self.add(field, value));
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn calls_are_traced_and_lists_only_on_request() -> Result<()> {
    let definitions = r#"
        (import "brief" (func $brief (param "count" u8) (param "bytes" (list u8)) (result u8)))
        (import "verbose" (func $verbose (param "bytes" (list u8))))
        (import "silent" (func $silent))
        (core func $brief (canon lower (func $brief) (memory $memory)))
        (core func $verbose (canon lower (func $verbose) (memory $memory)))
        (core func $silent (canon lower (func $silent)))
        (core module $main
          (import "" "brief" (func $brief (param i32 i32 i32) (result i32)))
          (import "" "verbose" (func $verbose (param i32 i32)))
          (import "" "silent" (func $silent))
          (func (export "run")
            (drop (call $brief (i32.const 7) (i32.const 0) (i32.const 2)))
            (call $verbose (i32.const 0) (i32.const 2))
            (call $silent)))
        (core instance $main (instantiate $main (with "" (instance
          (export "brief" (func $brief)) (export "verbose" (func $verbose)) (export "silent" (func $silent))))))
        (func (export "run") (canon lift (core func $main "run")))"#;
    let engine = Engine::default();
    let mut linker = Linker::<()>::new(&engine);
    Traced::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;
    let mut store = Store::new(&engine, ());
    let traced = Traced::instantiate(&mut store, &guest(&engine, definitions)?, &linker)?;

    let log = Arc::new(Log::default());
    tracing::subscriber::with_default(log.clone(), || traced.call_run(&mut store))?;
    let expected = [
        r#"module="traced" function="run""#,
        r#"module="traced" function="brief" message=call count=7 bytes="..." message=return result=8"#,
        r#"module="traced" function="verbose" message=call bytes=[0, 0] message=return result=()"#,
    ];
    assert_eq!(log.0.lock().unwrap().join(" "), expected.join(" "));
    Ok(())
}
