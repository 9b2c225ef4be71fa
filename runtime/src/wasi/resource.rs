//! The things that a guest can hold. Clones are the same thing, so a call keeps one without keeping a table locked.

use super::abi::FileType;
use super::directory::Directory;
use super::file::File;
use super::stdio::{Input, Output};
use super::sys::Errno;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(super) enum Resource {
    Input(Input),
    Output(Output),
    File(Arc<File>),
    Directory(Arc<Directory>),
    /// A standard stream that cannot be given to the guest. It keeps its number, and every use fails with this error.
    Unusable(Errno),
}

impl Resource {
    /// A stream is a pipe, or a character device if it is a terminal.
    pub fn file_type(&self) -> FileType {
        let is_terminal = match self {
            Self::File(file) => return file.file_type,
            Self::Directory(_) => return FileType::Directory,
            Self::Input(Input::File(file)) | Self::Output(Output::File(file)) => file.is_terminal(),
            #[cfg(feature = "wasi-async")]
            Self::Input(Input::Host(stream)) => stream.is_terminal,
            #[cfg(feature = "wasi-async")]
            Self::Output(Output::Host(stream)) => stream.is_terminal,
            _ => false,
        };
        if is_terminal { FileType::CharacterDevice } else { FileType::Unknown }
    }
}
