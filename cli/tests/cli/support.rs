//! Running the binary in a scratch directory that holds the test programs.

#[path = "../../../runtime/tests/api/support/runner.rs"]
pub mod runner;

use rustix::pty::{self, OpenptFlags};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub const TRAPPED: i32 = 134;

/// Engine options that between them put a program through every tier and transition.
pub const MODES: &[&str] =
    if cfg!(compiles) { &["--tier interpreter", "--tier compiler", "--stress tier-up,deopt"] } else { &[""] };

/// The words that start the program.
pub fn wager() -> Vec<OsString> {
    runner::words(env!("CARGO_BIN_EXE_wager"))
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        for source in ["tests/programs", "examples"] {
            for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(source)).unwrap() {
                let entry = entry.unwrap();
                fs::copy(entry.path(), scratch.path(entry.file_name())).unwrap();
            }
        }
        scratch
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// `wager` with the words of `line`, no input, and its output captured.
    pub fn command(&self, line: &str) -> Command {
        self.command_under("", line)
    }

    /// The same, started by `parent`, such as `prlimit --fsize=10`.
    pub fn command_under(&self, parent: &str, line: &str) -> Command {
        let mut words = parent.split_whitespace().map(OsString::from).chain(wager());
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .args(line.split_whitespace())
            .current_dir(&self.0)
            .env("WAGER_CACHE_DIR", self.path("cache"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str) -> Run {
        self.command(line).output().unwrap().into()
    }

    /// A number from `stats.json`, such as `guards/values`.
    #[track_caller]
    pub fn stat(&self, name: &str) -> u64 {
        let stats: serde_json::Value = serde_json::from_slice(&fs::read(self.path("stats.json")).unwrap()).unwrap();
        stats.pointer(&format!("/{name}")).and_then(serde_json::Value::as_u64).unwrap()
    }
}

/// Waits for a child whose captured output fits in its pipes, and fails if it hangs.
#[track_caller]
pub fn finish(mut child: Child) -> Output {
    let began = Instant::now();
    while child.try_wait().unwrap().is_none() {
        if began.elapsed() > Duration::from_secs(60) {
            child.kill().unwrap();
            panic!("the process hangs: {:?}", child.wait_with_output());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    child.wait_with_output().unwrap()
}

/// A pipe that takes no more.
pub fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(&vec![b'.'; rustix::pipe::fcntl_getpipe_size(&writer).unwrap()]).unwrap();
    (reader, writer)
}

/// The two ends of a pseudo-terminal. The second is the program's.
pub fn terminal() -> (OwnedFd, File) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags).unwrap();
    pty::unlockpt(&master).unwrap();
    let terminal = pty::ioctl_tiocgptpeer(&master, flags).unwrap();
    (master, terminal.into())
}

#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Run {
    #[track_caller]
    pub fn exits(&self, status: i32, stdout: &str) {
        assert_eq!((self.status, &*self.stdout, &*self.stderr), (Some(status), stdout, ""));
    }

    #[track_caller]
    pub fn prints(&self, stdout: &str) {
        self.exits(0, stdout);
    }

    /// Asserts one message on stderr, with all of `words` in it.
    #[track_caller]
    pub fn fails(&self, status: i32, words: &[&str]) -> &Self {
        assert_eq!(self.status, Some(status), "{self:?}");
        assert!(self.stderr.starts_with("error: ") && !self.stderr.contains("panicked"), "{self:?}");
        assert!(!self.stderr.contains("\nerror: "), "{self:?}");
        for word in words {
            assert!(self.stderr.contains(word), "no {word:?} in {self:?}");
        }
        self
    }

    /// Asserts that the guest never ran.
    #[track_caller]
    pub fn is_refused(&self, words: &[&str]) {
        assert_eq!(self.fails(1, words).stdout, "");
    }
}
