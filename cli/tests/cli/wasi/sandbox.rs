//! A guest reaches nothing outside its directories, and changes nothing in a read-only one.

use super::errno::*;
use super::flag::*;
use super::guest::*;
use std::fs;

#[test]
fn a_path_may_wander_inside_its_directory() {
    let mut guest = Guest::new();
    for path in ["sub/../file", "./sub//.././file"] {
        assert!(guest.open(path, 0, READ).is_ok(), "{path}");
    }
}

#[test]
fn no_function_leaves_the_directory() {
    let mut guest = Guest::new();
    let outside = guest.host("../outside");
    fs::write(&outside, "out").unwrap();
    let (absolute, modified) = (outside.to_str().unwrap(), outside.metadata().unwrap().modified().unwrap());
    guest.host_link("..", "parent");
    guest.host_link("../outside", "relative");
    guest.host_link(absolute, "absolute");
    let paths = ["../outside", "sub/../../outside", "parent/outside", absolute, "../created", "parent/created"];
    for path in paths.into_iter().chain(["..", "parent/", "parent/.", "relative", "absolute"]) {
        check!(guest,
            path_open(ROOT, FOLLOW, path, 0, READ, 0, 0, OUT) => PERM,
            path_open(ROOT, FOLLOW, path, TRUNCATE, WRITE, 0, 0, OUT) => PERM,
            path_filestat_get(ROOT, FOLLOW, path, OUT) => PERM,
            path_filestat_set_times(ROOT, FOLLOW, path, 0, 0, MTIME) => PERM,
        );
    }
    for path in paths.into_iter().chain(["..", "parent/", "parent/."]) {
        check!(guest,
            path_open(ROOT, 0, path, 0, READ, 0, 0, OUT) => PERM,
            path_filestat_get(ROOT, 0, path, OUT) => PERM,
            path_filestat_set_times(ROOT, 0, path, 0, 0, MTIME) => PERM,
        );
    }
    for path in paths {
        check!(guest,
            path_open(ROOT, 0, path, CREATE, WRITE, 0, 0, OUT) => PERM,
            path_create_directory(ROOT, path) => PERM,
            path_remove_directory(ROOT, path) => PERM,
            path_unlink_file(ROOT, path) => PERM,
            path_rename(ROOT, "file", ROOT, path) => PERM,
            path_rename(ROOT, path, ROOT, "new") => PERM,
            path_link(ROOT, 0, "file", ROOT, path) => PERM,
            path_link(ROOT, 0, path, ROOT, "new") => PERM,
            path_symlink("file", ROOT, path) => PERM,
            path_readlink(ROOT, path, DATA, 99, OUT) => PERM,
        );
    }
    assert_eq!([guest.host_text("../outside"), guest.host_text("file")], ["out", "hello"]);
    assert!(!guest.host("../created").exists() && outside.metadata().unwrap().modified().unwrap() == modified);
}

#[test]
fn an_opened_directory_is_a_boundary_too() {
    let mut guest = Guest::new();
    let sub = guest.open("sub", DIRECTORY, 0).unwrap();
    assert_eq!(guest.open_at(sub, "../file", 0, READ, 0), Err(PERM));
}

#[test]
fn absolute_links_are_neither_made_nor_read() {
    let mut guest = Guest::new();
    guest.host_link(guest.host("file").to_str().unwrap(), "absolute");
    check!(guest, path_symlink("/d/file", ROOT, "new") => PERM, path_readlink(ROOT, "absolute", DATA, 99, OUT) => PERM);
}

#[test]
fn a_read_only_directory_can_be_read() {
    let mut guest = Guest::new();
    let fd = guest.open_at(READ_ONLY, "file", 0, READ, 0).unwrap();
    assert_eq!(guest.read(fd, 9).unwrap(), "hello");
    check!(guest, fd_readdir(READ_ONLY, DATA, 99, 0, OUT) => OK, path_filestat_get(READ_ONLY, 0, "sub", OUT) => OK);
}

#[test]
fn nothing_changes_a_read_only_directory() {
    let mut guest = Guest::new();
    for directory in [READ_ONLY, guest.open_at(READ_ONLY, ".", DIRECTORY, 0, 0).unwrap()] {
        for (how, rights) in [(0, WRITE), (CREATE, READ), (TRUNCATE, READ)] {
            assert_eq!(guest.open_at(directory, "file", how, rights, 0), Err(PERM));
        }
        let file = guest.open_at(directory, "file", 0, READ, APPEND).unwrap();
        assert_eq!(guest.write(file, "x"), Err(BADF));
        check!(guest,
            fd_filestat_set_size(file, 0) => PERM,
            fd_allocate(file, 0, 99) => PERM,
            fd_filestat_set_times(file, 0, 0, MTIME) => PERM,
            fd_filestat_set_times(directory, 0, 0, MTIME) => PERM,
            path_filestat_set_times(directory, 0, "file", 0, 0, MTIME) => PERM,
            path_create_directory(directory, "new") => PERM,
            path_remove_directory(directory, "sub") => PERM,
            path_unlink_file(directory, "file") => PERM,
            path_symlink("file", directory, "new") => PERM,
            path_rename(directory, "file", ROOT, "new") => PERM,
            path_rename(ROOT, "file", directory, "new") => PERM,
            path_link(directory, 0, "file", ROOT, "new") => PERM,
            path_link(ROOT, 0, "file", directory, "new") => PERM,
        );
    }
    assert_eq!(guest.host_text("../read-only/file"), "hello");
}
