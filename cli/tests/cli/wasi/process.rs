//! Arguments, environment, clocks, randomness, exit, and streams in memory.

use super::errno::*;
use super::guest::*;
use std::time::SystemTime;
use wager::wasi::{I32Exit, MemoryInputPipe, MemoryOutputPipe, WasiCtxBuilder};
use wager::{Config, Engine, Module, Stress};

#[test]
fn a_guest_starts_with_nothing() {
    let mut guest = Guest::new();
    guest.put(OUT, &[0xff; 16]);
    check!(guest, args_sizes_get(OUT, OUT + 4) => OK, environ_sizes_get(OUT + 8, OUT + 12) => OK);
    assert_eq!(guest.bytes(OUT, 16), [0; 16]);
    check!(guest, args_get(0, 0) => OK, environ_get(0, 0) => OK);
    assert_eq!(guest.read(0, 9), Ok(String::new()));
    assert_eq!((guest.write(1, "lost"), guest.write(2, "lost")), (Ok(4), Ok(4)));
}

#[test]
fn arguments_are_laid_out_for_c() {
    let mut guest = Guest::with(WasiCtxBuilder::new().arg("name").args(&["", "é"]));
    check!(guest, args_sizes_get(OUT, OUT + 4) => OK, args_get(TABLE, DATA) => OK);
    assert_eq!((guest.i32(OUT), guest.i32(OUT + 4)), (3, 9));
    assert_eq!([0, 4, 8].map(|at| guest.i32(TABLE + at) - DATA), [0, 5, 6]);
    assert_eq!(guest.text(DATA, 9), "name\0\0é\0");
}

#[test]
fn a_later_variable_replaces_an_earlier() {
    let mut guest = Guest::with(WasiCtxBuilder::new().envs(&[("A", "0"), ("B", "x=y")]).env("A", "1"));
    check!(guest, environ_sizes_get(OUT, OUT + 4) => OK, environ_get(TABLE, DATA) => OK);
    assert_eq!((guest.i32(OUT), guest.text(DATA, guest.i32(OUT + 4))), (2, "B=x=y\0A=1\0".to_owned()));
}

#[test]
fn arguments_and_environment_can_be_inherited() {
    let mut guest = Guest::with(WasiCtxBuilder::new().inherit_args().inherit_env());
    check!(guest, args_sizes_get(OUT, DATA) => OK, environ_sizes_get(OUT + 4, DATA) => OK);
    assert_eq!(guest.i32(OUT) as usize, std::env::args_os().len());
    assert_eq!(guest.i32(OUT + 4) as usize, std::env::vars_os().count());
}

#[test]
fn the_wall_clock_is_the_hosts() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let (mut guest, before) = (Guest::new(), now());
    check!(guest, clock_time_get(0, 0, OUT) => OK);
    assert!((before..=now()).contains(&guest.u64(OUT)));
}

#[test]
fn the_other_clocks_never_go_back() {
    let mut guest = Guest::new();
    for clock in 1..4 {
        check!(guest, clock_time_get(clock, 0, OUT) => OK, clock_time_get(clock, 0, OUT + 8) => OK);
        assert!(0 < guest.u64(OUT) && guest.u64(OUT) <= guest.u64(OUT + 8));
    }
}

#[test]
fn four_clocks_have_a_resolution() {
    let mut guest = Guest::new();
    for clock in 0..4 {
        check!(guest, clock_res_get(clock, OUT) => OK);
        assert!(guest.u64(OUT) > 0);
    }
    check!(guest, clock_res_get(4, OUT) => INVAL, clock_time_get(4, 0, OUT) => INVAL);
}

#[test]
fn random_bytes_fill_just_the_buffer() {
    let mut guest = Guest::new();
    check!(guest, random_get(DATA, 10_000) => OK, random_get(MEMORY_SIZE, 0) => OK);
    let pieces: std::collections::HashSet<_> = guest.bytes(DATA, 10_000).chunks(16).collect();
    assert!(pieces.len() == 625 && !pieces.contains(&[0; 16][..]));
    assert_eq!((guest.u64(DATA - 8), guest.u64(DATA + 10_000)), (0, 0));
}

#[test]
fn there_are_no_signals_or_sockets() {
    let mut guest = Guest::new();
    check!(guest, sched_yield() => OK, proc_raise(9) => NOTSUP);
    for (fd, errno) in [(1, NOTSOCK), (ROOT, NOTSOCK), (CLOSED, BADF)] {
        check!(guest,
            sock_accept(fd, 0, OUT) => errno,
            sock_recv(fd, TABLE, 0, 0, OUT, OUT + 4) => errno,
            sock_send(fd, TABLE, 0, 0, OUT) => errno,
            sock_shutdown(fd, 1) => errno,
        );
    }
}

#[test]
fn exit_is_an_error_that_holds_the_code() {
    let engine = Engine::new(Config::new().stress([Stress::TierUp, Stress::Deopt])).unwrap();
    let text = r#"(module (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
                    (func (export "exit") (param i32) (call $exit (local.get 0))))"#;
    let (mut store, instance) = instantiate(&Module::new(&engine, text).unwrap(), &mut WasiCtxBuilder::new());
    let exit = instance.get_typed_func::<i32, ()>(&mut store, "exit").unwrap();
    for code in [0, 7, 300, -1].repeat(3) {
        assert_eq!(exit.call(&mut store, code).unwrap_err().downcast_ref(), Some(&I32Exit(code)));
    }
}

#[test]
fn input_in_memory_is_read_once() {
    let mut guest = Guest::with(WasiCtxBuilder::new().stdin(MemoryInputPipe::new("abcde")));
    assert_eq!([3, 0, 3, 3].map(|length| guest.read(0, length).unwrap()), ["abc", "", "de", ""]);
}

#[test]
fn output_in_memory_stops_at_its_capacity() {
    let (stdout, stderr) = (MemoryOutputPipe::new(5), MemoryOutputPipe::new(5));
    let mut guest = Guest::with(WasiCtxBuilder::new().stdout(stdout.clone()).stderr(stderr.clone()));
    assert_eq!(["abc", "def", "g", ""].map(|text| guest.write(1, text)), [Ok(3), Ok(2), Err(IO), Ok(0)]);
    assert_eq!(guest.write(2, "oh"), Ok(2));
    assert_eq!((stdout.contents(), stderr.contents()), (b"abcde".to_vec(), b"oh".to_vec()));
}
