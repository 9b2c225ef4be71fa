//! Every type of value, through imports and exports at the root and in interfaces.

use super::guest;
use crate::support::{assert_fails, in_each_mode};
use std::collections::HashMap;
use test::shapes::types::{self, Point};
use wager::component::{HasData, HasSelf, Linker, bindgen};
use wager::{Engine, Result, Store};

bindgen!({ world: "painter", path: "tests/api/bindgen/wit", additional_derives: [PartialEq, Clone] });

const PAINTER: &str = include_str!("guests/painter.wat");

#[derive(Default)]
struct Canvas(Vec<(Shape, Color, Style)>);

impl PainterImports for Canvas {
    fn draw(&mut self, shape: Shape, color: Color, style: Style) {
        self.0.push((shape, color, style));
    }
}

impl types::Host for Canvas {
    fn reverse(&mut self, items: Vec<Everything>) -> Vec<Everything> {
        items.into_iter().rev().collect()
    }
}

impl clock::Host for Canvas {
    fn now(&mut self) -> u64 {
        1 << 40
    }
}

fn linker(engine: &Engine) -> Result<Linker<Canvas>> {
    let mut linker = Linker::new(engine);
    Painter::add_to_linker::<_, HasSelf<_>>(&mut linker, |canvas| canvas)?;
    Ok(linker)
}

#[test]
fn every_type_goes_both_ways() -> Result<()> {
    let full = Everything {
        numbers: (true, -1, 2, -3, 4, -5, 6, -7, u64::MAX, 0.5, -0.25, 'é'),
        shapes: vec![Shape::Empty, Shape::Dot(Point { x: -1, type_: 9 }), Shape::Label("été".into())],
        color: Some(Color::DarkGreen),
        outcome: Ok(vec![1, 2, 3]),
        ages: HashMap::from([("oak".into(), 200), ("fir".into(), 30)]),
    };
    let bare = Everything { shapes: vec![], color: None, outcome: Err("no".into()), ages: HashMap::new(), ..full };
    in_each_mode(|engine| {
        let mut store = Store::new(engine, Canvas::default());
        let painter = Painter::instantiate(&mut store, &guest(engine, PAINTER)?, &linker(engine)?)?;
        let items = [full.clone(), bare.clone()];
        assert_eq!(painter.call_relay(&mut store, &items)?, [bare.clone(), full.clone()]);
        assert_eq!(painter.func_relay().call(&mut store, (&items[..1],))?.0, items[..1]);
        assert_eq!(painter.timer().call_after(&mut store, 5)?, (1 << 40) + 5);
        painter.call_paint(&mut store)?;
        assert_eq!(store.data().0, [(Shape::Dot(Point { x: -3, type_: 4 }), Color::DarkGreen, Style::STRUCK_OUT)]);
        Ok(())
    })
}

#[test]
fn types_show_their_wit_names() {
    assert_eq!(format!("{:?}", Shape::Dot(Point { x: 1, type_: 2 })), "Shape::Dot(Point { x: 1, type: 2 })");
    assert_eq!(format!("{:?}", (Shape::Empty, Color::Red)), "(Shape::Empty, Color::Red)");
}

#[test]
fn there_are_several_ways_to_an_instance() -> Result<()> {
    let engine = Engine::default();
    let pre = PainterPre::new(linker(&engine)?.instantiate_pre(&guest(&engine, PAINTER)?)?)?;
    let mut store = Store::new(pre.engine(), Canvas::default());
    pre.clone().instantiate(&mut store)?.call_paint(&mut store)?;

    let instance = pre.instance_pre().instantiate(&mut store)?;
    Painter::new(&mut store, &instance)?.call_paint(&mut store)?;
    PainterIndices::new(pre.instance_pre())?.load(&mut store, &instance)?.call_paint(&mut store)?;
    assert_eq!(store.data().0.len(), 3);

    let timer = exports::timer::GuestIndices::new(pre.instance_pre())?.load(&mut store, &instance)?;
    assert_eq!(timer.call_after(&mut store, 1)?, (1 << 40) + 1);
    Ok(())
}

#[test]
fn a_wrong_export_is_named_before_anything_runs() -> Result<()> {
    let engine = Engine::default();
    let linker = linker(&engine)?;
    for (from, to, expected) in [
        (r#"(func (export "paint") (canon"#, "(func (canon", "does not export `paint`"),
        (r#"(instance (export "timer")"#, "(instance", "does not export `timer`"),
        (r#"(export "after" (func $after))"#, "", "`timer` does not export `after`"),
        (
            r#"(instance (export "timer") (export "after" (func $after)))"#,
            r#"(export "timer" (func $after))"#,
            "not an instance",
        ),
        (r#"(func (export "paint") (canon"#, r#"(instance (export "paint")) (func (canon"#, "not a function"),
        (r#"(param "store" u64)"#, r#"(param "store" s64)"#, "`after` of `timer`"),
    ] {
        assert!(PAINTER.contains(from));
        let component = guest(&engine, &PAINTER.replace(from, to))?;
        assert_fails(PainterPre::new(linker.instantiate_pre(&component)?), expected);
    }
    Ok(())
}

#[test]
fn each_interface_may_have_its_own_view_of_the_data() -> Result<()> {
    struct Ticks<'a>(&'a mut u64);
    struct HasTicks;

    impl HasData for HasTicks {
        type Data<'a> = Ticks<'a>;
    }

    impl clock::Host for Ticks<'_> {
        fn now(&mut self) -> u64 {
            *self.0 += 100;
            *self.0
        }
    }

    let engine = Engine::default();
    let mut linker = Linker::<(Canvas, u64)>::new(&engine);
    Painter::add_to_linker_imports::<_, HasSelf<Canvas>>(&mut linker, |data| &mut data.0)?;
    types::add_to_linker::<_, HasSelf<Canvas>>(&mut linker, |data| &mut data.0)?;
    clock::add_to_linker::<_, HasTicks>(&mut linker, |data| Ticks(&mut data.1))?;
    let mut store = Store::new(&engine, Default::default());
    let painter = Painter::instantiate(&mut store, &guest(&engine, PAINTER)?, &linker)?;
    assert_eq!(painter.timer().call_after(&mut store, 1)?, 101);
    assert_eq!(store.data().1, 100);
    Ok(())
}

/// The bindings of an interface, apart from any world, and worlds that use them.
mod shared {
    wager::component::bindgen!({ path: "tests/api/bindgen/wit", interfaces: "import test:shapes/types@1.0.0;" });

    macro_rules! reuse {
        ($($name:ident $key:literal $path:path;)*) => {$(
            pub mod $name {
                wager::component::bindgen!({ world: "painter", path: "tests/api/bindgen/wit", with: { $key: $path } });
            }
        )*};
    }

    reuse! {
        by_version "test:shapes/types@1.0.0" super::test::shapes::types;
        by_interface "test:shapes/types" super::test::shapes::types;
        by_package "test:shapes" super::test::shapes;
        by_namespace "test" super::test;
    }

    use test::shapes::types::{Color, Everything, Host, Shape};

    impl Host for Option<Color> {
        fn reverse(&mut self, items: Vec<Everything>) -> Vec<Everything> {
            items
        }
    }

    impl by_namespace::PainterImports for Option<Color> {
        fn draw(&mut self, _: Shape, color: Color, _: by_namespace::Style) {
            *self = Some(color);
        }
    }

    impl by_namespace::clock::Host for Option<Color> {
        fn now(&mut self) -> u64 {
            0
        }
    }
}

#[test]
fn with_reuses_the_types_and_the_trait_of_an_interface() -> Result<()> {
    use shared::test::shapes::types::Color;
    use shared::{by_interface, by_namespace, by_package, by_version};

    let _: [Color; 3] = [by_version::Color::Red, by_interface::Color::Red, by_package::test::shapes::types::Color::Red];

    let engine = Engine::default();
    let mut linker = Linker::<Option<Color>>::new(&engine);
    by_namespace::Painter::add_to_linker::<_, HasSelf<_>>(&mut linker, |color| color)?;
    let mut store = Store::new(&engine, None);
    by_namespace::Painter::instantiate(&mut store, &guest(&engine, PAINTER)?, &linker)?.call_paint(&mut store)?;
    assert_eq!(*store.data(), Some(Color::DarkGreen));
    Ok(())
}
