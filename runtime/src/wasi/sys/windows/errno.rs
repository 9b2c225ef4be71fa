//! The errors of Windows and of Winsock, which share one range of numbers, under the names of POSIX.

use crate::wasi::sys::Result;
use std::io;
use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Networking::WinSock::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(i32);

/// Each row is a name, the number that stands for it, and others that mean the same.
macro_rules! names {
    ($($name:ident = $code:ident $(| $other:ident)*;)*) => {
        #[allow(dead_code, reason = "some are only for components")]
        impl Errno {
            $(pub const $name: Self = Self($code as i32);)*
        }

        const SYNONYMS: &[(i32, Errno)] = &[$($(($other as i32, Errno::$name),)*)*];
    };
}

names! {
    ACCESS = ERROR_ACCESS_DENIED | WSAEACCES | ERROR_DELETE_PENDING;
    ADDRINUSE = WSAEADDRINUSE;
    ADDRNOTAVAIL = WSAEADDRNOTAVAIL;
    AFNOSUPPORT = WSAEAFNOSUPPORT;
    AGAIN = WSAEWOULDBLOCK;
    ALREADY = WSAEALREADY;
    BADF = ERROR_INVALID_HANDLE | WSAEBADF;
    BUSY = ERROR_BUSY | ERROR_SHARING_VIOLATION | ERROR_LOCK_VIOLATION | ERROR_PIPE_BUSY;
    CONNABORTED = WSAECONNABORTED;
    CONNREFUSED = WSAECONNREFUSED;
    CONNRESET = WSAECONNRESET | WSAENETRESET;
    DEADLK = ERROR_POSSIBLE_DEADLOCK;
    DESTADDRREQ = WSAEDESTADDRREQ;
    DQUOT = ERROR_DISK_QUOTA_EXCEEDED;
    EXIST = ERROR_ALREADY_EXISTS | ERROR_FILE_EXISTS;
    FBIG = ERROR_FILE_TOO_LARGE;
    HOSTDOWN = WSAEHOSTDOWN;
    HOSTUNREACH = WSAEHOSTUNREACH;
    ILSEQ = ERROR_NO_UNICODE_TRANSLATION;
    INPROGRESS = WSAEINPROGRESS;
    INTR = WSAEINTR;
    INVAL = ERROR_INVALID_PARAMETER | WSAEINVAL | ERROR_INVALID_NAME | ERROR_NEGATIVE_SEEK | ERROR_NOT_A_REPARSE_POINT;
    IO = ERROR_IO_DEVICE;
    ISCONN = WSAEISCONN;
    ISDIR = ERROR_DIRECTORY_NOT_SUPPORTED;
    LOOP = ERROR_CANT_RESOLVE_FILENAME | ERROR_STOPPED_ON_SYMLINK;
    MFILE = ERROR_TOO_MANY_OPEN_FILES | WSAEMFILE;
    MLINK = ERROR_TOO_MANY_LINKS;
    MSGSIZE = WSAEMSGSIZE;
    NAMETOOLONG = ERROR_FILENAME_EXCED_RANGE;
    NETDOWN = WSAENETDOWN;
    NETUNREACH = WSAENETUNREACH;
    NFILE = ERROR_NO_SYSTEM_RESOURCES;
    NOBUFS = WSAENOBUFS;
    NODEV = ERROR_BAD_UNIT;
    NOENT = ERROR_FILE_NOT_FOUND | ERROR_PATH_NOT_FOUND;
    NOLCK = ERROR_SHARING_BUFFER_EXCEEDED;
    NOMEM = ERROR_NOT_ENOUGH_MEMORY | ERROR_OUTOFMEMORY;
    NOPROTOOPT = WSAENOPROTOOPT;
    NOSPC = ERROR_DISK_FULL | ERROR_HANDLE_DISK_FULL;
    NOSYS = ERROR_CALL_NOT_IMPLEMENTED;
    NOTCONN = WSAENOTCONN;
    NOTDIR = ERROR_DIRECTORY;
    NOTEMPTY = ERROR_DIR_NOT_EMPTY;
    NOTRECOVERABLE = ERROR_FILE_CORRUPT;
    NOTSOCK = WSAENOTSOCK;
    NOTSUP = ERROR_NOT_SUPPORTED | ERROR_INVALID_FUNCTION;
    NOTTY = ERROR_BAD_COMMAND;
    NXIO = ERROR_DEV_NOT_EXIST;
    OPNOTSUPP = WSAEOPNOTSUPP;
    OVERFLOW = ERROR_ARITHMETIC_OVERFLOW;
    PERM = ERROR_PRIVILEGE_NOT_HELD;
    PIPE = ERROR_BROKEN_PIPE | ERROR_NO_DATA | WSAESHUTDOWN;
    PROTONOSUPPORT = WSAEPROTONOSUPPORT;
    ROFS = ERROR_WRITE_PROTECT;
    SPIPE = ERROR_SEEK_ON_DEVICE;
    STALE = ERROR_FILE_INVALID;
    TIMEDOUT = WSAETIMEDOUT;
    TXTBSY = ERROR_USER_MAPPED_FILE;
    XDEV = ERROR_NOT_SAME_DEVICE;
}

impl Errno {
    pub fn from_raw_os_error(code: i32) -> Self {
        SYNONYMS.iter().find(|(other, _)| *other == code).map_or(Self(code), |&(_, errno)| errno)
    }

    pub fn from_io_error(error: &io::Error) -> Option<Self> {
        error.raw_os_error().map(Self::from_raw_os_error)
    }
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        Self::from_io_error(&error).unwrap_or(Self::IO)
    }
}

impl From<Errno> for io::Error {
    fn from(errno: Errno) -> Self {
        Self::from_raw_os_error(errno.0)
    }
}

pub fn retry_on_intr<T>(mut call: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match call() {
            Err(Errno::INTR) => {}
            outcome => return outcome,
        }
    }
}
