//! Coverage-guided fuzzing of what reads untrusted bytes. `run.sh` builds this with libFuzzer; without that, it replays
//! the inputs that it is given. The first byte of an input chooses its target.
#![cfg_attr(fuzzing, no_main)]

mod targets;

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(
    init: {
        // Whoever runs this names the corpus, which starts with the seeds.
        let corpus = std::path::PathBuf::from(std::env::var_os("CORPUS").expect("CORPUS names a directory"));
        for (index, seed) in targets::seeds().iter().enumerate() {
            std::fs::write(corpus.join(format!("seed-{index}")), seed).expect("the corpus can be written");
        }
    },
    |input: &[u8]| targets::run(input)
);

#[cfg(not(fuzzing))]
fn main() -> std::io::Result<()> {
    let given = std::env::args_os().skip(1).map(std::fs::read).collect::<Result<Vec<_>, _>>()?;
    let inputs = if given.is_empty() { targets::seeds() } else { given };
    inputs.iter().for_each(|input| targets::run(input));
    Ok(())
}
