//! A program for preview 1 as a command, through the standard adapter.

use super::guest::{FORWARDER, Host, store};
use crate::wasi::guest::block_on;
use tempfile::TempDir;
use wager::component::{Component, Linker};
use wager::wasi::p2::bindings::{Command, CommandPre, sync};
use wager::wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};
use wager::wasi::{FsPerms, I32Exit, WasiCtx, p2};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
};
use wit_component::ComponentEncoder;

fn copier() -> Component {
    let module = wat::parse_str(include_str!("copy.wat")).unwrap();
    let mut encoder = ComponentEncoder::default();
    let encoder = encoder.module(&module).unwrap();
    let encoder = encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER).unwrap();
    Component::new(FORWARDER.engine(), encoder.encode().unwrap()).unwrap()
}

fn run(component: &Component, mut store: wager::Store<Host>, is_async: bool) -> wager::Result<Result<(), ()>> {
    let mut linker = Linker::new(component.engine());
    if !is_async {
        p2::add_to_linker_sync(&mut linker)?;
        return sync::Command::instantiate(&mut store, component, &linker)?.wasi_cli_run().call_run(&mut store);
    }
    p2::add_to_linker_async(&mut linker)?;
    let pre = CommandPre::new(linker.instantiate_pre(component)?)?;
    // Spawning it shows that the future is `Send`.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build()?;
    block_on(runtime.spawn(async move {
        let command: Command = pre.instantiate_async(&mut store).await?;
        command.wasi_cli_run().call_run(&mut store).await
    }))?
}

#[test]
fn a_command_runs_within_its_grants() {
    let component = copier();
    let text = "some text\n".repeat(1000);
    for is_async in [false, true] {
        let directory = TempDir::new().unwrap();
        let stdout = MemoryOutputPipe::new(1 << 20);
        let run_with = |perms| {
            let mut wasi = WasiCtx::builder();
            wasi.stdin(MemoryInputPipe::new(text.clone())).stdout(stdout.clone());
            wasi.preopened_dir(directory.path(), ".", perms).unwrap();
            run(&component, store(component.engine(), &mut wasi), is_async)
        };
        let exit = run_with(FsPerms::ReadOnly).unwrap_err().downcast::<I32Exit>().unwrap();
        assert_ne!(exit.0, 0);
        assert!(!directory.path().join("copy").exists());

        assert_eq!(run_with(FsPerms::ReadWrite).unwrap(), Ok(()));
        assert_eq!(stdout.contents(), text);
        assert_eq!(std::fs::read_to_string(directory.path().join("copy")).unwrap(), text);
    }
}

#[test]
fn a_component_without_the_export_is_not_a_command() {
    let component = Component::new(FORWARDER.engine(), "(component)").unwrap();
    let error = run(&component, store(component.engine(), &mut WasiCtx::builder()), false).unwrap_err();
    assert_eq!(error.to_string(), "the component is not a command: it does not export `wasi:cli/run@0.2`");
}
