//! `wasi:filesystem`, apart from moving bytes. The bodies are generic in the types that differ between versions.

pub mod descriptor;
pub mod listing;
pub mod opening;
pub mod paths;
pub mod types;

use super::link::Call;
use super::process::unicode;
use crate::Result;
use crate::component::Resource;
use descriptor::Descriptor;

/// The directories that a guest starts with.
pub fn directories(call: &mut Call<'_>) -> Result<Vec<(Resource<Descriptor>, String)>> {
    let mut granted = Vec::new();
    for directory in &call.ctx.directories {
        let name = directory.preopened_as.as_deref().unwrap_or_default();
        let name = unicode(name, || format!("the directory's name {name:?}"))?;
        granted.push((call.table.push(Descriptor::Directory(directory.clone(), true))?, name));
    }
    Ok(granted)
}
