//! A guest that exports each built-in of one type of stream or future.

use super::WAIT;
use crate::components::{LIBC, OPTIONS, call};
use wager::component::{Component, Instance, Lift, Linker, Lower, StreamProducer, StreamReader};
use wager::{Result, Store};

/// What a guest is told of a read or a write, with its number of items. A future's has none.
pub fn completed(count: u32) -> u32 {
    count << 4
}

pub fn dropped(count: u32) -> u32 {
    count << 4 | 1
}

pub fn cancelled(count: u32) -> u32 {
    count << 4 | 2
}

#[derive(Clone, Copy)]
pub struct Puppet(pub Instance);

impl Puppet {
    /// `kind` is `stream` or `future`. An empty `item` is none.
    pub fn new<D>(store: &mut Store<D>, kind: &str, item: &str) -> Result<Self> {
        let (count, pass) = if kind == "stream" { ("i32", "(local.get 2)") } else { ("", "") };
        let list = if item.is_empty() { "u8" } else { item };
        let text = format!(
            r#"(component {LIBC} {WAIT}
              (type $t ({kind} {item}))
              (core func $new (canon {kind}.new $t))
              (core func $read (canon {kind}.read $t async {OPTIONS}))
              (core func $write (canon {kind}.write $t async (memory $memory)))
              (core func $cancel-read (canon {kind}.cancel-read $t async))
              (core func $cancel-write (canon {kind}.cancel-write $t async))
              (core func $drop-readable (canon {kind}.drop-readable $t))
              (core func $drop-writable (canon {kind}.drop-writable $t))
              (core module $main
                (import "" "memory" (memory 1))
                (import "" "read" (func $read (param i32 i32 {count}) (result i32)))
                (import "" "write" (func $write (param i32 i32 {count}) (result i32)))
                (import "" "new" (func $new (result i64)))
                (import "" "cancel-read" (func $cancel-read (param i32) (result i32)))
                (import "" "cancel-write" (func $cancel-write (param i32) (result i32)))
                (import "" "drop-readable" (func $drop-readable (param i32)))
                (import "" "drop-writable" (func $drop-writable (param i32)))
                (export "new" (func $new)) (export "cancel-read" (func $cancel-read))
                (export "cancel-write" (func $cancel-write))
                (export "drop-readable" (func $drop-readable)) (export "drop-writable" (func $drop-writable))
                (func (export "same") (param i32) (result i32) (local.get 0))
                (func (export "trap") unreachable)
                (func (export "read") (param i32 i32 i32) (result i32) (call $read (local.get 0) (local.get 1) {pass}))
                (func (export "write") (param i32 i32 i32) (result i32) (call $write (local.get 0) (local.get 1) {pass}))
                (func (export "items") (param i32 i32) (result i32)
                  (i32.store (i32.const 8) (local.get 0))
                  (i32.store (i32.const 12) (local.get 1))
                  (i32.const 8)))
              (core instance $main (instantiate $main (with "" (instance
                (export "memory" (memory $memory)) (export "new" (func $new))
                (export "read" (func $read)) (export "write" (func $write))
                (export "cancel-read" (func $cancel-read)) (export "cancel-write" (func $cancel-write))
                (export "drop-readable" (func $drop-readable)) (export "drop-writable" (func $drop-writable))))))
              (func (export "new") (result u64) (canon lift (core func $main "new")))
              (func (export "take") (param "reader" $t) (result u32) (canon lift (core func $main "same")))
              (func (export "give") (param "reader" u32) (result $t) (canon lift (core func $main "same")))
              (func (export "trap") (canon lift (core func $main "trap")))
              (func (export "read") (param "reader" u32) (param "address" u32) (param "count" u32) (result u32)
                (canon lift (core func $main "read")))
              (func (export "write") (param "writer" u32) (param "items" (list {list})) (result u32)
                (canon lift (core func $main "write") {OPTIONS}))
              (func (export "items") (param "address" u32) (param "count" u32) (result (list {list}))
                (canon lift (core func $main "items") (memory $memory)))
              (func (export "cancel-read") (param "end" u32) (result u32) (canon lift (core func $main "cancel-read")))
              (func (export "cancel-write") (param "end" u32) (result u32) (canon lift (core func $main "cancel-write")))
              (func (export "drop-readable") (param "end" u32) (canon lift (core func $main "drop-readable")))
              (func (export "drop-writable") (param "end" u32) (canon lift (core func $main "drop-writable"))))"#
        );
        let component = Component::new(store.engine(), text)?;
        Ok(Self(Linker::new(store.engine()).instantiate(store, &component)?))
    }

    /// Has the guest make a pair of ends. Gives the reader, and the handle of the writer.
    pub fn open<D, R: Lift>(self, store: &mut Store<D>) -> Result<(R, u32)> {
        let (ends,): (u64,) = call(&mut *store, self.0, "new", ())?;
        Ok((self.give(store, ends as u32)?, (ends >> 32) as u32))
    }

    pub fn give<D, R: Lift>(self, store: &mut Store<D>, reader: u32) -> Result<R> {
        call(store, self.0, "give", (reader,)).map(|(reader,)| reader)
    }

    pub fn take<D>(self, store: &mut Store<D>, reader: impl Lower) -> Result<u32> {
        call(store, self.0, "take", (reader,)).map(|(handle,)| handle)
    }

    pub fn take_stream<D, T: Lower + 'static>(
        self,
        store: &mut Store<D>,
        producer: impl StreamProducer<D, Item = T>,
    ) -> Result<u32> {
        let reader = StreamReader::new(&mut *store, producer)?;
        self.take(store, reader)
    }

    pub fn read<D>(self, store: &mut Store<D>, reader: u32, count: u32) -> Result<u32> {
        call(store, self.0, "read", (reader, ADDRESS, count)).map(|(outcome,)| outcome)
    }

    /// The first so many of the last read.
    pub fn items<T: Lift>(self, store: &mut Store<()>, count: u32) -> Result<Vec<T>> {
        call(store, self.0, "items", (ADDRESS, count)).map(|(items,)| items)
    }

    pub fn write<T: Lower>(self, store: &mut Store<()>, writer: u32, items: &[T]) -> Result<u32> {
        call(store, self.0, "write", (writer, items)).map(|(outcome,)| outcome)
    }

    /// `wait`, `cancel-read` or `cancel-write`.
    pub fn step(self, store: &mut Store<()>, name: &str, end: u32) -> Result<u32> {
        call(store, self.0, name, (end,)).map(|(outcome,)| outcome)
    }

    pub fn drop_reader(self, store: &mut Store<()>, reader: u32) -> Result<()> {
        call(store, self.0, "drop-readable", (reader,))
    }

    pub fn drop_writer(self, store: &mut Store<()>, writer: u32) -> Result<()> {
        call(store, self.0, "drop-writable", (writer,))
    }

    pub fn trap(self, store: &mut Store<()>) {
        assert!(call::<(), ()>(store, self.0, "trap", ()).is_err());
    }
}

/// Where reads put their items.
const ADDRESS: u32 = 256;
