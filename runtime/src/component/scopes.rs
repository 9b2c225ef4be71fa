//! Borrowing: the handles that each call in progress has been lent, and those that its callee must drop.
//!
//! Calls that cannot block nest, so their scopes form a stack. A task's scope is on that only while its arguments pass.

use super::abi::{Entry, Handle, ResourceIndex, Slab};
use super::state::{Member, State};
use crate::error::Context as _;
use crate::{Result, ensure};
use smallvec::SmallVec;

#[derive(Default)]
pub(super) struct Scopes {
    all: Slab<Scope>,
    stack: Vec<u32>,
    loans: usize,
}

/// A call in progress whose parameters have borrows.
#[derive(Default)]
struct Scope {
    loans: SmallVec<[Loan; 2]>,
    /// The borrowed handles that the callee has yet to drop.
    borrows: u32,
}

/// What a call gives back when it returns.
enum Loan {
    OfGuest(Member, u32),
    OfHost(u32),
    /// A handle that the host was given for a guest's resource, by its index and serial number.
    ToHost(u32, u64),
}

impl Scopes {
    pub fn depth(&self) -> usize {
        self.stack.len()
    }

    #[inline]
    pub fn open(&mut self) {
        self.stack.push(self.all.insert(Scope::default()));
    }

    /// Takes the innermost off the stack. It lasts until it is [released](State::release_scope).
    pub fn detach(&mut self) -> Option<u32> {
        self.stack.pop()
    }

    pub fn ensure_no_borrows(&self, scope: u32) -> Result<()> {
        ensure!(self.all[scope].borrows == 0, "borrow handles still remain at the end of the call");
        Ok(())
    }

    fn innermost(&self) -> Result<u32> {
        self.stack.last().copied().context("a resource can be borrowed only by a call")
    }
}

impl State {
    /// A handle that the innermost call's callee must drop before it returns.
    pub fn add_borrow(&mut self, member: Member, resource: ResourceIndex, rep: u32) -> Result<u32> {
        let scope = self.scopes.innermost()?;
        let index = self.add_handle(member, Entry::Resource(Handle { resource, rep, lends: 0, scope: Some(scope) }))?;
        self.scopes.all[scope].borrows += 1;
        Ok(index)
    }

    /// Removes a handle, and gives its representation if the resource is to be destroyed.
    pub fn drop_handle(&mut self, member: Member, index: u32, resource: ResourceIndex) -> Result<Option<u32>> {
        let handle = self.table(member).take(index, resource)?;
        let Some(scope) = handle.scope else { return Ok(Some(handle.rep)) };
        self.scopes.all.get(scope).context("the handle has outlived its call")?.borrows -= 1;
        Ok(None)
    }

    /// Lends a guest's handle to the innermost call, and gives its representation.
    pub fn lend(&mut self, member: Member, index: u32, resource: ResourceIndex) -> Result<u32> {
        let rep = self.table(member).handle(index, resource)?.rep;
        self.add_loan(Loan::OfGuest(member, index))?;
        self.table(member).handle(index, resource)?.lends += 1;
        Ok(rep)
    }

    /// The same for one of the host's, which must exist.
    pub fn lend_hosts(&mut self, index: u32) -> Result<()> {
        self.add_loan(Loan::OfHost(index))?;
        self.host_handles.get(index).into_iter().for_each(|handle| handle.lends += 1);
        Ok(())
    }

    pub fn lend_to_host(&mut self, index: u32, serial: u64) -> Result<()> {
        self.add_loan(Loan::ToHost(index, serial))
    }

    /// A list can name one handle any number of times.
    fn add_loan(&mut self, loan: Loan) -> Result<()> {
        let scope = self.scopes.innermost()?;
        ensure!(self.scopes.loans < self.max_handles, "a store has at most {} borrows", self.max_handles);
        self.scopes.loans += 1;
        self.scopes.all[scope].loans.push(loan);
        Ok(())
    }

    /// Ends the innermost call.
    pub fn close_scope(&mut self) -> Result<()> {
        let Some(scope) = self.scopes.detach() else { return Ok(()) };
        let outcome = self.scopes.ensure_no_borrows(scope);
        self.release_scope(scope);
        outcome
    }

    /// Gives back what a call has been lent.
    pub fn release_scope(&mut self, scope: u32) {
        let Some(Scope { loans, .. }) = self.scopes.all.remove(scope) else { return };
        self.scopes.loans -= loans.len();
        for loan in loans.into_iter().rev() {
            match loan {
                Loan::OfGuest(member, index) => {
                    if let Some(Entry::Resource(handle)) = self.table(member).get(index) {
                        handle.lends -= 1;
                    }
                }
                Loan::OfHost(index) => self.host_handles.get(index).into_iter().for_each(|it| it.lends -= 1),
                Loan::ToHost(index, serial) => {
                    if self.host_handles.get(index).is_some_and(|it| it.serial == serial) {
                        self.host_handles.remove(index);
                    }
                }
            }
        }
    }
}
