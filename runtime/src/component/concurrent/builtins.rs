//! The canonical built-ins that a guest calls, each passed on to the part of the scheduler that it concerns.

use super::waitables::{self, Event};
use super::{calls, channels, cooperation, error_context};
use crate::component::abi::{Context, Endpoint, Ty};
use crate::component::load::Intrinsic;
use crate::component::state::State;
use crate::{Result, Trap, vm};
use std::sync::Arc;

/// A built-in in one instance.
pub struct Site {
    pub intrinsic: Intrinsic,
    pub ty: Option<Arc<Ty>>,
    pub side: Endpoint,
    pub is_async: bool,
}

impl Site {
    pub(super) fn ty(&self) -> &Arc<Ty> {
        self.ty.as_ref().unwrap_or_else(|| unreachable!("the built-in is declared with a type"))
    }

    /// The result replaces the arguments in the slots.
    pub fn run(&self, store: &mut vm::Store, slots: &mut [u64]) -> Result<()> {
        use Intrinsic as I;

        let member = self.side.member;
        let [first, second, third] = std::array::from_fn(|index| slots.get(index).map_or(0, |&slot| slot as u32));
        let state = State::of(store);
        if !matches!(self.intrinsic, I::BackpressureInc | I::BackpressureDec | I::ContextGet(_) | I::ContextSet(_)) {
            state.ensure_may_leave()?;
        }
        let result = match self.intrinsic {
            I::BackpressureInc => return state.change_backpressure(member, 1),
            I::BackpressureDec => return state.change_backpressure(member, -1),
            I::TaskReturn => return calls::task_return(store, &self.side, self.ty(), slots),
            I::TaskCancel => return state.acknowledge_cancellation(member),
            I::ContextGet(slot) => state.member(member).context.map_or(0, |words| words[slot as usize].word(store)),
            I::ContextSet(slot) => {
                state.member(member).context.into_iter().for_each(|words| words[slot as usize].set_word(store, first));
                return Ok(());
            }
            I::SubtaskDrop => return state.drop_subtask(member, first),
            I::SubtaskCancel => calls::cancel(store, member, first, self.is_async)?,
            I::NewChannel => {
                let [reader, writer] = channels::add_guests(store, member, self.ty())?.map(u64::from);
                slots[0] = reader | writer << 32;
                return Ok(());
            }
            I::Copy(side) => channels::copy(store, self, side, first, second, third)?,
            I::CancelCopy(side) => channels::cancel_copy(store, self, side, first)?,
            I::DropEnd(side) => return channels::drop_guests(store, self, side, first),
            I::NewErrorContext => error_context::new(store, &self.side, slots)?,
            I::DebugMessage => return error_context::debug_message(store, &self.side, first, second),
            I::DropErrorContext => return error_context::drop(state, member, first),
            I::NewSet => state.new_set(member)?,
            I::Wait { is_cancellable } | I::Poll { is_cancellable } => {
                let is_poll = matches!(self.intrinsic, I::Poll { .. });
                let event = waitables::wait(store, member, first, is_poll, is_cancellable)?;
                self.store_event(store, event, second)?
            }
            I::DropSet => return state.drop_set(member, first),
            I::Join => return state.join_set(member, first, second),
            I::Yield { is_cancellable } => cooperation::pause(store, member, true, is_cancellable, None)?.into(),
            I::ThreadIndex => state.thread_index(member)?,
            I::NewThread => unreachable!("it has a function of its own"),
            I::ResumeLater => return state.resume_later(member, first),
            I::Suspend { is_cancellable } => cooperation::pause(store, member, false, is_cancellable, None)?.into(),
            I::Switch { is_cancellable, stays_ready, promotes } => {
                let successor = cooperation::successor(store, member, first, promotes)?;
                cooperation::pause(store, member, stays_ready, is_cancellable, successor)?.into()
            }
        };
        slots[0] = result.into();
        Ok(())
    }

    fn store_event(&self, store: &mut vm::Store, Event(kind, handle, payload): Event, pointer: u32) -> Result<u32> {
        let mut cx = Context::lowering(store, &self.side, &mut []);
        let address = cx.check_range(&self.side, pointer, 8, 4, Trap::MemoryOutOfBounds)?;
        cx.destination(address, 8).copy_from_slice([handle, payload].map(u32::to_le_bytes).as_flattened());
        Ok(kind)
    }
}
