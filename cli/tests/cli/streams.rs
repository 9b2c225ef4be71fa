//! The process's own standard streams, when they are slow, full or gone.

use crate::support::{Run, Scratch, TRAPPED};
use crate::wasi::errno;
use std::fs::{self, File};
use std::io::{self, Read, Write};

/// More than a pipe holds, with NULs, carriage returns and bytes that are not UTF-8.
fn binary_data() -> Vec<u8> {
    (0..690_001u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}

fn copies_through_small_sips(options: &str) {
    let (scratch, data) = (Scratch::new(), binary_data());
    let ((stdin, mut feed), (mut drain, stdout)) = (io::pipe().unwrap(), io::pipe().unwrap());
    let child =
        scratch.command(&format!("{options} --dir .::/d copy.wat")).stdin(stdin).stdout(stdout).spawn().unwrap();
    data.chunks(1000).for_each(|chunk| feed.write_all(chunk).unwrap());
    drop(feed);
    let (mut piped, mut sip) = (Vec::new(), [0; 100]);
    while let count @ 1.. = drain.read(&mut sip).unwrap() {
        piped.extend_from_slice(&sip[..count]);
    }
    Run::from(child.wait_with_output().unwrap()).prints("");
    assert!(piped == data && fs::read(scratch.path("copy")).unwrap() == data);
}

#[test]
fn binary_data_passes_through_slow_pipes() {
    copies_through_small_sips("");
}

#[test]
fn binary_data_passes_through_pipes_under_a_timeout() {
    copies_through_small_sips("--timeout 1h");
}

#[test]
fn binary_data_passes_through_redirected_files() {
    let scratch = Scratch::new().with("input", binary_data());
    let mut command = scratch.command("--timeout 1h --dir . copy.wat");
    command.stdin(File::open(scratch.path("input")).unwrap()).stdout(File::create(scratch.path("output")).unwrap());
    Run::from(command.output().unwrap()).prints("");
    assert!(fs::read(scratch.path("output")).unwrap() == binary_data());
}

#[test]
fn a_reader_that_leaves_is_an_error_for_the_guest() {
    for options in ["", "--timeout 1h"] {
        let scratch = Scratch::new();
        let mut child = scratch.command(&format!("{options} --invoke flood waits.wat")).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        Run::from(child.wait_with_output().unwrap()).exits(errno::PIPE, "");
    }
}

#[test]
fn a_guest_can_close_its_stdout() {
    Scratch::new().run("--invoke close-and-flood waits.wat").exits(errno::BADF, "");
}

#[test]
fn the_commands_own_output_survives_streams_that_nobody_reads() {
    let scratch = Scratch::new().with("empty.wast", "(module)");
    let gone = || io::pipe().unwrap().1;
    for (line, status) in [
        ("--invoke sum functions.wat 3 2", 1),
        ("--invoke load functions.wat -1", TRAPPED),
        ("wast empty.wast", 1),
        ("completions bash", 1),
    ] {
        // Another test's child may hold the reading end for a moment, and let a write succeed.
        let code = scratch.command(line).stdout(gone()).stderr(gone()).status().unwrap().code();
        assert!(code == Some(status) || code == Some(0), "{line}: {code:?}");
    }
}

#[test]
fn polling_stdin_tells_how_much_there_is() {
    let scratch = Scratch::new();
    let (stdin, mut feed) = io::pipe().unwrap();
    feed.write_all(b"abc").unwrap();
    Run::from(scratch.command("--invoke poll-stdin waits.wat").stdin(stdin).output().unwrap()).prints("3\n0\n");
}

#[test]
fn polling_stdin_tells_when_it_has_ended() {
    let scratch = Scratch::new();
    let stdin = io::pipe().unwrap().0;
    Run::from(scratch.command("--invoke poll-stdin waits.wat").stdin(stdin).output().unwrap()).prints("0\n1\n");
}
