//! The official WIT of WASI, and components made against it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::abi::WasmType;
use wit_parser::{Resolve, WorldId};

static METADATA: LazyLock<serde_json::Value> = LazyLock::new(|| {
    let arguments = ["metadata", "--format-version=1", "--locked", "--filter-platform=host-tuple"];
    let output = Command::new(env!("CARGO")).args(arguments).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
});

/// The crates `wasip2` and `wasip3` have it.
fn directory(world: &str) -> PathBuf {
    let name = if world.contains("@0.3") { "wasip3" } else { "wasip2" };
    let package = METADATA["packages"].as_array().unwrap().iter().find(|package| package["name"] == name).unwrap();
    PathBuf::from(package["manifest_path"].as_str().unwrap()).with_file_name("wit")
}

pub fn world(name: &str) -> (Resolve, WorldId) {
    let mut resolve = Resolve::new();
    resolve.features.insert("network-error-code".into());
    let (package, _) = resolve.push_dir(directory(name)).unwrap();
    let world = resolve.select_world(&[package], Some(name)).unwrap();
    (resolve, world)
}

pub fn component(module: &str, resolve: &Resolve, world: WorldId) -> Vec<u8> {
    let mut module = wat::parse_str(module).unwrap();
    wit_component::embed_component_metadata(&mut module, resolve, world, StringEncoding::UTF8, false).unwrap();
    ComponentEncoder::default().module(&module).unwrap().encode().unwrap()
}

/// Each after a space. WASI has no floats.
pub fn core_types(types: &[WasmType]) -> String {
    types.iter().map(|ty| if matches!(ty, WasmType::I64 | WasmType::PointerOrI64) { " i64" } else { " i32" }).collect()
}
