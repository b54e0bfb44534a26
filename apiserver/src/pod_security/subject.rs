//! A pod or a template as the checks see it, and the phrases that they report in.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{
    ContainerPort, Lifecycle, Pod, PodSecurityContext, PodSpec, PodTemplateSpec, Probe, SecurityContext,
};

use crate::kinds::zero::{Entries, Items, Text};

pub struct Subject<'a> {
    pub annotations: &'a BTreeMap<String, String>,
    pub spec: &'a PodSpec,
    pub context: Option<&'a PodSecurityContext>,
    /// Init, ordinary and ephemeral, in that order.
    pub containers: Vec<Container<'a>>,
}

pub struct Container<'a> {
    pub name: &'a str,
    pub image: &'a str,
    pub context: Option<&'a SecurityContext>,
    pub ports: &'a [ContainerPort],
    pub probes: [Option<&'a Probe>; 3],
    pub lifecycle: Option<&'a Lifecycle>,
}

/// An ephemeral container has the same fields under another type.
macro_rules! view {
    ($containers:expr) => {
        $containers.iter().map(|it| Container {
            name: &it.name,
            image: it.image.text(),
            context: it.security_context.as_ref(),
            ports: it.ports.items(),
            probes: [it.liveness_probe.as_ref(), it.readiness_probe.as_ref(), it.startup_probe.as_ref()],
            lifecycle: it.lifecycle.as_ref(),
        })
    };
}

impl<'a> Subject<'a> {
    pub fn of(pod: &'a Pod) -> Option<Self> {
        Some(Self::new(pod.metadata.annotations.entries(), pod.spec.as_ref()?))
    }

    pub fn of_template(template: &'a PodTemplateSpec) -> Option<Self> {
        let annotations = template.metadata.as_ref().map_or(const { &BTreeMap::new() }, |it| it.annotations.entries());
        Some(Self::new(annotations, template.spec.as_ref()?))
    }

    fn new(annotations: &'a BTreeMap<String, String>, spec: &'a PodSpec) -> Self {
        let containers = view!(spec.init_containers.items()).chain(view!(spec.containers));
        let containers = containers.chain(view!(spec.ephemeral_containers.items())).collect();
        Self { annotations, spec, context: spec.security_context.as_ref(), containers }
    }

    /// The containers in which `find` finds something, and what it finds.
    pub fn search<I: IntoIterator<Item: ToString>>(&self, find: impl Fn(&Container<'a>) -> I) -> Offence<'a> {
        let mut offence = Offence::default();
        for container in &self.containers {
            let found: Vec<_> = find(container).into_iter().map(|value| value.to_string()).collect();
            offence.containers.extend((!found.is_empty()).then_some(container.name));
            offence.values.extend(found);
        }
        offence
    }

    /// The same for a setting that the pod has too.
    pub fn search_with_pod<T: ToString>(
        &self,
        in_pod: impl Fn(&'a PodSecurityContext) -> Option<T>,
        in_container: impl Fn(&'a SecurityContext) -> Option<T>,
    ) -> Offence<'a> {
        let mut offence = self.search(|container| container.context.and_then(&in_container));
        let own = self.context.and_then(in_pod);
        offence.by_pod = own.is_some();
        offence.values.extend(own.map(|value| value.to_string()));
        offence
    }

    pub fn containers_where(&self, offends: impl Fn(&Container<'a>) -> bool) -> Offence<'a> {
        self.search(|container| offends(container).then_some(""))
    }

    pub fn has_own_users(&self) -> bool {
        self.spec.host_users == Some(false)
    }
}

#[derive(Default)]
pub struct Offence<'a> {
    pub by_pod: bool,
    pub containers: Vec<&'a str>,
    pub values: BTreeSet<String>,
}

pub struct Violation {
    pub reason: &'static str,
    pub detail: String,
}

impl Offence<'_> {
    /// `pod and containers "a", "b"`, or nothing.
    pub fn setters(&self) -> Vec<String> {
        let containers = (!self.containers.is_empty()).then(|| named("container", &self.containers));
        self.by_pod.then(|| "pod".to_owned()).into_iter().chain(containers).collect()
    }

    /// The offenders, followed by `rest`.
    pub fn describe(&self, rest: &str) -> Option<String> {
        Some(self.setters()).filter(|all| !all.is_empty()).map(|all| format!("{} {rest}", all.join(" and ")))
    }

    pub fn report(&self, reason: &'static str, rest: &str) -> Option<Violation> {
        self.describe(rest).map(|detail| Violation { reason, detail })
    }

    pub fn quoted_values(&self) -> String {
        quoted(&self.values)
    }
}

pub fn quoted(texts: impl IntoIterator<Item: AsRef<str>>) -> String {
    Vec::from_iter(texts.into_iter().map(|text| format!("\"{}\"", text.as_ref()))).join(", ")
}

pub fn plural(noun: &str, count: usize) -> String {
    format!("{noun}{}", if count == 1 { "" } else { "s" })
}

/// `volumes "a", "b"`
pub fn named(noun: &str, names: &[&str]) -> String {
    format!("{} {}", plural(noun, names.len()), quoted(names))
}

/// `use hostPorts`, for several users of several.
pub fn uses(users: usize, noun: &str, count: usize) -> String {
    format!("{} {}", if users == 1 { "uses" } else { "use" }, plural(noun, count))
}
