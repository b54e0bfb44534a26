//! The workload that an autoscaler names: found by discovery, and read and resized through its `scale` subresource.

use std::collections::HashMap;

use coracle_api::{Key, ObjectExt};
use coracle_component::client::{Client, Error, Resource};
use http::Method;
use k8s_openapi::api::autoscaling::v1::{Scale, ScaleSpec};
use k8s_openapi::api::autoscaling::v2::CrossVersionObjectReference as Reference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use parking_lot::Mutex;

use super::Autoscaler;
use crate::kind::group_of;
use coracle_component::discovery;

pub const ATTEMPTS: usize = 5;

pub fn group(reference: &Reference) -> &str {
    group_of(reference.api_version.as_deref().unwrap_or_default())
}

/// The versions in which `group` is served, the preferred one first.
pub async fn api_versions(client: &Client, group: &str) -> Result<Vec<String>, Error> {
    if group.is_empty() {
        return Ok(vec!["v1".to_owned()]);
    }
    let request = client.request(Method::GET, format!("/apis/{}", super::readings::segment(group)));
    let Some(mut group) = request.send_optional::<APIGroup>().await? else { return Ok(Vec::new()) };
    group.versions.sort_by_key(|version| Some(version) != group.preferred_version.as_ref());
    Ok(group.versions.into_iter().map(|version| version.group_version).collect())
}

/// Where the kinds that autoscalers have named are served, by group and kind. A reference's version is ignored.
#[derive(Default)]
pub struct Kinds(Mutex<HashMap<(String, String), Resource>>);

impl Kinds {
    fn key(reference: &Reference) -> (String, String) {
        (group(reference).to_owned(), reference.kind.clone())
    }

    pub async fn find(&self, client: &Client, reference: &Reference) -> Result<Resource, String> {
        if let Some(known) = self.0.lock().get(&Self::key(reference)) {
            return Ok(known.clone());
        }
        let (group, kind) = (group(reference), &reference.kind);
        for version in api_versions(client, group).await.map_err(|error| error.to_string())? {
            let served = discovery::resources(client, &version).await.map_err(|error| error.to_string())?;
            if let Some(found) = served.into_iter().find(|it| it.kind == *kind && !it.name.contains('/')) {
                let resource = Resource { api_version: version.into(), plural: found.name.into() };
                self.0.lock().insert(Self::key(reference), resource.clone());
                return Ok(resource);
            }
        }
        Err(format!("no matches for kind {kind:?} in group {group:?}"))
    }
}

/// The size asked for. Zero is encoded by leaving the field out.
pub fn replicas(scale: &Scale) -> i32 {
    scale.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(0)
}

pub struct Workload {
    path: String,
    pub scale: Scale,
}

impl Workload {
    pub async fn read(client: &Client, kinds: &Kinds, autoscaler: &Autoscaler) -> Result<Self, String> {
        let reference = &autoscaler.spec.scale_target_ref;
        let key = Key::new(autoscaler.namespace(), &reference.name);
        let path = kinds.find(client, reference).await?.subresource_path(&key, "scale");
        let scale = client.request(Method::GET, path.clone()).send().await.map_err(|error| {
            // A custom kind may have moved to another version.
            if error.is_not_found() {
                kinds.0.lock().remove(&Kinds::key(reference));
            }
            error.to_string()
        })?;
        Ok(Self { path, scale })
    }

    /// Any write to the workload, its status too, is a conflict. Only one that changed its size is a reason to give up.
    pub async fn resize(&self, client: &Client, size: i32) -> Result<(), Error> {
        let (mut scale, mut attempt) = (self.scale.clone(), 1);
        loop {
            scale.spec = Some(ScaleSpec { replicas: Some(size) });
            let conflict = match client.request(Method::PUT, self.path.clone()).json(&scale).send_ignoring_reply().await
            {
                Err(error) if error.is_conflict() && attempt < ATTEMPTS => error,
                outcome => return outcome,
            };
            scale = client.request(Method::GET, self.path.clone()).send().await?;
            if scale.uid() != self.scale.uid() || replicas(&scale) != replicas(&self.scale) {
                return Err(conflict);
            }
            attempt += 1;
        }
    }
}
