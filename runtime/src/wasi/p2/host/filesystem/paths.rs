//! The methods of `descriptor` that name something beneath a directory.

use super::descriptor::{Descriptor, SYNCHRONIZATION, This};
use super::types::{DescriptorFlags, DescriptorStat, MetadataHash, NewTimestamp, OpenFlags, PathFlags};
use crate::wasi::abi::{self, FdFlags, FileStat, Rights};
use crate::wasi::directory::{Directory, LastLink};
use crate::wasi::failure::Outcome;
use crate::wasi::open::OpenRequest;
use crate::wasi::p2::host::link::Call;
use crate::wasi::resource::Resource as Opened;
use rustix::io::Errno;
use std::path::PathBuf;
use std::sync::Arc;

/// Bytes, as in preview 1.
const LONGEST_PATH: usize = 1 << 16;

fn checked(path: String) -> Outcome<PathBuf> {
    if path.len() > LONGEST_PATH { Err(Errno::NAMETOOLONG.into()) } else { Ok(path.into()) }
}

fn locate(call: &Call<'_>, this: &This, path: String) -> Outcome<(Arc<Directory>, PathBuf)> {
    Ok((call.table.get(this)?.directory()?, checked(path)?))
}

fn last_link(flags: PathFlags) -> LastLink {
    if flags.contains(PathFlags::SYMLINK_FOLLOW) { LastLink::Target } else { LastLink::Itself }
}

pub(super) async fn open(
    call: &mut Call<'_>,
    this: This,
    path_flags: PathFlags,
    path: String,
    how: OpenFlags,
    flags: DescriptorFlags,
) -> Outcome<This> {
    let (directory, path) = locate(call, &this, path)?;
    if flags.contains(DescriptorFlags::MUTATE_DIRECTORY) {
        directory.perms.allow_change()?;
    }
    let writes = flags.contains(DescriptorFlags::WRITE);
    let mut access = Rights::empty();
    access.set(Rights::FD_READ, flags.contains(DescriptorFlags::READ) || !writes);
    access.set(Rights::FD_WRITE, writes);
    let synchronization = SYNCHRONIZATION.into_iter().filter(|(flag, _)| flags.contains(*flag));
    let request = OpenRequest {
        last: last_link(path_flags),
        // Both versions have the same flags in the same order.
        how: abi::flags(how.as_array()[0])?,
        access,
        flags: synchronization.map(|(_, core)| core).collect::<FdFlags>(),
    };
    let descriptor = match call.waiter.run(move |waiter| request.open(&directory, &path, waiter)).await? {
        Opened::File(file) => Descriptor::File(file),
        Opened::Directory(directory) => Descriptor::Directory(directory),
        _ => unreachable!("a path leads to a file or a directory"),
    };
    Ok(call.table.push(descriptor)?)
}

async fn status(call: &mut Call<'_>, this: This, flags: PathFlags, path: String) -> Outcome<FileStat> {
    let (directory, path) = locate(call, &this, path)?;
    call.waiter.run(move |_| directory.stat(&path, last_link(flags))).await
}

pub(super) async fn stat(call: &mut Call<'_>, this: This, flags: PathFlags, path: String) -> Outcome<DescriptorStat> {
    status(call, this, flags, path).await.map(Into::into)
}

pub(super) async fn metadata_hash(
    call: &mut Call<'_>,
    this: This,
    flags: PathFlags,
    path: String,
) -> Outcome<MetadataHash> {
    status(call, this, flags, path).await.map(Into::into)
}

pub(super) async fn set_times(
    call: &mut Call<'_>,
    this: This,
    flags: PathFlags,
    path: String,
    accessed: NewTimestamp,
    modified: NewTimestamp,
) -> Outcome {
    let (directory, path) = locate(call, &this, path)?;
    accessed.for_path().and(modified.for_path())?;
    let times = move || [accessed, modified].map(|time| time.for_path().unwrap_or_default());
    call.waiter.run(move |_| directory.set_times(&path, last_link(flags), times)).await
}

pub(super) async fn create_directory(call: &mut Call<'_>, this: This, path: String) -> Outcome {
    let (directory, path) = locate(call, &this, path)?;
    call.waiter.run(move |_| directory.create_directory(&path)).await
}

pub(super) async fn remove_directory(call: &mut Call<'_>, this: This, path: String) -> Outcome {
    let (directory, path) = locate(call, &this, path)?;
    call.waiter.run(move |_| directory.remove_directory(&path)).await
}

pub(super) async fn unlink_file(call: &mut Call<'_>, this: This, path: String) -> Outcome {
    let (directory, path) = locate(call, &this, path)?;
    call.waiter.run(move |_| directory.remove_file(&path)).await
}

pub(super) async fn rename(call: &mut Call<'_>, this: This, path: String, to: This, new_path: String) -> Outcome {
    let (from, path) = locate(call, &this, path)?;
    let (to, new_path) = locate(call, &to, new_path)?;
    call.waiter.run(move |_| from.rename(&path, &to, &new_path)).await
}

pub(super) async fn link(
    call: &mut Call<'_>,
    this: This,
    flags: PathFlags,
    path: String,
    to: This,
    new_path: String,
) -> Outcome {
    let (from, path) = locate(call, &this, path)?;
    let (to, new_path) = locate(call, &to, new_path)?;
    if last_link(flags) == LastLink::Target {
        return Err(Errno::INVAL.into());
    }
    call.waiter.run(move |_| from.link(&path, &to, &new_path)).await
}

pub(super) async fn symlink(call: &mut Call<'_>, this: This, target: String, path: String) -> Outcome {
    let (directory, path) = locate(call, &this, path)?;
    let target = checked(target)?;
    call.waiter.run(move |_| directory.symlink(&target, &path)).await
}

pub(super) async fn read_link(call: &mut Call<'_>, this: This, path: String) -> Outcome<String> {
    let (directory, path) = locate(call, &this, path)?;
    let target = call.waiter.run(move |_| directory.read_link(&path)).await?;
    Ok(target.into_os_string().into_string().map_err(|_| Errno::ILSEQ)?)
}
