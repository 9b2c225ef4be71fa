//! The tests must run the interpreter's dispatch that ships. Where it has debug assertions too, it checks at every stop
//! that each handler since the last one has ended in a jump, so all tests that interpret anything test that.

/// On x86-64 only `--profile dev` is meant to test the loop, and only `--release` to go without assertions.
#[test]
fn the_profile_has_the_dispatch_that_it_is_meant_to_test() {
    let threaded_and_asserting = match env!("WAGER_OPT_LEVEL") {
        "0" => (false, true),
        "3" => (true, false),
        _ => (cfg!(target_arch = "x86_64"), true),
    };
    assert_eq!(
        (cfg!(threaded_dispatch), cfg!(debug_assertions)),
        threaded_and_asserting,
        "run Cargo within the workspace, and see its test profile, .cargo/config.toml and runtime/build.rs"
    );
}
