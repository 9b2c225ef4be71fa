//! Tells this build of Wager from every other, whatever their version numbers.

use std::ffi::{c_int, c_void};
use std::slice;

const NT_GNU_BUILD_ID: usize = 3;

/// Bytes that differ between any two builds: the linker's id for the object that holds this code, or, if it made none,
/// the object's machine code and constants. Empty if the loader does not know the object.
pub(crate) fn build_fingerprint() -> Vec<&'static [u8]> {
    let mut fingerprint = Vec::new();
    // SAFETY: `visit` expects this type behind the pointer, and is called only during this call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut fingerprint).cast()) };
    fingerprint
}

/// # Safety
/// `object` comes from the loader, and `fingerprint` points to a `Vec<&'static [u8]>`.
unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, fingerprint: *mut c_void) -> c_int {
    // SAFETY: as the caller vouches.
    let (base, headers, fingerprint) = unsafe {
        let headers = slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
        ((*object).dlpi_addr as usize, headers, &mut *fingerprint.cast::<Vec<&'static [u8]>>())
    };
    let constant_segments = |kind| {
        let is_constant = |flags| flags & (libc::PF_R | libc::PF_W) == libc::PF_R;
        let headers = headers.iter().filter(move |header| header.p_type == kind && is_constant(header.p_flags));
        headers.map(|header| (base.wrapping_add(header.p_vaddr as usize), header.p_memsz as usize, header.p_align))
    };
    let is_loaded =
        |address: usize| constant_segments(libc::PT_LOAD).any(|(start, len, _)| address.wrapping_sub(start) < len);
    if !is_loaded(build_fingerprint as *const () as usize) {
        return 0;
    }
    // SAFETY: only for ranges in the read-only segments of the running object, which stay mapped while its code does.
    let bytes = |start: usize, len| unsafe { slice::from_raw_parts(start as *const u8, len) };
    let mut notes = constant_segments(libc::PT_NOTE).filter(|&(start, ..)| is_loaded(start));
    match notes.find_map(|(start, len, align)| build_id(bytes(start, len), align.max(4) as usize)) {
        Some(id) => fingerprint.push(id),
        None => fingerprint.extend(constant_segments(libc::PT_LOAD).map(|(start, len, _)| bytes(start, len))),
    }
    1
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
