//! Builds a component that imports all of the official WIT's `wasi:cli/imports`, and exports a twin of each function.
//!
//! A twin has `u32` in place of each handle, which is the same in the core ABI. So the guest keeps its handles, and only
//! passes the arguments on. A method's twin is `RESOURCE-NAME`, that of any other function `INTERFACE-NAME`, and
//! `RESOURCE-drop` drops a handle.

use crate::wit::{self, core_types};
use wit_parser::abi::{AbiVariant, WasmType};
use wit_parser::{Function, Resolve, Type, TypeDefKind, WorldId, WorldItem};

/// Results go to address 0. What the host allocates is needed only until the next call.
const MEMORY: &str = r#"
    (memory (export "memory") 512)
    (global $next (mut i32) (i32.const 1024))
    (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
      (global.get $next)
      (global.set $next (i32.and (i32.add (global.get $next) (i32.add (local.get 3) (i32.const 7))) (i32.const -8))))"#;

pub fn build() -> Vec<u8> {
    build_for("wasi:cli/imports@0.2.12", "", "")
}

/// One for any world, with more exports in WIT, and the imports and functions that implement them.
pub fn build_for(imported: &str, more_wit: &str, more_wat: &str) -> Vec<u8> {
    let (mut resolve, world) = wit::world(imported);
    let mut text = Text {
        resolve: &resolve,
        imported: world,
        world: String::new(),
        imports: String::new(),
        exports: String::new(),
    };
    for item in resolve.worlds[world].imports.values() {
        let WorldItem::Interface { id, .. } = *item else { unreachable!() };
        let (interface, module) = (&resolve.interfaces[id], resolve.id_of(id).unwrap());
        for function in interface.functions.values() {
            text.add_function(&module, interface.name.as_ref().unwrap(), function);
        }
        for (name, _) in interface.types.iter().filter(|(_, id)| resolve.types[**id].kind == TypeDefKind::Resource) {
            text.world += &format!("export {name}-drop: func(handle: u32);\n");
            text.forward(&module, &format!("[resource-drop]{name}"), &format!("{name}-drop"), &[WasmType::I32], "");
        }
    }
    let Text { world, imports, exports, .. } = text;
    let wit = format!("package test:forwarder; world forwarder {{ include {imported}; {world} {more_wit} }}");
    let package = resolve.push_str("forwarder.wit", &wit).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    wit::component(&format!("(module {imports} {more_wat} {MEMORY} {exports})"), &resolve, world)
}

struct Text<'a> {
    resolve: &'a Resolve,
    imported: WorldId,
    world: String,
    imports: String,
    exports: String,
}

impl Text<'_> {
    fn add_function(&mut self, module: &str, interface: &str, function: &Function) {
        let name = match function.name.strip_prefix("[method]").or(function.name.strip_prefix("[static]")) {
            Some(method) => method.replace('.', "-"),
            None => format!("{interface}-{}", function.name),
        };
        let params: Vec<_> =
            function.params.iter().map(|param| format!("%{}: {}", param.name, self.twin(param.ty))).collect();
        let result = function.result.map_or(String::new(), |ty| format!(" -> {}", self.twin(ty)));
        // A guest of 0.3 calls even the plain functions from a task that can wait.
        let keyword = if module.contains("@0.3") { "async func" } else { "func" };
        self.world += &format!("export {name}: {keyword}({}){result};\n", params.join(", "));

        let signature = self.resolve.wasm_signature(self.imported, AbiVariant::GuestImport, function);
        if !signature.retptr {
            return self.forward(module, &function.name, &name, &signature.params, &core_types(&signature.results));
        }
        let params = &signature.params[..signature.params.len() - 1];
        let types = core_types(params);
        self.imports += &format!(r#"(import "{module}" "{}" (func ${name} (param{types} i32)))"#, function.name);
        self.export(&name, params, " i32", &format!("(call ${name} (i32.const 0)) (i32.const 0)"));
    }

    fn forward(&mut self, module: &str, import: &str, name: &str, params: &[WasmType], results: &str) {
        let types = core_types(params);
        self.imports += &format!(r#"(import "{module}" "{import}" (func ${name} (param{types}) (result{results})))"#);
        self.export(name, params, results, &format!("(call ${name})"));
    }

    fn export(&mut self, name: &str, params: &[WasmType], results: &str, call: &str) {
        let arguments: String = (0..params.len()).map(|index| format!("(local.get {index})")).collect();
        self.exports += &format!(
            r#"(func (export "{name}") (param{}) (result{results}) {arguments} {call} (global.set $next (i32.const 1024)))"#,
            core_types(params)
        );
    }

    fn twin(&mut self, ty: Type) -> String {
        let Type::Id(id) = ty else { return format!("{ty:?}").to_lowercase() };
        let (keyword, members): (_, Vec<_>) = match &self.resolve.types[id].kind {
            TypeDefKind::Handle(_) | TypeDefKind::Resource | TypeDefKind::Stream(_) | TypeDefKind::Future(_) => {
                return "u32".into();
            }
            TypeDefKind::Type(ty) => return self.twin(*ty),
            TypeDefKind::List(ty) => return format!("list<{}>", self.twin(*ty)),
            TypeDefKind::Option(ty) => return format!("option<{}>", self.twin(*ty)),
            TypeDefKind::Tuple(tuple) => {
                return format!(
                    "tuple<{}>",
                    tuple.types.iter().map(|ty| self.twin(*ty)).collect::<Vec<_>>().join(", ")
                );
            }
            TypeDefKind::Result(result) => {
                let Some(error) = result.err else { return "result".into() };
                return format!("result<{}, {}>", result.ok.map_or("_".into(), |ty| self.twin(ty)), self.twin(error));
            }
            TypeDefKind::Enum(ty) => ("enum", ty.cases.iter().map(|case| case.name.clone()).collect()),
            TypeDefKind::Flags(ty) => ("flags", ty.flags.iter().map(|flag| flag.name.clone()).collect()),
            TypeDefKind::Record(ty) => {
                ("record", ty.fields.iter().map(|field| format!("{}: {}", field.name, self.twin(field.ty))).collect())
            }
            TypeDefKind::Variant(ty) => {
                let mut payload = |ty: Option<Type>| ty.map_or(String::new(), |ty| format!("({})", self.twin(ty)));
                ("variant", ty.cases.iter().map(|case| case.name.clone() + &payload(case.ty)).collect())
            }
            other => unreachable!("WASI has no {other:?}"),
        };
        let definition = format!("{keyword} t{} {{ %{} }}\n", id.index(), members.join(", %"));
        if !self.world.contains(&definition) {
            self.world += &definition;
        }
        format!("t{}", id.index())
    }
}
