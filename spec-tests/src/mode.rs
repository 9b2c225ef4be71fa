//! The ways to run a script that must all give the same results.

use wager::{Config, Stress, Tier};

/// A tier, with or without stress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// `--tier interpreter`
    Interpreter,
    /// `--tier compiler`
    Compiler,
    /// `--blocking-compile`: both tiers at their usual thresholds.
    Tiered,
    /// `--stress quick`
    Quick,
    /// `--stress tier-up`
    TierUp,
    /// `--stress tier-up,deopt`
    Deopt,
    /// `--stress tier-up,deopt,gc`
    Gc,
    /// `--tier interpreter --stress gc`
    InterpreterGc,
}

impl Mode {
    /// Settings for this mode under which every run tiers alike and the compiler checks its own output.
    pub fn config(self) -> Config {
        let (tier, stress): (_, &[Stress]) = match self {
            Self::Interpreter => (Tier::Interpreter, &[]),
            Self::Compiler => (Tier::Compiler, &[]),
            Self::Tiered => (Tier::Tiered, &[]),
            Self::Quick => (Tier::Tiered, &[Stress::Quick]),
            Self::TierUp => (Tier::Tiered, &[Stress::TierUp]),
            Self::Deopt => (Tier::Tiered, &[Stress::TierUp, Stress::Deopt]),
            Self::Gc => (Tier::Tiered, &[Stress::TierUp, Stress::Deopt, Stress::Gc]),
            Self::InterpreterGc => (Tier::Interpreter, &[Stress::Gc]),
        };
        let mut config = Config::new();
        config.tier(tier).stress(stress.iter().copied()).blocking_compile(true).verify_compiler(true);
        config
    }

    /// Whether the mode needs the optimizing tier.
    pub fn compiles(self) -> bool {
        !matches!(self, Self::Interpreter | Self::InterpreterGc | Self::Quick)
    }
}
