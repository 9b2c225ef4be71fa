//! The operator tables: each numeric operator's name, type and meaning, written once.
//!
//! Each row is also a type, so that the interpreter can instantiate a handler for it; the constant folder evaluates
//! the same rows.

mod lanes;
mod number;
mod scalar;
mod vector;

pub use lanes::{V128, shuffle};
pub use number::Number;
pub use scalar::{Binary, BinaryOp, BinaryVisitor, Unary, UnaryOp, UnaryVisitor};
pub use vector::{Vector, VectorInputs, VectorOp, VectorVisitor};
