//! Every controller, under upstream's name, alias and account, and the `--controllers` flag that picks among them.

use std::str::FromStr;

use coracle_component::health::Check;

use crate::autoscaler;
use crate::certificates::{Approver, Cleaner, Signing};
use crate::cron_job::CronJobs;
use crate::daemon_set::DaemonSets;
use crate::deployment::Deployments;
use crate::disruption::{Budgets, StaleMarks};
use crate::executor::{self, Context, Controller};
use crate::garbage_collector::GarbageCollector;
use crate::job::{Jobs, StrayPods};
use crate::namespace::Namespaces;
use crate::node_lifecycle::NodeLifecycle;
use crate::pod_garbage_collector::{PodGarbageCollector, TerminatedPods};
use crate::pod_ranges::PodRanges;
use crate::replica_set::{ReplicaSets, ReplicationControllers};
use crate::resource_quota::Quotas;
use crate::role_aggregation::RoleAggregation;
use crate::root_ca::RootCa;
use crate::service::{EndpointSlices, LegacyEndpoints, LoadBalancers, Mirroring};
use crate::service_account::ServiceAccounts;
use crate::stateful_set::StatefulSets;
use crate::storage::{AttributesProtection, Binder, ClaimProtection, EphemeralVolumes, Folders, VolumeProtection};
use crate::taint_eviction::TaintEviction;
use crate::token_secret::TokenSecrets;
use crate::ttl_after_finished::TtlAfterFinished;

pub struct Entry {
    pub name: &'static str,
    alias: &'static str,
    /// Its ServiceAccount in kube-system, which has its name unless the roster gives another.
    pub account: Option<&'static str>,
    pub start: fn(&Context, &'static str, Check),
}

impl Entry {
    const fn new(name: &'static str, alias: &'static str, start: fn(&Context, &'static str, Check)) -> Self {
        Self { name, alias, account: Some(name), start }
    }

    const fn acting_as(self, account: &'static str) -> Self {
        Self { account: Some(account), ..self }
    }
}

const fn entry<C: Controller>(name: &'static str, alias: &'static str) -> Entry {
    Entry::new(name, alias, executor::start::<C>)
}

/// One of upstream's controllers that has two tasks, each with its own kind of key.
const fn pair<A: Controller, B: Controller>(name: &'static str, alias: &'static str) -> Entry {
    fn start<A: Controller, B: Controller>(context: &Context, name: &'static str, health: Check) {
        executor::start::<A>(context, name, health.clone());
        executor::start::<B>(context, name, health);
    }
    Entry::new(name, alias, start::<A, B>)
}

const ROSTER: &[Entry] = &[
    entry::<Approver>("certificatesigningrequest-approving-controller", "csrapproving")
        .acting_as("certificate-controller"),
    entry::<Cleaner>("certificatesigningrequest-cleaner-controller", "csrcleaner").acting_as("certificate-controller"),
    entry::<Signing>("certificatesigningrequest-signing-controller", "csrsigning").acting_as("certificate-controller"),
    entry::<RoleAggregation>("clusterrole-aggregation-controller", "clusterrole-aggregation"),
    entry::<CronJobs>("cronjob-controller", "cronjob"),
    entry::<DaemonSets>("daemonset-controller", "daemonset").acting_as("daemon-set-controller"),
    entry::<Deployments>("deployment-controller", "deployment"),
    pair::<Budgets, StaleMarks>("disruption-controller", "disruption"),
    entry::<LegacyEndpoints>("endpoints-controller", "endpoint").acting_as("endpoint-controller"),
    entry::<EndpointSlices>("endpointslice-controller", "endpointslice"),
    entry::<Mirroring>("endpointslice-mirroring-controller", "endpointslicemirroring")
        .acting_as("endpointslicemirroring-controller"),
    entry::<EphemeralVolumes>("ephemeral-volume-controller", "ephemeral-volume"),
    entry::<GarbageCollector>("garbage-collector-controller", "garbagecollector")
        .acting_as("generic-garbage-collector"),
    Entry::new("horizontal-pod-autoscaler-controller", "horizontalpodautoscaling", autoscaler::start)
        .acting_as("horizontal-pod-autoscaler"),
    pair::<Jobs, StrayPods>("job-controller", "job"),
    entry::<Folders>("local-folder-controller", "local-folder"),
    entry::<Namespaces>("namespace-controller", "namespace"),
    entry::<PodRanges>("node-ipam-controller", "nodeipam").acting_as("node-controller"),
    entry::<NodeLifecycle>("node-lifecycle-controller", "nodelifecycle").acting_as("node-controller"),
    entry::<Binder>("persistentvolume-binder-controller", "persistentvolume-binder")
        .acting_as("persistent-volume-binder"),
    entry::<VolumeProtection>("persistentvolume-protection-controller", "pv-protection")
        .acting_as("pv-protection-controller"),
    entry::<ClaimProtection>("persistentvolumeclaim-protection-controller", "pvc-protection")
        .acting_as("pvc-protection-controller"),
    pair::<PodGarbageCollector, TerminatedPods>("pod-garbage-collector-controller", "podgc")
        .acting_as("pod-garbage-collector"),
    entry::<ReplicaSets>("replicaset-controller", "replicaset"),
    entry::<ReplicationControllers>("replicationcontroller-controller", "replicationcontroller")
        .acting_as("replication-controller"),
    entry::<Quotas>("resourcequota-controller", "resourcequota"),
    entry::<RootCa>("root-ca-certificate-publisher-controller", "root-ca-cert-publisher")
        .acting_as("root-ca-cert-publisher"),
    entry::<LoadBalancers>("service-lb-controller", "service").acting_as("service-controller"),
    entry::<ServiceAccounts>("serviceaccount-controller", "serviceaccount").acting_as("service-account-controller"),
    // The rights to Secrets are the manager's own.
    Entry { account: None, ..entry::<TokenSecrets>("serviceaccount-token-controller", "serviceaccount-token") },
    entry::<StatefulSets>("statefulset-controller", "statefulset"),
    entry::<TaintEviction>("taint-eviction-controller", "taint-eviction-controller").acting_as("node-controller"),
    entry::<TtlAfterFinished>("ttl-after-finished-controller", "ttl-after-finished"),
    entry::<AttributesProtection>("volumeattributesclass-protection-controller", "vac-protection"),
];

/// The value of `--controllers`: a list in which `name` turns a controller on, `-name` turns it off, and `*` turns
/// on those that are not mentioned. The first mention decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Controllers {
    mentions: Vec<(&'static str, bool)>,
    the_rest: bool,
}

fn find(name: &str) -> Option<&'static Entry> {
    ROSTER.iter().find(|entry| entry.name == name || entry.alias == name)
}

impl FromStr for Controllers {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mention = |item: &str| {
            let (name, is_on) = item.strip_prefix('-').map_or((item, true), |name| (name, false));
            find(name).map(|entry| (entry.name, is_on)).ok_or_else(|| {
                let known: Vec<_> = ROSTER.iter().map(|entry| entry.name).collect();
                format!("{name:?} is not in the list of known controllers: {}", known.join(", "))
            })
        };
        let (stars, names): (Vec<_>, Vec<_>) = list.split(',').partition(|item| *item == "*");
        Ok(Self { mentions: names.into_iter().map(mention).collect::<Result<_, _>>()?, the_rest: !stars.is_empty() })
    }
}

impl Controllers {
    /// Whether the controller with this name or alias is on.
    pub fn runs(&self, name: &str) -> bool {
        find(name).is_some_and(|entry| {
            let mention = self.mentions.iter().find(|(name, _)| *name == entry.name);
            mention.map_or(self.the_rest, |(_, is_on)| *is_on)
        })
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &'static Entry> {
        ROSTER.iter().filter(|entry| self.runs(entry.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn aliases(flag: &str) -> Vec<&'static str> {
        flag.parse::<Controllers>().unwrap().entries().map(|entry| entry.alias).collect()
    }

    #[test]
    fn controllers_are_chosen_by_name_or_alias() {
        assert_eq!(aliases("*").len(), ROSTER.len());
        assert_eq!(aliases("replicaset,deployment-controller"), ["deployment", "replicaset"]);
        assert_eq!(aliases("-namespace"), [""; 0]);
        let rest = aliases("*,-garbagecollector");
        assert!(rest.len() == ROSTER.len() - 1 && !rest.contains(&"garbagecollector"));
    }

    #[test]
    fn the_apiserver_has_a_role_for_each_account() {
        let roles = include_str!("../../apiserver/src/authorization/controllers.txt");
        for account in ROSTER.iter().filter_map(|entry| entry.account) {
            assert!(roles.lines().any(|line| line.split(' ').next() == Some(account)), "{account}");
        }
    }

    #[test]
    fn an_unknown_name_is_refused_with_the_known_ones() {
        assert!("-replicasets".parse::<Controllers>().unwrap_err().contains("replicaset-controller"));
    }
}
