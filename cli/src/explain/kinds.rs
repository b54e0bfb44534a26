//! The kinds that a cluster serves, by any name that kubectl would accept.

use anyhow::{Context, Result};
use coracle_component::client::{Client, Error};
use coracle_component::discovery;
use coracle_component::kind::Kind;
use futures::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;

#[derive(Default)]
pub struct Kinds {
    /// Every version, the preferred one first.
    served: Vec<(Kind, APIResource)>,
    /// The group versions that did not answer, and why.
    pub failures: Vec<(String, Error)>,
}

impl Kinds {
    pub async fn discover(client: &Client) -> Result<Self, Error> {
        let versions = discovery::versions(client).await?;
        let replies = join_all(versions.iter().map(|version| discovery::resources(client, version))).await;
        let mut kinds = Self::default();
        for (version, reply) in versions.into_iter().zip(replies) {
            match reply {
                Ok(resources) => kinds.add(&version, resources),
                Err(error) => kinds.failures.push((version, error)),
            }
        }
        Ok(kinds)
    }

    pub fn add(&mut self, version: &str, resources: Vec<APIResource>) {
        let whole = resources.into_iter().filter(|resource| !resource.name.contains('/'));
        self.served.extend(whole.map(|resource| (Kind::discovered(version, &resource), resource)));
    }

    /// The kind that an owner reference means.
    pub fn find(&self, api_version: &str, name: &str) -> Option<&Kind> {
        self.served.iter().map(|(kind, _)| kind).find(|kind| kind.is(api_version, name))
    }

    /// The kinds whose objects are stored, and so can have owners and finalizers. Each comes in its preferred version.
    pub fn stored(&self) -> impl Iterator<Item = &Kind> {
        let mut seen = std::collections::HashSet::new();
        let can = |resource: &APIResource, verb| resource.verbs.iter().any(|it| it == verb);
        let stored = self.served.iter().filter(move |(_, resource)| can(resource, "list") && can(resource, "delete"));
        stored.map(|(kind, _)| kind).filter(move |kind| seen.insert(kind.qualified()))
    }

    /// From `deploy`, `Deployment`, `deployments.apps` or `deployments.v1.apps`.
    pub fn named(&self, text: &str) -> Result<&Kind> {
        let wanted = text.to_lowercase();
        let (word, place) = wanted.split_once('.').unwrap_or((&wanted, ""));
        let candidates = self.served.iter().filter(|(kind, _)| is_in(kind, place));
        let by_name = |(kind, resource): &&(Kind, APIResource)| {
            kind.plural == word || resource.singular_name == word || kind.name.eq_ignore_ascii_case(word)
        };
        let by_short_name =
            |(_, resource): &&(Kind, APIResource)| resource.short_names.iter().flatten().any(|short| short == word);
        let found = candidates.clone().find(by_name).or_else(|| candidates.clone().find(by_short_name));
        found.filter(|_| !word.is_empty()).map(|(kind, _)| kind).with_context(|| {
            let silent = self.failures.iter().map(|(version, error)| format!("; {version} did not answer: {error}"));
            format!("the cluster has no kind {text:?} (see `kubectl api-resources`){}", silent.collect::<String>())
        })
    }
}

fn is_in(kind: &Kind, place: &str) -> bool {
    let version = kind.api_version.rsplit('/').next().unwrap_or_default();
    place.is_empty() || place == kind.group() || place.split_once('.') == Some((version, kind.group()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_goes_by_any_of_its_names() {
        let resource = |kind: &str, name: &str, short: &str| APIResource {
            kind: kind.into(),
            name: name.into(),
            short_names: Some(vec![short.into()]),
            ..APIResource::default()
        };
        let mut kinds = Kinds::default();
        kinds.add("v1", vec![resource("Pod", "pods/log", "log"), resource("Pod", "pods", "po")]);
        kinds.add("a.example/v2", vec![resource("Thing", "things", "gadget"), resource("Pod", "pods", "p")]);
        kinds.add("a.example/v1", vec![resource("Thing", "things", "th"), resource("Gadget", "gadgets", "g")]);
        let named = |text| kinds.named(text).map(|kind| format!("{} {}", kind.api_version, kind.plural)).ok();
        for (text, expected) in [
            ("po", "v1 pods"),
            ("POD", "v1 pods"),
            ("pods.a.example", "a.example/v2 pods"),
            ("thing", "a.example/v2 things"),
            ("things.v1.a.example", "a.example/v1 things"),
            ("gadget", "a.example/v1 gadgets"),
        ] {
            assert_eq!(named(text).as_deref(), Some(expected), "{text}");
        }
        assert_eq!([named("log"), named("pods.apps"), named("")], [None, None, None]);
    }
}
