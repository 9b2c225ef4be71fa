//! Turns the interpreter's profiles into the public ones, which speak of offsets and values instead of bytecode.

use super::gather::{foreign_name, offset, symbol};
use super::{Outcome, Site, SiteKind, State};
use crate::tiering::ModuleCode;
use wager_compiler::bytecode::{Instr, Origin, Pc};
use wager_compiler::module::{FuncIndex, Kind};
use wager_compiler::profile::{CallShape, FunctionProfile, Observed, SiteProfile, global_of_object};

pub(super) fn sites(module: &ModuleCode, func: FuncIndex, profile: &FunctionProfile) -> Vec<Site> {
    let code = module.bytecode(func);
    let counts = wager_compiler::inline::counts(code, profile);
    let site = |(&pc, seen): (&Pc, &SiteProfile)| {
        let mut local = None;
        let (kind, (state, runs, outcomes)) = match (seen, code.instrs[pc]) {
            (&SiteProfile::Branch { taken, not_taken }, _) => {
                (SiteKind::Branch, ways([taken, not_taken].into_iter().zip(["taken", "not taken"].map(String::from))))
            }
            (SiteProfile::Switch(cases), _) => {
                let label =
                    |case: usize| if case + 1 == cases.len() { "default".into() } else { format!("case {case}") };
                (SiteKind::BranchTable, ways(cases.iter().copied().zip((0..).map(label))))
            }
            (&SiteProfile::Value(value), Instr::Observe { slot, kind, origin, .. }) => {
                if matches!(origin, Origin::Parameter | Origin::LoopEntry) {
                    local = code.local_in(slot);
                }
                (kind_of(origin), single(value.and_then(|bits| value_of(module, bits, kind)), counts[pc]))
            }
            (&SiteProfile::Type(ty), _) => {
                (SiteKind::Type, single(ty.and_then(|ty| Some(plain(format!("type {}", ty.as_u32())))), counts[pc]))
            }
            (SiteProfile::Call(call), _) => {
                let state = match call.shape() {
                    CallShape::Uninitialized => return None,
                    CallShape::Monomorphic => State::Monomorphic,
                    CallShape::Polymorphic => State::Polymorphic,
                    CallShape::Megamorphic => State::Megamorphic,
                };
                let own = call.targets.iter().map(|&(target, count)| (count, function(module, target)));
                let foreign = call.foreign.iter().filter_map(|&(target, count)| {
                    let (code, func) = module.engine().targets().find(target)?;
                    Some((count, plain(foreign_name(ModuleCode::downcast(code).source(), func))))
                });
                let mut targets: Vec<_> = own.chain(foreign).collect();
                targets.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
                (SiteKind::Call, (state, call.total(), targets))
            }
            _ => return None,
        };
        let recorded: u64 = outcomes.iter().map(|&(count, _)| u64::from(count)).sum();
        let weigh = |(count, outcome)| Outcome { probability: f64::from(count) / runs as f64, ..outcome };
        Some(Site {
            offset: offset(module, func, pc),
            kind,
            local,
            state,
            runs,
            outcomes: outcomes.into_iter().map(weigh).collect(),
            unrecorded: (runs - recorded) as f64 / runs as f64,
            has_deoptimized: profile.failed_bets.contains(&pc),
        })
    };
    profile.sites.iter().filter_map(site).collect()
}

/// A site's state, its runs, of which there is at least one, and its outcomes with their counts.
type Seen = (State, u64, Vec<(u32, Outcome)>);

fn ways(all: impl Iterator<Item = (u32, String)>) -> Seen {
    let mut seen: Vec<_> = all.filter(|&(count, _)| count > 0).map(|(count, way)| (count, plain(way))).collect();
    seen.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
    let runs = seen.iter().map(|&(count, _)| u64::from(count)).sum();
    (if seen.len() == 1 { State::Constant } else { State::Generic }, runs, seen)
}

/// A generic profile has stopped counting, so its runs are those that the branches around it imply.
fn single(observed: Observed<Outcome>, implied_runs: f32) -> Seen {
    match observed {
        Observed::One { value, samples } => (State::Constant, samples.into(), vec![(samples, value)]),
        Observed::Concealed { samples } => (State::Constant, samples.into(), Vec::new()),
        _ => (State::Generic, (implied_runs as u64).max(1), Vec::new()),
    }
}

fn kind_of(origin: Origin) -> SiteKind {
    match origin {
        Origin::Parameter => SiteKind::Parameter,
        Origin::LoopEntry => SiteKind::LoopEntry,
        Origin::Load => SiteKind::Load,
        Origin::Global => SiteKind::Global,
        Origin::CallResult => SiteKind::CallResult,
    }
}

fn plain(value: String) -> Outcome {
    Outcome { value, function: None, probability: 1.0 }
}

fn function(module: &ModuleCode, func: FuncIndex) -> Outcome {
    Outcome { function: Some(func.as_u32()), ..plain(symbol(module, func).name) }
}

fn value_of(module: &ModuleCode, bits: u128, kind: Kind) -> Option<Outcome> {
    let nan = |is_negative, fraction_bits: u32| {
        format!("{}nan:{:#x}", if is_negative { "-" } else { "" }, bits % (1 << fraction_bits))
    };
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits as u64));
    Some(plain(match kind {
        Kind::I32 => (bits as i32).to_string(),
        Kind::I64 => (bits as i64).to_string(),
        Kind::F32 if single.is_nan() => nan(single.is_sign_negative(), f32::MANTISSA_DIGITS - 1),
        Kind::F64 if double.is_nan() => nan(double.is_sign_negative(), f64::MANTISSA_DIGITS - 1),
        Kind::F32 => format!("{single:?}"),
        Kind::F64 => format!("{double:?}"),
        Kind::V128 => format!("{bits:#034x}"),
        Kind::Func | Kind::Gc if bits == 0 => "null".into(),
        Kind::Func => return Some(function(module, FuncIndex::from_u32(bits as u32 - 1))),
        Kind::Gc if bits % 2 == 1 => format!("i31 {}", bits as i32 >> 1),
        Kind::Gc => format!("the object in global {}", global_of_object(bits)?.as_u32()),
    }))
}
