//! Builds a [region](crate::region). It shares with other units all instructions that neither branch nor touch memory.

mod bets;
mod contents;
mod facts;
mod positions;
mod segments;
mod ways;

pub(super) use facts::{Contents, heap_start};
pub(super) use segments::{Header, ScopeVisit};
