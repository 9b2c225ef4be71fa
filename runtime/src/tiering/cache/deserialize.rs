//! Opens a serialized module. Its code is used if it suits this Wager, processor and engine. If not, the module is
//! loaded as any other.

use super::archive::{Archive, Medium};
use super::container::{self, Contents};
use super::{Key, Loaded, ModuleCache, load};
use crate::settings::Settings;
use crate::vm::ModuleBytes;
use anyhow::{Result, ensure};
use std::fs::File;
use std::io::{self, Read, Seek};
use wager_compiler::module::{Bodies, MAX_MODULE_BYTES, Printable};

/// Where a serialized module comes from. Whoever makes one vouches for the machine code in it.
pub(crate) enum Serialized<'a> {
    Bytes(&'a [u8]),
    File(File),
}

impl Serialized<'_> {
    /// The code in a regular file stays there, and is read as it is needed.
    fn read(self) -> Result<(Contents, Medium)> {
        match self {
            Self::Bytes(mut bytes) => {
                let known_bytes = bytes.len() as u64;
                Ok((container::read(&mut bytes, known_bytes)?, Medium::Memory(bytes.to_vec())))
            }
            Self::File(mut file) => {
                let metadata = file.metadata()?;
                if metadata.is_file() {
                    file.rewind()?;
                    let contents = container::read(&mut file, metadata.len())?;
                    let start = contents.header.end_of_module();
                    return Ok((contents, Medium::File { file, start }));
                }
                let contents = container::read(&mut file, 0)?;
                Ok((contents, Medium::Memory(read_stream(file)?)))
            }
        }
    }
}

/// A stream may be endless, and code that is cut off is only lost.
fn read_stream(stream: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(MAX_MODULE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn deserialize(settings: &Settings, serialized: Serialized<'_>) -> Result<(Loaded, ModuleBytes)> {
    let (Contents { header, label, module }, code) = serialized.read()?;
    if let Some(version) = &settings.module_version {
        ensure!(
            label == version.as_bytes(),
            "the module was serialized under the version `{}`, and the engine asks for `{version}`",
            Printable(&String::from_utf8_lossy(&label))
        );
    }
    let key = Key::of_serialized(settings, &header.encode());
    // Stored code has no stages to show.
    let stored = Archive::open(code, key).filter(|_| settings.dump.is_empty());
    let entry = stored.map(|stored| ModuleCache::new(None, key, Some(stored), None));
    let info = entry.as_ref().and_then(|entry| entry.decode(&module, Bodies::Trust));
    let mut bytes = ModuleBytes::Whole(module);
    match info {
        Some(info) => Ok((Loaded { info, unread: None, entry }, bytes)),
        None => Ok((load(settings, &mut bytes)?, bytes)),
    }
}
