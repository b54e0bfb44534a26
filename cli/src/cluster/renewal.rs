//! Renews the components' certificates. Whoever issued them writes the files again, and each component reads its own at
//! its next connection. The API has no part in it, so a cluster whose certificates have all expired recovers too.

use std::convert::Infallible;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use coracle_api::duration;
use coracle_component::pki;

pub const DEFAULT_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);
const SHORTEST_LIFETIME: Duration = Duration::from_secs(5);
/// Timers stand still while a machine is suspended, and certificates do not.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub fn parse_lifetime(text: &str) -> Result<Duration, String> {
    match duration::parse(text).map_err(|error| error.to_string())? {
        lifetime if (SHORTEST_LIFETIME..=pki::LIFETIME).contains(&lifetime) => Ok(lifetime),
        _ => Err("must be from 5s to 87600h".to_owned()),
    }
}

/// Calls `renew` whenever half of `lifetime` has passed since they were issued, going by one `certificate`.
pub async fn keep(certificate: &Path, lifetime: Duration, renew: impl AsyncFn() -> Result<()>) -> Infallible {
    let issued = certificate.metadata().and_then(|file| file.modified());
    let mut due = issued.unwrap_or(SystemTime::UNIX_EPOCH) + lifetime / 2;
    loop {
        while let Ok(left) = due.duration_since(SystemTime::now()) {
            tokio::time::sleep(left.min(LONGEST_SLEEP)).await;
        }
        let began = SystemTime::now();
        due = match renew().await {
            Ok(()) => {
                tracing::info!("renewed the components' certificates");
                began + lifetime / 2
            }
            Err(error) => {
                tracing::warn!("cannot renew the components' certificates, and will try again: {error:#}");
                began + LONGEST_SLEEP.min(lifetime / 10)
            }
        };
    }
}
