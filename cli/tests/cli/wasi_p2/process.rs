//! Arguments, environment, exit, clocks, random bytes, and what the linkers define.

use super::guest::{FORWARDER, Host, check, guests, ok};
use serde_json::json;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;
use wager::component::{Linker, UnknownImportError};
use wager::wasi::{Deterministic, HostMonotonicClock, HostWallClock, I32Exit, p2};

#[test]
fn a_guest_starts_with_nothing() {
    for (mut guest, ()) in guests(|_| ()) {
        let stdin = ok!(guest, "stdin.get-stdin");
        check! { guest,
            "environment.get-arguments"() => =[],
            "environment.get-environment"() => =[],
            "environment.initial-cwd"() => =null,
            "preopens.get-directories"() => =[],
            "input-stream.blocking-read"(stdin, 1) => !"closed",
            "terminal-stdin.get-terminal-stdin"() => =null,
            "terminal-stdout.get-terminal-stdout"() => =null,
            "terminal-stderr.get-terminal-stderr"() => =null,
        }
    }
}

#[test]
fn a_guest_gets_its_arguments_and_environment() {
    for (mut guest, ()) in guests(|wasi| _ = wasi.args(&["a", "é"]).env("NAME", "x=y").initial_cwd("/here")) {
        check! { guest,
            "environment.get-arguments"() => =["a", "é"],
            "environment.get-environment"() => =[["NAME", "x=y"]],
            "environment.initial-cwd"() => ="/here",
        }
    }
}

#[test]
fn an_argument_that_is_not_unicode_is_named() {
    for (mut guest, ()) in guests(|wasi| _ = wasi.arg_os(OsStr::from_bytes(b"a\xff"))) {
        let message = guest.trap("environment.get-arguments", json!([]));
        assert!(message.contains(r#"the argument "a\xFF" is not UTF-8"#), "{message}");
    }
}

#[test]
fn an_exit_ends_the_call_with_its_code() {
    for (name, argument, code) in
        [("exit", json!("ok"), 0), ("exit", json!("err"), 1), ("exit-with-code", json!(200), 200)]
    {
        for (mut guest, ()) in guests(|_| ()) {
            let error = guest.try_call(&format!("exit.{name}"), json!([argument])).unwrap_err();
            assert_eq!(error.downcast::<I32Exit>().unwrap(), I32Exit(code));
        }
    }
}

struct Stopped;

impl HostWallClock for Stopped {
    fn resolution(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn now(&self) -> Duration {
        Duration::new(1_000, 5)
    }
}

impl HostMonotonicClock for Stopped {
    fn resolution(&self) -> u64 {
        7
    }

    fn now(&self) -> u64 {
        1 << 60
    }
}

#[test]
fn a_timer_is_set_by_the_hosts_clock_and_runs_in_real_time() {
    for (mut guest, ()) in guests(|wasi| _ = wasi.wall_clock(Stopped).monotonic_clock(Stopped)) {
        let soon = ok!(guest, "monotonic-clock.subscribe-instant", (1u64 << 60) + 1_000_000);
        let never = ok!(guest, "monotonic-clock.subscribe-instant", u64::MAX);
        check! { guest,
            "wall-clock.now"() => ={ "seconds": 1000, "nanoseconds": 5 },
            "wall-clock.resolution"() => ={ "seconds": 0, "nanoseconds": 1_000_000 },
            "monotonic-clock.now"() => =(1u64 << 60),
            "monotonic-clock.resolution"() => =7,
            "poll.poll"([never, soon, never, soon]) => =[1, 3],
            "pollable.ready"(soon) => =true,
            "pollable.ready"(never) => =false,
            "pollable.drop"(soon) => =null,
            "pollable.drop"(never) => =null,
        }
        assert!(guest.store.data().table.is_empty());
    }
}

#[test]
fn a_timer_is_never_early_and_a_timeout_ends_the_wait_for_one() {
    for (mut guest, ()) in guests(|_| ()) {
        let before = ok!(guest, "monotonic-clock.now").as_u64().unwrap();
        let timer = ok!(guest, "monotonic-clock.subscribe-duration", 20_000_000);
        ok!(guest, "pollable.block", timer);
        assert!(ok!(guest, "monotonic-clock.now").as_u64().unwrap() >= before + 20_000_000);
        let never = ok!(guest, "monotonic-clock.subscribe-duration", u64::MAX);
        guest.assert_times_out("pollable.block", json!([never]));
    }
}

#[test]
fn a_poll_of_nothing_or_of_too_much_ends_the_guest() {
    for count in [0, 65_537] {
        for (mut guest, ()) in guests(|_| ()) {
            let timer = ok!(guest, "monotonic-clock.subscribe-duration", 0);
            let message = guest.trap("poll.poll", json!([vec![timer; count]]));
            assert!(message.contains(&format!("1 to 65536 pollables, and there are {count}")), "{message}");
        }
    }
}

#[test]
fn random_bytes_come_from_the_hosts_generators() {
    for (mut guest, ()) in guests(|wasi| {
        wasi.secure_random(Deterministic::new(vec![b's'])).insecure_random(Deterministic::new(vec![b'i']));
        wasi.insecure_random_seed(2 << 64 | 1);
    }) {
        check! { guest,
            "random.get-random-bytes"(3) => ="sss",
            "random.get-random-u64"() => =(u64::from_le_bytes([b's'; 8])),
            "insecure.get-insecure-random-bytes"(2) => ="ii",
            "insecure.get-insecure-random-u64"() => =(u64::from_le_bytes([b'i'; 8])),
            "insecure-seed.insecure-seed"() => =[1, 2],
        }
    }
}

#[test]
fn the_systems_random_bytes_differ_and_have_a_limit() {
    for (mut guest, ()) in guests(|_| ()) {
        assert_ne!(ok!(guest, "random.get-random-bytes", 16), ok!(guest, "random.get-random-bytes", 16));
        assert_ne!(ok!(guest, "random.get-random-u64"), ok!(guest, "random.get-random-u64"));
        let message = guest.trap("random.get-random-bytes", json!([u64::MAX]));
        assert!(message.contains("`max_random_size` allows 67108864"), "{message}");
    }
}

#[test]
fn a_linker_has_only_what_was_asked_for() {
    let missing = |add: fn(&mut Linker<Host>) -> wager::Result<()>| {
        let mut linker = Linker::new(FORWARDER.engine());
        add(&mut linker).unwrap();
        let error = linker.instantiate_pre(&FORWARDER).err().unwrap().downcast::<UnknownImportError>().unwrap();
        error.item().unwrap_or(error.import()).to_owned()
    };
    assert_eq!(missing(p2::add_to_linker_sync), "network-error-code");
    assert_eq!(missing(p2::add_to_linker_async), "network-error-code");
    assert_eq!(missing(p2::add_to_linker_proxy_interfaces_sync), "wasi:cli/environment@0.2.12");
    assert_eq!(missing(p2::add_to_linker_proxy_interfaces_async), "wasi:cli/environment@0.2.12");
}
