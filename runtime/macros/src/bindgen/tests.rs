//! What `bindgen!` refuses. The runtime's tests compile and run what it accepts.

fn assert_refused(input: &str, expected: &[&str]) {
    let message = crate::refusal(input, super::expand);
    assert!(expected.iter().all(|part| message.contains(part)), "{input}: {message}");
}

fn in_world(items: &str, options: &str) -> String {
    let interface = "interface i { resource r; enum e { a } f: func(); }";
    format!("{{ inline: \"package a:b@1.0.0; {interface} world w {{ {items} }}\", {options} }}")
}

#[test]
fn a_bad_option_is_named() {
    for (options, expected) in [
        ("wrold: \"w\"", "unknown option `wrold`"),
        ("world: \"w\", world: \"w\"", "`world` is given twice"),
        ("world: \"other\"", "other"),
        ("async: true", "imports: { default: async | trappable }"),
        ("imports: { default: fast }", "expected `async`"),
        ("exports: { default: task_exit }", "poll_no_interesting_tasks"),
        ("imports: { default: trappable, default: tracing }", "`default` is given twice"),
        ("with: { \"a\": b, \"a\": c }", "`a` is given twice"),
        ("ownership: Shared", "expected `Owning`"),
        ("interfaces: \"import a:b/i;\"", "takes the place of"),
        ("named_imports: { \"a:b/i\": u32 }", "add_to_linker_instance"),
        ("include_generated_code_from_file: true", "not supported"),
        ("include_component_type: true", "not supported"),
    ] {
        assert_refused(&in_world("import i;", options), &[expected]);
    }
}

#[test]
fn a_key_that_picks_nothing_is_refused() {
    for (options, expected) in [
        ("imports: { \"a:b/i.g\": trappable }", "`a:b/i.g` names no function"),
        ("imports: { \"a:b/i@2.0.0\": trappable }", "`a:b/i@2.0.0` names no function"),
        ("imports: { \"a:b\": trappable | exact }", "`a:b` names no function"),
        ("exports: { \"a:b/i.f\": tracing }", "`a:b/i.f` names no function"),
        ("with: { \"a:b/i.e\": E }", "`a:b/i.e` names no interface or resource"),
        ("with: { \"a:b\": b, \"a:b/i.r\": R }", "`a:b/i.r` names no interface or resource"),
        ("trappable_error_type: { \"a:b/i.x\" => E }", "`a:b/i.x` names no type"),
    ] {
        assert_refused(&in_world("import i;", options), &[expected]);
    }
}

#[test]
fn an_error_in_the_wit_has_its_place() {
    assert_refused(
        "{ inline: \"package a:b;\nworld w {\n  import f: func(x: nothing);\n}\" }",
        &["nothing", "inline:3:21"],
    );
    assert_refused("in \"absent.wit\"", &["absent.wit"]);
    assert_refused("{ inline: \"package a:b; world one {} world two {}\" }", &["a:b/one", "a:b/two"]);
}
