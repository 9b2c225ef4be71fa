//! The times that a guest gives to a file.

use super::failure::Outcome;
use super::sys::Errno;
use cap_fs_ext::SystemTimeSpec;
use cap_std::time::SystemTime;
use rustix::event::Timespec;
use std::time::{Duration, UNIX_EPOCH};

#[derive(Clone, Copy)]
pub(super) enum NewTime {
    Unchanged,
    Now,
    SinceEpoch(Timespec),
}

impl NewTime {
    /// In the form that cap-std takes. It would panic at a time before 1970.
    pub fn for_path(self) -> Outcome<Option<SystemTimeSpec>> {
        Ok(match self {
            Self::Unchanged => None,
            Self::Now => Some(SystemTimeSpec::SymbolicNow),
            Self::SinceEpoch(time) => {
                let time = Duration::try_from(time).ok().and_then(|time| UNIX_EPOCH.checked_add(time));
                Some(SystemTimeSpec::Absolute(SystemTime::from_std(time.ok_or(Errno::OVERFLOW)?)))
            }
        })
    }
}
