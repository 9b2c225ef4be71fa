//! The flags, enumerations and records of preview 1, as the guest encodes them.

use super::failure::Outcome;
use super::sys::Errno;
use bitflags::{Flags, bitflags};

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Rights: u64 {
        const FD_DATASYNC = 1 << 0;
        const FD_READ = 1 << 1;
        const FD_SEEK = 1 << 2;
        const FD_FDSTAT_SET_FLAGS = 1 << 3;
        const FD_SYNC = 1 << 4;
        const FD_TELL = 1 << 5;
        const FD_WRITE = 1 << 6;
        const FD_ADVISE = 1 << 7;
        const FD_ALLOCATE = 1 << 8;
        const PATH_CREATE_DIRECTORY = 1 << 9;
        const PATH_CREATE_FILE = 1 << 10;
        const PATH_LINK_SOURCE = 1 << 11;
        const PATH_LINK_TARGET = 1 << 12;
        const PATH_OPEN = 1 << 13;
        const FD_READDIR = 1 << 14;
        const PATH_READLINK = 1 << 15;
        const PATH_RENAME_SOURCE = 1 << 16;
        const PATH_RENAME_TARGET = 1 << 17;
        const PATH_FILESTAT_GET = 1 << 18;
        const PATH_FILESTAT_SET_SIZE = 1 << 19;
        const PATH_FILESTAT_SET_TIMES = 1 << 20;
        const FD_FILESTAT_GET = 1 << 21;
        const FD_FILESTAT_SET_SIZE = 1 << 22;
        const FD_FILESTAT_SET_TIMES = 1 << 23;
        const PATH_SYMLINK = 1 << 24;
        const PATH_REMOVE_DIRECTORY = 1 << 25;
        const PATH_UNLINK_FILE = 1 << 26;
        const POLL_FD_READWRITE = 1 << 27;
        const SOCK_SHUTDOWN = 1 << 28;
        const SOCK_ACCEPT = 1 << 29;
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct FdFlags: u32 {
        const APPEND = 1 << 0;
        const DSYNC = 1 << 1;
        const NONBLOCK = 1 << 2;
        const RSYNC = 1 << 3;
        const SYNC = 1 << 4;
    }

    #[derive(Clone, Copy)]
    pub(super) struct OpenFlags: u32 {
        const CREATE = 1 << 0;
        const DIRECTORY = 1 << 1;
        const EXCLUSIVE = 1 << 2;
        const TRUNCATE = 1 << 3;
    }

    #[derive(Clone, Copy)]
    pub(super) struct LookupFlags: u32 {
        const SYMLINK_FOLLOW = 1 << 0;
    }

    #[derive(Clone, Copy)]
    pub(super) struct TimeFlags: u32 {
        const ACCESSED = 1 << 0;
        const ACCESSED_NOW = 1 << 1;
        const MODIFIED = 1 << 2;
        const MODIFIED_NOW = 1 << 3;
    }

    #[derive(Clone, Copy)]
    pub(super) struct ClockFlags: u16 {
        const ABSOLUTE = 1 << 0;
    }

    #[derive(Clone, Copy)]
    pub(super) struct ReceiveFlags: u32 {
        const PEEK = 1 << 0;
        const WAIT_ALL = 1 << 1;
    }

    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(super) struct Directions: u32 {
        const READ = 1 << 0;
        const WRITE = 1 << 1;
    }
}

impl Rights {
    /// The rights that mean nothing for a directory.
    const CONTENTS: Self = Self::FD_READ
        .union(Self::FD_WRITE)
        .union(Self::FD_SEEK)
        .union(Self::FD_TELL)
        .union(Self::FD_ADVISE)
        .union(Self::FD_ALLOCATE)
        .union(Self::FD_FDSTAT_SET_FLAGS)
        .union(Self::FD_FILESTAT_SET_SIZE)
        .union(Self::POLL_FD_READWRITE);

    pub const FILE: Self = Self::CONTENTS
        .union(Self::FD_SYNC)
        .union(Self::FD_DATASYNC)
        .union(Self::FD_FILESTAT_GET)
        .union(Self::FD_FILESTAT_SET_TIMES);

    pub const DIRECTORY: Self =
        Self::all().difference(Self::CONTENTS).difference(Self::SOCK_SHUTDOWN).difference(Self::SOCK_ACCEPT);
}

/// Decodes a set of flags, refusing bits that preview 1 does not define.
pub(super) fn flags<F: Flags>(bits: F::Bits) -> Outcome<F> {
    Ok(F::from_bits(bits).ok_or(Errno::INVAL)?)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(windows, expect(dead_code, reason = "no file there is a socket or a block device"))]
pub(super) enum FileType {
    /// Pipes too: preview 1 has no type for them.
    #[default]
    Unknown = 0,
    BlockDevice = 1,
    CharacterDevice = 2,
    Directory = 3,
    RegularFile = 4,
    DatagramSocket = 5,
    StreamSocket = 6,
    SymbolicLink = 7,
}

impl FileType {
    /// Whether it has its contents at hand, and never waits for another process.
    pub fn is_storage(self) -> bool {
        matches!(self, Self::RegularFile | Self::BlockDevice)
    }

    pub fn is_socket(self) -> bool {
        matches!(self, Self::DatagramSocket | Self::StreamSocket)
    }
}

#[derive(Default)]
pub(super) struct FileStat {
    pub device: u64,
    pub inode: u64,
    pub file_type: FileType,
    /// As `st_mode`, or zero where there is none.
    pub mode: u32,
    pub links: u64,
    pub size: u64,
    /// The space that it takes, in blocks of 512 bytes.
    pub blocks: u64,
    pub accessed: u64,
    pub modified: u64,
    pub changed: u64,
}

/// A time in nanoseconds, clamped to the years 1970 to 2554 that the guest can hold.
pub(super) fn timestamp(seconds: i64, nanoseconds: i64) -> u64 {
    (i128::from(seconds) * 1_000_000_000 + i128::from(nanoseconds)).clamp(0, u64::MAX.into()) as u64
}
