//! Where a URI leads. The grants and the client read it through this one type, so they cannot disagree.

use http::Uri;
use http::uri::{Authority, Scheme};

pub(super) struct Origin<'a> {
    pub is_secure: bool,
    /// An IPv6 address is in brackets.
    pub host: &'a str,
    pub port: u16,
}

impl<'a> Origin<'a> {
    /// Nothing unless the URI has a scheme, and an authority that is a host and perhaps a port.
    pub fn of(uri: &'a Uri) -> Option<Self> {
        let is_secure = *uri.scheme()? == Scheme::HTTPS;
        let (host, port) = split(uri.authority()?)?;
        Some(Self { is_secure, host, port: port.unwrap_or(default_port(is_secure)) })
    }

    /// As a resolver and a certificate have it.
    pub fn bare_host(&self) -> &'a str {
        self.host.trim_start_matches('[').trim_end_matches(']')
    }
}

pub(super) fn default_port(is_secure: bool) -> u16 {
    if is_secure { 443 } else { 80 }
}

/// The host and the port. `Authority` itself accepts a user, and takes a bad port for none.
pub(super) fn split(authority: &Authority) -> Option<(&str, Option<u16>)> {
    let host = authority.host();
    if host.is_empty() || authority.as_str().contains('@') {
        return None;
    }
    match authority.as_str().strip_prefix(host)? {
        "" | ":" => Some((host, None)),
        rest => {
            let digits = rest.strip_prefix(':').filter(|port| port.bytes().all(|byte| byte.is_ascii_digit()))?;
            Some((host, Some(digits.parse().ok()?)))
        }
    }
}
