//! All tests that run `.wast` scripts, in one binary so that the runtime is linked once.

mod components;
mod conformance;
mod runner;
#[cfg(compiles)]
mod tiering;
