//! A pool's limits on components.

use crate::support::assert_fails;
use wager::component::{Component, Linker};
use wager::{Config, Engine, PoolConcurrencyLimitError, PoolingAllocationConfig, Result, Store};

/// Two core instances at different depths, each with a memory and a table.
const PAIR: &str = r#"(component
  (core module $m (memory 1) (table 1 funcref))
  (core instance (instantiate $m))
  (component $inner (core instance (instantiate $m)))
  (instance (instantiate $inner)))"#;

fn load(pool: &PoolingAllocationConfig) -> Result<Component> {
    Component::new(&Engine::new(Config::new().allocation_strategy(pool.clone()))?, PAIR)
}

#[test]
fn a_component_beyond_a_limit_is_refused() -> Result<()> {
    let pool = PoolingAllocationConfig::new;
    load(pool().max_core_instances_per_component(2).max_memories_per_component(2).max_tables_per_component(2))?;
    assert_fails(load(pool().max_core_instances_per_component(1)), "has 2 core instances");
    assert_fails(load(pool().max_memories_per_component(1)), "has 2 memories");
    assert_fails(load(pool().max_tables_per_component(1)), "has 2 tables");
    assert_fails(load(pool().max_component_instance_size(8)), "`max_component_instance_size` is 8");
    Ok(())
}

#[test]
fn instances_are_counted_until_their_store_is_dropped() -> Result<()> {
    let component = load(PoolingAllocationConfig::new().total_component_instances(1))?;
    let engine = component.engine();
    let metrics = engine.pooling_allocator_metrics().unwrap();
    let instantiate = || {
        let mut store = Store::new(engine, ());
        Linker::new(engine).instantiate(&mut store, &component).map(|_| store)
    };
    let store = instantiate()?;
    assert!(instantiate().is_err_and(|error| error.is::<PoolConcurrencyLimitError>()));
    assert_eq!((metrics.component_instances(), metrics.core_instances()), (1, 2));
    drop(store);
    assert_eq!(metrics.component_instances(), 0);
    instantiate().map(drop)
}
