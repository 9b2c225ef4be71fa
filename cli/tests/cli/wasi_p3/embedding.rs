use super::{APPEND, CANCEL_READ, COPY, SPLICE, guest, long_text};
use crate::support::Scratch;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
use wager::component::{Component, Linker, ResourceTable};
use wager::wasi::cli::{AsyncStdinStream, AsyncStdoutStream};
use wager::wasi::p3::bindings::Command;
use wager::wasi::{FsPerms, I32Exit, MemoryInputPipe, MemoryOutputPipe, WasiCtx, WasiCtxView, WasiView, p2, p3};
use wager::{Engine, Store};

struct Host(WasiCtx, ResourceTable);

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

/// Gives the exit status.
async fn run(wasi: WasiCtx, data: &str, script: &str) -> i32 {
    let engine = Engine::default();
    let component = Component::new(&engine, guest(data, script)).unwrap();
    let mut linker = Linker::new(&engine);
    p2::add_to_linker_async(&mut linker).unwrap();
    p3::add_to_linker(&mut linker).unwrap();
    let mut store = Store::new(&engine, Host(wasi, ResourceTable::new()));
    let command = Command::instantiate_async(&mut store, &component, &linker).await.unwrap();
    match store.run_concurrent(async |accessor| command.wasi_cli_run().call_run(accessor).await).await.flatten() {
        Ok(outcome) => outcome.is_err().into(),
        Err(error) => error.downcast::<I32Exit>().unwrap().0,
    }
}

#[tokio::test]
async fn a_slow_stream_of_the_hosts_gets_all_output() {
    for (script, status) in [(COPY, 7), (SPLICE, 0)] {
        let (writer, mut reader) = duplex(1000);
        let stdin = MemoryInputPipe::new(long_text());
        let wasi = WasiCtx::builder().stdin(stdin).stdout(AsyncStdoutStream::new(3000, writer)).build();
        let mut output = String::new();
        let (ending, read) = tokio::join!(run(wasi, "", script), reader.read_to_string(&mut output));
        assert_eq!((ending, read.unwrap()), (status, long_text().len()));
        assert!(output == long_text());
    }
}

#[tokio::test]
async fn a_cancelled_read_of_the_hosts_stream_loses_nothing() {
    let ((mut input, stdin), (stdout, mut output)) = (duplex(100), duplex(100));
    let wasi = WasiCtx::builder().stdin(AsyncStdinStream::new(stdin)).stdout(AsyncStdoutStream::new(9, stdout)).build();
    let peer = async {
        assert_eq!(output.read_u8().await.unwrap(), b'!');
        input.write_all(b"late").await.unwrap();
        drop(input);
        output.read_u32().await.unwrap().to_be_bytes()
    };
    assert_eq!(tokio::join!(run(wasi, "!", CANCEL_READ), peer), (0, *b"late"));
}

#[tokio::test]
async fn files_are_used_as_far_as_they_are_granted() {
    const NOT_PERMITTED: i32 = 30;
    let scratch = Scratch::new().with("file", long_text());
    let stdout = MemoryOutputPipe::new(1 << 20);
    let grant =
        |perms| WasiCtx::builder().stdout(stdout.clone()).preopened_dir(scratch.path("."), "/", perms).unwrap().build();
    assert_eq!(run(grant(FsPerms::ReadOnly), "file", APPEND).await, NOT_PERMITTED);
    assert_eq!(run(grant(FsPerms::ReadWrite), "../x", APPEND).await, NOT_PERMITTED);
    assert_eq!(run(grant(FsPerms::ReadWrite), "file", APPEND).await, 0);
    assert!(stdout.contents() == (long_text() + "file").as_bytes()[1..]);
}
