//! Takes operators straight from the decoder.
//!
//! Each method knows its operator, so for the frequent ones the choice among translations folds away.

use super::FunctionTranslator;
use wasmparser::{BinaryReaderError, Operator, VisitOperator, VisitSimdOperator};

pub(super) struct Visitor<'t, 'a>(pub &'t mut FunctionTranslator<'a>);

macro_rules! visit {
    ($(@$proposal:ident $op:ident $({ $($arg:ident: $ty:ty),* })? => $method:ident ($($arity:tt)*))*) => {$(
        #[inline]
        fn $method(&mut self $($(, $arg: $ty)*)?) -> Self::Output {
            let operator = Operator::$op $({ $($arg),* })?;
            visit!($proposal self operator)
        }
    )*};
    (mvp $self:ident $operator:ident) => {
        if $self.0.is_plain() && $self.0.frequent(&$operator) { Ok(()) } else { $self.0.operator(&$operator) }
    };
    ($other:ident $self:ident $operator:ident) => {
        $self.0.operator(&$operator)
    };
}

impl<'a> VisitOperator<'a> for Visitor<'_, '_> {
    type Output = Result<(), BinaryReaderError>;

    fn simd_visitor(&mut self) -> Option<&mut dyn VisitSimdOperator<'a, Output = Self::Output>> {
        Some(self)
    }

    wasmparser::for_each_visit_operator!(visit);
}

impl<'a> VisitSimdOperator<'a> for Visitor<'_, '_> {
    wasmparser::for_each_visit_simd_operator!(visit);
}
