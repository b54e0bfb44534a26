//! PriorityClasses: names for the priorities that pods may have.

use coracle_api::ObjectExt;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use serde_json::{Value, json};

use super::table::Printer;
use super::typed::Rules;
use super::zero::{Text, fill};
use super::{Kind, Part};
use crate::validation::Field;

pub const DEFAULT_PREEMPTION_POLICY: &str = "PreemptLowerPriority";
const HIGHEST_USER_VALUE: i32 = 1_000_000_000;
/// Each one's name, value and description.
const SYSTEM_CLASSES: [(&str, i32, &str); 2] = [
    (
        "system-cluster-critical",
        2_000_000_000,
        "Used for system critical pods that must run in the cluster, but can be moved to another node if necessary.",
    ),
    (
        "system-node-critical",
        2_000_001_000,
        "Used for system critical pods that must not be moved from their current node.",
    ),
];

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["pc".into()],
        system_objects: system_classes,
        why_undeletable: |name| system_value(name).map(|_| "this is a system priority class and cannot be deleted"),
        ..Kind::of::<PriorityClass>()
    }
}

fn system_classes() -> Vec<Value> {
    let class = |(name, value, about)| json!({"metadata": {"name": name}, "value": value, "description": about});
    SYSTEM_CLASSES.map(class).into()
}

fn system_value(name: &str) -> Option<i32> {
    SYSTEM_CLASSES.iter().find(|(known, ..)| *known == name).map(|(_, value, _)| *value)
}

impl Rules for PriorityClass {
    const NAMESPACED: bool = false;
    const FINALIZERS_NEED_DOMAIN: bool = false;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::integer("Value", "The priority of the class's pods.", |class, _| {
            class.value.unwrap_or(0).into()
        }),
        Printer::<Self>::boolean("Global-Default", "Whether pods that name no class have this one.", |class, _| {
            (class.global_default == Some(true)).into()
        }),
        Printer::AGE,
        Printer::<Self>::text("PreemptionPolicy", "Whether its pods may displace others.", |class, _| {
            class.preemption_policy.text().into()
        }),
    ];

    fn set_defaults(&mut self) {
        fill(&mut self.value, 0);
        fill(&mut self.preemption_policy, DEFAULT_PREEMPTION_POLICY);
    }

    fn prepare_create(&mut self) {
        self.metadata.generation = Some(1);
    }

    fn validate(&self, at: Field) {
        if self.name().starts_with("system-") {
            if let Some(why) = unlike_system_class(self) {
                at.child("metadata.name").forbidden(format!(
                    "priority class names with 'system-' prefix are reserved for system use only. error: {why}"
                ));
            }
        } else if self.value > Some(HIGHEST_USER_VALUE) {
            at.child("value")
                .forbidden(format!("maximum allowed value of a user defined priority is {HIGHEST_USER_VALUE}"));
        }
        at.child("preemptionPolicy")
            .present_and_one_of(self.preemption_policy.text(), &[DEFAULT_PREEMPTION_POLICY, "Never"]);
    }

    fn validate_update(&self, _part: Part, old: &Self, at: Field) {
        if self.value != old.value {
            at.child("value").forbidden("may not be changed in an update.");
        }
        at.child("preemptionPolicy").immutable(&self.preemption_policy, &old.preemption_policy);
    }
}

fn unlike_system_class(class: &PriorityClass) -> Option<String> {
    let name = class.name();
    match system_value(name) {
        None => Some(format!("{name} is not a known system priority class")),
        Some(value) if class.value != Some(value) => Some(format!("value of {name} PriorityClass must be {value}")),
        Some(_) if class.global_default == Some(true) => {
            Some(format!("globalDefault of {name} PriorityClass must be false"))
        }
        Some(_) => None,
    }
}
