//! For tests: a faultless app to spoil in one way at a time, and the whole check without files or a server.

use coracle_apiserver::offline::Kinds;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::load::Loaded;
use super::manifest::Object;
use super::report::Report;
use super::scene::Scene;
use super::{read, rules, validate};

pub const SOUND: &str = include_str!("../../../../examples/resilient.yaml");

/// By kind. Paths start with one, as in `Deployment/spec/replicas`, or with `pod` or `container` for the Deployment's.
#[derive(Clone)]
pub struct App(pub Value);

impl App {
    pub fn sound() -> Self {
        let objects = read::documents(SOUND.as_bytes()).into_iter().map(|document| document.unwrap().to_value());
        Self(objects.map(|object| (object["kind"].as_str().unwrap().to_owned(), object)).collect())
    }

    /// `yaml` is the new value. Nothing removes the field.
    pub fn with(mut self, path: &str, yaml: &str) -> Self {
        let path =
            path.replacen("container/", "pod/containers/0/", 1).replacen("pod/", "Deployment/spec/template/spec/", 1);
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", &path));
        let parent = self.0.pointer_mut(format!("/{parent}").trim_end_matches('/')).unwrap();
        match (parent, value(yaml)) {
            (Value::Array(items), item) => items.insert(name.parse().unwrap(), item),
            (parent, Value::Null) => drop(parent.as_object_mut().unwrap().remove(name)),
            (parent, value) => parent[name] = value,
        }
        self
    }

    /// With a fixed number of pods in place of the autoscaler.
    pub fn fixed(self, replicas: u32) -> Self {
        self.with("HorizontalPodAutoscaler", "").with("Deployment/spec/replicas", &replicas.to_string())
    }

    pub fn text(&self) -> String {
        self.0.as_object().unwrap().values().map(|object| format!("{object:#}\n")).collect()
    }

    /// The same pods under another kind of workload, with nothing else.
    pub fn as_kind(&self, kind: &str) -> Self {
        let Value::Object(mut spec) = self.0["Deployment"]["spec"].clone() else { unreachable!() };
        let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
        if kind == "Job" {
            spec.remove("selector");
            spec["template"]["spec"]["restartPolicy"] = "Never".into();
        }
        Self(json!({kind: {"apiVersion": api_version, "kind": kind, "metadata": {"name": "cart"}, "spec": spec}}))
    }

    pub fn found(&self) -> Vec<String> {
        found(&self.text())
    }

    pub fn found_in(&self, cluster: Cluster) -> Vec<String> {
        lines(&check(&self.text(), Vec::new(), cluster, false))
    }
}

pub fn value(yaml: &str) -> Value {
    read::documents(format!("it: {yaml}").as_bytes()).remove(0).unwrap().to_value()["it"].take()
}

pub fn check(text: &str, mut background: Vec<Object>, cluster: Cluster, is_spot: bool) -> Report {
    let mut loaded = Loaded::default();
    loaded.add("app.yaml", true, Ok(text.into()));
    let Loaded { manifests, mut findings } = loaded;
    let count = manifests.len();
    background.extend(validate::all(&mut Kinds::built_in().unwrap(), manifests, "default", &mut findings));
    findings.extend(rules::review(&Scene::new(&background, cluster, is_spot)));
    Report::new(findings, 1, count, Vec::new())
}

pub fn report(text: &str) -> Report {
    check(text, Vec::new(), Cluster::default(), false)
}

/// Each finding as `RULE: MESSAGE`.
pub fn found(text: &str) -> Vec<String> {
    lines(&report(text))
}

pub fn lines(report: &Report) -> Vec<String> {
    report.findings.iter().map(|entry| format!("{}: {}", entry.rule, entry.message)).collect()
}

pub const NOTHING: [&str; 0] = [];
