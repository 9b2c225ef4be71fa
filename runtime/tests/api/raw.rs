//! Values as bare bits, and the unchecked calls that take them.

use crate::support::{ROUNDS, assert_fails, in_each_gc_mode, in_each_tier, start};
use wager::{AnyRef, ExnRef, ExternRef, Func, FuncType, I31, Linker, Module, Result, RootScope, Store, Val};
use wager::{ValRaw, ValType};

#[test]
fn unchecked_calls_pass_every_kind_of_value_both_ways() -> Result<()> {
    in_each_tier(|engine| {
        let types = [ValType::I32, ValType::V128, ValType::F64, ValType::FUNCREF, ValType::EXTERNREF, ValType::I64];
        let ty = FuncType::new(engine, types.clone(), types.iter().rev().cloned());
        let mut linker = Linker::<()>::new(engine);
        // SAFETY: the results' types are those of the parameters in reverse.
        unsafe {
            linker.func_new_unchecked("", "reverse", ty, |_, values| {
                values.reverse();
                Ok(())
            })?;
        }
        let text = r#"(module
          (type $t (func (param i32 v128 f64 funcref externref i64) (result i64 externref funcref f64 v128 i32)))
          (import "" "reverse" (func $reverse (type $t)))
          (func (export "run") (type $t)
            (call $reverse (local.get 0) (local.get 1) (local.get 2) (local.get 3) (local.get 4) (local.get 5))))"#;
        let mut store = Store::new(engine, ());
        let run = linker.instantiate(&mut store, &Module::new(engine, text)?)?.get_func(&mut store, "run").unwrap();
        for _ in 0..ROUNDS {
            let text = ExternRef::new(&mut store, "text")?;
            let mut values = [
                ValRaw::i64(-7),
                ValRaw::v128(u128::MAX - 1),
                Val::from(2.5f64).to_raw(&mut store)?,
                ValRaw::funcref(run.to_raw(&mut store)),
                Val::from(text).to_raw(&mut store)?,
                ValRaw::i64(i64::MIN),
            ];
            // SAFETY: the values have the parameters' types, and the results those that they are read as.
            let (func, text) = unsafe {
                assert_fails(run.call_unchecked(&mut store, &mut values[..5]), "room for 6 values");
                run.call_unchecked(&mut store, &mut values)?;
                (
                    Func::from_raw(&mut store, values[2].get_funcref()),
                    Val::from_raw(&mut store, values[1], ValType::EXTERNREF),
                )
            };
            assert_eq!(func.unwrap().to_raw(&mut store), run.to_raw(&mut store));
            assert_eq!(text.unwrap_externref().unwrap().data(&store)?.unwrap().downcast_ref(), Some(&"text"));
            assert_eq!((values[0].get_i64(), values[3].get_f64()), (i64::MIN, 2.5f64.to_bits()));
            assert_eq!((values[4].get_v128(), values[5].get_u64()), (u128::MAX - 1, -7i32 as u32 as u64));
        }
        Ok(())
    })
}

#[test]
fn only_a_current_number_of_the_right_kind_becomes_a_reference() -> Result<()> {
    in_each_gc_mode(|engine| {
        let text = r#"(module (tag $t) (func (export "make") (result exnref)
          (block (result exnref) (try_table (catch_all_ref 0) (throw $t)) unreachable)))"#;
        let (mut store, instance) = start(engine, text)?;
        let exception: Option<wager::Rooted<ExnRef>> = crate::support::call(&mut store, instance, "make", ())?;
        let raw = {
            let mut scope = RootScope::new(&mut store);
            ExternRef::new(&mut scope, 5u8)?.to_raw(&mut scope)?
        };
        let exception = exception.unwrap().to_raw(&mut store)?;
        assert!(ExnRef::from_raw(&mut store, exception).is_some());
        assert!(ExnRef::from_raw(&mut store, raw).is_none() && ExnRef::from_raw(&mut store, 1).is_none());
        assert!(AnyRef::from_raw(&mut store, exception).is_none());
        for wild in [0, raw + 4, 0x7fff_fff0] {
            assert!(ExternRef::from_raw(&mut store, wild).is_none());
        }
        let back = ExternRef::from_raw(&mut store, raw).unwrap();
        let small = AnyRef::from_i31(&mut store, I31::wrapping_u32(9)).to_raw(&mut store)?;

        store.gc(None)?;
        assert!(ExternRef::from_raw(&mut store, raw).is_none());
        assert_eq!(back.data(&store)?.unwrap().downcast_ref(), Some(&5u8));
        assert_eq!(AnyRef::from_raw(&mut store, small).unwrap().unwrap_i31(&store)?.get_u32(), 9);
        Ok(())
    })
}
