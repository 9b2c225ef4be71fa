//! The `#[component(...)]` attributes, and the path by which generated code names the runtime.

use proc_macro_crate::{FoundCrate, crate_name};
use quote::format_ident;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::{Attribute, Ident, LitStr, Path, Result, parse_quote};

/// The kinds of component type that can be derived.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Record,
    Variant,
    Enum,
}

/// What the attributes of a whole type say.
pub struct TypeAttributes {
    pub kind: Option<Kind>,
    /// The path of the runtime's crate.
    pub wager: Path,
}

impl TypeAttributes {
    pub fn parse(attributes: &[Attribute]) -> Result<Self> {
        let mut kind = None;
        let mut wager = None;
        for_each_setting(attributes, |setting| {
            let found = match setting.path.require_ident()?.to_string().as_str() {
                "record" => Kind::Record,
                "variant" => Kind::Variant,
                "enum" => Kind::Enum,
                "flags" => return Err(setting.error("flags are not derived: use `wager::component::flags!`")),
                "wasmtime_crate" => {
                    wager = Some(setting.value()?.parse()?);
                    return Ok(());
                }
                _ => return Err(setting.error("expected `record`, `variant`, `enum` or `wasmtime_crate = path`")),
            };
            match kind.replace(found) {
                Some(_) => Err(setting.error("a type is only one of `record`, `variant` and `enum`")),
                None => Ok(()),
            }
        })?;
        Ok(Self { kind, wager: wager.unwrap_or_else(runtime_path) })
    }
}

/// The name that a field, case or flag has in the component: that of its attribute, or else its Rust name.
pub fn component_name(attributes: &[Attribute], ident: &Ident) -> Result<String> {
    let mut name = None;
    for_each_setting(attributes, |setting| {
        if !setting.path.is_ident("name") {
            return Err(setting.error("expected `name = \"...\"`"));
        }
        match name.replace(setting.value()?.parse::<LitStr>()?.value()) {
            Some(_) => Err(setting.error("the name is given twice")),
            None => Ok(()),
        }
    })?;
    Ok(name.unwrap_or_else(|| ident.unraw().to_string()))
}

pub fn is_ours(attribute: &Attribute) -> bool {
    attribute.path().is_ident("component")
}

fn for_each_setting(attributes: &[Attribute], mut visit: impl FnMut(ParseNestedMeta) -> Result<()>) -> Result<()> {
    attributes.iter().filter(|attribute| is_ours(attribute)).try_for_each(|ours| ours.parse_nested_meta(&mut visit))
}

/// The runtime's crate, under the name that the calling package's manifest gives it.
pub fn runtime_path() -> Path {
    let name = match crate_name("wager-runtime") {
        Ok(FoundCrate::Name(renamed)) if renamed != "wager_runtime" => format_ident!("{renamed}"),
        // The name of its library, which it also has within itself.
        _ => format_ident!("wager"),
    };
    parse_quote!(::#name)
}
