//! What the interfaces of WASI 0.2 and 0.3 have in common: how functions are linked, and the bodies that serve both.

pub mod command;
pub mod filesystem;
pub mod link;
pub mod process;
pub mod random;
pub mod sockets;
