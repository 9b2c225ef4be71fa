//! The embedding API, as an embedder uses it. One binary, because linking dominates the time of these tests.

mod backtraces;
#[cfg(feature = "component-model")]
mod bindgen;
#[cfg(compiles)]
mod bulk;
#[cfg(compiles)]
mod cache;
mod calls;
#[cfg(feature = "component-model")]
mod components;
mod config;
mod dispatch;
mod early;
mod externs;
mod faults;
mod fixed_limits;
mod fuel;
#[cfg(feature = "async")]
mod futures;
mod gc;
mod hooks;
mod interruption;
mod limits;
mod linking;
mod locals;
mod modules;
mod mutation;
mod process;
mod profiles;
#[cfg(quick_code)]
mod quick;
mod raw;
mod recycling;
#[cfg(compiles)]
mod replaced_code;
mod residency;
mod serialize;
#[cfg(compiles)]
mod speculation;
mod support;
mod threads;
mod total_size;
mod types;

/// Each example asserts its own result.
macro_rules! examples {
    ($($(#[$condition:meta])? $name:ident $path:literal,)*) => {
        $($(#[$condition])? #[path = $path] mod $name;)*

        mod examples {$(
            $(#[$condition])?
            #[test]
            fn $name() -> wager::Result<()> {
                super::$name::main()
            }
        )*}
    };
}

examples! {
    #[cfg(feature = "component-model")]
    component "../../examples/component.rs",
    #[cfg(feature = "component-model")]
    greeter "../../examples/bindgen/main.rs",
    host_function "../../examples/host_function.rs",
    #[cfg(feature = "wasi-http")]
    http_handler "../../examples/http_handler.rs",
    many_threads "../../examples/threads.rs",
    plugin_limits "../../examples/plugin_limits.rs",
    #[cfg(all(feature = "component-model", feature = "wasi-async"))]
    streams "../../examples/streams.rs",
    strings "../../examples/strings.rs",
    wasi_output "../../examples/wasi_output.rs",
}
