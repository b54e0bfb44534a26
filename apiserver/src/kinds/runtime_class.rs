//! RuntimeClasses. Admission gives a pod its class's overhead and scheduling; every handler is the node's one runtime.

use std::collections::HashSet;

use k8s_openapi::api::node::v1::RuntimeClass;

use super::table::Printer;
use super::typed::Rules;
use super::zero::{Entries, Items, Text};
use super::{Kind, Part, compatibility};
use crate::validation::{self, Field, metadata, resources, syntax};

pub fn kind() -> Kind {
    Kind { create_on_update: true, unconditional_update: false, ..Kind::of::<RuntimeClass>() }
}

impl Rules for RuntimeClass {
    const NAMESPACED: bool = false;
    const FINALIZERS_NEED_DOMAIN: bool = false;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Handler", "The runtime that it asks for.", |class, _| class.handler.as_str().into()),
        Printer::AGE,
    ];

    fn validate(&self, at: Field) {
        at.child("handler").follows(&self.handler, syntax::dns_label);
        if let Some(overhead) = &self.overhead {
            resources::list(overhead.pod_fixed.entries(), resources::container_resource, at.child("overhead.limits"));
        }
        let (Some(scheduling), at) = (&self.scheduling, at.child("scheduling")) else { return };
        metadata::labels(scheduling.node_selector.entries(), at.child("nodeSelector"));
        let mut seen = HashSet::new();
        let tolerations = scheduling.tolerations.items();
        // Upstream's errors name the list twice.
        at.each("tolerations.tolerations", tolerations).for_each(|(at, it)| validation::pod::toleration(it, at));
        for (at, it) in at.each("tolerations", tolerations) {
            if !seen.insert([&it.key, &it.operator, &it.value, &it.effect].map(Text::text)) {
                at.duplicate(it);
            }
        }
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        self.validate(at);
        at.child("handler").immutable(&self.handler, &old.handler);
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        Vec::from_iter(old.is_none().then(|| compatibility::warning("handler")))
    }
}

#[cfg(test)]
mod tests {
    use crate::kinds::Part;
    use crate::kinds::tests::{Draft, assert_mistakes};

    #[test]
    fn a_class_has_one_handler_for_good_and_repeats_no_toleration() {
        let cases = [
            ("handler: a.b", "handler Invalid"),
            ("overhead: {podFixed: {cpu: '-1'}}", "overhead.limits[cpu] Invalid"),
            ("scheduling: {tolerations: [{key: a}, {key: a}]}", "scheduling.tolerations[1] Duplicate"),
        ];
        assert_mistakes("RuntimeClass", "handler: runc", &cases);
        let class = Draft::create("RuntimeClass", "handler: runc", "{}");
        assert_eq!(class.update(Part::Main, "handler: runsc").1, ["handler Invalid"]);
        let errors = class.update(Part::Main, "scheduling: {tolerations: [{}]}").1;
        assert_eq!(errors, ["scheduling.tolerations.tolerations[0].operator Invalid"]);
    }
}
