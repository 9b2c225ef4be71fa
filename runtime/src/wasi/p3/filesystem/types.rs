//! The types of `wasi:filesystem/types` that are not those of 0.2.

use crate::Result;
use crate::component::{ComponentType, Lower};
use crate::wasi::abi::FileType;
use crate::wasi::failure::Outcome;
use crate::wasi::host::filesystem::types::{self, error_codes};
use crate::wasi::p3::clocks::Instant;
use crate::wasi::p3::link::Reply;

pub(super) type DescriptorStat = types::DescriptorStat<DescriptorType, Instant>;

#[derive(ComponentType, Lower)]
#[component(variant)]
pub(super) enum DescriptorType {
    #[component(name = "block-device")]
    BlockDevice,
    #[component(name = "character-device")]
    CharacterDevice,
    #[component(name = "directory")]
    Directory,
    #[component(name = "fifo")]
    Fifo,
    #[component(name = "symbolic-link")]
    SymbolicLink,
    #[component(name = "regular-file")]
    RegularFile,
    #[component(name = "socket")]
    Socket,
    #[component(name = "other")]
    #[expect(dead_code, reason = "the host has no other kind of file")]
    Other(Option<String>),
}

impl From<FileType> for DescriptorType {
    fn from(file_type: FileType) -> Self {
        match file_type {
            FileType::BlockDevice => Self::BlockDevice,
            FileType::CharacterDevice => Self::CharacterDevice,
            FileType::Directory => Self::Directory,
            FileType::RegularFile => Self::RegularFile,
            FileType::SymbolicLink => Self::SymbolicLink,
            FileType::DatagramSocket | FileType::StreamSocket => Self::Socket,
            // The one kind that preview 1, whose types the core has, does not name.
            FileType::Unknown => Self::Fifo,
        }
    }
}

error_codes! { variant; ;
    #[component(name = "other")]
    #[expect(dead_code, reason = "any other error is `io`, as in 0.2")]
    Other(Option<String>),
}

impl<T: Lower + 'static> Reply for Outcome<T> {
    type Results = (Result<T, ErrorCode>,);

    fn into_results(self) -> Result<Self::Results> {
        Ok((types::for_guest(self)?,))
    }
}
