//! Whether a node's pods use an object. The store indexes pods by node and namespace, so there is no graph to keep.

use coracle_api::selector::FieldRequirement;
use coracle_api::storage;
use coracle_model::pod::{all_containers, as_container};
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, Volume, VolumeProjection};

use crate::kinds::zero::{Items, Text};
use crate::store::{Filter, Store, Stored};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Used {
    Secret,
    ConfigMap,
    Claim,
    Account,
    ResourceClaim,
}

pub fn any(store: &Store, node: &str, kind: Used, namespace: &str, name: &str) -> bool {
    let on_node = FieldRequirement { field: "spec.nodeName".into(), equal: true, value: node.to_owned() };
    let filter = Filter { fields: [on_node].into_iter().collect(), ..Filter::namespace(namespace) };
    // Searching a pod's text is far cheaper than decoding it. Only an ephemeral volume's claim is not spelt out there.
    let quoted = format!("\"{name}\"");
    let may_use = |pod: &Stored| {
        (kind == Used::Claim && name.starts_with(pod.key.name()))
            || str::from_utf8(pod.json()).is_ok_and(|text| text.contains(&quoted))
    };
    let does_use = |pod: &Stored| serde_json::from_slice(pod.json()).is_ok_and(|pod| uses(&pod, kind, name));
    store.snapshot("pods").select(&filter, None).any(|pod| may_use(pod) && does_use(pod))
}

fn uses(pod: &Pod, kind: Used, name: &str) -> bool {
    // A kubelet makes its own mirror pods, so what they name earns it nothing.
    let Some(spec) = pod.spec.as_ref().filter(|_| coracle_api::PodExt::mirror_of(pod).is_none()) else { return false };
    let volumes = || spec.volumes.items().iter();
    match kind {
        Used::Account => spec.service_account_name.text() == name,
        Used::Claim => storage::claims_of(pod).any(|(claim, _)| claim.name == name),
        Used::ResourceClaim => {
            let made = pod.status.iter().flat_map(|status| status.resource_claim_statuses.items());
            let named = spec.resource_claims.items().iter().map(|claim| claim.resource_claim_name.text());
            named.chain(made.map(|claim| claim.resource_claim_name.text())).any(|claim| claim == name)
        }
        Used::Secret => {
            spec.image_pull_secrets.items().iter().any(|secret| secret.name == name)
                || volumes().flat_map(secrets_of).flatten().any(|secret| secret == name)
                || projections(spec).flat_map(|it| &it.secret).any(|secret| secret.name == name)
                || any_container(spec, |container| {
                    let sources = container.env.items().iter().flat_map(|it| &it.value_from);
                    sources.flat_map(|it| &it.secret_key_ref).any(|secret| secret.name == name)
                        || container.env_from.items().iter().flat_map(|it| &it.secret_ref).any(|it| it.name == name)
                })
        }
        Used::ConfigMap => {
            volumes().flat_map(|it| &it.config_map).any(|map| map.name == name)
                || projections(spec).flat_map(|it| &it.config_map).any(|map| map.name == name)
                || any_container(spec, |container| {
                    let sources = container.env.items().iter().flat_map(|it| &it.value_from);
                    sources.flat_map(|it| &it.config_map_key_ref).any(|map| map.name == name)
                        || container.env_from.items().iter().flat_map(|it| &it.config_map_ref).any(|it| it.name == name)
                })
        }
    }
}

fn any_container(spec: &PodSpec, is_it: impl Fn(&Container) -> bool) -> bool {
    all_containers(spec).any(&is_it) || spec.ephemeral_containers.items().iter().any(|it| is_it(&as_container(it)))
}

fn projections(spec: &PodSpec) -> impl Iterator<Item = &VolumeProjection> {
    spec.volumes.items().iter().flat_map(|volume| &volume.projected).flat_map(|it| it.sources.items())
}

/// Of the volume types that a kubelet can still mount.
fn secrets_of(volume: &Volume) -> [Option<&String>; 5] {
    [
        volume.secret.as_ref().and_then(|it| it.secret_name.as_ref()),
        volume.azure_file.as_ref().map(|it| &it.secret_name),
        volume.csi.as_ref().and_then(|it| Some(&it.node_publish_secret_ref.as_ref()?.name)),
        volume.flex_volume.as_ref().and_then(|it| Some(&it.secret_ref.as_ref()?.name)),
        volume.iscsi.as_ref().and_then(|it| Some(&it.secret_ref.as_ref()?.name)),
    ]
}
