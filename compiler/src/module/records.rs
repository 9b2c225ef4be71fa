//! Which functions get a record in each instance, and in what order.
//!
//! The first element segment's functions come first, one record for each item. If it fills a table that cannot change,
//! a slot then stands for its record, and a call need not read the table.

use super::{ElementItems, ElementMode, ElementSegment, FuncIndex, ModuleInfo, TableIndex};
use std::ops::Range;

/// Bounds the work of [`ModuleInfo::static_slots`], which is asked at each indirect call.
const MAX_SEGMENTS_BESIDE_STATIC: usize = 16;

/// Folding identical functions leaves one in several slots. This bounds the records that such repeats can cost.
const MAX_RECORDS_PER_FUNCTION: usize = 2;

/// The offset of each of [`ModuleInfo::initial_slots`] is to fit an instruction.
const MAX_CHECKED_SLOTS: u64 = 1 << 24;

impl ModuleInfo {
    /// Notes that references to the function can exist.
    pub(super) fn escape(&mut self, func: u32) -> FuncIndex {
        let func = FuncIndex::from_u32(func);
        if !self.is_imported(func) && self.funcs[func].record.is_none() {
            self.funcs[func].record = Some(self.escaping_funcs.len() as u32);
            self.escaping_funcs.push(func);
        }
        func
    }

    /// The same for the items of the segment that is about to be added.
    pub(super) fn escape_segment(&mut self, items: &[FuncIndex]) {
        let can_be_records = self.elements.is_empty()
            && items.len() <= MAX_RECORDS_PER_FUNCTION * self.funcs.len()
            && items.iter().all(|&func| !self.is_imported(func));
        if !can_be_records {
            return items.iter().for_each(|func| _ = self.escape(func.as_u32()));
        }
        self.first_segment_is_records = true;
        let earlier = std::mem::take(&mut self.escaping_funcs);
        self.escaping_funcs.reserve_exact(items.len() + earlier.len());
        self.escaping_funcs.extend(items);
        earlier.iter().for_each(|&func| self.funcs[func].record = None);
        for (&func, position) in items.iter().zip(0..) {
            if *self.funcs[func].record.get_or_insert(position) != position {
                self.repeated_funcs.insert(func);
            }
        }
        earlier.into_iter().for_each(|func| _ = self.escape(func.as_u32()));
    }

    /// Whether a function has an operator that changes a table, or that is not known.
    pub fn may_change_tables(&self) -> bool {
        self.code_changes_tables.get() != Some(&false)
    }

    /// For a table that provably holds the same in every instance for ever: the slots that are not null. They hold the
    /// first of [`Self::escaping_funcs`]. Linkers make such a table for the functions whose address is taken.
    pub fn static_slots(&self, table: TableIndex) -> Option<Range<u32>> {
        // Through an imported table, the functions of an instance that failed halfway could still be called.
        let is_private = !self.may_change_tables() && !self.exports_tables && self.imported.tables == 0;
        let mut segments = self.elements.values();
        let ElementSegment {
            mode: ElementMode::Active { table: filled, offset },
            items: ElementItems::Functions(funcs),
            ..
        } = segments.next().filter(|_| is_private && self.first_segment_is_records)?
        else {
            return None;
        };
        let is_only_source = self.table_initializers[table.as_u32() as usize].is_none()
            && self.elements.len() <= MAX_SEGMENTS_BESIDE_STATIC
            && segments.all(|other| !matches!(other.mode, ElementMode::Active { .. }));
        let start = u32::try_from(offset.literal()?).ok()?;
        (*filled == table && is_only_source && !self.tables[table].table64)
            .then_some(start..start.checked_add(funcs.len() as u32)?)
    }

    /// For a table that can change: the slots in which instantiation puts the first of [`Self::escaping_funcs`]. They lie
    /// within the table for ever, but code must check what they hold.
    pub fn initial_slots(&self, table: TableIndex) -> Option<Range<u32>> {
        let segment = self.elements.values().next().filter(|_| self.first_segment_is_records)?;
        let ElementMode::Active { table: filled, offset } = &segment.mode else { return None };
        let (ty, start) = (&self.tables[table], u32::try_from(offset.literal()?).ok()?);
        let end = start.checked_add(segment.len() as u32)?;
        (*filled == table && !ty.table64 && u64::from(end) <= ty.initial.min(MAX_CHECKED_SLOTS)).then_some(start..end)
    }

    /// The length of a table that can never change size.
    pub fn fixed_table_length(&self, table: TableIndex) -> Option<u64> {
        let ty = &self.tables[table];
        (ty.maximum == Some(ty.initial) || self.static_slots(table).is_some()).then_some(ty.initial)
    }
}
