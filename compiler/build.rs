//! Decides whether there is a back end, and tells the runtime's build script where this crate's source is, since
//! serialized code is bound to it.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=root={}", env::var("CARGO_MANIFEST_DIR").expect("Cargo sets it"));

    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    // The platforms that run machine code. Cargo.toml has the same list.
    let is_native = matches!(&*target("OS"), "linux" | "macos") && matches!(&*target("ARCH"), "x86_64" | "aarch64");
    println!("cargo::metadata=native={is_native}");
    println!("cargo::rustc-check-cfg=cfg(has_back_end)");
    if is_native && env::var_os("CARGO_FEATURE_CRANELIFT").is_some() {
        println!("cargo::rustc-cfg=has_back_end");
    }
}
