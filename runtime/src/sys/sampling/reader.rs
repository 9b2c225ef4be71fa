//! Lets other threads read a thread's samples while it goes on, or while it is blocked.

use super::{Recording, SampleTimer};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// Readers get the samples until this is dropped.
pub(crate) struct SharedSamples(Arc<Recording>);

#[derive(Clone)]
pub(crate) struct SampleReader(Weak<Recording>);

impl SharedSamples {
    pub fn of(timer: &SampleTimer) -> Self {
        Self(Arc::new(timer.recording.clone()))
    }

    pub fn reader(&self) -> SampleReader {
        SampleReader(Arc::downgrade(&self.0))
    }
}

impl SampleReader {
    /// The samples so far and the processor time that they stand for, unless the sampling is over.
    pub fn read(&self) -> Option<(Vec<usize>, Duration)> {
        self.0.upgrade().map(|recording| recording.read())
    }
}
