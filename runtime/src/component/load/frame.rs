//! A component's binary, apart from its core modules.
//!
//! The modules are nearly all of it. Each is read by itself, as a module in a file of its own is: so only as far as the
//! cache makes that necessary. What is left is the *frame*.

use crate::vm::{ModuleBytes, ModuleFile};
use crate::{Module, Result, ensure};
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::ops::Range;
use std::sync::Arc;
use wager_compiler::module::{DecodeError, MAX_MODULE_BYTES};
use wasmparser::BinaryReader;

const PREAMBLE_BYTES: u64 = 8;
/// An id and a length.
const MAX_SECTION_HEADER_BYTES: usize = 6;

const MODULE_SECTION: u8 = 1;
const COMPONENT_SECTION: u8 = 4;

/// Where a component is loaded from.
pub enum Binary<'a> {
    Memory(&'a [u8]),
    File(Arc<ModuleFile>),
}

#[derive(Default)]
pub struct Frame {
    pub bytes: Vec<u8>,
    /// Where in those each module belongs.
    gaps: Vec<usize>,
}

impl Binary<'_> {
    fn len(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File(file) => file.len(),
        }
    }

    pub fn frame(&self) -> Result<Frame> {
        ensure!(self.len() <= MAX_MODULE_BYTES, DecodeError::TooLarge(self.len()));
        Ok(match self {
            Self::Memory(bytes) => Frame::read(Cursor::new(bytes)),
            Self::File(file) => file.with_cursor_at(0, |file| Frame::read(BufReader::new(file))),
        }?)
    }

    pub fn module(&self, range: Range<u64>) -> Result<ModuleBytes> {
        ensure!(range.end <= self.len(), "malformed component: it ends within a core module");
        match self {
            Self::Memory(bytes) => Ok(ModuleBytes::Whole(bytes[range.start as usize..range.end as usize].to_vec())),
            Self::File(file) => Ok(ModuleBytes::read_part(file, range)?),
        }
    }
}

impl Frame {
    /// Stops at anything malformed, and leaves the complaint to the parser. The sections of a nested component follow
    /// its preamble, so they are walked like any others.
    fn read(mut input: impl BufRead + Seek) -> io::Result<Self> {
        let mut frame = Self::default();
        frame.copy(&mut input, PREAMBLE_BYTES)?;
        while let Some((id, len)) = frame.copy_section_header(&mut input)? {
            match id {
                MODULE_SECTION => {
                    frame.gaps.push(frame.bytes.len());
                    match input.seek_relative(len.into()) {
                        // The file ends within the module.
                        Err(error) if error.kind() == io::ErrorKind::InvalidInput => break,
                        skipped => skipped?,
                    }
                }
                COMPONENT_SECTION => _ = frame.copy(&mut input, PREAMBLE_BYTES)?,
                _ => _ = frame.copy(&mut input, len.into())?,
            }
        }
        Ok(frame)
    }

    fn copy(&mut self, input: impl Read, bytes: u64) -> io::Result<usize> {
        input.take(bytes).read_to_end(&mut self.bytes)
    }

    fn copy_section_header(&mut self, mut input: impl Read) -> io::Result<Option<(u8, u32)>> {
        let start = self.bytes.len();
        while self.bytes.len() - start < MAX_SECTION_HEADER_BYTES && self.copy(&mut input, 1)? == 1 {
            if let [_, .., 0..0x80] = self.bytes[start..] {
                break;
            }
        }
        let mut header = BinaryReader::new(&self.bytes[start..], 0);
        Ok(header.read_u8().ok().zip(header.read_var_u32().ok()))
    }

    /// The whole binary again. `modules` start with those that were taken out of it.
    pub fn join(&self, modules: &[Module]) -> Result<Vec<u8>> {
        let mut binary = Vec::new();
        let mut copied = 0;
        for (&gap, module) in self.gaps.iter().zip(modules) {
            binary.extend_from_slice(&self.bytes[copied..gap]);
            binary.extend_from_slice(&module.vm().source().binary()?);
            copied = gap;
        }
        binary.extend_from_slice(&self.bytes[copied..]);
        Ok(binary)
    }
}
