//! Limits how many values a function's operators move.
//!
//! A two-byte operator can take or give a thousand values, so a small body could otherwise make an operand stack, a
//! frame or bytecode of any size. The limit also keeps every slot's offset within 32 bits.

use super::{DecodeError, ModuleInfo, Shape};
use wasmparser::{FuncValidator, FunctionBody, Operator, OperatorsReader, WasmModuleResources};

/// The most values that one function's operators may take and give in all.
pub const MAX_OPERAND_TRAFFIC: u64 = 1 << 24;

/// No byte of a body accounts for more values than this.
pub(super) fn most_values_per_byte(info: &ModuleInfo) -> u64 {
    let width = |shape: &Shape| match shape {
        Shape::Func(signature) => signature.params.len() + signature.results.len(),
        Shape::Struct(layout) => layout.fields.len(),
        Shape::Array(_) => 0,
    };
    info.types.values().map(|ty| 2 * width(&ty.shape) as u64).max().unwrap_or(0) + 8
}

/// Validates the body, counting as it goes. That is slower, so it is for bodies that could pass the limit.
/// `look_at` is given the offset of each operator.
pub(super) fn validate_counting(
    info: &ModuleInfo,
    validator: &mut FuncValidator<impl WasmModuleResources>,
    body: &FunctionBody<'_>,
    mut look_at: impl FnMut(u64),
) -> Result<(), DecodeError> {
    let mut reader = body.get_binary_reader();
    validator.read_locals(&mut reader)?;
    let mut operators = OperatorsReader::new(reader);
    let mut traffic = 0;
    while !operators.eof() {
        let (operator, offset) = operators.read_with_offset()?;
        look_at(offset);
        let arity = operator.operator_arity(validator).map_or(0, |(taken, given)| u64::from(taken) + u64::from(given));
        validator.op(offset, &operator)?;
        let payload = |tag: u32| info.signature(info.tags[super::TagIndex::from_u32(tag)]).params.len() as u64;
        traffic += match operator {
            Operator::BrTable { targets } => arity * (u64::from(targets.len()) + 1),
            Operator::StructNewDefault { struct_type_index } => {
                match &info.types[super::TypeIndex::from_u32(struct_type_index)].shape {
                    Shape::Struct(layout) => layout.fields.len() as u64,
                    _ => arity,
                }
            }
            Operator::TryTable { try_table } => try_table.catches.iter().fold(arity, |sum, catch| match *catch {
                wasmparser::Catch::One { tag, .. } | wasmparser::Catch::OneRef { tag, .. } => sum + payload(tag),
                _ => sum,
            }),
            _ => arity,
        };
        if traffic > MAX_OPERAND_TRAFFIC {
            return Err(DecodeError::TooManyOperands { offset });
        }
    }
    Ok(operators.finish()?)
}
