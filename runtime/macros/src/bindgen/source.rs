//! Reads the WIT that the options name, and selects the world.

use std::env;
use std::path::PathBuf;

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, LitStr, Result};
use wit_parser::{Resolve, WorldId};

use super::options::Options;

pub struct Source {
    pub resolve: Resolve,
    pub world: WorldId,
    files: Vec<PathBuf>,
}

impl Source {
    pub fn load(options: &Options) -> Result<Self> {
        // What is `@unstable` is always generated. `LinkOptions` decides what is linked.
        let mut resolve = Resolve { all_features: true, ..Resolve::default() };
        let mut packages = Vec::new();
        let mut files = Vec::new();

        let default = [LitStr::new("wit", options.source_span())];
        let paths = if options.paths.is_empty() && options.inline.is_none() { &default } else { &options.paths[..] };
        let root = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
        for path in paths {
            let (package, sources) = resolve
                .push_path(root.join(path.value()))
                .map_err(|error| Error::new(path.span(), resolve.render_error(&error)))?;
            packages.push(package);
            files.extend(sources.paths().map(PathBuf::from));
        }
        if let Some(text) = inline_text(options)? {
            let package = resolve
                .push_str("inline", &text)
                .map_err(|error| Error::new(options.source_span(), resolve.render_error(&error)))?;
            packages = vec![package];
        }

        let name = options.world.as_ref();
        let world = resolve.select_world(&packages, name.map(LitStr::value).as_deref()).map_err(|error| {
            Error::new(name.map_or_else(Span::call_site, LitStr::span), resolve.render_error(&error))
        })?;
        // An interface that is both imported and exported becomes two, so that each type has one place in Rust.
        resolve.generate_nominal_type_ids(world);
        Ok(Self { resolve, world, files })
    }

    /// Items that make Cargo build the caller again when a file changes.
    pub fn dependencies(&self) -> TokenStream {
        let files = self.files.iter().map(|file| file.to_string_lossy());
        quote!(#(const _: &[u8] = ::core::include_bytes!(#files);)*)
    }
}

fn inline_text(options: &Options) -> Result<Option<String>> {
    let Some(interfaces) = &options.interfaces else {
        return Ok(options.inline.as_ref().map(LitStr::value));
    };
    if let Some(other) = options.inline.as_ref().or(options.world.as_ref()) {
        return Err(Error::new(other.span(), "`interfaces` takes the place of `world` and `inline`"));
    }
    Ok(Some(format!("package wager:bindgen; world interfaces {{ {}\n}}", interfaces.value())))
}
