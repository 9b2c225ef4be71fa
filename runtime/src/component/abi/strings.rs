//! Strings, in the three encodings that a guest can choose.
//!
//! The length in the target encoding is worked out first, so that a string takes one call of `realloc`.

use super::{ComponentType, Context, Encoding, Expected, Kind, Lift, Lower, Place};
use crate::component::limits::MAX_LIST_BYTES;
use crate::error::Context as _;
use crate::{Error, Memory, Result, StoreContext, Trap, ensure};
use std::borrow::Cow;
use std::sync::Arc;

/// Set in the length of a string in the compact encoding, if it is UTF-16.
const UTF16_TAG: u32 = 1 << 31;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Units {
    Utf8,
    Utf16,
    Latin1,
}

/// The bytes of a string, which lie within a memory but may be malformed.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    bytes: usize,
    units: Units,
}

impl Span {
    #[inline]
    fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        Ok(match self.units {
            Units::Utf8 => str::from_utf8(bytes)?.into(),
            Units::Latin1 => bytes.iter().map(|&byte| char::from(byte)).collect(),
            Units::Utf16 => {
                let units = bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit));
                char::decode_utf16(units).collect::<Result<String, _>>()?.into()
            }
        })
    }

    /// The most that the string takes in UTF-8.
    #[inline]
    fn decoded_bytes(self) -> usize {
        if self.units == Units::Utf8 { self.bytes } else { 2 * self.bytes }
    }
}

impl Context<'_> {
    #[inline]
    fn lift_span(&self, place: Place<'_>) -> Result<Span> {
        let (pointer, length) = self.read_span(place);
        let (units, bytes, align) = match self.from.encoding {
            Encoding::Utf8 => (Units::Utf8, u64::from(length), 1),
            Encoding::Utf16 => (Units::Utf16, 2 * u64::from(length), 2),
            Encoding::Compact if length & UTF16_TAG == 0 => (Units::Latin1, length.into(), 2),
            Encoding::Compact => (Units::Utf16, 2 * u64::from(length ^ UTF16_TAG), 2),
        };
        let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
        let start = self.check_range(self.from, pointer, bytes, align, Trap::StringOutOfBounds).map_err(explain)?;
        ensure!(bytes <= MAX_LIST_BYTES, "a string has at most {MAX_LIST_BYTES} bytes");
        Ok(Span { start, bytes, units })
    }

    #[inline]
    fn lower_string(&mut self, place: Place<'_>, text: &str) -> Result<()> {
        if self.to.encoding != Encoding::Utf8 {
            return self.lower_transcoded(place, text);
        }
        let start = self.allocate(text.len(), 1)?;
        self.destination(start, text.len()).copy_from_slice(text.as_bytes());
        self.write_span(place, start, text.len());
        Ok(())
    }

    fn lower_transcoded(&mut self, place: Place<'_>, text: &str) -> Result<()> {
        let is_compact = self.to.encoding == Encoding::Compact;
        if is_compact && text.chars().all(|c| u8::try_from(c).is_ok()) {
            let length = text.chars().count();
            ensure!(length < UTF16_TAG as usize, "a string of {length} characters does not fit in a guest's memory");
            let start = self.allocate(length, 2)?;
            self.destination(start, length).iter_mut().zip(text.chars()).for_each(|(byte, c)| *byte = c as u8);
            self.write_span(place, start, length);
        } else {
            let length = text.encode_utf16().count();
            let start = self.allocate(2 * length, 2)?;
            let (units, _) = self.destination(start, 2 * length).as_chunks_mut();
            units.iter_mut().zip(text.encode_utf16()).for_each(|(place, unit)| *place = unit.to_le_bytes());
            self.write_span(place, start, if is_compact { length | UTF16_TAG as usize } else { length });
        }
        Ok(())
    }

    pub(super) fn transfer_string(&mut self, from: Place<'_>, to: Place<'_>) -> Result<()> {
        let span = self.lift_span(from)?;
        let text = span.decode(self.source(span.start, span.bytes))?;
        if span.units != Units::Utf8 || self.to.encoding != Encoding::Utf8 {
            let text = text.into_owned();
            return self.lower_string(to, &text);
        }
        let start = self.allocate(span.bytes, 1)?;
        self.copy(span.start, start, span.bytes)?;
        self.write_span(to, start, span.bytes);
        Ok(())
    }
}

#[cold]
fn explain(error: Error) -> Error {
    match error.downcast_ref() {
        Some(Trap::StringOutOfBounds) => error.context("string pointer/length out of bounds of memory"),
        _ => error,
    }
}

macro_rules! strings {
    ($($ty:ty),*) => {$(
        impl ComponentType for $ty {
            fn typecheck(ty: Expected<'_>) -> Result<()> {
                ty.kind(Kind::String, "string")
            }
        }
    )*};
}

strings!(str, String, WasmStr);

impl Lower for str {
    #[inline]
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        cx.lower_string(place, self)
    }
}

impl Lower for String {
    #[inline]
    fn lower(&self, cx: &mut Context<'_>, place: Place<'_>) -> Result<()> {
        cx.lower_string(place, self)
    }
}

impl Lift for String {
    #[inline]
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        let span = cx.lift_span(place)?;
        cx.charge(span.decoded_bytes())?;
        Ok(span.decode(cx.source(span.start, span.bytes))?.into_owned())
    }
}

impl Lift for Box<str> {
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        String::lift(cx, place).map(Self::from)
    }
}

impl Lift for Arc<str> {
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        String::lift(cx, place).map(Self::from)
    }
}

/// A string that stays in the guest's memory, and is read only when asked. It is meant for the arguments of a host
/// function: once the guest runs again, it may have put anything there.
pub struct WasmStr {
    memory: Memory,
    span: Span,
}

impl WasmStr {
    /// The string, without a copy if the guest's encoding is UTF-8.
    ///
    /// # Errors
    /// If it is malformed.
    pub fn to_str<'a, T: 'static>(&self, store: impl Into<StoreContext<'a, T>>) -> Result<Cow<'a, str>> {
        self.span.decode(&self.memory.data(store)[self.span.start..][..self.span.bytes])
    }
}

impl Lift for WasmStr {
    fn lift(cx: &mut Context<'_>, place: Place<'_>) -> Result<Self> {
        Ok(Self { span: cx.lift_span(place)?, memory: cx.from.memory.context("the function has no memory")? })
    }
}
