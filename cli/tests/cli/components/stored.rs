//! A component's profiles and code: in the cache, serialized, and in a report.

use crate::support::Scratch;
use serde_json::Value;
use std::fs;

const HOT: &str = "--blocking-compile --stats stats.json --invoke sum(700000,7)";
const SUM: &str = "2100000\n";

#[test]
fn a_later_run_uses_the_code_of_an_earlier_one() {
    let scratch = Scratch::new();
    scratch.run(&format!("{HOT} shapes.wat")).prints(SUM);
    assert!(scratch.stat("compilations") > 0 && scratch.stat("cached_functions") == 0);
    scratch.run(&format!("{HOT} shapes.wat")).prints(SUM);
    assert!(scratch.stat("cached_functions") > 0);
}

#[test]
fn compile_fills_the_cache_and_writes_a_serialized_component() {
    let scratch = Scratch::new();
    scratch.run("compile shapes.wat").prints("");
    for program in ["shapes.wat", "--no-cache --allow-precompiled shapes.cwasm"] {
        scratch.run(&format!("--stats stats.json --invoke sum(10,3) {program}")).prints("10\n");
        // The caller, the adapter and the callee.
        assert_eq!((scratch.stat("cached_functions"), scratch.stat("compilations")), (3, 0));
    }
    scratch.run("--invoke sum(10,3) shapes.cwasm").is_refused(&["--allow-precompiled"]);
}

#[test]
fn a_profile_has_all_the_modules() {
    let scratch = Scratch::new();
    let run =
        scratch.run(&format!("profile --verbose --json p.json --html p.html --profile guest,f.json {HOT} shapes.wat"));
    assert_eq!((run.status, &*run.stdout), (Some(0), SUM));
    assert!(run.stderr.contains("sum (geometry)") && run.stderr.contains("remainder (arithmetic)"), "{run:?}");
    assert!(fs::read_to_string(scratch.path("p.html")).unwrap().contains("sum (geometry)"));
    assert!(scratch.path("f.json").exists());

    let profile: Value = serde_json::from_slice(&fs::read(scratch.path("p.json")).unwrap()).unwrap();
    let functions = profile["functions"].as_array().unwrap();
    let index = |module: &str, name: &str| {
        let found = functions.iter().find(|function| function["module"] == module && function["name"] == name);
        found.map(|function| function["index"].as_u64().unwrap())
    };
    assert_eq!((index("arithmetic", "remainder"), index("geometry", "sum")), (Some(0), Some(10)));
    assert_eq!(profile["totals"]["compiles"], scratch.stat("compilations"));
    let steps = profile["timeline"]["entries"].as_array().unwrap();
    let compiles: u64 = steps.iter().map(|step| step["compiles"].as_u64().unwrap()).sum();
    assert!(compiles > 0 && compiles == scratch.stat("compilations"));
}
