//! `wasi:filesystem`: files, directories, and the bounds of a grant.

use super::guest::{Guest, call, check, guests, ok};
use serde_json::{Value, json};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use tempfile::TempDir;
use wager::wasi::FsPerms;

/// Guests with the descriptors of a writable and a read-only directory. Each has `file`, and beside them is `secret`.
fn granted() -> impl Iterator<Item = (Guest, Value, Value, TempDir)> {
    let guests = guests(|wasi| {
        let top = TempDir::new().unwrap();
        fs::write(top.path().join("secret"), "secret").unwrap();
        for (name, perms) in [("d", FsPerms::ReadWrite), ("read-only", FsPerms::ReadOnly)] {
            fs::create_dir(top.path().join(name)).unwrap();
            fs::write(top.path().join(name).join("file"), "hello").unwrap();
            wasi.preopened_dir(top.path().join(name), name, perms).unwrap();
        }
        top
    });
    guests.map(|(mut guest, top)| {
        let list = ok!(guest, "preopens.get-directories");
        assert_eq!([&list[0][1], &list[1][1]], ["d", "read-only"]);
        (guest, list[0][0].clone(), list[1][0].clone(), top)
    })
}

#[test]
fn a_file_is_read_and_written_at_offsets_and_through_streams() {
    for (mut guest, d, _, top) in granted() {
        let file = ok!(guest, "descriptor.open-at", d, [], "file", [], ["read", "write", "data-integrity-sync"]);
        let input = ok!(guest, "descriptor.read-via-stream", file, 1);
        let output = ok!(guest, "descriptor.write-via-stream", file, 3);
        let appender = ok!(guest, "descriptor.append-via-stream", file);
        check! { guest,
            "descriptor.get-flags"(file) => =["read", "write", "data-integrity-sync"],
            "descriptor.get-type"(file) => ="regular-file",
            "descriptor.read"(file, u64::MAX, 2) => =["llo", false],
            "descriptor.read"(file, 1, 5) => =[[], true],
            "descriptor.read"(file, 0, 0) => =[[], false],
            "descriptor.read"(file, 1, u64::MAX) => !"invalid",
            "descriptor.write"(file, "J", 0) => =1,
            "output-stream.write"(output, "LO") => =null,
            "output-stream.write"(output, "-") => =null,
            "output-stream.blocking-write-and-flush"(appender, "end") => =null,
            "input-stream.read"(input, 2) => ="el",
            "input-stream.blocking-read"(input, u64::MAX) => ="LO-end",
            "input-stream.read"(input, 1) => !"closed",
            "output-stream.write"(appender, "more") => =null,
            "input-stream.read"(input, 9) => ="more",
            "descriptor.set-size"(file, 10) => =null,
            "descriptor.advise"(file, 0, 0, "sequential") => =null,
            "descriptor.sync"(file) => =null,
            "descriptor.sync-data"(d) => =null,
        }
        assert_eq!(fs::read_to_string(top.path().join("d/file")).unwrap(), "JelLO-endm");
    }
}

#[test]
fn a_read_of_a_large_file_has_a_limit() {
    for (mut guest, d, _, _top) in granted() {
        let file = ok!(guest, "descriptor.open-at", d, [], "large", ["create"], ["read", "write"]);
        ok!(guest, "descriptor.set-size", file, 1u64 << 32);
        let input = ok!(guest, "descriptor.read-via-stream", file, 0);
        check!(guest, "input-stream.skip"(input, u64::MAX) => =(1 << 20),);
    }
}

#[test]
fn a_descriptor_does_only_what_suits_it() {
    for (mut guest, d, _, _top) in granted() {
        let reader = ok!(guest, "descriptor.open-at", d, [], "file", [], []);
        let writer = ok!(guest, "descriptor.open-at", d, [], "file", ["truncate"], ["write"]);
        check! { guest,
            "descriptor.read"(reader, 1, 0) => =[[], true],
            "descriptor.write"(reader, "x", 0) => !"bad-descriptor",
            "descriptor.append-via-stream"(reader) => !"bad-descriptor",
            "descriptor.read"(writer, 1, 0) => !"bad-descriptor",
            "descriptor.read-via-stream"(d, 0) => !"is-directory",
            "descriptor.read-directory"(reader) => !"not-directory",
            "descriptor.open-at"(reader, [], "x", [], []) => !"not-directory",
            "descriptor.open-at"(d, [], "file", ["directory"], []) => !"not-directory",
            "descriptor.open-at"(d, [], "file", ["create", "exclusive"], ["write"]) => !"exist",
            "descriptor.open-at"(d, [], "missing", [], []) => !"no-entry",
            "descriptor.open-at"(d, [], "a\0b", [], []) => !"invalid",
            "descriptor.open-at"(d, [], "./".repeat(40_000), [], []) => !"name-too-long",
            "descriptor.is-same-object"(reader, writer) => =true,
            "descriptor.is-same-object"(reader, d) => =false,
        }
    }
}

#[test]
fn entries_are_made_renamed_and_removed() {
    for (mut guest, d, _, top) in granted() {
        ok!(guest, "descriptor.create-directory-at", d, "sub");
        let sub = ok!(guest, "descriptor.open-at", d, [], "sub", ["directory"], ["read", "mutate-directory"]);
        let hash = ok!(guest, "descriptor.metadata-hash-at", d, [], "file");
        assert_ne!(ok!(guest, "descriptor.metadata-hash", sub), hash);
        check! { guest,
            "descriptor.link-at"(d, [], "file", sub, "hard") => =null,
            "descriptor.symlink-at"(d, "sub/hard", "soft") => =null,
            "descriptor.readlink-at"(d, "soft") => ="sub/hard",
            "descriptor.metadata-hash-at"(d, ["symlink-follow"], "soft") => =hash,
            "descriptor.open-at"(d, [], "soft", [], []) => !"loop",
            "descriptor.remove-directory-at"(d, "sub") => !"not-empty",
            "descriptor.rename-at"(sub, "hard", d, "moved") => =null,
            "descriptor.remove-directory-at"(d, "sub") => =null,
            "descriptor.unlink-file-at"(d, "file") => =null,
            "descriptor.stat-at"(d, [], "file") => !"no-entry",
        }
        assert_eq!(ok!(guest, "descriptor.stat-at", d, [], "soft")["type"], "symbolic-link");
        assert_eq!(fs::read_to_string(top.path().join("d/moved")).unwrap(), "hello");
    }
}

#[test]
fn times_are_set_and_read() {
    let time = |seconds: u64, nanoseconds: u32| json!({ "seconds": seconds, "nanoseconds": nanoseconds });
    for (mut guest, d, _, _top) in granted() {
        let file = ok!(guest, "descriptor.open-at", d, [], "file", [], []);
        check! { guest,
            "descriptor.set-times"(file, { "timestamp": time(1, 2) }, "now") => =null,
            "descriptor.set-times-at"(d, [], "file", "no-change", { "timestamp": time(3, 4) }) => =null,
            "descriptor.set-times"(file, { "timestamp": time(u64::MAX, u32::MAX) }, "now") => !"overflow",
            "descriptor.set-times-at"(d, [], "file", "now", { "timestamp": time(u64::MAX, 0) }) => !"overflow",
        }
        let stat = ok!(guest, "descriptor.stat", file);
        assert_eq!(stat["data-access-timestamp"], time(1, 2));
        assert_eq!(stat["data-modification-timestamp"], time(3, 4));
        assert_eq!([&stat["size"], &stat["link-count"]], [5, 1]);
    }
}

#[test]
fn a_listing_has_each_entry_once_and_goes_on_after_a_bad_name() {
    for (mut guest, d, _, top) in granted() {
        let mut expected = vec![json!({ "type": "regular-file", "name": "file" })];
        for index in 0..300 {
            fs::create_dir(top.path().join(format!("d/{index}"))).unwrap();
            expected.push(json!({ "type": "directory", "name": index.to_string() }));
        }
        fs::write(top.path().join(OsStr::from_bytes(b"d/\xff")), "").unwrap();
        expected.push(json!({ "err": "illegal-byte-sequence" }));

        let listing = ok!(guest, "descriptor.read-directory", d);
        let entries = std::iter::repeat_with(|| call!(guest, "directory-entry-stream.read-directory-entry", listing));
        let mut entries: Vec<_> = entries.take_while(|entry| !entry.is_null()).collect();
        entries.sort_by_key(Value::to_string);
        expected.sort_by_key(Value::to_string);
        assert_eq!(entries, expected);
    }
}

#[test]
fn no_path_leaves_its_directory() {
    for (mut guest, d, _, top) in granted() {
        let secret = top.path().join("secret");
        symlink("../secret", top.path().join("d/up")).unwrap();
        symlink(&secret, top.path().join("d/absolute")).unwrap();
        for path in ["../secret", secret.to_str().unwrap(), "up", "absolute"] {
            check! { guest,
                "descriptor.open-at"(d, ["symlink-follow"], path, ["truncate"], ["write"]) => !"not-permitted",
                "descriptor.stat-at"(d, ["symlink-follow"], path) => !"not-permitted",
                "descriptor.set-times-at"(d, ["symlink-follow"], path, "now", "now") => !"not-permitted",
            }
        }
        check! { guest,
            "descriptor.unlink-file-at"(d, "../secret") => !"not-permitted",
            "descriptor.rename-at"(d, "../secret", d, "mine") => !"not-permitted",
            "descriptor.link-at"(d, [], "../secret", d, "mine") => !"not-permitted",
            "descriptor.link-at"(d, ["symlink-follow"], "up", d, "mine") => !"invalid",
            "descriptor.symlink-at"(d, secret, "mine") => !"not-permitted",
        }
        assert_eq!(fs::read_to_string(secret).unwrap(), "secret");
    }
}

#[test]
fn nothing_changes_in_a_read_only_directory() {
    for (mut guest, d, read_only, top) in granted() {
        let file = ok!(guest, "descriptor.open-at", read_only, [], "file", [], ["read"]);
        let same = ok!(guest, "descriptor.open-at", read_only, [], ".", ["directory"], ["read"]);
        for directory in [read_only, same] {
            check! { guest,
                "descriptor.get-flags"(directory) => =["read"],
                "descriptor.open-at"(directory, [], "file", [], ["write"]) => !"not-permitted",
                "descriptor.open-at"(directory, [], "file", ["truncate"], []) => !"not-permitted",
                "descriptor.open-at"(directory, [], "new", ["create"], []) => !"not-permitted",
                "descriptor.open-at"(directory, [], ".", [], ["mutate-directory"]) => !"not-permitted",
                "descriptor.create-directory-at"(directory, "new") => !"not-permitted",
                "descriptor.symlink-at"(directory, "file", "new") => !"not-permitted",
                "descriptor.unlink-file-at"(directory, "file") => !"not-permitted",
                "descriptor.rename-at"(directory, "file", d, "new") => !"not-permitted",
                "descriptor.rename-at"(d, "file", directory, "new") => !"not-permitted",
                "descriptor.link-at"(directory, [], "file", d, "new") => !"not-permitted",
                "descriptor.set-times"(directory, "now", "now") => !"not-permitted",
                "descriptor.set-times-at"(directory, [], "file", "now", "now") => !"not-permitted",
            }
        }
        check! { guest,
            "descriptor.get-flags"(d) => =["read", "mutate-directory"],
            "descriptor.write"(file, "x", 0) => !"not-permitted",
            "descriptor.write-via-stream"(file, 0) => !"not-permitted",
            "descriptor.append-via-stream"(file) => !"not-permitted",
            "descriptor.set-size"(file, 0) => !"not-permitted",
            "descriptor.set-times"(file, "now", "now") => !"not-permitted",
            "descriptor.read"(file, 9, 0) => =["hello", false],
        }
        assert_eq!(fs::read_dir(top.path().join("read-only")).unwrap().count(), 1);
    }
}
