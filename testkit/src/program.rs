//! Runs the `coracle` program on one cluster's folder.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crate::error::{Error, cannot};

#[derive(Clone, Debug)]
pub struct Program {
    path: PathBuf,
    folder: PathBuf,
}

impl Program {
    pub fn new(folder: &Path) -> Self {
        let path = std::env::var_os("CORACLE_BIN").filter(|path| !path.is_empty()).unwrap_or("coracle".into());
        Self { path: path.into(), folder: folder.to_owned() }
    }

    /// Returns its standard output.
    pub async fn run(&self, subcommand: &str, flags: &[OsString]) -> Result<Vec<u8>, Error> {
        let mut command = tokio::process::Command::from(self.command(subcommand));
        self.interpret(subcommand, command.args(flags).kill_on_drop(true).output().await)
    }

    /// Blocks, for the sake of `Drop`.
    pub fn purge(&self) -> Result<(), Error> {
        self.interpret("down", self.command("down").arg("--purge").output()).map(drop)
    }

    /// Blocks too.
    pub fn trace(&self) -> Result<String, Error> {
        let printed = match self.command("trace").arg("--all").output() {
            // It has seen a hot loop or a fight, and says so.
            Ok(output) if output.status.code() == Some(1) => output.stdout,
            other => self.interpret("trace", other)?,
        };
        Ok(String::from_utf8_lossy(&printed).into_owned())
    }

    fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(&self.path);
        command.args(subcommand.split(' ')).arg("--dir").arg(&self.folder).stdin(Stdio::null());
        command
    }

    fn interpret(&self, subcommand: &str, output: io::Result<Output>) -> Result<Vec<u8>, Error> {
        match output {
            Ok(output) if output.status.success() => Ok(output.stdout),
            Ok(output) => {
                let message = format!("{} ({})", String::from_utf8_lossy(&output.stderr).trim(), output.status);
                Err(Error::Failed { subcommand: subcommand.to_owned(), message })
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::NotFound { program: self.path.clone() }),
            Err(error) => Err(cannot("run `coracle`")(error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_missing_program_is_named_with_the_remedy() {
        let program = Program { path: "/nowhere/coracle".into(), folder: "/nowhere".into() };
        let message = format!("{:?}", program.run("status", &[]).await.unwrap_err());
        assert!(message.contains("/nowhere/coracle") && message.contains("CORACLE_BIN"), "{message}");
    }
}
