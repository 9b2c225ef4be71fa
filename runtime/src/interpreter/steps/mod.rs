//! The threaded instructions, by family. Each is generic over where its operands are.
//!
//! A step reads its operands from the stream in the order in which the encoder writes them, and the slot of its result
//! comes last. Every `unsafe` block here rests on [`Step::step`]'s contract: the encoder wrote those operands from
//! validated bytecode, so slots lie within the frame and offsets within the context.

pub(super) mod access;
pub(super) mod call;
pub(super) mod control;
pub(super) mod numeric;
pub(super) mod object;
pub(super) mod operand;

use super::machine::{Machine, Step, Stop};

/// Declares a step: its type, its type parameters, and a body that runs under [`Step::step`]'s contract.
macro_rules! step {
    (
        $(#[$doc:meta])*
        $name:ident $(<$($param:ident: $bound:path),*>)? $([$($constant:ident: $ty:ty),*])? |$machine:ident| $body:block
    ) => {
        $(#[$doc])*
        pub(in crate::interpreter) struct $name<$($($param,)*)? $($(const $constant: $ty,)*)?>(
            std::marker::PhantomData<($($($param,)*)?)>,
        );

        impl<$($($param: $bound + 'static,)*)? $($(const $constant: $ty,)*)?> Step
            for $name<$($($param,)*)? $($($constant,)*)?>
        {
            #[inline(always)]
            unsafe fn step($machine: &mut Machine) -> Result<(), Stop> {
                // SAFETY: the operands are the encoder's for this step; see the module's comment.
                unsafe { $body }
            }
        }
    };
}
use step;
