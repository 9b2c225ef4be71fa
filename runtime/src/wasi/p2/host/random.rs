//! `wasi:random`. Asking for more bytes than the limit ends the guest.

use super::link::functions;
use crate::Result;
use crate::component::Linker;
use crate::wasi::WasiView;
use crate::wasi::host::random::{insecure_bytes, insecure_number, insecure_seed, secure_bytes, secure_number};

pub(super) fn define_secure<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    functions! { linker.instance("wasi:random/random@0.2.12")?;
        "get-random-bytes" => secure_bytes(length);
        "get-random-u64" => secure_number();
    }
    Ok(())
}

pub(super) fn define_insecure<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    functions! { linker.instance("wasi:random/insecure@0.2.12")?;
        "get-insecure-random-bytes" => insecure_bytes(length);
        "get-insecure-random-u64" => insecure_number();
    }
    functions! { linker.instance("wasi:random/insecure-seed@0.2.12")?; "insecure-seed" => insecure_seed(); }
    Ok(())
}
