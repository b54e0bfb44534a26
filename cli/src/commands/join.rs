//! `coracle join`

use std::net::SocketAddrV4;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};

use super::down;
use super::up::{self, Start};
use crate::cluster::{KubeletFlags, Runtime, Settings};
use crate::joining::{Enrolment, Token};

#[derive(clap::Args)]
pub struct Options {
    /// Where the cluster's API listens
    #[arg(value_name = "IP:PORT")]
    server: SocketAddrV4,
    /// From `coracle invite`
    #[arg(long, env = "CORACLE_TOKEN", hide_env_values = true)]
    token: Token,
    /// Of the cluster's authority, from `coracle invite`
    #[arg(long, value_name = "sha256:HEX", value_parser = fingerprint)]
    fingerprint: String,
    #[command(flatten)]
    start: Start,
    #[command(flatten)]
    flags: KubeletFlags,
}

fn fingerprint(text: &str) -> Result<String, &'static str> {
    let is_hash = |hash: &str| hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_valid = text.strip_prefix("sha256:").is_some_and(is_hash);
    is_valid.then(|| text.to_lowercase()).ok_or("expected sha256: and 64 hexadecimal digits")
}

/// Whatever could refuse the node is asked before the token is used up.
pub async fn run(Options { server, token, fingerprint, start, flags }: Options) -> Result<()> {
    let began = Instant::now();
    coracle_kubelet::oci::check_machine().map_err(|why| anyhow!("cannot run real containers: {why}"))?;
    let (folder, turn) = start.enter().await?;
    let earlier = Settings::load(&folder)?;
    match &earlier {
        Some(earlier) => ensure!(
            earlier.joined.is_some_and(|joined| joined.node == token.node),
            "{} already has a cluster, or another node; use another --dir",
            folder.path().display()
        ),
        None => folder.check_vacant()?,
    }
    let mut settings = earlier.clone().unwrap_or_else(|| Settings::new(Runtime::Oci, server.port()));
    settings.tuning.kubelet_flags = flags.or(&settings.tuning.kubelet_flags);
    settings.check_kubelet_flags()?;

    let enrolment = Enrolment::by_token(server, &token, &fingerprint).await;
    let enrolment = enrolment.with_context(|| format!("cannot join the cluster at {server}"))?;
    enrolment.settle(&mut settings);
    let lock = match &earlier {
        Some(earlier) => {
            down::stop(&folder, earlier, &turn).await.and_then(|lock| settings.save(&folder).map(|()| lock))?
        }
        None => up::found(&folder, &settings).await?,
    };
    enrolment.keep(&folder)?;
    start.supervise(&folder, &settings, (turn, lock), "Joined as", began).await
}
