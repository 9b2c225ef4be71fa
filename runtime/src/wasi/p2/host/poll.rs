//! `wasi:io/poll`: waiting for any of several things in the table.

use super::link::{self, Call, Nothing, functions};
use crate::component::{Linker, Resource, ResourceTable, ResourceTableError};
use crate::wasi::WasiView;
use crate::wasi::background::with_runtime;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::p2::Pollable;
use crate::wasi::p2::condition::{Condition, Conditions};
use crate::wasi::waiter::Waiter;
use crate::{Result, ensure};
use std::any::Any;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};

/// As in preview 1.
const MOST_POLLABLES: usize = 1 << 16;

/// The resource `pollable`, which [`subscribe`] makes.
#[derive(Debug)]
pub struct DynPollable {
    /// The key of its parent in the table.
    source: u32,
    downcast: fn(&mut dyn Any) -> Option<&mut dyn Pollable>,
    /// If it owns its source.
    delete_source: Option<fn(&mut ResourceTable, u32) -> Result<()>>,
}

/// Makes a pollable that is ready when `resource` is. If that is owned, it ends with the pollable. If it is borrowed, it
/// cannot be deleted before the pollable is.
///
/// # Errors
///
/// If the table lacks the resource, or is full.
pub fn subscribe<T: Pollable>(table: &mut ResourceTable, resource: Resource<T>) -> Result<Resource<DynPollable>> {
    let pollable = DynPollable {
        source: resource.rep(),
        downcast: |source| Some(source.downcast_mut::<T>()?),
        delete_source: match resource.owned() {
            true => Some(|table, key| Ok(table.delete(Resource::<T>::new_own(key)).map(drop)?)),
            false => None,
        },
    };
    Ok(table.push_child(pollable, &resource)?)
}

/// The method `subscribe` of any resource.
pub(super) fn subscribe_to<T: Pollable>(call: &mut Call<'_>, resource: Resource<T>) -> Result<Resource<DynPollable>> {
    subscribe(call.table, resource)
}

pub(super) fn define<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    let mut interface = linker.instance("wasi:io/poll@0.2.12")?;
    link::resource_with(&mut interface, "pollable", destroy)?;
    functions! { interface;
        "[method]pollable.ready" => ready(pollable).await;
        "[method]pollable.block" => block(pollable).await;
        "poll" => poll(pollables).await;
    }
    Ok(())
}

fn destroy(table: &mut ResourceTable, pollable: Resource<DynPollable>) -> Result<()> {
    let DynPollable { source, delete_source, .. } = table.delete(pollable)?;
    delete_source.map_or(Ok(()), |delete| delete(table, source))
}

fn source<'a>(table: &'a mut ResourceTable, pollable: &Resource<DynPollable>) -> Result<&'a mut dyn Pollable> {
    let &DynPollable { source, downcast, .. } = table.get(pollable)?;
    Ok(downcast(table.get_any_mut(source)?).ok_or(ResourceTableError::WrongType)?)
}

async fn ready(call: &mut Call<'_>, pollable: Resource<DynPollable>) -> Result<bool> {
    let source = source(call.table, &pollable)?;
    Ok(!select(vec![source], false, &call.waiter).await.map_err(Failure::into_error)?.is_empty())
}

async fn block(call: &mut Call<'_>, pollable: Resource<DynPollable>) -> Result<Nothing> {
    let source = source(call.table, &pollable)?;
    select(vec![source], true, &call.waiter).await.map_err(Failure::into_error)?;
    Ok(Nothing)
}

async fn poll(call: &mut Call<'_>, pollables: Vec<Resource<DynPollable>>) -> Result<Vec<u32>> {
    let count = pollables.len();
    ensure!(
        (1..=MOST_POLLABLES).contains(&count),
        "there must be 1 to {MOST_POLLABLES} pollables, and there are {count}"
    );
    // Several may have one source, which can be borrowed only once.
    let mut by_source = BTreeMap::new();
    for (position, pollable) in (0u32..).zip(&pollables) {
        let &DynPollable { source, downcast, .. } = call.table.get(pollable)?;
        by_source.entry(source).or_insert((downcast, Vec::new())).1.push(position);
    }
    let mut sources = Vec::new();
    let mut positions = Vec::new();
    for (source, (downcast, its_positions)) in call.table.iter_entries(by_source) {
        sources.push(downcast(source?).ok_or(ResourceTableError::WrongType)?);
        positions.push(its_positions);
    }
    let ready = select(sources, true, &call.waiter).await.map_err(Failure::into_error)?;
    let mut ready: Vec<u32> = ready.into_iter().flat_map(|index| &positions[index]).copied().collect();
    ready.sort_unstable();
    Ok(ready)
}

/// The indices of the sources that are ready: at least one, if this `waits`.
pub(super) async fn select(sources: Vec<&mut dyn Pollable>, waits: bool, waiter: &Waiter) -> Outcome<Vec<usize>> {
    let mut conditions = Conditions::default();
    let mut others = Vec::new();
    let mut timers = Vec::new();
    for (index, source) in sources.into_iter().enumerate() {
        match source.condition() {
            Some(condition) => {
                if matches!(condition, Condition::After(_)) {
                    timers.push(index);
                }
                conditions.add(index, condition);
            }
            None => others.push((index, source)),
        }
    }
    if others.is_empty() && !waiter.is_async() {
        loop {
            let met = conditions.met(waits, waiter)?;
            if !waits || !met.is_empty() {
                return Ok(met);
            }
        }
    }
    let ready = waiter.wait(with_runtime(race(&conditions, others, waits, waiter))).await?;
    if waiter.is_async() && ready.iter().all(|index| timers.binary_search(index).is_ok()) {
        // A guest that polls in a loop waits for something that another task may have to bring about.
        waiter.give_way().await;
    }
    Ok(ready)
}

async fn race(
    conditions: &Conditions,
    others: Vec<(usize, &mut dyn Pollable)>,
    waits: bool,
    waiter: &Waiter,
) -> Outcome<Vec<usize>> {
    let mut futures: Vec<_> = others.into_iter().map(|(index, source)| (index, source.ready())).collect();
    let mut changed = pin!(conditions.changed());
    let step = |context: &mut Context<'_>| loop {
        let mut ready = conditions.met(false, waiter)?;
        for (index, future) in &mut futures {
            if future.as_mut().poll(context).is_ready() {
                ready.push(*index);
            }
        }
        if !waits || !ready.is_empty() {
            return Poll::Ready(Ok(ready));
        }
        std::task::ready!(changed.as_mut().poll(context))?;
        changed.set(conditions.changed());
    };
    poll_fn(step).await
}
