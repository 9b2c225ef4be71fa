//! Opens a serialized module or component. Its code is used if it suits this Wager, processor and engine. If not, the module is
//! loaded as any other.

use super::archive::{Archive, Medium};
use super::container::{self, Contents, Precompiled};
use super::{Key, Loaded, ModuleCache, load};
use crate::settings::Settings;
use crate::vm::{Engine, ModuleBytes, Readiness};
use anyhow::{Result, ensure};
use std::fs::File;
use std::io::{self, Read, Seek};
use wager_compiler::module::{Accessor, Bodies, MAX_MODULE_BYTES, Printable};

/// Where a serialized module comes from. Whoever makes one vouches for the machine code in it.
pub(crate) enum Serialized<'a> {
    Bytes(&'a [u8]),
    File(File),
}

impl Serialized<'_> {
    fn open(self, settings: &Settings, kind: Precompiled) -> Result<(Contents, Medium)> {
        let (contents, code) = self.read(kind)?;
        if let Some(version) = &settings.module_version {
            ensure!(
                contents.label == version.as_bytes(),
                "the module was serialized under the version `{}`, and the engine asks for `{version}`",
                Printable(&String::from_utf8_lossy(&contents.label))
            );
        }
        Ok((contents, code))
    }

    /// The code in a regular file stays there, and is read as it is needed.
    fn read(self, kind: Precompiled) -> Result<(Contents, Medium)> {
        match self {
            Self::Bytes(mut bytes) => {
                let known_bytes = bytes.len() as u64;
                Ok((container::read(kind, &mut bytes, known_bytes)?, Medium::Memory(bytes.to_vec())))
            }
            Self::File(mut file) => {
                let metadata = file.metadata()?;
                if metadata.is_file() {
                    file.rewind()?;
                    let contents = container::read(kind, &mut file, metadata.len())?;
                    let start = contents.header.end_of_module();
                    return Ok((contents, Medium::File { file, start }));
                }
                let contents = container::read(kind, &mut file, 0)?;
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

/// The profiles and code of one module, if they were found and suit the engine.
pub(crate) struct StoredModule(Option<ModuleCache>);

impl StoredModule {
    /// The module's binary, and its code.
    pub fn of_module(settings: &Settings, serialized: Serialized<'_>) -> Result<(Vec<u8>, Self)> {
        let (Contents { header, module, .. }, code) = serialized.open(settings, Precompiled::Module)?;
        Ok((module, Self::new(settings, Some(code), Key::of_serialized(settings, &header.encode()))))
    }

    fn new(settings: &Settings, code: Option<Medium>, key: Key) -> Self {
        // Stored code has no stages to show.
        let stored = code.and_then(|code| Archive::open(code, key)).filter(|_| settings.dump.is_empty());
        Self(stored.map(|stored| ModuleCache::new(None, key, Some(stored), None)))
    }

    pub fn load(self, engine: &Engine, bytes: &mut ModuleBytes, accessors: &[Accessor]) -> Result<Loaded> {
        match self.0.as_ref().and_then(|entry| entry.decode(engine.settings(), bytes.all(), Bodies::Trust)) {
            Some(info) => Ok(Loaded { info, readiness: Readiness::Ready, image: None, entry: self.0 }),
            None => load(engine, bytes, accessors, None),
        }
    }
}

/// Hands out the code of a component's core modules, in the order in which they are loaded.
#[cfg(feature = "component-model")]
pub(crate) struct StoredCode<'a> {
    settings: &'a Settings,
    header: Vec<u8>,
    medium: Medium,
    /// Those of the next module.
    index: u32,
    offset: u64,
}

#[cfg(feature = "component-model")]
impl<'a> StoredCode<'a> {
    /// The component's binary, and its code.
    pub fn of_component(settings: &'a Settings, serialized: Serialized<'_>) -> Result<(Vec<u8>, Self)> {
        let (Contents { header, module, .. }, medium) = serialized.open(settings, Precompiled::Component)?;
        Ok((module, Self { settings, header: header.encode(), medium, index: 0, offset: 0 }))
    }

    pub fn next_module(&mut self) -> StoredModule {
        let key = Key::of_serialized_part(self.settings, &self.header, self.index);
        self.index += 1;
        StoredModule::new(self.settings, self.next_archive(), key)
    }

    /// No checksum covers a length. But an archive starts with its key, so no module gets another's.
    fn next_archive(&mut self) -> Option<Medium> {
        let len = u64::from_le_bytes(*self.medium.read(self.offset, size_of::<u64>())?.first_chunk()?);
        let start = self.offset + size_of::<u64>() as u64;
        self.offset = start.checked_add(len).filter(|&end| Some(end) <= self.medium.len())?;
        self.medium.part(start, len)
    }
}
