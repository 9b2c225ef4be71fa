//! Each target takes any bytes, and panics only at a fault of Wager's.

mod cache;
mod loader;
mod wasi;

type Target = (fn(&[u8]), fn() -> Vec<Vec<u8>>);

const TARGETS: [Target; 3] = [(loader::run, loader::seeds), (cache::run, cache::seeds), (wasi::run, wasi::seeds)];

pub fn run(input: &[u8]) {
    if let Some((&choice, rest)) = input.split_first() {
        TARGETS[usize::from(choice) % TARGETS.len()].0(rest);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let of_target =
        |((_, seeds), choice): (&Target, u8)| seeds().into_iter().map(move |seed| [vec![choice], seed].concat());
    TARGETS.iter().zip(0..).flat_map(of_target).collect()
}
