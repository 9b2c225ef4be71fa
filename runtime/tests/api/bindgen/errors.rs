//! Imports that fail: with an error for the guest, with a trap, or with a host's type that may be either.

use super::guest;
use crate::support::assert_fails;
use std::io;
use wager::component::{HasSelf, Linker};
use wager::{Engine, Result, Store, bail};

pub const SIZER: &str = include_str!("guests/sizer.wat");

struct Disk;

mod trappable {
    wager::component::bindgen!({
        world: "sizer",
        path: "tests/api/bindgen/wit",
        imports: { "test:worlds/files": trappable },
    });
}

impl trappable::test::worlds::status::Host for Disk {}

impl trappable::test::worlds::files::Host for Disk {
    fn size(&mut self, file: u32) -> Result<Result<u32, trappable::Code>> {
        match file {
            0 => Ok(Ok(512)),
            1 => Ok(Err(trappable::Code::Denied)),
            _ => bail!("the disk is on fire"),
        }
    }
}

#[test]
fn a_trappable_import_returns_two_kinds_of_error() -> Result<()> {
    use trappable::{Code, Sizer};

    let engine = Engine::default();
    let mut linker = Linker::new(&engine);
    Sizer::add_to_linker::<_, HasSelf<_>>(&mut linker, |disk| disk)?;
    let mut store = Store::new(&engine, Disk);
    let sizer = Sizer::instantiate(&mut store, &guest(&engine, SIZER)?, &linker)?;
    assert_eq!(sizer.call_size(&mut store, 0)?, Ok(512));
    assert_eq!(sizer.call_size(&mut store, 1)?, Err(Code::Denied));
    assert_fails(sizer.call_size(&mut store, 2), "the disk is on fire");
    Ok(())
}

#[test]
fn a_type_that_functions_fail_with_is_an_error() {
    let code = trappable::Code::NotFound;
    assert_eq!((code.name(), code.message()), ("not-found", "There is no such file."));
    assert_eq!(wager::Error::from(trappable::Code::Denied).to_string(), "denied (error 1)");
}

mod converted {
    wager::component::bindgen!({
        world: "sizer",
        path: "tests/api/bindgen/wit",
        imports: { default: trappable },
        trappable_error_type: { "test:worlds/status.code" => std::io::Error },
    });
}

impl converted::test::worlds::status::Host for Disk {
    fn convert_code(&mut self, error: io::Error) -> Result<converted::Code> {
        if error.kind() == io::ErrorKind::NotFound { Ok(converted::Code::NotFound) } else { Err(error.into()) }
    }
}

impl converted::test::worlds::files::Host for Disk {
    fn size(&mut self, file: u32) -> io::Result<u32> {
        match file {
            0 => Ok(512),
            1 => Err(io::ErrorKind::NotFound.into()),
            _ => Err(io::ErrorKind::TimedOut.into()),
        }
    }
}

#[test]
fn the_interface_that_defines_an_error_converts_the_hosts_type() -> Result<()> {
    use converted::{Code, Sizer};

    let engine = Engine::default();
    let mut linker = Linker::new(&engine);
    Sizer::add_to_linker::<_, HasSelf<_>>(&mut linker, |disk| disk)?;
    let mut store = Store::new(&engine, Disk);
    let sizer = Sizer::instantiate(&mut store, &guest(&engine, SIZER)?, &linker)?;
    assert_eq!(sizer.call_size(&mut store, 0)?, Ok(512));
    assert_eq!(sizer.call_size(&mut store, 1)?, Err(Code::NotFound));
    let trap = sizer.call_size(&mut store, 2).unwrap_err();
    assert_eq!(trap.downcast_ref::<io::Error>().map(io::Error::kind), Some(io::ErrorKind::TimedOut));
    Ok(())
}
