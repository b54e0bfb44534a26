//! Taints on devices, the rules that add them, and the tolerations that claims have.

use coracle_api::{age, time};
use jiff::Timestamp;
use k8s_openapi::api::resource::v1::{DeviceTaint, DeviceTaintRule, DeviceToleration};

use super::{list, names};
use crate::kinds::Part;
use crate::kinds::parts::{Differs, Status, generation, status};
use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Items, Text};
use crate::validation::{Field, conditions, syntax};

pub const MAX_TAINTS: usize = 16;
const MAX_CONDITIONS: usize = 8;
const EFFECTS: &[&str] = &["NoExecute", "NoSchedule", "None"];

pub fn set_defaults(taint: &mut DeviceTaint) {
    taint.time_added.get_or_insert_with(|| time::stamp(Timestamp::now()));
}

pub fn validate(taint: &DeviceTaint, at: Field) {
    at.child("key").follows(&taint.key, syntax::qualified_name);
    at.child("value").follows_if_set(&taint.value, syntax::label_value);
    at.child("effect").present_and_one_of(&taint.effect, EFFECTS);
}

/// `at` is what holds them.
pub fn validate_tolerations(tolerations: &[DeviceToleration], at: Field) {
    list(at, "tolerations", tolerations, MAX_TAINTS, |toleration, at| {
        at.child("key").follows_if_set(&toleration.key, syntax::qualified_name);
        match (toleration.operator.text(), toleration.value.text()) {
            ("Exists", "") => {}
            ("Exists", value) => at.child("value").invalid(value, "must be empty for operator `Exists`"),
            ("Equal", value) => at.child("value").follows(value, syntax::label_value),
            (other, _) => at.child("operator").not_supported(other, &["Equal", "Exists"]),
        }
        at.child("effect").one_of_if_set(&toleration.effect, EFFECTS);
    });
}

impl Rules for DeviceTaintRule {
    const STATUS: Option<Status<Self>> = status!(None);
    const STATUS_WRITES_METADATA: bool = false;
    const GENERATION: Option<Differs<Self>> = generation!(spec);
    const NAMESPACED: bool = false;
    const STORED_ONLY: Option<&'static str> = Some("No device is tainted, and no pod is evicted");
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Key", "The taint's key.", |rule, _| rule.spec.taint.key.as_str().into()),
        Printer::<Self>::text("Value", "The taint's value.", |rule, _| rule.spec.taint.value.text().into()),
        Printer::<Self>::text("Effect", "The taint's effect.", |rule, _| rule.spec.taint.effect.as_str().into()),
        Printer::<Self>::text("TimeAdded", "The time since it has had that effect.", |rule, now| {
            rule.spec.taint.time_added.as_ref().map(|added| age::since(added.0, now)).into()
        }),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        set_defaults(&mut self.spec.taint);
    }

    fn prepare_update(&mut self, _: Part, old: &Self) {
        let (taint, before) = (&mut self.spec.taint, &old.spec.taint);
        if taint.effect != before.effect && taint.time_added == before.time_added {
            taint.time_added = Some(time::stamp(Timestamp::now()));
        }
    }

    fn validate(&self, at: Field) {
        if let (Some(devices), at) = (&self.spec.device_selector, at.child("spec.deviceSelector")) {
            devices.driver.iter().for_each(|name| names::driver(name, at.child("driver")));
            devices.pool.iter().for_each(|name| names::pool(name, at.child("pool")));
            at.child("device").follows_if_set(&devices.device, syntax::dns_label);
        }
        validate(&self.spec.taint, at.child("spec.taint"));
        let reported = self.status.as_ref().map_or(&[][..], |status| status.conditions.items());
        at.child("status.conditions").max_items(reported.len(), MAX_CONDITIONS);
        conditions::validate(reported, at.child("status"));
    }
}
