//! Nests the code of interfaces in modules for their namespaces and packages.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::Ident;

#[derive(Default)]
pub struct Module {
    pub doc: Option<TokenStream>,
    pub code: TokenStream,
    children: Vec<(Ident, Module)>,
}

impl Module {
    /// The module at this path below, which is added if need be.
    pub fn descendant(&mut self, path: &[Ident]) -> &mut Self {
        let Some((name, rest)) = path.split_first() else { return self };
        let index = self.children.iter().position(|(other, _)| other == name).unwrap_or_else(|| {
            self.children.push((name.clone(), Self::default()));
            self.children.len() - 1
        });
        self.children[index].1.descendant(rest)
    }
}

impl ToTokens for Module {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.code.to_tokens(tokens);
        for (name, child) in &self.children {
            let fallback = format!("The interfaces under `{name}`.");
            let doc = child.doc.clone().unwrap_or_else(|| quote!(#[doc = #fallback]));
            // WIT's comments are not written for rustdoc.
            tokens.extend(quote!(#doc #[allow(clippy::all, rustdoc::all)] pub mod #name { #child }));
        }
    }
}
