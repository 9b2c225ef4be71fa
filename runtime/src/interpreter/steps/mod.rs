//! The threaded instructions, by family. Each is generic over where its operands are.
//!
//! A step declares its operands in the order in which the encoder writes them, and the slot of its result comes last.
//! Calls and returns are not here, but in [`super::machine::call`].

pub(super) mod access;
pub(super) mod control;
pub(super) mod numeric;
pub(super) mod object;

/// Declares a step: its type, its type parameters and its constants, and then a closure over the machine and the
/// operands. Each operand is written with its `Operand` type, and has that type's `Value` in the body.
macro_rules! step {
    (
        $(#[$doc:meta])*
        $name:ident $(<$($param:ident: $bound:path),*>)? $([$($constant:ident: $ty:ty),*])?
        |$machine:tt $(, $operand:tt: $kind:ty)*| $body:block
    ) => {
        $(#[$doc])*
        pub(in crate::interpreter) struct $name<$($($param,)*)? $($(const $constant: $ty,)*)?>(
            std::marker::PhantomData<($($($param,)*)?)>,
        );

        impl<$($($param: $bound + 'static,)*)? $($(const $constant: $ty,)*)?> $crate::interpreter::machine::Step
            for $name<$($($param,)*)? $($($constant,)*)?>
        {
            type Operands = ($($kind,)*);

            #[inline(always)]
            fn step(
                $machine: &mut $crate::interpreter::machine::Running<'_>,
                ($($operand,)*): <Self::Operands as $crate::interpreter::machine::operand::Operand>::Value<'_>,
            ) -> Result<(), $crate::interpreter::machine::Stop> {
                $body
            }
        }
    };
}
use step;
