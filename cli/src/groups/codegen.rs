//! `-C`: the compiler and its cache.

use super::form::Form;
use super::key::Setter::{Path, Prefix, Switch};
use super::key::{hint, sets};
use super::{Group, Settings};

#[rustfmt::skip]
pub static GROUP: Group = Group { short: 'C', long: "codegen", about: "The compiler and the cache; `-C help` lists the keys", keys: &[
    sets("cache", Switch(|it, on| it.no_cache = !on), "`n` is --no-cache"),
    sets("cache-config", Path(|it, path| it.cache_config = Some(path.into())), "take the cache's directory and size from Wasmtime's file"),
    sets("parallel-compilation", Switch(|it, on| _ = it.config.parallel_compilation(on)), "whether other threads validate and compile"),
    sets("cranelift-debug-verifier", Switch(|it, on| _ = it.config.verify_compiler(on)), "verify the compiler's graph, and Cranelift's IR"),
    sets("cranelift-", Prefix(set_flag), "a flag of Cranelift's; those that only tune code have no effect, and most others are refused"),

    hint("compiler", Form::OneOf(&["cranelift", "winch"]), "it is --tier that says how code runs"),
    hint("collector", Form::OneOf(&["drc", "null", "copying"]), "there is one collector, which copies"),
    hint("inlining", Form::SwitchOr(&["gc", "inter-module", "intrinsics"]), "the profile decides what is inlined"),
    hint("native-unwind-info", Form::Switch, "compiled code always keeps frame pointers"),
    hint("metadata-for-internal-asserts", Form::Switch, "there is no such metadata"),
    hint("metadata-for-gc-heap-corruption", Form::Switch, "there is no such metadata"),
]};

fn set_flag(settings: &mut Settings, name: &str, value: Option<&str>) {
    settings.config.cranelift_flag_set(&name.replace('-', "_"), value.unwrap_or("true"));
}
