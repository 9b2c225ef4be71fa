//! Chooses how the interpreter dispatches. Threaded dispatch needs each handler's last call to become a jump, and
//! would overflow the stack otherwise. So it is used only in the kinds of build for which that is checked.

use std::env;

/// Set by the workspace's `.cargo/config.toml`, and so not in an embedder's build.
const IN_WORKSPACE: &str = "WAGER_CHECK_THREADED_DISPATCH";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed={IN_WORKSPACE}");
    println!("cargo::rustc-check-cfg=cfg(threaded_dispatch)");
    let opt_level = env::var("OPT_LEVEL").unwrap_or_default();
    let is_threaded = if env::var_os("CARGO_CFG_SANITIZE").is_some() {
        false
    } else if env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some() {
        // The standard library's own assertions can keep a call from becoming a jump. The workspace's test profile
        // takes that risk, and then an assertion in the dispatch finds any such handler.
        opt_level == "2" && env::var_os(IN_WORKSPACE).is_some()
    } else {
        matches!(opt_level.as_str(), "2" | "3")
    };
    if is_threaded {
        println!("cargo::rustc-cfg=threaded_dispatch");
    }
    // For the test that this choice is the expected one.
    println!("cargo::rustc-env=WAGER_OPT_LEVEL={opt_level}");
}
