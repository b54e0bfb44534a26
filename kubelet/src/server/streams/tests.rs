use std::collections::HashMap;
use std::sync::Arc;

use futures::{FutureExt, SinkExt, StreamExt};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex, empty};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::channels::{V1, V4, V4_BASE64, V5};
use super::command::Request;
use super::port_forward::{Forwarder, parse_ports};
use super::spdy::tests::Client;
use crate::runtime::{Session, TerminalSize};

type WebSocket = WebSocketStream<DuplexStream>;

fn exec(flags: &[&str]) -> Request {
    let parameters: Vec<_> = flags.iter().map(|&flag| (flag.to_owned(), "1".to_owned())).collect();
    Request::parse(Some(vec!["cat".to_owned()]), &parameters).unwrap()
}

/// A command that copies its input to its output, complains, and has the exit code `code`.
fn cat(code: i32) -> Session {
    let (stdin, stdout) = duplex(64);
    Session {
        stdin: Some(Box::new(stdin)),
        stdout: Box::new(stdout),
        stderr: Box::new(&b"oops"[..]),
        resize: watch::Sender::default(),
        exit: async move { Ok(code) }.boxed(),
    }
}

async fn websocket() -> (WebSocket, DuplexStream) {
    let (near, far) = duplex(1024);
    (WebSocketStream::from_raw_socket(near, Role::Client, None).await, far)
}

async fn run(request: Request, protocol: &'static str, session: anyhow::Result<Session>) -> WebSocket {
    let (client, socket) = websocket().await;
    tokio::spawn(request.over_channels(socket, protocol, async { session }.boxed()));
    client
}

async fn send(client: &mut WebSocket, messages: &[&[u8]]) {
    for message in messages {
        client.send(Message::binary(message.to_vec())).await.unwrap();
    }
}

/// What arrives until the server closes, by the first byte of each message.
async fn read_channels(mut client: WebSocket) -> HashMap<u8, String> {
    let mut texts = HashMap::<_, String>::new();
    loop {
        match client.next().await.unwrap().unwrap() {
            Message::Close(_) => return texts,
            message => {
                if let [channel, data @ ..] = &*message.into_data() {
                    texts.entry(*channel).or_default().push_str(&String::from_utf8_lossy(data));
                }
            }
        }
    }
}

fn status(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[tokio::test]
async fn version_5_ends_the_input_and_reports_the_exit_code() {
    let mut client = run(exec(&["input", "output", "error"]), V5, Ok(cat(7))).await;
    assert_eq!(client.next().await.unwrap().unwrap(), Message::binary(vec![1]));
    send(&mut client, &[b"\0hel", b"", b"\x09stray", b"\x01stray", b"\0lo", b"\xff\0"]).await;
    let texts = read_channels(client).await;
    assert_eq!([&texts[&1], &texts[&2]], ["hello", "oops"]);
    assert_eq!(status(&texts[&3])["reason"], "NonZeroExitCode");
    assert_eq!(status(&texts[&3])["details"]["causes"][0]["message"], "7");
}

#[tokio::test]
async fn each_protocol_reports_the_outcome_in_its_own_way() {
    let outcome = async |protocol, session| read_channels(run(exec(&["error"]), protocol, session).await).await;
    assert_eq!(status(&outcome(V4, Ok(cat(0))).await[&3])["status"], "Success");
    assert_eq!(outcome(V4_BASE64, Ok(cat(0))).await[&b'2'], "b29wcw==");
    assert_eq!(outcome(V1, Ok(cat(0))).await.get(&3), None);
    let failure = outcome(V1, Err(anyhow::anyhow!("no such file"))).await;
    assert_eq!(failure[&3], "Internal error occurred: error executing command in container: no such file");
}

#[tokio::test(start_paused = true)]
async fn a_terminal_is_resized_and_hung_up_with_its_client() {
    let ((resize, mut sizes), (running, killed)) = (watch::channel(TerminalSize::default()), oneshot::channel::<()>());
    let exit = std::future::pending().inspect(move |_| drop(running)).boxed();
    let mut client = run(exec(&["input", "output", "tty"]), V4, Ok(Session { resize, exit, ..cat(0) })).await;
    send(&mut client, &[b"\x04{\"Width\":1,\"Height\":2}\n{\"Wid", b"\x04th\":80,\"Height\":24}"]).await;
    sizes.wait_for(|size| *size == TerminalSize { width: 80, height: 24 }).await.unwrap();
    drop(client);
    killed.await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_command_gets_all_the_input_of_a_client_that_has_left() {
    let ((stdin, mut input), mut received) = (duplex(1), String::new());
    let (stdout, exit) = (Box::new(empty()), std::future::pending().boxed());
    let session = Session { stdin: Some(Box::new(stdin)), stdout, exit, ..cat(0) };
    let mut client = run(exec(&["input"]), V4, Ok(session)).await;
    client.next().await;
    send(&mut client, &[b"\0a file"]).await;
    drop(client);
    tokio::time::sleep(std::time::Duration::from_secs(3600)).await;
    input.read_to_string(&mut received).await.unwrap();
    assert_eq!(received, "a file");
}

#[tokio::test]
async fn a_command_runs_over_spdy_once_its_streams_are_open() {
    let (mut client, socket) = Client::connect();
    tokio::spawn(exec(&["input", "output"]).over_spdy(socket, async { Ok(cat(0)) }.boxed()));
    for (id, name) in [(1, "error"), (3, "stdin"), (5, "stdout")] {
        assert!(client.open(id, &[("streamType", name)]).await);
    }
    client.send_all(3, b"hello").await;
    let texts = client.read_until_end_of(1).await;
    assert_eq!(texts[&5], "hello");
    assert_eq!(status(&texts[&1])["status"], "Success");
}

/// A pod in which only port 80 is open, and the listener behind that port.
async fn pod() -> (Forwarder, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let connect = move |port| async move {
        anyhow::ensure!(port == 80, "refused");
        Ok(TcpStream::connect(address).await?)
    };
    (Forwarder(Arc::new(move |port| connect(port).boxed())), listener)
}

#[tokio::test]
async fn each_port_has_two_channels_that_begin_with_its_number() {
    let ((forwarder, listener), (mut client, socket)) = (pod().await, websocket().await);
    tokio::spawn(forwarder.over_channels(socket, V4, vec![80, 81]));
    send(&mut client, &[b"\0?"]).await;
    let (mut connection, _) = listener.accept().await.unwrap();
    assert_eq!(connection.read_u8().await.unwrap(), b'?');
    connection.write_all(b"answer").await.unwrap();
    drop(connection);
    let texts = read_channels(client).await;
    assert_eq!([0, 1, 2, 3].map(|channel| &texts[&channel]), ["P\0answer", "P\0", "Q\0", "Q\0refused"]);
}

#[tokio::test]
async fn forwarded_connections_half_close_fail_and_are_reset_each_on_its_own() {
    let ((forwarder, listener), (mut client, socket)) = (pod().await, Client::connect());
    tokio::spawn(forwarder.over_spdy(socket));
    let open = async |client: &mut Client, id: u32, port| {
        for (stream, kind) in [(id, "error"), (id + 2, "data")] {
            client.open(stream, &[("streamType", kind), ("port", port), ("requestID", &id.to_string())]).await;
        }
    };
    open(&mut client, 1, "81").await;
    assert_eq!(client.read_until_end_of(1).await[&1], "refused");

    open(&mut client, 5, "80").await;
    client.send_all(7, b"question").await;
    let (mut connection, mut question) = (listener.accept().await.unwrap().0, String::new());
    connection.read_to_string(&mut question).await.unwrap();
    connection.write_all(question.to_uppercase().as_bytes()).await.unwrap();
    drop(connection);
    assert_eq!(client.read_until_end_of(5).await[&7], "QUESTION");

    open(&mut client, 9, "80").await;
    let _silent = listener.accept().await.unwrap();
    client.reset(11).await;
    assert_eq!(client.read_until_end_of(9).await[&9], "");
}

#[test]
fn bad_options_are_named() {
    let ports = |list: &str| parse_ports(&[("port".to_owned(), list.to_owned())]);
    assert_eq!(ports("80,443"), Ok(vec![80, 443]));
    for (list, complaint) in
        [("0", "\"0\""), ("65536", "\"65536\""), ("", "\"\""), (&["1"; 33].join(","), "at most 32")]
    {
        assert!(ports(list).unwrap_err().contains(complaint));
    }
    assert!(parse_ports(&[]).unwrap_err().contains("is required"));
    assert!(Request::parse(None, &[]).is_err_and(|(_, message)| message.contains("at least 1 of stdin")));
}
