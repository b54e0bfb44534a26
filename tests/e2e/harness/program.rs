//! Runs other programs.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal};

/// Returns its standard output.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Returns its standard error.
#[track_caller]
pub fn fails(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(!output.status.success(), "{command:?} succeeded: {}", String::from_utf8_lossy(&output.stdout));
    String::from_utf8(output.stderr).unwrap()
}

/// A program in a process group of its own, as a shell would start it. It is killed on drop.
pub struct Background {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Background {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Reads its output up to the first line that contains `fragment`, and returns that line.
    #[track_caller]
    pub fn read_until(&mut self, fragment: &str) -> String {
        let line = (&mut self.output).lines().map(Result::unwrap).find(|line| line.contains(fragment));
        line.unwrap_or_else(|| panic!("it ended without printing {fragment:?}"))
    }

    /// Signals the whole group, as a terminal does.
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Returns once it has stopped.
    pub fn suspend(&self) {
        self.signal(Signal::STOP);
        rustix::process::waitpid(Some(Pid::from_child(&self.child)), rustix::process::WaitOptions::UNTRACED).unwrap();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        super::until(|| self.child.try_wait().unwrap(), Option::is_some).unwrap()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
