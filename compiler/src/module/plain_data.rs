//! A quick way through the usual data section. Go and GHC emit up to 100,000 segments, over which the general reader
//! and the validator take as long as a short job does.

use super::{ConstExpr, ConstOp, DataIndex, DataSegment, MemoryIndex, ModuleInfo};
use cranelift_entity::PrimaryMap;
use wasmparser::{BinaryReader, DataSectionReader};

/// The validator's limit.
const MAX_SEGMENTS: u32 = 100_000;

/// An active segment of memory 0, and `i32.const`.
const SEGMENT_START: [u8; 2] = [0x00, 0x41];
const END: u8 = 0x0b;

/// The segments, if each puts its bytes at a literal address of a 32-bit memory 0. Such a section is valid.
pub(super) fn read(
    bytes: &[u8],
    section: &DataSectionReader<'_>,
    info: &ModuleInfo,
) -> Option<PrimaryMap<DataIndex, DataSegment>> {
    let memory = MemoryIndex::from_u32(0);
    if info.memories.get(memory)?.memory64 || section.count() > MAX_SEGMENTS {
        return None;
    }
    let first = section.original_position();
    let mut reader = BinaryReader::new(&bytes[first as usize..section.range().end as usize], first);
    let mut segments = PrimaryMap::with_capacity(section.count() as usize);
    for _ in 0..section.count() {
        (reader.read_bytes(SEGMENT_START.len()).ok()? == SEGMENT_START).then_some(())?;
        let address = ConstExpr([ConstOp::Bits(reader.read_var_i32().ok()?.cast_unsigned().into())].into());
        (reader.read_u8().ok()? == END).then_some(())?;
        let length = reader.read_var_u32().ok()?;
        let start = reader.original_position() as u32;
        reader.read_bytes(length as usize).ok()?;
        segments.push(DataSegment { destination: Some((memory, address)), contents: start..start + length });
    }
    reader.eof().then_some(segments)
}
