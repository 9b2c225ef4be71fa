//! `wasi:random`. A guest that asks for more bytes than the limit gets that many.

use super::link::ASYNC;
use crate::Result;
use crate::component::Linker;
use crate::wasi::WasiView;
use crate::wasi::host::link::{Call, functions};
use crate::wasi::host::random;

pub(super) fn define<T: WasiView>(linker: &mut Linker<T>) -> Result<()> {
    functions! { linker.instance("wasi:random/random@0.3.0")?;
        "get-random-bytes" => secure_bytes(most);
        "get-random-u64" => random::secure_number();
    }
    functions! { linker.instance("wasi:random/insecure@0.3.0")?;
        "get-insecure-random-bytes" => insecure_bytes(most);
        "get-insecure-random-u64" => random::insecure_number();
    }
    functions! { linker.instance("wasi:random/insecure-seed@0.3.0")?; "get-insecure-seed" => random::insecure_seed(); }
    Ok(())
}

fn secure_bytes(call: &mut Call<'_>, most: u64) -> Result<Vec<u8>> {
    random::secure_bytes(call, length(call, most))
}

fn insecure_bytes(call: &mut Call<'_>, most: u64) -> Result<Vec<u8>> {
    random::insecure_bytes(call, length(call, most))
}

/// A guest asks again until it has enough, so a limit of zero must end it.
fn length(call: &Call<'_>, most: u64) -> u64 {
    most.min(random::limit(call).max(1))
}
