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

index_type! {
    /// A module, as one unit numbers those whose code it holds.
    ModuleId = "module";
}

impl ModuleId {
    /// The unit's own module, in the instance that runs the unit. Any other instance of it has another number.
    pub const OWN: Self = Self(0);
}

/// A function of any module that a unit knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct FuncId {
    pub module: ModuleId,
    pub func: FuncIndex,
}

impl FuncId {
    pub fn own(func: FuncIndex) -> Self {
        Self { module: ModuleId::OWN, func }
    }

    /// Whether it runs in another instance than the unit's.
    pub fn is_foreign(self) -> bool {
        self.module != ModuleId::OWN
    }
}
