//! Copies and fills of a short length that is known only at run time, between addresses that have been checked.
//!
//! Each size class takes two pieces, one at each end, which overlap in the middle. So no byte outside the range is
//! touched, and no length needs a loop over single bytes.

use super::lower::{Lowering, POINTER, TRUSTED};
use crate::bytecode::Access;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, types};

const VECTOR_BYTES: i64 = 16;

/// What a move writes.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// The bytes at this address, which may overlap the destination.
    Address(ir::Value),
    /// This integer of 64 bits or vector, again and again.
    Pattern(ir::Value),
}

#[derive(Clone, Copy)]
pub(super) struct Move {
    pub to: ir::Value,
    pub source: Source,
    pub bytes: ir::Value,
    /// A power of two that divides `bytes`. A pattern repeats after this many.
    pub element_bytes: u32,
    pub max_bytes: u64,
    /// Whether `bytes` is known to be `max_bytes`.
    pub is_exact: bool,
}

impl Lowering<'_> {
    /// Repeats an element until it fills 64 bits.
    pub fn pattern(&mut self, element: ir::Value, access: Access) -> Source {
        let mut bits = match self.b.func.dfg.value_type(element).bytes() {
            16 => return Source::Pattern(element),
            8 => return Source::Pattern(self.reinterpret(element, types::I64)),
            _ => self.reinterpret(element, types::I32),
        };
        let mask = u64::MAX >> (64 - 8 * access.bytes);
        if access.bytes < 4 {
            bits = self.b.ins().band_imm_u(bits, mask as i64);
        }
        let wide = self.b.ins().uextend(types::I64, bits);
        Source::Pattern(self.b.ins().imul_imm_s(wide, (u64::MAX / mask) as i64))
    }

    /// Ends the current block, and goes on in a new one.
    pub fn short_move(&mut self, work: Move) {
        let done = self.new_block(false);
        let classes = [16u32, 8, 4, 2, 1].into_iter().filter(|&class| class >= work.element_bytes);
        for class in classes.filter(|&class| u64::from(class) <= work.max_bytes) {
            if work.is_exact {
                self.move_class(work, class);
                break;
            }
            let [reached, smaller] = [(); 2].map(|()| self.new_block(false));
            let is_reached = self.b.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, work.bytes, i64::from(class));
            self.b.ins().brif(is_reached, reached, &[], smaller, &[]);
            self.b.switch_to_block(reached);
            self.move_class(work, class);
            self.b.ins().jump(done, &[]);
            self.b.switch_to_block(smaller);
        }
        self.b.ins().jump(done, &[]);
        self.b.switch_to_block(done);
    }

    /// The move has at least `class` bytes and, unless those make a vector, fewer than twice as many.
    fn move_class(&mut self, work: Move, class: u32) {
        let is_vector = i64::from(class) == VECTOR_BYTES;
        let ty = if is_vector { types::I8X16 } else { ir::Type::int_with_byte_size(class as u16).unwrap_or(types::I8) };
        let source = match work.source {
            Source::Pattern(bits) if self.b.func.dfg.value_type(bits) == ty => work.source,
            Source::Pattern(bits) if is_vector => {
                let lanes = self.b.ins().splat(types::I64X2, bits);
                Source::Pattern(self.reinterpret(lanes, ty))
            }
            Source::Pattern(bits) => Source::Pattern(self.b.ins().ireduce(ty, bits)),
            Source::Address(_) => work.source,
        };
        let work = Move { source, ..work };
        if is_vector && work.max_bytes > 2 * VECTOR_BYTES as u64 {
            return self.move_vectors(work);
        }
        let is_single = !is_vector && class == work.element_bytes || work.max_bytes == u64::from(class);
        let last = (!is_single).then(|| self.b.ins().iadd_imm_s(work.bytes, -i64::from(class)));
        let head = self.read_piece(work, ty, None);
        if last.is_some() {
            let tail = self.read_piece(work, ty, last);
            self.write_piece(work, tail, last);
        }
        self.write_piece(work, head, None);
    }

    /// Goes in the direction in which no piece overwrites what a later one reads. The piece at the far end may overlap
    /// the one before it, so it is read first.
    fn move_vectors(&mut self, work: Move) {
        let zero = self.b.ins().iconst(POINTER, 0);
        let last = self.b.ins().iadd_imm_s(work.bytes, -VECTOR_BYTES);
        let done = self.new_block(false);
        if let Source::Address(from) = work.source {
            let [downward, upward] = [(); 2].map(|()| self.new_block(false));
            let distance = self.b.ins().isub(work.to, from);
            let is_ahead = self.b.ins().icmp(IntCC::UnsignedLessThan, distance, work.bytes);
            self.b.ins().brif(is_ahead, downward, &[], upward, &[]);
            self.b.switch_to_block(downward);
            self.sweep(work, [last, zero], -VECTOR_BYTES);
            self.b.ins().jump(done, &[]);
            self.b.switch_to_block(upward);
        }
        self.sweep(work, [zero, last], VECTOR_BYTES);
        self.b.ins().jump(done, &[]);
        self.b.switch_to_block(done);
    }

    fn sweep(&mut self, work: Move, [first, end]: [ir::Value; 2], step: i64) {
        let far = self.read_piece(work, types::I8X16, Some(end));
        let [round, finish] = [(); 2].map(|()| self.new_block(false));
        let offset = self.b.append_block_param(round, POINTER);
        self.b.ins().jump(round, &[first.into()]);

        self.b.switch_to_block(round);
        let piece = self.read_piece(work, types::I8X16, Some(offset));
        self.write_piece(work, piece, Some(offset));
        let next = self.b.ins().iadd_imm_s(offset, step);
        let short_of = if step > 0 { IntCC::SignedLessThan } else { IntCC::SignedGreaterThan };
        let goes_on = self.b.ins().icmp(short_of, next, end);
        self.b.ins().brif(goes_on, round, &[next.into()], finish, &[]);

        self.b.switch_to_block(finish);
        self.write_piece(work, far, Some(end));
    }

    fn read_piece(&mut self, work: Move, ty: ir::Type, offset: Option<ir::Value>) -> ir::Value {
        match work.source {
            Source::Pattern(bits) => bits,
            Source::Address(from) => {
                let address = offset.map_or(from, |offset| self.b.ins().iadd(from, offset));
                self.b.ins().load(ty, TRUSTED, address, 0)
            }
        }
    }

    fn write_piece(&mut self, work: Move, piece: ir::Value, offset: Option<ir::Value>) {
        let address = offset.map_or(work.to, |offset| self.b.ins().iadd(work.to, offset));
        self.b.ins().store(TRUSTED, piece, address, 0);
    }
}
