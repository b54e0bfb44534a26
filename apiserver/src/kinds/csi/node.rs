//! CSINodes: the drivers on a node.

use std::collections::{HashMap, HashSet};

use coracle_model::claim::VOLUME_MODES;
use k8s_openapi::api::storage::v1::{CSINode, CSINodeDriver, StorageHealth};

use super::validate_driver_name;
use crate::kinds::Part;
use crate::kinds::parts::{Status, status};
use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Items, Text};
use crate::validation::{Field, syntax};

const MAX_ID_BYTES: usize = 256;
const MAX_CONDITIONS: usize = 16;

impl Rules for CSINode {
    const STATUS: Option<Status<Self>> = status!(None);
    const NAMESPACED: bool = false;
    const STORED_ONLY: Option<&'static str> = Some("The scheduler applies no limit on a node's volumes");
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::integer("Drivers", "How many drivers it has.", |node, _| node.spec.drivers.len().into()),
        Printer::AGE,
    ];

    fn validate(&self, at: Field) {
        let mut names = HashSet::new();
        for (at, driver) in at.each("spec.drivers", &self.spec.drivers) {
            validate_driver(driver, at);
            at.child("name").unique(&driver.name, &mut names);
        }
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        if part == Part::Status {
            let reports = self.status.as_ref().map_or(&[][..], |status| status.storage_health.items());
            let mut names = HashSet::new();
            for (at, report) in at.each("status.storageHealth", reports) {
                at.unique(&report.name, &mut names);
                validate_health(report, at);
            }
            return;
        }
        self.validate(at);
        let known: HashMap<_, _> = old.spec.drivers.iter().map(|driver| (&driver.name, driver)).collect();
        for driver in &self.spec.drivers {
            // Only how many volumes it can take may change.
            let is_changed =
                |old: &&CSINodeDriver| old.node_id != driver.node_id || old.topology_keys != driver.topology_keys;
            if known.get(&driver.name).is_some_and(is_changed) {
                at.child("spec.drivers").invalid(driver, "field is immutable");
            }
        }
    }
}

fn validate_driver(driver: &CSINodeDriver, at: Field) {
    validate_driver_name(&driver.name, at.child("name"));
    if at.child("nodeID").present(&driver.node_id) && driver.node_id.len() > MAX_ID_BYTES {
        at.child("nodeID").invalid(&driver.node_id, format!("must be {MAX_ID_BYTES} characters or less"));
    }
    at.child("allocatable.count").non_negative(driver.allocatable.as_ref().and_then(|volumes| volumes.count));
    let mut keys = HashSet::new();
    for key in driver.topology_keys.items() {
        at.present(key);
        at.unique(key, &mut keys);
        at.follows(key, syntax::qualified_name);
    }
}

fn validate_health(report: &StorageHealth, at: Field) {
    validate_driver_name(&report.name, at.child("name"));
    at.child("healthConditions").max_items(report.health_conditions.items().len(), MAX_CONDITIONS);
    for (at, condition) in at.each("healthConditions", report.health_conditions.items()) {
        at.child("status").one_of(&condition.status, &["StorageDegraded", "StorageUnreachable"]);
        at.child("reason").present_and_follows(&condition.reason, syntax::condition_reason);
        at.child("reason").max_bytes(condition.reason.len(), 256);
        at.child("message").max_bytes(condition.message.text().len(), 1024);
        let modes = ["ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"];
        at.child("accessMode").one_of_if_set(&condition.access_mode, &modes);
        at.child("volumeMode").one_of_if_set(&condition.volume_mode, VOLUME_MODES);
    }
}
