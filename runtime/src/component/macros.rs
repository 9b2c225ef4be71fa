//! The macros of `wager-macros`, documented here so that their examples can run, and the code that their output shares.

/// Generates a host's side of a WIT world: its types, a trait for each imported interface, and a method for each export.
///
/// `bindgen!()` takes the only world in the `wit` directory, and `bindgen!("world" in "path")` another. The options and
/// the generated names are Wasmtime's, and `docs/bindgen.md` lists them.
///
/// ```
/// use wager::component::{Component, HasSelf, Linker, bindgen};
/// use wager::{Engine, Store};
///
/// bindgen!({
///     inline: "
///         package example:dice;
///
///         world game {
///             import roll: func() -> u32;
///             export play: func() -> u32;
///         }
///     ",
/// });
///
/// struct Loaded(u32);
///
/// impl GameImports for Loaded {
///     fn roll(&mut self) -> u32 {
///         self.0
///     }
/// }
///
/// let engine = Engine::default();
/// let component = Component::new(
///     &engine,
///     r#"(component
///          (import "roll" (func $roll (result u32)))
///          (core func $lowered (canon lower (func $roll)))
///          (core module $m
///            (import "" "roll" (func $roll (result i32)))
///            (func (export "play") (result i32) (i32.add (call $roll) (call $roll))))
///          (core instance $i (instantiate $m (with "" (instance (export "roll" (func $lowered))))))
///          (func (export "play") (result u32) (canon lift (core func $i "play"))))"#,
/// )?;
/// let mut linker = Linker::new(&engine);
/// Game::add_to_linker::<_, HasSelf<_>>(&mut linker, |die| die)?;
///
/// let mut store = Store::new(&engine, Loaded(6));
/// let game = Game::instantiate(&mut store, &component, &linker)?;
/// assert_eq!(game.call_play(&mut store)?, 12);
/// # Ok::<(), wager::Error>(())
/// ```
pub use wager_macros::bindgen;

/// Makes a struct stand for a `record`, or an enum for a `variant` or an `enum`.
///
/// Its members must have the component's names, in the component's order. Each has its Rust name unless an attribute
/// gives another. `#[component(wasmtime_crate = path)]` says where this crate is, if it is not a direct dependency.
///
/// ```
/// use wager::component::{ComponentType, Lift, Lower};
///
/// #[derive(ComponentType, Lift, Lower)]
/// #[component(record)]
/// struct Point {
///     x: i32,
///     #[component(name = "is-visible")]
///     is_visible: bool,
/// }
///
/// #[derive(ComponentType, Lift, Lower)]
/// #[component(variant)]
/// enum Mark<T> {
///     #[component(name = "none")]
///     None,
///     #[component(name = "at")]
///     At(T),
/// }
/// ```
pub use wager_macros::ComponentType;

/// Lets the host take a type that derives [`ComponentType`](macro@ComponentType) from a guest.
pub use wager_macros::Lift;

/// Lets the host give a type that derives [`ComponentType`](macro@ComponentType) to a guest.
pub use wager_macros::Lower;

/// Defines a public struct that stands for a `flags` type, with the operators of a set.
///
/// ```
/// wager::component::flags! {
///     Access {
///         #[component(name = "read")]
///         const READ;
///         #[component(name = "write")]
///         const WRITE;
///     }
/// }
///
/// assert_eq!(Access::READ | Access::WRITE, Access::all());
/// assert!(!(!Access::READ).contains(Access::READ));
/// ```
pub use wager_macros::flags;

/// What generated code calls, so that each set of bindings does not repeat it. It may change in any release.
#[doc(hidden)]
pub mod __generated {
    use crate::component::types::{ComponentItem, Resources};
    use crate::component::{Component, ComponentExportIndex, ComponentType, InstancePre};
    use crate::error::Context as _;
    use crate::{Result, bail};
    use std::fmt;

    /// The exports of a linked component, or those of an instance that it exports.
    pub struct Exports<'a> {
        component: &'a Component,
        resources: Resources,
        instance: Option<(&'a str, ComponentExportIndex)>,
    }

    impl<'a> Exports<'a> {
        pub fn root<T>(pre: &'a InstancePre<T>) -> Self {
            Self { component: pre.component(), resources: pre.resource_types(), instance: None }
        }

        pub fn instance<T>(pre: &'a InstancePre<T>, name: &'a str) -> Result<Self> {
            let root = Self::root(pre);
            let (index, ComponentItem::ComponentInstance(_)) = root.find(name)? else {
                bail!("the export `{name}` is not an instance");
            };
            Ok(Self { instance: Some((name, index)), ..root })
        }

        pub fn func<Params: ComponentType, Results: ComponentType>(&self, name: &str) -> Result<ComponentExportIndex> {
            let export = || match self.instance {
                Some((instance, _)) => format!("the export `{name}` of `{instance}`"),
                None => format!("the export `{name}`"),
            };
            let (index, ComponentItem::ComponentFunc(ty)) = self.find(name)? else {
                bail!("{} is not a function", export());
            };
            ty.check::<Params, Results>().with_context(|| format!("{} does not have the type in the WIT", export()))?;
            Ok(index)
        }

        fn find(&self, name: &str) -> Result<(ComponentExportIndex, ComponentItem)> {
            let parent = self.instance.as_ref().map(|(_, index)| index);
            match (self.component.get_export_index(parent, name), self.instance) {
                (Some(index), _) => Ok((index, self.component.export_type(index, &self.resources))),
                (None, Some((instance, _))) => bail!("the instance `{instance}` does not export `{name}`"),
                (None, None) => bail!("the component does not export `{name}`"),
            }
        }
    }

    /// Writes the names of the bits that are set, as in `(READ|WRITE)`.
    pub fn format_flags(bits: u32, names: &[&str], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set = names.iter().enumerate().filter(|(index, _)| bits >> index & 1 != 0).map(|(_, name)| *name);
        write!(f, "({})", set.collect::<Vec<_>>().join("|"))
    }
}
