//! The profiler that the host drives itself, from its callbacks, where a [`Sampler`](super::Sampler) uses a signal.

use super::firefox::{self, timestamp};
use super::gather::{printable_name, symbol};
use crate::{AsContext, CallHook, Engine, Module, Result, exec};
use fxprof_processed_profile::{
    CategoryHandle, FrameHandle, MarkerTiming, ProcessHandle, Profile, StackHandle, StaticSchemaMarker,
    StaticSchemaMarkerField, StringHandle, ThreadHandle,
};
use rustc_hash::FxHashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use wager_compiler::module::FuncIndex;

/// Collects one guest's call stacks whenever the host asks, for the Firefox profiler.
///
/// Samples are usually taken in an [epoch's callback](crate::Store::epoch_deadline_callback), so they fall only where
/// code polls, such as at the start of a function or a loop. The file names the functions of the modules that were
/// given, and holds nothing else of the host's or of other modules.
///
/// ```
/// use std::time::Duration;
/// use wager::{Caller, Engine, Func, GuestProfiler, Instance, Module, Store};
///
/// let engine = Engine::default();
/// let module = Module::new(&engine, r#"(module (import "" "" (func)) (func $begin (call 0)) (start $begin))"#)?;
/// let profiler = GuestProfiler::new(&engine, "demo", Duration::from_millis(1), [("demo".into(), module.clone())])?;
/// let mut store = Store::new(&engine, Some(profiler));
/// let sample = Func::wrap(&mut store, |mut caller: Caller<'_, Option<GuestProfiler>>| {
///     let mut profiler = caller.data_mut().take().unwrap();
///     profiler.sample(&caller, Duration::ZERO);
///     *caller.data_mut() = Some(profiler);
/// });
/// Instance::new(&mut store, &module, &[sample.into()])?;
///
/// let mut file = Vec::new();
/// store.into_data().unwrap().finish(&mut file)?;
/// assert!(String::from_utf8(file)?.contains("begin"));
/// # Ok::<(), wager::Error>(())
/// ```
pub struct GuestProfiler {
    profile: Profile,
    process: ProcessHandle,
    thread: ThreadHandle,
    start: Instant,
    modules: Vec<(String, Module)>,
    /// By the index of the module.
    frames: FxHashMap<(usize, FuncIndex), FrameHandle>,
}

impl GuestProfiler {
    /// Starts the profile's clock. `interval` tells the viewer how often samples are meant to be taken. Frames of any
    /// module but these, which come with their names, are left out.
    ///
    /// # Errors
    /// If a module belongs to another engine.
    pub fn new(
        engine: &Engine,
        module_name: &str,
        interval: Duration,
        modules: impl IntoIterator<Item = (String, Module)>,
    ) -> Result<Self> {
        let modules: Vec<_> = modules.into_iter().collect();
        modules.iter().try_for_each(|(_, module)| engine.ensure_same(module.engine(), "module"))?;
        let mut profile = firefox::new_profile(module_name, SystemTime::now(), interval);
        let process = profile.add_process(module_name, 0, timestamp(Duration::ZERO));
        let thread = profile.add_thread(process, 0, timestamp(Duration::ZERO), true);
        Ok(Self { profile, process, thread, start: Instant::now(), modules, frames: FxHashMap::default() })
    }

    /// Notes the store's present call stack. `delta` is the processor time since the last sample, or zero.
    pub fn sample(&mut self, store: impl AsContext, delta: Duration) {
        let (now, stack) = (timestamp(self.start.elapsed()), self.stack(store));
        self.profile.add_sample(self.thread, now, stack, delta.into(), 1);
    }

    /// Marks the start or the end of a call to the host. It is meant for a [call hook](crate::Store::call_hook).
    pub fn call_hook(&mut self, store: impl AsContext, kind: CallHook) {
        let now = timestamp(self.start.elapsed());
        match kind {
            CallHook::CallingHost => {
                let stack = self.stack(store);
                let marker = self.profile.add_marker(self.thread, MarkerTiming::IntervalStart(now), HostCall);
                self.profile.set_marker_stack(self.thread, marker, stack);
            }
            CallHook::ReturningFromHost => {
                self.profile.add_marker(self.thread, MarkerTiming::IntervalEnd(now), HostCall);
            }
            CallHook::CallingWasm | CallHook::ReturningFromWasm => {}
        }
    }

    /// Writes the profile as JSON, for <https://profiler.firefox.com>.
    ///
    /// # Errors
    /// If `output` fails.
    pub fn finish(mut self, output: impl std::io::Write) -> Result<()> {
        let now = timestamp(self.start.elapsed());
        self.profile.set_thread_end_time(self.thread, now);
        self.profile.set_process_end_time(self.process, now);
        firefox::write(&self.profile, output)
    }

    fn stack(&mut self, store: impl AsContext) -> Option<StackHandle> {
        let mut stack = None;
        let running = exec::capture_all_frames(&store.as_context().0.vm);
        for exec::Frame { module: source, func, .. } in running.into_iter().rev() {
            let is_its = |(_, module): &(String, Module)| Arc::ptr_eq(module.code().source(), &source);
            let Some(index) = self.modules.iter().position(is_its) else { continue };
            let frame = *self.frames.entry((index, func)).or_insert_with(|| {
                let (module_name, module) = &self.modules[index];
                let mut label = symbol(module.code(), func).name;
                // The viewer merges functions that have one name.
                label.extend((index > 0).then(|| format!(" ({})", printable_name(module_name))));
                firefox::frame(&mut self.profile, self.thread, &label, CategoryHandle::OTHER)
            });
            stack = Some(self.profile.intern_stack(self.thread, stack, frame));
        }
        stack
    }
}

impl fmt::Debug for GuestProfiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GuestProfiler").field("modules", &self.modules).finish_non_exhaustive()
    }
}

struct HostCall;

impl StaticSchemaMarker for HostCall {
    const UNIQUE_MARKER_TYPE_NAME: &'static str = "hostcall";
    const FIELDS: &'static [StaticSchemaMarkerField] = &[];

    fn name(&self, profile: &mut Profile) -> StringHandle {
        profile.intern_string(Self::UNIQUE_MARKER_TYPE_NAME)
    }

    fn category(&self, _: &mut Profile) -> CategoryHandle {
        CategoryHandle::OTHER
    }

    fn string_field_value(&self, _: u32) -> StringHandle {
        unreachable!("it has no fields")
    }

    fn number_field_value(&self, _: u32) -> f64 {
        unreachable!("it has no fields")
    }
}
