//! No sequence of WASI calls panics the host, or reads or changes anything outside the directory that was granted.
//!
//! An input starts with the guest's memory, which holds its paths and vectors. Each call then takes one byte for the
//! function and one for each argument.

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;
use tempfile::TempDir;
use wager::wasi::p1::{self, WasiP1Ctx};
use wager::wasi::{FsPerms, MemoryInputPipe, MemoryOutputPipe, WasiCtxBuilder};
use wager::*;

const MEMORY_BYTES: usize = 128;

/// Each with its parameters: `i` for 32 bits and `I` for 64.
const FUNCTIONS: &str = "path_open:iiiiiIIii fd_read:iiii fd_write:iiii path_symlink:iiiii path_link:iiiiiii
    path_rename:iiiiii path_readlink:iiiiii path_create_directory:iii path_remove_directory:iii path_unlink_file:iii
    path_filestat_get:iiiii path_filestat_set_times:iiiiIIi fd_readdir:iiiIi fd_pread:iiiIi fd_pwrite:iiiIi fd_seek:iIii
    fd_tell:ii fd_close:i fd_renumber:ii fd_fdstat_get:ii fd_fdstat_set_flags:ii fd_filestat_get:ii
    fd_filestat_set_size:iI fd_filestat_set_times:iIIi fd_prestat_get:ii fd_prestat_dir_name:iii fd_advise:iIIi
    args_get:ii args_sizes_get:ii environ_get:ii environ_sizes_get:ii clock_res_get:ii poll_oneoff:iiii";

static GUEST: LazyLock<InstancePre<WasiP1Ctx>> = LazyLock::new(|| {
    let (mut imports, mut exports) = (String::new(), String::new());
    for (name, params) in FUNCTIONS.split_whitespace().filter_map(|entry| entry.split_once(':')) {
        let types = params.replace('i', "i32 ").replace('I', "i64 ");
        let args: String = (0..params.len()).map(|index| format!("(local.get {index})")).collect();
        imports +=
            &format!(r#"(import "wasi_snapshot_preview1" "{name}" (func ${name} (param {types}) (result i32)))"#);
        exports += &format!(r#"(func (export "{name}") (param {types}) (result i32) (call ${name} {args}))"#);
    }
    let engine = Engine::new(Config::new().epoch_interruption(true).tier(Tier::Interpreter)).unwrap();
    let module = Module::new(&engine, format!(r#"(module {imports} {exports} (memory (export "memory") 1))"#)).unwrap();
    let mut linker = Linker::new(&engine);
    p1::add_to_linker_sync(&mut linker, |wasi| wasi).unwrap();
    linker.instantiate_pre(&module).unwrap()
});

/// Small numbers, addresses about the memory's end, and numbers near the largest.
fn argument(byte: u8) -> i64 {
    match byte {
        0..224 => byte.into(),
        224..240 => (1 << 16) + i64::from(byte) - 236,
        _ => (byte as i8).into(),
    }
}

pub fn run(input: &[u8]) {
    let Some((contents, mut calls)) = input.split_at_checked(MEMORY_BYTES) else { return };
    let outer = TempDir::new().unwrap();
    let (granted, hidden) = (outer.path().join("d"), outer.path().join("s"));
    // No input can hold this, as it could a constant.
    let secret = outer.path().file_name().unwrap().as_encoded_bytes();
    fs::create_dir(&granted).unwrap();
    fs::write(&hidden, secret).unwrap();
    std::os::unix::fs::symlink("../s", granted.join("l")).unwrap();
    let outside = || [outer.path(), &hidden].map(|path| fs::symlink_metadata(path).unwrap().modified().unwrap());
    let before = outside();

    let mut wasi = WasiCtxBuilder::new();
    wasi.arg("guest").env("NAME", "value").stdin(MemoryInputPipe::new("input")).stdout(MemoryOutputPipe::new(100));
    wasi.preopened_dir(&granted, ".", FsPerms::ReadWrite).unwrap();
    let mut store = Store::new(GUEST.module().engine(), wasi.build_p1());
    let instance = GUEST.instantiate(&mut store).unwrap();
    let memory = instance.get_memory(&mut store, "memory").unwrap();
    memory.write(&mut store, 0, contents).unwrap();
    store.set_timeout(Duration::from_millis(20)).unwrap();

    let functions: Vec<_> = FUNCTIONS.split_whitespace().filter_map(|entry| entry.split_once(':')).collect();
    while let Some(&choice) = calls.split_off_first() {
        let (name, params) = functions[usize::from(choice) % functions.len()];
        let Some(bytes) = calls.split_off(..params.len()) else { break };
        let value = |(ty, &byte)| if ty == 'i' { Val::I32(argument(byte) as i32) } else { Val::I64(argument(byte)) };
        let args: Vec<_> = params.chars().zip(bytes).map(value).collect();
        _ = instance.get_func(&mut store, name).unwrap().call(&mut store, &args, &mut [Val::I32(0)]);
    }
    assert!(
        !memory.data(&store)[..1024].windows(secret.len()).any(|bytes| bytes == secret),
        "the guest has read outside"
    );
    assert_eq!((outside(), fs::read(&hidden).unwrap()), (before, secret.to_vec()), "the guest has written outside");
}

pub fn seeds() -> Vec<Vec<u8>> {
    // A vector for 32 bytes at 64, and paths at 8, 9, 10 and 14.
    let mut memory = [&[64, 0, 0, 0, 32, 0, 0, 0], &b"fl../sa/../f"[..]].concat();
    memory.resize(MEMORY_BYTES, 0);
    let open = |path, length, how| vec![0, 3, 1, path, length, how, 255, 255, 0, 120];
    let (read, write) = (vec![1, 4, 0, 1, 124], vec![2, 4, 0, 1, 124]);
    [
        [open(8, 1, 1), write, open(14, 6, 0)],
        [open(9, 1, 0), open(10, 4, 0), read.clone()],
        [vec![3, 10, 4, 3, 8, 1, 7, 3, 14, 1], open(8, 1, 0), read],
    ]
    .map(|calls| [memory.clone(), calls.concat()].concat())
    .into()
}
