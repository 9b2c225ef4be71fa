//! Reading and writing the places of values, and allocating room for them in a guest.
//!
//! Every pointer that a guest gives is checked for alignment and bounds before it becomes a place.

use super::{Kind, MAX_FLAT_PARAMS, MAX_FLAT_RESULTS, Ty};
use crate::api::{NumericFunc, NumericSlots};
use crate::component::limits::MAX_LIST_BYTES;
use crate::component::state::{Member, State};
use crate::error::Context as _;
use crate::{Memory, Result, Trap, bail, ensure, vm};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Utf8,
    Utf16,
    /// Latin-1, or UTF-16 if the length has its top bit set.
    Compact,
}

/// One side of a call: a component's instance, with the options of its `canon lift` or `canon lower`.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub member: Member,
    pub memory: Option<Memory>,
    pub(crate) realloc: Option<NumericFunc>,
    pub encoding: Encoding,
    /// Whether the member has `context.get` or `context.set`.
    pub has_context: bool,
}

/// Where a value of some type lies: among the core values of a call, or in a memory.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub(in crate::component) ty: &'a Ty,
    /// The index of the first core value, or the address.
    pub(super) at: usize,
    pub(super) is_flat: bool,
}

impl<'a> Place<'a> {
    #[inline]
    pub(super) fn in_memory(ty: &'a Ty, address: usize) -> Self {
        Self { ty, at: address, is_flat: false }
    }

    /// That of a field, or of a case's payload.
    #[inline]
    pub fn field(self, index: usize) -> Self {
        let member = &self.ty.members[index];
        Self { ty: &member.ty, at: self.at + if self.is_flat { member.flat_offset } else { member.offset }, ..self }
    }

    /// Those of the elements of a list of a fixed length.
    pub(in crate::component) fn items(self, len: u32) -> impl ExactSizeIterator<Item = Self> {
        let ty = &**self.ty.element();
        let stride = if self.is_flat { ty.flat.len() } else { ty.size };
        (0..len as usize).map(move |index| Self { ty, at: self.at + index * stride, ..self })
    }

    /// That of the length, which follows a pointer.
    #[inline]
    fn second_word(self) -> Self {
        Self { at: self.at + if self.is_flat { 1 } else { 4 }, ..self }
    }
}

/// The places of a list's elements.
#[derive(Clone, Copy)]
pub struct Elements<'a> {
    pub(in crate::component) ty: &'a Ty,
    pub(in crate::component) start: usize,
    pub(in crate::component) len: usize,
}

impl<'a> Elements<'a> {
    #[inline]
    pub(in crate::component) fn places(self) -> impl ExactSizeIterator<Item = Place<'a>> {
        (0..self.len).map(move |index| Place::in_memory(self.ty, self.start + index * self.ty.size))
    }

    #[inline]
    pub(super) fn bytes(self) -> usize {
        self.len * self.ty.size
    }
}

/// Lifts from one side of a call, and lowers to the other. Where the host is a side, the two are the same.
pub struct Context<'a> {
    pub(in crate::component) store: &'a mut vm::Store,
    pub(in crate::component) from: &'a Endpoint,
    pub(in crate::component) to: &'a Endpoint,
    input: &'a [u64],
    output: &'a mut [u64],
    /// What the host has allocated for lifted values.
    allocated: usize,
}

impl<'a> Context<'a> {
    /// `input` and `output` are the core values of the two sides.
    #[inline]
    pub(in crate::component) fn between(
        store: &'a mut vm::Store,
        (from, input): (&'a Endpoint, &'a [u64]),
        (to, output): (&'a Endpoint, &'a mut [u64]),
    ) -> Self {
        Self { store, from, to, input, output, allocated: 0 }
    }

    #[inline]
    pub(in crate::component) fn lifting(store: &'a mut vm::Store, from: &'a Endpoint, input: &'a [u64]) -> Self {
        Self::between(store, (from, input), (from, &mut []))
    }

    #[inline]
    pub(in crate::component) fn lowering(store: &'a mut vm::Store, to: &'a Endpoint, output: &'a mut [u64]) -> Self {
        Self::between(store, (to, &[]), (to, output))
    }

    #[inline]
    pub(in crate::component) fn incoming_params<'t>(&self, ty: &'t Ty) -> Result<Place<'t>> {
        self.incoming(ty, MAX_FLAT_PARAMS)
    }

    #[inline]
    pub(in crate::component) fn incoming_results<'t>(&self, ty: &'t Ty) -> Result<Place<'t>> {
        self.incoming(ty, MAX_FLAT_RESULTS)
    }

    #[inline]
    pub(in crate::component) fn incoming<'t>(&self, ty: &'t Ty, most_flat: usize) -> Result<Place<'t>> {
        if ty.flat.len() <= most_flat {
            return Ok(Place { ty, at: 0, is_flat: true });
        }
        self.place_at(self.from, ty, self.input[0] as u32)
    }

    #[inline]
    pub(in crate::component) fn outgoing_params<'t>(&mut self, ty: &'t Ty) -> Result<Place<'t>> {
        if ty.flat.len() <= MAX_FLAT_PARAMS {
            return Ok(self.outgoing_flat(ty));
        }
        let address = self.allocate(ty.size, ty.align)?;
        self.output[0] = address as u64;
        Ok(Place::in_memory(ty, address))
    }

    /// `pointer` is [the caller's](super::FuncTy::result_pointer).
    #[inline]
    pub(in crate::component) fn outgoing_results<'t>(&mut self, ty: &'t Ty, pointer: Option<u32>) -> Result<Place<'t>> {
        match pointer {
            Some(pointer) => self.place_at(self.to, ty, pointer),
            None => Ok(self.outgoing_flat(ty)),
        }
    }

    #[inline]
    fn outgoing_flat<'t>(&mut self, ty: &'t Ty) -> Place<'t> {
        // A case leaves the core values that it does not use as they are.
        self.output[..ty.flat.len()].fill(0);
        Place { ty, at: 0, is_flat: true }
    }

    #[inline]
    pub(in crate::component) fn place_at<'t>(&self, side: &Endpoint, ty: &'t Ty, pointer: u32) -> Result<Place<'t>> {
        let address = self.check_range(side, pointer, ty.size, ty.align, Trap::MemoryOutOfBounds)?;
        Ok(Place::in_memory(ty, address))
    }

    #[inline]
    pub(in crate::component) fn check_range(
        &self,
        side: &Endpoint,
        pointer: u32,
        bytes: usize,
        align: usize,
        trap: Trap,
    ) -> Result<usize> {
        let address = pointer as usize;
        ensure!(address & (align - 1) == 0, Trap::UnalignedPointer);
        ensure!(address.saturating_add(bytes) <= self.memory(side).len(), trap);
        Ok(address)
    }

    #[inline]
    fn memory(&self, side: &Endpoint) -> &[u8] {
        side.memory.map_or(&[], |memory| self.store.entities.memory_data(memory.0))
    }

    /// The range must have been checked.
    #[inline]
    pub(in crate::component) fn source(&self, address: usize, bytes: usize) -> &[u8] {
        &self.memory(self.from)[address..][..bytes]
    }

    /// The range must have been checked.
    #[inline]
    pub(in crate::component) fn destination(&mut self, address: usize, bytes: usize) -> &mut [u8] {
        let memory = self.to.memory.map_or(&mut [][..], |memory| self.store.entities.memory_data_mut(memory.0));
        &mut memory[address..][..bytes]
    }

    /// A number of so many bytes. If the place is flat, the bits above those are not cleared.
    #[inline(always)]
    pub(super) fn read(&self, place: Place<'_>, bytes: usize) -> u64 {
        if place.is_flat {
            return self.input[place.at];
        }
        let mut bits = [0; 8];
        match bytes {
            1 => bits[0] = self.source(place.at, 1)[0],
            2 => bits[..2].copy_from_slice(self.source(place.at, 2)),
            4 => bits[..4].copy_from_slice(self.source(place.at, 4)),
            _ => bits.copy_from_slice(self.source(place.at, 8)),
        }
        u64::from_le_bytes(bits)
    }

    /// `bits` are those of the core value.
    #[inline(always)]
    pub(super) fn write(&mut self, place: Place<'_>, bytes: usize, bits: u64) {
        match bytes {
            _ if place.is_flat => self.output[place.at] = bits,
            1 => self.destination(place.at, 1)[0] = bits as u8,
            2 => self.destination(place.at, 2).copy_from_slice(&(bits as u16).to_le_bytes()),
            4 => self.destination(place.at, 4).copy_from_slice(&(bits as u32).to_le_bytes()),
            _ => self.destination(place.at, 8).copy_from_slice(&bits.to_le_bytes()),
        }
    }

    /// The pointer and the length of a string or a list, unchecked.
    #[inline]
    pub(super) fn read_span(&self, place: Place<'_>) -> (u32, u32) {
        (self.read(place, 4) as u32, self.read(place.second_word(), 4) as u32)
    }

    #[inline]
    pub(super) fn write_span(&mut self, place: Place<'_>, address: usize, length: usize) {
        self.write(place, 4, address as u64);
        self.write(place.second_word(), 4, length as u64);
    }

    /// The case of a variant, an enum, an option or a result, and the place of its payload.
    #[inline]
    pub fn lift_case<'t>(&mut self, place: Place<'t>) -> Result<(u32, Place<'t>)> {
        let case = self.read(place, place.ty.discriminant_bytes()) as u32;
        ensure!((case as usize) < place.ty.members.len(), Trap::InvalidDiscriminant);
        Ok((case, place.field(case as usize)))
    }

    /// Gives the place for the case's payload.
    #[inline]
    pub fn lower_case<'t>(&mut self, place: Place<'t>, case: u32) -> Result<Place<'t>> {
        self.write(place, place.ty.discriminant_bytes(), case.into());
        Ok(place.field(case as usize))
    }

    /// The flags that are set, with the first in the lowest bit.
    #[inline]
    pub fn lift_flags(&mut self, place: Place<'_>) -> Result<u32> {
        Ok(self.read(place, place.ty.size) as u32 & place.ty.flag_mask())
    }

    /// The reverse of [`Self::lift_flags`].
    #[inline]
    pub fn lower_flags(&mut self, place: Place<'_>, bits: u32) -> Result<()> {
        self.write(place, place.ty.size, (bits & place.ty.flag_mask()).into());
        Ok(())
    }

    #[inline]
    pub(in crate::component) fn lift_list<'t>(&self, place: Place<'t>) -> Result<Elements<'t>> {
        debug_assert!(matches!(place.ty.kind, Kind::List | Kind::Map));
        let ty = place.ty.element();
        let (pointer, len) = self.read_span(place);
        let bytes = ty.size.saturating_mul(len as usize);
        ensure!(bytes <= MAX_LIST_BYTES, Trap::ListOutOfBounds);
        let start = self.check_range(self.from, pointer, bytes, ty.align, Trap::ListOutOfBounds)?;
        Ok(Elements { ty, start, len: len as usize })
    }

    #[inline]
    pub(in crate::component) fn lower_list<'t>(&mut self, place: Place<'t>, len: usize) -> Result<Elements<'t>> {
        let ty = place.ty.element();
        let start = self.allocate(ty.size.saturating_mul(len), ty.align)?;
        self.write_span(place, start, len);
        Ok(Elements { ty, start, len })
    }

    /// Asks the guest's `realloc` for room.
    pub(super) fn allocate(&mut self, bytes: usize, align: usize) -> Result<usize> {
        let realloc = self.to.realloc.context("the function has no `realloc`")?;
        let Ok(size) = u32::try_from(bytes) else { bail!("a value of {bytes} bytes does not fit in a guest's memory") };
        let mut slots = NumericSlots::default();
        slots[2..4].copy_from_slice(&[align as u64, size.into()]);
        State::with_new_context(self.store, self.to, |store| State::call_confined(store, realloc, &mut slots))?;
        let checked = self.check_range(self.to, slots[0] as u32, bytes, align, Trap::ListOutOfBounds);
        checked.with_context(|| match slots[0] as usize & (align - 1) {
            0 => "realloc return: beyond end of memory",
            _ => "realloc return: result not aligned",
        })
    }

    /// Counts bytes that the host is about to allocate for a lifted value.
    #[inline]
    pub(in crate::component) fn charge(&mut self, bytes: usize) -> Result<()> {
        self.allocated = self.allocated.saturating_add(bytes);
        let limit = State::of(self.store).hostcall_fuel;
        ensure!(self.allocated <= limit, "the values of this call need more than the host's limit of {limit} bytes");
        Ok(())
    }
}
