//! A copy of every object at one revision, and putting it back. docs/snapshots.md describes both.

mod file;
mod routes;

pub use self::file::{Contents, Unusable};
pub(crate) use self::routes::serve;
use crate::StoreOptions;
use crate::aggregation::FRONT_PROXY;
use crate::rest::PEERS;
use crate::store::{Key, Record, Store, StoreError};

/// A GET there saves a snapshot, and a PUT restores one.
pub const PATH: &str = "/coracle/v1/snapshot";
pub const MAX_BYTES: usize = 2 << 30;

/// For a store that no apiserver is running on.
pub async fn restore_offline(options: &StoreOptions, contents: Contents) -> anyhow::Result<()> {
    Ok(restore(&Store::open_offline(options).await?, contents).await?)
}

/// The same, for a new cluster, which must not take the place of another.
pub async fn seed(options: &StoreOptions, contents: Contents) -> anyhow::Result<()> {
    let store = Store::open_offline(options).await?;
    anyhow::ensure!(store.everything().1.is_empty(), "etcd already holds a cluster; choose another --etcd-prefix");
    Ok(restore(&store, contents).await?)
}

async fn restore(store: &Store, Contents { revision, mut objects }: Contents) -> Result<(), StoreError> {
    objects.retain(|(key, _)| !tells_who_runs(key));
    objects.extend(store.everything().1.iter().filter(|object| tells_who_runs(&object.key)).map(|object| {
        (object.key.clone(), Record { encoded: object.encoded.clone(), expires: object.expires, attributes: None })
    }));
    store.restore(objects, revision).await
}

/// These are not saved, and a restore leaves them as they are. Otherwise the cluster would wait for the leases of leaders
/// that are long gone, and whoever had the file could speak for its apiservers.
fn tells_who_runs(key: &Key) -> bool {
    let is_own_lease = matches!(
        (key.resource(), key.namespace(), key.name()),
        ("leases.coordination.k8s.io", "kube-system", "kube-controller-manager" | "kube-scheduler")
    );
    is_own_lease || key.resource() == PEERS || *key == Key::from(FRONT_PROXY)
}
