//! Reads the ConfigMaps and Secrets that a container's environment refers to, and its pod's pull secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::Key;
use coracle_component::client::{Client, Error};
use k8s_openapi::api::core::v1::{ConfigMap, Container, EnvFromSource, EnvVarSource, Secret};
use parking_lot::Mutex;

/// How long a restart waits for fresh data before it makes do with the last.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    ConfigMap,
    Secret,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Secret { "secret" } else { "configmap" })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub kind: Kind,
    pub name: String,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.kind, self.name)
    }
}

impl Source {
    /// The source of an `envFrom` entry, and whether it is optional.
    pub fn of_all(from: &EnvFromSource) -> Option<(Self, bool)> {
        let map = from.config_map_ref.as_ref().map(|map| (Kind::ConfigMap, &map.name, map.optional));
        let secret = from.secret_ref.as_ref().map(|secret| (Kind::Secret, &secret.name, secret.optional));
        map.or(secret).map(|(kind, name, optional)| (Self { kind, name: name.clone() }, optional == Some(true)))
    }

    /// The source of one variable, the key in it, and whether it is optional.
    pub fn of_one(from: &EnvVarSource) -> Option<(Self, &str, bool)> {
        let map = from.config_map_key_ref.as_ref().map(|map| (Kind::ConfigMap, &map.name, &map.key, map.optional));
        let secret = from.secret_key_ref.as_ref().map(|it| (Kind::Secret, &it.name, &it.key, it.optional));
        let (kind, name, key, optional) = map.or(secret)?;
        Some((Self { kind, name: name.clone() }, key, optional == Some(true)))
    }
}

pub type Data = Arc<BTreeMap<String, String>>;
/// The data of each source that exists.
pub type Sources = BTreeMap<Source, Data>;

/// What one pod last read of each source, so that its containers restart even with the apiserver down.
#[derive(Default)]
pub struct Inputs {
    environment: LastRead<Data>,
    pull_secrets: LastRead<Secret>,
}

#[derive(Default)]
struct LastRead<T>(Mutex<BTreeMap<Source, Option<T>>>);

impl<T: Clone> LastRead<T> {
    async fn renew(
        &self,
        source: &Source,
        reading: impl Future<Output = Result<Option<T>, Error>>,
    ) -> Result<Option<T>, String> {
        let last = self.0.lock().get(source).cloned();
        let latest = match last {
            Some(last) => tokio::time::timeout(PATIENCE, reading).await.ok().and_then(Result::ok).unwrap_or(last),
            None => reading.await.map_err(|error| format!("cannot read {source}: {error}"))?,
        };
        self.0.lock().insert(source.clone(), latest.clone());
        Ok(latest)
    }
}

impl Inputs {
    pub async fn pull_secret(&self, client: &Client, key: Key) -> Result<Secret, String> {
        let source = Source { kind: Kind::Secret, name: key.name.clone() };
        self.pull_secrets.renew(&source, client.get(&key)).await?.ok_or_else(|| format!("{source} not found"))
    }

    pub async fn fetch(&self, client: &Client, namespace: &str, container: &Container) -> Result<Sources, String> {
        let whole = container.env_from.iter().flatten().filter_map(|from| Some(Source::of_all(from)?.0));
        let single = container.env.iter().flatten().filter_map(|var| Some(Source::of_one(var.value_from.as_ref()?)?.0));
        let wanted: BTreeSet<_> = whole.chain(single).collect();
        let mut sources = Sources::new();
        for source in wanted {
            let data = self.environment.renew(&source, read(client, namespace, &source)).await?;
            sources.extend(data.map(|data| (source, data)));
        }
        Ok(sources)
    }
}

async fn read(client: &Client, namespace: &str, source: &Source) -> Result<Option<Data>, Error> {
    let key = Key::new(namespace, &source.name);
    let data = match source.kind {
        Kind::ConfigMap => client.get::<ConfigMap>(&key).await?.map(|map| map.data.unwrap_or_default()),
        Kind::Secret => client.get::<Secret>(&key).await?.map(|secret| {
            let entries = secret.data.into_iter().flatten();
            entries.map(|(key, bytes)| (key, String::from_utf8_lossy(&bytes.0).into_owned())).collect()
        }),
    };
    Ok(data.map(Arc::new))
}
