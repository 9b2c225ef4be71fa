//! The requests of one instance, as its event loop and those who poll it both see them.

use crate::serve::Options;
use crate::serve::handler::{Handler, Label, has_body};
use crate::serve::streamed::Ending;
use hyper::body::{Body, Incoming};
use hyper::{Request, Response};
use std::mem;
use std::task::Waker;
use std::thread::ThreadId;
use std::time::Instant;
use tokio::sync::{SemaphorePermit, oneshot};
use wager::Result;
use wager::wasi::http::WasiBody;

pub struct Job {
    pub label: Label,
    /// Nothing if it is beyond the clock's range.
    pub deadline: Option<Instant>,
    pub stage: Stage,
    /// Dropping it gives the client a 500.
    pub sender: Option<oneshot::Sender<Response<WasiBody>>>,
    pub _permit: SemaphorePermit<'static>,
}

pub enum Stage {
    Waiting(Box<Request<Incoming>>),
    /// In the handler, or with a body that is being streamed.
    Running,
    /// It is held until the guest can do no more for now, since by then the body is often whole.
    Answered(Result<Box<Response<WasiBody>>>),
    Ended(Ending),
}

#[derive(Default)]
pub struct Ledger {
    pub jobs: Vec<Job>,
    /// The last to end. While the guest works on after it, that counts against its time and keeps its permit.
    pub lingering: Option<Job>,
    pub started: u64,
    /// Whether its event loop has failed to start a request, for a guest that computes, blocks or asks for back-pressure.
    pub is_busy: bool,
    /// A call cannot be cancelled, so once a client is gone, the instance ends with its other requests.
    pub is_doomed: bool,
    pub thread: Option<ThreadId>,
    pub event_loop: Option<Waker>,
}

impl Ledger {
    pub fn is_spent(&self, options: &Options) -> bool {
        self.is_doomed || self.started >= options.max_instance_reuse_count
    }

    pub fn has_room(&self, options: &Options) -> bool {
        !self.is_busy
            && !self.is_spent(options)
            && (self.jobs.len() as u64) < options.max_instance_concurrent_reuse_count
    }

    pub fn find(&mut self, id: u64) -> Option<&mut Job> {
        self.jobs.iter_mut().find(|job| job.label.id == id)
    }

    pub fn wake_event_loop(&self) {
        self.event_loop.iter().for_each(Waker::wake_by_ref);
    }

    /// Sends the answers, and lets go of the requests that have ended. Tells whether there were any of those.
    pub fn settle(&mut self, handler: &Handler) -> bool {
        let mut has_changed = false;
        self.jobs.iter_mut().for_each(|job| job.send_answer(handler));
        for mut job in self.jobs.extract_if(.., |job| matches!(job.stage, Stage::Ended(_))) {
            has_changed = true;
            match &job.stage {
                Stage::Ended(Ending::Abandoned) => self.is_doomed = true,
                Stage::Ended(Ending::Failed(fault)) => {
                    handler.log(&job.label, &format!("the handler did not finish its body: {fault}"));
                }
                _ => {}
            }
            job.deadline = job.deadline.max(self.lingering.as_ref().and_then(|last| last.deadline));
            self.lingering = Some(job);
        }
        if !self.jobs.is_empty() {
            self.lingering = None;
        }
        has_changed
    }
}

impl Job {
    fn send_answer(&mut self, handler: &Handler) {
        let answer = match mem::replace(&mut self.stage, Stage::Running) {
            Stage::Answered(answer) => answer,
            other => return self.stage = other,
        };
        let sender = self.sender.take();
        let response = match answer {
            Ok(response) => *response,
            Err(error) => {
                handler.report(&self.label, error);
                return self.stage = Stage::Ended(Ending::Whole);
            }
        };
        let is_whole =
            response.body().size_hint().exact().is_some() || !has_body(&self.label.method, response.status());
        let is_sent = sender.is_some_and(|sender| sender.send(response).is_ok());
        if is_whole || !is_sent {
            self.stage = Stage::Ended(if is_whole { Ending::Whole } else { Ending::Abandoned });
        }
    }
}
