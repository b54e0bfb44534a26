//! Takes, renews and gives up the lease. Every write names the revision it saw, so two copies cannot both win.

use std::sync::Arc;
use std::time::Duration;

use coracle_api::{Key, ObjectExt};
use coracle_proto::component::Leadership;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::ElectionOptions;
use super::identity::Identity;
use crate::backoff::Backoff;
use crate::client::{Client, Error, Filter};
use crate::diagnostics;
use crate::health::Check;
use crate::informer::Informer;

/// A process that is stopping waits this long to hand its lease back.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Candidate {
    pub client: Client,
    pub lease: Key,
    pub identity: Identity,
    pub options: ElectionOptions,
    /// Passes while this copy leads, or can see who does.
    pub check: Check,
}

pub(super) struct Held {
    lease: Lease,
    pub writes_until: Instant,
}

impl Candidate {
    /// Waits until the lease is ours.
    pub async fn acquire(&self) -> Held {
        let mut backoff = Backoff::reconnecting();
        self.report(false, "");
        loop {
            match self.try_to_acquire().await {
                Ok(held) => {
                    tracing::info!("leading, as the holder of the lease {}", self.lease);
                    self.report(true, &self.identity.holder);
                    return held;
                }
                // Another copy was quicker.
                Err(error) if error.code() == Some(409) => {}
                Err(error) => self.note_failure(&error, &backoff),
            }
            backoff.wait().await;
        }
    }

    async fn try_to_acquire(&self) -> Result<Held, Error> {
        let lease = match self.in_time(self.client.get::<Lease>(&self.lease)).await? {
            Some(lease) if !holder(&lease).is_empty() && !self.identity.is_heir_of(holder(&lease)) => {
                self.stand_by().await
            }
            free => free,
        };
        // Health must not pass between leaving the stand-by and the term's adding its own checks.
        self.check.set(false);
        self.write(lease).await
    }

    /// Watches the lease until it is released, or has gone unchanged for its duration by our own clock.
    async fn stand_by(&self) -> Option<Lease> {
        let Key { namespace, name } = &self.lease;
        let filter = Filter { namespace: namespace.clone(), ..Filter::fields(format!("metadata.name={name}")) };
        let leases = Informer::<Lease>::start(&self.client, filter);
        let changed = Arc::new(Notify::new());
        let notifier = changed.clone();
        leases.on_change(move |_| notifier.notify_one());
        let expiry = async {
            leases.synced().await;
            tracing::info!("standing by, since another copy holds the lease {}", self.lease);
            loop {
                let lease = Lease::clone(&*leases.get(&self.lease)?);
                self.report(false, holder(&lease));
                let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0);
                let patience = Duration::from_secs(seconds.unsigned_abs().into());
                if holder(&lease).is_empty() || timeout(patience, changed.notified()).await.is_err() {
                    return Some(lease);
                }
            }
        };
        tokio::select! {
            lease = expiry => lease,
            () = self.check.follow(vec![leases.link()]) => None,
        }
    }

    /// Renews the lease, and with it the `mandate` to write. Returns only when another copy has taken it.
    pub async fn keep(&self, held: &mut Held, mandate: &watch::Sender<Instant>) {
        let mut backoff = Backoff::reconnecting();
        loop {
            self.check.set(true);
            self.report(true, &self.identity.holder);
            let renewed = held.writes_until - self.options.leader_elect_renew_deadline;
            sleep_until(renewed + self.options.leader_elect_retry_period).await;
            let mut outcome = self.write(Some(held.lease.clone())).await;
            *held = loop {
                match outcome {
                    Ok(held) => break held,
                    Err(error) if matches!(error.code(), Some(404 | 409)) => {}
                    Err(error) => self.note_failure(&error, &backoff),
                }
                self.report(Instant::now() < held.writes_until, &self.identity.holder);
                sleep(backoff.next_delay()).await;
                outcome = match self.in_time(self.client.get::<Lease>(&self.lease)).await {
                    Ok(Some(lease)) if holder(&lease) == self.identity.holder => self.write(Some(lease)).await,
                    // Even if it is free or deleted now, another copy may have led meanwhile.
                    Ok(_) => return tracing::warn!("lost the lease {}", self.lease),
                    Err(error) => Err(error),
                };
            };
            backoff.reset();
            mandate.send_replace(held.writes_until);
        }
    }

    /// Lets another copy lead at once.
    pub async fn release(&self, Held { mut lease, .. }: Held) {
        let client = self.client.because("the leader is stopping");
        let release = async {
            while holder(&lease) == self.identity.holder {
                lease.spec.get_or_insert_default().holder_identity = None;
                match client.update(&lease).await {
                    // A renewal may have been under way when we were told to stop.
                    Err(error) if error.is_conflict() => lease = client.get(&self.lease).await?.unwrap_or_default(),
                    outcome => return outcome.map(drop),
                }
            }
            Ok(())
        };
        if !matches!(timeout(RELEASE_TIMEOUT, release).await, Ok(Ok(()))) {
            tracing::info!("could not release the lease {}, which will run out instead", self.lease);
        }
    }

    /// Makes `seen`, or a new lease if there was none, say that it is ours as of now.
    async fn write(&self, seen: Option<Lease>) -> Result<Held, Error> {
        // Others count from when they see the write, which can only be later than this.
        let writes_until = Instant::now() + self.options.leader_elect_renew_deadline;
        let mut lease = seen.unwrap_or_default();
        (lease.metadata.namespace, lease.metadata.name) =
            (Some(self.lease.namespace.clone()), Some(self.lease.name.clone()));
        let (is_new, is_ours) = (lease.revision() == 0, holder(&lease) == self.identity.holder);
        let (now, old) = (Some(MicroTime(Timestamp::now())), lease.spec.take().unwrap_or_default());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.holder.clone()),
            lease_duration_seconds: Some(self.options.leader_elect_lease_duration.as_secs_f64().ceil() as i32),
            lease_transitions: Some(old.lease_transitions.unwrap_or(0).saturating_add((!is_new && !is_ours).into())),
            acquire_time: if is_ours { old.acquire_time.clone() } else { now.clone() },
            renew_time: now,
            ..old
        });
        let client = self.client.because("leader election");
        let write = async { if is_new { client.create(&lease).await } else { client.update(&lease).await } };
        Ok(Held { lease: self.in_time(write).await?, writes_until })
    }

    /// An answer that takes longer is of little use, and a server that hangs must show in our health.
    async fn in_time<T>(&self, request: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let patience = self.options.leader_elect_renew_deadline / 2;
        timeout(patience, request).await.map_err(|_| Error::Unanswered(format!("timed out after {patience:?}")))?
    }

    fn note_failure(&self, error: &Error, backoff: &Backoff) {
        self.check.set(false);
        if backoff.failures() == 0 {
            tracing::warn!("cannot update the lease {}, and will keep trying: {error}", self.lease);
        }
    }

    fn report(&self, leading: bool, holder: &str) {
        diagnostics::set_leadership(Leadership {
            leading,
            identity: self.identity.holder.clone(),
            holder: holder.to_owned(),
        });
    }
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}
