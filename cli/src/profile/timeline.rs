//! The page's timeline: a lane for each hot function, with a bar for each compile and a mark for each deopt.

use super::html::Text;
use super::summary::{self, milliseconds};
use std::fmt::{self, Display, Formatter};
use wager::profile::{Event, EventKind, Profile};

/// The functions beyond these share one more lane.
const OWN_LANES: usize = 24;

const AXIS_STEPS: u64 = 5;

pub struct Timeline<'a>(pub &'a Profile);

impl Display for Timeline<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Profile { functions, events, .. } = self.0;
        let end = events.last().map_or(0, |event| event.microseconds).max(1);
        let mut rest: Vec<&Event> = events.iter().collect();
        writeln!(f, "<div class=timeline>")?;
        let own_events = functions.iter().map(|function| {
            (&function.symbol.name, rest.extract_if(.., |event| event.function == function.symbol).collect::<Vec<_>>())
        });
        for (name, events) in own_events.filter(|(_, events)| !events.is_empty()).take(OWN_LANES) {
            lane(f, name, &events, end)?;
        }
        if !rest.is_empty() {
            lane(f, "all other functions", &rest, end)?;
        }
        write!(f, "<span></span><div class=axis>")?;
        (0..=AXIS_STEPS).try_for_each(|step| write!(f, "<span>{}</span>", milliseconds(end * step / AXIS_STEPS)))?;
        writeln!(
            f,
            "</div></div>\n<p class=legend><i class=compile></i> compile <i class=recompile></i> recompile \
             <i class=failure></i> failed compile <i class=deopt></i> deopt. \
             From loading to the last event; point at one for its details.</p>"
        )
    }
}

fn lane(f: &mut Formatter<'_>, name: &str, events: &[&Event], end: u64) -> fmt::Result {
    writeln!(f, r#"<code title="{0}">{0}</code><div class=lane>"#, Text(name))?;
    for event in events {
        let (class, duration) = match event.kind {
            EventKind::Compile { generation: 0, duration_microseconds, .. } => ("compile", duration_microseconds),
            EventKind::Compile { duration_microseconds, .. } => ("recompile", duration_microseconds),
            EventKind::Deopt { .. } => ("deopt", 0),
            _ => ("failure", 0),
        };
        let [left, width] =
            [event.microseconds.saturating_sub(duration), duration].map(|time| 100.0 * time as f64 / end as f64);
        let (time, text) = (milliseconds(event.microseconds), Text(summary::event(event)));
        writeln!(f, r#"<i class={class} style="left: {left:.2}%; width: {width:.2}%" title="{time}: {text}"></i>"#)?;
    }
    writeln!(f, "</div>")
}
