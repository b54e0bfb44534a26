//! The namespace that holds everything a run makes.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use coracle_api::Key;
use coracle_component::client::Client;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, ObjectMeta};
use tokio::time::{Instant, sleep};

use super::recorder::in_time;

const TIME_TO_EMPTY: Duration = Duration::from_secs(120);

pub async fn create(client: &Client, name: &str) -> Result<()> {
    let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
    let created = in_time(client.create(&Namespace { metadata, ..Namespace::default() })).await;
    created.map(drop).with_context(|| format!("cannot create the namespace {name}"))
}

/// Returns once it is gone. The apiserver may still be starting.
pub async fn remove(client: &Client, name: &str) -> Result<()> {
    let deadline = Instant::now() + TIME_TO_EMPTY;
    loop {
        let obstacle = match in_time(client.delete::<Namespace>(&Key::cluster(name), &DeleteOptions::default())).await {
            Err(error) if error.is_not_found() => return Ok(()),
            Err(error) => error.into(),
            Ok(()) => anyhow!("it is still terminating"),
        };
        if Instant::now() > deadline {
            return Err(obstacle.context(format!("cannot remove the namespace {name}")));
        }
        sleep(Duration::from_millis(250)).await;
    }
}
