//! What the compiler records about a failed guard, and the runtime restores.
//!
//! Compiled code stores the values that are not constants in the transfer area, and tail-calls the runtime with an
//! exit's id. The runtime builds one interpreter frame for each of the exit's frames, and goes on in the innermost.

use crate::bytecode::{LoopId, Pc, Slot};
use crate::module::{FuncIndex, Kind, ModuleId};
use crate::region::SegmentId;
use serde::{Deserialize, Serialize};
use std::fmt;

crate::index_type! {
    ExitId = "exit";
}

/// Why compiled code gave up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ExitReason {
    ValueChanged,
    CallTargetChanged,
    UnseenBranch,
    TypeChanged,
    /// A base address is so near 2^32 that a sum with it could wrap.
    AddressMayWrap,
    /// A loop's unit has come round a large loop that encloses it. It is no lost bet: that loop needs its own unit.
    OuterLoop(LoopId),
    /// The fuel may run out before the next check. It is no lost bet.
    LowFuel,
    /// A unit that watches values, or a baseline one, is due to give way to one that bets. It left at a site or its
    /// entry, or at this loop's header. It is no lost bet.
    Hot(Option<LoopId>),
    /// The unit has a gate that never led anywhere, and code without one is ready. It is no lost bet.
    Superseded,
    /// The guard held, and `--stress deopt` failed it anyway.
    Stress,
}

impl fmt::Display for ExitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ValueChanged => "value changed",
            Self::CallTargetChanged => "call target changed",
            Self::UnseenBranch => "unseen branch",
            Self::TypeChanged => "type changed",
            Self::AddressMayWrap => "address may wrap",
            Self::OuterLoop(_) => "outer loop",
            Self::LowFuel => "low fuel",
            Self::Hot(_) => "hot",
            Self::Superseded => "superseded",
            Self::Stress => "stress",
        })
    }
}

/// What a guard protects: the kind of bet, and the profile site that it rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bet {
    pub reason: ExitReason,
    pub module: ModuleId,
    pub func: FuncIndex,
    pub site: Pc,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exit {
    pub bet: Bet,
    /// Outermost first.
    pub frames: Vec<ExitFrame>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExitFrame {
    pub module: ModuleId,
    pub func: FuncIndex,
    /// The next instruction to run in the innermost frame; in the others, the call that is under way.
    pub pc: Pc,
    /// In a region: the segment that the frame was in.
    pub segment: Option<SegmentId>,
    /// Slots that are not listed are dead, and become zero.
    pub values: Vec<(Slot, ExitValue)>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ExitValue {
    Constant(u64),
    /// At this slot of the transfer area. The upper half of a 32-bit value is undefined.
    Transferred(u16, Kind),
}

/// Stands in the innermost frame for a slot. The values listed under it add up to the store's fuel.
pub const FUEL_TERM: Slot = Slot::NONE;

/// Stands for a slot in the frame of a foreign function, and comes first there. Its value is the function's context.
pub const FRAME_CONTEXT: Slot = Slot::NONE_EITHER;

impl Exit {
    /// The bet, or if another module has made it, the innermost place in the unit's own that leads there.
    pub fn own_bet(&self, unit: FuncIndex) -> Bet {
        if self.bet.module == ModuleId::OWN {
            return self.bet;
        }
        let frame = self.frames.iter().rfind(|frame| frame.module == ModuleId::OWN);
        let (func, site) = frame.map_or((unit, Pc::from_u32(0)), |frame| (frame.func, frame.pc));
        Bet { module: ModuleId::OWN, func, site, ..self.bet }
    }
}

impl ExitFrame {
    /// Nothing for a frame of the unit's own instance.
    pub fn context(&self, transfer: &[u64]) -> Option<usize> {
        match *self.values.first().filter(|&&(slot, _)| slot == FRAME_CONTEXT)? {
            (_, ExitValue::Constant(bits)) => Some(bits as usize),
            (_, ExitValue::Transferred(index, _)) => Some(transfer[usize::from(index)] as usize),
        }
    }

    pub fn fuel(&self, transfer: &[u64]) -> Option<i64> {
        let term = |&(_, value): &(Slot, ExitValue)| match value {
            ExitValue::Constant(bits) => bits as i64,
            ExitValue::Transferred(index, _) => transfer[usize::from(index)] as i64,
        };
        self.values.iter().rev().take_while(|&&(slot, _)| slot == FUEL_TERM).map(term).reduce(i64::wrapping_add)
    }

    /// Fills the frame's slots, which start as zero.
    pub fn restore(&self, transfer: &[u64], slots: &mut [u64]) {
        let values = self.values.iter().skip_while(|&&(slot, _)| slot == FRAME_CONTEXT);
        for &(slot, value) in values.take_while(|&&(slot, _)| slot != FUEL_TERM) {
            let slot = slot.as_u32() as usize;
            match value {
                ExitValue::Constant(bits) => slots[slot] = bits,
                ExitValue::Transferred(index, kind) => match kind.bytes() {
                    4 => slots[slot] = u64::from(transfer[usize::from(index)] as u32),
                    8 => slots[slot] = transfer[usize::from(index)],
                    _ => slots[slot..slot + 2].copy_from_slice(&transfer[usize::from(index)..][..2]),
                },
            }
        }
    }
}
