//! The `coracle` program on a folder of the test's own, for tests of the program itself.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{Kubectl, fails, succeeds, until};

pub struct Coracle {
    pub dir: PathBuf,
    _root: TempDir,
}

impl Coracle {
    /// The folder does not exist yet. Its path is too long for a socket and needs quoting in a shell.
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        Self { dir: root.path().join("a long name ".repeat(10)).join("cluster"), _root: root }
    }

    pub fn program() -> PathBuf {
        std::env::var_os("CORACLE_BIN").expect("CORACLE_BIN is set by scripts/test").into()
    }

    pub fn command_in(dir: &Path, line: &str) -> Command {
        let mut command = Command::new(Self::program());
        command.env("CORACLE_DIR", dir).args(line.split_whitespace());
        command
    }

    pub fn command(&self, line: &str) -> Command {
        Self::command_in(&self.dir, line)
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        succeeds(&mut self.command(line))
    }

    #[track_caller]
    pub fn refusal(&self, line: &str) -> String {
        fails(&mut self.command(line))
    }

    /// `up --detach`, for a cluster that does not outlive the tests.
    #[track_caller]
    pub fn up(&self, flags: &str) -> Kubectl {
        self.run(&format!("up --detach --owner {} {flags}", std::process::id()));
        Kubectl::of_cluster(&self.dir)
    }

    pub fn kubectl(&self) -> Kubectl {
        Kubectl::new(&self.dir.join("kubeconfig"))
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.run("status -o json")).unwrap()
    }

    #[track_caller]
    pub fn component(&self, name: &str) -> Value {
        self.status()["components"].as_array().unwrap().iter().find(|found| found["name"] == name).unwrap().clone()
    }

    #[track_caller]
    pub fn until_restarted(&self, name: &str, restarts: u32) {
        until(|| self.component(name), |now| now["restarts"] == restarts && now["health"] == "SERVING");
    }

    pub fn supervisor_pid(&self) -> u32 {
        self.status()["supervisorPid"].as_u64().unwrap().try_into().unwrap()
    }

    pub fn pid_of(&self, component: &str) -> u32 {
        self.component(component)["pid"].as_u64().unwrap().try_into().unwrap()
    }
}

impl Drop for Coracle {
    fn drop(&mut self) {
        // Some tests leave a folder that `down` rightly refuses.
        self.command("down --purge").output().ok();
    }
}
