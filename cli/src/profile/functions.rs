//! The list of hot functions that the terminal and the page both show: the guest's, the host's and the runtime's work.

use std::cmp::Reverse;
use std::collections::HashMap;
use wager::profile::{FrameKind, Function, Profile, SampledFunction, Stacks, Symbol};

/// A caller or a callee.
pub struct Neighbour {
    pub name: String,
    /// Of the function's total time.
    pub share: f64,
}

pub struct HotFunction<'a> {
    pub name: String,
    /// Its tier, or whose it is.
    pub tier: String,
    pub self_share: f64,
    pub total_share: f64,
    /// Without the function itself, as are the callees.
    pub callers: Vec<Neighbour>,
    pub callees: Vec<Neighbour>,
    /// If the module defines it.
    pub function: Option<&'a Function>,
}

/// WASI's functions are known by their names alone.
pub fn name(function: &SampledFunction) -> String {
    match &function.module {
        Some(module) if !module.starts_with("wasi") => format!("{} ({module})", function.name),
        _ => function.name.clone(),
    }
}

pub fn symbol_name(Symbol { name, module, .. }: &Symbol) -> String {
    module.as_ref().map_or_else(|| name.clone(), |module| format!("{name} ({module})"))
}

/// What tells a function from the others of a profile.
pub fn key(symbol: &Symbol) -> (Option<&str>, u32) {
    (symbol.module.as_deref(), symbol.index)
}

/// By their own time. Those that no sample has met follow, by their work in the interpreter.
pub fn hottest(profile: &Profile) -> Vec<HotFunction<'_>> {
    let mut unsampled: HashMap<_, _> = profile.functions.iter().map(|it| (key(&it.symbol), it)).collect();
    let mut list = Vec::new();
    if let Some(stacks) = &profile.stacks {
        let kinds: HashMap<_, _> = stacks.nodes.iter().map(|node| (node.function, node.kind)).collect();
        let callees = callees(stacks);
        for (index, sampled) in stacks.functions.iter().enumerate() {
            if kinds[&index] == FrameKind::Omitted && sampled.self_samples == 0 {
                continue;
            }
            let function = sampled.index.and_then(|index| unsampled.remove(&(sampled.module.as_deref(), index)));
            let neighbour = |(other, samples): (usize, u64)| {
                let share = samples as f64 / sampled.total_samples as f64;
                (other != index).then(|| Neighbour { name: name(&stacks.functions[other]), share })
            };
            list.push(HotFunction {
                name: name(sampled),
                tier: function.map_or_else(|| kinds[&index].to_string(), |function| function.tier.to_string()),
                self_share: sampled.self_samples as f64 / stacks.samples.len() as f64,
                total_share: sampled.total_samples as f64 / stacks.samples.len() as f64,
                callers: sampled.callers.iter().map(|it| (it.function, it.samples)).filter_map(neighbour).collect(),
                callees: callees[index].iter().copied().filter_map(neighbour).collect(),
                function,
            });
        }
    }
    for function in profile.functions.iter().filter(|function| unsampled.contains_key(&key(&function.symbol))) {
        list.push(HotFunction {
            name: symbol_name(&function.symbol),
            tier: function.tier.to_string(),
            self_share: 0.0,
            total_share: 0.0,
            callers: Vec::new(),
            callees: Vec::new(),
            function: Some(function),
        });
    }
    list
}

/// For each function, those that it called, each with its samples, the most first.
fn callees(stacks: &Stacks) -> Vec<Vec<(usize, u64)>> {
    let mut callees = vec![Vec::new(); stacks.functions.len()];
    for (index, function) in stacks.functions.iter().enumerate() {
        function.callers.iter().for_each(|caller| callees[caller.function].push((index, caller.samples)));
    }
    callees.iter_mut().for_each(|list| list.sort_by_key(|&(_, samples)| Reverse(samples)));
    callees
}
