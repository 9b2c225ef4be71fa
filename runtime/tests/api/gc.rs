//! GC references in the host's hands, and what the collector keeps and frees.

use crate::support::*;
use std::sync::Arc;
use wager::*;

fn concrete(ty: &ValType) -> &HeapType {
    ty.unwrap_ref().heap_type()
}

#[test]
fn structs_and_arrays_cross_both_ways() -> Result<()> {
    let text = r#"
        (module
          (type $bytes (array (mut i8)))
          (type $record (struct (field (mut i16)) (field (ref $bytes)) (field (mut v128)) (field f64)))
          (func (export "copy") (param $old (ref $record)) (result (ref $record))
            (array.set $bytes (struct.get $record 1 (local.get $old)) (i32.const 0) (i32.const 0x4a))
            (struct.new $record
              (i32.add (struct.get_u $record 0 (local.get $old)) (i32.const 1))
              (struct.get $record 1 (local.get $old))
              (struct.get $record 2 (local.get $old))
              (f64.const 2.5))))"#;
    in_each_gc_mode(|engine| {
        let (mut store, instance) = start(engine, text)?;
        let copy = instance.get_typed_func::<Rooted<StructRef>, Rooted<StructRef>>(&mut store, "copy")?;
        let record_type = concrete(&copy.func().ty(&store).param(0).unwrap()).as_concrete_struct().unwrap().clone();
        let bytes_type = ArrayType::new(engine, FieldType::new(Mutability::Var, StorageType::I8));
        let (records, arrays) =
            (StructRefPre::new(&mut store, record_type.clone()), ArrayRefPre::new(&mut store, bytes_type));

        let bytes = ArrayRef::new_from_i8_slice(&mut store, &arrays, b"hello")?;
        let fields = [Val::I32(0x1_0007), bytes.into(), Val::from(u128::MAX - 1), 0f64.into()];
        let mut record = StructRef::new(&mut store, &records, &fields)?;
        for _ in 0..ROUNDS {
            record = copy.call(&mut store, record)?;
        }
        store.gc(None)?;
        let fields: Vec<_> = record.fields(&mut store)?.collect();
        assert_eq!(fields[0].unwrap_i32(), 7 + ROUNDS as i32);
        assert!(Rooted::ref_eq(&store, fields[1].unwrap_anyref().unwrap(), &bytes.to_anyref())?);
        assert_eq!((fields[2].unwrap_v128().as_u128(), fields[3].unwrap_f64()), (u128::MAX - 1, 2.5));
        assert!(record.matches_ty(&store, &record_type)? && record.to_anyref().is_struct(&store)?);

        bytes.set(&mut store, 4, Val::I32(0x179))?;
        let mut text = [0; 5];
        bytes.copy_to_i8_slice(&mut store, &mut text)?;
        assert_eq!(&text, b"Jelly");

        assert_traps(bytes.get(&mut store, 5), Trap::ArrayOutOfBounds);
        assert_traps(bytes.set(&mut store, u32::MAX, Val::I32(0)), Trap::ArrayOutOfBounds);
        assert_fails(record.field(&mut store, 4), "no field 4");
        assert_fails(record.set_field(&mut store, 3, 0f64.into()), "immutable");
        assert_fails(record.set_field(&mut store, 0, Val::I64(0)), "type mismatch");
        assert_fails(
            StructRef::new(&mut store, &records, &[fields[0], record.into(), fields[2], fields[3]]),
            "type mismatch",
        );
        assert_fails(StructRef::new(&mut store, &records, &[]), "expected 4 fields");
        assert_fails(StructRef::new(Store::new(engine, ()), &records, &fields), "wrong store");
        assert_fails(record.field(Store::new(engine, ()), 0), "wrong store");
        Ok(())
    })
}

#[test]
fn references_convert_and_keep_their_identity() -> Result<()> {
    in_each_gc_mode(|engine| {
        let text = r#"(module (func (export "is_eq") (param externref) (result i32)
                        (ref.test (ref eq) (any.convert_extern (local.get 0)))))"#;
        let (mut store, instance) = start(engine, text)?;
        let host = ExternRef::new(&mut store, 5u8)?;
        let small = AnyRef::from_i31(&mut store, I31::new_i32(-3).unwrap());
        let wrapped = ExternRef::convert_any(&mut store, small)?;
        for _ in 0..ROUNDS {
            assert_eq!(call::<_, i32>(&mut store, instance, "is_eq", host)?, 0);
            assert_eq!(call::<_, i32>(&mut store, instance, "is_eq", wrapped)?, 1);
        }
        *host.data_mut(&mut store)?.unwrap().downcast_mut::<u8>().unwrap() += 1;
        assert_eq!(host.data(&store)?.unwrap().downcast_ref(), Some(&6u8));
        assert!(wrapped.data(&store)?.is_none());
        assert_eq!(AnyRef::convert_extern(&mut store, wrapped)?.unwrap_i31(&store)?.get_i32(), -3);
        assert!(!AnyRef::convert_extern(&mut store, host)?.is_eqref(&store)?);
        assert_eq!((I31::new_u32(1 << 31), I31::new_i32(1 << 30)), (None, None));
        Ok(())
    })
}

#[test]
fn a_host_value_lives_as_long_as_any_kind_of_root() -> Result<()> {
    let text = r#"
        (module
          (type $cell (struct (field externref) (field (mut (ref null $cell)))))
          (tag $e (param externref))
          (global $cycle (mut (ref null $cell)) (ref.null none))
          (global $caught (mut exnref) (ref.null exn))
          (table $t 1 externref)
          (func (export "keep") (param externref externref externref)
            (global.set $cycle (struct.new $cell (local.get 0) (ref.null none)))
            (struct.set $cell 1 (global.get $cycle) (global.get $cycle))
            (table.set $t (i32.const 0) (local.get 1))
            (global.set $caught
              (block (result exnref) (try_table (catch_all_ref 0) (throw $e (local.get 2))) unreachable)))
          (func (export "forget")
            (global.set $cycle (ref.null none))
            (table.set $t (i32.const 0) (ref.null extern))
            (global.set $caught (ref.null exn))))"#;
    in_each_gc_mode(|engine| {
        let (mut store, instance) = start(engine, text)?;
        let counted = Arc::new(());
        let alive = |store: &mut Store<()>| store.gc(None).map(|()| Arc::strong_count(&counted) - 1);
        for _ in 0..ROUNDS {
            let mut scope = RootScope::new(&mut store);
            let [a, b, c, d, unkept] = [(); 5].map(|()| ExternRef::new(&mut scope, counted.clone()).unwrap());
            call::<_, ()>(&mut scope, instance, "keep", (a, b, c))?;
            let owned = d.to_owned_rooted(&mut scope)?;
            drop(scope);
            assert_fails(unkept.data(&store), "unrooted");
            assert_eq!(alive(&mut store)?, 4);
            call::<_, ()>(&mut store, instance, "forget", ())?;
            assert_eq!(alive(&mut store)?, 1);
            assert!(owned.data(&store)?.unwrap().is::<Arc<()>>());
            drop(owned);
            assert_eq!(alive(&mut store)?, 0);
        }
        ExternRef::new(&mut store, counted.clone())?;
        drop(store);
        assert_eq!(Arc::strong_count(&counted), 1);
        Ok(())
    })
}

#[test]
fn frames_keep_their_references_while_the_host_collects() -> Result<()> {
    let text = r#"
        (module
          (type $box (struct (field i32)))
          (import "" "" (func $collect (param externref) (result externref)))
          (func $sum (export "sum") (param $n i32) (result i32) (local $own (ref $box))
            (if (i32.eqz (local.get $n)) (then (return (i32.const 0))))
            (local.set $own (struct.new $box (local.get $n)))
            (call $collect (extern.convert_any (struct.new $box (local.get $n))))
            (struct.get $box 0 (ref.cast (ref $box) (any.convert_extern)))
            (i32.add (struct.get $box 0 (local.get $own)))))"#;
    in_each_gc_mode(|engine| {
        let mut store = Store::new(engine, None);
        let collect = Func::wrap(&mut store, |mut caller: Caller<'_, _>, value: Option<Rooted<ExternRef>>| {
            *caller.data_mut() = value;
            caller.gc(None).map(|()| value)
        });
        let instance = instantiate(&mut store, text, &[collect.into()])?;
        for n in 0..ROUNDS as i32 {
            assert_eq!(call::<_, i32>(&mut store, instance, "sum", n)?, 2 * n);
        }
        assert_fails(store.data().unwrap().data(&store), "unrooted");
        Ok(())
    })
}

#[test]
fn initializers_survive_the_collections_that_they_cause() -> Result<()> {
    let (fields, values) = ("(field (ref $box)) ".repeat(100), "(struct.new $box (i32.const 3)) ".repeat(100));
    let text = format!(
        r#"(module
             (type $box (struct (field i32))) (type $boxes (array (ref $box))) (type $wide (struct {fields}))
             (global $one (ref $box) (struct.new $box (i32.const 1)))
             (global $boxes (ref $boxes) (array.new_fixed $boxes 2 (global.get $one) (struct.new $box (i32.const 20))))
             (global $wide (ref $wide) (struct.new $wide {values}))
             (table $t 2 (ref $boxes) (array.new $boxes (struct.new $box (i32.const 400)) (i32.const 3)))
             (elem $e (ref $box) (struct.new $box (i32.const 5000)) (struct.new $box (i32.const 60000)))
             (func $at (param (ref $boxes) i32) (result i32) (struct.get $box 0 (array.get $boxes (local.get 0) (local.get 1))))
             (func (export "sum") (result i32)
               (call $at (array.new_elem $boxes $e (i32.const 0) (i32.const 2)) (i32.const 1))
               (i32.add (call $at (global.get $boxes) (i32.const 0)))
               (i32.add (call $at (global.get $boxes) (i32.const 1)))
               (i32.add (call $at (table.get $t (i32.const 1)) (i32.const 2)))
               (i32.add (struct.get $box 0 (struct.get $wide 99 (global.get $wide))))))"#
    );
    in_each_gc_mode(|engine| {
        let (mut store, instance) = start(engine, &text)?;
        for _ in 0..ROUNDS {
            store.gc(None)?;
            assert_eq!(call::<_, i32>(&mut store, instance, "sum", ())?, 60424);
        }
        Ok(())
    })
}

const HOARD: &str = r#"
(module
  (type $bytes (array i8))
  (type $list (struct (field (ref $bytes)) (field (ref null $list))))
  (global $list (mut (ref null $list)) (ref.null none))
  (func (export "keep") (param $bytes i32)
    (global.set $list (struct.new $list (array.new_default $bytes (local.get $bytes)) (global.get $list))))
  (func (export "forget") (global.set $list (ref.null none))))"#;

#[test]
fn the_heap_follows_the_live_objects_up_and_down() -> Result<()> {
    in_each_mode(|engine| {
        let (mut store, instance) = start(engine, HOARD)?;
        assert_eq!(store.gc_heap_capacity(), 0);
        for _ in 0..2000 {
            call::<_, ()>(&mut store, instance, "keep", 10_000)?;
            call::<_, ()>(&mut store, instance, "forget", ())?;
        }
        assert!(store.gc_heap_capacity() < 2 << 20);
        (0..200).try_for_each(|_| call(&mut store, instance, "keep", 100_000))?;
        assert!(store.gc_heap_capacity() > 40_000_000);
        call::<_, ()>(&mut store, instance, "forget", ())?;
        store.gc(None)?;
        assert!(store.gc_heap_capacity() < 2 << 20);
        Ok(())
    })
}

#[test]
fn a_full_heap_is_a_trap_and_the_store_recovers() -> Result<()> {
    let fill = |store: &mut Store<StoreLimits>| -> Result<()> {
        let instance = instantiate(store, HOARD, &[])?;
        assert_traps(call::<_, ()>(&mut *store, instance, "keep", u32::MAX), Trap::AllocationTooLarge);
        for _ in 0..2 {
            let kept = (0..1000).take_while(|_| call::<_, ()>(&mut *store, instance, "keep", 10_000).is_ok()).count();
            assert!((95..105).contains(&kept), "{kept}");
            assert_traps(call::<_, ()>(&mut *store, instance, "keep", 10_000), Trap::AllocationTooLarge);
            call::<_, ()>(&mut *store, instance, "forget", ())?;
        }
        let ty = ArrayType::new(store.engine(), FieldType::new(Mutability::Const, ValType::I64.into()));
        let arrays = ArrayRefPre::new(&mut *store, ty);
        assert!(ArrayRef::new(store, &arrays, &Val::I64(0), 1 << 20).unwrap_err().is::<GcHeapOutOfMemory<()>>());
        Ok(())
    };
    in_each_gc_mode(|engine| {
        let mut store = Store::new(engine, StoreLimitsBuilder::new().memory_size(2 << 20).build());
        store.limiter(|limits| limits);
        fill(&mut store)
    })?;
    in_each_mode_with(
        |config| config.gc_heap_reservation(2 << 20),
        |engine| fill(&mut Store::new(engine, StoreLimits::default())),
    )
}

#[test]
fn host_values_do_not_pile_up_between_collections() -> Result<()> {
    let mut store = Store::<()>::default();
    let counted = Arc::new(());
    for _ in 0..20_000 {
        ExternRef::new(RootScope::new(&mut store), counted.clone())?;
        assert!(Arc::strong_count(&counted) < 2000);
    }
    Ok(())
}

#[test]
fn a_destructor_that_panics_in_a_collection_leaves_the_store_working() -> Result<()> {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("the destructor failed");
        }
    }
    in_each_mode(|engine| {
        let (mut store, instance) = start(engine, HOARD)?;
        ExternRef::new(RootScope::new(&mut store), Bomb)?;
        assert_panics(|| call::<_, ()>(&mut store, instance, "keep", 1 << 20), "the destructor failed");
        call(&mut store, instance, "keep", 1 << 20)
    })
}

#[test]
fn an_initializer_that_does_not_fit_finds_the_heap_full() {
    let mut store = limited(&Engine::default(), StoreLimitsBuilder::new().gc_heap_size(1 << 20));
    for place in ["global", "elem"] {
        let text = format!(
            "(module (type $longs (array i64)) ({place} anyref (array.new_default $longs (i32.const 200000))))"
        );
        let error = instantiate(&mut store, &text, &[]).unwrap_err();
        assert!(error.is::<GcHeapOutOfMemory<()>>(), "{error:?}");
        assert_eq!(error.downcast_ref(), Some(&Trap::AllocationTooLarge));
    }
}
