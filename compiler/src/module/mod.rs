//! Decoding and validation: what is known of a module before any of its functions is translated.

mod index;
mod info;
mod types;

pub use index::*;
pub use info::*;
pub use types::*;
