//! `wager wast`: its summary, its status and how it finds scripts.

use crate::support::{MODES, Scratch};

fn script(expected: i32) -> String {
    format!(
        r#"(module (func (export "one") (result i32) (i32.const 1)))
           (assert_return (invoke "one") (i32.const {expected}))"#
    )
}

#[test]
fn a_good_script_gives_the_summary_alone() {
    let scratch = Scratch::new().with("good.wast", script(1));
    for mode in MODES {
        scratch.run(&format!("wast {mode} --stats stats.json good.wast")).prints("1 passed, 0 failed\n");
        assert_eq!(scratch.stat("failed_compilations"), 0);
    }
}

#[test]
fn a_failure_is_located_and_later_scripts_still_run() {
    let run = Scratch::new().with("bad.wast", script(2)).with("good.wast", script(1)).run("wast bad.wast good.wast");
    assert_eq!(run.status, Some(1));
    assert!(run.stdout.contains("bad.wast:2") && run.stdout.ends_with("1 passed, 1 failed\n"), "{run:?}");
}

#[test]
fn a_directory_stands_for_its_own_scripts() {
    let scratch = Scratch::new().with("suite/a.wast", script(1)).with("suite/b.wast", script(1));
    let scratch = scratch.with("suite/notes.txt", "?").with("suite/deeper/bad.wast", script(2));
    scratch.run("wast suite").prints("2 passed, 0 failed\n");
}

#[test]
fn a_script_that_cannot_be_read_is_a_failure() {
    let scratch = Scratch::new().with("garbled.wast", "(module \x1b[2J");
    for name in ["absent.wast", "garbled.wast"] {
        let run = scratch.run(&format!("wast {name}"));
        assert_eq!(run.status, Some(1));
        assert!(run.stdout.contains(name) && run.stdout.ends_with("0 passed, 1 failed\n"), "{run:?}");
        assert!(!run.stdout.contains('\x1b'));
    }
}
