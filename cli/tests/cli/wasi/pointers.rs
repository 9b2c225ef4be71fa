//! Every pointer is checked.

use super::errno::*;
use super::flag::*;
use super::guest::*;
use wager::wasi::{MemoryInputPipe, MemoryOutputPipe, WasiCtxBuilder};
use wager::{Engine, Module, Trap};

#[test]
fn a_pointer_out_of_bounds_traps() {
    let mut guest = Guest::with(WasiCtxBuilder::new().arg("name").env("NAME", "value"));
    guest.host_link("sub/../sub/../file", "link");
    let fd = guest.open("file", 0, READ | WRITE).unwrap();
    for bad in [MEMORY_SIZE, -8, -1] {
        guest.vectors(&[[bad, 8]]);
        let calls: &[(&str, &[&dyn Argument])] = &[
            ("args_get", &[&bad, &DATA]),
            ("args_get", &[&OUT, &bad]),
            ("args_sizes_get", &[&OUT, &bad]),
            ("environ_get", &[&OUT, &bad]),
            ("environ_sizes_get", &[&bad, &OUT]),
            ("clock_res_get", &[&0, &bad]),
            ("clock_time_get", &[&0, &0, &bad]),
            ("fd_fdstat_get", &[&fd, &bad]),
            ("fd_filestat_get", &[&fd, &bad]),
            ("fd_prestat_get", &[&ROOT, &bad]),
            ("fd_prestat_dir_name", &[&ROOT, &bad, &9]),
            ("fd_read", &[&fd, &bad, &1, &OUT]),
            ("fd_read", &[&fd, &TABLE, &1, &OUT]),
            ("fd_read", &[&fd, &TABLE, &0, &bad]),
            ("fd_write", &[&1, &TABLE, &1, &OUT]),
            ("fd_write", &[&1, &DATA, &bad, &OUT]),
            ("fd_pread", &[&fd, &TABLE, &1, &0, &OUT]),
            ("fd_pwrite", &[&fd, &TABLE, &1, &0, &OUT]),
            ("fd_readdir", &[&ROOT, &bad, &99, &0, &OUT]),
            ("fd_seek", &[&fd, &0, &0, &bad]),
            ("fd_tell", &[&fd, &bad]),
            ("path_create_directory", &[&ROOT, &bad, &9]),
            ("path_unlink_file", &[&ROOT, &DATA, &bad]),
            ("path_filestat_get", &[&ROOT, &0, &"file", &bad]),
            ("path_open", &[&ROOT, &0, &"file", &0, &0, &0, &0, &bad]),
            ("path_readlink", &[&ROOT, &"link", &bad, &99, &OUT]),
            ("path_rename", &[&ROOT, &"file", &ROOT, &bad, &9]),
            ("poll_oneoff", &[&bad, &DATA, &1, &OUT]),
            ("poll_oneoff", &[&DATA, &bad, &1, &OUT]),
            ("poll_oneoff", &[&DATA, &DATA, &bad, &OUT]),
            ("random_get", &[&bad, &9]),
            ("random_get", &[&DATA, &bad]),
        ];
        for (name, arguments) in calls {
            let error = guest.call(name, arguments).unwrap_err();
            assert_eq!(error.downcast_ref(), Some(&Trap::MemoryOutOfBounds), "{name}");
            assert!(format!("{error:#}").contains(name));
        }
    }
    assert_eq!(guest.host_text("file"), "hello");
}

#[test]
fn the_last_bytes_of_memory_are_in_bounds() {
    let mut guest = Guest::new();
    check!(guest, fd_filestat_get(ROOT, MEMORY_SIZE - 64) => OK, random_get(MEMORY_SIZE - 1, 1) => OK);
    assert!(guest.call("fd_filestat_get", &[&ROOT, &(MEMORY_SIZE - 56)]).is_err());
}

#[test]
fn a_misaligned_pointer_ends_the_call() {
    let mut guest = Guest::new();
    for error in [guest.call("clock_time_get", &[&0, &0, &4]), guest.call("fd_write", &[&1, &2, &1, &OUT])] {
        assert!(format!("{:#}", error.unwrap_err()).contains("not aligned"));
    }
}

/// Runs a guest that copies five bytes from stdin to stdout, and returns what arrived.
fn relay(memory: &str) -> wager::Result<Vec<u8>> {
    let text = format!(
        r#"(module
             (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
             (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
             {memory}
             (data (i32.const 0) "\10\00\00\00\05\00\00\00")
             (func (export "_start")
               (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 4)))
               (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"#
    );
    let (engine, stdout) = (Engine::default(), MemoryOutputPipe::new(99));
    let mut builder = WasiCtxBuilder::new();
    builder.stdin(MemoryInputPipe::new("hello, world")).stdout(stdout.clone());
    let (mut store, instance) = instantiate(&Module::new(&engine, text)?, &mut builder);
    instance.get_typed_func::<(), ()>(&mut store, "_start")?.call(&mut store, ())?;
    Ok(stdout.contents())
}

#[test]
fn the_memory_must_be_exported() {
    for memory in [r#"(memory (export "memory") 1)"#, r#"(memory (export "memory") 1 1 shared)"#] {
        assert_eq!(relay(memory).unwrap(), b"hello");
    }
    assert!(format!("{:#}", relay("(memory 1)").unwrap_err()).contains("export its memory as `memory`"));
}

#[test]
fn a_shared_memory_takes_paths_vectors_and_large_transfers() {
    let script = "64:copy; 256:abcdef; path_open 3 0 64 4 1 66 0 0 32; 0=259; 4=3; 8=256; 12=5000000; \
                  fd_write 4 0 2 32; @32; 0=512; 8=515; fd_pread 4 0 2 1 32; @32; @512; @516";
    let shared = crate::script::module(100, script).replace(r#""memory") 100)"#, r#""memory") 100 100 shared)"#);
    let scratch = crate::support::Scratch::new().with("shared.wat", shared);
    let got = crate::script::results(&mut scratch.command("--dir . --invoke run shared.wat"));
    assert_eq!(got, [OK, OK, 5_000_003, OK, 5_000_002, i32::from_le_bytes(*b"efab"), i32::from_le_bytes(*b"cdef")]);
}
