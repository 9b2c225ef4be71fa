//! Whatever is done to an entry, the module gives its usual results. An input is a list of edits to a real entry.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use tempfile::TempDir;
use wager::*;

const GUEST: &str = r#"(module
  (func $remainder (param i32 i32) (result i32) (i32.rem_u (local.get 0) (local.get 1)))
  (func $once (result i32) (i32.const 100))
  (func (export "sum") (param $divisor i32) (result i32) (local $i i32) (local $sum i32)
    (loop $next
      (local.set $sum (i32.add (local.get $sum) (call $remainder (local.get $i) (local.get $divisor))))
      (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 10))))
    (i32.add (local.get $sum) (call $once))))"#;

/// The name and the contents of an entry that two runs have filled.
static ENTRY: LazyLock<(PathBuf, Vec<u8>)> = LazyLock::new(|| {
    let directory = TempDir::new().unwrap();
    (0..2).for_each(|_| check(directory.path()));
    let entry = fs::read_dir(directory.path()).unwrap().next().unwrap().unwrap();
    (entry.file_name().into(), fs::read(entry.path()).unwrap())
});

fn check(directory: &Path) {
    let engine = Engine::new(Config::new().cache_dir(directory).stress([Stress::TierUp])).unwrap();
    let mut store = Store::new(&engine, ());
    let instance = Instance::new(&mut store, &Module::new(&engine, GUEST).unwrap(), &[]).unwrap();
    assert_eq!(instance.get_typed_func::<i32, i32>(&mut store, "sum").unwrap().call(&mut store, 4).unwrap(), 113);
}

pub fn run(input: &[u8]) {
    let (name, mut contents) = ENTRY.clone();
    for &[edit, low, high, value] in input.as_chunks().0.iter().take(32) {
        let at = usize::from(u16::from_le_bytes([low, high])) % contents.len().max(1);
        match edit % 4 {
            0 => contents.truncate(at),
            1 => contents.insert(at, value),
            2 => contents.extend_from_within(at..contents.len().min(at + usize::from(value))),
            _ => contents.get_mut(at).into_iter().for_each(|byte| *byte = value),
        }
    }
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join(name), contents).unwrap();
    // The second run reads what the first has made of it.
    (0..2).for_each(|_| check(directory.path()));
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![vec![], vec![3, 32, 0, 0xff, 3, 33, 0, 0xff], vec![3, 200, 0, 1, 1, 0, 1, 1]]
}
