//! A new pod's AppArmor annotations are copied to the fields that replaced them.

use coracle_model::pod::{APP_ARMOR_PREFIX, all_containers_mut, annotated_profile};
use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub fn copy_annotations(spec: &mut PodSpec, meta: &ObjectMeta) {
    let Some(annotations) = meta.annotations.as_ref() else { return };
    if spec.os.as_ref().is_some_and(|os| os.name == "windows") {
        return;
    }
    let shared = spec.security_context.as_ref().and_then(|context| context.app_armor_profile.clone());
    for container in all_containers_mut(spec) {
        let profile =
            annotations.get(&format!("{APP_ARMOR_PREFIX}{}", container.name)).and_then(|it| annotated_profile(it));
        if let Some(profile) = profile.filter(|profile| Some(profile) != shared.as_ref()) {
            container.security_context.get_or_insert_default().app_armor_profile.get_or_insert(profile);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kinds::tests::{Draft, assert_mistakes};

    const POD: &str = "spec: {containers: [{name: a, image: b}]}";

    #[test]
    fn the_old_annotations_are_validated_and_copied() {
        let key = "container.apparmor.security.beta.kubernetes.io";
        let pod = Draft::create("Pod", POD, &format!("metadata: {{annotations: {{{key}/a: localhost/strict}}}}"));
        let expected = json!({"type": "Localhost", "localhostProfile": "strict"});
        assert_eq!(pod.at("/spec/containers/0/securityContext/appArmorProfile"), expected);
        let cases: [(&str, &str); 2] = [
            (
                &format!("metadata: {{annotations: {{{key}/b: unconfined}}}}"),
                &format!("metadata.annotations[{key}/b] Invalid"),
            ),
            (
                "metadata: {annotations: {seccomp.security.alpha.kubernetes.io/pod: strict}}",
                "metadata.annotations.seccomp.security.alpha.kubernetes.io/pod Invalid",
            ),
        ];
        assert_mistakes("Pod", POD, &cases);
    }
}
