//! Decodes a module, with as little reading and validating as its entry allows.
//!
//! A small module, or one in memory, is named by a hash of all its bytes. A large file is named by what comes before
//! its code, so that looking for an entry costs next to nothing; the entry's outline then vouches for the code.

use super::archive::{Archive, Medium};
use super::index::Part;
use super::{Key, ModuleCache, container, directory, image};
use crate::settings::Settings;
use crate::sys::PrivateDir;
use crate::tiering::background;
use crate::vm::{Engine, LateValidation, ModuleBytes, ModuleSource, OnInvalid, Outline, Readiness, StoredImage};
use anyhow::{Result, ensure};
use wager_compiler::module::{Accessor, Bodies, ModuleInfo};

/// A module whose declarations are valid.
pub(crate) struct Loaded {
    pub info: ModuleInfo,
    pub readiness: Readiness,
    /// Set if the data section has not been read.
    pub image: Option<StoredImage>,
    pub entry: Option<ModuleCache>,
}

/// With `on_invalid`, the bodies are left unvalidated if that pays.
pub(crate) fn load(
    engine: &Engine,
    bytes: &mut ModuleBytes,
    accessors: &[Accessor],
    on_invalid: Option<OnInvalid>,
) -> Result<Loaded> {
    ensure!(
        !container::is_container(bytes.all()),
        "this is a serialized module, which holds machine code: if you trust it, load it with `Module::deserialize`"
    );
    let settings = engine.settings();
    let mut entry = ModuleCache::find(settings, bytes, accessors);
    if let Some(loaded) = entry.as_ref().map(|entry| entry.recognize_file(engine, bytes)).transpose()?.flatten() {
        return Ok(Loaded { entry, ..loaded });
    }
    let is_named_by_contents = bytes.unread_code().is_none();
    bytes.read_code(settings.workers())?;
    bytes.read_data()?;
    let known = entry.as_mut().and_then(|entry| {
        if is_named_by_contents {
            entry.outline.get_or_init(Vec::new);
        }
        let known = entry.recognize_contents(settings, bytes.all());
        entry.stored.take_if(|_| known.is_none());
        known
    });
    let (info, readiness) = match known {
        Some(info) => (info, Readiness::Ready),
        None => validate(engine, bytes.all(), on_invalid)?,
    };
    Ok(Loaded { info, readiness, image: None, entry })
}

fn validate(engine: &Engine, bytes: &[u8], on_invalid: Option<OnInvalid>) -> Result<(ModuleInfo, Readiness)> {
    let (settings, workers) = (engine.settings(), engine.settings().workers());
    let (info, bodies) = ModuleInfo::decode_declarations(bytes, settings.features, Bodies::Validate(workers))?;
    let Some(bodies) = bodies else { return Ok((info, Readiness::Ready)) };
    if let Some(on_invalid) = on_invalid.filter(|_| background::can_validate(engine, &info)) {
        return Ok((info, Readiness::Unvalidated(LateValidation::new(bodies, on_invalid).into())));
    }
    bodies.run(bytes, &info, workers)?;
    Ok((info, Readiness::Ready))
}

impl ModuleCache {
    fn find(settings: &Settings, bytes: &ModuleBytes, accessors: &[Accessor]) -> Option<Self> {
        // Stored code has no stages to show.
        let directory = settings.cache_dir.clone().filter(|_| settings.dump.is_empty())?;
        let key = match bytes.unread_code() {
            Some(code) => Key::new(settings, &bytes.all()[..code.start], Some((bytes.all().len(), code.len()))),
            None => Key::new(settings, bytes.all(), None),
        }?
        .with_accessors(accessors);
        let file = PrivateDir::open(&directory).and_then(|dir| dir.open_file(&directory::file_name(key), false));
        let stored = file.ok().and_then(|file| Archive::open(Medium::File { file, start: 0 }, key));
        Some(Self::new(Some(directory), key, stored, bytes.unread_code().and(bytes.identity())))
    }

    pub(super) fn decode(&self, settings: &Settings, bytes: &[u8], bodies: Bodies) -> Option<ModuleInfo> {
        let mut info = ModuleInfo::decode(bytes, settings.features, bodies).ok()?;
        info.code_changes_tables = self.stored.as_ref()?.index.summary.code_changes_tables.into();
        Some(info)
    }

    /// The result lacks its entry.
    fn recognize_file(&self, engine: &Engine, bytes: &mut ModuleBytes) -> Result<Option<Loaded>> {
        let Some((identity, stored)) = self.identity.zip(self.stored.as_ref()) else { return Ok(None) };
        let outline = stored.index.summary.identities.contains(&identity).then(|| stored.read(Part::Outline));
        let Some(outline) = outline.flatten() else { return Ok(None) };
        let directory = self.directory.as_ref().filter(|_| bytes.has_unread_data() && image::can_be_used(engine));
        let image = directory.and_then(|path| image::open(&PrivateDir::open(path).ok()?, identity));
        if image.is_none() {
            bytes.read_data()?;
        }
        let complete = |mut info: ModuleInfo| {
            let unread = postcard::from_bytes::<Outline<'_>>(&outline).ok()?.place_bodies(&mut info, bytes.all())?;
            info.skipped_data_end = image.as_ref().map_or(0, |image| image.data_end as u64);
            Some((info, Readiness::Unread(unread)))
        };
        let decoded = self.decode(
            engine.settings(),
            bytes.all(),
            if image.is_some() { Bodies::SkipWithData } else { Bodies::Skip },
        );
        Ok(decoded.and_then(complete).map(|(info, readiness)| {
            self.outline.get_or_init(|| outline.into_owned());
            Loaded { info, readiness, image, entry: None }
        }))
    }

    fn recognize_contents(&self, settings: &Settings, bytes: &[u8]) -> Option<ModuleInfo> {
        let stored = self.stored.as_ref()?.read(Part::Outline)?;
        let info = self.decode(settings, bytes, Bodies::Trust)?;
        (*self.outline.get_or_init(|| Outline::encode(&info, bytes)) == *stored).then_some(info)
    }

    /// Whether the module had an entry when it was loaded.
    pub fn is_hit(&self) -> bool {
        self.stored.is_some()
    }

    /// Whether a save would have to hash the module's code first.
    pub fn lacks_outline(&self) -> bool {
        self.is_saved() && self.outline.get().is_none()
    }

    pub fn outline(&self, source: &ModuleSource) -> &[u8] {
        self.outline.get_or_init(|| source.outline())
    }
}
