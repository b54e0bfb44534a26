//! The commands that explain a cluster, and what they share.
//!
//! Each reads through the API, works out its answer in plain functions, and prints it as text or as JSON.

pub mod check;
mod connection;
mod kinds;
mod origin;
pub mod recommend;
mod start_time;
mod style;
pub mod trace;
pub mod why;

use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;

pub use connection::{Connection, ConnectionOptions, Subject, SubjectOptions};

/// The exit code when the question could not be answered. A mistake in the command line has the same.
pub const NO_ANSWER: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Fine,
    Troubled,
}

impl From<Verdict> for ExitCode {
    fn from(verdict: Verdict) -> Self {
        Self::from(u8::from(verdict == Verdict::Troubled))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// `text` may use [`style`], which is kept only on a terminal that wants colour.
    pub fn print<T: Serialize>(self, answer: &T, text: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        match self {
            Self::Text => write!(anstream::stdout(), "{}", text(answer))?,
            Self::Json => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(answer)?)?,
        }
        Ok(())
    }
}
