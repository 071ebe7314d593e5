//! Sends an input's messages to a server that runs without wayfuzz, at a port of this machine.

use anyhow::{Context, Result};
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;
use wayfuzz_exec::Port;
use wayfuzz_protocol::messages;

/// How long a reply to each of the first messages is waited for, and to each later one. A server that takes longer
/// over a message may read the next one with it.
const FIRST_WAIT: Duration = Duration::from_millis(100);
const FIRST_MESSAGES: usize = 32;
const LATER_WAIT: Duration = Duration::from_millis(1);
/// How long the rest of a reply is waited for.
const REST_WAIT: Duration = Duration::from_millis(1);
/// The time that a server gets to die, or to read a message.
const LAST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_DATAGRAM: usize = 65_507;
/// The most reads of one reply, which may be endless.
const MOST_READS: usize = 1000;

/// A client of a server on the loopback interface.
pub enum Client {
    /// It has no stream once the server has closed that.
    Tcp(SocketAddr, Option<TcpStream>),
    Udp(UdpSocket),
}

impl Client {
    pub fn connect(port: Port) -> Result<Client> {
        let addresses: [SocketAddr; 2] =
            [(Ipv4Addr::LOCALHOST, port.number).into(), (Ipv6Addr::LOCALHOST, port.number).into()];
        let client = if port.is_udp() {
            let connect = |address: SocketAddr| {
                let socket = UdpSocket::bind((address.ip(), 0))?;
                socket.connect(address).map(|()| Client::Udp(socket))
            };
            // A port that we can bind has no server.
            let is_taken = |address: &SocketAddr| {
                UdpSocket::bind(address).is_err_and(|it| it.kind() != ErrorKind::AddrNotAvailable)
            };
            addresses.into_iter().find(is_taken).and_then(|address| connect(address).ok())
        } else {
            TcpStream::connect(&addresses[..]).and_then(|it| Ok(Client::Tcp(it.peer_addr()?, Some(it)))).ok()
        };
        client.with_context(|| format!("no server listens at port {port} of this machine: start it first"))
    }

    /// Sends the messages as a run gets them, and then ends its side of the connection.
    pub fn send(&mut self, input: &[u8]) {
        self.await_reply(FIRST_WAIT);
        for (number, message) in messages::split(input).enumerate() {
            match self {
                Client::Udp(socket) => _ = socket.send(&message[..message.len().min(LONGEST_DATAGRAM)]),
                Client::Tcp(address, stream) => {
                    *stream = stream.take().or_else(|| TcpStream::connect(*address).ok());
                    let Some(stream) = stream else { return };
                    let _ = (
                        stream.set_nodelay(true),
                        stream.set_write_timeout(Some(LAST_WAIT)),
                        stream.write_all(message),
                    );
                }
            }
            self.await_reply(if number < FIRST_MESSAGES { FIRST_WAIT } else { LATER_WAIT });
        }
        if let Client::Tcp(_, Some(stream)) = self {
            let _ = stream.shutdown(Shutdown::Write);
            self.await_reply(FIRST_WAIT);
        }
    }

    fn await_reply(&mut self, first_wait: Duration) {
        let mut room = vec![0; LONGEST_DATAGRAM];
        for wait in [first_wait].into_iter().chain([REST_WAIT; MOST_READS]) {
            let read = match self {
                Client::Udp(socket) => {
                    socket.set_read_timeout(Some(wait)).and_then(|()| socket.recv(&mut room))
                }
                Client::Tcp(_, Some(stream)) => {
                    stream.set_read_timeout(Some(wait)).and_then(|()| stream.read(&mut room))
                }
                Client::Tcp(_, None) => return,
            };
            match (read, &mut *self) {
                (Ok(1..), _) => {}
                (Err(error), _) if error.kind() == ErrorKind::WouldBlock => return,
                (_, Client::Tcp(_, stream)) => *stream = None,
                (_, Client::Udp(_)) => return,
            }
        }
    }
}

/// Whether a server still has its port, once it has had the time to die.
pub fn still_listens(port: Port) -> bool {
    std::thread::sleep(LAST_WAIT);
    Client::connect(port).is_ok()
}
