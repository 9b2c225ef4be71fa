//! A guest that re-exports every WASI function, so that a test can make the calls and read the memory.

use super::errno::OK;
use super::flag::FOLLOW;
use std::fs;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, LazyLock, mpsc};
use std::task::{Context, Poll, Wake};
use std::time::Duration;
use tempfile::TempDir;
use wager::wasi::p1::{self, WasiP1Ctx};
use wager::wasi::{FsPerms, WasiCtxBuilder};
use wager::{Config, Engine, Func, Instance, Linker, Memory, Module, Store, Stress, Val, ValType};

/// The writable directory `/d`. It holds `file` with the text "hello", and an empty `sub`.
pub const ROOT: i32 = 3;
/// The read-only directory `/read-only`, with the same contents.
pub const READ_ONLY: i32 = 4;
/// A descriptor that is not open.
pub const CLOSED: i32 = 99;

/// Where calls put their results.
pub const OUT: i32 = 0;
/// Room for iovecs and subscriptions.
pub const TABLE: i32 = 0x100;
/// Room for data.
pub const DATA: i32 = 0x1_0000;
const STRINGS: i32 = 0x8_0000;
pub const MEMORY_SIZE: i32 = 0x80_0000;

/// Each function's parameters: `i` for i32 and `I` for i64.
pub const FUNCTIONS: &str = "args_get:ii args_sizes_get:ii environ_get:ii environ_sizes_get:ii clock_res_get:ii
    clock_time_get:iIi fd_advise:iIIi fd_allocate:iII fd_close:i fd_datasync:i fd_fdstat_get:ii fd_fdstat_set_flags:ii
    fd_fdstat_set_rights:iII fd_filestat_get:ii fd_filestat_set_size:iI fd_filestat_set_times:iIIi fd_pread:iiiIi
    fd_prestat_get:ii fd_prestat_dir_name:iii fd_pwrite:iiiIi fd_read:iiii fd_readdir:iiiIi fd_renumber:ii fd_seek:iIii
    fd_sync:i fd_tell:ii fd_write:iiii path_create_directory:iii path_filestat_get:iiiii path_filestat_set_times:iiiiIIi
    path_link:iiiiiii path_open:iiiiiIIii path_readlink:iiiiii path_remove_directory:iii path_rename:iiiiii
    path_symlink:iiiii path_unlink_file:iii poll_oneoff:iiii proc_raise:i sched_yield: random_get:ii sock_accept:iii
    sock_recv:iiiiii sock_send:iiiii sock_shutdown:ii";

/// Under stress, the calls come by turns from the interpreter and from compiled code.
static FORWARDER: LazyLock<Module> = LazyLock::new(|| forwarder(Config::new().stress([Stress::TierUp, Stress::Deopt])));

fn forwarder(config: &Config) -> Module {
    let (mut imports, mut exports) = (String::new(), String::new());
    for function in FUNCTIONS.split_whitespace() {
        let (name, letters) = function.split_once(':').unwrap();
        let types: String = letters.chars().map(|letter| if letter == 'i' { " i32" } else { " i64" }).collect();
        let arguments: String = (0..letters.len()).map(|index| format!(" (local.get {index})")).collect();
        imports += &format!(r#"(import "wasi_snapshot_preview1" "{name}" (func ${name} (param{types}) (result i32)))"#);
        exports += &format!(r#"(func (export "{name}") (param{types}) (result i32) (call ${name}{arguments}))"#);
    }
    let text = format!(r#"(module {imports} (memory (export "memory") {}) {exports})"#, MEMORY_SIZE >> 16);
    Module::new(&Engine::new(config).unwrap(), text).unwrap()
}

/// Calls a WASI function and gives its errno. A string stands for a pointer and a length.
macro_rules! call {
    ($guest:expr, $name:ident($($argument:expr),*)) => {
        $guest.call(stringify!($name), &[$(&$argument),*]).unwrap()
    };
}

/// Asserts the errno of each of some calls.
macro_rules! check {
    ($guest:expr, $($name:ident($($argument:expr),*) => $errno:expr),+ $(,)?) => {$(
        let errno = $crate::wasi::guest::call!($guest, $name($($argument),*));
        assert_eq!(errno, $errno, "{}", stringify!($name($($argument),*)));
    )+};
}

pub(crate) use {call, check};

pub enum Word<'a> {
    Number(i64),
    Bytes(&'a [u8]),
}

pub trait Argument {
    fn word(&self) -> Word<'_>;
}

impl Argument for i32 {
    fn word(&self) -> Word<'_> {
        Word::Number((*self).into())
    }
}

impl Argument for u64 {
    fn word(&self) -> Word<'_> {
        Word::Number(*self as i64)
    }
}

impl Argument for &str {
    fn word(&self) -> Word<'_> {
        Word::Bytes(self.as_bytes())
    }
}

impl<const N: usize> Argument for &[u8; N] {
    fn word(&self) -> Word<'_> {
        Word::Bytes(*self)
    }
}

#[derive(Debug, PartialEq)]
pub struct Stat {
    pub inode: u64,
    pub file_type: u64,
    pub links: u64,
    pub size: u64,
    pub accessed: u64,
    pub modified: u64,
}

#[derive(Debug, PartialEq)]
pub struct FdStat {
    pub file_type: u64,
    pub flags: i32,
    pub base: u64,
    pub inheriting: u64,
}

pub type Guest = GuestOf<false>;

/// `ASYNC` says which kind of functions it is linked with.
pub struct GuestOf<const ASYNC: bool> {
    pub store: Store<WasiP1Ctx>,
    instance: Instance,
    memory: Memory,
    top: TempDir,
}

impl<const ASYNC: bool> GuestOf<ASYNC> {
    pub fn new() -> Self {
        Self::with(&mut WasiCtxBuilder::new())
    }

    pub fn with(builder: &mut WasiCtxBuilder) -> Self {
        Self::of(&FORWARDER, builder)
    }

    /// A guest on an engine of its own, whose next epoch interrupts it.
    pub fn interruptible() -> Self {
        Self::interruptible_with(&mut WasiCtxBuilder::new())
    }

    pub fn interruptible_with(builder: &mut WasiCtxBuilder) -> Self {
        Self::of(&forwarder(Config::new().epoch_interruption(true)), builder)
    }

    fn of(module: &Module, builder: &mut WasiCtxBuilder) -> Self {
        let top = TempDir::new().unwrap();
        for (name, perms) in [("d", FsPerms::ReadWrite), ("read-only", FsPerms::ReadOnly)] {
            let directory = top.path().join(name);
            fs::create_dir_all(directory.join("sub")).unwrap();
            fs::write(directory.join("file"), "hello").unwrap();
            builder.preopened_dir(directory, format!("/{name}"), perms).unwrap();
        }
        let (mut store, instance) = link(module, builder, ASYNC);
        let memory = instance.get_memory(&mut store, "memory").unwrap();
        Self { store, instance, memory, top }
    }

    /// The host's path for a name in `ROOT`.
    pub fn host(&self, name: &str) -> PathBuf {
        self.top.path().join("d").join(name)
    }

    pub fn host_text(&self, name: &str) -> String {
        fs::read_to_string(self.host(name)).unwrap()
    }

    pub fn host_link(&self, target: &str, name: &str) {
        std::os::unix::fs::symlink(target, self.host(name)).unwrap();
    }

    pub fn host_fifo(&self, name: &str) {
        assert!(std::process::Command::new("mkfifo").arg(self.host(name)).status().unwrap().success());
    }

    pub fn call(&mut self, name: &str, arguments: &[&dyn Argument]) -> wager::Result<i32> {
        if ASYNC {
            return block_on(self.call_async(name, arguments));
        }
        let (function, parameters) = self.prepare(name, arguments);
        let mut errno = [Val::I32(-1)];
        function.call(&mut self.store, &parameters, &mut errno)?;
        Ok(errno[0].unwrap_i32())
    }

    pub fn call_async<'a>(
        &'a mut self,
        name: &str,
        arguments: &[&dyn Argument],
    ) -> impl Future<Output = wager::Result<i32>> + Send + use<'a, ASYNC> {
        let (function, parameters) = self.prepare(name, arguments);
        async move {
            let mut errno = [Val::I32(-1)];
            function.call_async(&mut self.store, &parameters, &mut errno).await?;
            Ok(errno[0].unwrap_i32())
        }
    }

    fn prepare(&mut self, name: &str, arguments: &[&dyn Argument]) -> (Func, Vec<Val>) {
        let (mut numbers, mut free) = (Vec::new(), STRINGS);
        for argument in arguments {
            match argument.word() {
                Word::Number(number) => numbers.push(number),
                Word::Bytes(bytes) => {
                    self.put(free, bytes);
                    numbers.extend([i64::from(free), bytes.len() as i64]);
                    free += bytes.len() as i32;
                }
            }
        }
        let function = self.instance.get_func(&mut self.store, name).unwrap();
        let signature = function.ty(&self.store);
        assert_eq!(numbers.len(), signature.params().len(), "{name}");
        let value = |(ty, number)| if matches!(ty, ValType::I64) { Val::I64(number) } else { Val::I32(number as i32) };
        (function, signature.params().zip(numbers).map(value).collect())
    }

    pub fn put(&mut self, address: i32, bytes: &[u8]) {
        self.memory.write(&mut self.store, address as usize, bytes).unwrap();
    }

    pub fn bytes(&self, address: i32, length: i32) -> &[u8] {
        &self.memory.data(&self.store)[address as usize..][..length as usize]
    }

    pub fn text(&self, address: i32, length: i32) -> String {
        String::from_utf8(self.bytes(address, length).to_vec()).unwrap()
    }

    pub fn i32(&self, address: i32) -> i32 {
        i32::from_le_bytes(self.bytes(address, 4).try_into().unwrap())
    }

    pub fn u64(&self, address: i32) -> u64 {
        u64::from_le_bytes(self.bytes(address, 8).try_into().unwrap())
    }

    /// Puts iovecs, given as address and length, at `TABLE`.
    pub fn vectors(&mut self, vectors: &[[i32; 2]]) {
        self.put(TABLE, &vectors.as_flattened().iter().flat_map(|field| field.to_le_bytes()).collect::<Vec<_>>());
    }

    pub fn open_at(&mut self, directory: i32, path: &str, how: i32, rights: u64, flags: i32) -> Result<i32, i32> {
        succeeded(call!(self, path_open(directory, FOLLOW, path, how, rights, 0, flags, OUT))).map(|()| self.i32(OUT))
    }

    pub fn open(&mut self, path: &str, how: i32, rights: u64) -> Result<i32, i32> {
        self.open_at(ROOT, path, how, rights, 0)
    }

    pub fn read(&mut self, fd: i32, length: i32) -> Result<String, i32> {
        self.vectors(&[[DATA, length]]);
        succeeded(call!(self, fd_read(fd, TABLE, 1, OUT))).map(|()| self.text(DATA, self.i32(OUT)))
    }

    pub fn write(&mut self, fd: i32, text: &str) -> Result<i32, i32> {
        self.put(DATA, text.as_bytes());
        self.vectors(&[[DATA, text.len() as i32]]);
        succeeded(call!(self, fd_write(fd, TABLE, 1, OUT))).map(|()| self.i32(OUT))
    }

    pub fn seek(&mut self, fd: i32, offset: i32, whence: i32) -> Result<u64, i32> {
        succeeded(call!(self, fd_seek(fd, offset, whence, OUT))).map(|()| self.u64(OUT))
    }

    pub fn stat(&mut self, lookup: i32, path: &str) -> Result<Stat, i32> {
        succeeded(call!(self, path_filestat_get(ROOT, lookup, path, OUT))).map(|()| self.decode_stat())
    }

    pub fn stat_of(&mut self, fd: i32) -> Stat {
        check!(self, fd_filestat_get(fd, OUT) => OK);
        self.decode_stat()
    }

    fn decode_stat(&self) -> Stat {
        let [inode, file_type, links, size, accessed, modified] = [8, 16, 24, 32, 40, 48].map(|at| self.u64(OUT + at));
        Stat { inode, file_type: file_type & 0xff, links, size, accessed, modified }
    }

    pub fn fd_stat(&mut self, fd: i32) -> FdStat {
        check!(self, fd_fdstat_get(fd, OUT) => OK);
        let (file_type, flags) = (self.u64(OUT) & 0xff, self.i32(OUT) >> 16);
        FdStat { file_type, flags, base: self.u64(OUT + 8), inheriting: self.u64(OUT + 16) }
    }
}

pub fn instantiate(module: &Module, builder: &mut WasiCtxBuilder) -> (Store<WasiP1Ctx>, Instance) {
    link(module, builder, false)
}

fn link(module: &Module, builder: &mut WasiCtxBuilder, is_async: bool) -> (Store<WasiP1Ctx>, Instance) {
    let engine = module.engine();
    let mut linker = Linker::<WasiP1Ctx>::new(engine);
    if is_async {
        p1::add_to_linker_async(&mut linker, |wasi| wasi).unwrap();
    } else {
        p1::add_to_linker_sync(&mut linker, |wasi| wasi).unwrap();
    }
    let mut store = Store::new(engine, builder.build_p1());
    store.set_epoch_deadline(1);
    let instance = block_on(linker.instantiate_async(&mut store, module)).unwrap();
    (store, instance)
}

/// An executor that is not tokio, and polls only when it is woken.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Wakeups(mpsc::Sender<()>);

    impl Wake for Wakeups {
        fn wake(self: Arc<Self>) {
            _ = self.0.send(());
        }
    }

    let (sender, wakeups) = mpsc::channel();
    let waker = Arc::new(Wakeups(sender)).into();
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => wakeups.recv_timeout(Duration::from_secs(60)).expect("the call is never woken"),
        }
    }
}

fn succeeded(errno: i32) -> Result<(), i32> {
    if errno == OK { Ok(()) } else { Err(errno) }
}
