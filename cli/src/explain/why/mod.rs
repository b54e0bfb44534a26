//! `coracle why`: follows an object's owners and dependents to the root of its trouble, and proposes a fix.
//!
//! The `cases` are pure functions of `facts`. One that lacks a fact says so by asking for it, and `gather` fetches what
//! was asked for and runs the cases again. Nothing is read that the answer does not need.

mod answer;
mod cases;
mod code;
mod facts;
mod fix;
mod gather;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod words;

use std::time::Duration;

use anyhow::Result;
use coracle_component::client::Error;

pub use self::answer::Explanation;
use self::answer::Finding;
use self::cases::component::{self, Component};
use self::facts::Facts;
use super::kinds::Kinds;
use super::origin::Origin;
use super::{Connection, ConnectionOptions, Format, Subject, SubjectOptions, Verdict};

/// How long the apiserver may be silent before its supervisor is asked about it.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(
    after_help = "In place of an object, name a component: apiserver, controller-manager, scheduler or kubelet/NODE"
)]
pub struct Options {
    #[command(flatten)]
    subject: SubjectOptions,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: ConnectionOptions,
}

pub async fn run(options: Options) -> Result<Verdict> {
    let (asked, origin) = (options.subject.text(), options.connection.origin()?);
    let connected = tokio::select! {
        connected = options.connection.connect() => connected,
        error = frozen(&origin) => Err(error.into()),
    };
    let explanation = match connected {
        Ok(connection) => answer(&connection, &asked).await?,
        Err(error) => match error.downcast_ref::<Error>().filter(|error| error.is_transient()) {
            Some(error) => without_apiserver(&origin, &asked, error).await,
            None => return Err(error),
        },
    };
    options.output.print(&explanation, text::render)?;
    Ok(if explanation.healthy { Verdict::Fine } else { Verdict::Troubled })
}

/// Fails if the object, or something else without which there is no answer, cannot be read.
pub async fn explain(connection: &Connection, subject: &Subject) -> Result<Explanation> {
    let (finding, unread) = gather::until_answered(connection, |facts| cases::examine(facts, subject)).await;
    Explanation::new(subject.to_string(), &subject.key.namespace, finding, unread)
}

async fn answer(connection: &Connection, asked: &str) -> Result<Explanation> {
    if let Some(component) = Component::named(asked) {
        let (finding, unread) = gather::until_answered(connection, |facts| component::examine(facts, component)).await;
        return Explanation::new(asked.to_owned(), "", finding, unread);
    }
    let object = asked.strip_prefix("kubelet/").map_or_else(|| asked.to_owned(), |node| format!("node/{node}"));
    explain(connection, &connection.subject(&connection.namespace, &object)?).await
}

/// Returns only if the apiserver is paused, which a request would take a minute to give up on.
async fn frozen(origin: &Origin) -> Error {
    tokio::time::sleep(SUSPICIOUS_SILENCE).await;
    let components = gather::overview(origin).await.map(|overview| overview.components).unwrap_or_default();
    if !components.iter().any(|it| it.name == Component::Apiserver.name() && it.paused) {
        std::future::pending::<()>().await;
    }
    Error::Unanswered("it is frozen".to_owned())
}

async fn without_apiserver(origin: &Origin, asked: &str, error: &Error) -> Explanation {
    let kinds = Kinds::default();
    let mut facts = Facts::new(&kinds, origin, jiff::Timestamp::now());
    facts.overview = gather::overview(origin).await;
    Explanation::of(asked.to_owned(), "", Finding::from(component::unreachable(&facts, error)), Vec::new())
}
