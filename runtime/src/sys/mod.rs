//! All that depends on the operating system or the processor.

pub(crate) mod memory;
