//! The resource `request-options`.

use super::Interface;
use crate::Result;
use crate::component::Resource;
use crate::wasi::http::{RequestOptions, WasiHttpView};
use std::time::Duration;

type Options = Resource<RequestOptions>;
pub(super) fn define<T: WasiHttpView + 'static>(types: &mut Interface<'_, T>) -> Result<()> {
    types.resource::<RequestOptions>("request-options")?;
    types.func("[constructor]request-options", |view, ()| Ok(view.table.push(RequestOptions::default())?))?;
    for (name, field) in RequestOptions::TIMEOUTS {
        types.0.func_wrap(&format!("[method]request-options.{name}"), move |mut store, (this,): (Options,)| {
            let timeout = *field(store.data_mut().http().table.get_mut(&this)?);
            Ok((timeout.map(|timeout| u64::try_from(timeout.as_nanos()).unwrap_or(u64::MAX)),))
        })?;
        let setter = format!("[method]request-options.set-{name}");
        types.0.func_wrap(&setter, move |mut store, (this, nanoseconds): (Options, Option<u64>)| {
            *field(store.data_mut().http().table.get_mut(&this)?) = nanoseconds.map(Duration::from_nanos);
            Ok((Ok::<(), ()>(()),))
        })?;
    }
    Ok(())
}
