//! A host that implements the imports of a WIT world as a trait, and calls its exports as methods.

use example::greeter::journal::{self, Level};
use wager::component::{Component, HasSelf, Linker, bindgen};
use wager::{Engine, Result, Store};

bindgen!("greeter" in "examples/bindgen/greeter.wit");

#[derive(Default)]
struct Journal(Vec<(Level, String)>);

impl journal::Host for Journal {
    fn log(&mut self, level: Level, message: String) {
        self.0.push((level, message));
    }
}

pub fn main() -> Result<()> {
    let engine = Engine::default();
    let component = Component::new(&engine, include_str!("greeter.wat"))?;
    let mut linker = Linker::new(&engine);
    Greeter::add_to_linker::<_, HasSelf<_>>(&mut linker, |journal| journal)?;

    let mut store = Store::new(&engine, Journal::default());
    let greeter = Greeter::instantiate(&mut store, &component, &linker)?;
    assert_eq!(greeter.call_greet(&mut store, "world")?, 1);

    println!("the guest logged {:?}", store.data().0);
    assert_eq!(store.data().0, [(Level::Info, "world".to_owned())]);
    Ok(())
}
