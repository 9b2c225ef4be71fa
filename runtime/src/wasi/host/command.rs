//! The world `wasi:cli/command` as a host calls it, for each version and way of calling.

use crate::component::{Component, ComponentExportIndex};
use crate::{Result, format_err};

/// Defines `Command` and its kin in a module of bindings.
macro_rules! command {
    ($version:literal, $instantiate:ident $(, $async:tt, $await:tt)?; $call_run:item) => {
        use crate::component::{Component, ComponentExportIndex, Instance, InstancePre, Linker};
        use crate::{AsContextMut, Engine, Result};
        use exports::wasi::cli::run::Guest;

        /// An instance of a component that exports `wasi:cli/run`.
        #[derive(Debug)]
        pub struct Command(Guest);

        impl Command {
            /// Instantiates `component`, and finds its export.
            pub $($async)? fn $instantiate<T: 'static>(
                store: impl AsContextMut<Data = T>,
                component: &Component,
                linker: &Linker<T>,
            ) -> Result<Self> {
                CommandPre::new(linker.instantiate_pre(component)?)?.$instantiate(store)$(.$await)?
            }

            /// Finds the export of an instance.
            pub fn new(store: impl AsContextMut, instance: &Instance) -> Result<Self> {
                CommandIndices::new(&instance.instance_pre(&store))?.load(store, instance)
            }

            /// The interface `wasi:cli/run`.
            pub fn wasi_cli_run(&self) -> &Guest {
                &self.0
            }
        }

        /// Where a component has the export of a [`Command`].
        #[derive(Clone, Debug)]
        pub struct CommandIndices(ComponentExportIndex);

        impl CommandIndices {
            /// Fails unless the component exports `wasi:cli/run` in this version of WASI.
            pub fn new<T>(instance_pre: &InstancePre<T>) -> Result<Self> {
                $crate::wasi::host::command::find_run(instance_pre.component(), $version).map(Self)
            }

            /// The command that an instance of that component is.
            pub fn load(&self, store: impl AsContextMut, instance: &Instance) -> Result<Command> {
                Ok(Command(Guest(instance.get_typed_func(store, &self.0)?)))
            }
        }

        /// A [`Command`] whose imports and export have been found, for instantiating it many times.
        pub struct CommandPre<T: 'static> {
            instance_pre: InstancePre<T>,
            indices: CommandIndices,
        }

        impl<T: 'static> CommandPre<T> {
            /// Fails unless the component exports `wasi:cli/run` in this version of WASI.
            pub fn new(instance_pre: InstancePre<T>) -> Result<Self> {
                Ok(Self { indices: CommandIndices::new(&instance_pre)?, instance_pre })
            }

            /// The component's engine.
            pub fn engine(&self) -> &Engine {
                self.instance_pre.engine()
            }

            /// What this was made of.
            pub fn instance_pre(&self) -> &InstancePre<T> {
                &self.instance_pre
            }

            /// Makes an instance.
            pub $($async)? fn $instantiate(&self, mut store: impl AsContextMut<Data = T>) -> Result<Command> {
                let instance = self.instance_pre.$instantiate(&mut store)$(.$await)??;
                self.indices.load(store, &instance)
            }
        }

        impl<T> Clone for CommandPre<T> {
            fn clone(&self) -> Self {
                Self { instance_pre: self.instance_pre.clone(), indices: self.indices.clone() }
            }
        }

        impl<T> std::fmt::Debug for CommandPre<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct("CommandPre").finish_non_exhaustive()
            }
        }

        /// What a command exports.
        pub mod exports {
            /// The namespace `wasi`.
            pub mod wasi {
                /// The package `wasi:cli`.
                pub mod cli {
                    /// The interface `wasi:cli/run`.
                    pub mod run {
                        use crate::component::TypedFunc;
                        use crate::Result;

                        /// The interface, in one instance.
                        #[derive(Clone, Debug)]
                        pub struct Guest(pub(in crate::wasi) TypedFunc<(), (Result<(), ()>,)>);

                        impl Guest {
                            /// Runs the program. If it exits instead of returning, the error is an
                            /// [`I32Exit`](crate::wasi::I32Exit).
                            $call_run
                        }
                    }
                }
            }
        }
    };
}

pub(in crate::wasi) use command;

/// Any release of `version` will do.
pub fn find_run(component: &Component, version: &str) -> Result<ComponentExportIndex> {
    let interface = component.get_export_index(None, format!("wasi:cli/run@{version}.0"));
    let run = interface.and_then(|interface| component.get_export_index(Some(&interface), "run"));
    run.ok_or_else(|| format_err!("the component is not a command: it does not export `wasi:cli/run@{version}`"))
}
