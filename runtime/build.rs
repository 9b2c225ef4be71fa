//! Chooses how the interpreter dispatches: only an optimized build turns its handlers' last calls into jumps.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(threaded_dispatch)");
    let is_optimized = matches!(std::env::var("OPT_LEVEL").as_deref(), Ok("2" | "3"));
    if is_optimized && std::env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_none() {
        println!("cargo::rustc-cfg=threaded_dispatch");
    }
}
