//! A function's profile cells as plain words, for the cache.
//!
//! Thousands of functions are saved at exit and restored in the next run, so this mostly copies words. It copies
//! none that holds a value.

use super::{CellKind, Counter, Encoding, ThreadedCode};
use crate::interpreter::Program;
use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;
use wager_compiler::module::TypeIndex;
use wager_compiler::profile::{CallCell, ValueCell};

/// The positions of the words that a cell keeps from run to run.
fn kept_words(kind: CellKind, first: u32) -> impl Iterator<Item = usize> {
    let (skip, stride, count) = match kind {
        CellKind::Counter | CellKind::Count => (0, 1, 1),
        CellKind::Branch => (0, 1, 2),
        CellKind::Switch { entries } => (1, 2, entries as usize),
        CellKind::Value32 | CellKind::Value64 | CellKind::Value128 | CellKind::Function | CellKind::Type => (0, 1, 2),
        CellKind::Call => (0, 1, size_of::<CallCell>() / 4),
    };
    (0..count).map(move |index| first as usize + skip + stride * index)
}

impl ThreadedCode {
    /// The kind and first word of each profile cell. Without a cache they are seldom needed, and are found again.
    fn saved_cells(&self, module: &Program) -> Cow<'_, [(CellKind, u32)]> {
        if module.is_cached() {
            return Cow::Borrowed(&self.cells);
        }
        let list = |encoding: &Encoding| encoding.cells.iter().map(|&(_, kind, word)| (kind, word)).collect();
        self.kept_encoding().map_or_else(|| list(&self.encode_again(module)), list)
    }

    pub fn unreported_ticks(&self, module: &Program) -> u64 {
        let cells = self.saved_cells(module);
        let counters = cells.iter().filter(|(kind, _)| matches!(kind, CellKind::Counter));
        counters.map(|&(_, first)| self.cell::<Counter>(first).unreported_ticks()).sum()
    }

    /// The words that are not zero, each after the number of zeros before it.
    pub fn snapshot(&self, module: &Program) -> Vec<(u32, u32)> {
        let cells = self.saved_cells(module);
        let (mut words, mut zeros) = (Vec::with_capacity(cells.len().min(64)), 0);
        let mut push = |word| if word == 0 { zeros += 1 } else { words.push((std::mem::take(&mut zeros), word)) };
        for &(kind, first) in &*cells {
            match kind {
                CellKind::Value32 | CellKind::Value64 | CellKind::Value128 | CellKind::Function => {
                    self.read_value(kind, first, true).first_words().into_iter().for_each(&mut push);
                }
                // The id of a type means nothing to another process.
                CellKind::Type => {
                    let index = self.read_type(module, first).and_then(|ty| Some(ty.as_u32().into()));
                    index.first_words().into_iter().for_each(&mut push);
                }
                CellKind::Counter | CellKind::Count | CellKind::Branch | CellKind::Switch { .. } | CellKind::Call => {
                    kept_words(kind, first).for_each(|word| push(self.words[word].load(Relaxed)));
                }
            }
        }
        words
    }

    /// The code must not have run yet. Whatever the snapshot holds, only profile cells are written.
    pub fn restore(&self, module: &Program, snapshot: &[(u32, u32)]) {
        let mut rest = snapshot.iter().copied();
        let mut next = rest.next();
        for &(kind, first) in &self.cells {
            if next.is_none() {
                return;
            }
            for position in kept_words(kind, first) {
                match &mut next {
                    Some((0, word)) => {
                        self.words[position].store(*word, Relaxed);
                        next = rest.next();
                    }
                    Some((zeros, _)) => *zeros -= 1,
                    None => break,
                }
            }
            match kind {
                CellKind::Counter => {
                    let counter = self.cell::<Counter>(first);
                    counter.restart_at(counter.runs.get());
                }
                CellKind::Type => {
                    let cell = self.cell::<ValueCell<1>>(first);
                    let id = |ty| Some(module.source().type_ids.get(TypeIndex::from_u32(ty as u32))?.0.into());
                    cell.write(cell.read().and_then(id));
                }
                _ => {}
            }
        }
    }
}
