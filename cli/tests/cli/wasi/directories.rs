//! Listing directories, and making, moving and removing their entries.

use super::errno::*;
use super::file_type::*;
use super::flag::*;
use super::guest::*;
use std::collections::BTreeMap;
use std::fs;

struct Entry {
    name: String,
    next: u64,
    inode: u64,
    file_type: u64,
}

/// The whole entries of one page, and whether it was the last.
fn page(guest: &mut Guest, fd: i32, capacity: i32, cookie: u64) -> (Vec<Entry>, bool) {
    check!(guest, fd_readdir(fd, DATA, capacity, cookie, OUT) => OK);
    let (mut entries, mut at, end) = (Vec::new(), DATA, DATA + guest.i32(OUT));
    while at + 24 <= end && at + 24 + guest.i32(at + 16) <= end {
        let name = String::from_utf8_lossy(guest.bytes(at + 24, guest.i32(at + 16))).into_owned();
        let (next, inode, file_type) = (guest.u64(at), guest.u64(at + 8), guest.bytes(at + 20, 1)[0].into());
        at += 24 + guest.i32(at + 16);
        entries.push(Entry { name, next, inode, file_type });
    }
    (entries, end < DATA + capacity)
}

#[test]
fn a_listing_has_types_and_inodes() {
    let mut guest = Guest::new();
    guest.host_link("file", "link");
    let (entries, last) = page(&mut guest, ROOT, 4096, 0);
    assert!(last && entries[0].name == "." && entries[1].name == "..");
    let types: BTreeMap<_, _> = entries.iter().map(|entry| (&*entry.name, entry.file_type)).collect();
    assert_eq!(types, [(".", DIR), ("..", DIR), ("file", FILE), ("link", LINK), ("sub", DIR)].into());
    let file = entries.iter().find(|entry| entry.name == "file").unwrap();
    assert_eq!(file.inode, guest.stat(0, "file").unwrap().inode);
    for cookie in [entries[4].next, u64::MAX] {
        assert!(page(&mut guest, ROOT, 4096, cookie).0.is_empty());
    }
}

#[test]
fn a_small_buffer_is_filled_and_not_overrun() {
    let mut guest = Guest::new();
    for capacity in [0, 1, 24, 25, 30] {
        guest.put(DATA + capacity, b"#");
        check!(guest, fd_readdir(ROOT, DATA, capacity, 0, OUT) => OK);
        assert_eq!((guest.i32(OUT), &*guest.text(DATA + capacity, 1)), (capacity, "#"));
    }
}

#[test]
fn pages_give_each_entry_once_while_entries_are_removed() {
    let mut guest = Guest::new();
    (0..300).for_each(|index| fs::write(guest.host(&format!("sub/entry-{index}")), "").unwrap());
    let sub = guest.open("sub", DIRECTORY, 0).unwrap();
    let (mut cookie, mut removed, mut last) = (2, 0, false);
    while !last {
        let entries;
        (entries, last) = page(&mut guest, sub, 100, cookie);
        for entry in entries {
            check!(guest, path_unlink_file(sub, &*entry.name) => OK);
            (cookie, removed) = (entry.next, removed + 1);
        }
    }
    assert_eq!((removed, page(&mut guest, sub, 4096, 0).0.len()), (300, 2));
}

#[cfg(target_os = "linux")]
#[test]
fn names_that_are_not_utf8_are_listed_and_usable() {
    use std::os::unix::ffi::OsStrExt;
    let (mut guest, name) = (Guest::new(), std::ffi::OsStr::from_bytes(b"\xff"));
    fs::write(guest.host("").join(name), "").unwrap();
    std::os::unix::fs::symlink(name, guest.host("link")).unwrap();
    let (entries, _) = page(&mut guest, ROOT, 4096, 0);
    assert!(entries.len() == 6 && entries.iter().any(|entry| entry.name == "\u{fffd}"));
    check!(guest, path_readlink(ROOT, "link", DATA, 9, OUT) => OK);
    assert_eq!(guest.bytes(DATA, guest.i32(OUT)), b"\xff");
    check!(guest, path_rename(ROOT, b"\xff", ROOT, b"\xfe") => OK, path_open(ROOT, 0, b"\xfe", 0, READ, 0, 0, OUT) => OK);
    assert!(guest.host("").join(std::ffi::OsStr::from_bytes(b"\xfe")).exists());
}

#[test]
fn directories_are_made_and_removed() {
    let mut guest = Guest::new();
    check!(guest,
        path_create_directory(ROOT, "sub/new/") => OK,
        path_create_directory(ROOT, "sub/new") => EXIST,
        path_create_directory(ROOT, "file") => EXIST,
        path_create_directory(ROOT, "absent/new") => NOENT,
        path_remove_directory(ROOT, "sub") => NOTEMPTY,
        path_remove_directory(ROOT, "file") => NOTDIR,
        path_remove_directory(ROOT, "absent") => NOENT,
        path_remove_directory(ROOT, ".") => INVAL,
        path_remove_directory(ROOT, "/") => PERM,
        path_remove_directory(ROOT, "sub/new") => OK,
        path_remove_directory(ROOT, "sub/") => OK,
    );
    assert!(!guest.host("sub").exists());
}

#[test]
fn an_unlinked_file_lives_on_while_it_is_open() {
    let mut guest = Guest::new();
    let fd = guest.open("file", 0, READ).unwrap();
    check!(guest,
        path_unlink_file(ROOT, "sub") => if cfg!(target_os = "linux") { ISDIR } else { PERM },
        path_unlink_file(ROOT, "file/") => NOTDIR,
        path_unlink_file(ROOT, "file") => OK,
        path_unlink_file(ROOT, "file") => NOENT,
    );
    assert_eq!(guest.read(fd, 9).unwrap(), "hello");
}

#[test]
fn renaming_moves_and_replaces() {
    let mut guest = Guest::new();
    let sub = guest.open("sub", DIRECTORY, 0).unwrap();
    fs::write(guest.host("sub/old"), "old").unwrap();
    check!(guest,
        path_create_directory(ROOT, "empty") => OK,
        path_rename(ROOT, "absent", ROOT, "new") => NOENT,
        path_rename(ROOT, "file", ROOT, "empty") => ISDIR,
        path_rename(ROOT, "empty", ROOT, "file") => NOTDIR,
        path_rename(ROOT, "file/", ROOT, "new") => NOTDIR,
        path_rename(ROOT, "file", ROOT, "new/") => NOTDIR,
        path_rename(ROOT, "empty", ROOT, "sub") => NOTEMPTY,
        path_rename(ROOT, "sub", ROOT, "sub/inside") => INVAL,
        path_rename(ROOT, "sub", ROOT, "empty/") => OK,
        path_rename(ROOT, "file", sub, "old") => OK,
    );
    assert!(guest.host_text("empty/old") == "hello" && !guest.host("file").exists());
}

#[test]
fn hard_links_share_a_file() {
    let mut guest = Guest::new();
    check!(guest,
        path_link(ROOT, 0, "file", ROOT, "sub/twin") => OK,
        path_link(ROOT, 0, "file", ROOT, "sub/twin") => EXIST,
        path_link(ROOT, 0, "absent", ROOT, "new") => NOENT,
        path_link(ROOT, 0, "sub", ROOT, "new") => PERM,
        path_link(ROOT, FOLLOW, "file", ROOT, "new") => INVAL,
    );
    let twin = guest.stat(0, "sub/twin").unwrap();
    assert_eq!((twin.links, twin.inode), (2, guest.stat(0, "file").unwrap().inode));
}

#[test]
fn symbolic_links_are_followed_on_request() {
    let mut guest = Guest::new();
    check!(guest,
        path_symlink("file", ROOT, "made") => OK,
        path_symlink("file", ROOT, "made") => EXIST,
        path_symlink("../file", ROOT, "sub/up") => OK,
        path_symlink("sub", ROOT, "to-sub") => OK,
        path_open(ROOT, 0, "made", 0, READ, 0, 0, OUT) => LOOP,
    );
    assert_eq!(fs::read_link(guest.host("made")).unwrap().to_str(), Some("file"));
    for path in ["made", "sub/up", "to-sub/up"] {
        let fd = guest.open(path, 0, READ).unwrap();
        assert_eq!(guest.read(fd, 9).unwrap(), "hello");
        assert_eq!([0, FOLLOW].map(|lookup| guest.stat(lookup, path).unwrap().file_type), [LINK, FILE]);
    }
    assert_eq!(guest.stat(0, "to-sub/").unwrap().file_type, DIR);
    check!(guest, path_unlink_file(ROOT, "sub/up") => OK, path_remove_directory(ROOT, "to-sub") => NOTDIR);
    assert!(!guest.host("sub/up").is_symlink() && guest.host("file").exists());
}

#[test]
fn links_may_dangle_or_loop() {
    let mut guest = Guest::new();
    guest.host_link("absent", "dangling");
    guest.host_link("loop", "loop");
    for (path, errno) in [("dangling", NOENT), ("loop", LOOP)] {
        assert_eq!((guest.open(path, 0, READ), guest.stat(FOLLOW, path)), (Err(errno), Err(errno)));
        assert_eq!(guest.stat(0, path).unwrap().file_type, LINK);
    }
    assert_eq!(guest.open("dangling", CREATE | EXCLUSIVE, WRITE), Err(EXIST));
}

#[test]
fn reading_a_link_cuts_it_to_the_buffer() {
    let mut guest = Guest::new();
    guest.host_link("../file", "sub/up");
    for (capacity, length, text) in [(32, 7, "../file#"), (4, 4, "../f####")] {
        guest.put(DATA, b"########");
        check!(guest, path_readlink(ROOT, "sub/up", DATA, capacity, OUT) => OK);
        assert_eq!((guest.i32(OUT), &*guest.text(DATA, 8)), (length, text));
    }
    check!(guest, path_readlink(ROOT, "file", DATA, 9, OUT) => INVAL, path_readlink(ROOT, "no", DATA, 9, OUT) => NOENT);
}
