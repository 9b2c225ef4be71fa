//! Wasm's types for the embedder. Unlike those of [`crate::vm`], they keep the defined types that they name registered.
#![allow(clippy::should_implement_trait, reason = "Wasmtime's API has `eq` as an associated function")]

mod control;
mod defined;
mod external;
mod field;
mod heap;
mod memory;
mod value;

pub use control::{ContType, ExnType};
pub use defined::{ArrayType, Finality, FuncType, StructType};
pub use external::{ExternType, GlobalType, TableType, TagType};
pub use field::{FieldType, Mutability, StorageType};
pub use heap::HeapType;
pub use memory::{MemoryType, MemoryTypeBuilder};
pub use value::{RefType, ValType};

/// Defines methods that tell which variant an enum is.
macro_rules! variant_tests {
    ($($name:ident: $variant:ident,)*) => {$(
        #[doc = concat!("Whether this is [`", stringify!($variant), "`](Self::", stringify!($variant), ").")]
        pub fn $name(&self) -> bool {
            matches!(self, Self::$variant { .. })
        }
    )*};
}
pub(super) use variant_tests;
