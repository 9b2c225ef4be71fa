//! `wasi:filesystem`: the list of its functions, and those that 0.3 has in another form.

mod transfer;
mod types;

use super::clocks::Datetime;
use super::link::{self, Call, functions};
use crate::Result;
use crate::component::{Linker, Resource};
use crate::wasi::WasiView;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::host::filesystem::descriptor::{self, Descriptor, This};
use crate::wasi::host::filesystem::listing::{Entry, Listing};
use crate::wasi::host::filesystem::opening::Opening;
use crate::wasi::host::filesystem::types::{DescriptorFlags, OpenFlags, PathFlags};
use crate::wasi::host::filesystem::{directories, paths};
use crate::wasi::p2::IoError;
use crate::wasi::sys::Errno;
use types::{DescriptorStat, DescriptorType, ErrorCode};

pub(super) fn define<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    let mut interface = linker.instance("wasi:filesystem/types@0.2.12")?;
    link::resource::<T, Descriptor>(&mut interface, "descriptor")?;
    link::resource::<T, Listing>(&mut interface, "directory-entry-stream")?;
    functions! { interface;
        "[method]descriptor.read-via-stream" => transfer::read_via_stream(this, offset);
        "[method]descriptor.write-via-stream" => transfer::write_via_stream(this, offset);
        "[method]descriptor.append-via-stream" => transfer::append_via_stream(this);
        "[method]descriptor.advise" => descriptor::advise(this, offset, length, advice);
        "[method]descriptor.sync" => descriptor::sync(this).await;
        "[method]descriptor.sync-data" => descriptor::sync_data(this).await;
        "[method]descriptor.get-flags" => descriptor::get_flags(this);
        "[method]descriptor.get-type" => descriptor::get_type<DescriptorType>(this);
        "[method]descriptor.set-size" => descriptor::set_size(this, size).await;
        "[method]descriptor.set-times" => descriptor::set_times<Datetime>(this, accessed, modified).await;
        "[method]descriptor.read" => transfer::read(this, length, offset).await;
        "[method]descriptor.write" => transfer::write(this, bytes, offset).await;
        "[method]descriptor.stat" => descriptor::stat<DescriptorStat>(this).await;
        "[method]descriptor.metadata-hash" => descriptor::metadata_hash(this).await;
        "[method]descriptor.is-same-object" => descriptor::is_same_object(this, other).await;
        "[method]descriptor.create-directory-at" => paths::create_directory(this, path).await;
        "[method]descriptor.stat-at" => paths::stat<DescriptorStat>(this, flags, path).await;
        "[method]descriptor.metadata-hash-at" => paths::metadata_hash(this, flags, path).await;
        "[method]descriptor.set-times-at" => paths::set_times<Datetime>(this, flags, path, accessed, modified).await;
        "[method]descriptor.link-at" => paths::link(this, flags, path, to, new_path).await;
        "[method]descriptor.open-at" => open(this, path_flags, path, how, flags).await;
        "[method]descriptor.readlink-at" => paths::read_link(this, path).await;
        "[method]descriptor.remove-directory-at" => paths::remove_directory(this, path).await;
        "[method]descriptor.rename-at" => paths::rename(this, path, to, new_path).await;
        "[method]descriptor.symlink-at" => paths::symlink(this, target, path).await;
        "[method]descriptor.unlink-file-at" => paths::unlink_file(this, path).await;
        "[method]descriptor.read-directory" => list(this).await;
        "[method]directory-entry-stream.read-directory-entry" => next_entry(this).await;
        "filesystem-error-code" => error_code(error);
    }
    functions! { linker.instance("wasi:filesystem/preopens@0.2.12")?; "get-directories" => directories(); }
    Ok(())
}

async fn open(
    call: &mut Call<'_>,
    this: This,
    path_flags: PathFlags,
    path: String,
    how: OpenFlags,
    flags: DescriptorFlags,
) -> Outcome<This> {
    let opening = Opening::new(call, this, path_flags, path, how, flags)?;
    let descriptor = call.waiter.run(move |waiter| opening.open(waiter)).await?;
    Ok(call.table.push(descriptor)?)
}

async fn list(call: &mut Call<'_>, this: This) -> Outcome<Resource<Listing>> {
    let directory = call.table.get(&this)?.directory()?;
    Ok(call.table.push(Listing::open(directory, &call.waiter).await?)?)
}

/// The listing goes on after an error.
async fn next_entry(call: &mut Call<'_>, this: Resource<Listing>) -> Outcome<Option<Entry<DescriptorType>>> {
    let listing = call.table.get_mut(&this)?;
    listing.refill(&call.waiter).await?;
    listing.take()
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
