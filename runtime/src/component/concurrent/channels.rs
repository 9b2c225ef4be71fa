//! Streams and futures. Neither has a buffer: a read and a write meet, and items go from one memory to the other.
//!
//! A future is a stream of one item, whose ends are done after that.

use super::event_loop::{self, HostWork};
use super::host::{HostEnd, ItemType, StreamResult};
use super::waitables::{self, Waitable, WaitableId};
use super::{Scheduler, Site, Unshared, drop_foreign, scheduler, scheduler_in_use};
use crate::component::abi::{Context, Elements, Endpoint, Kind, Place, Ty};
use crate::component::limits::{MAX_CHANNELS, MAX_LIST_BYTES};
use crate::component::load::Side::{self, Reader, Writer};
use crate::component::state::{Member, State};
use crate::component::{Lift, Lower};
use crate::{Result, Trap, bail, ensure, vm};
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::task::{self, Poll, ready};

pub(super) struct Channel {
    pub is_future: bool,
    pub items: ItemType,
    ends: [End; 2],
    /// Whether the writer's instance has failed before it ended the stream.
    is_cut: bool,
}

pub(super) struct End {
    pub holder: Holder,
    phase: Phase,
    /// That of the present read or write, until its result is reported.
    buffer: Option<Buffer>,
    /// Whether the other end may still use that.
    is_offered: bool,
    outcome: Outcome,
    pub waitable: Waitable,
}

pub(super) enum Holder {
    /// With the type that it knows the items by.
    Guest(Member, Arc<Ty>),
    /// The host has it as a value, with this serial number.
    Value(u64),
    /// A producer or a consumer of the host's, and the task that polls it while the other end waits.
    Host(Unshared<Box<dyn HostEnd>>, Option<u32>),
    Dropped,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Idle,
    Copying,
    Cancelling,
    Done,
}

/// With the numbers that a guest is told.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Completed = 0,
    Dropped = 1,
    Cancelled = 2,
}

/// The part of a guest's memory that a read or a write has named. It has been checked.
#[derive(Clone)]
pub struct Buffer {
    pub side: Endpoint,
    item: Arc<Ty>,
    start: usize,
    len: usize,
    pub progress: usize,
}

impl Buffer {
    pub fn remaining(&self) -> usize {
        self.len - self.progress
    }

    /// The next so many items.
    pub fn next(&self, count: usize) -> Elements<'_> {
        assert!(count <= self.remaining(), "the buffer has only {} more items", self.remaining());
        Elements { ty: &self.item, start: self.start + self.progress * self.item.size, len: count }
    }
}

impl Index<Side> for Channel {
    type Output = End;

    fn index(&self, side: Side) -> &End {
        &self.ends[side as usize]
    }
}

impl IndexMut<Side> for Channel {
    fn index_mut(&mut self, side: Side) -> &mut End {
        &mut self.ends[side as usize]
    }
}

fn opposite(side: Side) -> Side {
    if side == Reader { Writer } else { Reader }
}

impl End {
    fn new(holder: Holder) -> Self {
        let waitable = Waitable::default();
        Self { holder, phase: Phase::Idle, buffer: None, is_offered: false, outcome: Outcome::Completed, waitable }
    }

    fn is_doomed(&self, root: Option<u32>) -> bool {
        root.is_none() || matches!(self.holder, Holder::Guest(member, _) if Some(member.root) == root)
    }

    fn task(&self) -> Option<u32> {
        if let Holder::Host(_, task) = self.holder { task } else { None }
    }

    fn is_busy(&self) -> bool {
        matches!(self.phase, Phase::Copying | Phase::Cancelling)
    }

    fn offered(&self) -> Option<&Buffer> {
        self.buffer.as_ref().filter(|_| self.is_offered)
    }
}

impl Channel {
    /// Ends a read or a write, and gives what the guest is told of it.
    pub fn report_copy(&mut self, side: Side) -> u32 {
        let is_future = self.is_future;
        let end = &mut self[side];
        let progress = end.buffer.take().map_or(0, |buffer| buffer.progress as u32);
        let is_done = end.outcome == Outcome::Dropped || is_future && end.outcome == Outcome::Completed;
        end.phase = if is_done { Phase::Done } else { Phase::Idle };
        end.is_offered = false;
        end.outcome as u32 | if is_future { 0 } else { progress << 4 }
    }

    fn tell_consumer_of_end(&mut self) {
        if let Holder::Host(consumer, _) = &mut self[Reader].holder {
            consumer.slot().iter_mut().for_each(|consumer| consumer.writer_closed());
        }
    }

    fn name(&self) -> &'static str {
        if self.is_future { "future" } else { "stream" }
    }

    /// Why an end is done.
    fn epilogue(&self, side: Side) -> &'static str {
        match (self.is_future, side) {
            (true, Reader) => "previous read succeeded",
            (true, Writer) => "previous write succeeded or readable end dropped",
            (false, Reader) => "being notified that the writable end dropped",
            (false, Writer) => "being notified that the readable end dropped",
        }
    }
}

impl Scheduler {
    fn finish_copy(&mut self, id: u32, side: Side, outcome: Outcome) {
        let channel = &mut self.channels[id];
        let has_value = channel.is_future && channel[side].buffer.as_ref().is_some_and(|buffer| buffer.progress > 0);
        channel[side].outcome = if has_value { Outcome::Completed } else { outcome };
        channel[side].is_offered = false;
        self.notify(WaitableId::End(id, side));
    }
}

impl State {
    /// `ty` is that of the stream or the future.
    fn find_end(&mut self, member: Member, handle: u32, side: Side, ty: &Ty) -> Result<u32> {
        let pick = |id| if let WaitableId::End(channel, its) = id { (its == side).then_some(channel) } else { None };
        let id = self.find_waitable(member, handle, pick)?;
        let channel = &self.scheduler.channels[id];
        let has_items = matches!(&channel[side].holder, Holder::Guest(_, item) if item.equals(ty.element()));
        ensure!(
            has_items && channel.is_future == (ty.kind == Kind::Future),
            "handle index {handle} used with the wrong type"
        );
        Ok(id)
    }

    fn give_to_guest(&mut self, id: u32, side: Side, member: Member, ty: &Ty) -> Result<u32> {
        self.scheduler.channels[id][side].holder = Holder::Guest(member, ty.element().clone());
        self.add_waitable(member, WaitableId::End(id, side))
    }
}

pub(super) fn add(store: &mut vm::Store, is_future: bool, items: ItemType, holders: [Holder; 2]) -> Result<u32> {
    let channels = &mut scheduler_in_use(store).channels;
    ensure!(channels.len() < MAX_CHANNELS, "a store has at most {MAX_CHANNELS} streams and futures");
    Ok(channels.insert(Channel { is_future, is_cut: false, items, ends: holders.map(End::new) }))
}

/// `stream.new` or `future.new`. Gives the handles of the reader and the writer.
pub(super) fn add_guests(store: &mut vm::Store, member: Member, ty: &Ty) -> Result<[u32; 2]> {
    let items = ItemType::Guest(ty.element().clone(), State::of(store).instance(member.root).resource_types.clone());
    let id = add(store, ty.kind == Kind::Future, items, [(); 2].map(|()| Holder::Guest(member, ty.element().clone())))?;
    let state = State::of(store);
    Ok([state.give_to_guest(id, Reader, member, ty)?, state.give_to_guest(id, Writer, member, ty)?])
}

impl Context<'_> {
    /// Takes the readable end out of the guest's table. The caller gives it another holder.
    pub(in crate::component) fn lift_reader(&mut self, place: Place<'_>) -> Result<u32> {
        let handle = u32::lift(self, place)?;
        let state = State::of(self.store);
        let id = state.find_end(self.from.member, handle, Reader, place.ty)?;
        let channel = &state.scheduler.channels[id];
        let (end, name) = (&channel[Reader], channel.name());
        ensure!(end.phase != Phase::Done, "cannot lift {name} after {}", channel.epilogue(Reader));
        ensure!(!end.is_busy(), "cannot remove busy {name}");
        ensure!(end.waitable.set.is_none(), "cannot lift {name} while it's in a waitable set");
        state.remove_waitable(self.from.member, WaitableId::End(id, Reader));
        Ok(id)
    }

    pub(in crate::component) fn lower_reader(&mut self, place: Place<'_>, id: u32) -> Result<()> {
        State::of(self.store).give_to_guest(id, Reader, self.to.member, place.ty)?.lower(self, place)
    }
}

/// A read or a write. A future's has no `count`.
pub(super) fn copy(
    store: &mut vm::Store,
    site: &Site,
    side: Side,
    handle: u32,
    pointer: u32,
    count: u32,
) -> Result<u32> {
    let member = site.side.member;
    let state = State::of(store);
    if !site.is_async {
        state.ensure_may_block(member)?;
    }
    let id = state.find_end(member, handle, side, site.ty())?;
    let channel = &state.scheduler.channels[id];
    let end = &channel[side];
    if end.phase == Phase::Done {
        let verb = if side == Reader { "read from" } else { "write to" };
        bail!("cannot {verb} {} after {}", channel.name(), channel.epilogue(side));
    }
    ensure!(end.phase == Phase::Idle, Trap::ConcurrentFutureStreamOp);
    ensure!(site.is_async || end.waitable.set.is_none(), Trap::WaitableSyncAndAsync);
    let len = if channel.is_future { 1 } else { count as usize };
    ensure!(len <= MAX_LIST_BYTES, Trap::StreamOpTooBig);

    let item = site.ty().element().clone();
    let start = match item.size.saturating_mul(len) {
        0 => 0,
        bytes => Context::lifting(store, &site.side, &[]).check_range(
            &site.side,
            pointer,
            bytes,
            item.align,
            Trap::MemoryOutOfBounds,
        )?,
    };
    let end = &mut scheduler(store).channels[id][side];
    end.buffer = Some(Buffer { side: site.side, item, start, len, progress: 0 });
    end.is_offered = true;
    end.phase = Phase::Copying;
    meet(store, id, side)?;
    waitables::conclude(store, member, WaitableId::End(id, side), site.is_async)
}

/// Does what the other end allows for a buffer that has just been offered.
fn meet(store: &mut vm::Store, id: u32, side: Side) -> Result<()> {
    let other = opposite(side);
    let tasks = scheduler(store);
    let channel = &tasks.channels[id];
    let (ours, theirs) = match (&channel[other].holder, channel[side].offered(), channel[other].offered()) {
        // The writer of a future goes away only if its instance fails. Then the value never comes.
        (Holder::Dropped, ..) if !(channel.is_future && side == Reader) => {
            tasks.finish_copy(id, side, Outcome::Dropped);
            return Ok(());
        }
        (Holder::Host(..), ..) => return drive(store, id, other).and_then(|task| event_loop::poll_task(store, task)),
        (_, Some(ours), Some(theirs)) => (ours.clone(), theirs.clone()),
        _ => return Ok(()),
    };
    let is_number = ours.item.is_unit() || ours.item.is_plain && ours.item.members.is_empty();
    let is_allowed = is_number || ours.side.member != theirs.side.member;
    ensure!(is_allowed, "cannot read from and write to intra-component {} whose items are not numbers", channel.name());
    if theirs.remaining() == 0 {
        // A writer that offers nothing asks whether the reader is ready, and so does not end such a read.
        let finished = if side == Writer && ours.len == 0 && theirs.len == 0 { side } else { other };
        tasks.finish_copy(id, finished, Outcome::Completed);
        return Ok(());
    }
    let count = ours.remaining().min(theirs.remaining());
    if count > 0 {
        let (from, to) = if side == Writer { (&ours, &theirs) } else { (&theirs, &ours) };
        let transfer = |store: &mut vm::Store| {
            Context::between(store, (&from.side, &[]), (&to.side, &mut []))
                .transfer_all(from.next(count), to.next(count))
        };
        State::within(store, theirs.side.member.root, transfer)?;
        let tasks = scheduler(store);
        let channel = &mut tasks.channels[id];
        channel.ends.iter_mut().flat_map(|end| &mut end.buffer).for_each(|buffer| buffer.progress += count);
        // A stream's buffer stays on offer until its owner hears of this.
        let stays = !channel.is_future;
        tasks.finish_copy(id, other, Outcome::Completed);
        tasks.channels[id][other].is_offered = stays;
    }
    scheduler(store).finish_copy(id, side, Outcome::Completed);
    Ok(())
}

/// Gives the host's end a task that serves the buffer on the other.
fn drive(store: &mut vm::Store, id: u32, side: Side) -> Result<u32> {
    let root = scheduler(store).channels[id][opposite(side)].offered().map(|buffer| buffer.side.member.root);
    let task = event_loop::add_task(store, root, HostWork::Channel(id, side))?;
    if let Holder::Host(_, its) = &mut scheduler(store).channels[id][side].holder {
        *its = Some(task);
    }
    Ok(task)
}

/// The work of that task. The guest's root has been entered, so nothing else can happen to the channel meanwhile.
pub(super) fn poll_host(store: &mut vm::Store, id: u32, side: Side, cx: &mut task::Context<'_>) -> Poll<Result<()>> {
    let guest = opposite(side);
    let channel = &mut scheduler(store).channels[id];
    let must_finish = channel[guest].phase == Phase::Cancelling;
    let buffer = channel[guest].offered().cloned();
    let Holder::Host(end, _) = &mut channel[side].holder else { return Poll::Ready(Ok(())) };
    let Some((mut buffer, mut host)) = buffer.and_then(|buffer| Some((buffer, end.slot().take()?))) else {
        return Poll::Ready(Ok(()));
    };
    let polled = host.poll(store, cx, &mut buffer, must_finish);

    let tasks = scheduler(store);
    let channel = &mut tasks.channels[id];
    channel[guest].buffer = Some(buffer);
    channel[side].holder = Holder::Host(Unshared::new(host), channel[side].task().filter(|_| polled.is_pending()));
    match ready!(polled)? {
        StreamResult::Completed => tasks.finish_copy(id, guest, Outcome::Completed),
        StreamResult::Cancelled => tasks.finish_copy(id, guest, Outcome::Cancelled),
        StreamResult::Dropped => close(store, id, side),
    }
    Poll::Ready(Ok(()))
}

pub(super) fn cancel_copy(store: &mut vm::Store, site: &Site, side: Side, handle: u32) -> Result<u32> {
    let member = site.side.member;
    let state = State::of(store);
    if !site.is_async {
        state.ensure_may_block(member)?;
    }
    let id = state.find_end(member, handle, side, site.ty())?;
    let channel = &mut state.scheduler.channels[id];
    let (task, name) = (channel[opposite(side)].task(), channel.name());
    let end = &mut channel[side];
    ensure!(end.phase == Phase::Copying, "cannot cancel a read or write of a {name} that has none under way");
    ensure!(end.waitable.waiter.is_none() && (site.is_async || end.waitable.set.is_none()), Trap::WaitableSyncAndAsync);
    end.phase = Phase::Cancelling;
    match task {
        Some(task) => event_loop::poll_task(store, task)?,
        None if end.is_offered => state.scheduler.finish_copy(id, side, Outcome::Cancelled),
        None => {}
    }
    waitables::conclude(store, member, WaitableId::End(id, side), site.is_async)
}

pub(super) fn drop_guests(store: &mut vm::Store, site: &Site, side: Side, handle: u32) -> Result<()> {
    let state = State::of(store);
    let id = state.find_end(site.side.member, handle, side, site.ty())?;
    let channel = &state.scheduler.channels[id];
    let verb = if side == Reader { "remove" } else { "drop" };
    ensure!(!channel[side].is_busy(), "cannot {verb} busy {}", channel.name());
    let owes_value = channel.is_future && side == Writer && channel[side].phase != Phase::Done;
    ensure!(!owes_value, "cannot drop future write end without first writing a value");
    state.remove_waitable(site.side.member, WaitableId::End(id, side));
    state.scheduler.channels[id].tell_consumer_of_end();
    close(store, id, side);
    Ok(())
}

/// Gives a readable end that the host holds to its consumer.
pub(super) fn attach(store: &mut vm::Store, id: u32, consumer: Box<dyn HostEnd>) -> Result<()> {
    let channel = &mut scheduler(store).channels[id];
    channel[Reader].holder = Holder::Host(Unshared::new(consumer), None);
    if matches!(channel[Writer].holder, Holder::Dropped) {
        if !channel.is_cut {
            channel.tell_consumer_of_end();
        }
        close(store, id, Reader);
    } else if channel[Writer].waitable.has_event {
        // An earlier reader has had some of that buffer, and the writer may take it back at any time.
        channel[Writer].is_offered = false;
    } else if channel[Writer].is_offered {
        let task = drive(store, id, Reader)?;
        event_loop::wake_task(store, task);
    }
    Ok(())
}

/// Drops an end. One of the host's on the other side goes with it.
pub(super) fn close(store: &mut vm::Store, id: u32, side: Side) {
    let other = opposite(side);
    let tasks = scheduler(store);
    let channel = &mut tasks.channels[id];
    let holder = std::mem::replace(&mut channel[side], End::new(Holder::Dropped)).holder;
    let removed = match channel[other].holder {
        Holder::Dropped | Holder::Host(..) => tasks.channels.remove(id),
        _ => {
            let hears =
                !(channel.is_future && other == Reader) || channel[other].offered().is_some_and(|it| it.progress > 0);
            if channel[other].is_offered && hears {
                tasks.finish_copy(id, other, Outcome::Dropped);
            }
            None
        }
    };
    if removed.is_some() || matches!(holder, Holder::Host(..)) {
        drop_foreign(store, (holder, removed));
    }
}

/// Parts the ends of a failed root, or all, from their threads and sets. Those are about to go, and a destructor of the
/// host's may close the other end meanwhile.
pub(super) fn silence(store: &mut vm::Store, root: Option<u32>) {
    let channels = &mut scheduler(store).channels;
    for id in channels.select(|_| true) {
        for end in channels[id].ends.iter_mut().filter(|end| end.is_doomed(root)) {
            end.waitable = Waitable::default();
        }
    }
}

/// Drops the ends that a failed root holds, or all. Its sets, its threads and the tasks that served it are gone.
pub(super) fn abandon(store: &mut vm::Store, root: Option<u32>) {
    let is_doomed = |end: &End| end.is_doomed(root);
    for id in scheduler(store).channels.select(|channel| channel.ends.iter().any(is_doomed)) {
        // A destructor of the host's may have closed it meanwhile.
        let channels = &mut scheduler(store).channels;
        match channels.get(id).map(|channel| channel.ends.each_ref().map(is_doomed)) {
            Some([true, true]) => {
                let channel = channels.remove(id);
                drop_foreign(store, channel);
            }
            Some([true, false]) => close(store, id, Reader),
            Some([false, true]) => {
                channels[id].is_cut = true;
                close(store, id, Writer);
            }
            _ => {}
        }
    }
}
