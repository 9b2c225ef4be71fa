//! `--header`: fields that the server puts on every request, and that no client can forge.

use anyhow::Context;
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use wager::Result;

pub struct Headers(Vec<(HeaderName, HeaderValue)>);

impl Headers {
    pub fn parse(arguments: &[String]) -> Result<Self> {
        let mut fields = Vec::new();
        for argument in arguments {
            let Some(path) = argument.strip_prefix('@') else {
                fields.push(parse_field(argument).context("cannot use --header")?);
                continue;
            };
            let text = std::fs::read_to_string(path).with_context(|| format!("cannot read headers from `{path}`"))?;
            let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
            for (line, number) in lines.filter(|(line, _)| !line.trim().is_empty()) {
                fields.push(parse_field(line).with_context(|| format!("cannot use line {number} of `{path}`"))?);
            }
        }
        Ok(Self(fields))
    }

    pub fn apply(&self, headers: &mut HeaderMap) -> Result<()> {
        for (name, _) in &self.0 {
            headers.remove(name);
        }
        for (name, value) in &self.0 {
            headers.try_append(name, value.clone())?;
        }
        Ok(())
    }
}

/// No message quotes a value, which may be a secret.
fn parse_field(line: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':').context("expected `NAME: VALUE`")?;
    let name: HeaderName = name.trim().parse().ok().with_context(|| format!("`{name}` is not the name of a header"))?;
    let value = value.trim().parse().ok().with_context(|| format!("the value of `{name}` has a control character"))?;
    Ok((name, value))
}
