//! PersistentVolumes.

use coracle_api::storage::{Terms, VolumeExt};
use coracle_api::{ObjectExt, time};
use coracle_model::claim::{VOLUME_MODES, validate_access_modes, validate_class_name};
use coracle_model::pod::defaults::round_to_milli;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeSpec, PersistentVolumeStatus};

use super::{access_modes_cell, class_annotation_warning, ignored};
use crate::kinds::parts::{Status, status};
use crate::kinds::table::{self, Printer};
use crate::kinds::typed::Rules;
use crate::kinds::zero::{Entries, Items, Text, fill};
use crate::kinds::{Kind, Part, Subresource, compatibility};
use crate::validation::pod::{persistent_sources, validate_persistent_source};
use crate::validation::{Field, resources, selector};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["pv".into()],
        subresources: vec![Subresource::Status],
        delete_returns_object: true,
        ..Kind::of::<PersistentVolume>()
    }
}

impl Rules for PersistentVolume {
    const STATUS: Option<Status<Self>> = status!(None);
    const NAMESPACED: bool = false;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Capacity", "Its size.", |volume, _| volume.size().to_string().into()),
        Printer::<Self>::text("Access Modes", "How it can be mounted.", |volume, _| {
            access_modes_cell(volume.access_modes())
        }),
        Printer::<Self>::text("Reclaim Policy", "What happens once its claim is gone.", |volume, _| {
            volume.reclaim_policy().into()
        }),
        Printer::<Self>::text("Status", "Whether it has a claim.", |volume, _| {
            if volume.is_terminating() { "Terminating" } else { volume.phase() }.into()
        }),
        Printer::<Self>::text("Claim", "Its claim.", |volume, _| {
            volume.claim_key().map(|key| format!("{}/{}", key.namespace, key.name)).unwrap_or_default().into()
        }),
        Printer::<Self>::text("StorageClass", "Its class.", |volume, _| volume.class().into()),
        Printer::<Self>::text("VolumeAttributesClass", "Its attributes.", |volume, _| {
            table::or(volume.attributes_class(), "<unset>")
        }),
        Printer::<Self>::text("Reason", "Why it has failed.", |volume, _| {
            volume.status.as_ref().map_or("", |status| status.reason.text()).into()
        }),
        Printer::AGE,
        Printer::<Self>::text("VolumeMode", "A file system or a device.", |volume, _| volume.volume_mode().into())
            .wide(),
    ];

    fn set_defaults(&mut self) {
        fill(&mut self.status.get_or_insert_default().phase, "Pending");
        let spec = self.spec.get_or_insert_default();
        fill(&mut spec.persistent_volume_reclaim_policy, "Retain");
        fill(&mut spec.volume_mode, "Filesystem");
        round_to_milli(&mut spec.capacity);
        default_source(spec);
    }

    fn prepare_create(&mut self) {
        self.status = Some(PersistentVolumeStatus {
            phase: Some("Pending".into()),
            last_phase_transition_time: Some(time::stamp(Timestamp::now())),
            ..PersistentVolumeStatus::default()
        });
    }

    fn prepare_update(&mut self, part: Part, old: &Self) {
        if part != Part::Status {
            return;
        }
        let (Some(status), Some(old)) = (&mut self.status, &old.status) else { return };
        let (since, before) = (&mut status.last_phase_transition_time, &old.last_phase_transition_time);
        if since.is_none() || since == before {
            *since = if status.phase == old.phase { before.clone() } else { Some(time::stamp(Timestamp::now())) };
        }
    }

    fn validate(&self, at: Field) {
        let (Some(spec), at) = (&self.spec, at.child("spec")) else { return };
        if self.access_modes().is_empty() {
            at.child("accessModes").required("");
        }
        validate_access_modes(self.access_modes(), at.child("accessModes"));
        validate_capacity(spec, at.child("capacity"));
        let policy = at.child("persistentVolumeReclaimPolicy");
        policy.one_of(self.reclaim_policy(), &["Delete", "Recycle", "Retain"]);
        validate_affinity(spec, at.child("nodeAffinity"));
        validate_persistent_source(spec, at);
        let is_root = |path: &str| path.starts_with('/') && path.split('/').all(|part| matches!(part, "" | "."));
        if self.reclaim_policy() == "Recycle" && spec.host_path.as_ref().is_some_and(|host| is_root(&host.path)) {
            policy.forbidden("may not be 'recycle' for a hostPath mount of '/'");
        }
        validate_class_name(&spec.storage_class_name, at.child("storageClassName"));
        at.child("volumeMode").one_of(self.volume_mode(), VOLUME_MODES);
        if let Some(name) = &spec.volume_attributes_class_name {
            if name.is_empty() {
                at.child("volumeAttributesClassName").required("an empty string is disallowed");
            }
            validate_class_name(&spec.volume_attributes_class_name, at.child("volumeAttributesClassName"));
            if spec.csi.is_none() {
                at.child("csi").required("has to be specified when using volumeAttributesClassName");
            }
        }
    }

    fn validate_update(&self, part: Part, old: &Self, at: Field) {
        let (Some(spec), Some(old), Part::Main) = (&self.spec, &old.spec, part) else { return };
        self.validate(at);
        if source(spec) != source(old) {
            at.child("spec.persistentvolumesource")
                .forbidden("spec.persistentvolumesource is immutable after creation");
        }
        at.child("volumeMode").immutable(&spec.volume_mode, &old.volume_mode);
        if old.node_affinity.is_some() {
            at.child("nodeAffinity").immutable(&spec.node_affinity, &old.node_affinity);
        }
        if old.volume_attributes_class_name.is_some() && spec.volume_attributes_class_name.is_none() {
            at.child("spec.volumeAttributesClassName").forbidden("update from non-nil value to nil is forbidden");
        }
    }

    fn warnings(&self, old: Option<&Self>) -> Vec<String> {
        let Some(spec) = &self.spec else { return Vec::new() };
        let recycles = |volume: &Self| volume.reclaim_policy() == "Recycle";
        let policy = ignored([("spec.persistentVolumeReclaimPolicy", recycles(self) && !old.is_some_and(recycles))]);
        if old.is_some() {
            return policy.collect();
        }
        let remote = persistent_sources(spec).into_iter().filter(|name| !matches!(*name, "hostPath" | "local"));
        let others = [
            ("spec.mountOptions", !spec.mount_options.items().is_empty()),
            ("spec.volumeMode", self.volume_mode() == "Block"),
        ];
        (class_annotation_warning(self).into_iter().chain(policy).chain(ignored(others)))
            .chain(remote.map(|name| compatibility::warning(&format!("spec.{name}"))))
            .collect()
    }
}

/// The spec without all that is not its source.
fn source(spec: &PersistentVolumeSpec) -> PersistentVolumeSpec {
    PersistentVolumeSpec {
        access_modes: None,
        capacity: None,
        claim_ref: None,
        mount_options: None,
        node_affinity: None,
        persistent_volume_reclaim_policy: None,
        storage_class_name: None,
        volume_attributes_class_name: None,
        volume_mode: None,
        ..spec.clone()
    }
}

fn default_source(spec: &mut PersistentVolumeSpec) {
    if let Some(host) = &mut spec.host_path {
        fill(&mut host.type_, "");
    }
    if let Some(iscsi) = &mut spec.iscsi {
        fill(&mut iscsi.iscsi_interface, "default");
    }
    if let Some(rbd) = &mut spec.rbd {
        fill(&mut rbd.pool, "rbd");
        fill(&mut rbd.user, "admin");
        fill(&mut rbd.keyring, "/etc/ceph/keyring");
    }
    if let Some(disk) = &mut spec.azure_disk {
        fill(&mut disk.caching_mode, "ReadWrite");
        fill(&mut disk.kind, "Shared");
        fill(&mut disk.fs_type, "ext4");
        fill(&mut disk.read_only, false);
    }
    if let Some(disk) = &mut spec.scale_io {
        fill(&mut disk.storage_mode, "ThinProvisioned");
        fill(&mut disk.fs_type, "xfs");
    }
}

fn validate_capacity(spec: &PersistentVolumeSpec, at: Field) {
    let capacity = spec.capacity.entries();
    if capacity.is_empty() {
        at.required("");
    }
    if !capacity.keys().eq(["storage"]) {
        at.not_supported(&spec.capacity, &["storage"]);
    }
    for (name, amount) in capacity {
        let value = resources::parsed(amount).value();
        if value < 0 {
            at.key(name).invalid(value, "must be a valid resource quantity");
        }
        if value <= 0 {
            at.key(name).invalid(amount, "must be greater than zero");
        }
    }
}

fn validate_affinity(spec: &PersistentVolumeSpec, at: Field) {
    match spec.node_affinity.as_ref().map(|affinity| &affinity.required) {
        None if spec.local.is_some() => at.required("Local volume requires node affinity"),
        None => {}
        Some(None) => at.child("required").required("must specify required node constraints"),
        Some(Some(required)) => {
            if required.node_selector_terms.is_empty() {
                at.child("required.nodeSelectorTerms").required("must have at least one node selector term");
            }
            for (at, term) in at.each("required.nodeSelectorTerms", &required.node_selector_terms) {
                selector::node_term(term, true, at);
            }
        }
    }
}
