//! Things that a script refers to by `$name`, or without a name for the latest.

use anyhow::anyhow;
use std::collections::HashMap;
use wager::Result;
use wast::token::Id;

pub(crate) struct Names<T> {
    kind: &'static str,
    named: HashMap<String, T>,
    latest: Option<T>,
}

impl<T: Clone> Names<T> {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, named: HashMap::new(), latest: None }
    }

    /// A failed definition unbinds its name, so that what follows cannot pass by reaching an earlier one.
    pub fn bind(&mut self, id: Option<Id<'_>>, made: Result<T>) -> Result<()> {
        self.latest = made.as_ref().ok().cloned();
        match (id, &self.latest) {
            (Some(id), Some(item)) => self.named.insert(id.name().to_owned(), item.clone()),
            (Some(id), None) => self.named.remove(id.name()),
            (None, _) => None,
        };
        made.map(drop)
    }

    pub fn get(&self, id: Option<Id<'_>>) -> Result<&T> {
        match id {
            Some(id) => self.named.get(id.name()).ok_or_else(|| anyhow!("there is no {} ${}", self.kind, id.name())),
            None => self.latest.as_ref().ok_or_else(|| anyhow!("there is no current {}", self.kind)),
        }
    }
}
