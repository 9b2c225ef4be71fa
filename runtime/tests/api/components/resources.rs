//! Owning and lending resources, between the host and its guests.

use super::{call, start};
use crate::support::{assert_fails, in_each_mode};
use wager::component::{Instance, Linker, Resource, ResourceAny, ResourceTable, ResourceTableError, ResourceType};
use wager::{Engine, Result, Store};

const USER: &str = r#"(component
  (import "file" (type $file (sub resource)))
  (import "size" (func $size (param "self" (borrow $file)) (result u32)))
  (core func $size (canon lower (func $size)))
  (core func $drop (canon resource.drop $file))
  (core module $m
    (import "" "size" (func $size (param i32) (result i32))) (import "" "drop" (func $drop (param i32)))
    (func (export "measure") (param i32) (result i32) (call $size (local.get 0)) (call $drop (local.get 0)))
    (func (export "same") (param i32) (result i32) (local.get 0)))
  (core instance $m (instantiate $m (with "" (instance (export "size" (func $size)) (export "drop" (func $drop))))))
  (func (export "consume") (param "x" (own $file)) (result u32) (canon lift (core func $m "measure")))
  (func (export "inspect") (param "x" (borrow $file)) (result u32) (canon lift (core func $m "measure")))
  (func (export "keep") (param "x" (borrow $file)) (result u32) (canon lift (core func $m "same")))
  (func (export "steal") (param "x" (borrow $file)) (result (own $file)) (canon lift (core func $m "same")))
  (func (export "forge") (param "x" u32) (result (own $file)) (canon lift (core func $m "same"))))"#;

fn user(engine: &Engine) -> Result<(Store<ResourceTable>, Instance, Resource<String>)> {
    let mut linker = Linker::<ResourceTable>::new(engine);
    linker.root().resource("file", ResourceType::host::<String>(), |mut store, rep| {
        store.data_mut().delete(Resource::<String>::new_own(rep))?;
        Ok(())
    })?;
    linker.root().func_wrap("size", |store, (file,): (Resource<String>,)| {
        assert!(!file.owned());
        Ok((store.data().get(&file)?.len() as u32,))
    })?;
    let (mut store, instance) = start(&linker, USER)?;
    let file = store.data_mut().push(String::from("four"))?;
    Ok((store, instance, file))
}

#[test]
fn the_hosts_resource_is_destroyed_only_by_the_guest_that_owns_it() -> Result<()> {
    in_each_mode(|engine| {
        let (mut store, instance, file) = user(engine)?;
        assert_eq!(call::<_, (u32,)>(&mut store, instance, "inspect", (&file,))?, (4,));
        assert!(!store.data().is_empty());
        assert_eq!(call::<_, (u32,)>(&mut store, instance, "consume", (&file,))?, (4,));
        assert!(store.data().is_empty());
        assert_fails(
            call::<_, (u32,)>(&mut store, instance, "consume", (Resource::<u8>::new_own(0),)),
            "not the host's `u8`",
        );
        assert_fails(call::<_, (u32,)>(&mut store, instance, "consume", (&file,)), "has been given away");
        Ok(())
    })
}

#[test]
fn a_guest_can_neither_keep_nor_steal_nor_forge_a_handle() -> Result<()> {
    in_each_mode(|engine| {
        let (store, instance, file) = user(engine)?;
        assert_fails(call::<_, (u32,)>(store, instance, "keep", (file,)), "borrow handles still remain");
        let (store, instance, file) = user(engine)?;
        assert_fails(call::<_, (Resource<String>,)>(store, instance, "steal", (file,)), "which is borrowed");
        for index in [0u32, 1, u32::MAX] {
            let (store, instance, _) = user(engine)?;
            assert_fails(call::<_, (ResourceAny,)>(store, instance, "forge", (index,)), "unknown handle index");
        }
        Ok(())
    })
}

const DEFINER: &str = r#"(component
  (core module $state (global $sum (mut i32) (i32.const 0))
    (func (export "destroy") (param i32) (global.set $sum (i32.add (global.get $sum) (local.get 0))))
    (func (export "destroyed") (result i32) (global.get $sum))
    (func (export "pair") (param i32 i32))
    (func (export "same") (param i32) (result i32) (local.get 0)))
  (core instance $state (instantiate $state))
  (type $defined (resource (rep i32) (dtor (core func $state "destroy"))))
  (export $r "r" (type $defined))
  (core func $new (canon resource.new $defined))
  (func (export "new") (param "rep" u32) (result (own $r)) (canon lift (core func $new)))
  (func (export "leak") (param "rep" u32) (result u32) (canon lift (core func $new)))
  (func (export "rep") (param "self" (borrow $r)) (result u32) (canon lift (core func $state "same")))
  (func (export "both") (param "a" (borrow $r)) (param "b" (own $r)) (canon lift (core func $state "pair")))
  (func (export "destroyed") (result u32) (canon lift (core func $state "destroyed"))))"#;

pub fn definer(engine: &Engine) -> Result<(Store<()>, Instance)> {
    start(&Linker::new(engine), DEFINER)
}

#[test]
fn the_host_holds_a_guests_resource_until_it_drops_it() -> Result<()> {
    in_each_mode(|engine| {
        let (mut store, instance) = definer(engine)?;
        let other = instance.instance_pre(&store).instantiate(&mut store)?;
        let (first,): (ResourceAny,) = call(&mut store, instance, "new", (7u32,))?;
        assert_eq!(instance.get_resource(&mut store, "r"), Some(first.ty()));
        assert_eq!(call::<_, (u32,)>(&mut store, instance, "rep", (first,))?, (7,));
        assert_fails(call::<_, (u32,)>(&mut store, other, "rep", (first,)), "another type");

        first.resource_drop(&mut store)?;
        let (second,): (ResourceAny,) = call(&mut store, instance, "new", (100u32,))?;
        assert_fails(first.resource_drop(&mut store), "given away or dropped");
        assert_fails(second.resource_drop(definer(engine)?.0), "wrong store");
        assert_eq!(call::<_, (u32,)>(&mut store, instance, "destroyed", ())?, (7,));
        assert_fails(call::<_, ()>(&mut store, instance, "both", (second, second)), "while borrowed");
        Ok(())
    })
}

#[test]
fn a_table_keeps_a_parent_until_its_children_are_gone() -> Result<()> {
    let mut table = ResourceTable::new();
    table.set_max_capacity(2);
    let parent = table.push(1u8)?;
    let child = table.push_child("child", &parent)?;
    assert_eq!(table.push(()).unwrap_err(), ResourceTableError::Full);
    assert_eq!(table.delete(Resource::<u8>::new_own(parent.rep())), Err(ResourceTableError::HasChildren));
    assert_eq!(table.delete(Resource::<u8>::new_own(child.rep())), Err(ResourceTableError::WrongType));
    let found = table.iter_entries([(parent.rep(), ()), (child.rep(), ()), (9, ())].into()).map(|it| it.0.is_ok());
    assert_eq!(found.collect::<Vec<_>>(), [true, true, false]);
    assert_eq!((table.delete(child)?, table.delete(parent)?), ("child", 1));
    Ok(())
}
