//! What a component says of itself, in the shape that `status -o json` keeps.

use std::collections::BTreeMap;

use coracle_proto::component::{self as proto, GetStatusResponse};
use serde::Serialize;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    leadership: Option<Leadership>,
    queue_depths: BTreeMap<String, u64>,
    failing_checks: Vec<String>,
    pub last_error: Option<LoggedError>,
}

#[derive(Serialize)]
struct Leadership {
    leading: bool,
    identity: String,
    holder: String,
}

#[derive(Serialize)]
pub struct LoggedError {
    pub message: String,
    pub time: String,
}

impl Report {
    /// The keys that wait in all its queues, if it has any queue.
    pub fn queued(&self) -> Option<u64> {
        self.queue_depths.values().copied().reduce(u64::saturating_add)
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let role = self.leadership.as_ref().map(|leadership| match leadership {
            Leadership { leading: true, .. } => "leader".to_owned(),
            Leadership { holder, identity, .. } if holder.is_empty() || holder == identity => "not leading".to_owned(),
            Leadership { holder, .. } => format!("standing by for {}", holder.escape_debug()),
        });
        let failing = Some(&self.failing_checks).filter(|checks| !checks.is_empty());
        role.into_iter().chain(failing.map(|checks| format!("failing {}", checks.join(" "))))
    }
}

impl From<GetStatusResponse> for Report {
    fn from(GetStatusResponse { leadership, queues, last_error, failing_checks }: GetStatusResponse) -> Self {
        Self {
            leadership: leadership.map(|proto::Leadership { leading, identity, holder }| Leadership {
                leading,
                identity,
                holder,
            }),
            queue_depths: queues.into_iter().map(|queue| (queue.name, queue.depth)).collect(),
            failing_checks,
            last_error: last_error.map(|proto::LoggedError { message, time }| LoggedError { message, time }),
        }
    }
}
