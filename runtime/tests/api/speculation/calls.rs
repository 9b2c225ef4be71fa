//! Bets on the targets of indirect calls, in each of their four forms.

use super::*;

const FORMS: [&str; 4] = [
    "(call_indirect $all (type $t) (i32.const 100) (local.get 0))",
    "(return_call_indirect $all (type $t) (i32.const 100) (local.get 0))",
    "(call_ref $t (i32.const 100) (table.get $all (local.get 0)))",
    "(return_call_ref $t (i32.const 100) (table.get $all (local.get 0)))",
];

/// The slot that holds `$f0` a second time.
const ALIAS: i32 = 6;

const MEGAMORPHIC: &[i32] = &[0, 0, 0, 0, 0, 0, 1, 2, 3, 4];

fn module(form: &str) -> String {
    let target = |n| format!("(func $f{n} (type $t) (i32.add (local.get 0) (i32.const {n})))");
    let targets: String = (0..6).map(target).collect();
    format!(
        r#"(module
          (type $t (func (param i32) (result i32)))
          (table $all (ref null $t) (elem $f0 $f1 $f2 $f3 $f4 $f5 $f0))
          {targets}
          (func $run (export "run") (param i32) (result i32) {form}))"#
    )
}

fn inlined(trial: &Trial) -> Vec<String> {
    let calls = trial.code("run").unwrap().inlining.into_iter();
    calls.filter(|call| call.refusal.is_none()).map(|call| call.callee.name).collect()
}

/// Gives the site before and after, and what is inlined in the end.
fn lose_target(form: &str, usual: &[i32], odd: i32) -> Result<([Site; 2], Vec<String>)> {
    let mut trial = Trial::new(&module(form))?;
    Ok((trial.lose_bet(SiteKind::Call, "call target changed", &ints(usual), Val::I32(odd))?, inlined(&trial)))
}

#[test]
fn a_monomorphic_site_becomes_polymorphic() -> Result<()> {
    for form in FORMS {
        let ([before, after], inlined) = lose_target(form, &[0], 1)?;
        assert_eq!((before.state, seen(&before)), (State::Monomorphic, vec!["f0"]));
        assert_eq!((after.state, seen(&after)), (State::Polymorphic, vec!["f0", "f1"]));
        assert_eq!(inlined, ["f0", "f1"]);
    }
    Ok(())
}

#[test]
fn a_polymorphic_site_gains_a_target() -> Result<()> {
    for form in FORMS {
        let ([before, after], inlined) = lose_target(form, &[0, 1], 2)?;
        assert_eq!((before.state, seen(&before)), (State::Polymorphic, vec!["f0", "f1"]));
        assert_eq!((after.state, seen(&after)), (State::Polymorphic, vec!["f0", "f1", "f2"]));
        assert_eq!(inlined, ["f0", "f1", "f2"]);
    }
    Ok(())
}

#[test]
fn a_fifth_target_makes_a_site_megamorphic() -> Result<()> {
    for form in FORMS {
        let ([before, after], _) = lose_target(form, &[0, 1, 2, 3], 4)?;
        assert_eq!((before.state, before.unrecorded), (State::Polymorphic, 0.0));
        assert_eq!((after.state, after.unrecorded), (State::Megamorphic, 1.0 / after.runs as f64));
    }
    Ok(())
}

#[test]
fn a_megamorphic_site_inlines_its_dominant_target_and_calls_the_rest() -> Result<()> {
    for form in FORMS {
        let mut trial = Trial::new(&module(form))?;
        trial.until_compiled("run", &ints(MEGAMORPHIC))?;
        let site = trial.site(SiteKind::Call);
        assert_eq!((site.state, site.outcomes[0].function), (State::Megamorphic, Some(0)));
        assert!((site.outcomes[0].probability - 0.6).abs() < 0.02 && (site.unrecorded - 0.1).abs() < 0.02, "{site:?}");
        assert_eq!(inlined(&trial), ["f0"]);
        trial.assert_no_deopt(&ints(&[0, 1, 4, 5]))?;
    }
    Ok(())
}

#[test]
fn slots_that_hold_one_function_share_its_body() -> Result<()> {
    for form in FORMS {
        let mut trial = Trial::new(&module(form))?;
        trial.until_compiled("run", &ints(&[0, ALIAS]))?;
        assert_eq!(trial.site(SiteKind::Call).state, State::Monomorphic);
        assert_eq!(inlined(&trial), ["f0"]);
        trial.assert_no_deopt(&ints(&[0, ALIAS]))?;
    }
    Ok(())
}

#[test]
fn each_kind_of_site_can_be_switched_off_alone() -> Result<()> {
    use CallSiteKind::*;
    let sites = [(Monomorphic, &[0][..]), (Polymorphic, &[0, 1]), (Megamorphic, MEGAMORPHIC)];
    for form in FORMS {
        for (off, _) in sites {
            for (kind, targets) in sites {
                let others = sites.map(|(kind, _)| kind).into_iter().filter(|&kind| kind != off);
                let mut trial = Trial::with(Config::new().speculate_call_sites(others), &module(form))?;
                trial.until_compiled("run", &ints(targets))?;
                assert_eq!(inlined(&trial).is_empty(), kind == off, "{kind:?} without {off:?}");
                if kind == off {
                    trial.assert_no_deopt(&ints(&[5]))?;
                }
            }
        }
    }
    Ok(())
}
