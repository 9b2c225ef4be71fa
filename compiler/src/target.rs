//! The processor that the compiler compiles for.
//!
//! The passes are the same for every processor. Only the back end asks, and it asks the [`Target`] in its request.

use std::fmt;

/// A processor, with the features that generated code may rely on.
#[derive(Clone)]
pub struct Target {
    /// Nothing for one that has no back end.
    pub architecture: Option<Architecture>,
    /// Suit Valgrind, which drops a load whose result is unused, and misreports where a division has faulted.
    pub for_valgrind: bool,
    isa: isa::LazyIsa,
}

/// Each has a folder in the back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    Aarch64,
}

impl Target {
    /// The processor that this runs on. Its features are not looked at until something needs them.
    pub fn host() -> Self {
        let architecture = match std::env::consts::ARCH {
            "x86_64" => Some(Architecture::X86_64),
            "aarch64" => Some(Architecture::Aarch64),
            _ => None,
        };
        Self { architecture, for_valgrind: false, isa: Default::default() }
    }

    /// Text that differs between any two targets that would get different code.
    pub fn description(&self) -> String {
        format!("{self:?} {}", self.isa.features())
    }

    /// Cranelift's back end for this processor, if it has one.
    #[cfg(has_back_end)]
    pub(crate) fn isa(&self, verifies: bool) -> Option<&dyn cranelift_codegen::isa::TargetIsa> {
        self.isa.get(verifies)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Every field is named, so that a new one cannot be missing from the description.
        let Self { architecture, for_valgrind, isa: _ } = self;
        f.debug_struct("Target")
            .field("architecture", architecture)
            .field("for_valgrind", for_valgrind)
            .finish_non_exhaustive()
    }
}

#[cfg(has_back_end)]
mod isa {
    use crate::abi::UNPROBED_FRAME_BYTES;
    use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
    use cranelift_codegen::settings::{self, Configurable};
    use std::sync::OnceLock;

    #[derive(Clone, Default)]
    pub struct LazyIsa {
        /// Without Cranelift's verifier, and with it.
        variants: [OnceLock<Option<OwnedTargetIsa>>; 2],
        features: OnceLock<String>,
    }

    // An ISA never changes once it is built, so a panic cannot leave it half changed. Its trait does not say so, and
    // without these an engine's settings could not cross `catch_unwind`.
    impl std::panic::UnwindSafe for LazyIsa {}
    impl std::panic::RefUnwindSafe for LazyIsa {}

    impl LazyIsa {
        pub fn get(&self, verifies: bool) -> Option<&dyn TargetIsa> {
            self.variants[usize::from(verifies)].get_or_init(|| build(verifies)).as_deref()
        }

        pub fn features(&self) -> &str {
            let flags = || self.get(false).into_iter().flat_map(TargetIsa::isa_flags);
            self.features.get_or_init(|| flags().map(|flag| format!("{flag};")).collect())
        }
    }

    fn build(verifies: bool) -> Option<OwnedTargetIsa> {
        let mut flags = settings::builder();
        for (name, value) in [
            ("opt_level", "none"),
            ("enable_verifier", if verifies { "true" } else { "false" }),
            ("preserve_frame_pointers", "true"),
            ("unwind_info", "false"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
            ("probestack_size_log2", &UNPROBED_FRAME_BYTES.ilog2().to_string()),
        ] {
            flags.set(name, value).ok()?;
        }
        let mut features = cranelift_native::builder().ok()?;
        // The runtime reads return addresses from frames. Only Arm has this setting, which is on for macOS.
        _ = features.set("sign_return_address", "false");
        features.finish(settings::Flags::new(flags)).ok()
    }
}

#[cfg(not(has_back_end))]
mod isa {
    #[derive(Clone, Default)]
    pub struct LazyIsa(());

    impl LazyIsa {
        pub fn features(&self) -> &str {
            ""
        }
    }
}
