//! Threaded code as bytes that mean the same in every process of one build, for the cache.
//!
//! A short job spends far longer translating its functions than running them. Loading an image only copies words, and
//! moves the two kinds of address in them: those of handlers, and those of the module's function cells.

use super::{CellKind, ThreadedCode, UNTRANSLATED, translate};
use crate::interpreter::Program;
use crate::interpreter::encode::Output;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use wager_compiler::bytecode::Bytecode;
use wager_compiler::module::FuncIndex;

const PLAIN_KINDS: [CellKind; 9] = {
    use CellKind::*;
    [Counter, Count, Branch, Value32, Value64, Value128, Function, Type, Call]
};

/// What the addresses of handlers and of cells are relative to.
fn origins(module: &Program) -> [u64; 2] {
    [UNTRANSLATED as usize as u64, module.cells().as_ptr() as u64]
}

#[inline]
fn relocate(words: &mut [u32], at: usize, distance: u64) -> Option<()> {
    let [low, high] = words.get_mut(at..)?.first_chunk_mut()?;
    let moved = (u64::from(*low) | u64::from(*high) << 32).wrapping_add(distance);
    (*low, *high) = (moved as u32, (moved >> 32) as u32);
    Some(())
}

/// Five counts; the code; a bit for each word where a handler starts; the words of callees; the cells; the body.
fn write(module: &Program, bytecode: &Bytecode, output: &Output, body: &[u8]) -> Vec<u8> {
    let (mut words, len) = (output.words_and_starts(), output.words.len());
    let (Output { handlers, callees, cells, .. }, origins) = (output, origins(module));
    for (places, origin) in [handlers, callees].into_iter().zip(origins) {
        places.iter().for_each(|&at| _ = relocate(&mut words, at as usize, origin.wrapping_neg()));
    }
    let cell = |&(_, kind, word): &(_, CellKind, u32)| match kind {
        CellKind::Switch { entries } => [PLAIN_KINDS.len() as u32 + entries, word],
        _ => [PLAIN_KINDS.iter().take_while(|&&plain| plain != kind).count() as u32, word],
    };
    let cells: Vec<_> = cells.iter().flat_map(cell).collect();
    let counts = [bytecode.instrs.len(), bytecode.frame_slots as usize, len, callees.len(), cells.len() / 2];
    let parts = [&counts.map(|count| count as u32)[..], &words, callees, &cells];
    let mut image = Vec::with_capacity(4 * parts.iter().map(|part| part.len()).sum::<usize>() + body.len());
    parts.into_iter().for_each(|part| image.extend(part.iter().flat_map(|word| word.to_ne_bytes())));
    image.extend_from_slice(body);
    image
}

fn take<'a>(rest: &mut &'a [u8], words: u32) -> Option<&'a [[u8; 4]]> {
    Some(rest.split_off(..4 * words as usize)?.as_chunks().0)
}

impl ThreadedCode {
    /// As [`Self::new`], with an image of the code before it has run.
    pub fn with_image(module: &Program, func: FuncIndex) -> (Self, Vec<u8>) {
        let body = module.source().body(func);
        translate(module, func, body, |bytecode, output| {
            (Self::of(module, func, bytecode, output), write(module, bytecode, output, body))
        })
    }

    /// The image must be one that this build made of this function, under these settings: it is trusted as machine
    /// code is.
    pub fn from_image(module: &Program, func: FuncIndex, mut image: &[u8]) -> Option<Self> {
        let number = |bytes: &[u8; 4]| u32::from_ne_bytes(*bytes);
        let [instructions, frame_slots, length, callees, cells] =
            take(&mut image, 5)?.first_chunk()?.each_ref().map(number);
        let [handler_origin, cell_origin] = origins(module);
        let mut words: Vec<u32> = take(&mut image, length + length.div_ceil(32))?.iter().map(number).collect();
        for group in 0..length.div_ceil(32) as usize {
            let mut starts = words[length as usize + group];
            while starts != 0 {
                relocate(&mut words, 32 * group + starts.trailing_zeros() as usize, handler_origin)?;
                starts &= starts - 1;
            }
        }
        take(&mut image, callees)?.iter().try_for_each(|at| relocate(&mut words, number(at) as usize, cell_origin))?;
        let cell = |[kind, word]: &[[u8; 4]; 2]| {
            let switch = CellKind::Switch { entries: number(kind).wrapping_sub(PLAIN_KINDS.len() as u32) };
            (PLAIN_KINDS.get(number(kind) as usize).copied().unwrap_or(switch), number(word))
        };
        Some(Self {
            func,
            words: words.into_iter().map(AtomicU32::new).collect(),
            len: length,
            slow: Box::default(),
            instructions,
            frame_slots,
            cells: take(&mut image, cells.checked_mul(2)?)?.as_chunks().0.iter().map(cell).collect(),
            body: module.source().is_read_lazily().then(|| image.into()),
            encoding: OnceLock::new(),
            quick: OnceLock::new(),
        })
    }
}
