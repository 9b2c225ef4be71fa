//! Ctrl-C and its like still write the profile and the statistics, and then end the process as they would any other.

use crate::script::module;
use crate::support::{Scratch, finish, full_pipe};
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

/// Starts a guest, and waits for it to say that it runs.
fn start(command: &mut Command) -> Child {
    let mut child = command.spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 4]).unwrap();
    child
}

fn scratch() -> Scratch {
    let reads = module(1, "fd_write 1 0 1 8; fd_read 0 0 1 8");
    let spins = reads.replace("(call $fd_read)", "(loop (br 0)) (call $fd_read)");
    Scratch::new().with("reads.wat", reads).with("spins.wat", spins)
}

#[test]
fn reports_are_written_whether_the_guest_computes_or_waits() {
    for (signal, guest) in
        [(Signal::INT, "spins"), (Signal::INT, "reads"), (Signal::TERM, "spins"), (Signal::HUP, "reads")]
    {
        let scratch = scratch();
        let (stdin, _silent) = io::pipe().unwrap();
        let line = format!("profile --json p.json --html p.html --stats stats.json --invoke run {guest}.wat");
        let child = start(scratch.command_under("env --default-signal", &line).stdin(stdin));
        kill_process(Pid::from_child(&child), signal).unwrap();
        let output = finish(child);
        assert_eq!(output.status.signal(), Some(signal.as_raw()));
        let report = String::from_utf8_lossy(&output.stderr);
        assert!(report.contains("Hottest functions") && report.contains("takes no samples") != cfg!(native));
        let profile: serde_json::Value = serde_json::from_slice(&fs::read(scratch.path("p.json")).unwrap()).unwrap();
        assert_eq!(profile["time"]["microseconds"].as_u64().unwrap() > 0, cfg!(native));
        assert!(fs::metadata(scratch.path("p.html")).unwrap().len() > 0);
        assert_eq!(scratch.stat("failed_compilations"), 0);
    }
}

#[test]
fn a_stalled_stderr_does_not_keep_the_process_alive() {
    let scratch = scratch();
    let (_reader, full) = full_pipe();
    let child = start(scratch.command("profile --json p.json --invoke run spins.wat").stderr(full));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(finish(child).status.signal(), Some(Signal::TERM.as_raw()));
    assert!(fs::metadata(scratch.path("p.json")).unwrap().len() > 0);
}

#[test]
fn a_signal_that_the_parent_ignores_or_blocks_stays_without_effect() {
    for parent in ["env --ignore-signal=HUP", "env --block-signal=HUP"] {
        let scratch = scratch();
        let child = start(&mut scratch.command_under(parent, "--stats stats.json --invoke run spins.wat"));
        for signal in [Signal::HUP, Signal::TERM] {
            kill_process(Pid::from_child(&child), signal).unwrap();
        }
        assert_eq!(finish(child).status.signal(), Some(Signal::TERM.as_raw()));
        assert_eq!(scratch.stat("failed_compilations"), 0);
    }
}
