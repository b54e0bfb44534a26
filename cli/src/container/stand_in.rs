//! Answers for the gRPC health of etcd and of HAProxy, each of which has a page for that instead.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use coracle_component::health::Health;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::supervisor::{CONTAINER_HEALTH, HEALTH_PAGE};

const PERIOD: Duration = Duration::from_secs(1);

pub async fn serve_health() -> Result<Infallible> {
    let health = Health::default();
    let (check, listener) = (health.check("page"), TcpListener::bind(CONTAINER_HEALTH).await.context("cannot listen")?);
    let follow = async {
        loop {
            check.set(matches!(tokio::time::timeout(PERIOD, page_says_ok()).await, Ok(Ok(true))));
            tokio::time::sleep(PERIOD).await;
        }
    };
    tokio::select! {
        outcome = health.serve(listener) => outcome.and(Err(anyhow!("the health service has stopped"))),
        never = follow => never,
    }
}

async fn page_says_ok() -> std::io::Result<bool> {
    let (mut connection, mut reply) = (TcpStream::connect(HEALTH_PAGE).await?, String::new());
    connection.write_all(b"GET /health HTTP/1.0\r\n\r\n").await?;
    connection.read_to_string(&mut reply).await?;
    Ok(reply.split(' ').nth(1) == Some("200"))
}
