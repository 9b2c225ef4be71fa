//! All that the compiler knows of the processor that it compiles for.
//!
//! The passes are the same for every processor. Only the back end asks, and it asks the [`Target`] in its request, so
//! supporting another processor starts with describing it here.

use std::fmt;

/// A processor, with the features that generated code may rely on.
#[derive(Clone)]
pub struct Target {
    pub registers: RegisterCounts,
    /// Whether to pack the machine code. The packer decodes only x86-64.
    pub packs_code: bool,
    /// Suit Valgrind, which drops a load whose result is unused, and misreports where a division has faulted.
    pub for_valgrind: bool,
    isa: isa::LazyIsa,
}

/// The registers that the spiller may give to variables. The others hold the context, and temporaries within a node.
#[derive(Clone, Copy, Debug)]
pub struct RegisterCounts {
    pub integer: usize,
    pub vector: usize,
    /// The integer registers that a call preserves. The spiller assumes that it preserves no vector register.
    pub callee_saved: usize,
}

impl RegisterCounts {
    /// A call preserves `rbx` and `r12` to `r15`.
    const X86_64: Self = Self { integer: 12, vector: 15, callee_saved: 5 };
}

impl Target {
    /// The processor that this runs on. Its features are not looked at until something needs them.
    pub fn host() -> Self {
        Self { registers: RegisterCounts::X86_64, packs_code: true, for_valgrind: false, isa: Default::default() }
    }

    /// Text that differs between any two targets that would get different code.
    pub fn description(&self) -> String {
        format!("{self:?} {}", self.isa.features())
    }

    /// Cranelift's back end for this processor, if it has one.
    #[cfg(feature = "cranelift")]
    pub(crate) fn isa(&self, verifies: bool) -> Option<&dyn cranelift_codegen::isa::TargetIsa> {
        self.isa.get(verifies)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Every field is named, so that a new one cannot be missing from the description.
        let Self { registers, packs_code, for_valgrind, isa: _ } = self;
        f.debug_struct("Target")
            .field("registers", registers)
            .field("packs_code", packs_code)
            .field("for_valgrind", for_valgrind)
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "cranelift")]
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
        cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()
    }
}

#[cfg(not(feature = "cranelift"))]
mod isa {
    #[derive(Clone, Default)]
    pub struct LazyIsa(());

    impl LazyIsa {
        pub fn features(&self) -> &str {
            ""
        }
    }
}
