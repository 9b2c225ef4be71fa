//! Decides when to record a dispatch loop, when to compile a region, and when to give either up.
//!
//! Each generic dispatch is a gain that was missed, and a share of that is spent on recording and compiling. A *round* of
//! recording ends once it meets nothing new, and yields a region or fails; failures lower the share. A region's exits are recorded too. It is compiled
//! again when they have cost enough, and is closed meanwhile if they cost more than it gains.

use super::GatedLoop;
use super::guest::PausedGuest;
use crate::exec::Unit;
use crate::tiering::thresholds::*;
use crate::tiering::{ModuleCode, compile, queue};
use crate::vm::{Paused, lock};
use rustc_hash::FxHashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Instant;
use wager_compiler::abi::{FILTER_SLOTS, GATE_SLOTS};
use wager_compiler::artifact::UnitKey;
use wager_compiler::deopt::{Exit, ExitId};
use wager_compiler::region::{Budget, Outcome, Recording, Region, SegmentId};

#[derive(Default)]
pub(super) struct State {
    recording: Option<Recording>,
    /// Counts the recordings that have been dropped. The exits of a region name segments of its own.
    epoch: u32,
    /// As last measured: all steps, and those in the dispatching function.
    steps_per_dispatch: u64,
    own_steps_per_dispatch: u64,
    /// The steps of lookahead that have been earned and not spent.
    credit: i64,
    /// The steps of all lookaheads, less what has been allowed for them over time.
    overdraft: i64,
    /// What regions could have saved since the last one was compiled, and what the next is known to cost.
    missed_gain: u64,
    price: u64,
    /// Steps since the recording last grew.
    quiet_steps: u64,
    /// Rounds in a row that gave no region.
    failures: u32,
    has_had_region: bool,
    regions: Vec<Installed>,
}

struct Installed {
    unit: Arc<Unit>,
    epoch: u32,
    size: u32,
    keys: Vec<u32>,
    segments: Vec<SegmentId>,
    exits: u64,
    exits_by_id: FxHashMap<ExitId, u32>,
    /// The steps that its exits may yet look ahead.
    allowance: u64,
    installed: Instant,
    /// Whether a successor has been asked for. If that does not replace it, it is closed.
    was_renewed: bool,
    /// When the exits were last a multiple of the window.
    window_start: Instant,
}

impl State {
    fn gain_per_dispatch(&self) -> u64 {
        DISPATCH_GAIN + self.own_steps_per_dispatch
    }

    fn allow(&mut self, steps: u64) {
        self.overdraft = self.overdraft.saturating_sub_unsigned(steps).max(-MAX_SAVED_STEPS);
    }

    /// What regions have gained pays for more of them.
    pub fn on_spared(&mut self, dispatches: u64) {
        self.allow(dispatches.saturating_mul(self.gain_per_dispatch()) / GAIN_PER_LASTING_STEP);
    }

    /// Returns whether to compile a region.
    pub fn on_sample(&mut self, module: &ModuleCode, gated: &GatedLoop, paused: &Paused<'_>) -> bool {
        let is_stressed = gated.is_stressed();
        let gain = (SAMPLE_DISPATCHES as u64 * self.gain_per_dispatch()) >> self.failures.min(MAX_ROUND_BACKOFF);
        self.missed_gain += gain;
        self.credit += (gain / GAIN_PER_LOOKAHEAD_STEP) as i64;
        self.allow(gain / MISSED_GAIN_PER_LASTING_STEP);
        if (self.credit < 0 || self.overdraft > MAX_OVERDRAFT_STEPS || self.missed_gain < self.price) && !is_stressed {
            return false;
        }
        let steps = if is_stressed {
            STRESS_LOOKAHEAD_STEPS
        } else {
            (LOOKAHEAD_DISPATCHES * self.steps_per_dispatch).clamp(MIN_LOOKAHEAD_STEPS, MAX_ROUND_STEPS / 4)
        };
        let guest = PausedGuest::new(module, paused);
        let recording = self.recording.get_or_insert_with(|| {
            Recording::new(&module.source().info, gated.func, module.bytecode(gated.func), gated.dispatch.clone())
        });
        let frame = guest.sampled_frame(gated.func, recording.header);
        let outcome = recording.look_ahead(&guest, vec![frame], Budget { steps, patience: steps });
        module.engine().lock_stats().regions.lookahead_steps += outcome.steps;
        let (round_steps, is_full) = (recording.round_steps, recording.is_full());
        let cost = outcome.steps + LOOKAHEAD_OVERHEAD_STEPS;
        self.credit = self.credit.min(steps as i64) - cost as i64;
        self.overdraft += cost as i64;
        self.quiet_steps = if outcome.new_segments == 0 { self.quiet_steps + cost } else { 0 };
        if outcome.dispatches >= MIN_MEASURED_DISPATCHES {
            self.steps_per_dispatch = outcome.steps / outcome.dispatches;
            self.own_steps_per_dispatch = outcome.own_steps / outcome.dispatches;
        }
        let is_flat = round_steps >= MIN_FLAT_STEPS
            && outcome.steps >= steps
            && outcome.new_segments as u64 * FLAT_STEPS_PER_SEGMENT > outcome.steps
            && self.regions.is_empty();
        if (is_flat || never_repeats(outcome)) && !is_stressed {
            self.fail(module, gated, &"the script has no hot part");
            self.drop_recording();
            if never_repeats(outcome) && self.failures >= MAX_FAILED_ROUNDS && !self.has_had_region {
                module.reporter.trace(gated.key(), format_args!("is no longer sampled"));
                gated.is_abandoned.store(true, Relaxed);
            }
            return false;
        }
        let has_settled = self.quiet_steps >= MIN_QUIET_STEPS.max(round_steps / 4) || round_steps >= MAX_ROUND_STEPS;
        is_stressed || has_settled || is_full || self.price > 0
    }

    /// Returns whether to compile the region again.
    pub fn on_exit(
        &mut self,
        module: &ModuleCode,
        gated: &GatedLoop,
        unit: &Unit,
        (id, exit): (ExitId, &Exit),
        paused: &Paused<'_>,
    ) -> bool {
        let Some(index) = self.regions.iter().position(|region| region.unit.start == unit.start) else { return false };
        let region = &mut self.regions[index];
        let count = region.exits_by_id.entry(id).or_default();
        *count = count.wrapping_add(1);
        region.exits += 1;
        let is_judged = region.exits.is_multiple_of(if gated.is_stressed() { STRESS_EXIT_WINDOW } else { EXIT_WINDOW });
        let is_recorded = (count.is_power_of_two() || *count <= RECORDED_EXITS) && region.allowance > 0;
        if let Some(recording) = self.recording.as_mut().filter(|_| is_recorded && region.epoch == self.epoch) {
            let started = Instant::now();
            let guest = PausedGuest::new(module, paused);
            let frames = exit.frames.iter().map(|frame| guest.exited_frame(frame)).collect();
            let patience = EXIT_PATIENCE_DISPATCHES * self.steps_per_dispatch.max(DISPATCH_GAIN);
            let outcome = recording.look_ahead(&guest, frames, Budget { steps: MIN_LOOKAHEAD_STEPS, patience });
            module.engine().lock_stats().regions.lookahead_steps += outcome.steps;
            region.allowance = region.allowance.saturating_sub(outcome.steps + LOOKAHEAD_OVERHEAD_STEPS);
            self.overdraft += outcome.steps as i64;
            region.window_start += started.elapsed();
        }
        is_judged && self.judge(module, gated, index)
    }

    /// Weighs a region's latest exits. Returns whether to compile it again while it stays in service.
    fn judge(&mut self, module: &ModuleCode, gated: &GatedLoop, index: usize) -> bool {
        let region = &mut self.regions[index];
        let interval = std::mem::replace(&mut region.window_start, Instant::now()).elapsed() / EXIT_WINDOW as u32;
        let has_cost_enough =
            gated.is_stressed() || region.exits >= u64::from(region.size / INSTRUCTIONS_PER_REGION_EXIT);
        // Where compiles block the guest, each run is to be the same, so there the clock is not asked.
        let asks_clock = !module.settings().compiles_in_place();
        let is_storm = if asks_clock { interval < CLOSING_EXIT_INTERVAL } else { has_cost_enough };
        let is_costly = has_cost_enough && interval < TOLERATED_EXIT_INTERVAL && !gated.is_compiling.load(Relaxed);
        if !is_storm && !is_costly {
            return false;
        }
        if let Some(recording) = self.recording.as_mut().filter(|_| region.epoch == self.epoch) {
            if asks_clock && region.installed.elapsed() >= LASTING_REGION_TIME {
                recording.forgive(&region.segments);
            }
            if !is_storm && !std::mem::replace(&mut region.was_renewed, true) {
                recording.renew(&region.segments);
                self.missed_gain = self.missed_gain.max(u64::MAX / 2);
                return true;
            }
        }
        module.reporter.trace(gated.key(), format_args!("has a region closed, for its exits"));
        // Generic code takes over, and its next sample starts a round.
        self.remove(module, gated, index);
        self.credit = 0;
        self.quiet_steps = 0;
        false
    }

    fn fail(&mut self, module: &ModuleCode, gated: &GatedLoop, why: &dyn Display) {
        module.reporter.trace(gated.key(), format_args!("gets no region: {why}"));
        self.failures += 1;
        self.quiet_steps = 0;
    }

    fn drop_recording(&mut self) {
        self.recording = None;
        self.epoch += 1;
    }

    fn install(&mut self, module: &ModuleCode, gated: &GatedLoop, region: &Region, epoch: u32, unit: Arc<Unit>) {
        unit.watch.set_gate(&gated.gate);
        let keys: Vec<u32> = region.root().entries.iter().map(|&entry| region.recording.key_of(entry)).collect();
        let now = Instant::now();
        // An older region has nothing to add once the new one has code for all its entries.
        while let Some(index) = self.regions.iter().position(|old| old.keys.iter().all(|&key| region.covers(key))) {
            self.remove(module, gated, index);
        }
        if self.regions.len() == MAX_REGIONS {
            self.remove(module, gated, 0);
        }
        self.regions.push(Installed {
            unit,
            epoch,
            size: region.size,
            keys,
            segments: region.root().order.clone(),
            exits: 0,
            exits_by_id: FxHashMap::default(),
            allowance: MIN_LOOKAHEAD_STEPS + EXIT_STEPS_PER_INSTRUCTION * u64::from(region.size),
            installed: now,
            was_renewed: false,
            window_start: now,
        });
        self.publish(gated);
        self.has_had_region = true;
        self.failures = 0;
    }

    fn remove(&mut self, module: &ModuleCode, gated: &GatedLoop, index: usize) {
        let removed = self.regions.remove(index);
        for key in removed.keys {
            gated.gate.regions[key as usize % GATE_SLOTS].store(0, Release);
        }
        self.publish(gated);
        module.linker.retire(removed.unit, module.engine());
    }

    /// Of two regions that want one slot, the newer gets it.
    fn publish(&self, gated: &GatedLoop) {
        let mut filter = [0; FILTER_SLOTS];
        for (key, region) in self.regions.iter().flat_map(|region| region.keys.iter().map(move |&key| (key, region))) {
            gated.gate.keys[key as usize % GATE_SLOTS].store(key, Relaxed);
            gated.gate.regions[key as usize % GATE_SLOTS].store(region.unit.start, Release);
            filter[key as usize % FILTER_SLOTS] = -1;
        }
        gated.filter.iter().zip(filter).for_each(|(word, new)| word.store(new, Relaxed));
    }
}

/// A loop that switches on data, as a lexer does, looks like a dispatch but seldom comes back to an address.
fn never_repeats(outcome: Outcome) -> bool {
    outcome.dispatches >= MIN_MEASURED_DISPATCHES * 8 && outcome.new_positions as u64 >= outcome.dispatches * 9 / 10
}

/// The gain that must have been missed before the region is compiled.
fn price(module: &ModuleCode, gated: &GatedLoop, region: &Region) -> u64 {
    let rate = match module.settings() {
        _ if gated.is_stressed() => 0,
        settings if settings.compiles_in_place() || queue::shares_the_only_core() => GAIN_PER_BLOCKING_INSTRUCTION,
        _ => GAIN_PER_REGION_INSTRUCTION,
    };
    rate * u64::from(region.size)
}

/// Makes sure that there is generic code for regions to leave for, and says whether it is ready.
fn has_generic_unit(module: &ModuleCode, gated: &GatedLoop) -> bool {
    let function = module.function(gated.func);
    let is_ready = || {
        let history = lock(&function.history);
        let unit = history.get(gated.key().osr).and_then(|state| state.unit.as_ref());
        unit.inspect(|unit| gated.on_generic_unit(unit)).is_some()
    };
    is_ready() || {
        compile::request(module, gated.key(), function, lock(&function.history));
        is_ready()
    }
}

pub(super) fn request_region(module: &ModuleCode, gated: &GatedLoop) {
    if !has_generic_unit(module, gated) {
        gated.withdraw_request();
    } else if module.settings().compiles_in_place() || !queue::push_region(module, gated.key(), &gated.heat) {
        super::compile(module, gated.func);
    }
}

pub(super) fn compile_region(module: &ModuleCode, gated: &GatedLoop) {
    let Ok(mut state) = gated.state.lock() else { return };
    let State { epoch, missed_gain, .. } = *state;
    let Some(recording) = &mut state.recording else { return };
    let region = recording.select(module, gated.is_stressed());
    match &region {
        Ok(region) if price(module, gated, region) > missed_gain => return state.price = price(module, gated, region),
        Ok(region) => recording.commit(region),
        Err(_) => recording.start_round(),
    }
    if recording.is_full() {
        state.drop_recording();
    }
    (state.quiet_steps, state.price) = (0, 0);
    gated.count_round();
    let region = match region {
        Ok(region) => region,
        Err(refusal) => return state.fail(module, gated, &refusal),
    };
    state.missed_gain = 0;
    drop(state);
    let unit = compile::compile_region(module, gated.key(), &region);
    match (gated.state.lock(), unit) {
        (Ok(mut state), Some(unit)) => state.install(module, gated, &region, epoch, unit),
        (Ok(mut state), None) => state.fail(module, gated, &"its compile failed"),
        (Err(_), _) => {}
    }
}

/// Has the sampled unit compiled again without its gate. Returns whether its frame can go on in such code.
pub(super) fn remove_gate(module: &ModuleCode, gated: &GatedLoop, sampled: &Unit) -> bool {
    let function = module.function(gated.func);
    let is_gated = |osr| Some(lock(&function.history).get(osr)?.unit.as_ref()?.artifact.dispatch.is_some());
    let request = |key: UnitKey| {
        let mut history = lock(&function.history);
        // Such a unit stays out of the cache, so a later run with another script has its gate.
        history.state(key.osr).specializes = true;
        compile::request(module, key, function, history);
    };
    if is_gated(sampled.key.osr) == Some(true) {
        request(sampled.key);
    } else if is_gated(gated.key().osr) != Some(false) {
        request(gated.key());
    } else if let Some(counter) = function.code.loop_counter(module, gated.dispatch.id) {
        counter.make_due_within(1);
        return true;
    }
    false
}
