//! The options that pick out parts of a world by name: `imports`, `exports`, `with` and `trappable_error_type`.
//!
//! A key is an item's full name, such as `wasi:io/poll@0.2.6.pollable`, or the name of what contains it. The version
//! may be left out. The longest key wins, and one that picks nothing is an error, since it is probably a typo.

use std::cell::Cell;

use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Ident, LitStr, Result, Token};
use wit_parser::{Function, InterfaceId, Resolve};

use super::options::entries;

/// The keys that pick out an interface, longest first. The world itself has none.
#[derive(Clone, Default)]
pub struct Keys {
    /// Those that name the interface alone.
    own: Vec<String>,
    /// Those of its package and namespace, each with the names that lead from there to the interface.
    enclosing: Vec<(String, Vec<String>)>,
}

impl Keys {
    /// For an interface that a world names itself.
    pub fn named(name: &str) -> Self {
        Self { own: vec![name.to_owned()], enclosing: Vec::new() }
    }

    /// For an interface of a package.
    pub fn of(resolve: &Resolve, id: InterfaceId) -> Option<Self> {
        let interface = &resolve.interfaces[id];
        let name = interface.name.as_ref()?;
        let package = &resolve.packages[interface.package?].name;
        let unversioned = format!("{}:{}", package.namespace, package.name);
        Some(Self {
            own: vec![package.interface_id(name), format!("{unversioned}/{name}")],
            enclosing: vec![
                (package.to_string(), vec![name.clone()]),
                (unversioned, vec![name.clone()]),
                (package.namespace.clone(), vec![package.name.clone(), name.clone()]),
            ],
        })
    }

    /// Every key, with the names that lead from it to the interface.
    pub fn all(&self) -> impl Iterator<Item = (&str, &[String])> {
        let own = self.own.iter().map(|key| (key.as_str(), [].as_slice()));
        own.chain(self.enclosing.iter().map(|(key, rest)| (key.as_str(), rest.as_slice())))
    }

    fn of_item(&self, item: &str) -> Vec<String> {
        if self.own.is_empty() {
            return vec![item.to_owned()];
        }
        self.own.iter().map(|interface| format!("{interface}.{item}")).collect()
    }
}

/// A table that remembers which of its entries were of use.
pub struct Keyed<T>(Vec<Entry<T>>);

struct Entry<T> {
    key: LitStr,
    text: String,
    value: T,
    is_used: Cell<bool>,
}

impl<T> Default for Keyed<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Parse> Keyed<T> {
    pub fn parse_entry<Separator: Parse>(&mut self, input: ParseStream) -> Result<()> {
        let key: LitStr = input.parse()?;
        let text = key.value();
        if self.0.iter().any(|entry| entry.text == text) {
            return Err(Error::new(key.span(), format!("`{text}` is given twice")));
        }
        input.parse::<Separator>()?;
        self.0.push(Entry { key, text, value: input.parse()?, is_used: Cell::new(false) });
        Ok(())
    }

    pub fn get(&self, key: &str) -> Option<&T> {
        self.get_if(key, |_| true)
    }

    /// The entry for exactly this item of an interface.
    pub fn get_item(&self, keys: &Keys, item: &str) -> Option<&T> {
        keys.of_item(item).iter().find_map(|key| self.get(key))
    }

    fn get_if(&self, key: &str, applies: impl Fn(&T) -> bool) -> Option<&T> {
        let entry = self.0.iter().find(|entry| entry.text == key && applies(&entry.value))?;
        entry.is_used.set(true);
        Some(&entry.value)
    }

    /// Fails with `complaint` about the first key that was of no use.
    pub fn check_used(&self, complaint: &str) -> Result<()> {
        match self.0.iter().find(|entry| !entry.is_used.get()) {
            Some(entry) => Err(Error::new(entry.key.span(), format!("`{}` {complaint}", entry.text))),
            None => Ok(()),
        }
    }
}

/// How one function is bound.
#[derive(Clone, Copy, Default)]
pub struct Style {
    pub is_async: bool,
    /// Whether it is given the store, and not only a view of its data.
    pub has_store: bool,
    pub is_trappable: bool,
    pub is_traced: bool,
    pub traces_lists: bool,
    /// Whether its key names only a function, and never a package or namespace that is spelled the same.
    is_exact: bool,
    ignores_wit: bool,
}

impl Style {
    /// With what the function's type implies.
    pub fn of(mut self, function: &Function) -> Self {
        if function.kind.is_async() && !self.ignores_wit {
            self.is_async = true;
            self.has_store = true;
        }
        self
    }

    /// Whether it asks to run in the store's event loop.
    pub fn is_concurrent(self) -> bool {
        self.is_async && self.has_store
    }
}

impl Parse for Style {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut style = Self::default();
        loop {
            let flag = Ident::parse_any(input)?;
            let refuse = |message: &str| Err(Error::new(flag.span(), message));
            match flag.to_string().as_str() {
                "async" => style.is_async = true,
                "trappable" => style.is_trappable = true,
                "tracing" => style.is_traced = true,
                "verbose_tracing" => style.traces_lists = true,
                "exact" => style.is_exact = true,
                "store" => style.has_store = true,
                "ignore_wit" => style.ignores_wit = true,
                "task_exit" => {
                    return refuse("`task_exit` is not supported: use `Accessor::poll_no_interesting_tasks`");
                }
                _ => {
                    return refuse(
                        "expected `async`, `store`, `trappable`, `tracing`, `verbose_tracing`, `ignore_wit` or `exact`",
                    );
                }
            }
            if input.parse::<Option<Token![|]>>()?.is_none() {
                return Ok(style);
            }
        }
    }
}

/// The value of `imports` or `exports`.
#[derive(Default)]
pub struct Filter {
    pub rules: Keyed<Style>,
    default: Style,
}

impl Filter {
    pub fn style(&self, keys: &Keys, function: &str) -> Style {
        let enclosing = || keys.all().find_map(|(key, _)| self.rules.get_if(key, |style| !style.is_exact));
        *self.rules.get_item(keys, function).or_else(enclosing).unwrap_or(&self.default)
    }
}

impl Parse for Filter {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut rules = Keyed::default();
        let mut default = None;
        entries(input, |input| {
            if !input.peek(Token![default]) {
                return rules.parse_entry::<Token![:]>(input);
            }
            let keyword = input.parse::<Token![default]>()?;
            input.parse::<Token![:]>()?;
            match default.replace(input.parse()?) {
                Some(_) => Err(Error::new(keyword.span, "`default` is given twice")),
                None => Ok(()),
            }
        })?;
        Ok(Self { rules, default: default.unwrap_or_default() })
    }
}
