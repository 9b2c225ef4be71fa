//! Tells this build of Wager from every other, whatever their version numbers.

use super::process::OwnObject;

const NT_GNU_BUILD_ID: usize = 3;

/// Bytes that differ between any two builds: the linker's id for the object that holds this code, or, if it made none,
/// the object's machine code and constants. Empty if the loader does not know the object.
pub(crate) fn build_fingerprint() -> Vec<&'static [u8]> {
    let OwnObject { segments, notes } = OwnObject::find();
    let id = notes.into_iter().find_map(|(notes, align)| build_id(notes, align.max(4)));
    id.map_or(segments, |id| vec![id])
}

/// A note is the lengths of its name and its value, its type, and then the two, each padded.
fn build_id(mut notes: &[u8], align: usize) -> Option<&[u8]> {
    loop {
        let field = |index: usize| Some(u32::from_ne_bytes(*notes.get(4 * index..)?.first_chunk()?) as usize);
        let name = 12..12 + field(0)?;
        let value = name.end.next_multiple_of(align)..name.end.next_multiple_of(align) + field(1)?;
        if field(2)? == NT_GNU_BUILD_ID && notes.get(name)? == b"GNU\0" {
            return notes.get(value);
        }
        notes = notes.get(value.end.next_multiple_of(align)..)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_found_among_other_notes() {
        let note = |kind: u32, value: &[u8]| {
            [&[4, value.len() as u32, kind].map(u32::to_ne_bytes).concat()[..], b"GNU\0", value].concat()
        };
        assert_eq!(build_id(&[note(1, b"abi."), note(3, b"identity")].concat(), 4), Some(&b"identity"[..]));
        assert_eq!(build_id(&note(1, b"abi."), 4), None);
        assert!(build_fingerprint().iter().any(|bytes| !bytes.is_empty()));
    }
}
