//! A component that is down. Any cluster shows that by a Lease, and one on this machine also says why.

use std::sync::Arc;

use coracle_api::ObjectExt;
use coracle_component::client::Error;
use k8s_openapi::api::coordination::v1::Lease;

use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::facts::Facts;
use crate::explain::why::fix::Fix;
use crate::explain::why::words;
use crate::output::shell_word;

const NODE_LEASES: &str = "kube-node-lease";

#[derive(Clone, Copy)]
pub enum Component {
    Apiserver,
    ControllerManager,
    Scheduler,
}

impl Component {
    /// As `coracle status` names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Apiserver => "apiserver",
            Self::ControllerManager => "controller-manager",
            Self::Scheduler => "scheduler",
        }
    }

    pub fn named(text: &str) -> Option<Self> {
        let name = text.trim_start_matches("kube-");
        [Self::Apiserver, Self::ControllerManager, Self::Scheduler].into_iter().find(|it| it.name() == name)
    }
}

pub fn examine(facts: &Facts, component: Component) -> Option<Finding> {
    let (code, consequence) = match component {
        Component::Apiserver => return Some(Finding::Fine("It answers.".to_owned())),
        Component::ControllerManager => (Code::ControllerManagerDown, "nothing creates, replaces or cleans up pods"),
        Component::Scheduler => (Code::SchedulerDown, "no new pod gets a node"),
    };
    let name = component.name();
    let down = Cause::named(code, name, format!("It is down, so {consequence}."));
    if let Some((detail, fix)) = local_fault(facts, name) {
        return Some(down.detail(detail).fixes(fix).into());
    }
    let Some(lease) = facts.get::<Lease>("kube-system", &format!("kube-{name}"))? else {
        return Some(Finding::Fine("Nothing shows it to be down, but it keeps no Lease that would.".to_owned()));
    };
    let Some(lapse) = lapse(facts, lease) else { return Some(Finding::Fine("It is renewing its Lease.".to_owned())) };
    let pods = format!("get pods -n kube-system -l component=kube-{name}");
    let look = read_log(facts, name).unwrap_or_else(|| facts.kubectl("Look for its pod.", pods).reading());
    Some(down.detail(lapse).fix(look).into())
}

pub fn controller_manager(facts: &Facts) -> Option<Cause> {
    examine(facts, Component::ControllerManager)?.causes().pop()
}

pub fn scheduler(facts: &Facts) -> Option<Cause> {
    examine(facts, Component::Scheduler)?.causes().pop()
}

/// The node's kubelet, if it is down.
pub fn kubelet(facts: &Facts, node: &str) -> Option<Cause> {
    let name = format!("kubelet/{node}");
    let (detail, fix) = local_fault(facts, &name).or_else(|| {
        let lease = facts.get::<Lease>(NODE_LEASES, node)??;
        let describe = || facts.kubectl("See what the node last said.", format!("describe {}", node_word(node)));
        Some((lapse(facts, lease)?, Some(read_log(facts, &name).unwrap_or_else(|| describe().reading()))))
    })?;
    let message = "It is down or cut off, so nothing on its node is started, stopped or reported.";
    Some(Cause::named(Code::KubeletDown, name, message).detail(detail).fixes(fix))
}

/// The names of the nodes whose kubelets are down, for one request however many there are.
pub fn silent_nodes(facts: &Facts) -> std::collections::HashSet<String> {
    let leases: &[Arc<Lease>] = facts.all(NODE_LEASES).unwrap_or_default();
    let lapsed = leases.iter().filter(|lease| lapse(facts, lease).is_some()).map(|lease| lease.name().to_owned());
    let local = facts.overview.iter().flat_map(|overview| &overview.nodes).map(|state| state.node.to_string());
    lapsed.chain(local.filter(|node| local_fault(facts, &format!("kubelet/{node}")).is_some())).collect()
}

pub fn unreachable(facts: &Facts, error: &Error) -> Cause {
    let name = Component::Apiserver.name();
    let down = Cause::named(Code::ApiserverDown, name, "It does not answer, so nothing can be read or changed.");
    let (detail, fix) = local_fault(facts, name).unwrap_or_else(|| match facts.coracle("Start it.", "up --detach") {
        Some(start) if facts.overview.is_none() => ("The cluster is not running.".to_owned(), Some(start)),
        _ => {
            let check = || facts.kubectl("Check that its address is right.", "config view --minify").reading();
            (words::quote("The error", Some(error.to_string())), read_log(facts, name).or_else(|| Some(check())))
        }
    });
    down.detail(detail).fixes(fix)
}

fn lapse(facts: &Facts, lease: &Lease) -> Option<String> {
    let spec = lease.spec.as_ref()?;
    let (renewed, duration) = (spec.renew_time.as_ref()?.0, spec.lease_duration_seconds?);
    let age = facts.age(renewed);
    (facts.seconds_since(renewed) > duration.into())
        .then(|| format!("It last renewed its Lease {age} ago, and should at least every {duration}s."))
}

/// What the supervisor knows, which is sooner and more than a Lease tells.
fn local_fault(facts: &Facts, name: &str) -> Option<(String, Option<Fix>)> {
    let overview = facts.overview.as_ref()?;
    let lift = || facts.coracle("End the faults that `coracle chaos` began.", "chaos lift");
    let node = name.strip_prefix("kubelet/").and_then(|it| overview.nodes.iter().find(|s| s.node.to_string() == it));
    let component = overview.components.iter().find(|component| component.name == name);
    let (detail, fix) = match (node, component) {
        (Some(state), _) if state.stopped => {
            ("Its node has been stopped.", facts.coracle("Start the node.", &format!("node start {}", state.node)))
        }
        (Some(state), _) if state.partitioned => ("`coracle chaos partition` has cut its node off.", lift()),
        (_, Some(component)) if component.held_down => ("`coracle chaos kill` is holding it down.", lift()),
        (_, Some(component)) if component.paused => ("`coracle chaos pause` has frozen it.", lift()),
        (_, Some(component)) if component.pid.is_none() && component.health_address.is_none() => {
            return Some((format!("Its process {}.", component.last_exit.as_ref()?), read_log(facts, name)));
        }
        _ => return None,
    };
    Some((detail.to_owned(), fix))
}

fn read_log(facts: &Facts, name: &str) -> Option<Fix> {
    facts.coracle("Read its log.", &format!("logs {}", shell_word(name))).map(Fix::reading)
}

fn node_word(node: &str) -> String {
    shell_word(format!("node/{node}"))
}
