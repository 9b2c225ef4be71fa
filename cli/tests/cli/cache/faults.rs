//! Stale entries, damaged ones, interrupted writes and unusable directories.

use super::{HOT, LARGE, program, sum};
use crate::support::{Run, Scratch};
use rustix::process::geteuid;
use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

/// Compiles, or loads, exactly the two functions that run.
const EAGER: &str = "--tier compiler";

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn each_setting_that_shapes_code_has_entries_of_its_own() {
    let scratch = Scratch::with_program(0);
    let settings = [
        "",
        "--fuel 100000000",
        "--timeout 1h",
        "--no-guard-pages",
        "--speculate none",
        "--speculate calls",
        "--tier compiler",
        "--stress deopt",
        "--compile-only 2",
    ];
    for options in settings {
        assert_eq!(scratch.sum(options, HOT, 7).cached, 0, "{options}");
        assert!(scratch.sum(options, HOT, 7).cached > 0, "{options}");
    }
}

#[test]
fn an_entry_under_the_name_of_another_is_a_miss() {
    let scratch = Scratch::with_program(0);
    scratch.sum(EAGER, 5, 7);
    let foreign = fs::read(scratch.entry()).unwrap();
    scratch.run("cache clear").prints("");
    scratch.sum("--tier compiler --fuel 1000", 5, 7);
    fs::write(scratch.entry(), foreign).unwrap();
    assert_eq!(scratch.sum("--tier compiler --fuel 1000", 5, 7).cached, 0);
}

#[test]
fn a_module_rewritten_at_the_same_size_and_time_is_noticed() {
    // A file is known by its times only once it has been left alone for a while.
    for (padding, age) in [(0, 0), (LARGE, 0), (LARGE, 4)] {
        let scratch = Scratch::with_program(padding);
        std::thread::sleep(Duration::from_secs(age));
        let rewrite = |contents: &[u8]| {
            let mut file = File::options().write(true).open(scratch.path("m.wasm")).unwrap();
            let before = file.metadata().unwrap();
            assert_eq!(before.len(), contents.len() as u64);
            file.write_all(contents).unwrap();
            file.set_modified(before.modified().unwrap()).unwrap();
        };
        scratch.sum(EAGER, 5, 7);
        assert_eq!(scratch.sum(EAGER, 5, 7).cached, 2);
        let mut contents = program(2, padding);
        rewrite(&contents);
        std::thread::sleep(Duration::from_secs(age));
        assert_eq!(scratch.counts("--tier compiler --invoke sum m.wasm 5 7", &sum(5, 7, 2)).cached, 0);

        // `unreachable` becomes `drop`, in a function that does not run.
        let body = contents.windows(4).rposition(|bytes| bytes == [3, 0, 0, 0x0b]).unwrap();
        contents[body + 2] = 0x1a;
        rewrite(&contents);
        scratch.run("--tier compiler --invoke sum m.wasm 5 7").is_refused(&["type mismatch"]);
    }
}

#[test]
fn a_large_module_that_differs_only_after_its_code_gets_nothing_that_depends_on_that() {
    let module = |data: &str| {
        let text = format!(
            r#"(module (memory 1) (table 1 funcref) (elem (i32.const 0) $seven) (func $seven (result i32) (i32.const 7))
                 (func (export "call") (param i32) (result i32) (call_indirect (result i32) (local.get 0)))
                 (func {}) {data})"#,
            "nop ".repeat(LARGE)
        );
        wat::parse_str(text).unwrap()
    };
    let [active, passive, computed] = [
        r#"(data (i32.const 0) "four")"#,
        r#"(data "seven..")"#,
        r#"(data (offset (i32.add (i32.const 0) (i32.const 0))) "1")"#,
    ]
    .map(module);
    assert!(active.len() == passive.len() && active.len() == computed.len());
    let scratch = Scratch::new().with("a.wasm", active).with("p.wasm", passive).with("c.wasm", computed);
    let line = |name| format!("--tier compiler -W extended-const=n --invoke call {name} 0");
    for (name, cached) in [("a.wasm", 0), ("a.wasm", 2), ("p.wasm", 0), ("p.wasm", 2), ("a.wasm", 0)] {
        assert_eq!(scratch.counts(&line(name), "7\n").cached, cached, "{name}");
    }
    scratch.run(&line("c.wasm")).is_refused(&["non-constant operator"]);
}

#[test]
fn a_copy_of_a_module_is_known_by_its_contents() {
    let scratch = Scratch::with_program(LARGE).with("copy.wasm", program(1, LARGE));
    scratch.sum(EAGER, 5, 7);
    assert_eq!(scratch.counts("--tier compiler --invoke sum copy.wasm 5 7", &sum(5, 7, 1)).cached, 2);
}

#[test]
fn a_truncated_or_damaged_entry_is_a_miss_and_is_mended() {
    let scratch = Scratch::with_program(0);
    scratch.sum(EAGER, 5, 7);
    let (entry, intact) = (scratch.entry(), fs::read(scratch.entry()).unwrap());
    let truncated = [0, 40, intact.len() / 2, intact.len() - 1].map(|len| intact[..len].to_vec());
    // The header's key and pointer, and then each record and the index.
    let damaged = [0, 32, 35].into_iter().chain((64..intact.len()).step_by(23)).map(|position| {
        let mut contents = intact.clone();
        contents[position] ^= 0x55;
        contents
    });
    for contents in truncated.into_iter().chain(damaged) {
        fs::write(&entry, contents).unwrap();
        assert!(scratch.sum(EAGER, 5, 7).cached < 2);
        assert_eq!(scratch.sum(EAGER, 5, 7).cached, 2);
    }
}

#[test]
fn damage_to_profiles_or_to_a_large_modules_outline_changes_no_result() {
    let scratch = Scratch::with_program(LARGE);
    scratch.sum("", HOT, 7);
    let (entry, intact) = (scratch.entry(), fs::read(scratch.entry()).unwrap());
    for position in (64..intact.len().min(320)).step_by(32) {
        let mut contents = intact.clone();
        contents[position] ^= 0x55;
        fs::write(&entry, contents).unwrap();
        scratch.sum("", HOT, 13);
    }
    scratch.settle(HOT, 13);
}

#[test]
fn a_write_that_is_cut_short_leaves_the_entry_as_it_was() {
    let scratch = Scratch::with_program(0);
    scratch.sum(EAGER, 5, 7);
    let (entry, before) = (scratch.entry(), fs::read(scratch.entry()).unwrap());
    scratch.run("compile --tier compiler m.wasm").prints("");
    let after = fs::read(&entry).unwrap();
    assert_eq!(before[64..], after[64..before.len()], "a save only appends, and then writes the header");
    // A killed process leaves some of what it appended, or a draft.
    fs::write(entry.with_extension("1234.wager"), &after[..100]).unwrap();
    for end in [before.len() + 1, after.len() - 1, after.len()] {
        fs::write(&entry, [&before, &after[before.len()..end]].concat()).unwrap();
        assert_eq!(scratch.sum(EAGER, 5, 7).cached, 2);
        scratch.run("compile --tier compiler --stats stats.json m.wasm").prints("");
        assert_eq!((scratch.stat("cached_functions"), scratch.stat("compilations")), (2, 2));
    }
    scratch.run("cache clear").prints("");
    assert!(scratch.entries().is_empty());
}

#[test]
fn many_processes_share_an_entry() {
    let scratch = Scratch::with_program(0);
    for _ in 0..3 {
        let start =
            |divisor| scratch.command(&format!("--blocking-compile --invoke sum m.wasm {HOT} {divisor}")).spawn();
        let children: Vec<_> = (3..11).map(|divisor| (divisor, start(divisor).unwrap())).collect();
        for (divisor, child) in children {
            Run::from(child.wait_with_output().unwrap()).prints(&sum(HOT, divisor, 1));
        }
    }
    assert_eq!(scratch.entries().len(), 1);
    assert!(scratch.sum("", HOT, 7).cached > 0);
}

#[test]
fn a_save_does_not_wait_for_a_process_that_is_stopped_in_its_own() {
    let scratch = Scratch::with_program(0);
    scratch.sum(EAGER, 5, 7);
    let held = File::open(scratch.entry()).unwrap();
    held.lock().unwrap();
    for compilations in [2, 0] {
        scratch.run("compile --tier compiler --stats stats.json m.wasm").prints("");
        assert_eq!(scratch.stat("compilations"), compilations);
    }
}

fn run_with_room(scratch: &Scratch, bytes: u64, line: &str) -> Run {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &format!(r#"ulimit -f {} && exec "$@" {line}"#, bytes / 512), "sh"])
        .args(crate::support::wager());
    shell.current_dir(scratch.path("")).env("WAGER_CACHE_DIR", scratch.path("cache")).output().unwrap().into()
}

#[test]
fn a_disk_that_fills_during_a_write_leaves_the_entry_as_it_was() {
    let long = format!("(func {})", "nop ".repeat(LARGE));
    let text = format!(
        r#"(module {long} {long} {long} (func (export "one") (result i32) (i32.const 1))
             (func (export "all") (result i32) (call 0) (call 1) (call 2) (call 3)))"#
    );
    let scratch = Scratch::new().with("m.wasm", wat::parse_str(text).unwrap());
    scratch.run("--invoke one m.wasm").prints("1\n");
    let before = fs::read(scratch.entry()).unwrap();
    run_with_room(&scratch, 2 * LARGE as u64, "--invoke all m.wasm").prints("1\n");
    let after = fs::read(scratch.entry()).unwrap();
    assert!(after.len() > before.len() && after.starts_with(&before));
    for _ in 0..2 {
        scratch.run("--invoke all m.wasm").prints("1\n");
        assert!(fs::metadata(scratch.entry()).unwrap().len() > 3 * LARGE as u64);
    }
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU writes files of its own")]
fn a_disk_without_room_does_no_harm() {
    let scratch = Scratch::with_program(0);
    let run_without_room = || run_with_room(&scratch, 0, "--invoke sum m.wasm 500 7").prints(&sum(500, 7, 1));
    run_without_room();
    assert!(scratch.entries().is_empty());
    scratch.sum("", 500, 7);
    let before = fs::read(scratch.entry()).unwrap();
    run_without_room();
    assert_eq!(fs::read(scratch.entry()).unwrap(), before);
}

#[test]
fn a_directory_that_cannot_be_made_or_written_does_no_harm() {
    let scratch = Scratch::with_program(0).with("cache", "a file");
    assert_eq!(scratch.sum(EAGER, 5, 7).cached, 0);
    scratch.run("compile m.wasm").is_refused(&["cannot write to the cache"]);

    fs::remove_file(scratch.path("cache")).unwrap();
    scratch.sum(EAGER, 5, 7);
    set_mode(&scratch.entry(), 0o1400);
    set_mode(&scratch.path("cache"), 0o500);
    let as_plain_user = || {
        if geteuid().is_root() {
            remove_capability_from_bounding_set(CapabilitySet::DAC_OVERRIDE).unwrap();
        }
        assert_eq!(scratch.sum(EAGER, 5, 7).cached, 2);
        assert_eq!([(); 2].map(|()| scratch.sum("", HOT, 7).cached), [0, 0]);
        scratch.run("compile m.wasm").is_refused(&["cannot write to the cache"]);
    };
    // The capability is lost only to this thread's children.
    std::thread::scope(|scope| _ = scope.spawn(as_plain_user));
    set_mode(&scratch.path("cache"), 0o700);
}

#[test]
fn the_cache_is_private_and_is_not_used_if_others_can_write_to_it() {
    let scratch = Scratch::with_program(0);
    scratch.sum(EAGER, 5, 7);
    let (directory, entry) = (scratch.path("cache"), scratch.entry());
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&directory), mode(&entry)), (0o700, 0o600));
    for open in [0o770, 0o1777] {
        set_mode(&directory, open);
        assert_eq!(scratch.sum(EAGER, 5, 7).cached, 0);
        scratch.run("compile m.wasm").is_refused(&["other users can write to it"]);
        assert_eq!(scratch.entries().len(), 1);
    }
    set_mode(&directory, 0o700);
    set_mode(&entry, 0o1606);
    assert_eq!(scratch.sum(EAGER, 5, 7).cached, 0);
    assert_eq!(mode(&entry), 0o600);
}

#[test]
fn the_cache_of_another_user_is_not_used() {
    let scratch = Scratch::with_program(0);
    scratch.sum(EAGER, 5, 7);
    let foreign = if geteuid().is_root() {
        std::os::unix::fs::chown(scratch.path("cache"), Some(1), None).unwrap();
        assert_eq!(scratch.sum(EAGER, 5, 7).cached, 0);
        scratch.path("cache")
    } else {
        "/".into()
    };
    let output = scratch.command("compile m.wasm").env("WAGER_CACHE_DIR", foreign).output().unwrap();
    Run::from(output).is_refused(&["other users can write to it"]);
}

#[test]
fn a_file_that_a_guest_could_have_made_is_never_used() {
    let scratch = Scratch::with_program(0);
    scratch.sum("", HOT, 7);
    let (entry, stray) = (scratch.entry(), scratch.path(format!("cache/{}.wager", "0".repeat(64))));
    let contents = fs::read(&entry).unwrap();
    assert!(wager::is_cache_entry(fs::metadata(&entry).unwrap().permissions().mode()));
    // Even the very bytes of a real entry, in a directory that was made first.
    fs::remove_dir_all(scratch.path("cache")).unwrap();
    fs::create_dir(scratch.path("cache")).unwrap();
    for path in [&entry, &stray] {
        fs::write(path, &contents).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
    }
    assert_eq!(scratch.sum("", HOT, 7).cached, 0);
    assert_eq!(scratch.entries(), [entry]);
    assert!(scratch.sum("", HOT, 7).cached > 0);
}
