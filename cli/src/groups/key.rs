//! One row of a group's table: a key, and what Wager makes of it.

use super::Settings;
use super::form::{self, Form};
use std::time::Duration;
use wager::{Config, Result};

pub struct Key {
    pub name: &'static str,
    pub action: Action,
    /// What it does; or why it does nothing, or is refused.
    pub text: &'static str,
}

pub enum Action {
    Sets(Setter),
    /// The same, for what only `run` and `profile` can honour.
    ForRun(Setter),
    /// It only tunes how Wasmtime does its work, or concerns what a core module never meets.
    Hint(Form),
    /// The switch promises what Wager does not do, in this position.
    RefusedAs(bool, Form),
    Refused(Form),
}

pub enum Setter {
    /// One that `all-proposals` stands for.
    Proposal(fn(&mut Config, bool) -> &mut Config),
    Switch(fn(&mut Settings, bool)),
    Number(fn(&mut Settings, u64)),
    Count(fn(&mut Settings, u32)),
    Duration(fn(&mut Settings, Duration)),
    Path(fn(&mut Settings, &str)),
    /// The key is the start of a name. This takes the rest of that, and any value.
    Prefix(fn(&mut Settings, &str, Option<&str>)),
}

pub const fn sets(name: &'static str, setter: Setter, text: &'static str) -> Key {
    Key { name, action: Action::Sets(setter), text }
}

pub const fn for_run(name: &'static str, setter: Setter, text: &'static str) -> Key {
    Key { name, action: Action::ForRun(setter), text }
}

pub const fn hint(name: &'static str, form: Form, text: &'static str) -> Key {
    Key { name, action: Action::Hint(form), text }
}

/// A switch that can only be off.
pub const fn absent(name: &'static str, text: &'static str) -> Key {
    Key { name, action: Action::RefusedAs(true, Form::Switch), text }
}

pub const fn refused(name: &'static str, form: Form, text: &'static str) -> Key {
    Key { name, action: Action::Refused(form), text }
}

impl Key {
    pub fn answers_to(&self, name: &str) -> bool {
        let is_prefix = matches!(self.action, Action::Sets(Setter::Prefix(_)));
        name.strip_prefix(self.name).is_some_and(|rest| rest.is_empty() != is_prefix)
    }

    pub fn form(&self) -> Form {
        match &self.action {
            Action::Hint(form) | Action::RefusedAs(_, form) | Action::Refused(form) => *form,
            Action::Sets(setter) | Action::ForRun(setter) => match setter {
                Setter::Proposal(_) | Setter::Switch(_) => Form::Switch,
                Setter::Number(_) => Form::Number,
                Setter::Count(_) => Form::Count,
                Setter::Duration(_) => Form::Duration,
                Setter::Path(_) => Form::Text("FILE"),
                Setter::Prefix(_) => Form::Anything,
            },
        }
    }

    pub fn refuses(&self, value: Option<&str>) -> bool {
        match self.action {
            Action::Refused(_) => true,
            Action::RefusedAs(position, _) => form::switch(value).is_ok_and(|given| given == position),
            Action::Sets(_) | Action::ForRun(_) | Action::Hint(_) => false,
        }
    }

    pub fn apply(&self, settings: &mut Settings, name: &str, value: Option<&str>) -> Result<()> {
        let (Action::Sets(setter) | Action::ForRun(setter)) = &self.action else { return Ok(()) };
        match setter {
            Setter::Proposal(set) => _ = set(&mut settings.config, form::switch(value)?),
            Setter::Switch(set) => set(settings, form::switch(value)?),
            Setter::Number(set) => set(settings, form::number(value)?),
            Setter::Count(set) => set(settings, form::count(value)?),
            Setter::Duration(set) => set(settings, form::duration(value)?),
            Setter::Path(set) => set(settings, form::text(value)?),
            Setter::Prefix(set) => set(settings, &name[self.name.len()..], value),
        }
        Ok(())
    }
}
