//! Runs `.wast` scripts on Wager.
