//! The dashboard's server as its page talks to it, for what needs no browser.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{Message, WebSocket};

const PATIENCE: Duration = Duration::from_secs(120);
pub const UPGRADE: &str =
    "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";

pub struct DashboardAddress {
    /// With its port.
    pub host: String,
    pub token: String,
}

impl DashboardAddress {
    pub fn parse(printed: &str) -> Self {
        let (host, token) = printed.trim().strip_prefix("http://").unwrap().split_once("/#token=").unwrap();
        Self { host: host.to_owned(), token: token.to_owned() }
    }

    /// Returns the head of the response, and the connection just after it.
    pub fn get(&self, path: &str, headers: &str) -> (String, TcpStream) {
        let mut connection = TcpStream::connect(&self.host).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        connection.write_all(format!("GET {path} HTTP/1.1\r\n{headers}\r\n").as_bytes()).unwrap();
        let (mut head, mut byte) = (String::new(), [0]);
        while !head.ends_with("\r\n\r\n") {
            connection.read_exact(&mut byte).unwrap();
            head.push(byte[0].into());
        }
        (head, connection)
    }

    /// Offers a token, and asks one thing.
    pub fn ask(&self, token: &str, question: Value) -> Answers {
        let host = &self.host;
        let (head, connection) = self.get("/socket", &format!("Host: {host}\r\nOrigin: http://{host}\r\n{UPGRADE}"));
        assert!(head.starts_with("HTTP/1.1 101"), "{head}");
        let mut socket = WebSocket::from_raw_socket(connection, Role::Client, None);
        socket.write(Message::text(token)).unwrap();
        socket.send(Message::text(json!({"ticket": 1, "ask": question}).to_string())).unwrap();
        Answers(socket)
    }

    /// What a button would be told.
    pub fn act(&self, verb: &str, name: &str) -> Value {
        self.ask(&self.token, json!({"topic": "act", "verb": verb, "name": name})).next().unwrap()
    }

    /// Follows the board until a component is as expected.
    pub fn until_component(&self, name: &str, expected: impl Fn(&Value) -> bool) {
        let is_it = |entry: &Value| entry[0] == format!("component:{name}") && expected(&entry[1]);
        let mut batches = self.ask(&self.token, json!({"topic": "board"}));
        assert!(batches.any(|batch| batch["data"].as_array().unwrap().iter().any(is_it)), "{name}");
    }
}

/// They end when the server closes the socket.
pub struct Answers(WebSocket<TcpStream>);

impl Iterator for Answers {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        match self.0.read().unwrap() {
            Message::Text(text) => Some(serde_json::from_str(&text).unwrap()),
            _ => None,
        }
    }
}
