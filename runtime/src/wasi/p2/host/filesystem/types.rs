//! The records, flags and error codes of `wasi:filesystem/types`, and the core's counterparts to them.

use crate::Result;
use crate::component::{ComponentType, Lift, Lower, ResourceTable, ResourceTableError, flags};
use crate::wasi::abi::{FileStat, FileType};
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::p2::host::clocks::Datetime;
use crate::wasi::p2::host::link::{Reply, enumeration};
use cap_fs_ext::SystemTimeSpec;
use cap_std::time::SystemTime;
use rustix::fs::{Timespec, UTIME_NOW, UTIME_OMIT};
use rustix::io::Errno;
use std::time::{Duration, UNIX_EPOCH};

flags! {
    DescriptorFlags {
        #[component(name = "read")] const READ;
        #[component(name = "write")] const WRITE;
        #[component(name = "file-integrity-sync")] const FILE_INTEGRITY_SYNC;
        #[component(name = "data-integrity-sync")] const DATA_INTEGRITY_SYNC;
        #[component(name = "requested-write-sync")] const REQUESTED_WRITE_SYNC;
        #[component(name = "mutate-directory")] const MUTATE_DIRECTORY;
    }
}

flags! {
    PathFlags {
        #[component(name = "symlink-follow")] const SYMLINK_FOLLOW;
    }
}

flags! {
    OpenFlags {
        #[component(name = "create")] const CREATE;
        #[component(name = "directory")] const DIRECTORY;
        #[component(name = "exclusive")] const EXCLUSIVE;
        #[component(name = "truncate")] const TRUNCATE;
    }
}

enumeration! {
    Advice {
        Normal "normal", Sequential "sequential", Random "random", WillNeed "will-need", DontNeed "dont-need",
        NoReuse "no-reuse",
    }
}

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

#[derive(ComponentType, Lower)]
#[component(record)]
pub(super) struct DescriptorStat {
    r#type: DescriptorType,
    #[component(name = "link-count")]
    links: u64,
    size: u64,
    #[component(name = "data-access-timestamp")]
    accessed: Option<Datetime>,
    #[component(name = "data-modification-timestamp")]
    modified: Option<Datetime>,
    #[component(name = "status-change-timestamp")]
    changed: Option<Datetime>,
}

impl From<FileStat> for DescriptorStat {
    fn from(stat: FileStat) -> Self {
        let [accessed, modified, changed] =
            [stat.accessed, stat.modified, stat.changed].map(|time| Some(Datetime::from_nanoseconds(time)));
        Self { r#type: stat.file_type.into(), links: stat.links, size: stat.size, accessed, modified, changed }
    }
}

/// Guests use `lower` as the inode's number, so it depends on nothing that changes while a file lives.
#[derive(ComponentType, Lower)]
#[component(record)]
pub(super) struct MetadataHash {
    lower: u64,
    upper: u64,
}

impl From<FileStat> for MetadataHash {
    fn from(stat: FileStat) -> Self {
        let identity = [stat.device, stat.inode].map(u64::to_le_bytes);
        let hash = |seed| twox_hash::XxHash3_64::oneshot_with_seed(seed, identity.as_flattened());
        Self { lower: hash(0), upper: hash(1) }
    }
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(variant)]
pub(super) enum NewTimestamp {
    #[component(name = "no-change")]
    NoChange,
    #[component(name = "now")]
    Now,
    #[component(name = "timestamp")]
    Timestamp(Datetime),
}

impl NewTimestamp {
    pub fn for_descriptor(self) -> Outcome<Timespec> {
        Ok(match self {
            Self::NoChange => Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
            Self::Now => Timespec { tv_sec: 0, tv_nsec: UTIME_NOW },
            Self::Timestamp(time) => since_epoch(time)?.try_into().map_err(|_| Errno::OVERFLOW)?,
        })
    }

    pub fn for_path(self) -> Outcome<Option<SystemTimeSpec>> {
        Ok(match self {
            Self::NoChange => None,
            Self::Now => Some(SystemTimeSpec::SymbolicNow),
            Self::Timestamp(time) => {
                let time = UNIX_EPOCH.checked_add(since_epoch(time)?).ok_or(Errno::OVERFLOW)?;
                Some(SystemTimeSpec::Absolute(SystemTime::from_std(time)))
            }
        })
    }
}

fn since_epoch(time: Datetime) -> Outcome<Duration> {
    let fraction = Duration::from_nanos(time.nanoseconds.into());
    Ok(Duration::from_secs(time.seconds).checked_add(fraction).ok_or(Errno::OVERFLOW)?)
}

/// Each row is a case, its name, and the host's error that it stands for.
macro_rules! error_codes {
    ($($case:ident $name:literal $errno:ident,)*) => {
        enumeration! { ErrorCode { $($case $name,)* } }

        impl From<Errno> for ErrorCode {
            fn from(errno: Errno) -> Self {
                match errno {
                    $(Errno::$errno => Self::$case,)*
                    Errno::NOSYS => Self::Unsupported,
                    _ => Self::Io,
                }
            }
        }
    };
}

error_codes! {
    Access "access" ACCESS,
    WouldBlock "would-block" AGAIN,
    Already "already" ALREADY,
    BadDescriptor "bad-descriptor" BADF,
    Busy "busy" BUSY,
    Deadlock "deadlock" DEADLK,
    Quota "quota" DQUOT,
    Exist "exist" EXIST,
    FileTooLarge "file-too-large" FBIG,
    IllegalByteSequence "illegal-byte-sequence" ILSEQ,
    InProgress "in-progress" INPROGRESS,
    Interrupted "interrupted" INTR,
    Invalid "invalid" INVAL,
    Io "io" IO,
    IsDirectory "is-directory" ISDIR,
    Loop "loop" LOOP,
    TooManyLinks "too-many-links" MLINK,
    MessageSize "message-size" MSGSIZE,
    NameTooLong "name-too-long" NAMETOOLONG,
    NoDevice "no-device" NODEV,
    NoEntry "no-entry" NOENT,
    NoLock "no-lock" NOLCK,
    InsufficientMemory "insufficient-memory" NOMEM,
    InsufficientSpace "insufficient-space" NOSPC,
    NotDirectory "not-directory" NOTDIR,
    NotEmpty "not-empty" NOTEMPTY,
    NotRecoverable "not-recoverable" NOTRECOVERABLE,
    Unsupported "unsupported" NOTSUP,
    NoTty "no-tty" NOTTY,
    NoSuchDevice "no-such-device" NXIO,
    Overflow "overflow" OVERFLOW,
    NotPermitted "not-permitted" PERM,
    Pipe "pipe" PIPE,
    ReadOnly "read-only" ROFS,
    InvalidSeek "invalid-seek" SPIPE,
    TextFileBusy "text-file-busy" TXTBSY,
    CrossDevice "cross-device" XDEV,
}

impl<T: Lower + 'static> Reply for Outcome<T> {
    type Results = (Result<T, ErrorCode>,);

    fn into_results(self, _: &mut ResourceTable) -> Result<Self::Results> {
        Ok((match self {
            Ok(value) => Ok(value),
            Err(Failure::Errno(errno)) => Err(errno.into()),
            Err(Failure::NotCapable | Failure::Escape) => Err(ErrorCode::NotPermitted),
            Err(failure) => return Err(failure.into_error()),
        },))
    }
}

impl From<ResourceTableError> for Failure {
    fn from(error: ResourceTableError) -> Self {
        Self::Fatal(error.into())
    }
}
