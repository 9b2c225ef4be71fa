//! A guest's interpreter, as the command shows it: in the statistics, the profile and the cache.

use crate::support::{Run, Scratch};
use serde_json::Value;
use std::fs;

/// Enough for a region at the usual thresholds.
const TRIPS: u32 = 1_000_000;

const SECRET: &[u8; 8] = b"Hunter2!";

fn scratch() -> Scratch {
    Scratch::new().with("m.wat", include_str!("interpreter.wat"))
}

/// What `interpreter.wat` gives.
fn expected(secret: &[u8; 8]) -> i32 {
    let words = u64::from_le_bytes(*secret);
    let (factor, mask) = (words as i32, (words >> 32) as i32);
    let run =
        |addend| (0..TRIPS).fold(0i32, |acc, _| (acc.wrapping_add(addend).wrapping_mul(factor) ^ mask).rotate_left(5));
    run(7).wrapping_add(run(9))
}

impl Scratch {
    #[track_caller]
    fn interpret(&self, options: &str, secret: &[u8; 8]) -> Run {
        fs::write(self.path("secret"), secret).unwrap();
        let mut command = self.command(&format!("{options} --stats stats.json --invoke run m.wat {TRIPS}"));
        let run = Run::from(command.stdin(fs::File::open(self.path("secret")).unwrap()).output().unwrap());
        assert_eq!((run.status, &run.stdout), (Some(0), &format!("{}\n", expected(secret))), "{run:?}");
        assert_eq!(self.stat("failed_compilations"), 0);
        run
    }

    fn cache_contents(&self) -> Vec<u8> {
        fs::read_dir(self.path("cache")).unwrap().flat_map(|entry| fs::read(entry.unwrap().path()).unwrap()).collect()
    }
}

#[test]
fn regions_have_a_switch_and_are_counted() {
    let scratch = scratch();
    for (kinds, has_regions) in [("all", true), ("interpreters", true), ("values,calls,branches,types", false)] {
        scratch.interpret(&format!("--no-cache --blocking-compile --speculate {kinds}"), SECRET);
        for key in ["compilations", "positions", "exits", "lookahead_steps"] {
            assert_eq!(scratch.stat(&format!("regions/{key}")) > 0, has_regions, "{key} with {kinds}");
        }
    }
}

#[test]
fn a_scripts_words_stay_out_of_the_cache_and_a_warm_run_gets_its_region() {
    for options in ["--blocking-compile", "--stress tier-up"] {
        let [one, other] = [(); 2].map(|()| scratch());
        for run in 0..3 {
            one.interpret(options, SECRET);
            other.interpret(options, b"sw0rdf1s");
            let stored = one.cache_contents();
            assert!(stored == other.cache_contents(), "{options}, run {run}");
            assert!(!stored.windows(4).any(|bytes| SECRET.chunks(4).any(|word| word == bytes)));
            assert!(one.stat("regions/compilations") > 0 && one.stat("regions/exits") > 0, "{options}, run {run}");
            assert_eq!(one.stat("cached_functions") > 0, run > 0, "{options}, run {run}");
        }
    }
}

#[test]
fn each_report_of_a_profile_has_the_regions_and_their_exits() {
    let scratch = Scratch::new().with("m.wat", include_str!("interpreter.wat").replace("$interpret", r#"$"<b>\1b""#));
    let text = scratch.interpret("profile --verbose --json p.json --html p.html --blocking-compile", SECRET).stderr;
    let page = fs::read_to_string(scratch.path("p.html")).unwrap();
    let data: Value = serde_json::from_slice(&fs::read(scratch.path("p.json")).unwrap()).unwrap();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let total = |items: &[Value], key: &str| items.iter().map(|item| item[key].as_u64().unwrap()).sum::<u64>();

    let regions = list(&data["regions"]);
    let exits: Vec<_> = regions.iter().flat_map(|region| list(&region["exits"])).collect();
    assert_eq!(regions.len() as u64, scratch.stat("regions/compilations"));
    assert_eq!(total(&regions, "positions"), scratch.stat("regions/positions"));
    assert_eq!(total(&exits, "count"), scratch.stat("regions/exits"));
    assert!(total(&regions, "samples") <= data["time"]["samples"].as_u64().unwrap());
    // The first was spoiled by the change of its script.
    let (first, last) = (&regions[0], &regions[regions.len() - 1]);
    assert_eq!([&first["is_in_service"], &last["is_in_service"]], [false, true]);
    assert_eq!([&first["function"]["name"], &first["exits"][0]["reason"]], [r"<b>\u{1b}", "value changed"]);
    let compiles = list(&data["events"]).into_iter().filter(|event| event["kind"] == "compile");
    let compiled: Vec<_> = compiles.filter_map(|event| event["region"].as_u64()).collect();
    assert_eq!(compiled, Vec::from_iter(0..regions.len() as u64));

    let place = format!("value changed at {:#x} in ", first["exits"][0]["site_offset"].as_u64().unwrap());
    for words in ["Regions", "region 0 of ", "5 positions", "generation 0", "retired", &place] {
        assert!(text.contains(words) && page.contains(words), "no {words:?} in {text}");
    }
    assert!(!page.contains("<b>") && !(text + &page).contains('\x1b'));
}
