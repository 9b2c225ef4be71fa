//! A guest that calls the host's `f`, and an `f` that waits until the test answers it.

use super::{WAIT, data};
use crate::components::{LIBC, call};
use futures_channel::oneshot::{self, Sender};
use std::collections::BTreeMap;
use wager::component::{Accessor, Component, Instance, Linker, TypedFunc};
use wager::{Result, Store};

/// The stages of a subtask.
pub const STARTED: u32 = 1;
pub const RETURNED: u32 = 2;
pub const CANCELLED: u32 = 4;

/// The calls of `f` that have no answer, by their argument.
#[derive(Default)]
pub struct Questions(pub BTreeMap<u32, Sender<Result<u32>>>);

impl Questions {
    pub fn open(&mut self) -> Vec<u32> {
        self.0.keys().copied().collect()
    }

    pub fn answer(&mut self, question: u32, answer: Result<u32>) {
        self.0.remove(&question).unwrap().send(answer).unwrap();
    }

    /// Whether the future of the call has been dropped.
    pub fn is_withdrawn(&self, question: u32) -> bool {
        self.0[&question].is_canceled()
    }
}

/// Zero is answered at once.
pub async fn ask(accessor: &Accessor<Questions>, question: u32) -> Result<u32> {
    if question == 0 {
        return Ok(100);
    }
    let (sender, receiver) = oneshot::channel();
    data(accessor, |questions| questions.0.insert(question, sender));
    receiver.await?
}

#[derive(Clone, Copy)]
pub struct Worker {
    pub instance: Instance,
    /// Gives what `f` does. It is lifted and lowered sync, so that one call runs at a time.
    pub serial: TypedFunc<(u32,), (u32,)>,
    /// The same with a callback, so that any number do.
    pub overlapping: TypedFunc<(u32,), (u32,)>,
}

impl Worker {
    pub fn new(store: &mut Store<Questions>) -> Result<Self> {
        let mut linker = Linker::new(store.engine());
        linker
            .root()
            .func_wrap_concurrent("f", |accessor, (n,)| Box::pin(async move { Ok((ask(accessor, n).await?,)) }))?;
        Self::linked(store, &linker)
    }

    pub fn component(store: &Store<Questions>) -> Result<Component> {
        Component::new(store.engine(), format!("(component {LIBC} {WAIT} {DEFINITIONS})"))
    }

    pub fn linked(store: &mut Store<Questions>, linker: &Linker<Questions>) -> Result<Self> {
        let component = Self::component(store)?;
        let instance = linker.instantiate(&mut *store, &component)?;
        let serial = instance.get_typed_func(&mut *store, "serial")?;
        Ok(Self { instance, serial, overlapping: instance.get_typed_func(store, "overlapping")? })
    }

    pub fn step(self, store: &mut Store<Questions>, name: &str, argument: u32) -> Result<u32> {
        call(store, self.instance, name, (argument,)).map(|(result,)| result)
    }

    /// Starts a call of `f` that has to wait, and gives its subtask.
    pub fn start(self, store: &mut Store<Questions>, question: u32) -> Result<u32> {
        let status = self.step(store, "start", question)?;
        assert_eq!(status & 15, STARTED);
        Ok(status >> 4)
    }

    pub fn act(self, store: &mut Store<Questions>, name: &str, argument: u32) -> Result<()> {
        call(store, self.instance, name, (argument,))
    }
}

/// The answer to `n` is stored at `256 + 4 * n`, and the set of the task that waits for it 1,024 bytes later.
const DEFINITIONS: &str = r#"
  (import "f" (func $f async (param "n" u32) (result u32)))
  (core func $f.sync (canon lower (func $f)))
  (core func $f.async (canon lower (func $f) async (memory $memory)))
  (core func $return (canon task.return (result u32)))
  (core func $cancel (canon subtask.cancel async))
  (core func $drop (canon subtask.drop))
  (core func $get (canon context.get i32 0))
  (core func $set (canon context.set i32 0))
  (core func $inc (canon backpressure.inc))
  (core func $dec (canon backpressure.dec))
  (core module $main
    (import "" "memory" (memory 1))
    (import "" "f.sync" (func $f.sync (param i32) (result i32)))
    (import "" "f.async" (func $f.async (param i32 i32) (result i32)))
    (import "" "return" (func $return (param i32)))
    (import "" "cancel" (func $cancel (param i32) (result i32)))
    (import "" "drop" (func $drop (param i32)))
    (import "" "get" (func $get (result i32)))
    (import "" "set" (func $set (param i32)))
    (import "" "inc" (func $inc))
    (import "" "dec" (func $dec))
    (import "" "set.new" (func $set.new (result i32)))
    (import "" "set.drop" (func $set.drop (param i32)))
    (import "" "join" (func $join (param i32 i32)))
    (func $place (param i32) (result i32) (i32.add (i32.const 256) (i32.shl (local.get 0) (i32.const 2))))
    (func $start (export "start") (param i32) (result i32) (call $f.async (local.get 0) (call $place (local.get 0))))
    (func $answer (export "answer") (param i32) (result i32) (i32.load (call $place (local.get 0))))
    (func (export "cancel") (param i32) (result i32) (call $cancel (local.get 0)))
    (func (export "drop") (param i32) (call $drop (local.get 0)))
    (func (export "pressure") (param i32) (if (local.get 0) (then (call $inc)) (else (call $dec))))
    (func (export "serial") (param i32) (result i32) (call $f.sync (local.get 0)))
    (func (export "overlapping") (param $n i32) (result i32) (local $subtask i32) (local $set i32)
      (call $set (local.get $n))
      (if (i32.eqz (local.tee $subtask (i32.shr_u (call $start (local.get $n)) (i32.const 4))))
        (then (call $return (call $answer (local.get $n))) (return (i32.const 0))))
      (call $join (local.get $subtask) (local.tee $set (call $set.new)))
      (i32.store offset=1024 (call $place (local.get $n)) (local.get $set))
      (i32.or (i32.const 2) (i32.shl (local.get $set) (i32.const 4))))
    (func (export "callback") (param i32) (param $subtask i32) (param i32) (result i32)
      (call $drop (local.get $subtask))
      (call $set.drop (i32.load offset=1024 (call $place (call $get))))
      (call $return (call $answer (call $get)))
      (i32.const 0)))
  (core instance $main (instantiate $main (with "" (instance
    (export "memory" (memory $memory)) (export "f.sync" (func $f.sync)) (export "f.async" (func $f.async))
    (export "return" (func $return)) (export "cancel" (func $cancel)) (export "drop" (func $drop))
    (export "get" (func $get)) (export "set" (func $set)) (export "inc" (func $inc)) (export "dec" (func $dec))
    (export "set.new" (func $set.new)) (export "set.drop" (func $set.drop)) (export "join" (func $join))))))
  (func (export "start") (param "n" u32) (result u32) (canon lift (core func $main "start")))
  (func (export "answer") (param "n" u32) (result u32) (canon lift (core func $main "answer")))
  (func (export "cancel") (param "subtask" u32) (result u32) (canon lift (core func $main "cancel")))
  (func (export "drop") (param "subtask" u32) (canon lift (core func $main "drop")))
  (func (export "pressure") (param "on" u32) (canon lift (core func $main "pressure")))
  (func (export "serial") async (param "n" u32) (result u32) (canon lift (core func $main "serial")))
  (func (export "overlapping") async (param "n" u32) (result u32)
    (canon lift (core func $main "overlapping") async (callback (core func $main "callback"))))"#;
