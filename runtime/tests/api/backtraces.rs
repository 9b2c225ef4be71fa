//! Backtraces and core dumps.

use crate::support::*;
use wager::*;
use wasmparser::{KnownCustom, Operator, Parser, Payload};

const NESTED: &str = r#"
(module $demo
  (table funcref (elem $middle))
  (func $_ZN4demo6divide17h0123456789abcdefE (param i32) (result i32) (i32.div_u (i32.const 6) (local.get 0)))
  (func $middle (@name "_ZN4demo6middleEi") (param i32) (result i32) (i32.add (call 0 (local.get 0)) (i32.const 1)))
  (func (@name "clear\1b[2J") (param i32) (result i32) (call_indirect (param i32) (result i32) (local.get 0) (i32.const 0)))
  (func (export "run") (param i32) (result i32) (call 2 (local.get 0))))"#;

fn failure(engine: &Engine, binary: &[u8]) -> Result<Error> {
    let mut store = Store::new(engine, ());
    let instance = Instance::new(&mut store, &Module::new(engine, binary)?, &[])?;
    for _ in 0..ROUNDS {
        assert_eq!(call::<_, i32>(&mut store, instance, "run", 2)?, 4);
    }
    Ok(call::<_, i32>(&mut store, instance, "run", 0).unwrap_err())
}

/// Where the code section starts, and the offset of each operator that divides or calls.
fn landmarks(binary: &[u8]) -> Result<(usize, Vec<usize>)> {
    let (mut code, mut offsets) = (0, Vec::new());
    for payload in Parser::new(0).parse_all(binary) {
        match payload? {
            Payload::CodeSectionStart { unchecked_range, .. } => code = unchecked_range.start as usize,
            Payload::CodeSectionEntry(body) => {
                for operator in body.get_operators_reader()?.into_iter_with_offsets() {
                    if let (Operator::I32DivU | Operator::Call { .. } | Operator::CallIndirect { .. }, offset) =
                        operator?
                    {
                        offsets.push(offset as usize);
                    }
                }
            }
            _ => {}
        }
    }
    Ok((code, offsets))
}

#[test]
fn a_backtrace_has_every_frame_with_its_name_in_every_tier() -> Result<()> {
    let binary = wat::parse_str(NESTED)?;
    let offsets = landmarks(&binary)?.1;
    let names = ["demo::divide", "demo::middle(int)", "clear\\u{1b}[2J", "<wasm function 3>"];
    let lines = (0..4).map(|depth| format!("\n    {depth}: {:#8x} - demo!{}", offsets[depth], names[depth]));
    let expected = format!("error while executing at wasm backtrace:{}", lines.collect::<String>());
    let test = |engine: &Engine| {
        let error = failure(engine, &binary)?;
        assert_eq!(error.to_string(), expected);
        assert_eq!(error.root_cause().to_string(), "wasm trap: integer divide by zero");
        let frame = &error.downcast_ref::<WasmBacktrace>().unwrap().frames()[1];
        assert_eq!(
            (frame.func_index(), frame.func_name(), frame.func_offset()),
            (1, Some("_ZN4demo6middleEi"), Some(3))
        );
        Ok(())
    };
    in_each_mode(test)?;
    with_engine(Config::new().stress([Stress::TierUp]), |engine| {
        test(engine)?;
        assert_eq!(engine.stats().inlined_calls > 0, cfg!(compiles));
        Ok(())
    })
}

#[test]
fn a_trap_has_its_offset_when_its_code_is_moved_out_of_line() -> Result<()> {
    let binary = wat::parse_str(
        r#"(module (func (export "run") (param i32) (result i32)
             (@metadata.code.branch_hint "\00")
             (if (i32.eqz (local.get 0)) (then (drop (i32.div_u (i32.const 1) (local.get 0)))))
             (i32.div_u (i32.const 8) (local.get 0))))"#,
    )?;
    let offset = landmarks(&binary)?.1[0];
    let test = |engine: &Engine| {
        let error = failure(engine, &binary)?;
        assert_eq!(error.downcast_ref::<WasmBacktrace>().unwrap().frames()[0].module_offset(), Some(offset));
        Ok(())
    };
    in_each_mode(test)?;
    with_engine(Config::new().stress([Stress::TierUp]).speculate([]), |engine| {
        test(engine)?;
        assert_eq!(engine.stats().compilations > 0, cfg!(compiles));
        Ok(())
    })
}

#[test]
fn an_overflow_on_the_way_to_the_host_has_its_innermost_frame() -> Result<()> {
    let text = r#"(module (import "" "" (func $host))
        (func $leaf (call $host)) (func $descend (export "run") (call $leaf) (call $descend)))"#;
    with_engine(Config::new().stress([Stress::TierUp]).max_wasm_stack(64 << 10), |engine| {
        let mut store = Store::new(engine, ());
        let host = Func::wrap(&mut store, || {});
        let instance = instantiate(&mut store, text, &[host.into()])?;
        let error = call::<_, ()>(&mut store, instance, "run", ()).unwrap_err();
        let frames = error.downcast_ref::<WasmBacktrace>().unwrap().frames();
        assert_eq!(engine.stats().compilations > 0, cfg!(compiles));
        assert_eq!([frames[0].func_name(), frames[1].func_name()], [Some("leaf"), Some("descend")]);
        Ok(())
    })
}

#[test]
fn a_backtrace_can_be_cut_to_its_innermost_frames() -> Result<()> {
    in_each_mode_with(
        |config| config.wasm_backtrace_max_frames(2.try_into().ok()),
        |engine| {
            let error = failure(engine, &wat::parse_str(NESTED)?)?;
            let frames = error.downcast_ref::<WasmBacktrace>().unwrap().frames();
            assert_eq!(frames.iter().map(FrameInfo::func_index).collect::<Vec<_>>(), [0, 1]);
            Ok(())
        },
    )
}

#[test]
fn backtraces_can_be_switched_off() -> Result<()> {
    let error = failure(&Engine::new(Config::new().wasm_backtrace(false))?, &wat::parse_str(NESTED)?)?;
    assert!(error.is::<Trap>() && !error.is::<WasmBacktrace>());
    Ok(())
}

#[test]
fn a_backtrace_reaches_through_host_functions_and_is_shortened_for_display() -> Result<()> {
    in_each_mode(|engine| {
        let mut store = Store::new(engine, 0);
        let host = Func::wrap(&mut store, |mut caller: Caller<'_, usize>| -> Result<()> {
            *caller.data_mut() += 1;
            assert_eq!(WasmBacktrace::capture(&caller).frames().len(), *caller.data());
            ensure!(*caller.data() < 100, "deep enough");
            exported_func(&mut caller, "run").call(&mut caller, &[], &mut [])
        });
        let text = r#"(module (import "" "" (func $host)) (func $run (export "run") (call $host)))"#;
        let instance = instantiate(&mut store, text, &[host.into()])?;
        let error = call::<_, ()>(&mut store, instance, "run", ()).unwrap_err();
        assert_eq!((error.chain().count(), error.downcast_ref::<WasmBacktrace>().unwrap().frames().len()), (2, 100));
        assert!(error.to_string().contains("... 36 more frames ..."));
        assert!(WasmBacktrace::capture(&store).frames().is_empty());
        Ok(())
    })
}

/// DWARF 4 for one unit that covers 127 bytes of code, of which the one at `address` is from line 42 of `demo.c`.
/// A function with `inlined` nested calls covers them all.
fn add_dwarf(binary: &mut Vec<u8>, address: u8, inlined: usize) {
    let sized = |parts: &[&[u8]]| [&(parts.concat().len() as u32).to_le_bytes(), &parts.concat()[..]].concat();
    // A unit, a subprogram and an inlined subroutine, each with a low address and a length; the unit has a line program.
    let range = [0x11, 0x01, 0x12, 0x0b, 0, 0];
    let abbreviations = [&[1, 0x11, 1, 0x10, 0x17][..], &range, &[2, 0x2e, 1], &range, &[3, 0x1d, 1], &range, &[0]];
    add_custom_section(binary, ".debug_abbrev", &abbreviations.concat());
    let functions = [&[2, 1, 0, 0, 0, 127][..], &[3, 1, 0, 0, 0, 127].repeat(inlined), &vec![0; inlined + 2]].concat();
    let unit = sized(&[&[4, 0, 0, 0, 0, 0, 4], &[1, 0, 0, 0, 0, 1, 0, 0, 0, 127], &functions]);
    add_custom_section(binary, ".debug_info", &unit);
    let header = sized(&[&[1, 1, 1, 0, 1, 13], &[0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1], b"\0demo.c\0\0\0\0\0"]);
    // Set the address, advance the line, set the column, emit a row, advance by a byte, end the sequence.
    let program = [0, 5, 2, address, 0, 0, 0, 3, 41, 5, 7, 1, 2, 1, 0, 1, 1];
    add_custom_section(binary, ".debug_line", &sized(&[&[4, 0], &header, &program]));
}

#[test]
fn source_lines_come_from_dwarf() -> Result<()> {
    let mut binary = wat::parse_str(NESTED)?;
    let (code, offsets) = landmarks(&binary)?;
    let without_dwarf = binary.len();
    add_dwarf(&mut binary, (offsets[1] - code) as u8, 0);
    in_each_mode(|engine| {
        let error = failure(engine, &binary)?;
        assert!(error.to_string().contains("demo!demo::middle(int)\n                    at demo.c:42:7\n"), "{error}");
        let frames = error.downcast_ref::<WasmBacktrace>().unwrap().frames();
        assert_eq!(frames.iter().map(|it| it.symbols()[0].line()).collect::<Vec<_>>(), [None, Some(42), None, None]);
        Ok(())
    })?;

    let plain = Engine::new(Config::new().wasm_backtrace_details(WasmBacktraceDetails::Disable))?;
    assert!(!failure(&plain, &binary)?.to_string().contains("demo.c"));

    let engine = Engine::default();
    for position in without_dwarf..binary.len() {
        for byte in [0, 0x7f, 0xff] {
            let mut damaged = binary.clone();
            damaged[position] = byte;
            assert!(failure(&engine, &damaged).ok().is_none_or(|error| error.to_string().contains("demo::divide")));
        }
    }
    Ok(())
}

#[test]
fn inlined_source_functions_are_listed_unless_they_nest_absurdly() -> Result<()> {
    for (inlined, symbols) in [(100, 101), (100_000, 0)] {
        let mut binary = wat::parse_str(NESTED)?;
        add_dwarf(&mut binary, 1, inlined);
        let error = failure(&Engine::default(), &binary)?;
        assert_eq!(error.downcast_ref::<WasmBacktrace>().unwrap().frames()[0].symbols().len(), symbols);
    }
    Ok(())
}

#[test]
fn a_core_dump_holds_the_frames_memories_and_globals() -> Result<()> {
    let text = r#"(module $crashy (memory 3) (global (mut i64) (i64.const 0)) (global funcref (ref.func $crash))
                    (func $crash (i32.store (i32.const 70000) (i32.const 0x21)) (global.set 0 (i64.const -5)) unreachable)
                    (func (export "run") (call $crash)))"#;
    in_each_mode_with(
        |config| config.coredump_on_trap(true),
        |engine| {
            let (mut store, instance) = start(engine, text)?;
            let errors = (0..ROUNDS).map(|_| call::<_, ()>(&mut store, instance, "run", ()).unwrap_err());
            let error = errors.reduce(|_, later| later).unwrap();
            assert!(error.is::<Trap>() && error.is::<WasmBacktrace>());
            let dump = error.downcast_ref::<WasmCoreDump>().unwrap();
            assert_eq!((dump.instances(), dump.memories().len(), dump.globals().len()), (&[instance][..], 1, 2));
            let bytes = dump.serialize(&mut store, "program");
            Module::validate(engine, &bytes)?;

            let mut found = Vec::new();
            for payload in Parser::new(0).parse_all(&bytes) {
                match payload? {
                    Payload::CustomSection(section) => found.push(match section.as_known() {
                        KnownCustom::CoreDump(process) => process.name.to_owned(),
                        KnownCustom::CoreDumpModules(section) => section.modules.join(" "),
                        KnownCustom::CoreDumpInstances(section) => format!("{:?}", section.instances[0].globals),
                        KnownCustom::CoreDumpStack(stack) => {
                            format!(
                                "{:?}",
                                stack.frames.iter().map(|it| (it.funcidx, it.codeoffset)).collect::<Vec<_>>()
                            )
                        }
                        _ => bail!("unknown section {}", section.name()),
                    }),
                    Payload::GlobalSection(globals) => {
                        let first = globals.into_iter().next().unwrap()?;
                        found.push(format!("{:?}", first.init_expr.get_operators_reader().read()?));
                    }
                    Payload::DataSection(segments) => {
                        for segment in segments {
                            found.push(format!("{:#x}", segment?.data[70000 % 4096]));
                        }
                    }
                    _ => {}
                }
            }
            assert_eq!(found, ["program", "I64Const { value: -5 }", "0x21", "crashy", "[0, 1]", "[(0, 14), (1, 1)]"]);
            Ok(())
        },
    )
}

#[test]
fn an_uncaught_exception_has_the_frames_of_its_last_throw() -> Result<()> {
    let text = r#"(module (import "" "" (func $host)) (tag $t)
      (func $throw (throw $t))
      (func $middle (call $throw))
      (func $recover (block (try_table (catch_all 0) (call $middle))))
      (func $inner (export "inner") (call $recover) (call $middle))
      (func $outer (export "outer") (call $host)))"#;
    let test = |engine: &Engine| {
        let mut store = Store::new(engine, ());
        let host = Func::wrap(&mut store, |mut caller: Caller<'_, ()>| {
            let error = exported_func(&mut caller, "inner").call(&mut caller, &[], &mut []).unwrap_err();
            assert_eq!(thrown_in(&error), ["throw", "middle", "inner", "outer"]);
            Err::<(), _>(error)
        });
        let instance = instantiate(&mut store, text, &[host.into()])?;
        for _ in 0..ROUNDS {
            let error = call::<(), ()>(&mut store, instance, "inner", ()).unwrap_err();
            assert_eq!(thrown_in(&error), ["throw", "middle", "inner"]);
            assert_eq!(thrown_in(&call::<(), ()>(&mut store, instance, "outer", ()).unwrap_err()), ["outer"]);
        }
        Ok(())
    };
    in_each_tier(test)?;
    // Every other frame is compiled, so the exception leaves several stretches of frames.
    with_engine(Config::new().stress([Stress::TierUp]).compile_only([2..=2, 5..=5]), test)
}

fn thrown_in(error: &Error) -> Vec<&str> {
    assert!(error.is::<ThrownException>());
    error.downcast_ref::<WasmBacktrace>().unwrap().frames().iter().filter_map(FrameInfo::func_name).collect()
}
