//! Finding an import or an export by its name, or by a compatible version of that name.

use semver::Version;
use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

pub(super) type NameMap<V> = BTreeMap<Box<str>, V>;

/// The item with this name, or else with the highest version that is compatible with the name's.
pub(super) fn find<'a, V>(map: &'a NameMap<V>, name: &str) -> Option<&'a V> {
    map.get(name).or_else(|| {
        let wanted = track(&version(name)?)?;
        let versions = other_versions(map, name).filter_map(|(name, item)| Some((version(name)?, item)));
        versions.filter(|(version, _)| track(version) == Some(wanted)).max_by(|a, b| a.0.cmp(&b.0)).map(|it| it.1)
    })
}

/// The items whose name differs from this one at most in its version.
pub(super) fn other_versions<'a, V>(map: &'a NameMap<V>, name: &str) -> impl Iterator<Item = (&'a str, &'a V)> {
    let stem = stem(name);
    let following = map.range::<str, _>((Included(stem), Unbounded)).map(|(name, item)| (&**name, item));
    following.take_while(move |(other, _)| other.starts_with(stem)).filter(move |(other, _)| self::stem(other) == stem)
}

fn stem(name: &str) -> &str {
    name.split_once('@').map_or(name, |(stem, _)| stem)
}

fn version(name: &str) -> Option<Version> {
    name.split_once('@')?.1.parse().ok()
}

/// What compatible versions share. Pre-releases and versions 0.0.x are compatible with no other.
fn track(version: &Version) -> Option<(u64, u64)> {
    match (version.major, version.minor) {
        _ if !version.pre.is_empty() => None,
        (0, 0) => None,
        (0, minor) => Some((0, minor)),
        (major, _) => Some((major, 0)),
    }
}
