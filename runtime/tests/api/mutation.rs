//! The fuzzing targets, on seeded mutations of their seeds.

#[path = "../../fuzz/targets/mod.rs"]
mod targets;

#[test]
fn no_mutated_input_panics_the_host_or_leaves_the_sandbox() {
    let mut rng = fastrand::Rng::with_seed(0);
    for seed in targets::seeds() {
        targets::run(&seed);
        for _ in 0..40 {
            let mut input = seed.clone();
            input.extend([rng.u8(..), rng.u8(..), rng.u8(..4), rng.u8(..)].iter().filter(|_| seed[0] != 0));
            let at = rng.usize(1..input.len());
            input[at] = if rng.bool() { input[at] ^ 1 << rng.u8(..8) } else { rng.u8(..) };
            println!("{input:?}");
            targets::run(&input);
        }
    }
}
