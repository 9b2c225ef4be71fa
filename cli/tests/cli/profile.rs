//! `wager profile`: its three reports, and that it leaves the guest alone.

mod stacks;

use crate::support::{Scratch, TRAPPED};

#[test]
fn the_guest_ends_as_it_would_without_a_profile() {
    let scratch = Scratch::new().with("trap.wat", r#"(module (func (export "_start") unreachable))"#).with(
        "exit.wat",
        r#"(module (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
             (memory (export "memory") 1) (func (export "_start") (call $exit (i32.const 7))))"#,
    );
    for (module, status) in [("trap.wat", TRAPPED), ("exit.wat", 7)] {
        let run = scratch.run(&format!("profile {module} --json guest.json"));
        assert_eq!((run.status, &*run.stdout), (Some(status), ""));
        assert!(run.stderr.contains("Hottest functions") && !scratch.path("guest.json").exists(), "{run:?}");
    }
    scratch.run("profile missing.wasm").is_refused(&["missing.wasm"]);
    let run = scratch.run("profile --html missing/page.html exit.wat");
    assert!(run.status == Some(1) && run.stderr.contains("cannot write the profile to `missing/page.html`"), "{run:?}");
}

#[test]
fn sampling_does_not_cut_a_wait_short() {
    // Works and then sleeps for a millisecond, a hundred times. Any error or early return traps.
    let text = r#"(module
      (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
      (import "wasi_snapshot_preview1" "clock_time_get" (func $time (param i32 i64 i32) (result i32)))
      (memory (export "memory") 1)
      (func $now (result i64)
        (drop (call $time (i32.const 1) (i64.const 0) (i32.const 200))) (i64.load (i32.const 200)))
      (func (export "_start") (local $round i32) (local $due i64)
        (i32.store (i32.const 16) (i32.const 1))
        (i64.store (i32.const 24) (i64.const 1000000))
        (loop $again
          (local.set $due (i64.add (call $now) (i64.const 1000000)))
          (loop $work (br_if $work (i64.lt_u (call $now) (local.get $due))))
          (if (call $poll (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128)) (then unreachable))
          (if (i64.lt_u (call $now) (i64.add (local.get $due) (i64.const 1000000))) (then unreachable))
          (br_if $again (i32.ne (local.tee $round (i32.add (local.get $round) (i32.const 1))) (i32.const 100))))))"#;
    let run = Scratch::new().with("waits.wat", text).run("profile waits.wat");
    assert_eq!(run.status, Some(0), "{run:?}");
}

#[cfg(compiles)]
mod reports {
    use super::*;
    use serde_json::{Value, json};

    /// Calls one function nine times for each call of another, and at the end a third. Gives the three reports.
    fn profile(names: [&str; 2]) -> (String, Value, String) {
        let [often, caller] = names;
        let text = format!(
            r#"(module
              (table funcref (elem 0 1 2))
              (func (@name "{often}") (result i32) (i32.const 1))
              (func $_ZNK4Disc4areaEv (result i32) (i32.const 2))
              (func $late (result i32) (i32.const 3))
              (func (@name "{caller}") (param i32) (result i32) (call_indirect (result i32) (local.get 0)))
              (func (export "sum") (result i32) (local $i i32) (local $sum i32)
                (loop $again
                  (local.set $sum (i32.add (local.get $sum) (call 3 (i32.eqz (i32.rem_u (local.get $i) (i32.const 10))))))
                  (br_if $again (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 500000))))
                (i32.add (local.get $sum) (call 3 (i32.const 2)))))"#
        );
        let scratch = Scratch::new().with("<i>.wat", text);
        let run = scratch.run(
            "profile --verbose --json p.json --html p.html --blocking-compile --compile-only 0-3 --invoke sum <i>.wat",
        );
        assert_eq!((run.status, &*run.stdout), (Some(0), "550003\n"), "{run:?}");
        let read = |name| std::fs::read_to_string(scratch.path(name)).unwrap();
        (run.stderr, serde_json::from_str(&read("p.json")).unwrap(), read("p.html"))
    }

    #[test]
    fn each_has_the_sites_the_inlining_and_the_deopts() {
        let (text, data, page) = profile(["_ZNK3Box4areaEv", "dispatch"]);
        for words in ["polymorphic", "Box::area() const 89.6%", "Disc::area() const 10.1%", "call target changed at 0x"]
        {
            assert!(text.contains(words) && page.contains(words), "no {words:?} in {text}");
        }
        assert!(text.contains("Box::area() const: inlined") && text.contains("compiled     dispatch"), "{text}");
        assert!(page.contains("<i class=compile style") && page.contains("<i class=deopt style"), "{page}");

        let dispatch = data["functions"].as_array().unwrap().iter().find(|found| found["name"] == "dispatch").unwrap();
        let (site, inlining) = (&dispatch["sites"][0], &dispatch["code"][0]["inlining"][0]);
        assert_eq!([&dispatch["tier"], &site["kind"], &site["state"]], ["compiled", "call", "polymorphic"]);
        assert!((site["outcomes"][0]["probability"].as_f64().unwrap() - 0.9).abs() < 0.01, "{site}");
        let callee = json!({"index": 0, "name": "Box::area() const"});
        assert_eq!(*inlining, json!({"offset": site["offset"], "callee": callee, "refusal": null, "inlining": []}));
        let deopt = data["events"].as_array().unwrap().last().unwrap();
        assert_eq!([&deopt["kind"], &deopt["reason"]], ["deopt", "call target changed"]);
        assert_eq!(deopt["site_offset"], site["offset"]);
    }

    #[test]
    fn names_stay_text() {
        let name = r#"</style></code><script>\"'&amp;\1b[2J\0a\0d\u{9b}\u{202e}"#;
        let (text, data, page) = profile([name, &format!("{name}2")]);
        let escaped = r#"</style></code><script>"'&amp;\u{1b}[2J\n\r\u{9b}\u{202e}"#;
        assert!(text.contains(escaped), "{text}");
        assert!(data["functions"].as_array().unwrap().iter().any(|function| function["name"] == escaped));
        assert!(page.contains(r"&#60;script&#62;&#34;&#39;&#38;amp;\u{1b}[2J"), "{page}");
        for markup in ["<script", "<i>", "\"'", "&amp;", "src=", "href=", "url("] {
            assert!(!page.contains(markup), "{markup} in {page}");
        }
        assert!((text + &page).chars().all(|character| matches!(character, ' '..='~' | '\n')));
    }
}

#[test]
fn a_samplers_handle_reads_on_another_thread_until_the_sampler_is_gone() {
    let module = wager::Module::new(&wager::Engine::default(), "(module)").unwrap();
    let sampler = wager::profile::Sampler::start(&module).unwrap();
    let handle = sampler.handle();
    let read = || std::thread::scope(|scope| scope.spawn(|| handle.profile()).join().unwrap());
    let so_far = read().unwrap().time.unwrap();
    assert!(so_far.microseconds <= sampler.finish().time.unwrap().microseconds);
    assert!(read().is_none());
}
