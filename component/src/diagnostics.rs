//! What a process says of itself through `coracle.component.v1`: leadership, queue depths and its last error.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::LazyLock;

use coracle_proto::component::{GetStatusResponse, Leadership, LoggedError, Queue};
use jiff::Timestamp;
use parking_lot::Mutex;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use crate::metrics::{self, Family, Gauge};

static LEADERSHIP: Mutex<Option<Leadership>> = Mutex::new(None);
static QUEUES: Mutex<BTreeMap<String, Gauge>> = Mutex::new(BTreeMap::new());
static LAST_ERROR: Mutex<Option<LoggedError>> = Mutex::new(None);

static LEADING: LazyLock<Gauge> = LazyLock::new(|| {
    metrics::register(
        "leader_election_master_status",
        "1 while this copy leads, and 0 while it stands by",
        Gauge::default(),
    )
});
static DEPTHS: LazyLock<Family<[(&str, String); 1], Gauge>> =
    LazyLock::new(|| metrics::register("workqueue_depth", "Keys that wait for a worker", Family::default()));

pub fn set_leadership(leadership: Leadership) {
    LEADING.set(leadership.leading.into());
    *LEADERSHIP.lock() = Some(leadership);
}

/// The gauge in which the queue called `name` keeps its depth.
pub fn queue_depth(name: &str) -> Gauge {
    let gauge = || DEPTHS.get_or_create_owned(&[("name", name.to_owned())]);
    QUEUES.lock().entry(name.to_owned()).or_insert_with(gauge).clone()
}

pub fn status(failing_checks: Vec<String>) -> GetStatusResponse {
    let queue = |(name, depth): (&String, &Gauge)| Queue { name: name.clone(), depth: depth.get().unsigned_abs() };
    GetStatusResponse {
        leadership: LEADERSHIP.lock().clone(),
        queues: QUEUES.lock().iter().map(queue).collect(),
        last_error: LAST_ERROR.lock().clone(),
        failing_checks,
    }
}

/// Remembers the last warning or error in the log, so that no failure has to be reported twice.
pub struct LastError;

impl<S: Subscriber> Layer<S> for LastError {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if !matches!(*event.metadata().level(), Level::WARN | Level::ERROR) {
            return;
        }
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let label = if field.name() == "message" { String::new() } else { format!(" {field}=") };
            // Writing to a string cannot fail.
            write!(message, "{label}{value:?}").ok();
        });
        *LAST_ERROR.lock() = Some(LoggedError { message, time: format!("{:.3}", Timestamp::now()) });
    }
}
