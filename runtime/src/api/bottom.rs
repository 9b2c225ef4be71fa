//! The bottom of each hierarchy of references. Nothing has such a type, so its nullable form holds only null.

use crate::{Ref, Val};

macro_rules! bottoms {
    ($($name:ident $text:literal $null:ident,)*) => {$(
        #[doc = concat!("`(ref ", $text, ")` in a typed call, or in an `Option`, `(ref null ", $text, ")`.")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {}

        impl $name {
            /// The only value of the nullable type.
            pub fn null() -> Option<Self> {
                None
            }

            /// The same as a [`Ref`].
            pub fn null_ref() -> Ref {
                Ref::$null(None)
            }

            /// The same as a [`Val`].
            pub fn null_val() -> Val {
                Self::null_ref().into()
            }
        }
    )*};
}

bottoms! {
    NoFunc "nofunc" Func,
    NoExtern "noextern" Extern,
    NoneRef "none" Any,
}
