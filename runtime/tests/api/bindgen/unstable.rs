//! Imports that are linked only if `LinkOptions` has their feature.

use super::guest;
use crate::support::assert_fails;
use wager::component::{HasSelf, Linker, Resource, bindgen};
use wager::{Engine, Result};

bindgen!({
    inline: "
        package test:unstable@1.0.0;

        interface radio {
            tune: func();
            @unstable(feature = fast-scan)
            scan: func();
            @unstable(feature = presets)
            resource preset;
        }

        interface laser {
            fire: func();
        }

        world gadget {
            import radio;
            @unstable(feature = lasers)
            import laser;
            @unstable(feature = lasers)
            import warn: func();
        }
    ",
});

use test::unstable::{laser, radio};

impl GadgetImports for () {
    fn warn(&mut self) {}
}

impl laser::Host for () {
    fn fire(&mut self) {}
}

impl radio::Host for () {
    fn tune(&mut self) {}
    fn scan(&mut self) {}
}

impl radio::HostPreset for () {
    fn drop(&mut self, _: Resource<radio::Preset>) -> Result<()> {
        Ok(())
    }
}

fn link(options: &LinkOptions, import: &str) -> Result<()> {
    let engine = Engine::default();
    let mut linker = Linker::<()>::new(&engine);
    Gadget::add_to_linker::<_, HasSelf<_>>(&mut linker, options, |host| host)?;
    linker.instantiate_pre(&guest(&engine, import)?).map(drop)
}

#[test]
fn each_feature_links_its_own_imports() -> Result<()> {
    type Setter = fn(&mut LinkOptions, bool) -> &mut LinkOptions;
    let radio = |export| format!(r#"(import "test:unstable/radio@1.0.0" (instance (export {export})))"#);
    let laser = r#"(import "test:unstable/laser@1.0.0" (instance (export "fire" (func))))"#;
    let gated: [(Setter, String, &str); 4] = [
        (LinkOptions::fast_scan, radio(r#""scan" (func)"#), "scan"),
        (LinkOptions::presets, radio(r#""preset" (type (sub resource))"#), "preset"),
        (LinkOptions::lasers, laser.into(), "laser"),
        (LinkOptions::lasers, r#"(import "warn" (func))"#.into(), "warn"),
    ];
    link(&LinkOptions::default(), &radio(r#""tune" (func)"#))?;
    for (set, import, name) in gated {
        link(set(&mut LinkOptions::default(), true), &import)?;
        let mut others = LinkOptions::default();
        others.fast_scan(true).presets(true).lasers(true);
        assert_fails(link(set(&mut others, false), &import), name);
    }
    Ok(())
}
