//! What a driver offers: room in a StorageClass, and sets of attributes that a volume can be changed to.

use k8s_openapi::api::storage::v1::{CSIStorageCapacity, VolumeAttributesClass};

use crate::kinds::Part;
use crate::kinds::storage::class::validate_parameters;
use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::Entries;
use crate::validation::{Field, resources, selector, syntax};

impl Rules for CSIStorageCapacity {
    const STORED_ONLY: Option<&'static str> = Some("The scheduler assumes that there is room");
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::date("Created At", "When it was created.", |it, _| {
            serde_json::json!(it.metadata.creation_timestamp)
        }),
    ];

    fn validate(&self, at: Field) {
        self.node_topology.iter().for_each(|nodes| selector::validate(nodes, at.child("nodeTopology")));
        at.child("storageClassName").follows(&self.storage_class_name, syntax::dns_subdomain);
        self.capacity.iter().for_each(|room| resources::amount("storage", room, at.child("capacity")));
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        self.validate(at);
        at.child("nodeTopology").immutable(&self.node_topology, &old.node_topology);
        at.child("storageClassName").immutable(&self.storage_class_name, &old.storage_class_name);
    }
}

impl Rules for VolumeAttributesClass {
    const NAMESPACED: bool = false;
    const STORED_ONLY: Option<&'static str> = Some("No volume is given its attributes");
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("DriverName", "The driver that reads it.", |class, _| class.driver_name.as_str().into()),
        Printer::AGE,
    ];

    fn validate(&self, at: Field) {
        at.child("driverName")
            .present_and_follows(&self.driver_name, |name| syntax::qualified_name(&name.to_lowercase()));
        if self.parameters.is_none() {
            at.child("parameters").required("must contain at least one key/value pair");
        }
        validate_parameters(self.parameters.entries(), at.child("parameters"));
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        if self.driver_name != old.driver_name {
            at.child("driverName").forbidden("updates to driverName are forbidden.");
        }
        if self.parameters != old.parameters {
            at.child("parameters").forbidden("updates to parameters are forbidden.");
        }
        self.validate(at);
    }
}
