//! Gives a pod some time on a failing node before it is evicted.

use coracle_api::taint;
use k8s_openapi::api::core::v1::{PodSpec, Toleration};

use super::Admission;
use crate::kinds::zero::Text;

pub fn admit(spec: &mut PodSpec, settings: &Admission) {
    let tolerations = spec.tolerations.get_or_insert_default();
    for (key, seconds) in [
        (taint::NOT_READY, settings.default_not_ready_toleration_seconds),
        (taint::UNREACHABLE, settings.default_unreachable_toleration_seconds),
    ] {
        let covers = |own: &Toleration| {
            [key, ""].contains(&own.key.text()) && [taint::NO_EXECUTE, ""].contains(&own.effect.text())
        };
        if !tolerations.iter().any(covers) {
            tolerations.push(Toleration {
                key: Some(key.into()),
                operator: Some("Exists".into()),
                effect: Some(taint::NO_EXECUTE.into()),
                toleration_seconds: Some(seconds),
                value: None,
            });
        }
    }
}
