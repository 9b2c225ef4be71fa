//! One type for each of Wasm's index spaces.

/// Defines a dense `u32` index that can key a `PrimaryMap`.
#[macro_export]
macro_rules! index_type {
    ($($(#[$doc:meta])* $name:ident = $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub struct $name(u32);
        cranelift_entity::entity_impl!($name, $prefix);
    )*};
}

index_type! {
    TypeIndex = "type";
    /// Counts imported functions first, as Wasm does.
    FuncIndex = "func";
    TableIndex = "table";
    MemoryIndex = "memory";
    GlobalIndex = "global";
    TagIndex = "tag";
    ElemIndex = "elem";
    DataIndex = "data";
}
