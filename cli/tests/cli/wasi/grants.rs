//! What the widest grants reach: absolute links when `/` is `/`, and never the cache or the host's memory.

use super::errno::{ACCES, LOOP, NOENT, NOTDIR, OK, PERM};
use super::file_type::{FILE, LINK};
use super::flag::{CREATE, DIRECTORY, FOLLOW, MTIME, READ, TRUNCATE, WRITE};
use super::guest::{DATA, Guest, OUT, ROOT, check};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use wager::wasi::{FsPerms, WasiCtxBuilder};

/// The host's `/`, which comes before the usual directories.
const HOST: i32 = 3;
const SCRATCH: i32 = 4;

fn with_host_root(name: &str, perms: FsPerms) -> Guest {
    let guest = Guest::with(WasiCtxBuilder::new().preopened_dir("/", name, perms).unwrap());
    guest.host_link(guest.host("file").to_str().unwrap(), "to-file");
    guest.host_link(guest.host("sub").to_str().unwrap(), "to-sub");
    guest
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU puts its libraries in the place of the root")]
fn absolute_links_are_followed_when_the_root_is_the_root() {
    let mut guest = with_host_root("/", FsPerms::ReadWrite);
    let top = guest.host("").to_str().unwrap().to_owned();
    guest.host_link(&format!("/../..{top}to-sub/../to-file"), "chain");
    guest.host_link(&format!("{top}loop"), "loop");
    let opened = guest.open_at(HOST, &top[1..], DIRECTORY, 0, 0).unwrap();
    for (fd, prefix) in [(HOST, &top[1..]), (SCRATCH, ""), (opened, "")] {
        let at = |name: &str| format!("{prefix}{name}");
        for name in ["to-file", "chain", "to-sub/../file"] {
            let file = guest.open_at(fd, &at(name), 0, READ, 0).unwrap();
            assert_eq!(guest.read(file, 9).unwrap(), "hello");
        }
        for (name, errno) in [("loop", LOOP), ("to-file/", NOTDIR), ("to-sub/absent", NOENT)] {
            assert_eq!(guest.open_at(fd, &at(name), 0, READ, 0), Err(errno), "{name}");
        }
        check!(guest,
            path_create_directory(fd, &*at("to-sub/new")) => OK,
            path_rename(fd, &*at("to-sub/new"), fd, &*at("to-sub/renamed/")) => OK,
            path_remove_directory(fd, &*at("to-sub/renamed/")) => OK,
            path_link(fd, 0, &*at("file"), fd, &*at("to-sub/twin")) => OK,
            path_unlink_file(fd, &*at("to-sub/twin")) => OK,
            path_filestat_set_times(fd, FOLLOW, &*at("to-file"), 0, 0, MTIME) => OK,
            path_symlink(&*format!("{top}file"), fd, &*at("to-sub/made")) => OK,
            path_readlink(fd, &*at("to-sub/made"), DATA, 999, OUT) => OK,
        );
        assert_eq!(guest.text(DATA, guest.i32(OUT)), format!("{top}file"));
        for (lookup, file_type) in [(0, LINK), (FOLLOW, FILE)] {
            check!(guest, path_filestat_get(fd, lookup, &*at("to-sub/made"), OUT) => OK);
            assert_eq!(guest.u64(OUT + 16), file_type);
        }
        check!(guest, path_unlink_file(fd, &*at("to-sub/made")) => OK);
        assert!(guest.host("file").exists() && fs::read_dir(guest.host("sub")).unwrap().count() == 0);
    }
    assert_eq!(guest.open_at(SCRATCH, "../read-only/file", 0, READ, 0), Err(PERM));
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU puts its libraries in the place of the root")]
fn absolute_links_grant_no_more_than_the_root_does() {
    let mut guest = with_host_root("/host", FsPerms::ReadWrite);
    assert_eq!(guest.open_at(SCRATCH, "to-file", 0, READ, 0), Err(PERM));
    let mut guest = with_host_root("/", FsPerms::ReadOnly);
    assert_eq!(guest.open_at(SCRATCH, "to-file", 0, WRITE, 0), Err(PERM));
    let sub = guest.open_at(SCRATCH, "to-sub", DIRECTORY, 0, 0).unwrap();
    check!(guest,
        path_create_directory(SCRATCH, "to-sub/new") => PERM,
        path_create_directory(sub, "new") => PERM,
        path_link(SCRATCH, 0, "to-sub/../file", SCRATCH, "new") => PERM,
    );
}

#[test]
fn an_entry_of_the_cache_is_neither_opened_nor_given_another_name() {
    let mut guest = Guest::new();
    fs::write(guest.host("sub/entry"), "code").unwrap();
    fs::set_permissions(guest.host("sub/entry"), fs::Permissions::from_mode(0o1600)).unwrap();
    check!(guest, path_rename(ROOT, "sub", ROOT, "moved") => OK, path_symlink("moved/entry", ROOT, "link") => OK);
    for path in ["moved/entry", "link"] {
        for (how, rights) in [(0, READ), (0, WRITE), (CREATE, READ), (TRUNCATE, READ), (CREATE | TRUNCATE, WRITE)] {
            assert_eq!(guest.open(path, how, rights), Err(ACCES));
        }
    }
    check!(guest, path_link(ROOT, 0, "moved/entry", ROOT, "new") => ACCES, path_rename(ROOT, "moved/entry", ROOT, "new") => ACCES);
    assert_eq!(guest.host_text("moved/entry"), "code");
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU puts its libraries in the place of the root")]
fn procfs_gives_away_neither_memory_nor_descriptors() {
    let mut guest = with_host_root("/", FsPerms::ReadWrite);
    for path in ["proc/self/mem", "proc/self/environ", "proc/self/pagemap", "proc/thread-self/mem"] {
        assert_eq!(guest.open_at(HOST, path, 0, READ, 0), Err(ACCES), "{path}");
    }
    assert!(guest.open_at(HOST, "proc/self/status", 0, READ, 0).is_ok());
    let unnamed = File::open(guest.host("file")).unwrap();
    fs::remove_file(guest.host("file")).unwrap();
    let magic = format!("/proc/self/fd/{}", unnamed.as_raw_fd());
    guest.host_link(&magic, "magic");
    assert!(guest.open_at(HOST, &magic[1..], 0, READ, 0).is_err());
    assert_eq!(guest.open_at(SCRATCH, "magic", 0, READ, 0), Err(NOENT));
}
