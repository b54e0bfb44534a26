//! Which cluster and which object a command means, said as one would say it to kubectl.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use coracle_api::Key;
use coracle_component::client::{Client, Error};
use coracle_component::kind::Kind;
use http::Method;
use serde::de::DeserializeOwned;

use super::kinds::Kinds;
use super::origin::Origin;
use crate::cluster::FolderOption;
use crate::output::shell_word;
use crate::target;

#[derive(Clone, clap::Args)]
pub struct ConnectionOptions {
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long)]
    namespace: Option<String>,
    /// How to reach the cluster [default: that of --dir, $KUBECONFIG, that of `coracle up`, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Which of the kubeconfig's contexts to use
    #[arg(long)]
    context: Option<String>,
    #[command(flatten)]
    folder: FolderOption,
}

impl ConnectionOptions {
    pub async fn connect(&self) -> Result<Connection> {
        let client = Client::from_context(self.kubeconfig()?.as_deref(), self.context.as_deref(), "coracle").await?;
        let namespace = self.namespace().unwrap_or(client.default_namespace());
        Ok(Connection::new(client.clone(), namespace, self.origin()?).await?)
    }

    pub fn origin(&self) -> Result<Origin> {
        Ok(Origin::new(self.kubeconfig()?, self.context.as_deref(), &self.folder))
    }

    /// The namespace that was asked for.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|it| !it.is_empty())
    }

    /// Where the cluster's own folder may be, the likeliest first.
    pub fn folders(&self) -> Vec<FolderOption> {
        let named = self.kubeconfig().ok().flatten().or_else(|| Some(std::env::var_os("KUBECONFIG")?.into()));
        let beside = named.and_then(|path| Some(FolderOption::at(path.canonicalize().ok()?.parent()?)));
        beside.into_iter().chain([self.folder.clone()]).collect()
    }

    /// None for kubectl's own.
    fn kubeconfig(&self) -> Result<Option<PathBuf>> {
        let of_folder = || target::find(&self.folder).map(|cluster| cluster.kubeconfig());
        let means_kubectls = self.context.is_some() || std::env::var_os("KUBECONFIG").is_some_and(|it| !it.is_empty());
        Ok(match &self.kubeconfig {
            Some(path) => Some(path.clone()),
            None if self.folder.is_given() => Some(of_folder()?),
            None if means_kubectls => None,
            None => of_folder().ok(),
        })
    }
}

#[derive(clap::Args)]
pub struct SubjectOptions {
    /// The object, such as deploy/web or pod/web-0. `KIND NAME` works too
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
    words: Vec<String>,
}

impl SubjectOptions {
    pub fn resolve(&self, connection: &Connection) -> Result<Subject> {
        connection.subject(&connection.namespace, &self.text())
    }

    pub fn text(&self) -> String {
        self.words.join("/")
    }
}

pub struct Connection {
    pub client: Client,
    /// The one that was asked for, or else the context's.
    pub namespace: String,
    pub kinds: Kinds,
    pub origin: Origin,
}

impl Connection {
    pub async fn new(client: Client, namespace: &str, origin: Origin) -> Result<Self, Error> {
        Ok(Self { namespace: namespace.to_owned(), origin, kinds: Kinds::discover(&client).await?, client })
    }

    /// From `KIND/NAME`. The object need not exist.
    pub fn subject(&self, namespace: &str, text: &str) -> Result<Subject> {
        match text.split_once('/') {
            Some((kind, name)) if !matches!(name, "" | "." | "..") && !name.contains('/') => {
                Ok(Subject::new(self.kinds.named(kind)?, namespace, name))
            }
            _ => bail!("{text:?} does not name an object; write KIND/NAME, such as deploy/web"),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, subject: &Subject) -> Result<Option<T>, Error> {
        self.client.request(Method::GET, subject.kind.resource().object_path(&subject.key)).send_optional().await
    }

    pub async fn require<T: DeserializeOwned>(&self, subject: &Subject) -> Result<T> {
        self.get(subject).await?.with_context(|| match subject.key.namespace.as_str() {
            "" => format!("there is no {subject}"),
            namespace => format!("there is no {subject} in the namespace {namespace}"),
        })
    }
}

/// An object by its name. It shows as kubectl takes it: `deployment/web`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    pub kind: Kind,
    pub key: Key,
}

impl Subject {
    /// A cluster-scoped kind ignores `namespace`.
    pub fn new(kind: &Kind, namespace: &str, name: &str) -> Self {
        Self { kind: kind.clone(), key: Key::new(if kind.namespaced { namespace } else { "" }, name) }
    }

    /// For a suggested command: `deployment/web -n shop`.
    pub fn arguments(&self) -> String {
        match self.key.namespace.as_str() {
            "" => shell_word(self.to_string()),
            namespace => format!("{} -n {}", shell_word(self.to_string()), shell_word(namespace)),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.kind.name.to_lowercase(), self.key.name)
    }
}
