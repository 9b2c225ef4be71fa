//! The core functions that the runtime implements for components, other than the host's imports.

use super::Lowering;
use crate::api::{NumericFunc, NumericSlots};
use crate::component::abi::{Context, Endpoint, Entry, FuncTy, Handle, ResourceIndex};
use crate::component::concurrent::{self, Site};
use crate::component::func::{Lifted, finish_call};
use crate::component::load::ADAPTER_TRAPS;
use crate::component::state::{Member, State};
use crate::{Result, exec, vm};
use std::sync::Arc;

/// A [`HostDef`](crate::component::load::HostDef) in one instance.
pub enum Builtin {
    ResourceNew(Member, ResourceIndex),
    ResourceRep(Member, ResourceIndex),
    ResourceDrop(Member, ResourceIndex),
    Arguments(Call),
    Results(Call),
    Trap,
    Task(Arc<Lowering>, Arc<Lifted>),
    Intrinsic(Site),
}

/// A call from one component to another.
pub struct Call {
    pub ty: Arc<FuncTy>,
    pub caller: Endpoint,
    pub callee: Endpoint,
    pub post_return: Option<NumericFunc>,
}

impl Builtin {
    /// The results replace the arguments in the slots.
    pub fn run(&self, store: &mut vm::Store, slots: &mut [u64]) -> Result<()> {
        let state = State::of(store);
        match *self {
            Self::ResourceNew(member, resource) => {
                state.ensure_may_leave()?;
                let handle = Handle { resource, rep: slots[0] as u32, lends: 0, scope: None };
                slots[0] = state.add_handle(member, Entry::Resource(handle))?.into();
            }
            Self::ResourceRep(member, resource) => {
                slots[0] = state.table(member).handle(slots[0] as u32, resource)?.rep.into()
            }
            Self::ResourceDrop(member, resource) => {
                state.ensure_may_leave()?;
                if let Some(rep) = state.drop_handle(member, slots[0] as u32, resource)? {
                    exec::as_runtime(store, |store| State::destroy(store, member.root, resource, rep))?;
                }
            }
            Self::Arguments(ref call) => {
                state.ensure_may_leave()?;
                if call.ty.params.has_borrows {
                    state.scopes.open();
                }
                exec::as_runtime(store, |store| call.pass_arguments(store, slots))?;
            }
            Self::Results(ref call) => exec::as_runtime(store, |store| call.pass_results(store, slots))?,
            Self::Task(ref caller, ref callee) => {
                exec::as_runtime(store, |store| concurrent::call_guest(store, caller, callee, slots))?
            }
            Self::Intrinsic(ref site) => exec::as_runtime(store, |store| site.run(store, slots))?,
            Self::Trap => return Err(ADAPTER_TRAPS[slots[0] as u32 as usize].into()),
        }
        Ok(())
    }
}

impl Call {
    fn pass_arguments(&self, store: &mut vm::Store, slots: &mut [u64]) -> Result<()> {
        let mut input = NumericSlots::default();
        input.iter_mut().zip(&*slots).for_each(|(copy, slot)| *copy = *slot);
        let mut cx = Context::between(store, (&self.caller, &input), (&self.callee, slots));
        let from = cx.incoming_params(&self.ty.params)?;
        let to = cx.outgoing_params(&self.ty.params)?;
        cx.transfer(from, to)
    }

    /// The slots hold the callee's core result if it has one, and then the caller's pointer if that is needed.
    fn pass_results(&self, store: &mut vm::Store, slots: &mut [u64]) -> Result<()> {
        let input = [slots.first().copied().unwrap_or(0)];
        let pointer = (!self.ty.has_flat_results()).then(|| slots[1] as u32);
        let mut cx = Context::between(store, (&self.callee, &input), (&self.caller, slots));
        let from = cx.incoming_results(&self.ty.results)?;
        let to = cx.outgoing_results(&self.ty.results, pointer)?;
        cx.transfer(from, to)?;
        finish_call(store, &self.ty, self.post_return, input[0])
    }
}
