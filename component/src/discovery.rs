//! Asks a server which kinds it has.

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResource, APIResourceList};

use crate::client::{Client, Error};

/// The versions of every group, each group's preferred one first.
pub async fn versions(client: &Client) -> Result<Vec<String>, Error> {
    let list: APIGroupList = client.request(Method::GET, "/apis".to_owned()).send().await?;
    let versions = list.groups.into_iter().flat_map(|mut group| {
        group.versions.sort_by_key(|version| Some(version) != group.preferred_version.as_ref());
        group.versions.into_iter().map(|version| version.group_version)
    });
    Ok(["v1".to_owned()].into_iter().chain(versions).collect())
}

/// Subresources too, which have a `/` in their names.
pub async fn resources(client: &Client, api_version: &str) -> Result<Vec<APIResource>, Error> {
    let root = if api_version == "v1" { "api" } else { "apis" };
    let list: APIResourceList = client.request(Method::GET, format!("/{root}/{api_version}")).send().await?;
    Ok(list.resources)
}
