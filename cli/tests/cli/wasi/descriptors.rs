//! The descriptor table: preopens, numbers, flags and rights.

use super::errno::*;
use super::file_type::*;
use super::flag::*;
use super::guest::*;
use wager::wasi::{MemoryOutputPipe, WasiCtxBuilder};

#[test]
fn preopens_tell_their_names() {
    let mut guest = Guest::new();
    guest.put(DATA, b"###");
    check!(guest, fd_prestat_get(ROOT, OUT) => OK, fd_prestat_dir_name(ROOT, DATA, 3) => OK);
    assert_eq!((guest.i32(OUT), guest.i32(OUT + 4), &*guest.text(DATA, 3)), (0, 2, "/d#"));
    let sub = guest.open("sub", DIRECTORY, 0).unwrap();
    check!(guest,
        fd_prestat_dir_name(ROOT, DATA, 1) => NAMETOOLONG,
        fd_prestat_get(1, OUT) => BADF,
        fd_prestat_get(sub, OUT) => BADF,
        fd_prestat_dir_name(sub, DATA, 9) => NOTDIR,
    );
}

#[test]
fn every_function_refuses_a_closed_descriptor() {
    let mut guest = Guest::new();
    let closed = guest.open("file", 0, READ).unwrap();
    check!(guest, fd_close(closed) => OK);
    for fd in [closed, CLOSED, -1] {
        check!(guest,
            fd_advise(fd, 0, 0, 0) => BADF,
            fd_allocate(fd, 0, 1) => BADF,
            fd_close(fd) => BADF,
            fd_datasync(fd) => BADF,
            fd_fdstat_get(fd, OUT) => BADF,
            fd_fdstat_set_flags(fd, 0) => BADF,
            fd_fdstat_set_rights(fd, 0, 0) => BADF,
            fd_filestat_get(fd, OUT) => BADF,
            fd_filestat_set_size(fd, 0) => BADF,
            fd_filestat_set_times(fd, 0, 0, 0) => BADF,
            fd_pread(fd, TABLE, 1, 0, OUT) => BADF,
            fd_prestat_dir_name(fd, DATA, 9) => BADF,
            fd_prestat_get(fd, OUT) => BADF,
            fd_pwrite(fd, TABLE, 1, 0, OUT) => BADF,
            fd_read(fd, TABLE, 1, OUT) => BADF,
            fd_readdir(fd, DATA, 99, 0, OUT) => BADF,
            fd_renumber(fd, ROOT) => BADF,
            fd_renumber(ROOT, fd) => BADF,
            fd_seek(fd, 0, 0, OUT) => BADF,
            fd_sync(fd) => BADF,
            fd_tell(fd, OUT) => BADF,
            fd_write(fd, TABLE, 1, OUT) => BADF,
            path_create_directory(fd, "new") => BADF,
            path_filestat_get(fd, 0, "file", OUT) => BADF,
            path_filestat_set_times(fd, 0, "file", 0, 0, 0) => BADF,
            path_link(fd, 0, "file", ROOT, "new") => BADF,
            path_link(ROOT, 0, "file", fd, "new") => BADF,
            path_open(fd, 0, "file", 0, 0, 0, 0, OUT) => BADF,
            path_readlink(fd, "file", DATA, 9, OUT) => BADF,
            path_remove_directory(fd, "sub") => BADF,
            path_rename(fd, "file", ROOT, "new") => BADF,
            path_rename(ROOT, "file", fd, "new") => BADF,
            path_symlink("file", fd, "new") => BADF,
            path_unlink_file(fd, "file") => BADF,
        );
    }
}

#[test]
fn each_kind_of_descriptor_refuses_the_others_functions() {
    let mut guest = Guest::new();
    let file = guest.open("file", 0, READ).unwrap();
    check!(guest,
        fd_read(ROOT, TABLE, 1, OUT) => BADF,
        fd_write(ROOT, TABLE, 1, OUT) => BADF,
        fd_pread(ROOT, TABLE, 1, 0, OUT) => BADF,
        fd_seek(ROOT, 0, 0, OUT) => BADF,
        fd_tell(ROOT, OUT) => BADF,
        fd_allocate(ROOT, 0, 1) => BADF,
        fd_filestat_set_size(ROOT, 0) => BADF,
        fd_fdstat_set_flags(ROOT, 0) => BADF,
        fd_readdir(file, DATA, 99, 0, OUT) => BADF,
        path_create_directory(file, "new") => BADF,
        path_open(file, 0, "new", 0, 0, 0, 0, OUT) => NOTDIR,
        path_open(0, 0, "new", 0, 0, 0, 0, OUT) => BADF,
        fd_write(0, TABLE, 1, OUT) => BADF,
        fd_read(1, TABLE, 1, OUT) => BADF,
        fd_pread(1, TABLE, 1, 0, OUT) => BADF,
        fd_pwrite(0, TABLE, 1, 0, OUT) => BADF,
        fd_pread(0, TABLE, 1, 0, OUT) => SPIPE,
        fd_pwrite(1, TABLE, 1, 0, OUT) => SPIPE,
        fd_seek(0, 1, 0, OUT) => SPIPE,
        fd_tell(1, OUT) => SPIPE,
        fd_sync(1) => BADF,
        fd_fdstat_set_flags(0, NONBLOCK) => BADF,
        fd_filestat_set_times(1, 0, 0, 0) => BADF,
    );
}

#[test]
fn the_lowest_free_number_is_used() {
    let mut guest = Guest::new();
    assert_eq!([(); 2].map(|()| guest.open("file", 0, READ)), [Ok(5), Ok(6)]);
    check!(guest, fd_close(5) => OK, fd_close(0) => OK);
    assert_eq!([(); 3].map(|()| guest.open("file", 0, READ)), [Ok(0), Ok(5), Ok(7)]);
}

#[test]
fn renumbering_redirects_a_stream() {
    let stdout = MemoryOutputPipe::new(99);
    let mut guest = Guest::with(WasiCtxBuilder::new().stdout(stdout.clone()));
    let log = guest.open("log", CREATE, WRITE).unwrap();
    check!(guest, fd_renumber(log, log) => OK, fd_renumber(log, 1) => OK);
    assert_eq!((guest.write(1, "text"), guest.write(log, "text")), (Ok(4), Err(BADF)));
    assert_eq!((guest.host_text("log"), stdout.contents()), ("text".to_owned(), Vec::new()));
}

#[test]
fn a_preopen_can_be_replaced_or_closed() {
    let mut guest = Guest::new();
    let sub = guest.open("sub", DIRECTORY, 0).unwrap();
    check!(guest, fd_renumber(sub, ROOT) => OK, fd_prestat_get(ROOT, OUT) => BADF, fd_close(READ_ONLY) => OK);
    assert_eq!(guest.open("file", 0, READ), Err(NOENT));
}

#[test]
fn descriptors_describe_themselves() {
    let mut guest = Guest::new();
    assert_eq!(guest.fd_stat(0), FdStat { file_type: UNKNOWN, flags: 0, base: READ, inheriting: READ });
    assert_eq!(guest.fd_stat(2), FdStat { file_type: UNKNOWN, flags: 0, base: WRITE, inheriting: WRITE });
    assert_eq!(guest.stat_of(1).file_type, UNKNOWN);
    let root = guest.fd_stat(ROOT);
    assert_eq!((root.file_type, root.base & (SEEK | WRITE), root.inheriting & (READ | WRITE)), (DIR, 0, READ | WRITE));
    for (asked, granted) in [(0, READ), (READ, READ), (WRITE, WRITE), (READ | WRITE, READ | WRITE)] {
        let fd = guest.open("file", 0, asked).unwrap();
        let file = guest.fd_stat(fd);
        assert_eq!((file.file_type, file.base & (READ | WRITE | SEEK)), (FILE, granted | SEEK));
    }
    assert!(guest.open(".", DIRECTORY, root.base).is_ok());
}

#[test]
fn appending_can_be_switched() {
    let mut guest = Guest::new();
    let fd = guest.open_at(ROOT, "file", 0, WRITE, APPEND).unwrap();
    assert_eq!((guest.fd_stat(fd).flags, guest.write(fd, "!"), guest.seek(fd, 0, 1)), (APPEND, Ok(1), Ok(6)));
    check!(guest, fd_fdstat_set_flags(fd, NONBLOCK) => OK);
    assert_eq!((guest.fd_stat(fd).flags, guest.seek(fd, 0, 0), guest.write(fd, "j")), (NONBLOCK, Ok(0), Ok(1)));
    check!(guest, fd_fdstat_set_flags(fd, APPEND) => OK);
    assert_eq!((guest.write(fd, "?"), &*guest.host_text("file")), (Ok(1), "jello!?"));
}

#[test]
fn synchronization_is_chosen_on_opening() {
    let mut guest = Guest::new();
    let plain = guest.open("file", 0, WRITE).unwrap();
    for flag in [SYNC, DSYNC, RSYNC] {
        let fd = guest.open_at(ROOT, "file", 0, WRITE, flag).unwrap();
        check!(guest, fd_fdstat_set_flags(fd, flag | APPEND) => OK, fd_fdstat_set_flags(plain, flag) => INVAL);
        assert_eq!(guest.fd_stat(fd).flags, flag | APPEND);
    }
}

#[test]
fn rights_can_be_given_up_but_not_regained() {
    let mut guest = Guest::new();
    let fd = guest.open("file", 0, READ | WRITE).unwrap();
    check!(guest, fd_fdstat_set_rights(fd, READ | TELL, 0) => OK);
    assert_eq!((guest.fd_stat(fd).base, guest.fd_stat(fd).inheriting), (READ | TELL, 0));
    assert_eq!((guest.read(fd, 2).as_deref(), guest.write(fd, "x")), (Ok("he"), Err(NOTCAPABLE)));
    assert_eq!((guest.seek(fd, 0, 1), guest.seek(fd, 0, 0)), (Ok(2), Err(NOTCAPABLE)));
    check!(guest,
        fd_fdstat_set_rights(fd, READ | WRITE, 0) => NOTCAPABLE,
        fd_fdstat_set_rights(fd, READ, READ) => NOTCAPABLE,
        fd_pread(fd, TABLE, 1, 0, OUT) => NOTCAPABLE,
        fd_filestat_set_size(fd, 0) => NOTCAPABLE,
        fd_filestat_get(fd, OUT) => NOTCAPABLE,
        fd_sync(fd) => NOTCAPABLE,
    );
}

#[test]
fn a_directory_passes_on_only_the_rights_that_it_keeps() {
    const PATH_CREATE_FILE: u64 = 1 << 10;
    const PATH_FILESTAT_SET_SIZE: u64 = 1 << 19;
    const PATH_UNLINK_FILE: u64 = 1 << 26;
    let mut guest = Guest::new();
    let root = guest.fd_stat(ROOT);
    let base = root.base & !(PATH_CREATE_FILE | PATH_FILESTAT_SET_SIZE | PATH_UNLINK_FILE);
    check!(guest,
        fd_fdstat_set_rights(ROOT, base, root.inheriting & !WRITE) => OK,
        path_unlink_file(ROOT, "file") => NOTCAPABLE,
    );
    for (how, rights) in [(CREATE, READ), (TRUNCATE, READ), (0, WRITE)] {
        assert_eq!(guest.open("file", how, rights), Err(NOTCAPABLE));
    }
    let sub = guest.open("sub", DIRECTORY, 0).unwrap();
    let created = guest.open_at(sub, "new", CREATE, READ, 0).unwrap();
    assert_eq!(guest.write(created, "x"), Err(NOTCAPABLE));
}

#[test]
fn undefined_flags_are_invalid() {
    let mut guest = Guest::new();
    let fd = guest.open("file", 0, READ).unwrap();
    check!(guest,
        path_open(ROOT, 2, "file", 0, 0, 0, 0, OUT) => INVAL,
        path_open(ROOT, 0, "file", 16, 0, 0, 0, OUT) => INVAL,
        path_open(ROOT, 0, "file", 0, 1u64 << 40, 0, 0, OUT) => INVAL,
        path_open(ROOT, 0, "file", 0, 0, 0, 32, OUT) => INVAL,
        fd_fdstat_set_flags(fd, 32) => INVAL,
        fd_filestat_set_times(fd, 0, 0, 16) => INVAL,
        fd_seek(fd, 0, 3, OUT) => INVAL,
        fd_advise(fd, 0, 0, 6) => INVAL,
    );
}
