//! Types that the host declares, and Rust's types for references.

use crate::support::{ROUNDS, assert_fails, call, in_each_gc_mode, in_each_tier, instantiate, limited, start};
use std::hash::{DefaultHasher, Hasher};
use wager::Finality::{Final, NonFinal};
use wager::Mutability::{Const, Var};
use wager::{ArrayType, Engine, ExnType, ExternRef, FieldType, Func, FuncType, GcHeapOutOfMemory, Global, GlobalType};
use wager::{HeapType, NoExtern, NoFunc, NoneRef, OwnedRooted, Result, Store, StoreLimitsBuilder, StructRef};
use wager::{StructRefPre, StructType, Trap, Val, ValType};

#[test]
fn subtypes_of_the_host_pass_the_casts_and_calls_of_wasm() -> Result<()> {
    in_each_tier(|engine| {
        let number = FieldType::new(Const, ValType::I32.into());
        let base = StructType::with_finality_and_supertype(engine, NonFinal, None, [number.clone()])?;
        let fields = [number, FieldType::new(Var, ValType::I64.into())];
        let derived = StructType::with_finality_and_supertype(engine, Final, Some(&base), fields)?;
        let general = FuncType::with_finality_and_supertype(engine, NonFinal, None, [ValType::EQREF], [ValType::I32])?;
        let special =
            FuncType::with_finality_and_supertype(engine, Final, Some(&general), [ValType::ANYREF], [ValType::I32])?;
        assert!(derived.matches(&base) && !base.matches(&derived));

        let mut store = Store::new(engine, ());
        let forty = Func::new(&mut store, special, |_, _, results| {
            results[0] = 40.into();
            Ok(())
        });
        let text = r#"(module (type $base (sub (struct (field i32)))) (type $f (sub (func (param eqref) (result i32))))
          (import "" "" (func $forty (type $f))) (table funcref (elem $forty))
          (func (export "sum") (param anyref) (result i32)
            (i32.add (struct.get $base 0 (ref.cast (ref $base) (local.get 0)))
                     (call_indirect (type $f) (ref.null eq) (i32.const 0)))))"#;
        let instance = instantiate(&mut store, text, &[forty.into()])?;
        let allocator = StructRefPre::new(&mut store, derived);
        let object = StructRef::new(&mut store, &allocator, &[2.into(), 7i64.into()])?;
        for _ in 0..ROUNDS {
            assert_eq!(call::<_, i32>(&mut store, instance, "sum", object)?, 42);
        }
        Ok(())
    })
}

#[test]
fn a_subtype_must_fit_its_supertype() -> Result<()> {
    let engine = Engine::default();
    let array = |supertype: Option<&ArrayType>, mutability, ty: ValType| {
        ArrayType::with_finality_and_supertype(&engine, NonFinal, supertype, FieldType::new(mutability, ty.into()))
    };
    let [constant, variable] = [Const, Var].map(|mutability| array(None, mutability, ValType::ANYREF).unwrap());
    array(Some(&constant), Const, ValType::EQREF)?;
    array(Some(&variable), Var, ValType::ANYREF)?;
    assert_fails(array(Some(&variable), Var, ValType::EQREF), "does not fit");
    assert_fails(array(Some(&variable), Const, ValType::ANYREF), "does not fit");
    assert_fails(array(Some(&constant), Var, ValType::ANYREF), "does not fit");
    assert_fails(array(Some(&ArrayType::new(&engine, constant.field_type())), Const, ValType::ANYREF), "is final");
    let foreign =
        ArrayType::with_finality_and_supertype(&Engine::default(), Final, Some(&constant), constant.field_type());
    assert_fails(foreign, "engine");

    let deepest = (0..63).try_fold(constant, |ty, _| array(Some(&ty), Const, ValType::ANYREF))?;
    assert_fails(array(Some(&deepest), Const, ValType::ANYREF), "at most 63 supertypes");

    let func = |supertype: Option<&FuncType>, param, result| {
        FuncType::with_finality_and_supertype(&engine, NonFinal, supertype, [param], [result])
    };
    let middle = func(None, ValType::EQREF, ValType::EQREF)?;
    func(Some(&middle), ValType::ANYREF, ValType::I31REF)?;
    assert_fails(func(Some(&middle), ValType::I31REF, ValType::EQREF), "does not fit");
    assert_fails(func(Some(&middle), ValType::EQREF, ValType::ANYREF), "does not fit");

    let one = StructType::with_finality_and_supertype(&engine, NonFinal, None, [variable.field_type()])?;
    assert_fails(StructType::with_finality_and_supertype(&engine, Final, Some(&one), []), "does not fit");
    Ok(())
}

#[test]
fn exceptions_match_only_their_own_type_and_continuations_are_refused() -> Result<()> {
    let mut store = Store::<()>::default();
    let [a, b] = [ValType::I32, ValType::I64].map(|ty| HeapType::from(ExnType::new(store.engine(), [ty]).unwrap()));
    assert!(a.matches(&a) && a.matches(&HeapType::Exn) && HeapType::NoExn.matches(&a));
    assert!(!a.matches(&b) && !HeapType::Exn.matches(&a));

    let null = Val::null_ref(&HeapType::Cont);
    assert!(matches!(null, Val::ContRef(None)));
    assert_fails(Global::new(&mut store, GlobalType::new(ValType::CONTREF, Const), null), "continuations");
    assert_fails(Global::new(&mut store, GlobalType::new(ValType::ANYREF, Const), null), "continuations");
    Ok(())
}

#[test]
fn typed_calls_take_owned_roots_and_bottom_types() -> Result<()> {
    in_each_gc_mode(|engine| {
        let text = r#"(module
          (func (export "same") (param externref) (result externref) (local.get 0))
          (func (export "nulls") (param nullfuncref externref nullref) (result nullfuncref nullexternref nullref)
            (local.get 0) (ref.null noextern) (local.get 2)))"#;
        let (mut store, instance) = start(engine, text)?;
        let nulls = (NoFunc::null(), NoExtern::null(), NoneRef::null());
        assert_eq!(nulls, call(&mut store, instance, "nulls", nulls)?);
        assert_fails(call::<_, Option<NoExtern>>(&mut store, instance, "same", NoExtern::null()), "type mismatch");

        let hash = |store: &Store<()>, root: &OwnedRooted<ExternRef>| {
            let mut hasher = DefaultHasher::new();
            root.ref_hash(store, &mut hasher);
            hasher.finish()
        };
        let mut owned = ExternRef::new(&mut store, 1u64)?.to_owned_rooted(&mut store)?;
        let first_hash = hash(&store, &owned);
        for _ in 0..ROUNDS {
            let scope = wager::RootScope::new(&mut store);
            owned = call::<_, Option<OwnedRooted<ExternRef>>>(scope, instance, "same", owned)?.unwrap();
            store.gc(None)?;
            assert_eq!(owned.data(&store)?.unwrap().downcast_ref(), Some(&1u64));
            assert_eq!(hash(&store, &owned), first_hash);
        }
        Ok(())
    })
}

#[test]
fn a_full_heap_gives_the_hosts_value_back() {
    let mut store = limited(&Engine::default(), StoreLimitsBuilder::new().gc_heap_size(1 << 20));
    let (number, error) =
        (0..1u32 << 20).find_map(|number| Some((number, ExternRef::new(&mut store, number).err()?))).unwrap();
    assert!(error.is::<Trap>() && error.is::<GcHeapOutOfMemory<()>>());
    assert_eq!(error.downcast::<GcHeapOutOfMemory<u32>>().unwrap().into_inner(), number);
}
