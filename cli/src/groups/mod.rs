//! Wasmtime's groups of options, such as `-W fuel=100,simd=n`, which toolchains pass to whatever runs their output.
//!
//! Each group is a table of [keys](key::Key), and that alone decides how a key is read, what it does, what the help says
//! of it, and whether it is refused.

mod codegen;
mod debug;
mod file;
mod form;
mod help;
mod key;
mod optimize;
mod settings;
mod wasi;
mod wasm;

pub use form::duration;
pub use settings::Settings;

use crate::suggest;
use anyhow::{Context, anyhow, bail};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};
use key::{Action, Key};
use std::path::PathBuf;
use wager::Result;

const HEADING: &str = "Wasmtime's options";

struct Group {
    short: char,
    long: &'static str,
    about: &'static str,
    /// They take effect in this order, so a general key comes before those that make exceptions to it.
    keys: &'static [Key],
}

static GROUPS: [&Group; 6] =
    [&wasm::GROUP, &wasi::GROUP, &codegen::GROUP, &optimize::GROUP, &debug::DEBUG, &debug::RECORD];

/// One `KEY[=VALUE]`, whose value has the key's form.
#[derive(Clone)]
struct Assignment {
    group: &'static Group,
    /// In the group's table.
    row: usize,
    name: String,
    value: Option<String>,
}

impl Assignment {
    fn key(&self) -> &'static Key {
        &self.group.keys[self.row]
    }

    fn refusal(&self, reason: &str) -> wager::Error {
        let value = self.value.as_ref().map(|value| format!("={value}")).unwrap_or_default();
        anyhow!("`-{} {}{value}` is not supported: {reason}", self.group.short, self.name)
    }
}

impl Group {
    fn row_of(&self, name: &str) -> Option<usize> {
        self.keys.iter().position(|key| key.answers_to(name))
    }

    fn assignment(&'static self, name: &str, value: Option<&str>) -> Result<Assignment> {
        let row = self.row_of(name).ok_or_else(|| self.unknown_key(name))?;
        self.keys[row].form().check(value).map_err(|error| anyhow!("`{name}` {error}"))?;
        Ok(Assignment { group: self, row, name: name.into(), value: value.map(Into::into) })
    }

    fn unknown_key(&self, name: &str) -> wager::Error {
        let advice = if let Some(other) = GROUPS.iter().find(|other| other.row_of(name).is_some()) {
            format!("it is a key of -{}", other.short)
        } else if let Some(near) = suggest::nearest(name, self.keys.iter().map(|key| key.name)) {
            format!("did you mean `{near}`?")
        } else {
            format!("`-{} help` lists the keys", self.short)
        };
        anyhow!("unknown key `{name}`; {advice}")
    }

    fn parse(&'static self, list: &str) -> Result<Vec<Assignment>> {
        if matches!(list, "help" | "help-long") {
            help::print_and_exit(self);
        }
        let split = |item| str::split_once(item, '=').map_or((item, None), |(name, value)| (name, Some(value)));
        list.split(',').map(split).map(|(name, value)| self.assignment(name, value)).collect()
    }
}

/// What all the groups come to.
pub struct Groups {
    pub settings: Settings,
    /// The last assignment to each key.
    assignments: Vec<Assignment>,
}

impl Groups {
    fn new(matches: &ArgMatches) -> Result<Self> {
        let mut assignments = Vec::new();
        if let Some(path) = matches.get_one::<PathBuf>("config") {
            assignments = file::read(path).with_context(|| format!("cannot use `{}`", path.display()))?;
        }
        for group in GROUPS {
            assignments
                .extend(matches.get_many::<Vec<Assignment>>(group.long).into_iter().flatten().flatten().cloned());
        }
        // The sort is stable, so the last assignment to a key is the one that stays.
        assignments.reverse();
        assignments.sort_by(|a, b| (a.group.short, a.row, &a.name).cmp(&(b.group.short, b.row, &b.name)));
        assignments.dedup_by(|a, b| a.group.short == b.group.short && a.name == b.name);

        let mut settings = Settings::default();
        for assignment @ Assignment { name, value, .. } in &assignments {
            let key = assignment.key();
            if key.refuses(value.as_deref()) {
                return Err(assignment.refusal(key.text));
            }
            key.apply(&mut settings, name, value.as_deref())?;
        }
        if let Some(target) = matches.get_one::<String>("target") {
            settings.config.target(target)?;
        }
        settings.finish();
        Ok(Self { settings, assignments })
    }

    /// A script makes its own stores and links its own modules.
    pub fn refuse_keys_of_run(&self) -> Result<(), clap::Error> {
        let check = |assignment: &Assignment| {
            if matches!(assignment.key().action, Action::ForRun(_)) {
                bail!(assignment.refusal("it is for `run`, and a script would go without it"));
            }
            Ok(())
        };
        self.assignments.iter().try_for_each(check).map_err(usage_error)
    }
}

fn usage_error(error: wager::Error) -> clap::Error {
    clap::Error::raw(ErrorKind::InvalidValue, crate::report::printable(&format!("{error:#}")))
}

impl clap::Args for Groups {
    fn augment_args(command: Command) -> Command {
        let option =
            |long: &'static str, value_name| Arg::new(long).long(long).value_name(value_name).help_heading(HEADING);
        let group = |group: &'static Group| {
            let option = option(group.long, "KEY[=VALUE],...").short(group.short).action(ArgAction::Append);
            option.help(group.about).value_parser(move |list: &str| group.parse(list))
        };
        let config = option("config", "FILE").value_parser(clap::value_parser!(PathBuf));
        command
            .args(GROUPS.map(group))
            .arg(config.help("Read keys from a TOML file, with a table for each group"))
            .arg(option("target", "TRIPLE").help("The processor to compile for; any opens the result"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Groups {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Self::new(matches).map_err(usage_error)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|groups| *self = groups)
    }
}
