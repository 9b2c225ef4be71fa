//! Calls a component, with Rust's types and with values whose types are known only at run time.

use wager::component::{Component, Linker, Val};
use wager::{Engine, Result, Store};

pub fn main() -> Result<()> {
    let engine = Engine::default();
    let mut store = Store::new(&engine, ());
    let component = Component::new(&engine, include_str!("greet.wat"))?;
    let instance = Linker::new(&engine).instantiate(&mut store, &component)?;

    let greet = instance.get_typed_func::<(&str,), (String,)>(&mut store, "greet")?;
    assert_eq!(greet.call(&mut store, ("world",))?.0, "Hello, world");

    let mut results = [Val::Bool(false)];
    greet.func().call(&mut store, &[Val::String("again".into())], &mut results)?;
    assert_eq!(results, [Val::String("Hello, again".into())]);
    Ok(())
}
