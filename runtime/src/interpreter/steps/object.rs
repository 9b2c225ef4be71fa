//! Allocation, casts and function references.

use super::step;
use crate::interpreter::machine::call::{FuncInSlot, FuncInTable};
use crate::interpreter::machine::operand::{Out, Profile, Sink, Source, When};
use crate::interpreter::machine::place::{Allocation, At, DefinedType, Demand, GcRef, InContext};
use wager_compiler::abi::TrapCode;
use wager_compiler::profile::ValueCell;

step! {
    /// Puts a new object in the accumulator.
    Allocate |m, object: Allocation| {
        m.set_accumulator(object);
        Ok(())
    }
}

step! {
    /// Gives the address of a field of the context, such as a function's record.
    FieldAddress<D: Sink> |m, field: At<InContext, u8>, dst: Out<D>| {
        dst.write(m, field.as_ptr() as u64);
        Ok(())
    }
}

step! {
    /// Puts the target of a `call_indirect` in the accumulator.
    Resolve<A: Source> |m, func: FuncInTable<A>, expected: DefinedType<'static>| {
        let func = func.ok_or(TrapCode::IndirectCallToNull)?;
        m.set_accumulator(func.bits());
        let ty = func.ty(m);
        if ty.id() == expected.id() || ty.is_subtype_of(expected) { Ok(()) } else { Err(TrapCode::BadSignature.into()) }
    }
}

step! {
    TestObject<D: Sink>[PROFILED: bool] |
        m,
        reference: GcRef<'static>,
        (demand, defined): Demand,
        profile: When<PROFILED, Profile<ValueCell<1>>>,
        dst: Out<D>
    | {
        let passes = if let Some(ty) = reference.object_type(m) {
            if let Some(profile) = profile {
                profile.record(ty.id().0.into());
            }
            match defined {
                Some(defined) => ty.is_subtype_of(defined),
                None => ty.class() as u8 & demand.classes != 0,
            }
        } else {
            if let Some(profile) = profile {
                profile.make_generic();
            }
            if reference.is_null() { demand.null_passes } else { demand.i31_passes }
        };
        dst.write(m, passes);
        Ok(())
    }
}

step! {
    TestFunc<D: Sink> |m, func: FuncInSlot, (demand, defined): Demand, dst: Out<D>| {
        let passes = match func {
            Some(func) => defined.is_some_and(|defined| func.ty(m).is_subtype_of(defined)),
            None => demand.null_passes,
        };
        dst.write(m, passes);
        Ok(())
    }
}
