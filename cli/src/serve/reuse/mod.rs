//! Instances of a 0.3 component, each of which answers many requests, also at once.
//!
//! An instance is a future that anyone may poll who has its lock. A request polls it from its connection's task, so most
//! are answered with no change of task or thread, in one write. What is left to do falls to the instance's own task.

mod event_loop;
mod instance;
mod ledger;

use super::guests::Host;
use super::handler::{Handler, Label};
use super::streamed::{self, Ending};
use hyper::body::{Body, Incoming};
use hyper::{Request, Response};
use instance::{Instance, Turn};
use ledger::{Job, Stage};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use tokio::sync::{SemaphorePermit, oneshot};
use wager::wasi::http::WasiBody;
use wager::wasi::http::p3::bindings::ServicePre;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The live instances, oldest first.
#[derive(Default)]
pub struct Pool(Mutex<Vec<Arc<Instance>>>);

impl Pool {
    /// Gives nothing for a failure, which has been logged.
    pub async fn ask(
        &'static self,
        handler: &'static Handler,
        pre: &'static ServicePre<Host>,
        label: Label,
        request: Request<Incoming>,
        permit: SemaphorePermit<'static>,
    ) -> Option<Response<WasiBody>> {
        let (sender, receiver) = oneshot::channel();
        let id = label.id;
        let deadline = Instant::now().checked_add(handler.timeout);
        let job =
            Job { label, deadline, stage: Stage::Waiting(Box::new(request)), sender: Some(sender), _permit: permit };
        let mut ticket = Ticket { instance: Some(self.place(handler, pre, job)), id };
        let response = receiver.await.ok()?;
        // The instance has let go of a request whose body is all there.
        if response.body().size_hint().exact().is_some() {
            ticket.end(Ending::Whole);
            return Some(response);
        }
        Some(streamed::watch(response, move |ending| ticket.end(ending)))
    }

    fn place(&'static self, handler: &'static Handler, pre: &'static ServicePre<Host>, mut job: Job) -> Arc<Instance> {
        while let Some(turn) = self.find_free() {
            match turn.offer(job) {
                Ok(instance) => return instance,
                Err(refused) => job = *refused,
            }
        }
        let (instance, turn) = Instance::new(handler, pre, job);
        lock(&self.0).push(instance.clone());
        turn.run();
        let own = instance.clone();
        tokio::spawn(async move {
            own.work().await;
            lock(&self.0).retain(|other| !Arc::ptr_eq(other, &own));
        });
        instance
    }

    /// One that another thread is running is not free, so all threads have work. One that last ran on this thread has
    /// its memory in this processor's cache.
    fn find_free(&self) -> Option<Turn> {
        let instances = lock(&self.0);
        let thread = std::thread::current().id();
        let find = |thread| instances.iter().find_map(|instance| instance.try_turn(thread));
        find(Some(thread)).or_else(|| find(None))
    }
}

/// Tells an instance how a request has ended. If it is dropped first, the client is gone.
struct Ticket {
    instance: Option<Arc<Instance>>,
    id: u64,
}

impl Ticket {
    fn end(&mut self, ending: Ending) {
        if let Some(instance) = self.instance.take() {
            instance.note(self.id, ending);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.end(Ending::Abandoned);
    }
}
