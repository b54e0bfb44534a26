//! What `why` finds: a tree of causes, whose leaves are the roots of the trouble.

use anyhow::{Result, bail};
use serde::Serialize;

pub use super::code::Code;
use super::fix::{Effect, Fix};
use crate::explain::Subject;
use crate::explain::style::plain;

/// A cause that stands for many objects keeps this many of their fixes.
const MOST_FOLDED_FIXES: usize = 5;

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub object: String,
    pub namespace: String,
    pub healthy: bool,
    /// The state of a healthy object, or else the first root cause.
    pub summary: String,
    pub causes: Vec<Cause>,
    pub unread: Vec<Unread>,
}

/// Something that the answer had to do without.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unread {
    pub reason: String,
    pub what: String,
}

impl Explanation {
    /// No `finding` means that too much was `unread`.
    pub fn new(object: String, namespace: &str, finding: Option<Finding>, unread: Vec<Unread>) -> Result<Self> {
        let Some(finding) = finding else {
            let gaps: Vec<_> = unread.iter().map(|it| format!("could not read {} ({})", it.what, it.reason)).collect();
            bail!("cannot explain {}: {}", plain(object), plain(gaps.join("; ")));
        };
        Ok(Self::of(object, namespace, finding, unread))
    }

    pub fn of(object: String, namespace: &str, finding: Finding, unread: Vec<Unread>) -> Self {
        let (summary, causes) = match finding {
            Finding::Fine(summary) => (summary, Vec::new()),
            Finding::Troubled(causes) => {
                let summary = match std::iter::successors(causes.first(), |cause| cause.causes.first()).last() {
                    Some(root) if root.object != object => format!("{}: {}", root.objects(), root.message),
                    root => root.map(|root| root.message.clone()).unwrap_or_default(),
                };
                (summary, causes)
            }
        };
        Self { object, namespace: namespace.to_owned(), healthy: causes.is_empty(), summary, causes, unread }
    }
}

pub enum Finding {
    Fine(String),
    Troubled(Vec<Cause>),
}

impl Finding {
    /// Fine, as `summary` says, unless there are `causes`.
    pub fn unless(causes: impl IntoIterator<Item = Cause>, summary: impl Into<String>) -> Self {
        let causes = Vec::from_iter(causes);
        if causes.is_empty() { Self::Fine(summary.into()) } else { Self::Troubled(causes) }
    }

    pub fn causes(self) -> Vec<Cause> {
        match self {
            Self::Fine(_) => Vec::new(),
            Self::Troubled(causes) => causes,
        }
    }
}

impl From<Cause> for Finding {
    fn from(cause: Cause) -> Self {
        Self::Troubled(vec![cause])
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    pub code: Code,
    pub object: String,
    pub namespace: String,
    /// The other objects that have this same cause.
    pub alike: Vec<String>,
    /// It leaves out what differs between objects with the same trouble, such as counts and times.
    pub message: String,
    pub details: Vec<String>,
    pub fixes: Vec<Fix>,
    pub causes: Vec<Cause>,
}

impl Cause {
    pub fn new(code: Code, subject: &Subject, message: impl Into<String>) -> Self {
        Self { namespace: subject.key.namespace.clone(), ..Self::named(code, subject.to_string(), message) }
    }

    /// For what is not an object, such as the scheduler.
    pub fn named(code: Code, object: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            code,
            object: object.into(),
            namespace: String::new(),
            alike: Vec::new(),
            message: message.into(),
            details: Vec::new(),
            fixes: Vec::new(),
            causes: Vec::new(),
        }
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        self.details([detail.into()])
    }

    pub fn details(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details.into_iter().filter(|detail| !detail.is_empty()));
        self
    }

    pub fn fix(self, fix: Fix) -> Self {
        self.fixes([fix])
    }

    pub fn fixes(mut self, fixes: impl IntoIterator<Item = Fix>) -> Self {
        self.fixes.extend(fixes);
        self
    }

    pub fn because(mut self, causes: impl IntoIterator<Item = Self>) -> Self {
        causes.into_iter().for_each(|cause| cause.fold_into(&mut self.causes));
        self
    }

    /// As `pod/a and 2 more`.
    pub fn objects(&self) -> String {
        match self.alike.len() {
            0 => self.object.clone(),
            more => format!("{} and {more} more", self.object),
        }
    }

    fn fold_into(self, causes: &mut Vec<Self>) {
        let Some(first) = causes.iter_mut().find(|first| first.is_like(&self)) else { return causes.push(self) };
        if first.object != self.object && !first.alike.contains(&self.object) {
            first.alike.extend([self.object].into_iter().chain(self.alike));
        }
        for fix in self.fixes.into_iter().filter(|fix| fix.effect != Effect::Reads) {
            if first.fixes.len() < MOST_FOLDED_FIXES && !first.fixes.contains(&fix) {
                first.fixes.push(fix);
            }
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        let is_same = |(own, others): (&Self, &Self)| own.object == others.object && own.is_like(others);
        (self.code, &self.namespace, &self.message) == (other.code, &other.namespace, &other.message)
            && self.object.split('/').next() == other.object.split('/').next()
            && self.causes.len() == other.causes.len()
            && self.causes.iter().zip(&other.causes).all(is_same)
    }
}
