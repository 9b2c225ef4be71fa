//! Why a module was refused, in words that are safe to show on a terminal.

use super::{FEATURES, MAX_MODULE_BYTES};
use std::fmt::{self, Display, Write};

#[derive(Clone, Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("this is a WebAssembly component, and Wager runs only core modules")]
    Component,
    #[error("this is not a WebAssembly module: it does not start with the bytes `\\0asm` (at offset 0x0)")]
    NotWasm,
    #[error("the module has {0} bytes, and Wager's limit is {MAX_MODULE_BYTES}")]
    TooLarge(u64),
    #[error(
        "a function's operators take and give more than {} values in all, which is Wager's limit (at offset {offset:#x})",
        super::traffic::MAX_OPERAND_TRAFFIC
    )]
    TooManyOperands { offset: u64 },
    #[error(
        "the module needs the {proposal} proposal, which Wager does not support: {} (at offset {offset:#x})",
        Printable(message)
    )]
    Unsupported { proposal: String, message: String, offset: u64 },
    #[error(
        "the module needs the {proposal} proposal, which is switched off: {} (at offset {offset:#x})",
        Printable(message)
    )]
    SwitchedOff { proposal: String, message: String, offset: u64 },
    #[error("invalid module: {} (at offset {offset:#x})", Printable(message))]
    Invalid { message: String, offset: u64 },
}

impl DecodeError {
    /// For what validation refuses before the decoder can meet it.
    pub(super) fn unexpected(what: &str, offset: u64) -> Self {
        Self::Invalid { message: format!("unexpected {what}"), offset }
    }
}

impl From<wasmparser::Error> for DecodeError {
    fn from(error: wasmparser::Error) -> Self {
        let (message, offset) = (error.message().to_owned(), error.offset());
        let Some((name, feature)) = error.missing_wasm_feature().and_then(|features| features.iter_names().next())
        else {
            return Self::Invalid { message, offset };
        };
        let proposal = name.to_lowercase().replace('_', "-");
        if FEATURES.contains(feature) {
            Self::SwitchedOff { proposal, message, offset }
        } else {
            Self::Unsupported { proposal, message, offset }
        }
    }
}

/// Displays text from a module with its control characters escaped, so that it cannot command a terminal.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || reorders_text { c.escape_default().fmt(f) } else { f.write_char(c) }
        })
    }
}
