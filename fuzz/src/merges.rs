//! Strategic merge and server-side apply, on pods.

use coracle_model::codec;
use coracle_model::ownership::{Owners, Schema, Scope, Versions, Write};
use coracle_model::schema::{self, Type};
use futures::FutureExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use crate::dice::Dice;
use crate::patch::{Patch, PatchType};

fn pod() -> &'static Type {
    schema::find("v1", "Pod").expect("a kind in the field table")
}

/// As it would be read from the store, if it would be accepted at all.
fn stored(object: Value) -> Option<Value> {
    let normal = codec::normalize(object, pod()).ok()?.value;
    Some(serde_json::from_slice(&codec::encode(&normal, pod())).expect("what was stored can be read"))
}

pub fn strategic(input: &[u8]) {
    let mut dice = Dice(input);
    let Some(mut object) = stored(dice.object(pod(), false)) else { return };
    for _ in 0..3 {
        let Ok(patch) = Patch::parse(PatchType::Strategic, dice.object(pod(), true).to_string().as_bytes()) else {
            continue;
        };
        object = patch.apply(object.clone(), pod()).ok().and_then(stored).unwrap_or(object);
    }
}

struct Pods;

impl Versions for Pods {
    fn schema(&self, api_version: &str) -> Option<Schema<'_>> {
        (api_version == "v1").then(|| Schema::built_in(pod()))
    }

    async fn convert(&self, _: &Value, to: &str) -> Result<Value, String> {
        Err(format!("pods have no version {to}"))
    }
}

/// Managers apply and update in turn. Ownership must survive being stored, and force must overcome every conflict.
pub fn apply(input: &[u8]) {
    let (mut dice, mut live, mut owners) = (Dice(input), None, Owners::default());
    for _ in 0..5 {
        let (manager, step, mut sent) =
            (["a", "b", "kubectl"][dice.below(3)], dice.below(3), dice.object(pod(), false));
        let identity = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "managedFields": null}});
        json_patch::merge(&mut sent, &identity);
        let (now, scope) = (Time(Default::default()), Scope::all_but(&["status"]));
        let write = Write { manager, api_version: "v1", subresource: "", scope, now, versions: &Pods };
        let try_apply =
            |force| write.apply(owners.clone(), live.as_ref(), &sent, force).now_or_never().expect("nothing waits");
        let (object, new) = if step == 0 {
            let (Some(object), mut new) = (stored(sent.clone()), owners.clone()) else { continue };
            write.update(&mut new, live.as_ref(), &object).now_or_never().expect("nothing waits").expect("one version");
            (object, new)
        } else {
            match try_apply(step == 2) {
                Err(coracle_model::ownership::ApplyError::Conflicts(why)) => {
                    try_apply(true).unwrap_or_else(|_| panic!("{why}"))
                }
                Err(_) => continue,
                Ok(applied) => applied,
            }
        };
        let Some(object) = stored(object) else { continue };
        let entries = new.into_entries();
        owners = Owners::stored(entries.as_deref().unwrap_or_default());
        assert_eq!(owners.clone().into_entries(), entries);
        live = Some(object);
    }
}
