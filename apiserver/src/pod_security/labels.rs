//! The `pod-security.kubernetes.io/` labels of a namespace.

use std::fmt;

use crate::validation::FieldError;

/// The labels of each mode: its level, and its version.
const ENFORCE: [&str; 2] = ["pod-security.kubernetes.io/enforce", "pod-security.kubernetes.io/enforce-version"];
const AUDIT: [&str; 2] = ["pod-security.kubernetes.io/audit", "pod-security.kubernetes.io/audit-version"];
const WARN: [&str; 2] = ["pod-security.kubernetes.io/warn", "pod-security.kubernetes.io/warn-version"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Privileged,
    Baseline,
    Restricted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standard {
    pub level: Level,
    /// The release whose definition of the level holds. `None` is the latest.
    pub minor: Option<u32>,
}

impl Standard {
    pub fn since(self, minor: u32) -> bool {
        self.minor.is_none_or(|own| own >= minor)
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = self.minor.map_or("latest".to_owned(), |minor| format!("v1.{minor}"));
        write!(f, "{}:{version}", format!("{:?}", self.level).to_lowercase())
    }
}

pub struct Modes {
    pub enforce: Standard,
    pub audit: Standard,
    pub warn: Standard,
}

impl Modes {
    /// An unreadable level is enforced as the strictest, and means nothing to the other modes.
    pub fn read<'a>(label: impl Fn(&str) -> Option<&'a str>) -> (Self, Vec<FieldError>) {
        let mut errors = Vec::new();
        let mut read = |[of_level, of_version]: [&str; 2], fallback| {
            let mut refuse =
                |name, why| errors.push(FieldError::invalid(format!("metadata.labels[{name}]"), label(name), why));
            let level = match label(of_level) {
                None | Some("privileged") => Level::Privileged,
                Some("baseline") => Level::Baseline,
                Some("restricted") => Level::Restricted,
                Some(_) => {
                    refuse(of_level, "must be one of privileged, baseline, restricted");
                    fallback
                }
            };
            let version = label(of_version).filter(|version| *version != "latest");
            let minor = version
                .and_then(|text| text.strip_prefix("v1.")?.parse().ok().filter(|it: &u32| text == format!("v1.{it}")));
            if version.is_some() && minor.is_none() {
                refuse(of_version, r#"must be "latest" or "v1.x""#);
            }
            Standard { level, minor }
        };
        let (enforce, audit) = (read(ENFORCE, Level::Restricted), read(AUDIT, Level::Privileged));
        let mut warn = read(WARN, Level::Privileged);
        // So that a workload whose pods will be refused draws a warning.
        if label(WARN[0]).is_none() && matches!(label(ENFORCE[0]), Some("baseline" | "restricted")) {
            warn = Standard { minor: if label(WARN[1]).is_some() { warn.minor } else { enforce.minor }, ..enforce };
        }
        (Self { enforce, audit, warn }, errors)
    }
}
