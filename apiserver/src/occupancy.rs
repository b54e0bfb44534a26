//! Whether a store is free for a new cluster.

use crate::StoreOptions;
use crate::rest::Peer;
use crate::store::Store;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occupancy {
    Vacant,
    /// It has a cluster's objects, but no apiserver.
    Stopped,
    Running,
}

impl Occupancy {
    /// Takes some seconds if an apiserver has used the store lately.
    pub async fn of(options: &StoreOptions) -> anyhow::Result<Self> {
        let store = Store::open_offline(options).await?;
        Ok(match store.everything().1.is_empty() {
            true => Self::Vacant,
            false if Peer::is_any_running(&store).await => Self::Running,
            false => Self::Stopped,
        })
    }
}
