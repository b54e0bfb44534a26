//! A claim that has no volume.

use coracle_api::ObjectExt;
use coracle_api::storage::{self, ClaimExt, SELECTED_NODE, Terms};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;

use super::{component, follow};
use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::facts::{Facts, named, subject_of};
use crate::explain::why::{template, words};

pub fn examine(facts: &Facts, claim: &PersistentVolumeClaim) -> Option<Finding> {
    let (subject, volume) = (subject_of(claim), claim.volume_name().map(|name| named::<PersistentVolume>("", name)));
    match (claim.phase(), &volume) {
        ("Bound", Some(volume)) => return Some(Finding::Fine(format!("It is bound to {volume}."))),
        ("Lost", Some(volume)) => {
            let fix = facts.act("Delete the claim, and create it again.", "delete", &subject, "");
            let lost = Cause::new(Code::ClaimLost, &subject, format!("It has lost its volume, {volume}."));
            return Some(lost.fix(fix.losing("The new one starts empty.")).into());
        }
        _ => {}
    }
    let classes = facts.all::<StorageClass>("");
    let class = classes.unwrap_or_default().iter().find(|class| class.name() == claim.class());
    let selected = claim.annotation(SELECTED_NODE);
    if volume.is_none() && selected.is_none() && class.is_some_and(|class| storage::waits_for_consumer(class)) {
        return Some(Finding::Fine("It gets a volume when a pod that uses it is given a node.".to_owned()));
    }

    let unbound = |why: String| Cause::new(Code::ClaimUnbound, &subject, format!("It has no volume: {why}."));
    let list_volumes = || facts.kubectl("Compare it with the volumes that exist.", "get persistentvolumes").reading();
    let cause = match (&volume, class, classes) {
        (Some(volume), ..) => {
            unbound(format!("it asks for {volume}, and has not got it")).because(follow(facts, volume))
        }
        (None, Some(class), _) if class.provisioner != "kubernetes.io/no-provisioner" => {
            unbound(format!("the provisioner {} has not made one", class.provisioner))
                .because(selected.and_then(|node| component::kubelet(facts, node)))
        }
        (None, None, Some(classes)) => {
            let why = match claim.class() {
                "" => "it names no StorageClass, and no existing volume suits it".to_owned(),
                name => format!("there is no StorageClass {name}"),
            };
            let names = words::list(classes.iter().map(|class| class.name()));
            let fix = template::recreate(facts, "Give the claim a storageClassName that exists.", &subject);
            unbound(why).detail(words::quote("The classes are", Some(&names))).fixes((!names.is_empty()).then_some(fix))
        }
        _ => unbound("no existing volume suits it".to_owned()),
    };
    let look = (cause.fixes.is_empty() && cause.causes.is_empty()).then(list_volumes);
    let last = facts.events(claim).first().map(|event| event.message);
    Some(
        cause
            .detail(words::quote("Its last event", last))
            .because(component::controller_manager(facts))
            .fixes(look)
            .into(),
    )
}
