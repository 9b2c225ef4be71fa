//! Components under `wager run`, `compile` and `profile`.

mod commands;
mod invoke;
#[cfg(compiles)]
mod stored;
