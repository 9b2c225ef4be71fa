//! The image of a large module's memory, which later runs read from the cache.

use crate::support::{Run, Scratch, TRAPPED, finish};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

const START: usize = 70_000;
const DATA_BYTES: usize = 300_000;

fn data(seed: usize) -> Vec<u8> {
    (0..DATA_BYTES).map(|index| b'a' + ((index * index + seed) % 23) as u8).collect()
}

/// `hash` reads all of the memory, and then writes to it. `wait` first writes a byte, and waits for the end of its input.
fn program(seed: usize, segment_bytes: usize, fields: &str) -> Vec<u8> {
    let segment = |(index, bytes): (usize, &[u8])| {
        format!(r#"(data (i32.const {}) "{}")"#, START + index * segment_bytes, str::from_utf8(bytes).unwrap())
    };
    let text = format!(
        r#"(module
          (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
          (memory (export "memory") 8)
          (func $hash (export "hash") (result i32) (local $at i32) (local $hash i32)
            (loop
              (local.set $hash (i32.add (i32.mul (local.get $hash) (i32.const 31)) (i32.load8_u (local.get $at))))
              (br_if 0 (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1))) (i32.const 0x80000))))
            (memory.fill (i32.const 0) (i32.const 1) (i32.const 0x80000))
            (local.get $hash))
          (func (export "wait") (result i32)
            (i32.store (i32.const 4) (i32.const 1))
            (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
            (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
            (memory.fill (i32.const 0) (i32.const 0) (i32.const 12))
            (call $hash))
          (func (export "init") (param i32) (memory.init 0 (i32.const 0) (i32.const 0) (local.get 0)) (data.drop 0))
          {} {fields})"#,
        String::from_iter(data(seed).chunks(segment_bytes).enumerate().map(segment))
    );
    wat::parse_str(text).unwrap()
}

fn hash(seed: usize) -> String {
    let memory = [vec![0; START], data(seed), vec![0; 0x80000 - START - DATA_BYTES]].concat();
    format!("{}\n", memory.iter().fold(0i32, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into())))
}

/// A file is known by its times only once it has been left alone for a while.
fn let_files_settle() {
    std::thread::sleep(Duration::from_millis(3100));
}

impl Scratch {
    /// The image that a run of the module has open, which `meddle` is given in the middle of that run.
    #[track_caller]
    fn image_in_use(&self, module: &str, seed: usize, meddle: impl Fn(&Path)) -> Option<PathBuf> {
        let mut child = self.command(&format!("--invoke wait {module}")).stdin(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let open = fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().flat_map(|it| fs::read_link(it?.path()));
        let is_image =
            |path: &PathBuf| path.extension() == Some("wager".as_ref()) && fs::metadata(path).unwrap().len() > 300_000;
        let image = open.filter(is_image).inspect(|path| meddle(path)).min();
        drop(child.stdin.take());
        Run::from(finish(child)).prints(&hash(seed));
        image
    }
}

#[test]
fn the_third_run_gets_the_data_of_its_own_file_from_the_cache() {
    let scratch = Scratch::new();
    let modules = [("one.wasm", 1, DATA_BYTES), ("two.wasm", 2, DATA_BYTES), ("many.wasm", 3, 100)];
    let scratch = modules.iter().fold(scratch, |it, &(name, seed, bytes)| it.with(name, program(seed, bytes, "")));
    let scratch = scratch.with("passive.wasm", program(4, DATA_BYTES, r#"(data "more")"#));
    let_files_settle();
    for run in 0..4 {
        for (name, seed, _) in modules {
            assert_eq!(scratch.image_in_use(name, seed, |_| {}).is_some(), run >= 2, "{name}");
        }
        assert_eq!(scratch.image_in_use("passive.wasm", 4, |_| {}), None);
    }
    for (name, seed, _) in modules {
        for options in ["", "--tier compiler", "--tier compiler", "--fuel 100000000", "--fuel 100000000"] {
            scratch.run(&format!("{options} --invoke hash {name}")).prints(&hash(seed));
            // An active segment counts as dropped.
            scratch.run(&format!("{options} --invoke init {name} 0")).prints("");
            scratch.run(&format!("{options} --invoke init {name} 1")).fails(TRAPPED, &["out of bounds"]);
        }
        scratch.run(&format!("compile -o m.cwasm {name}")).prints("");
        scratch.run("--allow-precompiled --invoke hash m.cwasm").prints(&hash(seed));
    }
    fs::write(scratch.path("one.wasm"), program(5, DATA_BYTES, "")).unwrap();
    scratch.run("--invoke hash one.wasm").prints(&hash(5));
}

#[test]
fn a_damaged_image_is_a_miss_and_is_mended() {
    let scratch = Scratch::new().with("m.wasm", program(1, 100, ""));
    let_files_settle();
    let run = || scratch.image_in_use("m.wasm", 1, |_| {});
    let [.., Some(image)] = [run(), run(), run()] else { panic!("the third run has no image") };
    let intact = fs::read(&image).unwrap();
    let end = intact.len();
    let damaged = [0, 5000, 200_000, end - 65, end - 64, end - 30, end - 24, end - 16, end - 1].map(|position| {
        let mut contents = intact.clone();
        contents[position] ^= 1;
        contents
    });
    let (first, second) = (&intact[..128 << 10], &intact[128 << 10..256 << 10]);
    let rearranged = [[second, first, &intact[256 << 10..]].concat(), intact[128 << 10..].to_vec()];
    for contents in [0, 100, end - 1].map(|len| intact[..len].to_vec()).into_iter().chain(damaged).chain(rearranged) {
        fs::write(&image, contents).unwrap();
        (0..2).for_each(|_| scratch.run("--invoke hash m.wasm").prints(&hash(1)));
        assert!(fs::read(&image).unwrap() == intact);
    }
    for contents in [vec![b'x'; end], Vec::new()] {
        fs::write(&image, &intact).unwrap();
        assert!(scratch.image_in_use("m.wasm", 1, |path| fs::write(path, &contents).unwrap()).is_some());
    }
    scratch.run("cache clear").prints("");
    assert!(scratch.entries().is_empty());
}
