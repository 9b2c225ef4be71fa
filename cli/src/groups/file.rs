//! `--config FILE`: the keys in TOML, with a table under each group's long name.

use super::{Assignment, GROUPS};
use anyhow::{Context, bail, ensure};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use toml::{Table, Value};
use wager::Result;

/// Far more than all the keys take, so that an endless device is refused.
const MOST_BYTES: u64 = 1 << 20;

pub fn read(path: &Path) -> Result<Vec<Assignment>> {
    let text = io::read_to_string(File::open(path)?.take(MOST_BYTES + 1))?;
    ensure!(text.len() as u64 <= MOST_BYTES, "it has more than {MOST_BYTES} bytes");
    let mut assignments = Vec::new();
    for (title, keys) in text.parse::<Table>()? {
        let group = GROUPS.into_iter().find(|group| group.long == title).zip(keys.as_table());
        let (group, keys) = group.with_context(|| {
            format!("`{title}` is not a table of a group: {}", GROUPS.map(|group| group.long).join(", "))
        })?;
        for (name, value) in keys {
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                let word = match value {
                    Value::String(text) => text.clone(),
                    Value::Integer(number) => number.to_string(),
                    Value::Boolean(switch) => switch.to_string(),
                    other => bail!("`{name}` is a string, an integer or a boolean, not a {}", other.type_str()),
                };
                assignments.push(group.assignment(name, Some(&word)).with_context(|| format!("in [{title}]"))?);
            }
        }
    }
    Ok(assignments)
}
