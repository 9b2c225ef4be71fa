//! The container of a serialized module. It is stored data: every later Wager must read each version of it.
//!
//! ```text
//! 0       8         12     16             20              28         36
//! | magic | version | kind | label length | module length | checksum | label | module | code ...
//! ```
//!
//! Numbers are little-endian. The checksum is the XXH3-64 of the module, seeded with the XXH3-64 of the label. What
//! follows the module is an [archive](super::archive), which only the Wager that wrote it reads, and which may be
//! missing. A later version keeps the first twelve bytes.
//!
//! Of the kind for components, the module is the whole component. Its code is an archive for each core module, in the
//! order in which they are loaded, and each after its length in eight bytes.

use anyhow::{Context, Result, bail, ensure};
use std::io::{self, Read};
use twox_hash::XxHash3_64;
use wager_compiler::module::{DecodeError, MAX_MODULE_BYTES};

/// It starts with a zero, so it is not taken for text.
const MAGIC: &[u8; 8] = b"\0wager\r\n";
const VERSION: u32 = 1;

pub(crate) const HEADER_BYTES: usize = 36;
pub(crate) const MAX_LABEL_BYTES: usize = 255;

const MODULE_KIND: u32 = 0;
const COMPONENT_KIND: u32 = 1;

const TRUNCATED: &str = "the serialized module is truncated";
const DAMAGED: &str = "the serialized module is damaged";

/// What a serialized artifact holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precompiled {
    /// A core module.
    Module,
    /// A component.
    Component,
}

pub(super) struct Header {
    kind: Precompiled,
    label_bytes: usize,
    module_bytes: u64,
    checksum: u64,
}

/// The part of a container that every Wager reads.
pub(super) struct Contents {
    pub header: Header,
    /// The host's own version of the module.
    pub label: Vec<u8>,
    pub module: Vec<u8>,
}

pub(crate) fn is_container(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// Whether the rest is whole is not looked at. A version that is not known is for [`read`] to explain.
pub(crate) fn detect(bytes: &[u8]) -> Option<Precompiled> {
    let is_component = bytes.get(12..16) == Some(&COMPONENT_KIND.to_le_bytes());
    is_container(bytes).then_some(if is_component { Precompiled::Component } else { Precompiled::Module })
}

impl Header {
    pub fn of(kind: Precompiled, label: &[u8], module: &[u8]) -> Self {
        let checksum = XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(label), module);
        Self { kind, label_bytes: label.len(), module_bytes: module.len() as u64, checksum }
    }

    pub fn encode(&self) -> Vec<u8> {
        let kind = if self.kind == Precompiled::Module { MODULE_KIND } else { COMPONENT_KIND };
        let words = [VERSION, kind, self.label_bytes as u32].map(u32::to_le_bytes);
        let double_words = [self.module_bytes, self.checksum].map(u64::to_le_bytes);
        [MAGIC, words.as_flattened(), double_words.as_flattened()].concat()
    }

    fn decode(kind: Precompiled, bytes: &[u8]) -> Result<Self> {
        let Some(mut rest) = bytes.strip_prefix(MAGIC) else { bail!(what_it_is_instead(kind, bytes)) };
        let version = u32::from_le_bytes(take(&mut rest)?);
        ensure!(version != 0, "{DAMAGED}: there is no format version 0");
        ensure!(
            version <= VERSION,
            "the serialized module has format version {version}, and this Wager reads none after {VERSION}: \
             upgrade Wager, or serialize the module again"
        );
        match (u32::from_le_bytes(take(&mut rest)?), kind) {
            (MODULE_KIND, Precompiled::Module) | (COMPONENT_KIND, Precompiled::Component) => {}
            (MODULE_KIND, _) => bail!("this is a serialized core module, and not a component"),
            (COMPONENT_KIND, _) => bail!("this is a serialized component, and not a core module"),
            (kind, _) => bail!("{DAMAGED}: there is no kind {kind}"),
        }
        let label_bytes = u32::from_le_bytes(take(&mut rest)?) as usize;
        ensure!(label_bytes <= MAX_LABEL_BYTES, "{DAMAGED}: no label has {label_bytes} bytes");
        let module_bytes = u64::from_le_bytes(take(&mut rest)?);
        if module_bytes > MAX_MODULE_BYTES {
            return Err(DecodeError::TooLarge(module_bytes)).context(DAMAGED);
        }
        Ok(Self { kind, label_bytes, module_bytes, checksum: u64::from_le_bytes(take(&mut rest)?) })
    }

    /// Where the code starts.
    pub fn end_of_module(&self) -> u64 {
        (HEADER_BYTES + self.label_bytes) as u64 + self.module_bytes
    }
}

fn take<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N]> {
    let (field, after) = rest.split_first_chunk().context(TRUNCATED)?;
    *rest = after;
    Ok(*field)
}

fn what_it_is_instead(kind: Precompiled, bytes: &[u8]) -> &'static str {
    if MAGIC.starts_with(bytes) {
        TRUNCATED
    } else if bytes.starts_with(b"\0asm") && kind == Precompiled::Component {
        "this is not a serialized component but a plain one, which `Component::new` loads"
    } else if bytes.starts_with(b"\0asm") {
        "this is not a serialized module but a plain one, which `Module::new` loads"
    } else if bytes.starts_with(b"\x7fELF") {
        "this is not a serialized module of Wager's but an ELF file, as Wasmtime writes: serialize the module again"
    } else {
        "this is not a serialized module, or its first bytes are damaged"
    }
}

/// Leaves `input` at the code. `known_bytes` is as much as it is known to have, so that a damaged length allocates nothing.
pub(super) fn read(kind: Precompiled, input: &mut impl Read, known_bytes: u64) -> Result<Contents> {
    let mut next = |len: u64| -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len.min(known_bytes) as usize)?;
        input.by_ref().take(len).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let header = Header::decode(kind, &next(HEADER_BYTES as u64)?)?;
    let label = next(header.label_bytes as u64)?;
    let module = next(header.module_bytes)?;
    let Header { module_bytes, checksum, .. } = Header::of(kind, &label, &module);
    let expected = header.module_bytes;
    ensure!(module_bytes == expected, "{TRUNCATED}: it has {module_bytes} of the {expected} bytes of its module");
    ensure!(checksum == header.checksum, "{DAMAGED}: the module in it fails its checksum");
    Ok(Contents { header, label, module })
}
