//! PodTemplates: a pod's description, kept for somebody else to stamp out.

use k8s_openapi::api::core::v1::PodTemplate;

use super::parts::{Differs, generation};
use super::table::{self, Printer};
use super::typed::Rules;
use super::zero::Entries;
use super::{Kind, pod, workload};
use crate::validation::{self, Field};

pub fn kind() -> Kind {
    Kind { delete_returns_object: true, ..Kind::of::<PodTemplate>() }
}

impl Rules for PodTemplate {
    const GENERATION: Option<Differs<Self>> = generation!(template);
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Containers", "The containers' names.", |it, _| {
            workload::container_names(it.template.as_ref())
        }),
        Printer::<Self>::text("Images", "The containers' images.", |it, _| workload::images(it.template.as_ref())),
        Printer::<Self>::text("Pod Labels", "The labels of its pods.", |it, _| {
            let labels = it.template.iter().flat_map(|it| &it.metadata).flat_map(|meta| meta.labels.entries());
            table::or(&Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}"))).join(","), "<none>")
        }),
    ];

    fn set_defaults(&mut self) {
        workload::default_template(self.template.get_or_insert_default());
    }

    fn validate(&self, at: Field) {
        self.template.iter().for_each(|template| validation::pod::template(template, at.child("template")));
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        let changed = self.template.as_ref().filter(|_| old.is_none_or(|old| old.template != self.template));
        let spec = changed.and_then(|template| template.spec.as_ref());
        spec.map(|spec| pod::warnings::of_spec(spec, "template.spec")).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::Part;
    use crate::kinds::tests::Draft;

    #[test]
    fn a_template_is_defaulted_and_validated_as_a_workloads_is() {
        let manifest = "template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: nginx}]}}";
        let template = Draft::create("PodTemplate", manifest, "{}");
        assert_eq!(json!(template.cells()), json!(["web", "main", "nginx", "a=b"]));
        assert_eq!(template.at("/template/spec/restartPolicy"), "Always");
        let (changed, errors) = template.update(Part::Main, "template: {spec: {containers: null}}");
        assert_eq!(changed.at("/metadata/generation"), 2);
        assert_eq!(errors, ["template.spec.containers Required"]);
    }
}
