//! The server over real sockets, with resolvers that the tests play on the loopback.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use futures::future::select_all;
use hickory_server::proto::op::{Edns, Message, OpCode, Query, ResponseCode};
use hickory_server::proto::rr::{DNSClass, Record, RecordType};
use parking_lot::RwLock;
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::watch;

use super::{ADDRESS, cluster, lines, name};
use crate::dns::forward::{Forwarder, MOST_IN_FLIGHT, Resolvers};
use crate::dns::server::Responder;

/// A server whose only resolver, at first, is `resolver`.
struct Bench {
    server: SocketAddr,
    forwarder: Forwarder,
    file: NamedTempFile,
    complete: watch::Sender<bool>,
    resolver: UdpSocket,
    resolver_tcp: TcpListener,
}

async fn both_transports() -> (UdpSocket, TcpListener) {
    for _ in 0..100 {
        let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
        if let Ok(udp) = UdpSocket::bind(tcp.local_addr().unwrap()).await {
            return (udp, tcp);
        }
    }
    panic!("no port is free for both UDP and TCP")
}

impl Bench {
    async fn start() -> Self {
        let ((udp, tcp), (resolver, resolver_tcp)) = (both_transports().await, both_transports().await);
        let (file, port) = (NamedTempFile::new().unwrap(), resolver.local_addr().unwrap().port());
        let resolvers = Resolvers { file: file.path().to_owned(), port, own: Some([127, 0, 0, 9].into()) };
        let (forwarder, (complete, is_complete)) = (Forwarder::start(resolvers, None).unwrap(), watch::channel(true));
        let (server, domain, catalog) =
            (udp.local_addr().unwrap(), name("cluster.local."), Arc::new(RwLock::new(cluster())));
        let responder = Responder { domain, address: ADDRESS, catalog, is_complete, forwarder: forwarder.clone() };
        tokio::spawn(responder.serve(udp, tcp));
        let bench = Self { server, forwarder, file, complete, resolver, resolver_tcp };
        bench.configure("nameserver 127.0.0.1");
        bench
    }

    fn configure(&self, text: &str) {
        std::fs::write(self.file.path(), text).unwrap();
    }

    async fn ask(&self, query: &Message) -> Message {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        socket.send_to(&query.to_vec().unwrap(), self.server).await.unwrap();
        let (response, _) = receive(&socket).await;
        assert_eq!(response.metadata.id, query.metadata.id);
        response
    }

    async fn code(&self, query: &Message) -> ResponseCode {
        self.ask(query).await.metadata.response_code
    }

    async fn resolve_one(&self, edit: impl Fn(&mut Message)) {
        let (query, client) = receive(&self.resolver).await;
        let mut response = resolved(query, 1);
        edit(&mut response);
        self.resolver.send_to(&response.to_vec().unwrap(), client).await.unwrap();
    }
}

fn query(question: &str) -> Message {
    let mut message = Message::query();
    message.add_query(Query::query(name(question), RecordType::A));
    message
}

fn with_edns(mut query: Message, size: u16, version: u8) -> Message {
    query.edns.insert(Edns::new()).set_max_payload(size).set_version(version);
    query
}

fn resolved(query: Message, count: u8) -> Message {
    let owner = query.queries[0].name.clone();
    let mut response = query.into_response();
    response.add_answers(
        (1..=count).map(|last| Record::from_rdata(owner.clone(), 9, Ipv4Addr::new(192, 0, 2, last).into())),
    );
    response
}

async fn receive(socket: &UdpSocket) -> (Message, SocketAddr) {
    let mut datagram = Vec::with_capacity(65_536);
    let received = tokio::time::timeout(std::time::Duration::from_secs(60), socket.recv_buf_from(&mut datagram)).await;
    (Message::from_vec(&datagram).unwrap(), received.unwrap().unwrap().1)
}

async fn write(stream: &mut TcpStream, message: &Message) {
    let bytes = message.to_vec().unwrap();
    stream.write_u16(bytes.len().try_into().unwrap()).await.unwrap();
    stream.write_all(&bytes).await.unwrap();
}

async fn read(stream: &mut TcpStream) -> Message {
    let mut bytes = vec![0; stream.read_u16().await.unwrap().into()];
    stream.read_exact(&mut bytes).await.unwrap();
    Message::from_vec(&bytes).unwrap()
}

#[tokio::test]
async fn a_large_answer_is_truncated_to_the_clients_size_and_whole_over_tcp() {
    let bench = Bench::start().await;
    let shape = |response: Message| (response.metadata.truncation, response.answers.len(), response.edns.is_some());
    // The header and the question take 44 bytes, an address at least 16, and EDNS 11. So 29 and 73 are the most that fit.
    assert!(matches!(shape(bench.ask(&query("crowd.@")).await), (true, 20..=29, false)));
    assert!(matches!(shape(bench.ask(&with_edns(query("crowd.@"), 1232, 0)).await), (true, 60..=73, true)));
    assert_eq!(shape(bench.ask(&with_edns(query("crowd.@"), 4096, 0)).await), (false, 100, true));
    let (mut stream, mut orders) = (TcpStream::connect(bench.server).await.unwrap(), BTreeSet::new());
    for _ in 0..2 {
        write(&mut stream, &query("crowd.@")).await;
        let response = read(&mut stream).await;
        assert!(response.metadata.authoritative && orders.insert(lines(&response.answers)));
        assert_eq!(shape(response), (false, 100, false));
    }
}

#[tokio::test]
async fn what_is_not_a_plain_question_gets_an_error_and_does_no_harm() {
    let bench = Bench::start().await;
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    for noise in [&[][..], b"?", &[0x3f; 600]] {
        socket.send_to(noise, bench.server).await.unwrap();
    }
    let edited = |edit: fn(&mut Message)| {
        let mut query = query("web.@");
        edit(&mut query);
        query
    };
    for (query, code) in [
        (edited(|query| query.metadata.op_code = OpCode::Notify), ResponseCode::NotImp),
        (edited(|query| query.queries.clear()), ResponseCode::FormErr),
        (edited(|query| query.queries[0].query_class = DNSClass::CH), ResponseCode::Refused),
        (edited(|query| query.queries[0].query_type = RecordType::AXFR), ResponseCode::Refused),
        (with_edns(query("web.@"), 512, 1), ResponseCode::BADVERS),
        (query("gone.@"), ResponseCode::NXDomain),
        (query("web.@"), ResponseCode::NoError),
    ] {
        assert_eq!(u16::from(bench.code(&query).await), u16::from(code), "{query}");
    }
}

#[tokio::test]
async fn nothing_is_denied_before_the_cluster_is_known() {
    let (bench, outside) = (Bench::start().await, query("a.test."));
    bench.complete.send_replace(false);
    assert_eq!(tokio::join!(bench.code(&outside), bench.resolve_one(|_| ())).0, ResponseCode::NoError);
    assert_eq!(bench.code(&query("gone.@")).await, ResponseCode::ServFail);
}

#[tokio::test]
async fn other_names_and_the_targets_of_aliases_get_the_resolvers_answer() {
    let (bench, outside, alias) = (Bench::start().await, query("a.test."), query("out.@"));
    let (response, ()) = tokio::join!(bench.ask(&outside), bench.resolve_one(|_| ()));
    assert_eq!(lines(&response.answers), ["a.test. A 192.0.2.1"]);
    let denying = bench.resolve_one(|response| response.metadata.response_code = ResponseCode::NXDomain);
    assert_eq!(tokio::join!(bench.code(&outside), denying).0, ResponseCode::NXDomain);
    let (response, ()) = tokio::join!(bench.ask(&alias), bench.resolve_one(|_| ()));
    assert_eq!(lines(&response.answers), ["out.@ CNAME www.example.test.", "www.example.test. A 192.0.2.1"]);
}

#[tokio::test]
async fn a_stray_response_is_ignored_and_a_truncated_one_is_asked_for_again_over_tcp() {
    let (bench, outside) = (Bench::start().await, query("a.test."));
    let resolving = async {
        let (asked, client) = receive(&bench.resolver).await;
        let [mut wrong_id, mut wrong_name, mut truncated] = [(); 3].map(|()| resolved(asked.clone(), 1));
        wrong_id.metadata.id ^= 1;
        wrong_name.queries[0].name = name("b.test.");
        truncated.metadata.truncation = true;
        for response in [wrong_id, wrong_name, truncated] {
            bench.resolver.send_to(&response.to_vec().unwrap(), client).await.unwrap();
        }
        let (mut stream, _) = bench.resolver_tcp.accept().await.unwrap();
        let response = resolved(read(&mut stream).await, 3);
        write(&mut stream, &response).await;
        std::future::pending().await
    };
    let response = tokio::select! { response = bench.ask(&outside) => response, never = resolving => never };
    assert_eq!((response.answers.len(), response.metadata.truncation), (3, false));
}

#[tokio::test]
async fn a_resolver_that_is_silent_or_absent_is_passed_over() {
    let (bench, outside) = (Bench::start().await, query("a.test."));
    let _silent = UdpSocket::bind(("127.0.0.2", bench.resolver.local_addr().unwrap().port())).await.unwrap();
    // Were the server's own address counted, the one that answers would be the fourth.
    bench.configure("nameserver 127.0.0.9\nnameserver 127.0.0.2\nnameserver 127.0.0.3\nnameserver\t127.0.0.1 # ours");
    assert_eq!(tokio::join!(bench.code(&outside), bench.resolve_one(|_| ())).0, ResponseCode::NoError);
}

#[tokio::test]
async fn without_a_resolver_other_names_fail_and_aliases_stand_alone() {
    let bench = Bench::start().await;
    for text in ["", "#nameserver 127.0.0.1", "nameserver 127.0.0.3"] {
        bench.configure(text);
        assert_eq!(bench.code(&query("a.test.")).await, ResponseCode::ServFail);
        assert_eq!(lines(&bench.ask(&query("out.@")).await.answers), ["out.@ CNAME www.example.test."]);
    }
}

#[tokio::test]
async fn questions_to_a_silent_resolver_are_bounded_in_number_and_time() {
    let bench = Bench::start().await;
    let all = (0..=MOST_IN_FLIGHT).map(|_| Box::pin(tokio::task::unconstrained(bench.forwarder.ask(query("a.test.")))));
    let (first, position, rest) = select_all(all).await;
    assert_eq!((first.unwrap_err(), position), (ResponseCode::Refused, MOST_IN_FLIGHT));
    assert_eq!(bench.code(&query("web.@")).await, ResponseCode::NoError);
    assert_eq!(select_all(rest).await.0.unwrap_err(), ResponseCode::ServFail);
}
