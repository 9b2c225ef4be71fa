//! Tells the runtime's build script where this crate's source is, since serialized code is bound to it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=root={}", std::env::var("CARGO_MANIFEST_DIR").expect("Cargo sets it"));
}
