//! The name of an entry: a hash of all that its machine code depends on.

use crate::exec::encode;
use crate::settings::Settings;
use crate::sys::FileIdentity;
use std::fmt;
use std::sync::OnceLock;
use wager_compiler::module::Accessor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Key(pub blake3::Hash);

impl Key {
    /// `module` is the whole module; or, with the file's length and the code's, what comes before the code.
    /// Nothing, if this build cannot be told from others.
    pub fn new(settings: &Settings, module: &[u8], lengths: Option<(usize, usize)>) -> Option<Self> {
        Some(Self::of(this_build()?, &settings.target.description(), settings, module, lengths))
    }

    /// For the image of the memory of the module in this file, which no setting shapes.
    pub fn of_image(identity: FileIdentity) -> Option<Self> {
        Some(Self(blake3::keyed_hash(this_build()?.as_bytes(), &encode(&("image", identity)))))
    }

    /// For the code in the serialized module that has this header. That has no threaded code, and so no address of a
    /// handler: any program that was built from the same source can use it.
    pub fn of_serialized(settings: &Settings, header: &[u8]) -> Self {
        let source = blake3::hash(env!("WAGER_SOURCE_HASH").as_bytes());
        Self::of(&source, &settings.target.description(), settings, header, None)
    }

    /// For the code of one core module in a serialized component.
    #[cfg(feature = "component-model")]
    pub fn of_serialized_part(settings: &Settings, header: &[u8], index: u32) -> Self {
        Self::of_serialized(settings, &[header, &index.to_le_bytes()].concat())
    }

    /// The same module has other code if it is known to import these.
    pub fn with_accessors(self, accessors: &[Accessor]) -> Self {
        if accessors.is_empty() {
            return self;
        }
        Self(blake3::keyed_hash(self.0.as_bytes(), format!("{accessors:?}").as_bytes()))
    }

    fn of(
        build: &blake3::Hash,
        processor: &str,
        settings: &Settings,
        module: &[u8],
        lengths: Option<(usize, usize)>,
    ) -> Self {
        // Every setting is named, so that a new one has to be sorted into those that shape code and those that do not.
        let Settings {
            features,
            code,
            operator_cost,
            tier,
            speculate,
            speculate_call_sites,
            stress,
            compile_only,
            // `processor` describes it.
            target: _,
            blocking_compile: _,
            parallel_compilation: _,
            trace: _,
            dump: _,
            perf_map: _,
            record_events: _,
            verify: _,
            cache_dir: _,
            cache_size_limit: _,
            module_version: _,
        } = settings;
        let code = (code, operator_cost);
        let context =
            (processor, features.bits(), code, tier, speculate, speculate_call_sites, stress, compile_only, lengths);
        let context = blake3::keyed_hash(build.as_bytes(), format!("{context:?}").as_bytes());
        Self(blake3::keyed_hash(context.as_bytes(), module))
    }
}

/// The same for two engines if each can use the code that the other serializes.
pub(crate) fn compatibility(settings: &Settings) -> blake3::Hash {
    Key::of_serialized(settings, &[]).0
}

fn this_build() -> Option<&'static blake3::Hash> {
    static BUILD: OnceLock<Option<blake3::Hash>> = OnceLock::new();
    BUILD.get_or_init(describe_build).as_ref()
}

fn describe_build() -> Option<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    for bytes in crate::sys::build_fingerprint() {
        hasher.update(bytes);
    }
    (hasher.count() > 0).then(|| hasher.finalize())
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_build_or_processor_has_other_entries() {
        let key = |build: &[u8], processor| Key::of(&blake3::hash(build), processor, &Settings::default(), b"m", None);
        assert_eq!(key(b"one", "avx2"), key(b"one", "avx2"));
        assert_ne!(key(b"one", "avx2"), key(b"two", "avx2"));
        assert_ne!(key(b"one", "avx2"), key(b"one", "sse4"));
    }
}
