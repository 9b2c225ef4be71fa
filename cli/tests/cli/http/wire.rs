//! HTTP/1.1 as bytes on a socket, so that the tests see and say exactly what goes over it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Only a test that hangs waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Connection(pub BufReader<TcpStream>);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// With the trailers, if it has any.
    pub head: String,
    pub body: Vec<u8>,
}

impl Reply {
    #[track_caller]
    pub fn is(&self, status: u16, body: &str) -> &Self {
        assert_eq!((self.status, &*String::from_utf8_lossy(&self.body)), (status, body), "{}", self.head);
        self
    }

    #[track_caller]
    pub fn is_failure(&self) {
        self.is(500, "500 Internal Server Error\n");
    }
}

/// The lines up to an empty one.
pub fn read_head(reader: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    loop {
        match reader.read_line(&mut head)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            2 => return Ok(head),
            _ => {}
        }
    }
}

fn read_bytes(reader: &mut impl Read, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

/// The last one is empty.
pub fn read_chunk(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    let size = usize::from_str_radix(line.trim(), 16).map_err(|_| io::ErrorKind::UnexpectedEof)?;
    let chunk = read_bytes(reader, size)?;
    read_bytes(reader, if size > 0 { 2 } else { 0 }).map(|_| chunk)
}

/// A head with any trailers, and a body.
pub fn read_message(reader: &mut impl BufRead) -> io::Result<(String, Vec<u8>)> {
    let head = read_head(reader)?;
    if !head.contains("transfer-encoding: chunked") {
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let body = read_bytes(reader, length.map_or(0, |length| length.parse().unwrap()))?;
        return Ok((head, body));
    }
    let mut body = Vec::new();
    loop {
        let chunk = read_chunk(reader)?;
        if chunk.is_empty() {
            return Ok((head + &read_head(reader)?, body));
        }
        body.extend(chunk);
    }
}

impl Connection {
    pub fn open(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// `headers` are whole lines.
    pub fn ask(&mut self, method: &str, path: &str, headers: &str) -> &mut Self {
        self.send(format!("{method} {path} HTTP/1.1\r\nhost: test\r\n{headers}\r\n"))
    }

    pub fn try_reply(&mut self) -> io::Result<Reply> {
        let (head, body) = read_message(&mut self.0)?;
        Ok(Reply { status: head[9..12].parse().unwrap(), head, body })
    }

    #[track_caller]
    pub fn reply(&mut self) -> Reply {
        self.try_reply().unwrap()
    }

    #[track_caller]
    pub fn head(&mut self) -> String {
        read_head(&mut self.0).unwrap()
    }

    /// Asserts that the server closes the connection before a reply is whole.
    #[track_caller]
    pub fn is_cut(&mut self) {
        let error = self.try_reply().unwrap_err();
        assert!(matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset), "{error}");
    }
}

pub fn listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// A server for one request, which it gives back with the connection.
pub fn upstream(response: &'static str) -> (SocketAddr, JoinHandle<(String, Vec<u8>, TcpStream)>) {
    let (listener, address) = listener();
    let thread = thread::spawn(move || {
        let mut socket = BufReader::new(listener.accept().unwrap().0);
        let (head, body) = read_message(&mut socket).unwrap();
        socket.get_mut().write_all(response.as_bytes()).unwrap();
        (head, body, socket.into_inner())
    });
    (address, thread)
}

/// Asserts that nobody has connected.
#[track_caller]
pub fn assert_untouched(listener: &TcpListener) {
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
}
