//! What instantiation costs in fuel.
//!
//! Wasmtime charges for the initializers that it runs as code, and not for those that it works out when it compiles the
//! module. It also lets small charges add up, and pays them only with the next large one or with the call of the start
//! function. To use the same fuel, this draws the same lines, although Wager initializes in its own way. What goes
//! unpaid is bounded by the size of the module.

use super::fuel::{FUNCTION_ENTRY, VariableOperatorCost, cost_of_units};
use crate::module::{ConstExpr, ConstOp, ElementItems, ElementMode, ElementSegment, Kind, ModuleInfo, TableIndex};
use std::ops::Range;
use wasmparser::ValType;

/// Each operator of a constant expression costs this, whatever it costs in a function. So does the call of the start
/// function.
const CONSTANT_OPERATOR: u64 = 1;
/// A charge for a literal count of elements is small up to this.
const MAX_SMALL_CHARGE: u64 = 128;
/// Functions are put in a table for free up to this index.
const FREE_TABLE_ELEMENTS: u64 = 1 << 20;
/// Data makes an image if, in each memory, it spans less than this or fills more than half of its span.
const IMAGE_SPAN: u64 = 16 << 20;
const IMAGE_PAGE_BYTES: u64 = 4096;

/// The fuel for all of an instantiation but the body of the start function and [`computed_array_fuel`].
/// `has_images` says whether the engine maps data segments.
pub fn instantiation_fuel(module: &ModuleInfo, rates: &VariableOperatorCost, has_images: bool) -> u64 {
    let mut bill = Bill { module, rates, has_code: false, paid: 0, deferred: 0 };
    bill.globals();
    bill.passive_elements();
    bill.tables();
    bill.active_elements();
    bill.data(has_images);
    if module.start.is_some() {
        bill.pay(CONSTANT_OPERATOR);
    }
    // The initializers count as one function, which is not called if it has nothing to do.
    if bill.has_code { bill.paid.saturating_add(FUNCTION_ENTRY.into()) } else { 0 }
}

/// The fuel for the `length` elements of the array that the last of `ops` makes, unless that length is a literal.
pub fn computed_array_fuel(module: &ModuleInfo, rates: &VariableOperatorCost, ops: &[ConstOp], length: u32) -> u64 {
    match *ops {
        [.., operand, op] if literal(module, operand).is_none() => array_fuel(rates, op, length.into()).unwrap_or(0),
        _ => 0,
    }
}

fn array_fuel(rates: &VariableOperatorCost, op: ConstOp, length: u64) -> Option<u64> {
    match op {
        ConstOp::ArrayNew(_) => Some(units(rates.array_new_per_element, length)),
        ConstOp::ArrayNewDefault(_) => Some(units(rates.array_new_default_per_element, length)),
        _ => None,
    }
}

fn units(rate: u8, count: u64) -> u64 {
    cost_of_units(count, rate.into())
}

/// The number that an operator gives, if it is a literal or reads a global that is one.
fn literal(module: &ModuleInfo, op: ConstOp) -> Option<u64> {
    match op {
        ConstOp::Bits(bits) => Some(bits),
        ConstOp::GlobalGet(global) => {
            let defined = global.as_u32().checked_sub(module.imported.globals)?;
            module.global_initializers[defined as usize].literal().map(|bits| bits as u64)
        }
        _ => None,
    }
}

/// Where `count` items at a literal offset end.
fn literal_end(offset: &ConstExpr, count: usize) -> Option<u64> {
    (offset.literal()? as u64).checked_add(count as u64)
}

struct Bill<'a> {
    module: &'a ModuleInfo,
    rates: &'a VariableOperatorCost,
    has_code: bool,
    paid: u64,
    /// The small charges since the last payment.
    deferred: u64,
}

impl Bill<'_> {
    fn defer(&mut self, cost: u64) {
        self.has_code = true;
        self.deferred += cost;
    }

    fn pay(&mut self, cost: u64) {
        self.has_code = true;
        self.paid = self.paid.saturating_add(std::mem::take(&mut self.deferred) + cost);
    }

    fn literal_bulk(&mut self, cost: u64) {
        if cost <= MAX_SMALL_CHARGE { self.defer(cost) } else { self.pay(cost) }
    }

    fn expression(&mut self, expr: &ConstExpr) {
        let mut length = None;
        for &op in &expr.0 {
            self.defer(CONSTANT_OPERATOR);
            match array_fuel(self.rates, op, length.unwrap_or(0)) {
                Some(cost) if length.is_some() => self.literal_bulk(cost),
                Some(_) => self.pay(0),
                None => {}
            }
            length = literal(self.module, op);
        }
    }

    fn items(&mut self, segment: &ElementSegment) {
        self.has_code = true;
        if let ElementItems::Expressions(exprs) = &segment.items {
            exprs.iter().for_each(|expr| self.expression(expr));
        }
    }

    /// A literal number or vector is free.
    fn globals(&mut self) {
        let types = self.module.globals.values().skip(self.module.imported.globals as usize);
        for (ty, expr) in types.zip(&self.module.global_initializers) {
            if matches!(ty.content_type, ValType::Ref(_)) || expr.literal().is_none() {
                self.expression(expr);
            }
        }
    }

    fn passive_elements(&mut self) {
        let segments = self.module.elements.values();
        segments.filter(|segment| matches!(segment.mode, ElementMode::Passive)).for_each(|segment| self.items(segment));
    }

    fn tables(&mut self) {
        for (table, ty) in &self.module.tables {
            if let Some(expr) = charged_initializer(self.module, table) {
                self.expression(expr);
                self.literal_bulk(units(self.rates.table_fill_per_element, ty.initial));
            }
        }
    }

    /// They are free up to the first that is more than a list of functions at a known place.
    fn active_elements(&mut self) {
        let module = self.module;
        let mut is_free = true;
        for segment in module.elements.values() {
            let ElementMode::Active { table, offset } = &segment.mode else { continue };
            let room = module.tables[*table].initial.min(FREE_TABLE_ELEMENTS);
            is_free &= matches!(segment.items, ElementItems::Functions(_))
                && table.as_u32() >= module.imported.tables
                && module.table_kind(*table) == Kind::Func
                && charged_initializer(module, *table).is_none()
                && literal_end(offset, segment.len()).is_some_and(|end| end <= room);
            if !is_free {
                self.expression(offset);
                self.literal_bulk(units(self.rates.table_init_per_element, segment.len() as u64));
                self.items(segment);
            }
        }
    }

    fn images(&mut self, spans: &[Range<u64>]) {
        if spans.iter().all(Range::is_empty) {
            return;
        }
        if self.module.imported.memories == 0 {
            // They are mapped, which skips their payment and with it what was deferred.
            self.deferred = 0;
            self.has_code |= spans.iter().any(Range::is_empty);
            return;
        }
        for span in spans.iter().filter(|span| !span.is_empty()) {
            let pages = span.end.div_ceil(IMAGE_PAGE_BYTES) - span.start / IMAGE_PAGE_BYTES;
            self.pay(units(self.rates.memory_init_per_byte, pages * IMAGE_PAGE_BYTES));
        }
    }

    fn data(&mut self, has_images: bool) {
        if has_images && let Some(spans) = image_spans(self.module) {
            return self.images(&spans);
        }
        for segment in self.module.data.values() {
            if let Some((_, offset)) = &segment.destination {
                self.expression(offset);
                self.pay(units(self.rates.memory_init_per_byte, segment.contents.len() as u64));
            }
        }
    }
}

/// The initializer of a defined table, unless it has none or that is free.
fn charged_initializer(module: &ModuleInfo, table: TableIndex) -> Option<&ConstExpr> {
    let expr = module.table_initializers[table.as_u32().checked_sub(module.imported.tables)? as usize].as_ref()?;
    let is_free = matches!(expr.0[..], [ConstOp::RefFunc(_)]) && module.tables[table].initial <= FREE_TABLE_ELEMENTS;
    (!is_free).then_some(expr)
}

/// What the active segments span in each memory, if they can all be made into images beforehand.
fn image_spans(module: &ModuleInfo) -> Option<Vec<Range<u64>>> {
    #[derive(Clone)]
    struct Extent {
        start: u64,
        end: u64,
        bytes: u64,
    }
    let mut extents = vec![Extent { start: u64::MAX, end: 0, bytes: 0 }; module.memories.len()];
    for segment in module.data.values() {
        let Some((memory, offset)) = &segment.destination else { continue };
        let bytes = segment.contents.len();
        let size = module.memories[*memory].initial.saturating_mul(module.page_bytes(*memory));
        let is_defined = memory.as_u32() >= module.imported.memories;
        let end = literal_end(offset, bytes).filter(|&end| is_defined && end <= size)?;
        if bytes > 0 {
            if module.page_bytes(*memory) < IMAGE_PAGE_BYTES {
                return None;
            }
            let extent = &mut extents[memory.as_u32() as usize];
            extent.start = extent.start.min(end - bytes as u64);
            extent.end = extent.end.max(end);
            extent.bytes += bytes as u64;
        }
    }
    let is_dense = |extent: &Extent| extent.end.saturating_sub(extent.start) < IMAGE_SPAN.max(2 * extent.bytes);
    extents.iter().map(|extent| is_dense(extent).then_some(extent.start..extent.end)).collect()
}
