//! What a client should know about a pod spec that is valid but unlikely to do what was meant.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{Container, PodSpec};

use crate::kinds::compatibility;
use crate::kinds::zero::{Entries, Items};
use crate::validation::resources::parsed;

/// Each becomes a response header, and clients limit the size of those.
const MAX_MISTAKES: usize = 20;

/// `path` is where the spec lies in its object.
pub fn of_spec(spec: &PodSpec, path: &str) -> Vec<String> {
    let lists = [("initContainers", spec.init_containers.items()), ("containers", &spec.containers)];
    let mistakes = lists.into_iter().flat_map(|(list, containers)| {
        containers.iter().enumerate().flat_map(move |(index, container)| {
            mistakes(container).into_iter().map(move |mistake| format!("{path}.{list}[{index}].{mistake}"))
        })
    });
    mistakes.take(MAX_MISTAKES).chain(compatibility::warnings(spec, path)).collect()
}

fn mistakes(container: &Container) -> Vec<String> {
    let mut found = Vec::new();
    for (name, list) in container.resources.iter().flat_map(|it| [("limits", &it.limits), ("requests", &it.requests)]) {
        for resource in ["memory", "ephemeral-storage"] {
            if let Some(amount) = list.entries().get(resource).filter(|amount| !parsed(amount).is_whole()) {
                found.push(format!(
                    "resources.{name}[{resource}]: fractional byte value {:?} is invalid, must be an integer",
                    amount.0
                ));
            }
        }
    }
    let mut names = HashSet::new();
    for (index, variable) in container.env.items().iter().enumerate() {
        // Building on the earlier value, as in `PATH=$(PATH):/opt/bin`, is deliberate.
        let extends = || variable.value.as_ref().is_some_and(|value| value.contains(&format!("$({})", variable.name)));
        if !names.insert(&variable.name) && !extends() {
            let name = &variable.name;
            found.push(format!(
                "env[{index}]: hides previous definition of {name:?}, which may be dropped when using apply"
            ));
        }
    }
    found
}
