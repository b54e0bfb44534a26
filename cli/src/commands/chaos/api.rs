//! `coracle chaos api`

use std::io::Write;
use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::Result;
use coracle_api::duration;
use coracle_apiserver::faults::{self, Effect, Fault, FaultList, PATH, Rule, Verb};
use coracle_component::client::Client;
use futures::future::select_ok;
use http::Method;
use jiff::Timestamp;

use crate::cluster::FolderOption;
use crate::output::{print_table, say};
use crate::target;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Refuse requests with an HTTP error
    Error {
        /// The status to answer with
        #[arg(long, default_value_t = 500)]
        code: u16,
        #[command(flatten)]
        scope: Scope,
    },
    /// Refuse writes with 409 Conflict
    Conflict(Scope),
    /// Hold requests back before serving them
    Latency {
        /// For how long, such as 500ms
        #[arg(value_parser = duration::parse)]
        delay: Duration,
        #[command(flatten)]
        scope: Scope,
    },
    /// Break off open and new watches
    CutWatch(Scope),
    /// End open and new watches, and paginated lists, with 410 Gone
    Gone(Scope),
    /// Commit writes, and then break the connection instead of answering
    LostReply(Scope),
    /// Show the faults that are set, and how often each has hit
    List {
        #[command(flatten)]
        folder: FolderOption,
        /// How to print them
        #[arg(short, long, value_name = "FORMAT", default_value = "table")]
        output: Format,
    },
    /// End one fault, or all
    Clear {
        #[command(flatten)]
        folder: FolderOption,
        /// As printed when it was set [default: all]
        #[arg(value_parser = parse_id)]
        id: Option<String>,
    },
}

/// Lists take commas or a repeated flag, and match everything when left out.
#[derive(clap::Args)]
pub struct Scope {
    #[command(flatten)]
    folder: FolderOption,
    /// Whose requests: controller-manager, scheduler, kubelet, kubelet/NODE, user:NAME or agent:PREFIX [default: all]
    #[arg(long = "client", value_name = "CLIENT", value_delimiter = ',')]
    clients: Vec<faults::Client>,
    /// Which verbs [default: all that the fault applies to]
    #[arg(long = "verb", value_name = "VERB", value_delimiter = ',')]
    verbs: Vec<Verb>,
    /// Which kinds, such as pods, deploy or pods/binding [default: all]
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',')]
    kinds: Vec<String>,
    /// Only requests within these namespaces
    #[arg(short, long = "namespace", value_name = "NAMESPACE", value_delimiter = ',')]
    namespaces: Vec<String>,
    /// The chance that a matching request is hit, above 0 and at most 1
    #[arg(long, default_value_t = 1.0)]
    probability: f64,
    /// Hit at most this many requests
    #[arg(long)]
    count: Option<NonZeroU64>,
    /// How long until the fault expires
    #[arg(long = "for", value_name = "DURATION", default_value = "1m", value_parser = duration::parse)]
    duration: Duration,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Error { code, scope } => set(Effect::Error { code }, scope).await,
        Command::Conflict(scope) => set(Effect::Conflict {}, scope).await,
        Command::Latency { delay, scope } => set(Effect::Latency { delay }, scope).await,
        Command::CutWatch(scope) => set(Effect::CutWatch {}, scope).await,
        Command::Gone(scope) => set(Effect::Gone {}, scope).await,
        Command::LostReply(scope) => set(Effect::LostReply {}, scope).await,
        Command::List { folder, output } => list(&folder, output).await,
        Command::Clear { folder, id } => clear(&folder, id).await,
    }
}

/// Prints only the ID that each apiserver has given it, for a script to keep.
async fn set(effect: Effect, scope: Scope) -> Result<()> {
    let Scope { folder, clients, verbs, kinds, namespaces, probability, count, duration } = scope;
    let rule = Rule { effect, clients, verbs, kinds, namespaces, probability, count, duration };
    for client in connect(&folder).await? {
        say(client.request(Method::POST, PATH.into()).json(&rule).send::<Fault>().await?.id);
    }
    Ok(())
}

async fn list(folder: &FolderOption, format: Format) -> Result<()> {
    let faults = FaultList { items: all(folder, Method::GET).await? };
    match format {
        Format::Json => writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(&faults)?)?,
        Format::Table => print_table(
            ["ID", "FAULT", "CLIENTS", "VERBS", "KINDS", "NAMESPACES", "PROBABILITY", "HITS", "EXPIRES IN"],
            faults.items.into_iter().map(row),
        )?,
    }
    Ok(())
}

async fn clear(folder: &FolderOption, id: Option<String>) -> Result<()> {
    let cleared: Vec<Fault> = match id {
        Some(id) => {
            let clients = connect(folder).await?;
            let delete = |client| Box::pin(Client::request(client, Method::DELETE, format!("{PATH}/{id}")).send());
            vec![select_ok(clients.iter().map(delete)).await?.0]
        }
        None => all(folder, Method::DELETE).await?,
    };
    for Fault { id, rule, hits, .. } in cleared {
        say(format_args!("Cleared {id} ({}); hits: {hits}.", rule.effect));
    }
    Ok(())
}

async fn all(folder: &FolderOption, method: Method) -> Result<Vec<Fault>> {
    let mut faults = Vec::new();
    for client in connect(folder).await? {
        faults.extend(client.request(method.clone(), PATH.into()).send::<FaultList>().await?.items);
    }
    Ok(faults)
}

/// Each apiserver has faults of its own.
async fn connect(folder: &FolderOption) -> Result<Vec<Client>> {
    Ok(target::each_apiserver(&*target::find(folder)?, "coracle").await?.into_iter().map(|(_, it)| it).collect())
}

/// An ID becomes part of a URL, where an empty one would mean every fault.
fn parse_id(text: &str) -> Result<String, &'static str> {
    let is_id = !text.is_empty() && text.chars().all(|character| character.is_ascii_alphanumeric());
    is_id.then(|| text.to_owned()).ok_or("`coracle chaos api list` shows the IDs")
}

fn row(Fault { id, rule, expires, hits }: Fault) -> [String; 9] {
    let left = Timestamp::now().duration_until(expires).as_secs().try_into().unwrap_or(0);
    [
        id,
        rule.effect.to_string(),
        cell(&rule.clients),
        cell(&rule.verbs),
        cell(&rule.kinds),
        cell(&rule.namespaces),
        rule.probability.to_string(),
        rule.count.map_or(hits.to_string(), |count| format!("{hits}/{count}")),
        duration::format(Duration::from_secs(left)),
    ]
}

fn cell(list: &[impl ToString]) -> String {
    if list.is_empty() { "*".to_owned() } else { list.iter().map(ToString::to_string).collect::<Vec<_>>().join(",") }
}
