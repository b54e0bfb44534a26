//! Exec, attach and port-forward: requests that turn their connection into several streams of bytes.
//!
//! After the `handshake`, either `spdy` or WebSocket's `channels` splits the connection. Both give the
//! same `stream`s, which `command` and `port_forward` join to the runtime's.

mod channels;
pub mod command;
mod handshake;
pub mod port_forward;
mod spdy;
mod stream;
#[cfg(test)]
mod tests;
mod websocket;
