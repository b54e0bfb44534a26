//! Gives an Ingress that names no class the default one.

use std::cmp::Reverse;

use coracle_api::ObjectExt;
use k8s_openapi::api::networking::v1::Ingress;

use super::Lookup;
use crate::kinds::networking::{CLASS_ANNOTATION, is_default};

pub fn admit(ingress: &mut Ingress, cluster: &dyn Lookup) {
    let is_annotated = ingress.annotation(CLASS_ANNOTATION).is_some();
    let spec = ingress.spec.get_or_insert_default();
    if spec.ingress_class_name.is_none() && !is_annotated {
        let defaults = cluster.ingress_classes().into_iter().filter(is_default);
        let newest = defaults.min_by_key(|class| (Reverse(class.created()), class.name().to_owned()));
        spec.ingress_class_name = newest.and_then(|class| class.metadata.name);
    }
}
