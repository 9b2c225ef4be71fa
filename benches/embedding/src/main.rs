//! Times calls and instantiation through Wager's API and Wasmtime's, which the same source is compiled against.
//!
//! The runtimes take turns, and each figure is the median of their rounds.

use anyhow::{Context, Result};
use std::task::{Poll, Waker};
use std::time::Instant;

const ROUNDS: usize = 21;

/// Does something this many times.
type Task = Box<dyn FnMut(u32) -> Result<()>>;

/// What each runtime's tasks do, and how many times in a round.
const TASKS: [(&str, u32); 12] = [
    ("typed call into Wasm", 1_000_000),
    ("call out to the host", 2_000_000),
    ("instantiate and drop", 2_000),
    ("async call into Wasm", 200_000),
    ("async host that waits", 200_000),
    ("yield for fuel", 200_000),
    ("yield for an epoch", 200_000),
    ("between components", 5_000_000),
    ("component with string", 200_000),
    ("async between them", 50_000),
    ("the same, with a wait", 20_000),
    ("4 KiB of a stream", 20_000),
];

/// Polls a future to its end, and counts the times that it was pending.
fn finish<T>(future: impl Future<Output = T>) -> (T, u32) {
    let mut future = std::pin::pin!(future);
    let mut waits = 0;
    loop {
        match future.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => return (output, waits),
            Poll::Pending => waits += 1,
        }
    }
}

macro_rules! runtime {
    ($module:ident, $api:ident) => {
        mod $module {
            use $api as api;
            include!("tasks.rs");
            include!("components.rs");
        }
    };
}

runtime!(ours, wager);
#[cfg(feature = "wasmtime")]
runtime!(theirs, wasmtime);

fn main() -> Result<()> {
    let module = std::env::args().nth(1).context("usage: embedding MODULE.wasm")?;
    let mut runtimes = [
        #[cfg(feature = "wasmtime")]
        ("Wasmtime", theirs::tasks(&module)?),
        ("Wager", ours::tasks(&module)?),
    ];
    for (index, (title, count)) in TASKS.into_iter().enumerate() {
        let mut nanoseconds = runtimes.each_ref().map(|_| Vec::new());
        for _ in 0..ROUNDS {
            for ((_, tasks), times) in runtimes.iter_mut().zip(&mut nanoseconds) {
                let started = Instant::now();
                tasks[index](count)?;
                times.push(started.elapsed().as_secs_f64() * 1e9 / f64::from(count));
            }
        }
        let medians = nanoseconds.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
        for ((name, _), median) in runtimes.iter().zip(medians) {
            println!("{title:22} {name:9} {median:10.1} ns {:6.2}x", median / medians[0]);
        }
    }
    Ok(())
}
