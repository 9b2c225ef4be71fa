//! Running Wasm code: entering it, crossing between its tiers, and unwinding it.
