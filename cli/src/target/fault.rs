//! What can be done to a cluster's processes and network for a time.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use coracle_api::duration::{self, format};

use crate::container::Service;

/// A second fault of one kind on one victim replaces the first, and so sets when both end.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// SIGKILL. The component is started again after `duration`, which may be zero.
    Kill { component: String, duration: Duration },
    /// SIGSTOP, then SIGCONT.
    Pause { component: String, duration: Duration },
    /// All traffic to and from a node or a replica is dropped in silence, while what runs there goes on.
    Partition { machine: Service, duration: Duration },
}

impl Fault {
    const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

    pub fn duration(&self) -> Duration {
        let (Self::Kill { duration, .. } | Self::Pause { duration, .. } | Self::Partition { duration, .. }) = self;
        *duration
    }

    pub fn parse_duration(text: &str) -> Result<Duration> {
        Self::check_duration(duration::parse(text)?)
    }

    pub fn check_duration(duration: Duration) -> Result<Duration> {
        ensure!(duration <= Self::LONGEST, "a fault lasts at most 24h");
        Ok(duration)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Kill { component, duration: Duration::ZERO } => write!(formatter, "Killed {component}"),
            Self::Kill { component, duration } => write!(formatter, "Killed {component} for {}", format(*duration)),
            Self::Pause { component, duration } => write!(formatter, "Paused {component} for {}", format(*duration)),
            Self::Partition { machine, duration } => {
                write!(formatter, "Partitioned {machine} for {}", format(*duration))
            }
        }
    }
}
