//! The forms of a key's value, as Wasmtime reads them. Each error goes on from the key's name.

use anyhow::{Context, bail, ensure};
use std::time::Duration;
use wager::Result;

#[derive(Clone, Copy)]
pub enum Form {
    Switch,
    /// A switch, or one of these words.
    SwitchOr(&'static [&'static str]),
    OneOf(&'static [&'static str]),
    Number,
    /// A number of 32 bits.
    Count,
    Duration,
    /// Any text, with what the help calls it.
    Text(&'static str),
    /// Any text, or none.
    Anything,
}

impl Form {
    pub fn check(self, value: Option<&str>) -> Result<()> {
        match self {
            Self::Switch => switch(value).map(drop),
            Self::SwitchOr(words) if value.is_some_and(|value| words.contains(&value)) => Ok(()),
            Self::SwitchOr(words) => switch(value).map(drop).with_context(|| format!("is y, n, {}", words.join(", "))),
            Self::OneOf(words) => {
                ensure!(value.is_some_and(|value| words.contains(&value)), "is one of {}", words.join(", "));
                Ok(())
            }
            Self::Number => number(value).map(drop),
            Self::Count => count(value).map(drop),
            Self::Duration => duration(value).map(drop),
            Self::Text(_) => text(value).map(drop),
            Self::Anything => Ok(()),
        }
    }

    /// What follows the key's name in the help.
    pub fn synopsis(self) -> String {
        match self {
            Self::Switch => "[=y|n]".into(),
            Self::SwitchOr(words) => format!("[=y|n|{}]", words.join("|")),
            Self::OneOf(words) => format!("={}", words.join("|")),
            Self::Number | Self::Count => "=N".into(),
            Self::Duration => "=DURATION".into(),
            Self::Text(name) => format!("={name}"),
            Self::Anything => "NAME[=VALUE]".into(),
        }
    }
}

pub fn switch(value: Option<&str>) -> Result<bool> {
    match value {
        None | Some("y" | "yes" | "true") => Ok(true),
        Some("n" | "no" | "false") => Ok(false),
        Some(other) => bail!("is y or n, not `{other}`"),
    }
}

pub fn text(value: Option<&str>) -> Result<&str> {
    value.context("needs a value, after `=`")
}

/// Decimal or hexadecimal, with any underscores.
pub fn number(value: Option<&str>) -> Result<u64> {
    let given = text(value)?;
    let plain = given.replace('_', "");
    let (digits, radix) = plain.strip_prefix("0x").map_or((&*plain, 10), |digits| (digits, 16));
    u64::from_str_radix(digits, radix).with_context(|| format!("is a whole number of 64 bits, not `{given}`"))
}

pub fn count(value: Option<&str>) -> Result<u32> {
    number(value)?.try_into().with_context(|| format!("is at most {}", u32::MAX))
}

/// A number without a unit is seconds.
pub fn duration(value: Option<&str>) -> Result<Duration> {
    let given = text(value)?;
    let with_unit = || humantime::parse_duration(&given.replace('μ', "u"));
    let parsed = given.parse().map(Duration::from_secs).or_else(|_| with_unit());
    parsed.with_context(|| format!("is a time such as 2, 2s or 500ms, not `{given}`"))
}
