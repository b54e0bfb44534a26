//! What a machine must know of a cluster to join it. Anybody may read this, so it holds no secret.

use anyhow::{Context, Result};
use coracle_api::{Key, ObjectExt};
use coracle_component::client::{Client, Object, Patch};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, Role, RoleBinding};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::{Folder, Settings, Tuning, credentials};
use crate::network::Subnet;

const NAMESPACE: &str = "kube-public";
const NAME: &str = "coracle-join";
const ENTRY: &str = "terms";
const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(Serialize, Deserialize)]
pub struct Terms {
    /// In PEM.
    pub authority: String,
    pub subnet: Subnet,
    /// The part that all nodes must agree on.
    pub tuning: Tuning,
}

impl Terms {
    pub fn of(folder: &Folder, settings: &Settings) -> Result<Self> {
        let Tuning { timing, certificate_lifetime, propagation_delay, .. } = settings.tuning.clone();
        Ok(Self {
            authority: credentials::authority(folder)?,
            subnet: settings.subnet.context("this cluster's nodes are simulated; add more with `coracle node add`")?,
            tuning: Tuning { timing, certificate_lifetime, propagation_delay, ..Tuning::default() },
        })
    }

    /// Of the ConfigMap that has them.
    pub fn key() -> Key {
        Key::new(NAMESPACE, NAME)
    }

    pub fn are_in(&self, map: &ConfigMap) -> bool {
        map.data.as_ref().and_then(|data| data.get(ENTRY)) == serde_json::to_string(self).ok().as_ref()
    }

    /// Also lets the holder of a token ask for a certificate.
    pub async fn publish(&self, client: &Client) -> Result<()> {
        let metadata = json!({"namespace": NAMESPACE, "name": NAME});
        let binding = |metadata: &Value, kind: &str, role: &str, groups: &[&str]| {
            let subjects = groups.iter().map(|name| json!({"apiGroup": RBAC, "kind": "Group", "name": name}));
            let role = json!({"apiGroup": RBAC, "kind": kind, "name": role});
            json!({"metadata": metadata, "roleRef": role, "subjects": Value::from_iter(subjects)})
        };
        let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [NAME], "verbs": ["get"]});
        let readers = binding(&metadata, "Role", NAME, &["system:unauthenticated", "system:authenticated"]);
        let askers =
            binding(&json!({"name": NAME}), "ClusterRole", "system:node-bootstrapper", &["system:bootstrappers"]);
        let published = tokio::try_join!(
            put::<ConfigMap>(client, json!({"metadata": metadata, "data": {ENTRY: serde_json::to_string(self)?}})),
            put::<Role>(client, json!({"metadata": metadata, "rules": [rule]})),
            put::<RoleBinding>(client, readers),
            put::<ClusterRoleBinding>(client, askers),
        );
        published.map(drop).context("cannot publish the terms for joining")
    }

    pub async fn read(client: &Client) -> Result<Self> {
        let found = match client.get::<ConfigMap>(&Self::key()).await {
            Err(error) if error.code() == Some(403) => None,
            other => other?,
        };
        let text = found.and_then(|map| map.data?.remove(ENTRY));
        let text = text.context("the cluster expects no node; run `coracle invite` on its machine")?;
        serde_json::from_str(&text).context("cannot read the cluster's terms; use the same version on both machines")
    }
}

async fn put<K: Object>(client: &Client, manifest: Value) -> Result<()> {
    let object = K::deserialize(&manifest)?;
    match client.create(&object).await {
        Err(error) if error.is_already_exists() => client.patch::<K>(&object.key(), &Patch::Merge(manifest)).await?,
        other => other?,
    };
    Ok(())
}
