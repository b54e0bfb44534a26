//! An autoscaler of a Deployment whose pods each request 100m of CPU.

mod adapter;
mod properties;
mod rules;

use std::collections::HashMap;
use std::sync::Arc;

use coracle_api::ObjectExt;
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::metric::{Metric, Source};
use super::pace::History;
use super::plan::{self, Observed};
use super::pod::Sample;
use super::proposal::Reading;
use super::{Autoscaler, AutoscalerSettings};
use crate::model::{at, object, with};

/// Long after the pods of [`running`] have started.
const START: i64 = 10_000;
const WINDOW: i64 = 15;

fn cpu(percent: i32) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": percent});
    json!({"type": "Resource", "resource": {"name": "cpu", "target": target}})
}

fn queue(field: &str, amount: &str) -> Value {
    json!({"type": "External", "external": {"metric": {"name": "queue"}, "target": {field: amount}}})
}

fn policy(type_: &str, value: i32, seconds: i32) -> Value {
    json!({"type": type_, "value": value, "periodSeconds": seconds})
}

/// With the policies that the apiserver fills in.
fn behavior(patch: Value) -> Value {
    let up = json!({"policies": [policy("Pods", 4, 15), policy("Percent", 100, 15)]});
    json!({"behavior": with(json!({"scaleUp": up, "scaleDown": {"policies": [policy("Percent", 100, 15)]}}), patch)})
}

fn autoscaler(spec: Value) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let base = json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 100, "metrics": [cpu(50)]});
    object::<Autoscaler>("web", json!({"spec": with(base, spec)}))
}

fn scale(replicas: i32) -> Value {
    json!({"spec": {"replicas": replicas}, "status": {"replicas": replicas, "selector": "app=web"}})
}

/// The status of a pod that started at one second, and whose Ready condition last changed at another.
fn started(second: i64, is_ready: bool, changed: i64) -> Value {
    let status = coracle_api::condition::status(is_ready);
    let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": at(changed).to_string()});
    json!({"status": {"phase": "Running", "startTime": at(second).to_string(), "conditions": [ready]}})
}

fn container(name: &str, cpu: Option<&str>) -> Value {
    json!({"name": name, "resources": {"requests": cpu.map(|cpu| json!({"cpu": cpu}))}})
}

fn running(name: &str) -> Value {
    let rest =
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container("main", Some("100m"))]}});
    object::<Pod>(name, with(rest, started(0, true, 1)))
}

struct World {
    autoscaler: Autoscaler,
    settings: AutoscalerSettings,
    history: History,
    now: i64,
    replicas: i32,
    pods: Vec<Arc<Pod>>,
    samples: HashMap<String, Sample>,
    /// What an Object or External metric reads.
    queue: Result<i64, String>,
    /// Why the scale cannot be written.
    refusal: Option<&'static str>,
    /// Those of the last look, each as `Reason: message`.
    events: Vec<String>,
}

impl World {
    /// A scale of `replicas`, with no pods yet.
    fn new(replicas: i32, spec: Value) -> Self {
        Self {
            autoscaler: serde_json::from_value(autoscaler(spec)).unwrap(),
            settings: clap::Parser::parse_from(["test"]),
            history: History::default(),
            now: START,
            replicas,
            pods: Vec::new(),
            samples: HashMap::new(),
            queue: Err("no adapter".to_owned()),
            refusal: None,
            events: Vec::new(),
        }
    }

    /// One that scales down without waiting.
    fn eager(replicas: i32, spec: Value) -> Self {
        let mut world = Self::new(replicas, spec);
        world.settings.downscale_stabilization = std::time::Duration::ZERO;
        world
    }

    fn add(&mut self, count: i32, millis: Option<i64>, patch: Value) -> &mut Self {
        let pod: Pod = serde_json::from_value(with(running(""), patch)).unwrap();
        for _ in 0..count {
            let mut pod = pod.clone();
            pod.metadata.name = Some(format!("web-{}", self.pods.len()));
            let sample = millis.map(|amount| Sample { amount, since: at(self.now - WINDOW) });
            self.samples.extend(sample.map(|sample| (pod.name().to_owned(), sample)));
            self.pods.push(pod.into());
        }
        self
    }

    /// Has as many Ready pods as the scale asks for, each using this much.
    fn using(&mut self, millis: i64) -> &mut Self {
        (self.pods, self.samples) = Default::default();
        self.add(self.replicas, Some(millis), json!({}))
    }

    fn after(&mut self, seconds: i64) -> &mut Self {
        self.now += seconds;
        self
    }

    fn observe(&self) -> Observed {
        let reading = |spec| match Metric::of(spec).unwrap().source {
            Source::Resource { .. } | Source::Pods(_) => Ok(Reading::OfPods(self.samples.clone())),
            _ => self.queue.clone().map(Reading::Single),
        };
        let readings = self.autoscaler.spec.metrics.iter().flatten().map(reading).collect();
        let scale: Scale = serde_json::from_value(scale(self.replicas)).unwrap();
        Observed { scale, pods: self.pods.clone(), rival: None, readings }
    }

    /// One period's work. Gives the replica count after it.
    fn look(&mut self) -> i32 {
        self.look_at(&self.observe())
    }

    fn look_at(&mut self, observed: &Observed) -> i32 {
        let mut plan = plan::plan(&self.autoscaler, observed, &mut self.history, &self.settings, at(self.now));
        if let Some(rescale) = plan.rescale {
            let outcome = self.refusal.map_or(Ok(()), |why| Err(why.to_owned()));
            self.replicas = if outcome.is_ok() { rescale.to } else { rescale.from };
            plan::conclude(&self.autoscaler, &mut plan.report, &rescale, outcome, &mut self.history, at(self.now));
        }
        self.events = plan.report.events.iter().map(|event| format!("{}: {}", event.reason, event.message)).collect();
        self.autoscaler.status = Some(plan.report.status);
        self.replicas
    }

    fn status(&self) -> Value {
        json!(self.autoscaler.status)
    }

    /// As `True ReadyForNewScale`.
    fn condition(&self, type_: &str) -> String {
        let mut conditions = self.autoscaler.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let found = conditions.find(|condition| condition.type_ == type_).unwrap();
        format!("{} {}", found.status, found.reason.as_deref().unwrap())
    }
}
