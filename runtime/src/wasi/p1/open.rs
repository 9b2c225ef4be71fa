//! `path_open`: from the guest's flags and rights to a descriptor.

use super::Call;
use super::table::{Descriptor, RightsPair};
use crate::wasi::abi::{self, OpenFlags, Rights};
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::open::OpenRequest;
use crate::wasi::resource::Resource;
use crate::wasi::sys::Errno;

impl Call<'_> {
    #[expect(clippy::too_many_arguments, reason = "the signature is WASI's")]
    pub(super) async fn path_open(
        &mut self,
        fd: u32,
        lookup: u32,
        path: u32,
        length: u32,
        how: u32,
        base: u64,
        inheriting: u64,
        flags: u32,
        result: u32,
    ) -> Outcome {
        let base: Rights = abi::flags(base)?;
        let inheriting: Rights = abi::flags(inheriting)?;
        let request = OpenRequest {
            last: super::last_link(lookup)?,
            how: abi::flags(how)?,
            access: access(base),
            flags: abi::flags(flags)?,
        };
        let path = self.memory.read_path(path, length)?;
        let parent = self.wasi.descriptors.get(fd, needs(request.how))?;
        let given_up = parent.given_up.inheriting;
        let resource = match parent.resource {
            Resource::Directory(_) if given_up.intersects(base | inheriting) => return Err(Failure::NotCapable),
            Resource::Directory(directory) => {
                self.hold_open(&request, &directory, &path)?;
                self.waiter.run(move |waiter| request.open(&directory, &path, waiter)).await?
            }
            Resource::File(_) => return Err(Errno::NOTDIR.into()),
            _ => return Err(Errno::BADF.into()),
        };
        let given_up = RightsPair { base: given_up, inheriting: given_up };
        let opened = self.wasi.descriptors.insert(Descriptor { resource, given_up });
        self.memory.write_u32s(result, [opened])
    }
}

/// The rights that the parent directory must have.
fn needs(how: OpenFlags) -> Rights {
    let mut needs = Rights::PATH_OPEN;
    needs.set(Rights::PATH_CREATE_FILE, how.contains(OpenFlags::CREATE));
    needs.set(Rights::PATH_FILESTAT_SET_SIZE, how.contains(OpenFlags::TRUNCATE));
    needs
}

/// A file that is not asked for writing is read.
fn access(asked: Rights) -> Rights {
    if asked.contains(Rights::FD_WRITE) { asked & (Rights::FD_READ | Rights::FD_WRITE) } else { Rights::FD_READ }
}
