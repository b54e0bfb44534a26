//! ControllerRevisions: numbered snapshots that cannot change.

use coracle_api::ObjectExt;
use k8s_openapi::api::apps::v1::ControllerRevision;
use serde_json::Value;

use super::table::Printer;
use super::typed::Rules;
use super::zero::fill;
use super::{Kind, Part};
use crate::validation::Field;

pub fn kind() -> Kind {
    Kind::of::<ControllerRevision>()
}

/// As kubectl names an object: `daemonset.apps/agent`.
fn controller(revision: &ControllerRevision) -> String {
    let Some(owner) = revision.controller() else { return "<none>".to_owned() };
    let group = owner.api_version.split_once('/').map(|(group, _)| format!(".{group}")).unwrap_or_default();
    format!("{}{group}/{}", owner.kind.to_lowercase(), owner.name)
}

impl Rules for ControllerRevision {
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::text("Controller", "The object whose state it records.", |revision, _| controller(revision).into()),
        Printer::<Self>::integer("Revision", "Its place in that object's history.", |revision, _| {
            revision.revision.unwrap_or(0).into()
        }),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        fill(&mut self.revision, 0);
    }

    fn validate(&self, at: Field) {
        at.child("revision").non_negative(self.revision);
        match self.data.0 {
            Value::Object(_) => {}
            Value::Null => at.child("data").required("data is mandatory"),
            _ => at.child("data").required("data must be a valid JSON object"),
        }
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        at.child("revision").non_negative(self.revision);
        at.child("data").immutable(&self.data, &old.data);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::tests::{Draft, NONE};

    #[test]
    fn the_data_is_an_object_and_only_the_number_may_change() {
        let create = |fields| Draft::create("ControllerRevision", "{}", fields);
        assert_eq!(create("revision: -1").errors(), ["revision Invalid", "data Required"]);
        assert_eq!(create("data: [1]").errors(), ["data Required"]);
        let draft = create("data: {a: 1}");
        assert_eq!(draft.errors(), NONE);
        assert_eq!(draft.update(Part::Main, "revision: 2").1, NONE);
        assert_eq!(draft.update(Part::Main, "data: {a: 2}").1, ["data Invalid"]);
    }
}
