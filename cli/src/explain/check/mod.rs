//! `coracle check`: validates manifests as the apiserver would, and reviews them for resilience.
//!
//! ```text
//! read → load → validate → scene → rules → report
//! ```
//!
//! `live` adds a cluster's objects to the scene, and what its nodes and pods tell.

mod cluster;
mod finding;
#[cfg(test)]
mod fixture;
mod label_index;
mod live;
mod load;
mod manifest;
mod read;
mod report;
mod rules;
mod scene;
mod spelling;
mod validate;
mod workload;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use coracle_apiserver::offline::Kinds;
use coracle_model::validation::syntax::dns_label;

use self::cluster::Cluster;
use self::finding::Severity;
use self::live::Live;
use self::load::Loaded;
use self::report::Report;
use self::scene::Scene;
use super::{ConnectionOptions, Format, Verdict};

#[derive(clap::Args)]
pub struct Options {
    /// A file, a folder with all that is below it, or - for standard input. May be repeated. Without it, the live
    /// namespace is checked
    #[arg(short, long = "filename", value_name = "PATH", num_args = 1..)]
    files: Vec<PathBuf>,
    /// Judge the files against the cluster too: its objects, usage, quotas and nodes
    #[arg(long)]
    live: bool,
    /// The pods will run on spot nodes, which give them 15 s to stop
    #[arg(long)]
    spot: bool,
    /// The mildest finding that makes the exit code 1
    #[arg(long, value_name = "SEVERITY", default_value = "warning")]
    fail_on: Threshold,
    /// List every finding, rather than the first few of each rule
    #[arg(long)]
    all: bool,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
    #[command(flatten)]
    connection: ConnectionOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Threshold {
    Error,
    Warning,
    Note,
    Never,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Sarif,
}

pub async fn run(options: Options) -> Result<Verdict> {
    let report = if options.files.is_empty() { check_namespace(&options).await } else { check_files(&options).await }?;
    let text = |report: &Report| report::text::render(report, options.all);
    match options.output {
        Output::Text => Format::Text.print(&report, text)?,
        Output::Json => Format::Json.print(&report, text)?,
        Output::Sarif => writeln!(io::stdout(), "{:#}", report::sarif::render(&report))?,
    }
    let mildest = match options.fail_on {
        Threshold::Error => Severity::Error,
        Threshold::Warning => Severity::Warning,
        Threshold::Note => Severity::Note,
        Threshold::Never => return Ok(Verdict::Fine),
    };
    Ok(if report.findings.iter().any(|it| it.severity <= mildest) { Verdict::Troubled } else { Verdict::Fine })
}

async fn connect(options: &Options) -> Result<Live> {
    Ok(Live { connection: options.connection.connect().await?, gaps: Vec::new() })
}

async fn check_namespace(options: &Options) -> Result<Report> {
    let hint =
        |error: anyhow::Error| anyhow::anyhow!("{error:#}\nTo check files, which needs no cluster, pass -f PATH");
    let mut live = connect(options).await.map_err(hint)?;
    live.require_namespace().await?;
    let (objects, cluster) = live.read(&BTreeSet::from([live.connection.namespace.clone()]), false).await?;
    let mut findings = rules::review(&Scene::new(&objects, cluster, options.spot));
    findings.extend(
        objects
            .iter()
            .filter(|it| !workload::is_made_by_workload(&it.value))
            .flat_map(|it| rules::unknown_ids(&it.manifest)),
    );
    Ok(Report::new(findings, 0, objects.len(), live.gaps))
}

async fn check_files(options: &Options) -> Result<Report> {
    let sources = read::files::find(&options.files)?;
    let mut loaded = Loaded::default();
    sources.iter().for_each(|source| loaded.add(&source.name(), source.is_named, source.read()));
    let Loaded { manifests, mut findings } = loaded;
    let count = manifests.len();
    // Otherwise a step that failed to render anything would pass.
    ensure!(count > 0 || !findings.is_empty(), "found no objects; in a folder, files must end in .yaml, .yml or .json");

    let mut kinds = Kinds::built_in()?;
    let (objects, cluster, gaps) = if options.live {
        let mut live = connect(options).await?;
        live.define(&mut kinds, &manifests).await?;
        let written = validate::all(&mut kinds, manifests, &live.connection.namespace, &mut findings);
        let namespaces = written.iter().map(|it| it.manifest.namespace.clone()).filter(|it| dns_label(it).is_empty());
        let (mut objects, cluster) = live.read(&namespaces.collect(), true).await?;
        objects.extend(written);
        (objects, cluster, live.gaps)
    } else {
        let namespace = options.connection.namespace().unwrap_or("default");
        (validate::all(&mut kinds, manifests, namespace, &mut findings), Cluster::default(), Vec::new())
    };
    findings.extend(rules::review(&Scene::new(&objects, cluster, options.spot)));
    Ok(Report::new(findings, sources.len(), count, gaps))
}
