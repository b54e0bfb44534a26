//! From a file's bytes to the pod that the node runs.

use anyhow::{Context, Result, bail, ensure};
use coracle_api::{MIRROR_ANNOTATION, ObjectExt, SOURCE_ANNOTATION, taint};
use coracle_model::codec::{self, DecodeError, Decoded, Format, StrictError};
use coracle_model::pod::{defaults, qos, references, validate_new};
use coracle_model::schema;
use coracle_model::validation::{self, metadata, syntax};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, PodStatus, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::image::Digest;

const HASH_ANNOTATION: &str = "kubernetes.io/config.hash";
const SEEN_ANNOTATION: &str = "kubernetes.io/config.seen";
const UID_DIGITS: usize = 32;

#[derive(Debug)]
pub struct Manifest {
    pub pod: Pod,
    /// The unknown and repeated fields.
    pub ignored: Vec<StrictError>,
}

/// The apiserver's UIDs have dashes, so a pod's leftovers show where it came from.
pub fn is_static_uid(uid: &str) -> bool {
    uid.len() == UID_DIGITS && uid.bytes().all(|digit| digit.is_ascii_hexdigit())
}

pub fn parse(bytes: &[u8], file_name: &str, node: &str, now: Timestamp) -> Result<Manifest> {
    let Decoded { value, strict_errors } = decode(bytes)?;
    let mut pod: Pod = serde_json::from_value(value)?;
    ensure!(!pod.name().is_empty(), "invalid pod: metadata.name: Required value");
    // The rest is the apiserver's, left over in a manifest that `kubectl get` printed.
    let ObjectMeta { name, namespace, labels, annotations, .. } = pod.metadata;
    (pod.metadata, pod.status) = (ObjectMeta { name, namespace, labels, annotations, ..ObjectMeta::default() }, None);

    let uid = Digest::of(&serde_json::to_vec(&(node, file_name, &pod))?).hex().chars().take(UID_DIGITS).collect();
    complete(&mut pod, uid, node, now);
    let errors = validation::collect(|at| {
        metadata::validate(&pod.metadata, true, syntax::dns_subdomain, at.child("metadata"));
        validate_new(&pod, at);
    });
    ensure!(errors.is_empty(), "invalid pod: {}", validation::summary(&errors));
    if let Some(resource) = pod.spec.as_ref().and_then(references::first) {
        bail!("static pods may not reference {resource}");
    }
    Ok(Manifest { pod, ignored: strict_errors })
}

fn decode(bytes: &[u8]) -> Result<Decoded> {
    let text = text_of(bytes)?;
    ensure!(!text.trim().is_empty(), "the file is empty");
    let decoded = match codec::decode(
        text.as_bytes(),
        Format::Yaml,
        schema::find("v1", "Pod").context("Pod is unknown")?,
    ) {
        Err(DecodeError::WrongType { found, place, .. }) if place == "value" => {
            bail!(
                "the file reads as one {found}, not as fields; look for a // comment or a no-break space near its top"
            )
        }
        outcome => outcome?,
    };
    let [version, kind] = ["apiVersion", "kind"].map(|field| decoded.value.get(field).and_then(Value::as_str));
    let (version, kind) = (version.unwrap_or_default(), kind.unwrap_or_default());
    ensure!(
        (version, kind) == ("v1", "Pod"),
        "expected apiVersion \"v1\" and kind \"Pod\", not {version:?} and {kind:?}"
    );
    Ok(decoded)
}

/// YAML is UTF-8, or the UTF-16 that its byte order mark announces.
fn text_of(bytes: &[u8]) -> Result<String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks();
        let text = String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>());
        text.ok().filter(|_| odd.is_empty()).context("the file begins as UTF-16 but is not")
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => Ok(str::from_utf8(rest).context("the file is not UTF-8")?.to_owned()),
    }
}

/// Does what the apiserver and the scheduler do for any other pod.
fn complete(pod: &mut Pod, uid: String, node: &str, now: Timestamp) {
    defaults::pod(pod);
    pod.metadata.name = Some(format!("{}-{node}", pod.name()));
    pod.metadata.namespace.get_or_insert_with(|| "default".into());
    let annotations = pod.metadata.annotations.get_or_insert_default();
    annotations.remove(MIRROR_ANNOTATION);
    let own =
        [(SOURCE_ANNOTATION, "file".into()), (HASH_ANNOTATION, uid.clone()), (SEEN_ANNOTATION, format!("{now:.9}"))];
    annotations.extend(own.map(|(key, value)| (key.to_owned(), value)));
    pod.metadata.uid = Some(uid);

    let spec = pod.spec.get_or_insert_default();
    spec.node_name = Some(node.to_owned());
    // No controller could move it, so no taint evicts it.
    let stays =
        Toleration { operator: Some("Exists".into()), effect: Some(taint::NO_EXECUTE.into()), ..Toleration::default() };
    let tolerations = spec.tolerations.get_or_insert_default();
    tolerations.retain(|other| Toleration { toleration_seconds: None, ..other.clone() } != stays);
    tolerations.push(stays);
    let (phase, qos_class) = (Some("Pending".into()), Some(qos::class(spec).into()));
    pod.status = Some(PodStatus { phase, qos_class, ..PodStatus::default() });
}
