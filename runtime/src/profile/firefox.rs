//! Writes call stacks in the format that the Firefox profiler opens.
//!
//! Frames are labels and not addresses, so the file needs no symbols and tells nothing of the host's memory.

use super::gather::printable_name;
use super::{FrameKind, SampledFunction, Stacks};
use crate::Result;
use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, Frame, FrameFlags, FrameHandle, FrameInfo, Profile, StackHandle, ThreadHandle,
    Timestamp,
};
use rustc_hash::FxHashMap;
use std::io::{BufWriter, Write};
use std::time::{Duration, SystemTime};

pub(super) fn new_profile(name: &str, start: SystemTime, interval: Duration) -> Profile {
    let mut profile = Profile::new(name, start.into(), interval.into());
    profile.set_symbolicated(true);
    profile
}

pub(super) fn timestamp(time: Duration) -> Timestamp {
    Timestamp::from_nanos_since_reference(time.as_nanos() as u64)
}

pub(super) fn frame(profile: &mut Profile, thread: ThreadHandle, name: &str, category: CategoryHandle) -> FrameHandle {
    let frame = Frame::Label(profile.intern_string(name));
    profile.intern_frame(thread, FrameInfo { frame, category_pair: category.into(), flags: FrameFlags::empty() })
}

pub(super) fn write(profile: &Profile, output: impl Write) -> Result<()> {
    let mut output = BufWriter::new(output);
    crate::with_standard_floats(|| serde_json::to_writer(&mut output, profile))?;
    Ok(output.flush()?)
}

fn category(kind: FrameKind) -> (&'static str, CategoryColor) {
    match kind {
        FrameKind::Interpreted => ("Interpreted", CategoryColor::Orange),
        FrameKind::Compiled => ("Compiled", CategoryColor::Blue),
        FrameKind::Inlined => ("Inlined", CategoryColor::LightBlue),
        FrameKind::Region => ("Region", CategoryColor::Green),
        FrameKind::Host => ("Host", CategoryColor::Purple),
        FrameKind::Runtime => ("Runtime", CategoryColor::Magenta),
        FrameKind::Omitted => ("Omitted", CategoryColor::DarkGray),
    }
}

fn label(SampledFunction { name, module, .. }: &SampledFunction) -> String {
    module.as_ref().map_or_else(|| name.clone(), |module| format!("{name} ({module})"))
}

impl Stacks {
    /// Writes a file for <https://profiler.firefox.com>, with a track for each thread and a colour for each kind of frame.
    ///
    /// # Errors
    /// If `output` fails.
    pub fn write_firefox(&self, name: &str, output: impl Write) -> Result<()> {
        let at = |microseconds| timestamp(Duration::from_micros(microseconds));
        let (name, interval) = (printable_name(name), Duration::from_micros(self.interval_microseconds));
        let age = Duration::from_micros(self.threads.iter().map(|thread| thread.end_microseconds).max().unwrap_or(0));
        let mut profile = new_profile(&name, SystemTime::now() - age, interval);
        let process = profile.add_process(&name, 0, at(0));
        let mut threads = Vec::new();
        for (thread, id) in self.threads.iter().zip(0..) {
            let handle = profile.add_thread(process, id, at(thread.start_microseconds), id == 0);
            profile.set_thread_name(handle, &thread.name);
            profile.set_thread_end_time(handle, at(thread.end_microseconds));
            threads.push(handle);
        }

        let mut categories = FxHashMap::default();
        // Each thread has its own tables.
        let mut known = FxHashMap::<(usize, usize), StackHandle>::default();
        for sample in &self.samples {
            let thread = threads[sample.thread];
            let ancestors = std::iter::successors(Some(sample.node), |&node| self.nodes[node].parent);
            let new: Vec<_> = ancestors.take_while(|&node| !known.contains_key(&(sample.thread, node))).collect();
            for &index in new.iter().rev() {
                let node = self.nodes[index];
                let (title, color) = category(node.kind);
                let category = *categories.entry(node.kind).or_insert_with(|| profile.add_category(title, color));
                let frame = frame(&mut profile, thread, &label(&self.functions[node.function]), category);
                let parent = node.parent.map(|parent| known[&(sample.thread, parent)]);
                known.insert((sample.thread, index), profile.intern_stack(thread, parent, frame));
            }
            let stack = known[&(sample.thread, sample.node)];
            profile.add_sample(thread, at(sample.microseconds), Some(stack), interval.into(), 1);
        }
        write(&profile, output)
    }
}
