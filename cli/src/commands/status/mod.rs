//! `coracle status`

mod report;

use std::io::{self, Write};

use anyhow::Result;
use futures::future::join_all;
use serde::Serialize;

use crate::cluster::FolderOption;
use crate::health;
use crate::output::print_table;
use crate::target::{self, Component, NodeState, Overview};
use report::{LoggedError, Report};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    folder: FolderOption,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(Serialize)]
struct Status<'a> {
    #[serde(flatten)]
    overview: &'a Overview,
    components: Vec<Examined<'a>>,
}

/// A component, with what it says of itself.
#[derive(Serialize)]
struct Examined<'a> {
    #[serde(flatten)]
    component: &'a Component,
    health: &'static str,
    #[serde(flatten)]
    report: Report,
}

pub async fn run(options: Options) -> Result<()> {
    let overview = &target::find(&options.folder)?.overview().await?;
    let components = join_all(overview.components.iter().map(examine)).await;
    let status = Status { overview, components };
    match options.output {
        Format::Json => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&status)?)?,
        Format::Table => status.print()?,
    }
    Ok(())
}

async fn examine(component: &Component) -> Examined<'_> {
    let address = component.health_address.as_deref();
    let (health, status) = tokio::join!(health::check(address), health::status(address));
    Examined { component, health: health.as_str_name(), report: status.map(Report::from).unwrap_or_default() }
}

impl Status<'_> {
    fn print(&self) -> io::Result<()> {
        print_table(
            ["COMPONENT", "HEALTH", "PID", "HEALTH ADDRESS", "QUEUED", "RESTARTS", "NOTES"],
            self.components.iter().map(|component| component.row(&self.overview.nodes)),
        )?;
        let errors: Vec<_> = self.components.iter().filter_map(Examined::error_row).collect();
        if errors.is_empty() {
            return Ok(());
        }
        writeln!(io::stdout())?;
        print_table(["COMPONENT", "TIME", "LAST ERROR"], errors)
    }
}

impl Examined<'_> {
    fn row(&self, nodes: &[NodeState]) -> [String; 7] {
        let (component, none) = (self.component, || "-".to_owned());
        let exit = component.last_exit.as_ref().map(|exit| format!(" (last {exit})")).unwrap_or_default();
        let notes: Vec<_> = self.faults(nodes).chain(self.report.notes()).collect();
        [
            component.name.clone(),
            self.health.to_owned(),
            component.pid.map_or_else(none, |pid| pid.to_string()),
            component.health_address.clone().unwrap_or_else(none),
            self.report.queued().map_or_else(none, |queued| queued.to_string()),
            format!("{}{exit}", component.restarts),
            notes.join(", "),
        ]
    }

    fn faults(&self, nodes: &[NodeState]) -> impl Iterator<Item = String> {
        let node = nodes.iter().find(|state| self.component.name.ends_with(&format!("/{}", state.node)));
        let faults = [
            (node.is_some_and(|node| node.stopped), "node stopped"),
            (node.is_some_and(|node| node.partitioned), "node partitioned"),
            (self.component.partitioned, "partitioned"),
            (self.component.held_down, "held down"),
            (self.component.paused, "paused"),
        ];
        faults.into_iter().filter(|(holds, _)| *holds).map(|(_, fault)| fault.to_owned())
    }

    /// A message may quote a user's text, which must not reach the terminal as control characters.
    fn error_row(&self) -> Option<[String; 3]> {
        let LoggedError { message, time } = self.report.last_error.as_ref()?;
        Some([self.component.name.clone(), time.clone(), message.replace(char::is_control, " ")])
    }
}
