//! Resources that the host defines, and those that a guest does.

use super::guest;
use crate::support::{assert_fails, in_each_mode};
use test::worlds::counters::{Host, HostCounter};
use wager::component::{HasSelf, Linker, Resource, ResourceTable, bindgen};
use wager::{Engine, Result, Store, format_err};

bindgen!({
    world: "counting",
    path: "tests/api/bindgen/wit",
    with: { "test:worlds/counters.counter": Count },
    imports: { default: trappable },
});

pub const COUNTING: &str = include_str!("guests/counting.wat");

pub struct Count(pub u32);

#[derive(Default)]
struct Counters {
    table: ResourceTable,
    dropped: Vec<u32>,
}

impl Host for Counters {}

impl HostCounter for Counters {
    fn new(&mut self, start: u32) -> Result<Resource<Count>> {
        Ok(self.table.push(Count(start))?)
    }

    fn add(&mut self, counter: Resource<Count>, amount: u32) -> Result<u32> {
        assert!(!counter.owned());
        let count = self.table.get_mut(&counter)?;
        count.0 = count.0.checked_add(amount).ok_or_else(|| format_err!("too many"))?;
        Ok(count.0)
    }

    fn merge(&mut self, from: Resource<Count>, into: Resource<Count>) -> Result<()> {
        assert!(from.owned());
        let amount = self.table.delete(from)?.0;
        self.add(into, amount).map(drop)
    }

    fn drop(&mut self, counter: Resource<Count>) -> Result<()> {
        self.dropped.push(self.table.delete(counter)?.0);
        Ok(())
    }
}

#[test]
fn one_interface_is_both_imported_and_exported() -> Result<()> {
    in_each_mode(|engine| {
        let mut linker = Linker::new(engine);
        Counting::add_to_linker::<_, HasSelf<_>>(&mut linker, |counters| counters)?;
        let mut store = Store::new(engine, Counters::default());
        let counting = Counting::instantiate(&mut store, &guest(engine, COUNTING)?, &linker)?;
        let counter = counting.test_worlds_counters().counter();

        let first: exports::test::worlds::counters::Counter = counter.call_constructor(&mut store, 10)?;
        let second = counter.call_constructor(&mut store, 100)?;
        assert_eq!(counter.call_add(&mut store, first, 3)?, 16);
        counter.call_merge(&mut store, first, second)?;
        assert!(store.data().dropped.is_empty());
        second.resource_drop(&mut store)?;
        assert_eq!(store.data().dropped, [116]);
        assert!(store.data().table.is_empty());

        let full = counter.call_constructor(&mut store, u32::MAX)?;
        assert_fails(counter.call_add(&mut store, full, 1), "too many");
        Ok(())
    })
}

mod at_the_root {
    wager::component::bindgen!({
        inline: "
            package test:root;

            world tickets {
                resource ticket { constructor(); }
                export redeem: func(ticket: ticket) -> ticket;
            }
        ",
    });

    use wager::component::Resource;

    impl TicketsImports for Vec<u32> {}

    impl HostTicket for Vec<u32> {
        fn new(&mut self) -> Resource<Ticket> {
            Resource::new_own(8)
        }

        fn drop(&mut self, ticket: Resource<Ticket>) -> wager::Result<()> {
            self.push(ticket.rep());
            Ok(())
        }
    }
}

#[test]
fn a_world_may_define_a_resource_and_pass_it_to_an_export() -> Result<()> {
    use at_the_root::Tickets;

    let definitions = r#"
        (import "ticket" (type $ticket (sub resource)))
        (import "[constructor]ticket" (func $new (result (own $ticket))))
        (core func $new (canon lower (func $new)))
        (core func $drop (canon resource.drop $ticket))
        (core module $main
          (import "" "new" (func $new (result i32)))
          (import "" "drop" (func $drop (param i32)))
          (func (export "redeem") (param i32) (result i32) (call $drop (local.get 0)) (call $new)))
        (core instance $main (instantiate $main
          (with "" (instance (export "new" (func $new)) (export "drop" (func $drop))))))
        (func (export "redeem") (param "ticket" (own $ticket)) (result (own $ticket))
          (canon lift (core func $main "redeem")))"#;
    let engine = Engine::default();
    let mut linker = Linker::<Vec<u32>>::new(&engine);
    Tickets::add_to_linker::<_, HasSelf<_>>(&mut linker, |dropped| dropped)?;
    let mut store = Store::new(&engine, Vec::new());
    let tickets = Tickets::instantiate(&mut store, &guest(&engine, definitions)?, &linker)?;
    assert_eq!(tickets.call_redeem(&mut store, Resource::new_own(7))?.rep(), 8);
    assert_eq!(*store.data(), [7]);
    Ok(())
}
