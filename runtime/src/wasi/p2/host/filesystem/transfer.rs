//! The methods of `descriptor` that move bytes.

use crate::component::Resource;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::file::File;
use crate::wasi::host::filesystem::descriptor::This;
use crate::wasi::host::link::Call;
use crate::wasi::p2::host::file_streams::{self, FileInput, FileOutput, Position};
use crate::wasi::p2::host::io::LONGEST_TRANSFER;
use crate::wasi::p2::{DynInputStream, DynOutputStream};
use bytes::Bytes;

/// A guest has no other way to read or write a pipe or a terminal than at an offset.
fn at(file: &File, offset: u64) -> Position {
    if file.can_seek() { Position::At(offset) } else { Position::Current }
}

pub(super) fn read_via_stream(call: &mut Call<'_>, this: This, offset: u64) -> Outcome<Resource<DynInputStream>> {
    let file = call.table.get(&this)?.readable_file()?;
    let position = at(&file, offset);
    Ok(call.table.push(Box::new(FileInput::new(file, position)) as DynInputStream)?)
}

pub(super) fn write_via_stream(call: &mut Call<'_>, this: This, offset: u64) -> Outcome<Resource<DynOutputStream>> {
    let file = call.table.get(&this)?.writable_file()?;
    let position = at(&file, offset);
    Ok(call.table.push(Box::new(FileOutput::new(file, position)) as DynOutputStream)?)
}

pub(super) fn append_via_stream(call: &mut Call<'_>, this: This) -> Outcome<Resource<DynOutputStream>> {
    let file = call.table.get(&this)?.writable_file()?;
    let position = if file.file_type.is_storage() { Position::End } else { Position::Current };
    Ok(call.table.push(Box::new(FileOutput::new(file, position)) as DynOutputStream)?)
}

/// Gives the bytes, and whether the file has ended.
pub(super) async fn read(call: &mut Call<'_>, this: This, length: u64, offset: u64) -> Outcome<(Vec<u8>, bool)> {
    let file = call.table.get(&this)?.file()?;
    let bytes = file_streams::read(&file, Position::At(offset), length, true, &call.waiter).await?;
    let has_ended = bytes.as_ref().is_some_and(Vec::is_empty);
    Ok((bytes.unwrap_or_default(), has_ended))
}

pub(super) async fn write(call: &mut Call<'_>, this: This, bytes: Vec<u8>, offset: u64) -> Outcome<u64> {
    let file = call.table.get(&this)?.writable_file()?;
    let bytes = Bytes::from(bytes);
    let mut done = 0;
    while done < bytes.len() {
        call.waiter.check()?;
        let piece = bytes.slice(done..bytes.len().min(done + LONGEST_TRANSFER));
        match file_streams::write(&file, Position::At(offset.saturating_add(done as u64)), piece, &call.waiter).await {
            Ok(0) => break,
            Ok(count) => done += count,
            Err(Failure::Errno(_)) if done > 0 => break,
            Err(failure) => return Err(failure),
        }
    }
    Ok(done as u64)
}
