//! The records, flags and error codes of `wasi:filesystem/types`, and the core's counterparts to them.

use crate::Result;
use crate::component::{ComponentType, Lift, Lower, ResourceTableError, flags};
use crate::wasi::abi::{FileStat, FileType};
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::host::link::enumeration;
use crate::wasi::sys::Errno;
use crate::wasi::times::NewTime;
use rustix::event::Timespec;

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

/// A version's record for a time of day.
pub trait Time: Copy + Send + 'static {
    fn from_nanoseconds(count: u64) -> Self;

    /// The seconds and the nanoseconds since the epoch.
    fn parts(self) -> (i128, u32);
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct DescriptorStat<Type, T> {
    r#type: Type,
    #[component(name = "link-count")]
    links: u64,
    size: u64,
    #[component(name = "data-access-timestamp")]
    accessed: Option<T>,
    #[component(name = "data-modification-timestamp")]
    modified: Option<T>,
    #[component(name = "status-change-timestamp")]
    changed: Option<T>,
}

impl<Type: From<FileType>, T: Time> From<FileStat> for DescriptorStat<Type, T> {
    fn from(stat: FileStat) -> Self {
        let [accessed, modified, changed] =
            [stat.accessed, stat.modified, stat.changed].map(|time| Some(T::from_nanoseconds(time)));
        Self { r#type: stat.file_type.into(), links: stat.links, size: stat.size, accessed, modified, changed }
    }
}

/// Guests use `lower` as the inode's number, so it depends on nothing that changes while a file lives.
#[derive(ComponentType, Lower)]
#[component(record)]
pub struct MetadataHash {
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
pub enum NewTimestamp<T> {
    #[component(name = "no-change")]
    NoChange,
    #[component(name = "now")]
    Now,
    #[component(name = "timestamp")]
    Timestamp(T),
}

impl<T: Time> NewTimestamp<T> {
    pub fn decode(self) -> Outcome<NewTime> {
        Ok(match self {
            Self::NoChange => NewTime::Unchanged,
            Self::Now => NewTime::Now,
            Self::Timestamp(time) => NewTime::SinceEpoch(since_epoch(time)?),
        })
    }
}

fn since_epoch(time: impl Time) -> Outcome<Timespec> {
    const SECOND: u32 = 1_000_000_000;
    let (seconds, nanoseconds) = time.parts();
    let tv_sec = (seconds + i128::from(nanoseconds / SECOND)).try_into().map_err(|_| Errno::OVERFLOW)?;
    Ok(Timespec { tv_sec, tv_nsec: (nanoseconds % SECOND) as _ })
}

/// Defines a version's `ErrorCode`, given its kind, any rows after the first, and any last case. Each row is a case,
/// its name, and the host's error that it stands for.
macro_rules! error_codes {
    (@define $kind:tt { $($case:ident $name:literal $($errno:ident)?,)* } $($last:tt)*) => {
        #[derive($crate::component::ComponentType, $crate::component::Lower)]
        #[component($kind)]
        pub enum ErrorCode {
            $(#[component(name = $name)] $case,)*
            $($last)*
        }

        impl From<$crate::wasi::sys::Errno> for ErrorCode {
            fn from(errno: $crate::wasi::sys::Errno) -> Self {
                match errno {
                    $($($crate::wasi::sys::Errno::$errno => Self::$case,)?)*
                    $crate::wasi::sys::NOT_RECOVERABLE => Self::NotRecoverable,
                    $crate::wasi::sys::Errno::NOSYS => Self::Unsupported,
                    _ => Self::Io,
                }
            }
        }
    };
    ($kind:tt; $($case:ident $name:literal $errno:ident,)*; $($last:tt)*) => {
        error_codes! { @define $kind {
            Access "access" ACCESS,
            $($case $name $errno,)*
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
            NotRecoverable "not-recoverable",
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
        } $($last)* }
    };
}

pub(in crate::wasi) use error_codes;

/// What the guest is told, or the error that ends it.
pub fn for_guest<T, E: From<Errno>>(outcome: Outcome<T>) -> Result<Result<T, E>> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(failure) => Ok(Err(failure.into_errno()?.into())),
    }
}

impl From<ResourceTableError> for Failure {
    fn from(error: ResourceTableError) -> Self {
        Self::Fatal(error.into())
    }
}
