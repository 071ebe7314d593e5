//! The client of a server that is fuzzed with `--socket`. It is the fork server, which has the other end of the
//! sockets that network.c gives the server in place of its port.
//!
//! A server is forked where it first waits for a client. The client sends a message, waits until all of the run's
//! threads and processes are blocked, and sends the next. So it works however the server reads, writes and waits.

mod session;
mod tasks;

pub use session::Session;
