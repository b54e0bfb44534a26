//! One page's socket. Its first message is the token. Each later one asks something under a ticket, or cancels a ticket.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_util::task::AbortOnDropHandle;

use super::action::Action;
use super::{Dashboard, Token, details, logs};

const TOKEN_WITHIN: Duration = Duration::from_secs(30);
const LONGEST_MESSAGE: usize = 16 << 10;
const MOST_TICKETS: usize = 32;
/// Beyond these, whoever replies waits for the page, so a slow one costs no memory.
const MOST_UNSENT: usize = 8;
/// page/socket.js knows this code.
const WRONG_TOKEN: u16 = 4401;
const BAD_MESSAGE: u16 = 4400;

#[derive(Deserialize)]
struct Request {
    ticket: u64,
    /// None cancels.
    ask: Option<Ask>,
}

#[derive(Deserialize)]
#[serde(tag = "topic", rename_all = "camelCase")]
enum Ask {
    Board,
    Why { id: String },
    Yaml { id: String },
    Events { id: String },
    Trace { id: String },
    Logs { id: String, container: String, previous: bool },
    Act(Action),
}

/// Where the answers to one ticket go.
pub struct Reply {
    ticket: u64,
    unsent: mpsc::Sender<String>,
}

impl Reply {
    pub async fn send(&self, data: impl Serialize) -> Result<()> {
        let message = json!({"ticket": self.ticket, "data": data}).to_string();
        self.unsent.send(message).await.context("the page has gone")
    }

    /// Later data replaces it.
    pub async fn fail(&self, error: &anyhow::Error) {
        self.unsent.send(json!({"ticket": self.ticket, "error": format!("{error:#}")}).to_string()).await.ok();
    }
}

pub async fn run(connection: impl AsyncRead + AsyncWrite + Unpin, dashboard: Arc<Dashboard>, token: &Token) {
    let limit = Some(LONGEST_MESSAGE);
    let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
    let mut socket = WebSocketStream::from_raw_socket(connection, Role::Server, Some(config)).await;
    let ending = match tokio::time::timeout(TOKEN_WITHIN, socket.next()).await {
        Ok(Some(Ok(Message::Text(offered)))) if token.admits(&offered) => converse(&mut socket, &dashboard).await,
        _ => Some(closing(WRONG_TOKEN, "wrong token")),
    };
    socket.close(ending).await.ok();
}

async fn converse(
    socket: &mut WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>,
    dashboard: &Arc<Dashboard>,
) -> Option<CloseFrame> {
    let (unsent, mut replies) = mpsc::channel(MOST_UNSENT);
    let mut open = HashMap::<u64, AbortOnDropHandle<()>>::new();
    loop {
        let text = tokio::select! {
            reply = replies.recv() => {
                socket.send(Message::text(reply?)).await.ok()?;
                continue;
            }
            message = socket.next() => match message?.ok()? {
                Message::Text(text) => text,
                _ => continue,
            },
        };
        let Ok(Request { ticket, ask }) = serde_json::from_str(&text) else {
            return Some(closing(BAD_MESSAGE, "unreadable message"));
        };
        open.retain(|held, task| *held != ticket && !task.is_finished());
        let Some(ask) = ask else { continue };
        if open.len() >= MOST_TICKETS {
            return Some(closing(BAD_MESSAGE, "too many open tickets"));
        }
        let (dashboard, reply) = (dashboard.clone(), Reply { ticket, unsent: unsent.clone() });
        let task = tokio::spawn(async move {
            if let Err(error) = answer(dashboard, ask, &reply).await {
                reply.fail(&error).await;
            }
        });
        open.insert(ticket, AbortOnDropHandle::new(task));
    }
}

async fn answer(dashboard: Arc<Dashboard>, ask: Ask, reply: &Reply) -> Result<()> {
    match ask {
        Ask::Board => {
            let mut reader = dashboard.board.reader();
            loop {
                reply.send(reader.next().await).await?;
            }
        }
        Ask::Why { id } => details::why(&dashboard, &dashboard.subject(&id).await?, reply).await,
        Ask::Yaml { id } => details::yaml(&dashboard, &dashboard.subject(&id).await?, reply).await,
        Ask::Events { id } => details::events(&dashboard, &dashboard.subject(&id).await?, reply).await,
        Ask::Trace { id } => details::trace(&dashboard, &dashboard.subject(&id).await?, reply).await,
        Ask::Logs { id, container, previous } => {
            let pod = dashboard.subject(&id).await?.key;
            logs::follow(&dashboard.connection().client, &pod, &container, previous, reply).await
        }
        // On a task of its own, so that closing the page cannot leave it half done.
        Ask::Act(action) => {
            let outcome = tokio::spawn(async move { action.perform(&dashboard).await }).await;
            reply.send(outcome.map_err(|error| anyhow!("the action was cut short: {error}"))??).await
        }
    }
}

fn closing(code: u16, reason: &'static str) -> CloseFrame {
    CloseFrame { code: code.into(), reason: reason.into() }
}
