//! The types of `wasi:filesystem/types` that are not those of 0.3.

use crate::Result;
use crate::component::{Lower, ResourceTable};
use crate::wasi::abi::FileType;
use crate::wasi::failure::Outcome;
use crate::wasi::host::filesystem::types::{self, Time, error_codes};
use crate::wasi::host::link::{Reply, enumeration};
use crate::wasi::p2::host::clocks::Datetime;

pub(super) type DescriptorStat = types::DescriptorStat<DescriptorType, Datetime>;

enumeration! {
    DescriptorType {
        Unknown "unknown", BlockDevice "block-device", CharacterDevice "character-device", Directory "directory",
        Fifo "fifo", SymbolicLink "symbolic-link", RegularFile "regular-file", Socket "socket",
    }
}

impl From<FileType> for DescriptorType {
    fn from(file_type: FileType) -> Self {
        match file_type {
            FileType::BlockDevice => Self::BlockDevice,
            FileType::CharacterDevice => Self::CharacterDevice,
            FileType::Directory => Self::Directory,
            FileType::RegularFile => Self::RegularFile,
            FileType::SymbolicLink => Self::SymbolicLink,
            // The adapter for preview 1 traps on `socket`, so a program could not list a directory that has one.
            FileType::Unknown | FileType::DatagramSocket | FileType::StreamSocket => Self::Unknown,
        }
    }
}

impl Time for Datetime {
    fn from_nanoseconds(count: u64) -> Self {
        Self::from_nanoseconds(count)
    }

    fn parts(self) -> (i128, u32) {
        (self.seconds.into(), self.nanoseconds)
    }
}

error_codes!(enum; WouldBlock "would-block" AGAIN,;);

impl<T: Lower + 'static> Reply for Outcome<T> {
    type Results = (Result<T, ErrorCode>,);

    fn into_results(self, _: &mut ResourceTable) -> Result<Self::Results> {
        Ok((types::for_guest(self)?,))
    }
}
