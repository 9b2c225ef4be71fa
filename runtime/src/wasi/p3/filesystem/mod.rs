//! `wasi:filesystem`: the list of its functions, and those that 0.2 has in another form.

mod listing;
mod streams;
mod types;

use super::clocks::Instant;
use super::link::{ASYNC, Task, concurrent};
use crate::Result;
use crate::component::Linker;
use crate::wasi::WasiView;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::host::filesystem::descriptor::{self, Descriptor, This};
use crate::wasi::host::filesystem::opening::Opening;
use crate::wasi::host::filesystem::types::{DescriptorFlags, OpenFlags, PathFlags};
use crate::wasi::host::filesystem::{directories, paths};
use crate::wasi::host::link::{self, Reach, functions};
use crate::wasi::waiter::Waiter;
use std::sync::Arc;
use tokio::sync::Semaphore;
use types::{DescriptorStat, DescriptorType};

/// How many named pipes and devices a guest may be opening at once. Each takes a thread from a pool that all share.
const MOST_OPENERS: usize = 16;

#[derive(Debug)]
pub(super) struct Openers(Arc<Semaphore>);

impl Default for Openers {
    fn default() -> Self {
        Self(Semaphore::new(MOST_OPENERS).into())
    }
}

pub(super) fn define<T: WasiView>(linker: &mut Linker<T>) -> Result<()> {
    let mut interface = linker.instance("wasi:filesystem/types@0.3.0")?;
    link::resource::<T, Descriptor>(&mut interface, "descriptor")?;
    interface.func_wrap("[method]descriptor.read-via-stream", streams::read)?;
    interface.func_wrap("[method]descriptor.write-via-stream", streams::write)?;
    interface.func_wrap("[method]descriptor.append-via-stream", streams::append)?;
    interface.func_wrap("[method]descriptor.read-directory", listing::read)?;
    concurrent! { interface;
        "[method]descriptor.advise" => descriptor::advise(this, offset, length, advice);
        "[method]descriptor.sync" => descriptor::sync(this).await;
        "[method]descriptor.sync-data" => descriptor::sync_data(this).await;
        "[method]descriptor.get-flags" => get_flags(this);
        "[method]descriptor.get-type" => descriptor::get_type<DescriptorType>(this);
        "[method]descriptor.set-size" => descriptor::set_size(this, size).await;
        "[method]descriptor.set-times" => descriptor::set_times<Instant>(this, accessed, modified).await;
        "[method]descriptor.stat" => descriptor::stat<DescriptorStat>(this).await;
        "[method]descriptor.metadata-hash" => descriptor::metadata_hash(this).await;
        "[method]descriptor.is-same-object" => descriptor::is_same_object(this, other).await;
        "[method]descriptor.create-directory-at" => paths::create_directory(this, path).await;
        "[method]descriptor.stat-at" => paths::stat<DescriptorStat>(this, flags, path).await;
        "[method]descriptor.metadata-hash-at" => paths::metadata_hash(this, flags, path).await;
        "[method]descriptor.set-times-at" => paths::set_times<Instant>(this, flags, path, accessed, modified).await;
        "[method]descriptor.link-at" => paths::link(this, flags, path, to, new_path).await;
        "[method]descriptor.open-at" => open(this, path_flags, path, how, flags).await;
        "[method]descriptor.readlink-at" => paths::read_link(this, path).await;
        "[method]descriptor.remove-directory-at" => paths::remove_directory(this, path).await;
        "[method]descriptor.rename-at" => paths::rename(this, path, to, new_path).await;
        "[method]descriptor.symlink-at" => paths::symlink(this, target, path).await;
        "[method]descriptor.unlink-file-at" => paths::unlink_file(this, path).await;
    }
    functions! { linker.instance("wasi:filesystem/preopens@0.3.0")?; "get-directories" => directories(); }
    Ok(())
}

fn get_flags(task: &mut Task<'_>, this: This) -> Outcome<DescriptorFlags> {
    match descriptor::find(task, &this)? {
        Descriptor::Directory(_, false) => Ok(DescriptorFlags::READ),
        _ => descriptor::get_flags(task, this),
    }
}

async fn open(
    task: &mut Task<'_>,
    this: This,
    path_flags: PathFlags,
    path: String,
    how: OpenFlags,
    mut flags: DescriptorFlags,
) -> Outcome<This> {
    if how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE) && !flags.contains(DescriptorFlags::WRITE) {
        flags |= DescriptorFlags::READ | DescriptorFlags::WRITE;
    }
    let opening = Arc::new(Opening::new(task, this, path_flags, path, how, flags)?);
    let same = opening.clone();
    let at_once = move |waiter: &Waiter| (!same.may_wait()).then(|| same.open(waiter)).transpose();
    let descriptor = match task.waiter.run(at_once).await? {
        Some(descriptor) => descriptor,
        None => open_aside(task, opening).await?,
    };
    Ok(task.with(|view| view.table.push(descriptor))?)
}

/// Opens out of turn, so that the guest's other work on files goes on.
async fn open_aside(task: &mut Task<'_>, opening: Arc<Opening>) -> Outcome<Descriptor> {
    let openers = task.with(|view| view.ctx.p3.openers.0.clone());
    let permit = openers.acquire_owned().await.map_err(|error| Failure::Fatal(error.into()))?;
    let open = move |waiter: &Waiter| {
        let _permit = permit;
        opening.open(waiter)
    };
    task.waiter.hand_off(&Default::default(), open).await
}
