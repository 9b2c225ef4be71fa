//! `wasi:http` and `wager serve`. Every socket is on the loopback address, and belongs to the test.

mod bodies;
mod embedding;
mod failures;
mod fields;
mod guest;
mod load;
mod outgoing;
mod reuse;
mod server;
mod serving;
mod wire;
