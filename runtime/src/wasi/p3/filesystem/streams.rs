//! The methods of `descriptor` that move bytes. What cannot seek, such as a pipe, ignores the offset.

use super::types::ErrorCode;
use crate::component::StreamReader;
use crate::wasi::WasiView;
use crate::wasi::file::File;
use crate::wasi::host::filesystem::descriptor::This;
use crate::wasi::p3::transfer::Ending;
use crate::wasi::p3::{input, output};
use crate::wasi::transfer::{DirectReader, DirectWriter, Reader, Writer};
use crate::{Result, StoreContextMut};
use std::sync::Arc;

pub(super) fn read<T: WasiView>(
    mut store: StoreContextMut<'_, T>,
    (this, offset): (This, u64),
) -> Result<((StreamReader<u8>, Ending<ErrorCode>),)> {
    let file = store.data_mut().ctx().table.get(&this)?.readable_file();
    let at =
        |file: Arc<File>| if file.can_seek() { DirectReader::FileAt(file, offset) } else { DirectReader::File(file) };
    Ok((input::stream(store, file.map(at).map(Reader::Direct))?,))
}

pub(super) fn write<T: WasiView>(
    mut store: StoreContextMut<'_, T>,
    (this, bytes, offset): (This, StreamReader<u8>, u64),
) -> Result<(Ending<ErrorCode>,)> {
    let file = store.data_mut().ctx().table.get(&this)?.writable_file();
    let at =
        |file: Arc<File>| if file.can_seek() { DirectWriter::FileAt(file, offset) } else { DirectWriter::File(file) };
    Ok((output::drain(store, bytes, file.map(at).map(Writer::Direct))?,))
}

pub(super) fn append<T: WasiView>(
    mut store: StoreContextMut<'_, T>,
    (this, bytes): (This, StreamReader<u8>),
) -> Result<(Ending<ErrorCode>,)> {
    let file = store.data_mut().ctx().table.get(&this)?.writable_file();
    let at_end = |file: Arc<File>| match file.file_type.is_storage() {
        true => DirectWriter::FileEnd(file),
        false => DirectWriter::File(file),
    };
    Ok((output::drain(store, bytes, file.map(at_end).map(Writer::Direct))?,))
}
