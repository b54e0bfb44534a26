//! The protocol around an answer: UDP and TCP, EDNS, and what is refused. hickory truncates what does not fit.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hickory_server::Server;
use hickory_server::net::runtime::Time;
use hickory_server::proto::op::{Edns, Header, HeaderCounts, Message, Metadata, OpCode, Query, ResponseCode};
use hickory_server::proto::rr::{DNSClass, Name, RecordType};
use hickory_server::server::{Request, RequestHandler, ResponseHandler, ResponseInfo};
use hickory_server::zone_handler::MessageResponseBuilder;
use parking_lot::RwLock;
use rand::seq::SliceRandom;
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::watch;

use super::catalog::Catalog;
use super::forward::{Forwarder, LARGEST_DATAGRAM};
use super::zone::{self, Answer, Zone};

/// How long a question about the cluster waits for a proxy that has just started to learn of it.
const START_PATIENCE: Duration = Duration::from_secs(2);
const TCP_IDLE_LIMIT: Duration = Duration::from_secs(8);
const TCP_BACKLOG: usize = 32;

#[derive(Clone)]
pub struct Responder {
    pub domain: Name,
    pub address: IpAddr,
    pub catalog: Arc<RwLock<Catalog>>,
    /// Until it is, a name that is missing from the catalog may well exist.
    pub is_complete: watch::Receiver<bool>,
    pub forwarder: Forwarder,
}

impl Responder {
    pub async fn serve(self, udp: UdpSocket, tcp: TcpListener) -> Result<()> {
        // With a single server, the end of one transport would go unnoticed while the other lasts.
        let (mut datagrams, mut streams) = (Server::new(self.clone()), Server::new(self));
        datagrams.register_socket(udp);
        streams.register_listener(tcp, TCP_IDLE_LIMIT, TCP_BACKLOG);
        tokio::select! {
            outcome = datagrams.block_until_done() => outcome.context("the DNS server failed on UDP")?,
            outcome = streams.block_until_done() => outcome.context("the DNS server failed on TCP")?,
        }
        bail!("the DNS server has stopped")
    }

    async fn respond(&self, request: &Request) -> Result<Message, ResponseCode> {
        let query = question(request)?;
        let Some(answer) = self.look_up(query).await? else {
            return self.forwarder.ask(onward(request, query.clone())).await;
        };
        let mut response = Message::response(request.metadata.id, OpCode::Query);
        (response.metadata.authoritative, response.metadata.response_code) = (true, answer.code);
        (response.answers, response.authorities) = (answer.answers, answer.authorities);
        response.additionals = answer.additionals;
        // Most clients take the first address, and all of a headless Service's pods should get their share.
        let aliases = response.answers.iter().take_while(|record| record.record_type() == RecordType::CNAME).count();
        response.answers.split_at_mut(aliases).1.shuffle(&mut rand::rng());
        // The alias is true whatever the resolvers say of its target.
        if let Some(target) = answer.continues_at
            && let Ok(rest) = self.forwarder.ask(onward(request, Query::query(target, query.query_type))).await
        {
            response.metadata.truncation = rest.metadata.truncation;
            response.answers.extend(rest.answers);
        }
        Ok(response)
    }

    async fn look_up(&self, query: &Query) -> Result<Option<Answer>, ResponseCode> {
        if self.domain.zone_of(&query.name) || zone::reversed(&query.name, query.query_type).is_some() {
            let mut is_complete = self.is_complete.clone();
            let waited = tokio::time::timeout(START_PATIENCE, is_complete.wait_for(|is_complete| *is_complete)).await;
            if !waited.is_ok_and(|outcome| outcome.is_ok()) {
                return Err(ResponseCode::ServFail);
            }
        }
        let catalog = self.catalog.read();
        Ok(Zone { domain: &self.domain, address: self.address, catalog: &catalog }
            .answer(&query.name, query.query_type))
    }
}

#[async_trait::async_trait]
impl RequestHandler for Responder {
    async fn handle_request<R: ResponseHandler, T: Time>(&self, request: &Request, mut client: R) -> ResponseInfo {
        let response = self.respond(request).await.unwrap_or_else(|code| Message::error_msg(0, OpCode::Query, code));
        let mut metadata = Metadata::response_from_request(&request.metadata);
        metadata.response_code = response.metadata.response_code;
        metadata.authoritative = response.metadata.authoritative;
        metadata.authentic_data = response.metadata.authentic_data;
        metadata.truncation = response.metadata.truncation;
        metadata.recursion_available = true;
        let edns = request.edns.as_ref().map(own_edns);
        let builder = MessageResponseBuilder::new(&request.queries, edns.as_ref());
        let message = builder.build(metadata, &response.answers, &response.authorities, &[], &response.additionals);
        client.send_response(message).await.unwrap_or_else(|error| {
            tracing::debug!("cannot answer the DNS client {}: {error}", request.src());
            Header { metadata, counts: HeaderCounts::default() }.into()
        })
    }
}

fn question(request: &Request) -> Result<&Query, ResponseCode> {
    if request.metadata.op_code != OpCode::Query {
        return Err(ResponseCode::NotImp);
    }
    let [query] = request.queries.queries() else { return Err(ResponseCode::FormErr) };
    if request.version() != 0 {
        return Err(ResponseCode::BADVERS);
    }
    if query.query_class() != DNSClass::IN || matches!(query.query_type(), RecordType::AXFR | RecordType::IXFR) {
        return Err(ResponseCode::Refused);
    }
    Ok(query.original())
}

/// The query for a resolver. It has a random ID, whatever the client chose.
fn onward(request: &Request, query: Query) -> Message {
    let mut message = Message::query();
    message.metadata.recursion_desired = request.metadata.recursion_desired;
    message.metadata.checking_disabled = request.metadata.checking_disabled;
    message.metadata.authentic_data = request.metadata.authentic_data;
    (message.queries, message.edns) = (vec![query], request.edns.as_ref().map(own_edns));
    message
}

/// The client's size and its wish for signatures, without its options.
fn own_edns(clients: &Edns) -> Edns {
    let mut edns = Edns::new();
    edns.set_max_payload(clients.max_payload().min(LARGEST_DATAGRAM)).set_dnssec_ok(clients.flags().dnssec_ok);
    edns
}
