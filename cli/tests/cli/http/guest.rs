//! Makes components that answer requests, from a few lines of text for each path.
//!
//! They import every function of the world `wasi:http/proxy` as its WIT has it, so linking one checks all the types.

use crate::wit::{self, core_types};
use std::fmt::Write;
use wit_parser::abi::AbiVariant;
use wit_parser::{Resolve, TypeDefKind, WorldId, WorldItem};

/// Where the strings start. `helpers.wat` has the rest of the layout.
const STRINGS: usize = 1024;

/// The paths that most tests share.
const COMMON: &[(&str, &str)] = &[
    ("/hello", "(call $respond (i32.const 200)) (call $say `hello`) (call $finish)"),
    ("/echo", "(call $respond (i32.const 200)) (call $relay (call $request_body)) (call $finish)"),
    ("/trap", "unreachable"),
    ("/spin", "(call $log `spinning\n`) (loop (br 0))"),
    ("/sleep", "(call $log `sleeping\n`) (call $sleep (i32.const 3600000))"),
    ("/endless", "(call $respond (i32.const 200)) (loop (call $say_block) (br 0))"),
    ("/http/", "(call $show_response (call $send (call $new_request (i32.const 0)) (i32.const 0)))"),
    ("/https/", "(call $show_response (call $send (call $new_request (i32.const 1)) (i32.const 0)))"),
];

/// A component that runs the code of the first route that its path starts with, be it one of `routes` or a common one.
/// In the code, `` `text` `` stands for a string's address and length, and `$fields.get` for `[method]fields.get`.
pub fn component(routes: &[(&str, &str)]) -> Vec<u8> {
    let (resolve, world) = wit::world("wasi:http/proxy@0.2.12");
    let mut functions = include_str!("helpers.wat").to_owned();
    functions += "(func $dispatch (local $a i32) (local $b i32) (local $c i32)";
    for (path, code) in routes.iter().chain(COMMON) {
        writeln!(functions, "(if (call $take_prefix `{path}`) (then {code} (return)))").unwrap();
    }
    functions += "(call $respond (i32.const 404)) (call $finish))";

    let (mut code, mut strings) = (String::new(), Vec::new());
    for (index, piece) in functions.split('`').enumerate() {
        if index % 2 == 0 {
            code += piece;
        } else {
            write!(code, "(i32.const {}) (i32.const {})", STRINGS + strings.len(), piece.len()).unwrap();
            strings.extend(piece.bytes());
        }
    }
    let data: String = strings.iter().map(|byte| format!("\\{byte:02x}")).collect();
    let text = format!("(module {} {code} (data (i32.const {STRINGS}) \"{data}\"))", imports(&resolve, world));
    wit::component(&text, &resolve, world)
}

fn imports(resolve: &Resolve, world: WorldId) -> String {
    let mut text = String::new();
    for (key, item) in &resolve.worlds[world].imports {
        let &WorldItem::Interface { id, .. } = item else { continue };
        let (module, interface) = (resolve.name_world_key(key), &resolve.interfaces[id]);
        for (name, function) in &interface.functions {
            let id = match name.split_once(']') {
                Some(("[constructor", resource)) => format!("{resource}.new"),
                Some((_, method)) => method.to_owned(),
                None => format!("{}.{name}", interface.name.as_ref().unwrap()),
            };
            let signature = resolve.wasm_signature(world, AbiVariant::GuestImport, function);
            let (params, results) = (core_types(&signature.params), core_types(&signature.results));
            writeln!(text, r#"(import "{module}" "{name}" (func ${id} (param{params}) (result{results})))"#).unwrap();
        }
        for (name, _) in interface.types.iter().filter(|&(_, &ty)| resolve.types[ty].kind == TypeDefKind::Resource) {
            writeln!(text, r#"(import "{module}" "[resource-drop]{name}" (func ${name}.drop (param i32)))"#).unwrap();
        }
    }
    text
}
