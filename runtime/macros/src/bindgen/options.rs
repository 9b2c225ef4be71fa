//! The input of `bindgen!`.

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Error, Ident, LitBool, LitStr, Path, Result, Token, Type, braced, bracketed, token};

use super::filters::{Filter, Keyed};

/// How the types that a host passes to exports hold their lists and strings.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Ownership {
    #[default]
    Owning,
    /// By reference, unless the host also receives the type.
    Borrowing,
    /// By reference. A type that the host also receives is defined twice.
    Duplicating,
}

#[derive(Default)]
pub struct Options {
    pub world: Option<LitStr>,
    pub paths: Vec<LitStr>,
    pub inline: Option<LitStr>,
    pub interfaces: Option<LitStr>,
    pub imports: Filter,
    pub exports: Filter,
    pub with: Keyed<Path>,
    pub trappable_errors: Keyed<Type>,
    pub ownership: Ownership,
    pub derives: Vec<Path>,
    pub require_store_data_send: bool,
    pub skip_mut_forwarding_impls: bool,
    pub wager: Option<Path>,
}

impl Parse for Options {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut options = Self::default();
        if !input.peek(token::Brace) {
            options.world = input.parse()?;
            if input.parse::<Option<Token![in]>>()?.is_some() {
                options.paths.push(input.parse()?);
            }
            return Ok(options);
        }
        let mut seen = Vec::new();
        entries(input, |input| {
            let name = Ident::parse_any(input)?;
            if seen.contains(&name) {
                return Err(Error::new(name.span(), format!("`{name}` is given twice")));
            }
            input.parse::<Token![:]>()?;
            options.parse_value(&name, input)?;
            seen.push(name);
            Ok(())
        })?;
        Ok(options)
    }
}

impl Options {
    fn parse_value(&mut self, name: &Ident, input: ParseStream) -> Result<()> {
        let refuse = |message: String| Err(Error::new(name.span(), message));
        match name.to_string().as_str() {
            "world" => self.world = Some(input.parse()?),
            "path" if input.peek(token::Bracket) => self.paths = list(input)?,
            "path" => self.paths = vec![input.parse()?],
            "inline" => self.inline = Some(input.parse()?),
            "interfaces" => self.interfaces = Some(input.parse()?),
            "imports" => self.imports = input.parse()?,
            "exports" => self.exports = input.parse()?,
            "with" => entries(input, |input| self.with.parse_entry::<Token![:]>(input))?,
            "trappable_error_type" => entries(input, |input| self.trappable_errors.parse_entry::<Token![=>]>(input))?,
            "ownership" => self.ownership = input.parse()?,
            "additional_derives" => self.derives = list(input)?,
            "require_store_data_send" => self.require_store_data_send = boolean(input)?,
            "skip_mut_forwarding_impls" => self.skip_mut_forwarding_impls = boolean(input)?,
            "wasmtime_crate" => self.wager = Some(input.parse()?),
            // `wager::Result` is anyhow's either way.
            "anyhow" => _ = boolean(input)?,
            "include_generated_code_from_file" | "debug" | "stringify" => {
                if boolean(input)? {
                    return refuse(format!("`{name}` is not supported: `cargo doc` shows the generated items"));
                }
            }
            "include_component_type" => {
                if boolean(input)? {
                    return refuse(format!("`{name}` is not supported"));
                }
            }
            "named_imports" => {
                return refuse(format!("`{name}` is not supported: call `add_to_linker_instance` for each name"));
            }
            "async" | "trappable_imports" | "tracing" | "verbose_tracing" => {
                return refuse(format!("`{name}` is not an option: write `imports: {{ default: async | trappable }}`"));
            }
            _ => {
                return refuse(format!(
                    "unknown option `{name}`: expected `world`, `path`, `inline`, `interfaces`, `imports`, `exports`, \
                     `with`, `trappable_error_type`, `ownership`, `additional_derives`, `require_store_data_send`, \
                     `skip_mut_forwarding_impls` or `wasmtime_crate`"
                ));
            }
        }
        Ok(())
    }

    /// What an error in the WIT points to.
    pub fn source_span(&self) -> Span {
        let sources = [self.inline.as_ref(), self.interfaces.as_ref(), self.paths.last(), self.world.as_ref()];
        sources.into_iter().flatten().next().map_or_else(Span::call_site, LitStr::span)
    }
}

impl Parse for Ownership {
    fn parse(input: ParseStream) -> Result<Self> {
        let expected = "expected `Owning` or `Borrowing { duplicate_if_necessary: true }`, or `false`";
        let name: Ident = input.parse()?;
        if name == "Owning" {
            return Ok(Self::Owning);
        }
        if name != "Borrowing" {
            return Err(Error::new(name.span(), expected));
        }
        let mut ownership = Self::Borrowing;
        entries(input, |input| {
            let field: Ident = input.parse()?;
            if field != "duplicate_if_necessary" {
                return Err(Error::new(field.span(), expected));
            }
            input.parse::<Token![:]>()?;
            if boolean(input)? {
                ownership = Self::Duplicating;
            }
            Ok(())
        })?;
        Ok(ownership)
    }
}

/// Parses `{ entry, entry }`.
pub fn entries(input: ParseStream, mut entry: impl FnMut(ParseStream) -> Result<()>) -> Result<()> {
    let body;
    braced!(body in input);
    while !body.is_empty() {
        entry(&body)?;
        if !body.is_empty() {
            body.parse::<Token![,]>()?;
        }
    }
    Ok(())
}

fn list<T: Parse>(input: ParseStream) -> Result<Vec<T>> {
    let body;
    bracketed!(body in input);
    Ok(Punctuated::<T, Token![,]>::parse_terminated(&body)?.into_iter().collect())
}

fn boolean(input: ParseStream) -> Result<bool> {
    Ok(input.parse::<LitBool>()?.value)
}
