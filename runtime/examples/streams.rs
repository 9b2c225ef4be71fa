//! Passes streams to an async component, which calls an async function of the host's.

use wager::component::{Component, Linker, StreamReader};
use wager::{Engine, Result, Store};

pub fn main() -> Result<()> {
    let engine = Engine::default();
    let mut linker = Linker::<Vec<u32>>::new(&engine);
    linker.root().func_wrap_concurrent("report", |accessor, (total,): (u32,)| {
        Box::pin(async move {
            // While this waits, other tasks have the store.
            tokio::task::yield_now().await;
            accessor.with(|mut access| access.get().push(total));
            Ok(())
        })
    })?;

    let component = Component::new(&engine, include_str!("streams.wat"))?;
    let mut store = Store::new(&engine, Vec::new());
    let instance = linker.instantiate(&mut store, &component)?;
    let sum = instance.get_typed_func::<(StreamReader<u8>,), (u32,)>(&mut store, "sum")?;

    let event_loop = store.run_concurrent(async |accessor| {
        // A `Vec` is the simplest `StreamProducer`.
        let bytes = accessor.with(|access| StreamReader::new(access, vec![1, 2, 3]))?;
        sum.call_concurrent(accessor, (bytes,)).await
    });
    let (total,) = tokio::runtime::Builder::new_current_thread().build()?.block_on(event_loop)??;
    assert_eq!(total, 6);
    assert_eq!(store.data(), &[1, 3, 6]);
    Ok(())
}
