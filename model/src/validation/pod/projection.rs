//! Volumes whose files come from the API: Secrets, ConfigMaps, the pod's own fields, and mixtures of them.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{
    ClusterTrustBundleProjection, DownwardAPIVolumeFile, KeyToPath, ProjectedVolumeSource,
    ServiceAccountTokenProjection, Volume, VolumeProjection,
};

use super::{count_set, environment};
use crate::validation::{Field, syntax};
use crate::zero::{Items, Text};

pub fn validate(volume: &Volume, at: Field) {
    if let Some(secret) = &volume.secret {
        at.child("secret.secretName").present(secret.secret_name.text());
        mode(secret.default_mode, at.child("secret.defaultMode"));
        keys(secret.items.items(), at.child("secret"));
    }
    if let Some(map) = &volume.config_map {
        at.child("configMap.name").present(&map.name);
        mode(map.default_mode, at.child("configMap.defaultMode"));
        keys(map.items.items(), at.child("configMap"));
    }
    if let Some(downward) = &volume.downward_api {
        mode(downward.default_mode, at.child("downwardAPI.defaultMode"));
        downward.items.items().iter().for_each(|file| downward_file(file, at.child("downwardAPI")));
    }
    if let Some(projected) = &volume.projected {
        mixture(projected, at.child("projected"));
    }
}

fn mode(mode: Option<i32>, at: Field) {
    if let Some(mode) = mode.filter(|mode| !(0..=0o777).contains(mode)) {
        at.invalid(mode, "must be a number between 0 and 0777 (octal), both inclusive");
    }
}

fn keys(items: &[KeyToPath], at: Field) {
    for (at, item) in at.each("items", items) {
        at.child("key").present(&item.key);
        at.child("path").present_and_follows(&item.path, syntax::projected_path);
        mode(item.mode, at.child("mode"));
    }
}

fn downward_file(file: &DownwardAPIVolumeFile, at: Field) {
    at.child("path").present_and_follows(&file.path, syntax::projected_path);
    match (&file.field_ref, &file.resource_field_ref) {
        (Some(field), resource) => {
            environment::field_ref(field, environment::FILE_FIELDS, at.child("fieldRef"));
            if resource.is_some() {
                at.invalid("resource", "fieldRef and resourceFieldRef can not be specified simultaneously");
            }
        }
        (None, Some(resource)) => {
            at.child("resourceFieldRef.containerName").present(resource.container_name.text());
            environment::resource_ref(resource, at.child("resourceFieldRef"));
        }
        (None, None) => at.required("one of fieldRef and resourceFieldRef is required"),
    }
    mode(file.mode, at.child("mode"));
}

fn mixture(volume: &ProjectedVolumeSource, at: Field) {
    mode(volume.default_mode, at.child("defaultMode"));
    let mut taken = HashSet::new();
    for (source_at, source) in at.each("sources", volume.sources.items()) {
        ingredient(source, source_at);
        if source.service_account_token.as_ref().is_some_and(|token| token.path.is_empty()) {
            at.child("path").required("");
        }
        for path in paths(source).filter(|path| !path.is_empty() && !taken.insert(*path)) {
            at.invalid(path, "conflicting duplicate paths");
        }
    }
}

fn paths(source: &VolumeProjection) -> impl Iterator<Item = &String> {
    let secret_keys = source.secret.iter().flat_map(|secret| secret.items.items());
    let map_keys = source.config_map.iter().flat_map(|map| map.items.items());
    let fields = source.downward_api.iter().flat_map(|downward| downward.items.items());
    let bundle = source.cluster_trust_bundle.iter().map(|bundle| &bundle.path);
    secret_keys.chain(map_keys).map(|key| &key.path).chain(fields.map(|file| &file.path)).chain(bundle)
}

fn ingredient(source: &VolumeProjection, at: Field) {
    if let Some(secret) = &source.secret {
        at.child("secret.name").present(&secret.name);
        keys(secret.items.items(), at.child("secret"));
    }
    if let Some(map) = &source.config_map {
        at.child("configMap.name").present(&map.name);
        keys(map.items.items(), at.child("configMap"));
    }
    for file in source.downward_api.iter().flat_map(|downward| downward.items.items()) {
        downward_file(file, at.child("downwardAPI"));
    }
    if let Some(projection) = &source.service_account_token {
        token(projection, at.child("serviceAccountToken"));
    }
    if let Some(bundle) = &source.cluster_trust_bundle {
        trust_bundle(bundle, at.child("clusterTrustBundle"));
    }
    if let Some(certificate) = &source.pod_certificate {
        at.child("podCertificate.signerName").present(&certificate.signer_name);
        let key_types = ["RSA3072", "RSA4096", "ECDSAP256", "ECDSAP384", "ECDSAP521", "ED25519"];
        at.child("podCertificate.keyType").one_of(&certificate.key_type, &key_types);
    }
    let kinds = count_set([
        source.secret.is_some(),
        source.config_map.is_some(),
        source.downward_api.is_some(),
        source.service_account_token.is_some(),
        source.cluster_trust_bundle.is_some(),
        source.pod_certificate.is_some(),
    ]);
    if kinds > 1 {
        at.forbidden("may not specify more than 1 volume type per source");
    }
}

fn token(token: &ServiceAccountTokenProjection, at: Field) {
    at.child("path").follows(&token.path, syntax::projected_path);
    let at = at.child("expirationSeconds");
    match token.expiration_seconds {
        Some(seconds) if seconds < 600 => at.invalid(seconds, "may not specify a duration less than 10 minutes"),
        Some(seconds) if seconds > 1 << 32 => {
            at.invalid(seconds, "may not specify a duration larger than 2^32 seconds")
        }
        _ => {}
    }
}

fn trust_bundle(bundle: &ClusterTrustBundleProjection, at: Field) {
    match (&bundle.name, &bundle.signer_name) {
        (Some(_), Some(_)) => at.invalid(bundle, "only one of name and signerName may be used"),
        (None, None) => at.required("either name or signerName must be specified"),
        _ => {}
    }
    at.child("path").present_and_follows(&bundle.path, syntax::projected_path);
}
