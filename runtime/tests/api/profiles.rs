//! Reading, resetting and sampling a module's profile.

mod guest;
mod stacks;

use crate::support::*;
use wager::profile::*;
use wager::*;

const DIVIDE: &str = r#"(module
  (func $idle)
  (func $_ZN5Maths6divideEi (export "run") (param i32) (result i32) (i32.div_u (i32.const 1000) (local.get 0))))"#;

fn load(config: &Config, text: &str) -> Result<(Module, impl FnMut(i32) -> Result<i32> + use<>)> {
    let engine = Engine::new(config)?;
    let (module, mut store) = (Module::new(&engine, text)?, Store::new(&engine, ()));
    let run = Instance::new(&mut store, &module, &[])?.get_typed_func(&mut store, "run")?;
    Ok((module, move |argument| run.call(&mut store, argument)))
}

#[test]
fn the_interpreter_alone_keeps_no_profile() -> Result<()> {
    let (module, mut run) = load(Config::new().tier(Tier::Interpreter), DIVIDE)?;
    assert_eq!(run(8)?, 125);
    assert!(module.profile().functions.is_empty());
    Ok(())
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
fn a_thread_has_one_sampler_at_a_time() -> Result<()> {
    let (module, _) = load(&Config::new(), DIVIDE)?;
    let sampler = Sampler::start(&module)?;
    assert_fails(Sampler::start(&module), "already has a sampler");
    drop(sampler);
    assert!(Sampler::start(&module)?.finish().time.is_some());
    Ok(())
}

#[cfg(compiles)]
mod tiered {
    use super::*;

    #[test]
    fn a_profile_widens_and_starts_afresh_when_reset() -> Result<()> {
        let (module, mut run) = load(&Config::new(), DIVIDE)?;
        let state = || {
            let [function] = &module.profile().functions[..] else { panic!("only one function has run") };
            assert_eq!((function.symbol.index, &*function.symbol.name), (1, "Maths::divide(int)"));
            assert_eq!((function.tier, function.share), (FunctionTier::Interpreted, None));
            let [site] = &function.sites[..] else { panic!("{function:?}") };
            assert_eq!((site.kind, site.local, site.runs), (SiteKind::Parameter, Some(0), function.calls));
            (function.calls, site.state, site.outcomes.first().map(|outcome| outcome.value.clone()))
        };
        run(8)?;
        assert_eq!(state(), (1, State::Constant, Some("8".into())));
        run(9)?;
        assert_eq!(state(), (2, State::Generic, None));
        module.reset_profile();
        run(9)?;
        assert_eq!(state(), (1, State::Constant, Some("9".into())));
        Ok(())
    }

    #[test]
    fn events_are_kept_only_on_request_and_up_to_a_bound() -> Result<()> {
        let text = r#"(module (func (export "run") (param i32) (result i32)
          (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))) (local.get 0)))"#;
        for is_recorded in [false, true] {
            let mut config = Config::new();
            let (module, mut run) =
                load(config.stress([Stress::TierUp, Stress::Deopt]).record_events(is_recorded), text)?;
            while module.engine().stats().deopts <= 10_000 {
                run(100)?;
            }
            let (profile, stats) = (module.profile(), module.engine().stats());
            let expected = if is_recorded { (10_000 + stats.compilations, stats.deopts - 10_000) } else { (0, 0) };
            assert_eq!((profile.events.len() as u64, profile.dropped_events), expected);
            module.reset_profile();
            assert!(module.profile().events.is_empty());
            assert_eq!(run(100)?, 0);
        }
        Ok(())
    }

    #[test]
    fn the_totals_the_places_and_the_timeline_have_every_deopt() -> Result<()> {
        let text = r#"(module (func (export "run") (param i32) (result i32)
          (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))) (local.get 0)))"#;
        let (module, mut run) = load(Config::new().stress([Stress::TierUp, Stress::Deopt]).record_events(true), text)?;
        while module.engine().stats().deopts <= 30_000 {
            run(100)?;
        }
        let (Profile { totals, deopts, timeline, events, .. }, stats) = (module.profile(), module.engine().stats());
        assert_eq!((totals.compiles, totals.deopts), (stats.compilations, stats.deopts));
        assert_eq!(deopts.iter().map(|place| place.count).sum::<u64>(), stats.deopts);
        assert_eq!(timeline.entries.iter().map(|entry| entry.totals.deopts).sum::<u64>(), stats.deopts);

        let last = deopts.iter().map(|place| place.last_microseconds).max().unwrap();
        assert!(events.last().unwrap().microseconds < last && last <= timeline.microseconds);
        assert_eq!(timeline.entries.last().unwrap().step, last / timeline.step_microseconds);
        assert!((128..256).contains(&(timeline.microseconds / timeline.step_microseconds)));
        module.reset_profile();
        assert_eq!(module.profile().totals, Totals::default());
        Ok(())
    }

    #[test]
    fn samples_go_to_the_function_and_the_tier_that_ran() -> Result<()> {
        let text = r#"(module
          (func $spin (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
          (func (export "run") (param i32) (result i32) (call $spin (local.get 0)) (i32.const 0)))"#;
        for is_compiled in [false, true] {
            let mut config = Config::new();
            let (module, mut run) =
                load(config.blocking_compile(true).compile_only(is_compiled.then_some(0..=0)), text)?;
            (0..3).try_for_each(|_| run(1 << 20).map(drop))?;
            for calls in (0..).map(|doublings| 1 << doublings) {
                let sampler = Sampler::start(&module)?;
                (0..calls).try_for_each(|_| run(1 << 20).map(drop))?;
                let Profile { time, functions, .. } = sampler.finish();
                let Some(time) = time.filter(|time| time.samples >= 20) else { continue };
                assert!((time.compiled + time.interpreted + time.other - 1.0).abs() < 1e-9, "{time:?}");
                assert!(if is_compiled { time.compiled } else { time.interpreted } > 0.5, "{time:?}");
                assert!(functions[0].symbol.name == "spin" && functions[0].share > Some(0.5), "{functions:?}");
                break;
            }
        }
        Ok(())
    }
}
