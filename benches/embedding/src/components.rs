// Included once for each runtime, after `tasks.rs`.

fn component(engine: &Engine, text: &str) -> Result<(Store<()>, api::component::Instance)> {
    let mut store = Store::new(engine, ());
    let component = api::component::Component::new(engine, text)?;
    let instance = api::component::Linker::new(engine).instantiate(&mut store, &component)?;
    Ok((store, instance))
}

fn call_between_components(engine: &Engine) -> Result<Task> {
    let (mut store, instance) = component(engine, include_str!("composed.wat"))?;
    let run = instance.get_typed_func::<(u32,), (u32,)>(&mut store, "count")?;
    Ok(Box::new(move |count| {
        ensure!(run.call(&mut store, (count,))? == (count,), "wrong count");
        Ok(())
    }))
}

fn call_with_string(engine: &Engine) -> Result<Task> {
    let (mut store, instance) = component(engine, include_str!("composed.wat"))?;
    let tail = instance.get_typed_func::<(&str,), (String,)>(&mut store, "tail")?;
    Ok(Box::new(move |count| {
        for _ in 0..count {
            ensure!(tail.call(&mut store, ("!a string of thirty-two bytes...",))?.0.len() == 31, "wrong length");
        }
        Ok(())
    }))
}

/// Calls an export of `async.wat`, which takes so many steps and gives `unit` for each.
fn async_steps(name: &'static str, unit: u32) -> Result<Task> {
    let engine = Engine::new(Config::new().wasm_component_model_async(true))?;
    let component = api::component::Component::new(&engine, include_str!("async.wat"))?;
    Ok(Box::new(move |count| {
        // Each round has its own store, since Wasmtime's keeps an entry for each call until its table is full.
        let mut store = Store::new(&engine, ());
        let instance = finish(api::component::Linker::new(&engine).instantiate_async(&mut store, &component)).0?;
        let run = instance.get_typed_func::<(u32,), (u32,)>(&mut store, name)?;
        ensure!(finish(run.call_async(&mut store, (count,))).0? == (count * unit,), "wrong count");
        Ok(())
    }))
}
