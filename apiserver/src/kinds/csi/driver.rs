//! CSIDrivers: what a driver needs from Kubernetes.

use std::collections::HashSet;

use k8s_openapi::api::storage::v1::{CSIDriver, TokenRequest};

use crate::kinds::Part;
use crate::kinds::table::{self, Printer};
use crate::kinds::typed::{Rules, advance_generation};
use crate::kinds::zero::{Items, fill};
use crate::validation::Field;

impl Rules for CSIDriver {
    const NAMESPACED: bool = false;
    const STORED_ONLY: Option<&'static str> = Some("No kubelet calls a CSI driver");
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::boolean("AttachRequired", "Whether a volume is attached before it is mounted.", |it, _| {
            it.spec.attach_required.into()
        }),
        Printer::<Self>::boolean("PodInfoOnMount", "Whether it is told which pod a mount is for.", |it, _| {
            it.spec.pod_info_on_mount.into()
        }),
        Printer::<Self>::boolean("StorageCapacity", "Whether it publishes its capacity.", |it, _| {
            it.spec.storage_capacity.into()
        }),
        Printer::<Self>::text("TokenRequests", "The audiences of the tokens that it needs.", |it, _| {
            let Some(requests) = &it.spec.token_requests else { return "<unset>".into() };
            Vec::from_iter(requests.iter().map(|request| request.audience.as_str())).join(",").into()
        }),
        Printer::<Self>::boolean("RequiresRepublish", "Whether a mount is repeated from time to time.", |it, _| {
            it.spec.requires_republish.into()
        }),
        Printer::<Self>::text("Modes", "The kinds of volume that it provides.", |it, _| {
            table::or(&it.spec.volume_lifecycle_modes.items().join(","), "<none>")
        }),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        let spec = &mut self.spec;
        fill(&mut spec.attach_required, true);
        fill(&mut spec.pod_info_on_mount, false);
        fill(&mut spec.storage_capacity, false);
        fill(&mut spec.requires_republish, false);
        fill(&mut spec.se_linux_mount, false);
        fill(&mut spec.fs_group_policy, "ReadWriteOnceWithFSType");
        fill(&mut spec.volume_lifecycle_modes, ["Persistent".to_owned()]);
    }

    fn prepare_update(&mut self, _: Part, old: &Self) {
        if self.spec != old.spec {
            advance_generation(&mut self.metadata);
        }
    }

    fn validate(&self, at: Field) {
        let (spec, at) = (&self.spec, at.child("spec"));
        at.child("fsGroupPolicy").one_of_if_set(&spec.fs_group_policy, &["File", "None", "ReadWriteOnceWithFSType"]);
        validate_tokens(spec.token_requests.items(), at);
        for mode in spec.volume_lifecycle_modes.items() {
            at.child("volumeLifecycleModes").one_of(mode, &["Persistent", "Ephemeral"]);
        }
        if let Some(period @ ..10) = spec.node_allocatable_update_period_seconds {
            at.child("nodeAllocatableUpdatePeriodSeconds")
                .invalid(period, "must be greater than or equal to 10 seconds");
        }
        if let (Some(flag), None) = (spec.service_account_token_in_secrets, &spec.token_requests) {
            at.child("serviceAccountTokenInSecrets")
                .invalid(flag, "serviceAccountTokenInSecrets is set but no tokenRequests are specified");
        }
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        self.validate(at);
        // Upstream's error has this misspelling.
        at.child("spec.attachedRequired").immutable(self.spec.attach_required, old.spec.attach_required);
        at.child("spec.volumeLifecycleModes")
            .immutable(&self.spec.volume_lifecycle_modes, &old.spec.volume_lifecycle_modes);
    }
}

fn validate_tokens(requests: &[TokenRequest], at: Field) {
    let mut audiences = HashSet::new();
    for (at, request) in at.each("tokenRequests", requests) {
        at.child("audience").unique(&request.audience, &mut audiences);
        let (Some(seconds), at) = (request.expiration_seconds, at.child("expirationSeconds")) else { continue };
        if seconds < 600 {
            at.invalid(seconds, "may not specify a duration less than 10 minutes");
        } else if seconds > 1 << 32 {
            at.invalid(seconds, "may not specify a duration larger than 2^32 seconds");
        }
    }
}
