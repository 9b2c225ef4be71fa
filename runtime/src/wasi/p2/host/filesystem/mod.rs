//! `wasi:filesystem`: the list of its functions, and the directories that a guest starts with.

mod descriptor;
mod listing;
mod paths;
mod types;

use super::link::{self, Call, functions};
use crate::Result;
use crate::component::{Linker, Resource};
use crate::wasi::WasiView;
use crate::wasi::failure::Failure;
use crate::wasi::host::process::unicode;
use crate::wasi::p2::IoError;
use descriptor::Descriptor;
use listing::Listing;
use rustix::io::Errno;
use types::ErrorCode;

pub(super) fn define<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    let mut interface = linker.instance("wasi:filesystem/types@0.2.12")?;
    link::resource::<T, Descriptor>(&mut interface, "descriptor")?;
    link::resource::<T, Listing>(&mut interface, "directory-entry-stream")?;
    functions! { interface;
        "[method]descriptor.read-via-stream" => descriptor::read_via_stream(this, offset);
        "[method]descriptor.write-via-stream" => descriptor::write_via_stream(this, offset);
        "[method]descriptor.append-via-stream" => descriptor::append_via_stream(this);
        "[method]descriptor.advise" => descriptor::advise(this, offset, length, advice);
        "[method]descriptor.sync" => descriptor::sync(this).await;
        "[method]descriptor.sync-data" => descriptor::sync_data(this).await;
        "[method]descriptor.get-flags" => descriptor::get_flags(this);
        "[method]descriptor.get-type" => descriptor::get_type(this);
        "[method]descriptor.set-size" => descriptor::set_size(this, size).await;
        "[method]descriptor.set-times" => descriptor::set_times(this, accessed, modified).await;
        "[method]descriptor.read" => descriptor::read(this, length, offset).await;
        "[method]descriptor.write" => descriptor::write(this, bytes, offset).await;
        "[method]descriptor.stat" => descriptor::stat(this).await;
        "[method]descriptor.metadata-hash" => descriptor::metadata_hash(this).await;
        "[method]descriptor.is-same-object" => descriptor::is_same_object(this, other).await;
        "[method]descriptor.create-directory-at" => paths::create_directory(this, path).await;
        "[method]descriptor.stat-at" => paths::stat(this, flags, path).await;
        "[method]descriptor.metadata-hash-at" => paths::metadata_hash(this, flags, path).await;
        "[method]descriptor.set-times-at" => paths::set_times(this, flags, path, accessed, modified).await;
        "[method]descriptor.link-at" => paths::link(this, flags, path, to, new_path).await;
        "[method]descriptor.open-at" => paths::open(this, path_flags, path, how, flags).await;
        "[method]descriptor.readlink-at" => paths::read_link(this, path).await;
        "[method]descriptor.remove-directory-at" => paths::remove_directory(this, path).await;
        "[method]descriptor.rename-at" => paths::rename(this, path, to, new_path).await;
        "[method]descriptor.symlink-at" => paths::symlink(this, target, path).await;
        "[method]descriptor.unlink-file-at" => paths::unlink_file(this, path).await;
        "[method]descriptor.read-directory" => listing::open(this).await;
        "[method]directory-entry-stream.read-directory-entry" => listing::next(this).await;
        "filesystem-error-code" => error_code(error);
    }
    functions! { linker.instance("wasi:filesystem/preopens@0.2.12")?; "get-directories" => directories(); }
    Ok(())
}

fn directories(call: &mut Call<'_>) -> Result<Vec<(Resource<Descriptor>, String)>> {
    let mut granted = Vec::new();
    for directory in &call.ctx.directories {
        let name = directory.preopened_as.as_deref().unwrap_or_default();
        let name = unicode(name, || format!("the directory's name {name:?}"))?;
        granted.push((call.table.push(Descriptor::Directory(directory.clone()))?, name));
    }
    Ok(granted)
}

fn error_code(call: &mut Call<'_>, error: Resource<IoError>) -> Result<Option<ErrorCode>> {
    let code = |error: &std::io::Error| match Errno::from_io_error(error) {
        Some(errno) => errno.into(),
        None => match Failure::from(std::io::Error::from(error.kind())) {
            Failure::Errno(errno) => errno.into(),
            _ => ErrorCode::NotPermitted,
        },
    };
    Ok(call.table.get(&error)?.downcast_ref().map(code))
}
