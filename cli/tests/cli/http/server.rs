//! Runs `wager serve` on a free port, and reads its log.

use super::guest;
use super::wire::{Connection, PATIENCE, Reply};
use crate::support::{Run, Scratch, finish};
use rustix::process::{Pid, Signal, kill_process};
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver};
use std::thread;

pub struct Server {
    pub scratch: Scratch,
    pub address: SocketAddr,
    /// The lines of stderr that have been read.
    pub log: Vec<String>,
    child: Option<Child>,
    /// A line is read only when a test asks for it.
    lines: Receiver<String>,
}

impl Server {
    /// Serves a guest with these routes besides the common ones.
    pub fn start(options: &str, routes: &[(&str, &str)]) -> Self {
        Self::start_with(Scratch::new().with("guest.wasm", guest::component(routes)), options, |_| {})
    }

    pub fn start_with(scratch: Scratch, options: &str, adjust: impl FnOnce(&mut Command)) -> Self {
        // A background job of a shell inherits a `SIGINT` that is ignored.
        let mut command =
            scratch.command_under("env --default-signal", &format!("serve --addr 127.0.0.1:0 {options} guest.wasm"));
        adjust(&mut command);
        let mut child = command.spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let (sender, lines) = mpsc::sync_channel(0);
        thread::spawn(move || stderr.lines().try_for_each(|line| sender.send(line.unwrap())));
        let mut server =
            Self { scratch, address: ([127, 0, 0, 1], 0).into(), log: Vec::new(), child: Some(child), lines };
        server.address = server.address_after("Serving HTTP on http://");
        server
    }

    pub fn address_after(&mut self, start: &str) -> SocketAddr {
        let seen = self.log.iter().find(|line| line.starts_with(start)).cloned();
        let line = seen.unwrap_or_else(|| self.logs(&[start]));
        line.strip_prefix(start).unwrap().strip_suffix('/').unwrap().parse().unwrap()
    }

    /// Waits for the next line with all of `words` in it.
    #[track_caller]
    pub fn logs(&mut self, words: &[&str]) -> String {
        loop {
            let Ok(line) = self.lines.recv_timeout(PATIENCE) else { panic!("no {words:?} in {:#?}", self.log) };
            self.log.push(line.clone());
            if words.iter().all(|word| line.contains(word)) {
                return line;
            }
        }
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.address)
    }

    /// Sends a request, and does not wait.
    pub fn begin(&self, path: &str) -> Connection {
        let mut connection = self.connect();
        connection.ask("GET", path, "");
        connection
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.begin(path).reply()
    }

    pub fn id(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    /// Waits for the end, and gives the whole log as stderr.
    pub fn wait(&mut self) -> Run {
        while let Ok(line) = self.lines.recv_timeout(PATIENCE) {
            self.log.push(line);
        }
        Run { stderr: self.log.join("\n"), ..finish(self.child.take().unwrap()).into() }
    }

    pub fn stop(&mut self) -> Run {
        self.signal(Signal::TERM);
        let run = self.wait();
        assert_eq!(run.status, Some(0), "{run:?}");
        run
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            _ = child.kill();
            _ = child.wait();
        }
    }
}
