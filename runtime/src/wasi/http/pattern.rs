//! Names the hosts that a guest may send requests to.

use super::origin::{self, Origin};
use crate::error::Context as _;
use crate::{Error, Result, bail, ensure};
use http::Uri;
use http::uri::{Authority, Scheme};
use std::net::Ipv6Addr;
use std::str::FromStr;

/// A set of hosts, written `[SCHEME://]HOST[:PORT]`.
///
/// | Part | Is | Without it |
/// | --- | --- | --- |
/// | `SCHEME` | `http` or `https` | Both |
/// | `HOST` | A name or an address; `*.NAME` for all names under that; `*` for any | |
/// | `PORT` | A number, or `*` for any | The scheme's own: 80 or 443 |
///
/// It is matched against the URI as the guest wrote it, not against the address that a name resolves to.
///
/// ```
/// let pattern: wager::wasi::http::HostPattern = "*.example.com".parse()?;
/// assert!(pattern.matches(&"https://api.example.com/v1".parse()?));
/// assert!(!pattern.matches(&"https://example.com/".parse()?));
/// assert!(!pattern.matches(&"https://api.example.com:8443/".parse()?));
/// # Ok::<(), wager::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern {
    scheme: Option<Scheme>,
    host: Host,
    port: Port,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Host {
    Any,
    /// With its first dot.
    Suffix(String),
    Exact(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Port {
    Any,
    Default,
    Exact(u16),
}

/// One spelling for each host.
fn canonical(host: &str) -> String {
    match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).map(Ipv6Addr::from_str) {
        Some(Ok(address)) => format!("[{address}]"),
        _ => host.to_ascii_lowercase(),
    }
}

impl HostPattern {
    /// Whether a request for `uri` goes to one of the hosts.
    pub fn matches(&self, uri: &Uri) -> bool {
        let Some(origin) = Origin::of(uri) else { return false };
        let has_host = match &self.host {
            Host::Any => true,
            Host::Suffix(suffix) => canonical(origin.host).ends_with(suffix),
            Host::Exact(host) => canonical(origin.host) == *host,
        };
        let has_port = match self.port {
            Port::Any => true,
            Port::Default => origin.port == origin::default_port(origin.is_secure),
            Port::Exact(port) => origin.port == port,
        };
        has_host && has_port && self.scheme.as_ref().is_none_or(|scheme| uri.scheme() == Some(scheme))
    }
}

impl FromStr for HostPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_ascii_lowercase();
        let (scheme, rest) = match text.split_once("://") {
            None => (None, &*text),
            Some(("http", rest)) => (Some(Scheme::HTTP), rest),
            Some(("https", rest)) => (Some(Scheme::HTTPS), rest),
            Some(_) => bail!("the scheme must be `http` or `https`"),
        };
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        ensure!(!rest.contains(['/', '?', '#']), "a grant is for a whole host, so it has no path");
        let without_any_port = rest.strip_suffix(":*");
        let authority = Authority::from_str(without_any_port.unwrap_or(rest)).ok();
        let form = "expected [SCHEME://]HOST[:PORT] in ASCII, with an IPv6 address in brackets";
        let (host, port) = authority.as_ref().and_then(origin::split).context(form)?;
        ensure!(!host.contains(','), "expected one host, not a list");
        let port = match (port, without_any_port) {
            (None, None) => Port::Default,
            (None, Some(_)) => Port::Any,
            (Some(port), None) => Port::Exact(port),
            (Some(_), Some(_)) => bail!(form),
        };
        let host = match host.strip_prefix('*') {
            Some("") => Host::Any,
            Some(suffix) if suffix.len() > 1 && suffix.starts_with('.') && !suffix.contains('*') => {
                Host::Suffix(suffix.into())
            }
            _ if host.contains('*') => bail!("`*` must be the whole host, or the first label as in `*.example.com`"),
            _ => Host::Exact(canonical(host)),
        };
        Ok(Self { scheme, host, port })
    }
}
