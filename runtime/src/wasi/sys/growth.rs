//! Allocating a part of a file, where the system has no call for just that.

use super::Errno;
use crate::wasi::failure::Outcome;
use std::fs::File;

/// Makes the file long enough. Whether that reserves space is up to the file system.
pub fn allocate(file: &File, offset: u64, length: u64) -> Outcome {
    if length == 0 || i64::try_from(offset.max(length)).is_err() {
        return Err(Errno::INVAL.into());
    }
    let end = offset + length;
    if i64::try_from(end).is_err() {
        return Err(Errno::FBIG.into());
    }
    if end > file.metadata()?.len() {
        file.set_len(end)?;
    }
    Ok(())
}
