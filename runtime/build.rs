//! Chooses the back end and how the interpreter dispatches, and hashes the source that serialized code is bound to.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs, io};

/// Set by the workspace's `.cargo/config.toml`, and so not in an embedder's build.
const IN_WORKSPACE: &str = "WAGER_CHECK_THREADED_DISPATCH";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    choose_back_end(choose_dispatch());
    hash_source()
}

/// The native back end runs machine code and handles its faults. The portable one only interprets.
///
/// The build scripts of the workspace's other crates set the same conditions.
fn choose_back_end(is_threaded: bool) {
    let is_set = |name: &str| env::var_os(name).is_some();
    let is_native =
        env::var("DEP_WAGER_COMPILER_NATIVE").is_ok_and(|it| it == "true") && !is_set("CARGO_FEATURE_PORTABLE");
    let architecture = |triple: &str| env::var(triple).ok().and_then(|it| Some(it.split_once('-')?.0.to_owned()));
    let compiles = is_native && is_set("CARGO_FEATURE_CRANELIFT");
    let conditions = [
        ("native", is_native),
        ("compiles", compiles),
        ("quick_code", compiles && is_threaded && architecture("TARGET").is_some_and(|it| it == "x86_64")),
        ("emulated", architecture("HOST") != architecture("TARGET")),
    ];
    let holding: Vec<_> = conditions.iter().filter(|(_, holds)| *holds).map(|(name, _)| *name).collect();
    holding.iter().for_each(|name| println!("cargo::rustc-cfg={name}"));
    println!("cargo::metadata=conditions={}", holding.join(" "));
}

/// All that machine code and its tables assume is in the source of the compiler and the runtime. So two programs that
/// are built from the same source can use each other's code.
fn hash_source() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    env::var_os("TARGET").hash(&mut hasher);
    for root in ["DEP_WAGER_COMPILER_ROOT", "CARGO_MANIFEST_DIR"] {
        let source = Path::new(&env::var_os(root).expect("Cargo sets it")).join("src");
        println!("cargo::rerun-if-changed={}", source.display());
        hash_directory(&source, &mut hasher)?;
    }
    println!("cargo::rustc-env=WAGER_SOURCE_HASH={:016x}", hasher.finish());
    Ok(())
}

fn hash_directory(directory: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            hash_directory(&path, hasher)?;
        } else if path.is_file() && path.extension().is_some_and(|extension| extension == "rs") {
            (path.file_name(), fs::read(&path)?).hash(hasher);
        }
    }
    Ok(())
}

/// Threaded dispatch needs each handler's last call to become a jump, and would overflow the stack otherwise. So it is
/// used only in the kinds of build for which that is checked.
fn choose_dispatch() -> bool {
    println!("cargo::rerun-if-env-changed={IN_WORKSPACE}");
    println!("cargo::rustc-check-cfg=cfg(threaded_dispatch)");
    let opt_level = env::var("OPT_LEVEL").unwrap_or_default();
    // These have enough registers for a handler's arguments.
    let has_tail_calls =
        env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|it| matches!(&*it, "x86_64" | "aarch64" | "riscv64"));
    let is_threaded = if !has_tail_calls || env::var_os("CARGO_CFG_SANITIZE").is_some() {
        false
    } else if env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some() {
        // The standard library's own assertions can keep a call from becoming a jump. The workspace's test profile
        // takes that risk, and then an assertion in the dispatch finds any such handler. On aarch64 it finds many.
        opt_level == "2"
            && env::var_os(IN_WORKSPACE).is_some()
            && env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|it| it == "x86_64")
    } else {
        matches!(opt_level.as_str(), "2" | "3")
    };
    if is_threaded {
        println!("cargo::rustc-cfg=threaded_dispatch");
    }
    // For the test that this choice is the expected one.
    println!("cargo::rustc-env=WAGER_OPT_LEVEL={opt_level}");
    is_threaded
}
