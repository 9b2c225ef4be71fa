//! Imports and destructors that wait, among some that do not, under exports that are called without blocking.

use super::guest;
use super::resources::COUNTING;
use crate::futures::{count_waits, finish, pause};
use crate::support::in_each_mode;
use test::worlds::counters::{Counter, Host, HostCounter};
use wager::component::{HasSelf, Linker, Resource, bindgen};
use wager::{Result, Store};

bindgen!({
    world: "counting",
    path: "tests/api/bindgen/wit",
    imports: {
        // The longest key wins, whatever the order.
        "test:worlds": async,
        "test:worlds/counters.[constructor]counter": trappable,
        "test:worlds/counters.[method]counter.add": async | trappable,
    },
    exports: { default: async },
});

/// A counter's `rep` is its index. One that is gone is `None`.
#[derive(Default)]
struct Counters(Vec<Option<u32>>);

impl Host for Counters {}

impl HostCounter for Counters {
    fn new(&mut self, start: u32) -> Result<Resource<Counter>> {
        self.0.push(Some(start));
        Ok(Resource::new_own(u32::try_from(self.0.len())? - 1))
    }

    async fn add(&mut self, counter: Resource<Counter>, amount: u32) -> Result<u32> {
        pause().await;
        let count = self.0[counter.rep() as usize].as_mut().unwrap();
        *count += amount;
        Ok(*count)
    }

    async fn merge(&mut self, from: Resource<Counter>, into: Resource<Counter>) {
        let amount = self.0[from.rep() as usize].take().unwrap();
        self.add(into, amount).await.unwrap();
    }

    async fn drop(&mut self, counter: Resource<Counter>) -> Result<()> {
        pause().await;
        self.0[counter.rep() as usize] = None;
        Ok(())
    }
}

#[test]
fn a_guest_waits_with_its_imports() -> Result<()> {
    in_each_mode(|engine| {
        let mut linker = Linker::new(engine);
        Counting::add_to_linker::<_, HasSelf<_>>(&mut linker, |counters| counters)?;
        let mut store = Store::new(engine, Counters::default());
        let counting = finish(Counting::instantiate_async(&mut store, &guest(engine, COUNTING)?, &linker))?;
        let counter = counting.test_worlds_counters().counter();

        let (first, waits) = count_waits(counter.call_constructor(&mut store, 10));
        assert_eq!(waits, 0);
        let first = first?;
        let (count, waits) = count_waits(counter.call_add(&mut store, first, 3));
        assert_eq!((count?, waits), (16, 2));

        let second = finish(counter.call_constructor(&mut store, 100))?;
        finish(counter.call_merge(&mut store, first, second))?;
        assert_eq!(store.data().0, [None, Some(116)]);
        let (dropped, waits) = count_waits(second.resource_drop_async(&mut store));
        dropped?;
        assert_eq!((&store.data().0[..], waits), (&[None, None][..], 1));
        Ok(())
    })
}
