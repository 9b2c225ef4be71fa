//! Opening, reading, writing and describing files.

use super::errno::*;
use super::file_type::*;
use super::flag::*;
use super::guest::*;
use std::os::unix::fs::MetadataExt;

#[test]
fn opening_fails_for_its_own_reasons() {
    let mut guest = Guest::new();
    for (path, how, rights, errno) in [
        ("absent", 0, READ, NOENT),
        ("", 0, READ, NOENT),
        ("absent/new", CREATE, WRITE, NOENT),
        ("file", CREATE | EXCLUSIVE, WRITE, EXIST),
        ("file", DIRECTORY, READ, NOTDIR),
        ("file/", 0, READ, NOTDIR),
        ("file/below", 0, READ, NOTDIR),
        ("sub", 0, WRITE, ISDIR),
        ("sub", DIRECTORY, READ | WRITE, ISDIR),
        ("sub", CREATE, READ, ISDIR),
        ("sub", TRUNCATE, READ, ISDIR),
        ("new", CREATE | DIRECTORY, READ, INVAL),
        ("fi\0le", 0, READ, INVAL),
        (&"n".repeat(300), CREATE, WRITE, NAMETOOLONG),
        (&"sub/../".repeat(20_000), 0, READ, NAMETOOLONG),
    ] {
        assert_eq!(guest.open(path, how, rights), Err(errno), "{path:.20}");
    }
    check!(guest, path_open(ROOT, 0, b"\xff", 0, READ, 0, 0, OUT) => NOENT);
}

#[test]
fn creating_keeps_and_truncating_empties() {
    let mut guest = Guest::new();
    guest.open("file", CREATE, WRITE).unwrap();
    guest.open("größe", CREATE | EXCLUSIVE, 0).unwrap();
    assert_eq!([guest.host_text("file"), guest.host_text("größe")], ["hello", ""]);
    guest.open_at(ROOT, "file", TRUNCATE, WRITE, APPEND).unwrap();
    assert_eq!(guest.host_text("file"), "");
}

#[test]
fn a_file_allows_only_what_it_was_opened_for() {
    let mut guest = Guest::new();
    let (reader, writer) = (guest.open("file", 0, READ).unwrap(), guest.open("file", 0, WRITE).unwrap());
    assert_eq!((guest.write(reader, "x"), guest.read(writer, 1)), (Err(BADF), Err(BADF)));
    check!(guest,
        fd_pwrite(reader, TABLE, 1, 0, OUT) => BADF,
        fd_pread(writer, TABLE, 1, 0, OUT) => BADF,
        fd_allocate(reader, 0, 9) => BADF,
        fd_filestat_set_size(reader, 0) => INVAL,
    );
}

#[test]
fn creating_or_truncating_grants_no_writing() {
    let mut guest = Guest::new();
    let plain = guest.open("file", 0, READ).unwrap();
    for (path, how, text) in [("file", CREATE, "hello"), ("new", CREATE | EXCLUSIVE, ""), ("file", TRUNCATE, "")] {
        let fd = guest.open(path, how, READ).unwrap();
        assert_eq!((guest.write(fd, "x"), guest.fd_stat(fd)), (Err(BADF), guest.fd_stat(plain)));
        check!(guest, fd_filestat_set_size(fd, 1) => INVAL, fd_allocate(fd, 0, 9) => BADF);
        assert_eq!(guest.host_text(path), text);
    }
}

#[test]
fn truncating_an_empty_file_sets_its_time() {
    let mut guest = Guest::new();
    let fd = guest.open("file", TRUNCATE, WRITE).unwrap();
    check!(guest, fd_filestat_set_times(fd, 0, THEN, MTIME) => OK);
    guest.open("file", TRUNCATE, WRITE).unwrap();
    assert!(guest.stat_of(fd).modified > THEN);
}

#[test]
fn large_transfers_are_the_same_when_they_can_be_interrupted() {
    const HALF: i32 = 3 << 20;
    let data: Vec<_> = (0..2 * HALF).map(|index| (index % 251) as u8).collect();
    for mut guest in [Guest::new(), Guest::interruptible()] {
        let fd = guest.open("new", CREATE, READ | WRITE).unwrap();
        guest.put(1 << 20, &data);
        guest.vectors(&[[1 << 20, HALF], [(1 << 20) + HALF, HALF]]);
        check!(guest, fd_write(fd, TABLE, 2, OUT) => OK, fd_pwrite(fd, TABLE, 2, 2 * HALF, OUT + 4) => OK);
        assert!(std::fs::read(guest.host("new")).unwrap() == data.repeat(2));
        check!(guest, fd_read(fd, TABLE, 2, OUT + 8) => OK, fd_pread(fd, TABLE, 2, 2 * HALF + 7, OUT + 12) => OK);
        assert_eq!([0, 4, 8, 12].map(|at| guest.i32(OUT + at)), [2 * HALF, 2 * HALF, 2 * HALF, 2 * HALF - 7]);
        assert!(guest.bytes(1 << 20, 2 * HALF - 7) == &data[7..]);
        check!(guest, fd_allocate(fd, 1, 5 * HALF) => OK, fd_allocate(fd, 0, 1u64 << 63) => INVAL, fd_sync(fd) => OK);
        assert_eq!(guest.stat_of(fd).size, 5 * HALF as u64 + 1);
        check!(guest, fd_allocate(fd, 0, 100 << 20) => OK, fd_filestat_set_size(fd, 9) => OK);
        assert_eq!(std::fs::read(guest.host("new")).unwrap(), data[..9]);
    }
}

#[test]
fn seeking_moves_the_position() {
    let mut guest = Guest::new();
    let fd = guest.open("file", 0, READ | WRITE).unwrap();
    assert_eq!([(1, 0), (2, 1), (-1, 2)].map(|(offset, whence)| guest.seek(fd, offset, whence)), [Ok(1), Ok(3), Ok(4)]);
    assert_eq!([(-1, 0), (-5, 1), (-6, 2)].map(|(offset, whence)| guest.seek(fd, offset, whence)), [Err(INVAL); 3]);
    assert_eq!([9, 9].map(|length| guest.read(fd, length).unwrap()), ["o", ""]);
    assert_eq!((guest.seek(fd, 2, 2), guest.write(fd, "!")), (Ok(7), Ok(1)));
    check!(guest, fd_tell(fd, OUT) => OK);
    assert_eq!((guest.u64(OUT), &*guest.host_text("file")), (8, "hello\0\0!"));
}

#[test]
fn positioned_transfers_leave_the_position() {
    let mut guest = Guest::new();
    let fd = guest.open("file", 0, READ | WRITE).unwrap();
    guest.vectors(&[[DATA, 1], [DATA + 8, 2]]);
    check!(guest, fd_pread(fd, TABLE, 2, 1, OUT) => OK, fd_pwrite(fd, TABLE, 2, 4, OUT + 4) => OK);
    check!(guest, fd_pread(fd, TABLE, 2, 1u64 << 33, OUT + 8) => OK, fd_pread(fd, TABLE, 2, u64::MAX, OUT) => INVAL);
    assert_eq!([0, 4, 8].map(|at| guest.i32(OUT + at)), [3, 3, 0]);
    assert_eq!(guest.read(fd, 9).unwrap(), "hellell");
}

#[test]
fn vectors_are_filled_in_their_order_not_their_addresses() {
    let mut guest = Guest::new();
    let fd = guest.open("file", 0, READ).unwrap();
    guest.put(DATA, b"........");
    guest.vectors(&[[-1, 0], [DATA + 6, 2], [DATA, 1], [DATA, 0], [DATA + 1, 4]]);
    check!(guest, fd_read(fd, TABLE, 5, OUT) => OK);
    assert_eq!((guest.i32(OUT), &*guest.text(DATA, 8)), (5, "llo...he"));
}

#[test]
fn overlapping_vectors_give_a_short_read_and_a_full_write() {
    let mut guest = Guest::new();
    let fd = guest.open("file", 0, READ | WRITE).unwrap();
    guest.vectors(&[[DATA, 2], [DATA + 1, 1]]);
    check!(guest, fd_read(fd, TABLE, 2, OUT) => OK, fd_write(fd, TABLE, 2, OUT + 4) => OK);
    assert_eq!((guest.i32(OUT), guest.i32(OUT + 4), &*guest.host_text("file")), (2, 3, "hehee"));
}

#[test]
fn too_many_vectors_give_a_short_write() {
    let mut guest = Guest::new();
    let fd = guest.open("new", CREATE, WRITE).unwrap();
    guest.vectors(&[[DATA, 1]; 2000]);
    check!(guest, fd_write(fd, TABLE, 2000, OUT) => OK, fd_write(fd, TABLE, 0, OUT + 4) => OK);
    assert_eq!((guest.i32(OUT), guest.i32(OUT + 4), guest.host_text("new").len()), (1024, 0, 1024));
}

#[test]
fn sizes_can_be_set_and_reserved() {
    let mut guest = Guest::new();
    let fd = guest.open("file", 0, WRITE).unwrap();
    check!(guest, fd_filestat_set_size(fd, 2) => OK, fd_allocate(fd, 0, 1) => OK);
    assert_eq!(guest.host_text("file"), "he");
    check!(guest, fd_filestat_set_size(fd, 3) => OK, fd_allocate(fd, 3, 1) => OK);
    assert_eq!(guest.host_text("file"), "he\0\0");
    check!(guest, fd_filestat_set_size(fd, u64::MAX) => INVAL, fd_allocate(fd, u64::MAX, 1) => INVAL);
}

#[test]
fn files_and_directories_can_be_synced() {
    let mut guest = Guest::new();
    let fd = guest.open("file", 0, WRITE).unwrap();
    check!(guest, fd_sync(fd) => OK, fd_datasync(fd) => OK, fd_sync(ROOT) => OK, fd_datasync(ROOT) => OK);
    for advice in 0..6 {
        check!(guest, fd_advise(fd, 0, 5, advice) => OK);
    }
}

#[test]
fn attributes_are_the_hosts() {
    let mut guest = Guest::new();
    let fd = guest.open("file", 0, READ).unwrap();
    let (stat, host) = (guest.stat_of(fd), guest.host("file").metadata().unwrap());
    assert_eq!((stat.file_type, stat.size, stat.links, stat.inode), (FILE, 5, 1, host.ino()));
    assert_eq!((guest.u64(OUT), guest.u64(OUT + 56) / 1_000_000_000), (host.dev(), host.ctime() as u64));
    assert_eq!(guest.stat(0, "file"), Ok(stat));
    assert_eq!(guest.stat(0, ".").unwrap(), guest.stat_of(ROOT));
    assert_eq!(guest.stat(0, "sub/").unwrap().file_type, DIR);
    assert_eq!(["absent", "", "file/"].map(|path| guest.stat(0, path).unwrap_err()), [NOENT, NOENT, NOTDIR]);
}

const THEN: u64 = 1_000_000_000_123_456_789;

#[test]
fn times_are_set_one_by_one() {
    let mut guest = Guest::new();
    for fd in [guest.open("file", 0, READ).unwrap(), ROOT] {
        check!(guest,
            fd_filestat_set_times(fd, THEN, 0, ATIME) => OK,
            fd_filestat_set_times(fd, 0, THEN + 1, MTIME) => OK,
            fd_filestat_set_times(fd, 0, 0, ATIME | ATIME_NOW) => INVAL,
            fd_filestat_set_times(fd, 0, 0, MTIME | MTIME_NOW) => INVAL,
        );
        assert_eq!((guest.stat_of(fd).accessed, guest.stat_of(fd).modified), (THEN, THEN + 1));
        check!(guest, fd_filestat_set_times(fd, 0, 0, MTIME_NOW) => OK);
        assert!(guest.stat_of(fd).accessed == THEN && guest.stat_of(fd).modified > THEN + 1);
    }
}

#[test]
fn times_are_set_on_a_link_or_through_it() {
    let mut guest = Guest::new();
    guest.host_link("file", "link");
    guest.host_fifo("fifo");
    check!(guest,
        path_filestat_set_times(ROOT, FOLLOW, "link", 0, THEN, MTIME | ATIME_NOW) => OK,
        path_filestat_set_times(ROOT, 0, "link", 0, THEN + 1, MTIME) => OK,
        path_filestat_set_times(ROOT, FOLLOW, ".", 0, THEN + 2, MTIME) => OK,
        path_filestat_set_times(ROOT, FOLLOW, "fifo", 0, THEN + 3, MTIME) => OK,
        path_filestat_set_times(ROOT, 0, "sub", u64::MAX, u64::MAX, ATIME | MTIME) => OK,
        path_filestat_set_times(ROOT, FOLLOW, "absent", 0, 0, MTIME) => NOENT,
        path_filestat_set_times(ROOT, 0, "file", 0, 0, MTIME | MTIME_NOW) => INVAL,
    );
    assert_eq!(["file", "link", ".", "fifo"].map(|path| guest.stat(0, path).unwrap().modified - THEN), [0, 1, 2, 3]);
}

#[test]
fn a_time_before_1970_reads_as_zero() {
    let mut guest = Guest::new();
    let long_ago = std::time::UNIX_EPOCH - std::time::Duration::from_secs(99);
    std::fs::File::open(guest.host("file")).unwrap().set_modified(long_ago).unwrap();
    assert_eq!(guest.stat(0, "file").unwrap().modified, 0);
}

#[test]
fn a_named_pipe_can_be_non_blocking() {
    let mut guest = Guest::new();
    guest.host_fifo("fifo");
    assert_eq!(guest.open("fifo", DIRECTORY, READ), Err(NOTDIR));
    assert_eq!(guest.open_at(ROOT, "fifo", 0, WRITE, NONBLOCK), Err(NXIO));
    let reader = guest.open_at(ROOT, "fifo", 0, READ, NONBLOCK).unwrap();
    let writer = guest.open("fifo", 0, WRITE).unwrap();
    assert_eq!((guest.read(reader, 9), guest.seek(reader, 0, 0)), (Err(AGAIN), Err(SPIPE)));
    assert_eq!((guest.write(writer, "abc"), guest.read(reader, 9).as_deref()), (Ok(3), Ok("abc")));
}
