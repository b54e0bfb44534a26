//! What most kinds do before a write, which they declare: keep the status and the rest from each other's writers, and
//! count the changes to the spec.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Part;

/// Made by [`status!`].
pub struct Status<K> {
    pub reset: fn(&mut K),
    pub keep_other: fn(Part, &mut K, &K),
}

/// Whether an object differs from its old self in a way that its controller must see.
pub type Differs<K> = fn(&K, &K) -> bool;

/// A status that only its subresource writes, given its value in a new object.
macro_rules! status {
    ($new:expr) => {
        Some($crate::kinds::parts::Status {
            reset: |it| it.status = $new,
            keep_other: |part, it, old| {
                $crate::kinds::parts::keep_other(part, (&mut it.spec, &old.spec), (&mut it.status, &old.status));
            },
        })
    };
}

/// A generation that counts the changes to these fields.
macro_rules! generation {
    ($($($field:ident).+),+) => {
        Some(|new, old| $(new.$($field).+ != old.$($field).+)||+)
    };
}

pub(super) use {generation, status};

/// Restores whichever of the spec and the status lies outside `part`. Each comes with its old value.
pub fn keep_other<S: Clone, T: Clone>(part: Part, spec: (&mut S, &S), status: (&mut T, &T)) {
    match part {
        Part::Status => spec.0.clone_from(spec.1),
        _ => status.0.clone_from(status.1),
    }
}

/// For the kinds whose status writers may not touch the metadata either.
pub fn keep_metadata(part: Part, meta: &mut ObjectMeta, old: &ObjectMeta) {
    if part == Part::Status {
        meta.labels.clone_from(&old.labels);
        meta.annotations.clone_from(&old.annotations);
        meta.finalizers.clone_from(&old.finalizers);
        meta.owner_references.clone_from(&old.owner_references);
    }
}
