//! Bounds the requests that are worked on at once. The rest wait in line, and beyond that are told to come back.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::error::{ApiError, Result};

/// The longest wait for a seat.
const PATIENCE: Duration = Duration::from_secs(10);
/// How many of one user's requests may wait, for each seat.
const LINE: usize = 4;
/// How many of one user's requests may be in the runtime's queue, which is first come, first served.
const TURNS: usize = 8;
const SEATS_FOR_LEASES: u16 = 200;

#[derive(Clone, Debug, clap::Args)]
pub struct Limits {
    /// How many reads are worked on at once; 0 for no limit
    #[arg(long, default_value_t = 400, value_name = "REQUESTS")]
    max_requests_inflight: u16,
    /// How many writes are worked on at once; 0 for no limit
    #[arg(long, default_value_t = 200, value_name = "REQUESTS")]
    max_mutating_requests_inflight: u16,
}

pub struct Seats {
    reads: Option<Pool>,
    writes: Option<Pool>,
    /// Apart, so that a flood of other requests ends no leader's term and no node's heartbeat.
    leases: Option<Pool>,
}

struct Pool {
    size: usize,
    seats: Semaphore,
    /// Of each user who has a request here. A user gets at most three quarters of the seats, so that others get on,
    /// such as the webhook that those requests are waiting for.
    shares: Mutex<HashMap<String, Share>>,
}

struct Share {
    seats: Arc<Semaphore>,
    turns: Arc<Semaphore>,
}

/// The right to be served, until dropped.
pub struct Seat<'a> {
    _held: (OwnedSemaphorePermit, SemaphorePermit<'a>),
    _place: Place<'a>,
}

/// One request of a user's, waiting or seated.
struct Place<'a> {
    pool: &'a Pool,
    user: &'a str,
    share: Option<Arc<Semaphore>>,
}

impl Seats {
    pub fn new(limits: &Limits) -> Self {
        let pool = |size: u16| {
            let size = usize::from(size);
            (size > 0).then(|| Pool { size, seats: Semaphore::new(size), shares: Mutex::default() })
        };
        let (reads, writes) = (pool(limits.max_requests_inflight), pool(limits.max_mutating_requests_inflight));
        Self { reads, writes, leases: pool(SEATS_FOR_LEASES) }
    }

    pub async fn take<'a>(&'a self, user: &'a str, method: &Method, path: &[&str]) -> Result<Option<Seat<'a>>> {
        let pool = match path {
            ["livez" | "readyz" | "healthz", ..] => &None,
            ["apis", "coordination.k8s.io", _, ..] => &self.leases,
            _ if method == Method::GET => &self.reads,
            _ => &self.writes,
        };
        let Some(pool) = pool else { return Ok(None) };
        let refusal =
            || ApiError::with_code(StatusCode::TOO_MANY_REQUESTS, "Too many requests, please try again later.");
        let seat = tokio::time::timeout(PATIENCE, pool.seat(user)).await;
        seat.ok().flatten().map(Some).ok_or_else(refusal)
    }
}

impl Pool {
    async fn seat<'a>(&'a self, user: &'a str) -> Option<Seat<'a>> {
        let (share, turns, requests) = {
            let mut shares = self.shares.lock();
            let Share { seats, turns } = shares.entry(user.to_owned()).or_insert_with(|| Share {
                seats: Semaphore::new((self.size * 3).div_ceil(4)).into(),
                turns: Semaphore::new(TURNS).into(),
            });
            (seats.clone(), turns.clone(), Arc::strong_count(seats))
        };
        let place = Place { pool: self, user, share: Some(share) };
        // A request holds the share twice: in its place, and in the permit that it has or awaits.
        if requests / 2 > self.size * (LINE + 1) {
            return None;
        }
        let own = place.share.clone()?.acquire_owned().await.ok()?;
        let seat = Seat { _held: (own, self.seats.acquire().await.ok()?), _place: place };
        // A busy user's requests go to the back a few at a time, so that nobody else's waits behind them all.
        if requests / 2 > TURNS {
            let _turn = turns.acquire().await.ok()?;
            tokio::task::yield_now().await;
        }
        Some(seat)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut shares = self.pool.shares.lock();
        self.share = None;
        if shares.get(self.user).is_some_and(|share| Arc::strong_count(&share.seats) == 1) {
            shares.remove(self.user);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::join_all;

    use super::*;

    const PODS: &[&str] = &["api", "v1", "pods"];

    #[tokio::test]
    async fn a_light_user_does_not_wait_behind_a_busy_ones_requests() {
        let seats = Seats::new(&Limits { max_requests_inflight: 0, max_mutating_requests_inflight: 200 });
        let order = Mutex::new(Vec::new());
        let write = async |user| {
            let seat = seats.take(user, &Method::POST, PODS).await.unwrap();
            order.lock().push(user);
            seat
        };
        let held = join_all(std::iter::repeat_n("busy", 100).chain(["light"]).map(write)).await;
        assert_eq!(held.len(), 101);
        assert!(order.lock().iter().position(|user| *user == "light") <= Some(3 * TURNS));
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_is_refused_while_other_users_leases_and_health_get_on() {
        let seats = Seats::new(&Limits { max_requests_inflight: 0, max_mutating_requests_inflight: 4 });
        let write = |user, path| seats.take(user, &Method::POST, path);
        let held = join_all((0..3).map(|_| write("flood", PODS))).await;
        let mut line: Vec<_> = (0..17).map(|_| write("flood", PODS).boxed()).collect();
        assert!(line.iter_mut().all(|request| request.now_or_never().is_none()));
        assert_eq!(write("flood", PODS).now_or_never().unwrap().err().unwrap().code, 429);

        let last = write("other", PODS).now_or_never().unwrap().unwrap();
        for path in [&["apis", "coordination.k8s.io", "v1", "leases"][..], &["readyz", "ping"]] {
            assert!(write("flood", path).now_or_never().unwrap().is_ok());
        }
        assert!(join_all(line).await.iter().all(Result::is_err));
        drop((held, last));
        assert!(seats.writes.as_ref().unwrap().shares.lock().is_empty());
    }
}
