//! Components that export `wasi:cli/run`: their exit statuses, their imports and their network.

use crate::support::{Run, Scratch, TRAPPED};

/// `imports` define the core instance `$host`, and `core` has the function `run`.
fn run(options: &str, imports: &str, core: &str) -> Run {
    let text = format!(
        r#"(component {imports}
             (core module $m {core})
             (core instance $i (instantiate $m (with "" (instance $host))))
             (func $run (result (result)) (canon lift (core func $i "run")))
             (instance $command (export "run" (func $run)))
             (export "wasi:cli/run@0.2.3" (instance $command)))"#
    );
    Scratch::new().with("c.wat", text).run(&format!("run {options} c.wat"))
}

/// Imports a function of this type from an interface, and calls it if `argument` is there.
fn call(options: &str, interface: &str, function: &str, argument: Option<i32>) -> Run {
    let imports = format!(
        r#"(import "{interface}" (instance $imported (export "{function}" (func (param "status" (result))))))
           (core func $f (canon lower (func $imported "{function}")))
           (core instance $host (export "f" (func $f)))"#
    );
    let call = argument.map(|argument| format!("(call $f (i32.const {argument}))")).unwrap_or_default();
    let core =
        format!(r#"(import "" "f" (func $f (param i32))) (func (export "run") (result i32) {call} (i32.const 0))"#);
    run(options, &imports, &core)
}

#[test]
fn the_result_is_the_exit_status() {
    let ending = |body| run("", "(core instance $host)", &format!(r#"(func (export "run") (result i32) {body})"#));
    ending("i32.const 0").exits(0, "");
    ending("i32.const 1").exits(1, "");
    ending("i32.const 2").fails(TRAPPED, &["discriminant"]);
    ending("unreachable").fails(TRAPPED, &["unreachable"]);
    call("", "wasi:cli/exit@0.2.0", "exit", Some(0)).exits(0, "");
    call("", "wasi:cli/exit@0.2.0", "exit", Some(1)).exits(1, "");
}

#[test]
fn a_missing_import_names_its_flag() {
    call("-S cli=n", "wasi:cli/exit@0.2.0", "exit", None).is_refused(&["`wasi:cli/exit@0.2.0`", "`-S cli`"]);
    call("", "wasi:http/types@0.2.0", "f", None).is_refused(&["`wasi:http/types@0.2.0`", "`-S http`"]);
    call("", "wasi:cli/exit@0.4.0", "exit", None).is_refused(&["`wasi:cli/exit@0.4.0`", "`wasi:cli/exit@0.2."]);
    call("", "a:b/c", "f", None).is_refused(&["`a:b/c`", "`-W unknown-imports-trap`"]);
    call("-W unknown-imports-trap", "a:b/c", "f", None).exits(0, "");
    call("-W unknown-imports-trap", "a:b/c", "f", Some(0)).fails(TRAPPED, &["`a:b/c#f`"]);
}

#[test]
fn a_handler_is_sent_to_serve() {
    let text = r#"(component (instance $i) (export "wasi:http/incoming-handler@0.2.6" (instance $i)))"#;
    Scratch::new().with("c.wat", text).run("c.wat").is_refused(&["`wager serve`"]);
}

#[test]
fn the_network_is_granted_by_a_flag_which_a_refusal_names() {
    let scratch = Scratch::new();
    let bind = |options| scratch.run(&format!("{options} --invoke bind() bind.wat"));
    for options in ["--net", "-S inherit-network", "--net -S udp=n"] {
        bind(options).prints("true\n");
    }
    for (options, flag) in [("", "`-S inherit-network`"), ("-S tcp", "--net"), ("--net -S tcp=n", "`-S tcp`")] {
        let refused = bind(options);
        assert_eq!(refused.stdout, "false\n");
        assert!(refused.stderr.starts_with("warning: the guest may not "), "{refused:?}");
        assert!(refused.stderr.contains(flag), "{refused:?}");
    }
}
