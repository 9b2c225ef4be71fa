//! Headers and trailers. Names and values are hyper's own types, which cannot hold a line break.

use super::budget::{Budget, Charge, Exhausted};
use super::limits::FIELD_OVERHEAD_BYTES;
use super::{WasiHttpCtx, WasiHttpHooks};
use crate::{Result, ensure};
use http::header::{CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue};
use std::ops::Deref;
use std::sync::Arc;

/// The resource `fields`. Copies share their entries until one of them changes.
#[derive(Clone, Debug)]
pub struct FieldMap {
    entries: Arc<Entries>,
    /// The limit on its size, if the guest may change it.
    limit: Option<usize>,
}

#[derive(Debug)]
struct Entries {
    map: HeaderMap,
    size: Charge,
}

/// The error of a `Content-Length` that is not one plain number.
pub(super) struct BadLength;

fn size_of(name: &HeaderName, value: &HeaderValue) -> usize {
    name.as_str().len() + value.len() + FIELD_OVERHEAD_BYTES
}

impl FieldMap {
    pub(super) fn new(ctx: &WasiHttpCtx) -> Result<Self, Exhausted> {
        let entries = Entries { map: HeaderMap::new(), size: ctx.memory.charge(0)? };
        Ok(Self { entries: Arc::new(entries), limit: Some(ctx.field_size_limit) })
    }

    /// What the guest may see of the fields that a peer has sent.
    pub(super) fn received(
        map: HeaderMap,
        ctx: &WasiHttpCtx,
        hooks: &mut dyn WasiHttpHooks,
    ) -> Result<Self, Exhausted> {
        let mut fields = Self::uncharged(map, hooks);
        fields.charge_to(ctx).map(|()| fields)
    }

    /// The same, before it is known which guest gets them. Until then they have a budget of their own.
    pub(super) fn uncharged(mut map: HeaderMap, hooks: &mut dyn WasiHttpHooks) -> Self {
        let forbidden: Vec<_> = map.keys().filter(|name| hooks.is_forbidden_header(name)).cloned().collect();
        for name in forbidden {
            map.remove(name);
        }
        let size = Budget::own_charge(map.iter().map(|(name, value)| size_of(name, value)).sum());
        Self { entries: Arc::new(Entries { map, size }), limit: None }
    }

    /// Fields that have copies stay on the budget of those.
    pub(super) fn charge_to(&mut self, ctx: &WasiHttpCtx) -> Result<(), Exhausted> {
        if let Some(entries) = Arc::get_mut(&mut self.entries) {
            entries.size = ctx.memory.charge(entries.size.amount())?;
        }
        Ok(())
    }

    /// Whether these values would be within the limit, beside the present ones of their name or in their place.
    pub(super) fn has_room(&self, name: &HeaderName, values: &[HeaderValue], replaces: bool) -> bool {
        let freed = if replaces { self.size_of_all(name) } else { 0 };
        let added: usize = values.iter().map(|value| size_of(name, value)).sum();
        values.is_empty() || self.entries.size.amount() - freed + added <= self.limit.unwrap_or(0)
    }

    fn size_of_all(&self, name: &HeaderName) -> usize {
        self.get_all(name).iter().map(|value| size_of(name, value)).sum()
    }

    pub(super) fn is_mutable(&self) -> bool {
        self.limit.is_some()
    }

    pub(super) fn mutable_copy(&self, ctx: &WasiHttpCtx) -> Self {
        Self { entries: self.entries.clone(), limit: Some(ctx.field_size_limit) }
    }

    pub(super) fn immutable_copy(&self) -> Self {
        Self { entries: self.entries.clone(), limit: None }
    }

    fn entries_mut(&mut self) -> Result<&mut Entries> {
        if Arc::get_mut(&mut self.entries).is_none() {
            self.entries = Arc::new(Entries { size: self.entries.size.duplicate()?, map: self.entries.map.clone() });
        }
        Ok(Arc::get_mut(&mut self.entries).unwrap_or_else(|| unreachable!("the entries are its own by now")))
    }

    pub(super) fn append(&mut self, name: HeaderName, value: HeaderValue) -> Result<()> {
        let size = self.entries.size.amount() + size_of(&name, &value);
        let limit = self.limit.unwrap_or(0);
        ensure!(size <= limit, "the guest's HTTP fields take more than {limit} bytes");
        let entries = self.entries_mut()?;
        entries.size.resize(size)?;
        entries.map.try_append(name, value)?;
        Ok(())
    }

    pub(super) fn remove(&mut self, name: &HeaderName) -> Result<()> {
        let freed = self.size_of_all(name);
        if freed == 0 {
            return Ok(());
        }
        let entries = self.entries_mut()?;
        // A map never gives back its room, which the guest would then hold without a charge.
        let mut kept = HeaderMap::new();
        for (other, value) in entries.map.iter().filter(|(other, _)| *other != name) {
            kept.try_append(other, value.clone())?;
        }
        entries.map = kept;
        Ok(entries.size.resize(entries.size.amount() - freed)?)
    }

    pub(super) fn content_length(&self) -> Result<Option<u64>, BadLength> {
        let mut values = self.get_all(CONTENT_LENGTH).iter();
        let Some(value) = values.next() else { return Ok(None) };
        if values.next().is_some() || !value.as_bytes().iter().all(u8::is_ascii_digit) {
            return Err(BadLength);
        }
        value.to_str().ok().and_then(|digits| digits.parse().ok()).map(Some).ok_or(BadLength)
    }

    /// The fields, with the charge for them.
    pub(super) fn into_parts(self) -> Result<(HeaderMap, Charge), Exhausted> {
        match Arc::try_unwrap(self.entries) {
            Ok(Entries { map, size }) => Ok((map, size)),
            Err(shared) => shared.size.duplicate().map(|size| (shared.map.clone(), size)),
        }
    }
}

impl Deref for FieldMap {
    type Target = HeaderMap;

    fn deref(&self) -> &HeaderMap {
        &self.entries.map
    }
}

impl From<FieldMap> for HeaderMap {
    fn from(fields: FieldMap) -> Self {
        Arc::try_unwrap(fields.entries).map_or_else(|shared| shared.map.clone(), |entries| entries.map)
    }
}
