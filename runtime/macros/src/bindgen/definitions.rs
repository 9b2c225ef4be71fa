//! The Rust definitions of an interface's types.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Ident;
use wit_parser::{Enum, Flags, Record, Type, TypeDefKind, TypeId, Variant};

use super::docs::doc;
use super::interfaces::Direction;
use super::names;
use super::scope::{Mode, Scope};
use super::usage::Forms;

const BORROWED: Mode = Mode::Borrowed("'a");

pub fn definitions(scope: Scope) -> TokenStream {
    let mut code = TokenStream::new();
    for &id in &scope.interface.types {
        let modes: &[Mode] = match scope.plan.usage.forms(id) {
            Forms::Owned => &[Mode::Owned],
            Forms::Borrowed => &[BORROWED],
            Forms::Both => &[Mode::Owned, BORROWED],
        };
        code.extend(modes.iter().map(|&mode| Definition::new(scope, id, mode).generate()));
    }
    code
}

/// One form of a named type.
struct Definition<'a> {
    scope: Scope<'a>,
    id: TypeId,
    mode: Mode,
    ident: Ident,
    generics: Option<TokenStream>,
    doc: TokenStream,
}

impl<'a> Definition<'a> {
    fn new(scope: Scope<'a>, id: TypeId, mode: Mode) -> Self {
        let wit = &scope.plan.resolve.types[id];
        let fallback = format!("The {} `{}`.", wit.kind.as_str(), wit.name.as_deref().unwrap_or_default());
        let generics = mode.lifetime().map(|lifetime| quote!(<#lifetime>));
        Self { scope, id, mode, ident: scope.type_name(id, mode), generics, doc: doc(&wit.docs, &fallback) }
    }

    fn generate(&self) -> TokenStream {
        let Self { scope, ident, generics, doc, .. } = self;
        match &scope.plan.resolve.types[self.id].kind {
            TypeDefKind::Record(record) => self.record(record),
            TypeDefKind::Variant(variant) => self.variant(variant),
            TypeDefKind::Enum(cases) => self.enumeration(cases),
            TypeDefKind::Flags(flags) => self.flags(flags),
            TypeDefKind::Resource => self.resource(),
            _ => {
                let target = scope.structure(self.id, self.mode);
                quote!(#doc pub type #ident #generics = #target;)
            }
        }
    }

    fn record(&self, record: &Record) -> TokenStream {
        let Self { ident, generics, .. } = self;
        let fields = record.fields.iter().map(|field| {
            let name = &field.name;
            let doc = doc(&field.docs, &format!("The field `{name}`."));
            let ident = names::snake(name);
            let ty = self.scope.ty(field.ty, self.mode);
            quote!(#doc #[component(name = #name)] pub #ident: #ty)
        });
        let shown = record.fields.iter().map(|field| {
            let name = &field.name;
            let ident = names::snake(name);
            quote!(.field(#name, &self.#ident))
        });
        let label = ident.to_string();
        let attributes = self.attributes(quote!(record), &[]);
        let debug = self.format(quote!(Debug), quote!(f.debug_struct(#label) #(#shown)* .finish()));
        let error = self.error(quote!(::core::write!(f, "{self:?}")));
        quote!(#attributes pub struct #ident #generics { #(#fields),* } #debug #error)
    }

    fn variant(&self, variant: &Variant) -> TokenStream {
        let Self { ident, generics, .. } = self;
        let cases = variant.cases.iter().map(|case| {
            let name = &case.name;
            let doc = doc(&case.docs, &format!("The case `{name}`."));
            let ident = names::camel(name);
            let payload = case.ty.map(|ty| self.scope.ty(ty, self.mode)).map(|ty| quote!((#ty)));
            quote!(#doc #[component(name = #name)] #ident #payload)
        });
        let attributes = self.attributes(quote!(variant), &[]);
        let debug = self.debug_cases(variant.cases.iter().map(|case| (&case.name, case.ty.is_some())));
        let error = self.error(quote!(::core::write!(f, "{self:?}")));
        quote!(#attributes pub enum #ident #generics { #(#cases),* } #debug #error)
    }

    fn enumeration(&self, Enum { cases }: &Enum) -> TokenStream {
        let ident = &self.ident;
        let names: Vec<_> = cases.iter().map(|case| &case.name).collect();
        let idents: Vec<_> = names.iter().map(|name| names::camel(name)).collect();
        let docs = cases.iter().map(|case| doc(&case.docs, &format!("The case `{}`.", case.name)));
        let attributes = self.attributes(quote!(enum), &["PartialEq", "Eq"]);
        let repr = match cases.len() {
            ..=0x100 => quote!(u8),
            0x101..=0x1_0000 => quote!(u16),
            _ => quote!(u32),
        };
        let definition = quote! {
            #attributes
            #[repr(#repr)]
            pub enum #ident { #(#docs #[component(name = #names)] #idents),* }
        };
        let Some(error) = self.error(quote!(::core::write!(f, "{} (error {})", self.name(), *self as i32))) else {
            let debug = self.debug_cases(names.into_iter().map(|name| (name, false)));
            return quote!(#definition #debug);
        };
        let messages = cases.iter().map(|case| case.docs.contents.as_deref().unwrap_or_default().trim());
        let label = ident.to_string();
        let shown =
            quote!(.field("code", &(*self as i32)).field("name", &self.name()).field("message", &self.message()));
        let debug = self.format(quote!(Debug), quote!(f.debug_struct(#label) #shown .finish()));
        quote! {
            #definition

            impl #ident {
                /// The name of the case in WIT.
                pub fn name(&self) -> &'static str {
                    match self { #(Self::#idents => #names),* }
                }

                /// The doc comment of the case in WIT.
                pub fn message(&self) -> &'static str {
                    match self { #(Self::#idents => #messages),* }
                }
            }

            #debug
            #error
        }
    }

    fn flags(&self, Flags { flags }: &Flags) -> TokenStream {
        let Self { ident, doc: type_doc, .. } = self;
        let wager = &self.scope.plan.wager;
        let flags = flags.iter().map(|flag| {
            let name = &flag.name;
            let doc = doc(&flag.docs, &format!("The flag `{name}`."));
            let ident = names::constant(name);
            quote!(#doc #[component(name = #name)] const #ident;)
        });
        quote!(#wager::component::flags! { #type_doc #[component(wasmtime_crate = #wager)] #ident { #(#flags)* } })
    }

    fn resource(&self) -> TokenStream {
        let Self { scope, ident, doc, .. } = self;
        if scope.interface.direction == Direction::Export {
            let handle = scope.handle(self.id);
            return quote!(#doc pub type #ident = #handle;);
        }
        match scope.plan.replacements.resources.get(&self.id).map(|alias| scope.root_path(alias)) {
            Some(path) => quote!(#doc pub use #path as #ident;),
            None => quote!(#doc pub enum #ident {}),
        }
    }

    /// The doc comment, and every derive that the type's contents allow.
    fn attributes(&self, kind: TokenStream, more: &[&str]) -> TokenStream {
        let plan = self.scope.plan;
        let wager = &plan.wager;
        let contents = plan.usage.contents(Type::Id(self.id));
        let mut standard = more.to_vec();
        if !contents.has_handle {
            standard.push("Clone");
            standard.extend((!contents.has_heap && !contents.has_error_context).then_some("Copy"));
        }
        let mut derives: Vec<_> = standard.iter().map(|name| names::camel(name)).map(|name| quote!(#name)).collect();
        for path in &plan.options.derives {
            let name = path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
            let derive = quote!(#path);
            let is_repeated = derives.iter().any(|other| other.to_string() == derive.to_string());
            if name != "Debug" && !standard.contains(&name.as_str()) && !is_repeated {
                derives.push(derive);
            }
        }
        derives.extend((self.mode == Mode::Owned).then(|| quote!(#wager::component::Lift)));
        let doc = &self.doc;
        quote! {
            #doc
            #[derive(#wager::component::ComponentType, #wager::component::Lower, #(#derives),*)]
            #[component(#kind, wasmtime_crate = #wager)]
        }
    }

    /// Takes each case's name, and whether it has a payload.
    fn debug_cases<'n>(&self, cases: impl Iterator<Item = (&'n String, bool)>) -> TokenStream {
        let arms = cases.map(|(name, has_payload)| {
            let case = names::camel(name);
            let label = format!("{}::{case}", self.ident);
            match has_payload {
                true => quote!(Self::#case(payload) => f.debug_tuple(#label).field(payload).finish()),
                false => quote!(Self::#case => f.write_str(#label)),
            }
        });
        self.format(quote!(Debug), quote!(match self { #(#arms),* }))
    }

    /// Implements `Error`, if a function fails with this type.
    fn error(&self, display: TokenStream) -> Option<TokenStream> {
        let Self { ident, generics, .. } = self;
        let display = self.format(quote!(Display), display);
        let is_error = self.scope.plan.usage.is_error(self.id);
        is_error.then(|| quote!(#display impl #generics ::core::error::Error for #ident #generics {}))
    }

    /// Implements a trait of `fmt`, with a body that writes to `f`.
    fn format(&self, name: TokenStream, body: TokenStream) -> TokenStream {
        let Self { ident, generics, .. } = self;
        quote! {
            impl #generics ::core::fmt::#name for #ident #generics {
                fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    #body
                }
            }
        }
    }
}
