//! Moves a value from one component to another, without making it a value of the host's on the way.

use super::{Context, Elements, Kind, Lift, Lower, Place};
use crate::component::ErrorContext;
use crate::vm::Interruption;
use crate::{Result, Trap};

impl Context<'_> {
    /// The two places have the same type. Validation bounds its depth, and so the recursion.
    pub(in crate::component) fn transfer(&mut self, from: Place<'_>, to: Place<'_>) -> Result<()> {
        match from.ty.kind {
            Kind::Bool => self.relay::<bool>(from, to),
            Kind::S8 => self.relay::<i8>(from, to),
            Kind::U8 => self.relay::<u8>(from, to),
            Kind::S16 => self.relay::<i16>(from, to),
            Kind::U16 => self.relay::<u16>(from, to),
            Kind::S32 | Kind::U32 | Kind::F32 => self.relay::<u32>(from, to),
            Kind::S64 | Kind::U64 | Kind::F64 => self.relay::<u64>(from, to),
            Kind::Char => self.relay::<char>(from, to),
            Kind::String => self.transfer_string(from, to),
            Kind::List | Kind::Map => {
                let source = self.lift_list(from)?;
                let destination = self.lower_list(to, source.len)?;
                self.transfer_all(source, destination)
            }
            Kind::Record | Kind::Tuple => {
                (0..from.ty.members.len()).try_for_each(|index| self.transfer(from.field(index), to.field(index)))
            }
            Kind::Variant | Kind::Enum | Kind::Option | Kind::Result => {
                let (case, from) = self.lift_case(from)?;
                let to = self.lower_case(to, case)?;
                self.transfer(from, to)
            }
            Kind::Flags => self.lift_flags(from).and_then(|bits| self.lower_flags(to, bits)),
            Kind::Own(_) | Kind::Borrow(_) => self.lift_handle(from).and_then(|rep| self.lower_handle(to, rep)),
            Kind::FixedLengthList(len) => {
                from.items(len).zip(to.items(len)).try_for_each(|(from, to)| self.transfer(from, to))
            }
            Kind::Stream | Kind::Future => self.lift_reader(from).and_then(|channel| self.lower_reader(to, channel)),
            Kind::ErrorContext => self.relay::<ErrorContext>(from, to),
        }
    }

    /// The two have the same type and length.
    pub(in crate::component) fn transfer_all(&mut self, from: Elements<'_>, to: Elements<'_>) -> Result<()> {
        match from.bytes() {
            0 => Ok(()),
            bytes if from.ty.is_plain => self.copy(from.start, to.start, bytes),
            _ => from.places().zip(to.places()).try_for_each(|(from, to)| self.transfer(from, to)),
        }
    }

    fn relay<T: Lift + Lower>(&mut self, from: Place<'_>, to: Place<'_>) -> Result<()> {
        T::lift(self, from)?.lower(self, to)
    }

    pub(super) fn copy(&mut self, from: usize, to: usize, bytes: usize) -> Result<()> {
        let (source, destination) = self.from.memory.zip(self.to.memory).ok_or(Trap::MemoryOutOfBounds)?;
        let copied = self.store.entities.copy_memory(
            (destination.0, to as u64),
            (source.0, from as u64),
            bytes as u64,
            Interruption::NEVER,
        );
        Ok(copied.map_err(Trap::from_code)?)
    }
}
