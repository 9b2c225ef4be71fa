//! Wasm's types for the embedder. Unlike those of [`crate::vm`], they keep the defined types that they name registered.
#![allow(clippy::should_implement_trait, reason = "Wasmtime's API has `eq` as an associated function")]

mod defined;
mod external;
mod value;

pub use defined::{ArrayType, ExnType, FieldType, Finality, FuncType, Mutability, StorageType, StructType};
pub use external::{ExternType, GlobalType, MemoryType, MemoryTypeBuilder, TableType, TagType};
pub use value::{HeapType, RefType, ValType};
