//! Tells the command and its tests which back end the runtime has; see its build script.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let conditions = std::env::var("DEP_WAGER_RUNTIME_CONDITIONS").expect("the runtime's build script sets it");
    conditions.split_whitespace().for_each(|name| println!("cargo::rustc-cfg={name}"));
}
