//! The ways in which a WASI call does not succeed, and the number that the guest sees for each.

use super::sys::Errno;
use std::io;

/// The error with which a call into Wasm ends when the guest calls `proc_exit`. It holds the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the guest exited with code {0}")]
pub struct I32Exit(pub i32);

pub(super) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub(super) enum Failure {
    /// An error for the guest, under the host's name for it.
    Errno(Errno),
    /// The guest gave up a right that the call needs. Hosts have no name for this.
    NotCapable,
    /// A path leaves its directory. The guest sees `EPERM`.
    Escape,
    /// The store's timeout or epoch deadline has passed.
    Interrupted,
    /// Ends the guest.
    Fatal(crate::Error),
}

impl Failure {
    /// What a call of `function` returns to the guest, or the error that ends the guest.
    pub fn into_code(self, function: &str) -> crate::Result<u32> {
        match self {
            Self::Errno(errno) => Ok(code(errno)),
            Self::NotCapable => Ok(NOT_CAPABLE),
            Self::Escape => Ok(code(Errno::PERM)),
            Self::Interrupted => Err(crate::Trap::Interrupt.into()),
            Self::Fatal(error) => Err(error.context(format!("in the WASI function `{function}`"))),
        }
    }
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Self {
        Self::Errno(errno)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match (Errno::from_io_error(&error), error.kind()) {
            (Some(errno), _) => Self::Errno(errno),
            // How cap-std reports a path that leaves its directory.
            (None, io::ErrorKind::PermissionDenied) => Self::Escape,
            (None, io::ErrorKind::InvalidInput) => Self::Errno(Errno::INVAL),
            (None, io::ErrorKind::BrokenPipe) => Self::Errno(Errno::PIPE),
            (None, _) => Self::Errno(Errno::IO),
        }
    }
}

const IO: u32 = 29;
const NOT_CAPABLE: u32 = 76;

fn code(errno: Errno) -> u32 {
    CODES.iter().find(|(host, _)| *host == errno).map_or(IO, |&(_, code)| code)
}

/// The errors that files and streams can give. A table, not a `match`: on some hosts two names share a number.
const CODES: &[(Errno, u32)] = &[
    (Errno::ACCESS, 2),
    (Errno::AGAIN, 6),
    (Errno::BADF, 8),
    (Errno::BUSY, 10),
    (Errno::CONNABORTED, 13),
    (Errno::CONNREFUSED, 14),
    (Errno::CONNRESET, 15),
    (Errno::DEADLK, 16),
    (Errno::DESTADDRREQ, 17),
    (Errno::DQUOT, 19),
    (Errno::EXIST, 20),
    (Errno::FBIG, 22),
    (Errno::HOSTUNREACH, 23),
    (Errno::ILSEQ, 25),
    (Errno::INTR, 27),
    (Errno::INVAL, 28),
    (Errno::IO, IO),
    (Errno::ISDIR, 31),
    (Errno::LOOP, 32),
    (Errno::MFILE, 33),
    (Errno::MLINK, 34),
    (Errno::MSGSIZE, 35),
    (Errno::NAMETOOLONG, 37),
    (Errno::NETDOWN, 38),
    (Errno::NETUNREACH, 40),
    (Errno::NFILE, 41),
    (Errno::NOBUFS, 42),
    (Errno::NODEV, 43),
    (Errno::NOENT, 44),
    (Errno::NOMEM, 48),
    (Errno::NOSPC, 51),
    (Errno::NOSYS, 52),
    (Errno::NOTCONN, 53),
    (Errno::NOTDIR, 54),
    (Errno::NOTEMPTY, 55),
    (Errno::NOTSOCK, 57),
    (Errno::NOTSUP, 58),
    (Errno::OPNOTSUPP, 58),
    (Errno::NXIO, 60),
    (Errno::OVERFLOW, 61),
    (Errno::PERM, 63),
    (Errno::PIPE, 64),
    (Errno::ROFS, 69),
    (Errno::SPIPE, 70),
    (Errno::STALE, 72),
    (Errno::TIMEDOUT, 73),
    (Errno::TXTBSY, 74),
    (Errno::XDEV, 75),
];
