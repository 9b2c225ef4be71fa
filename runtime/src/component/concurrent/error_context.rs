//! The type `error-context`: a message for debugging, which components pass on without looking at it.

use crate::component::abi::{Context, Endpoint, Entry, Expected, Kind, Place, Ty};
use crate::component::limits::{MAX_ERROR_CONTEXTS, MAX_ERROR_MESSAGE_BYTES};
use crate::component::state::{Member, State};
use crate::component::{ComponentType, Lift, Lower, Val};
use crate::{AsContextMut, Result, bail, ensure, vm};
use std::sync::Arc;

/// An `error-context` that a guest has made.
#[derive(Clone, Debug)]
pub struct ErrorContext(Arc<Message>);

/// The same, in a [`Val`].
pub type ErrorContextAny = ErrorContext;

#[derive(Debug)]
struct Message {
    text: Box<str>,
    /// Counts it against its store's limit.
    _token: Arc<()>,
}

impl ErrorContext {
    /// The start of the message that it was made with.
    pub fn debug_message(&self) -> &str {
        &self.0.text
    }

    /// Wraps it.
    pub fn into_val(self) -> Val {
        Val::ErrorContext(self)
    }

    /// The reverse of that.
    pub fn from_val(_store: impl AsContextMut, value: &Val) -> Result<Self> {
        let Val::ErrorContext(context) = value else { bail!("the value is not an `error-context`") };
        Ok(context.clone())
    }
}

impl PartialEq for ErrorContext {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for ErrorContext {}

impl ComponentType for ErrorContext {
    fn typecheck(ty: Expected<'_>) -> Result<()> {
        ty.kind(Kind::ErrorContext, "error-context")
    }
}

impl Lift for ErrorContext {
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        let handle = u32::lift(cx, place)?;
        find(State::of(cx.store), cx.from.member, handle)
    }
}

impl Lower for ErrorContext {
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        State::of(cx.store).add_handle(cx.to.member, Entry::ErrorContext(self.clone()))?.lower(cx, place)
    }
}

fn find(state: &mut State, member: Member, handle: u32) -> Result<ErrorContext> {
    state.table(member).find(handle, |entry| if let Entry::ErrorContext(it) = entry { Some(it.clone()) } else { None })
}

pub(super) fn new(store: &mut vm::Store, side: &Endpoint, slots: &[u64]) -> Result<u32> {
    let ty = Ty::new(Kind::String, []);
    let cx = &mut Context::lifting(store, side, slots);
    let place = cx.incoming_params(&ty)?;
    let text = String::lift(cx, place)?;

    let state = State::of(store);
    let token = state.scheduler.error_contexts.get_or_insert_default();
    ensure!(Arc::strong_count(token) <= MAX_ERROR_CONTEXTS, "a store has at most {MAX_ERROR_CONTEXTS} error contexts");
    let message =
        Message { text: text[..text.floor_char_boundary(MAX_ERROR_MESSAGE_BYTES)].into(), _token: token.clone() };
    state.add_handle(side.member, Entry::ErrorContext(ErrorContext(message.into())))
}

pub(super) fn debug_message(store: &mut vm::Store, side: &Endpoint, handle: u32, pointer: u32) -> Result<()> {
    let context = find(State::of(store), side.member, handle)?;
    let ty = Ty::new(Kind::String, []);
    let cx = &mut Context::lowering(store, side, &mut []);
    let place = cx.place_at(side, &ty, pointer)?;
    context.debug_message().lower(cx, place)
}

pub(super) fn drop(state: &mut State, member: Member, handle: u32) -> Result<()> {
    find(state, member, handle)?;
    state.table(member).remove(handle);
    Ok(())
}
