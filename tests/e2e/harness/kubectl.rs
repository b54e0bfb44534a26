//! The real kubectl, pointed at one cluster. Command lines are split at white space.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::rights::RightsCheck;
use super::{fails, succeeds, until};

pub struct Kubectl {
    kubeconfig: PathBuf,
    /// kubectl's cache, which would otherwise go to the user's home.
    cache: TempDir,
    _rights: Option<RightsCheck>,
}

impl Kubectl {
    pub fn new(kubeconfig: &Path) -> Self {
        Self { kubeconfig: kubeconfig.to_owned(), cache: TempDir::new().unwrap(), _rights: None }
    }

    /// The administrator's, for a cluster that is up. The test fails if a controller is refused while this lives.
    pub fn of_cluster(dir: &Path) -> Self {
        Self { _rights: Some(RightsCheck::of(dir)), ..Self::new(&dir.join("kubeconfig")) }
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new("kubectl");
        command.env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", self.cache.path());
        command.current_dir(super::root()).args(line.split_whitespace());
        command
    }

    /// A shell script that has a terminal, and in which kubectl reaches this cluster.
    pub fn in_terminal(&self, script: &str) -> Command {
        let mut command = Command::new("script");
        command.env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", self.cache.path());
        command.args(["-qec", script, "/dev/null"]);
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        succeeds(&mut self.command(line))
    }

    #[track_caller]
    pub fn refusal(&self, line: &str) -> String {
        fails(&mut self.command(line))
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) {
        let mut manifest = tempfile::tempfile().unwrap();
        manifest.write_all(object.to_string().as_bytes()).and_then(|()| manifest.rewind()).unwrap();
        succeeds(self.command("apply -f -").stdin(manifest));
    }

    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.run(&format!("get {what} -o json"))).unwrap()
    }

    /// As `pod/web`, and none if a named object does not exist.
    #[track_caller]
    pub fn names(&self, what: &str) -> Vec<String> {
        self.run(&format!("get {what} --ignore-not-found -o name")).lines().map(str::to_owned).collect()
    }

    /// The value at a JSONPath such as `.status.phase`, and empty where there is none.
    #[track_caller]
    pub fn field(&self, what: &str, path: &str) -> String {
        self.run(&format!("get {what} -o jsonpath={{{path}}}"))
    }

    #[track_caller]
    pub fn until_field(&self, what: &str, path: &str, expected: &str) {
        until(|| self.field(what, path), |seen| seen == expected);
    }

    /// Waits for an event about `object` whose message has `fragment`, and returns all that have its `reason`.
    #[track_caller]
    pub fn until_event(&self, object: &str, reason: &str, fragment: &str) -> String {
        let events = format!("events --field-selector reason={reason},involvedObject.name={object}");
        until(|| self.field(&events, ".items[*].message"), |messages| messages.contains(fragment))
    }

    #[track_caller]
    pub fn until_gone(&self, what: &str) {
        until(|| self.names(what), Vec::is_empty);
    }

    /// Deletes an object and waits for its successor of the same name. kubectl's own wait can mistake one for the other.
    #[track_caller]
    pub fn replace_by_deleting(&self, what: &str) {
        let uid = || self.field(&format!("{what} --ignore-not-found"), ".metadata.uid");
        let old = uid();
        self.run(&format!("delete {what} --wait=false"));
        until(uid, |new| !new.is_empty() && *new != old);
    }

    /// Waits until there are just `count` such pods and all are Ready, and returns their names.
    #[track_caller]
    pub fn until_ready(&self, pods: &str, count: usize) -> Vec<String> {
        let look = || self.run(&format!("get {pods} --no-headers"));
        let is_ready = |row: &str| row.split_whitespace().skip(1).take(2).eq(["1/1", "Running"]);
        let table = until(look, |table| table.lines().count() == count && table.lines().all(is_ready));
        table.lines().map(|row| row.split(' ').next().unwrap().to_owned()).collect()
    }
}
