//! The resource `request-options`.

use crate::Result;
use crate::component::Resource;
use crate::wasi::http::interface::Interface;
use crate::wasi::http::p3::bindings::http::types::RequestOptionsError;
use crate::wasi::http::{RequestOptions, WasiHttpView};
use std::time::Duration;

pub(super) struct Options {
    pub timeouts: RequestOptions,
    pub is_mutable: bool,
}

type This = Resource<Options>;

pub(super) fn define<T: WasiHttpView + 'static>(types: &mut Interface<'_, T>) -> Result<()> {
    types.resource::<Options>("request-options")?;
    types.func("[constructor]request-options", |view, ()| {
        Ok(view.table.push(Options { timeouts: RequestOptions::default(), is_mutable: true })?)
    })?;
    types.func("[method]request-options.clone", |view, (this,): (This,)| {
        let timeouts = view.table.get(&this)?.timeouts;
        Ok(view.table.push(Options { timeouts, is_mutable: true })?)
    })?;
    for (name, field) in RequestOptions::TIMEOUTS {
        types.0.func_wrap(&format!("[method]request-options.get-{name}"), move |mut store, (this,): (This,)| {
            let timeout = *field(&mut store.data_mut().http().table.get_mut(&this)?.timeouts);
            Ok((timeout.map(|timeout| u64::try_from(timeout.as_nanos()).unwrap_or(u64::MAX)),))
        })?;
        let setter = format!("[method]request-options.set-{name}");
        types.0.func_wrap(&setter, move |mut store, (this, nanoseconds): (This, Option<u64>)| {
            let options = store.data_mut().http().table.get_mut(&this)?;
            if !options.is_mutable {
                return Ok((Err(RequestOptionsError::Immutable),));
            }
            *field(&mut options.timeouts) = nanoseconds.map(Duration::from_nanos);
            Ok((Ok(()),))
        })?;
    }
    Ok(())
}
