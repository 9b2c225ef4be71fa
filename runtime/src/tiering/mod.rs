//! When and how code moves between the interpreter and the compiler.
//!
//! A [`ModuleCode`] holds the parts, each of which has one job. The interpreter's counters and the exits of compiled
//! code report to `policy`, which decides what to compile. `queue` orders those compiles, `compile` runs one, and `link`
//! places its code. `quick` bridges the time until then.
//! `regions` does as `policy` does for the scripts that guests interpret. `cache` keeps code between runs, and `events` tells the user.

mod ahead;
mod background;
mod baseline;
pub(crate) mod cache;
mod compile;
mod cut_off;
mod events;
mod imports;
mod link;
mod log;
mod module;
mod policy;
mod queue;
mod quick;
mod regions;
mod sources;
mod thresholds;
mod timeline;
mod watch;
mod weights;

pub(crate) use ahead::compile_all;
pub(crate) use log::{LogRecord, LogSummary, LoggedEvent};
pub(crate) use module::ModuleCode;
pub(crate) use timeline::{EventCounts, MAX_STEPS};
