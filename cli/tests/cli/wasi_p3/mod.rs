//! WASI 0.3, called by short scripts in one guest: through `wager run`, which blocks, and embedded under tokio.

mod command;
mod embedding;

/// The helpers that a script can call are in `guest.wat`.
fn guest(data: &str, script: &str) -> String {
    include_str!("guest.wat").replace("DATA", data).replace("SCRIPT", script)
}

/// Copies its input to its output, and exits without closing either.
const COPY: &str = "(drop (call $stdout (call $pipe))) (call $copy (call $stdin)) (call $exit (i32.const 7))";

/// Has the host do that, and waits for it.
const SPLICE: &str = "(call $expect (call $outcome (call $stdout (call $stdin))) (i32.const 0))";

/// Sleeps while a read waits, cancels the read, and says so with the first byte of its data. Then it copies.
const CANCEL_READ: &str = "
    (call $expect (call $read (local.tee $a (call $stdin)) (i32.const 4096) (i32.const 9)) (i32.const -1))
    (call $sleep (i64.const 1000000))
    (call $expect (call $cancel-read (local.get $a)) (i32.const 2))
    (drop (call $stdout (call $pipe)))
    (call $put (i32.const 1024) (i32.const 1))
    (call $copy (call $stdin))";

/// Appends to a file, which has a name of four bytes, its own name. Then it prints it from the second byte.
const APPEND: &str = "
    (drop (call $append (local.tee $a (call $open (i32.const 4) (i32.const 0) (i32.const 3))) (call $pipe)))
    (call $put (i32.const 1024) (i32.const 4))
    (drop (call $stdout (call $pipe)))
    (call $copy (call $contents (local.get $a) (i64.const 1)))";

/// More than a pipe holds, and more than one copy takes.
fn long_text() -> String {
    (0..50_000).map(|number| format!("{number}\n")).collect()
}
