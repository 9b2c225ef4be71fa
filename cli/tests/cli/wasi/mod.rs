//! Each WASI function and its errors, called through a guest that forwards whatever it is given.
//!
//! The numbers here are written from the specification, apart from the implementation's.

mod asynchronous;
mod descriptors;
mod directories;
mod files;
mod grants;
pub mod guest;
mod host;
mod host_streams;
mod pointers;
mod poll;
mod process;
mod sandbox;
mod shaping;
mod suspending;
mod threads;

pub mod errno {
    pub const OK: i32 = 0;
    pub const ACCES: i32 = 2;
    pub const AGAIN: i32 = 6;
    pub const BADF: i32 = 8;
    pub const EXIST: i32 = 20;
    pub const FBIG: i32 = 22;
    pub const INVAL: i32 = 28;
    pub const IO: i32 = 29;
    pub const ISDIR: i32 = 31;
    pub const LOOP: i32 = 32;
    pub const NAMETOOLONG: i32 = 37;
    pub const NOENT: i32 = 44;
    pub const NOMEM: i32 = 48;
    pub const NOTDIR: i32 = 54;
    pub const NOTEMPTY: i32 = 55;
    pub const NOTSOCK: i32 = 57;
    pub const NOTSUP: i32 = 58;
    pub const NXIO: i32 = 60;
    pub const PERM: i32 = 63;
    pub const PIPE: i32 = 64;
    pub const SPIPE: i32 = 70;
    pub const NOTCAPABLE: i32 = 76;
}

mod flag {
    pub const FOLLOW: i32 = 1;

    pub const CREATE: i32 = 1;
    pub const DIRECTORY: i32 = 2;
    pub const EXCLUSIVE: i32 = 4;
    pub const TRUNCATE: i32 = 8;

    pub const APPEND: i32 = 1;
    pub const DSYNC: i32 = 2;
    pub const NONBLOCK: i32 = 4;
    pub const RSYNC: i32 = 8;
    pub const SYNC: i32 = 16;

    pub const ATIME: i32 = 1;
    pub const ATIME_NOW: i32 = 2;
    pub const MTIME: i32 = 4;
    pub const MTIME_NOW: i32 = 8;

    pub const READ: u64 = 1 << 1;
    pub const SEEK: u64 = 1 << 2;
    pub const TELL: u64 = 1 << 5;
    pub const WRITE: u64 = 1 << 6;
}

mod file_type {
    pub const UNKNOWN: u64 = 0;
    pub const DIR: u64 = 3;
    pub const FILE: u64 = 4;
    pub const LINK: u64 = 7;
}
