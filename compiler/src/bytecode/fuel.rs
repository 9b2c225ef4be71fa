//! What running code costs in fuel. The default costs are Wasmtime 48's, so a budget carries over from there.

use wasmparser::Operator;

/// Paid by each call of a function that a module defines, beside the operator that calls it.
pub const FUNCTION_ENTRY: u32 = 1;

/// No charge is larger, so that the fuel cannot wrap around. It stands for centuries of work.
pub const MAX_CHARGE: u64 = 1 << 62;

/// What `count` bytes or elements cost at this rate.
#[inline]
pub fn cost_of_units(count: u64, per_unit: u32) -> u64 {
    count.saturating_mul(per_unit.into()).min(MAX_CHARGE)
}

macro_rules! fixed_costs {
    ($(@$proposal:ident $op:ident $({ $($arg:ident: $ty:ty),* })? => $visit:ident ($($arity:tt)*))*) => {
        /// The fuel that each operator costs, in a field with the name that `wasmparser` has for it.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[allow(non_snake_case, reason = "the fields are named after the variants of `Operator`")]
        pub struct OperatorCost {
            $(pub $op: u8,)*
            /// What a bulk operator pays beside that.
            pub variable: VariableOperatorCost,
        }

        impl OperatorCost {
            const ALL_ONES: Self = Self { $($op: 1,)* variable: VariableOperatorCost::new() };

            pub(super) fn fixed(&self, operator: &Operator<'_>) -> u8 {
                match operator {
                    $(Operator::$op { .. } => self.$op,)*
                    _ => unreachable!("the list that this is made from has every operator"),
                }
            }
        }
    };
}

wasmparser::for_each_operator!(fixed_costs);

impl OperatorCost {
    /// The default costs: nothing for `nop`, `drop`, `block`, `loop`, `else`, `end`, `return` and `unreachable`, and
    /// one for every other operator.
    pub const fn new() -> Self {
        Self { Nop: 0, Drop: 0, Block: 0, Loop: 0, Else: 0, End: 0, Return: 0, Unreachable: 0, ..Self::ALL_ONES }
    }

    /// What the operator costs, without its [variable](Self::variable) part.
    pub fn cost(&self, operator: &Operator<'_>) -> i64 {
        self.fixed(operator).into()
    }
}

impl Default for OperatorCost {
    fn default() -> Self {
        Self::new()
    }
}

macro_rules! variable_costs {
    ($($field:ident: $op:ident = $default:literal, $what:literal;)*) => {
        /// The fuel that a bulk operator costs for each byte, element or page that it is asked for.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub struct VariableOperatorCost {$(
            #[doc = concat!("For `", $what, "`; ", $default, " by default.")]
            pub $field: u8,
        )*}

        impl VariableOperatorCost {
            /// The default costs.
            pub const fn new() -> Self {
                Self { $($field: $default,)* }
            }

            /// The rate of a bulk operator. Its count is always its last operand.
            #[inline]
            pub(super) fn per_unit(&self, operator: &Operator<'_>) -> Option<u8> {
                match operator {
                    $(Operator::$op { .. } => Some(self.$field),)*
                    _ => None,
                }
            }
        }
    };
}

variable_costs! {
    memory_copy_per_byte: MemoryCopy = 1, "memory.copy";
    memory_fill_per_byte: MemoryFill = 1, "memory.fill";
    memory_init_per_byte: MemoryInit = 1, "memory.init";
    memory_grow_per_page: MemoryGrow = 0, "memory.grow";
    table_copy_per_element: TableCopy = 1, "table.copy";
    table_fill_per_element: TableFill = 1, "table.fill";
    table_init_per_element: TableInit = 1, "table.init";
    table_grow_per_element: TableGrow = 1, "table.grow";
    array_copy_per_element: ArrayCopy = 1, "array.copy";
    array_fill_per_element: ArrayFill = 1, "array.fill";
    array_new_data_per_element: ArrayNewData = 1, "array.new_data";
    array_init_data_per_element: ArrayInitData = 1, "array.init_data";
    array_new_elem_per_element: ArrayNewElem = 1, "array.new_elem";
    array_init_elem_per_element: ArrayInitElem = 1, "array.init_elem";
    array_new_default_per_element: ArrayNewDefault = 1, "array.new_default";
    array_new_per_element: ArrayNew = 1, "array.new";
}

impl Default for VariableOperatorCost {
    fn default() -> Self {
        Self::new()
    }
}
