//! Talks to a program line by line.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

/// A program that is typed at. It is killed on drop.
pub struct Dialogue {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Dialogue {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    #[track_caller]
    pub fn ask(&mut self, line: &str, answer: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        assert!((&mut self.output).lines().any(|line| line.unwrap().contains(answer)), "it never said {answer:?}");
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
