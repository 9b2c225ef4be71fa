//! Machine code that has been replaced is freed once nothing can run it, and no sooner.

use crate::support::*;
use wager::*;

/// `scaled` bets on the global, and calls the host while its frame is live. Only its record leads to it.
const GUEST: &str = r#"
(module (import "" "visit" (func $visit (param i32)))
  (memory 1)
  (global $factor (export "factor") (mut i32) (i32.const 3))
  (func (export "scaled") (param $x i32) (result i32)
    (local $product i32)
    (local.set $product (i32.mul (local.get $x) (global.get $factor)))
    (call $visit (local.get $x))
    (i32.add (local.get $product) (i32.const 1))))"#;

/// The argument for which the host replaces the code that has called it.
const REPLACES: i32 = 1000;

struct Guest {
    store: Store<()>,
    instance: Instance,
}

impl Guest {
    fn new(module: &Module) -> Result<Self> {
        let mut store = Store::new(module.engine(), ());
        let visit = Func::wrap(&mut store, |mut caller: Caller<'_, ()>, x: i32| -> Result<()> {
            if x == REPLACES {
                let factor = caller.get_export("factor").and_then(Extern::into_global).unwrap();
                let scaled = exported_func(&mut caller, "scaled");
                let before = freed(caller.engine());
                replace(&mut caller, factor, scaled)?;
                assert_eq!(freed(caller.engine()), before);
            }
            Ok(())
        });
        let instance = Instance::new(&mut store, module, &[visit.into()])?;
        Ok(Self { store, instance })
    }

    fn trained(module: &Module) -> Result<Self> {
        let mut guest = Self::new(module)?;
        (0..ROUNDS as i32).try_for_each(|x| guest.check(x))?;
        assert!(module.engine().stats().compilations > 0);
        Ok(guest)
    }

    fn factor(&mut self) -> Global {
        self.instance.get_global(&mut self.store, "factor").unwrap()
    }

    fn check(&mut self, x: i32) -> Result<()> {
        let factor = self.factor().get(&mut self.store).unwrap_i32();
        assert_eq!(call::<_, i32>(&mut self.store, self.instance, "scaled", x)?, x * factor + 1);
        Ok(())
    }

    fn replace(&mut self) -> Result<()> {
        let factor = self.factor();
        let scaled = self.instance.get_func(&mut self.store, "scaled").unwrap();
        replace(&mut self.store, factor, scaled)
    }
}

/// Loses the bet until the function has been compiled again, and then runs the new code.
fn replace(mut store: impl AsContextMut, factor: Global, scaled: Func) -> Result<()> {
    let engine = store.as_context().engine().clone();
    let before = engine.stats();
    let scaled = scaled.typed::<i32, i32>(&store)?;
    for round in 0..ROUNDS as i32 {
        factor.set(&mut store, Val::I32(4 + round))?;
        assert_eq!(scaled.call(&mut store, round)?, round * (4 + round) + 1);
    }
    let after = engine.stats();
    assert!(after.deopts > before.deopts && after.compilations > before.compilations, "{after:?}");
    Ok(())
}

fn module() -> Result<Module> {
    Module::new(&Engine::new(Config::new().stress([Stress::TierUp]))?, GUEST)
}

fn freed(engine: &Engine) -> u64 {
    engine.stats().freed_code_bytes
}

#[test]
fn it_is_freed_while_its_instance_lives() -> Result<()> {
    let module = module()?;
    let mut guest = Guest::trained(&module)?;
    let first = module.engine().stats().code_bytes;
    guest.replace()?;
    assert_eq!(freed(module.engine()), first);
    guest.check(7)
}

#[test]
fn it_is_kept_for_a_frame() -> Result<()> {
    let module = module()?;
    let mut guest = Guest::trained(&module)?;
    let first = module.engine().stats().code_bytes;
    guest.check(REPLACES)?;
    guest.check(7)?;
    assert_eq!(freed(module.engine()), first);
    Ok(())
}

#[test]
fn it_is_kept_for_another_instance_until_that_runs_or_ends() -> Result<()> {
    let module = module()?;
    let mut guest = Guest::trained(&module)?;
    let mut called = Guest::trained(&module)?;
    let dropped = Guest::trained(&module)?;
    let before = module.engine().stats();
    guest.replace()?;
    called.check(7)?;
    assert_eq!(freed(module.engine()), before.freed_code_bytes);
    drop(dropped);
    assert_eq!(freed(module.engine()), before.code_bytes);
    called.check(8)
}

#[test]
fn a_recycled_context_does_not_lead_to_it() -> Result<()> {
    let module = module()?;
    let mut guest = Guest::trained(&module)?;
    drop(Guest::trained(&module)?);
    let first = module.engine().stats().code_bytes;
    guest.replace()?;
    assert_eq!(freed(module.engine()), first);
    let deopts = module.engine().stats().deopts;
    let mut next = Guest::new(&module)?;
    next.factor().set(&mut next.store, Val::I32(9))?;
    next.check(7)?;
    assert_eq!(module.engine().stats().deopts, deopts);
    Ok(())
}

#[test]
fn threads_go_on_while_one_of_them_replaces_it() -> Result<()> {
    for _ in 0..20 {
        let module = module()?;
        let mut guests = (0..4).map(|_| Guest::trained(&module)).collect::<Result<Vec<_>>>()?;
        let mut replacer = Guest::trained(&module)?;
        let first = module.engine().stats().code_bytes;
        std::thread::scope(|scope| {
            for guest in &mut guests {
                scope.spawn(|| (0..REPLACES).try_for_each(|x| guest.check(x)).unwrap());
            }
            replacer.replace()
        })?;
        guests.iter_mut().try_for_each(|guest| guest.check(7))?;
        assert_eq!(freed(module.engine()), first);
    }
    Ok(())
}
