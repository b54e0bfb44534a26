//! `coracle dashboard`: a live page of a cluster, with buttons that break it.
//!
//! Watches keep a [`Board`] of small cards. The page holds one WebSocket, over which it follows the board and whatever
//! it has selected. That protocol is private to this program, which serves both ends.

mod action;
mod assets;
mod board;
mod card;
mod components;
mod details;
mod guard;
mod logs;
mod machinery;
mod server;
mod session;
mod watches;

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::net::TcpListener;

pub use self::guard::Token;
pub use self::machinery::Machinery;

use self::board::Board;
use crate::explain::{Connection, ConnectionOptions, Subject};
use crate::interrupts::Interrupts;
use crate::output::{notice, say};

#[derive(clap::Args)]
#[command(mut_arg("namespace", |flag| flag.help("Show only this namespace [default: all of them]")))]
pub struct Options {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    #[command(flatten)]
    connection: ConnectionOptions,
}

pub async fn run(Options { port, connection: options }: Options) -> Result<()> {
    let mut interrupts = Interrupts::catch()?;
    let work = async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
        let mut connection = options.connect().await?;
        let machinery = Machinery::behind(&mut connection, options.folders());
        let dashboard = Dashboard::start(connection, options.namespace().unwrap_or_default(), machinery).await?;
        let token = Token::generate();
        say(token.address(listener.local_addr()?.port()));
        notice("Open that address in a browser. Whoever has it can act on the cluster. Ctrl-C stops the dashboard.");
        dashboard.serve(listener, token).await
    };
    tokio::select! {
        outcome = work => outcome,
        () = interrupts.next() => Ok(()),
    }
}

/// What all of the open pages share.
pub struct Dashboard {
    connection: Mutex<Arc<Connection>>,
    machinery: Machinery,
    board: Board,
}

impl Dashboard {
    /// An empty `namespace` shows all. Fails if the pods cannot be listed.
    pub async fn start(connection: Connection, namespace: &str, machinery: Machinery) -> Result<Arc<Self>> {
        let dashboard = Arc::new(Self { connection: Arc::new(connection).into(), machinery, board: Board::default() });
        watches::start(&dashboard, namespace).await?;
        Ok(dashboard)
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener, token: Token) -> Result<()> {
        tokio::select! {
            never = components::follow(&self.machinery, &self.board) => match never {},
            outcome = axum::serve(listener, server::router(self.clone(), token)) => Ok(outcome?),
        }
    }

    fn connection(&self) -> Arc<Connection> {
        self.connection.lock().clone()
    }

    /// For a kind that was defined after the dashboard started.
    async fn discover_again(&self) -> Result<Arc<Connection>> {
        let old = self.connection();
        let new = Arc::new(Connection::new(old.client.clone(), &old.namespace, old.origin.clone()).await?);
        *self.connection.lock() = new.clone();
        Ok(new)
    }

    /// From a card's `KIND/NAMESPACE/NAME`, in which the kind may go by any of its names.
    async fn subject(&self, id: &str) -> Result<Subject> {
        let parts = id.split_once('/').and_then(|(kind, rest)| Some((kind, rest.split_once('/')?)));
        let (kind, (namespace, name)) = parts.with_context(|| format!("{id:?} does not name an object"))?;
        let mut connection = self.connection();
        if connection.kinds.named(kind).is_err() {
            connection = self.discover_again().await?;
        }
        let namespace = if namespace.is_empty() { &connection.namespace } else { namespace };
        connection.subject(namespace, &format!("{kind}/{name}"))
    }
}
