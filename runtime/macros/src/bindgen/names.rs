//! The Rust names of WIT's items. Hosts spell them out, so they are Wasmtime's.

use heck::{ToShoutySnakeCase, ToSnakeCase, ToUpperCamelCase};
use quote::format_ident;
use syn::Ident;
use wit_parser::{InterfaceId, Resolve};

/// For a function, a parameter, a field or a module. A keyword gains an underscore.
pub fn snake(name: &str) -> Ident {
    escape(name.to_snake_case())
}

/// For a case of a variant or an enum.
pub fn camel(name: &str) -> Ident {
    escape(name.to_upper_camel_case())
}

/// For a type, which gives way to the trait `Host`.
pub fn type_name(name: &str) -> Ident {
    if name == "host" { format_ident!("Host_") } else { camel(name) }
}

/// Such as `HostDescriptor`.
pub fn compound(prefix: &str, name: &str) -> Ident {
    format_ident!("{prefix}{}", name.to_upper_camel_case())
}

pub fn constant(name: &str) -> Ident {
    escape(name.to_shouty_snake_case())
}

/// Such as `call_get_name`, where no keyword can arise.
pub fn prefixed(prefix: &str, name: &str) -> Ident {
    format_ident!("{prefix}_{}", name.to_snake_case())
}

fn escape(name: String) -> Ident {
    if name == "gen" || syn::parse_str::<Ident>(&name).is_err() {
        format_ident!("{name}_")
    } else {
        format_ident!("{name}")
    }
}

/// The namespace, package and name of an interface. The package has its version only if the WIT has several.
pub fn qualified(resolve: &Resolve, id: InterfaceId) -> Option<[String; 3]> {
    let interface = &resolve.interfaces[id];
    let package = &resolve.packages[interface.package?].name;
    let versions =
        resolve.package_names.keys().filter(|other| other.namespace == package.namespace && other.name == package.name);
    let version = package.version.as_ref().filter(|_| versions.count() > 1);
    let version = version.map(|version| version.to_string().to_snake_case()).unwrap_or_default();
    Some([package.namespace.clone(), package.name.to_snake_case() + &version, interface.name.clone()?])
}
