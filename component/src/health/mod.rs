//! A component's health: named checks, each of which is a service of `grpc.health.v1`. The unnamed
//! service, the component as a whole, is SERVING when there are checks and all of them pass.

mod server;

use std::collections::BTreeMap;

use futures::future::select_all;
use tokio::sync::watch;

use crate::informer::Link;

type Checks = BTreeMap<String, bool>;

#[derive(Clone, Default)]
pub struct Health(watch::Sender<Checks>);

/// One thing that must hold for a component to be healthy.
#[derive(Clone)]
pub struct Check {
    name: String,
    health: Health,
}

impl Check {
    pub fn set(&self, passes: bool) {
        self.health.0.send_if_modified(|checks| checks.insert(self.name.clone(), passes) != Some(passes));
    }

    /// Passes while every one of these informers has synced and is connected. Runs until dropped.
    pub async fn follow(&self, mut links: Vec<watch::Receiver<Link>>) {
        loop {
            links.iter_mut().for_each(watch::Receiver::mark_unchanged);
            self.set(links.iter().all(|link| link.borrow().connected));
            if links.is_empty() || select_all(links.iter_mut().map(|link| Box::pin(link.changed()))).await.0.is_err() {
                return std::future::pending().await;
            }
        }
    }

    /// Withdraws every other check, for a component that has stopped doing what they were about.
    pub(crate) fn stand_alone(&self) {
        self.health.0.send_modify(|checks| checks.retain(|name, _| *name == self.name));
    }
}

impl Health {
    /// Adds a check, failing at first. Add them all before passing any, or the component looks healthy too soon.
    pub fn check(&self, name: &str) -> Check {
        let check = Check { name: name.to_owned(), health: self.clone() };
        check.set(false);
        check
    }

    pub fn is_serving(&self) -> bool {
        all_pass(&self.0.borrow())
    }
}

fn all_pass(checks: &Checks) -> bool {
    !checks.is_empty() && checks.values().all(|passes| *passes)
}
