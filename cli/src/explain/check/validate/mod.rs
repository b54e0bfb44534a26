//! Puts each object through the apiserver's own decoding, defaults and validation, and says where it fails.

mod fields;
#[cfg(test)]
mod tests;
pub mod versions;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use coracle_apiserver::offline::{Kinds, Served};
use serde_json::Value;

use super::finding::Severity::{Error, Warning};
use super::finding::{Finding, Rule};
use super::load;
use super::manifest::{Manifest, Object};
use super::read::Node;
use super::read::files::for_people;
use super::workload::is_made_by_workload;

pub const UNKNOWN_FIELD: Rule = Rule {
    id: "unknown-field",
    severity: Error,
    consequence: "kubectl apply is refused. A client that is less strict drops the field, and it has no effect.",
    fix: "Correct its spelling or its indentation, or remove it. `kubectl explain KIND.FIELD` lists the fields.",
};
pub const WRONG_TYPE: Rule = Rule {
    id: "wrong-type",
    severity: Error,
    consequence: "The apiserver cannot decode the object and refuses it. The rest of it was not checked.",
    fix: "Write the value in the form that the field takes. Text such as 8080, yes or 1.10 needs quotes.",
};
pub const INVALID: Rule = Rule {
    id: "invalid",
    severity: Error,
    consequence: "The apiserver refuses the object.",
    fix: "Correct the field. `kubectl explain KIND.FIELD` says what it takes.",
};
pub const API_WARNING: Rule = Rule {
    id: "api-warning",
    severity: Warning,
    consequence: "The apiserver accepts it with this warning: it is deprecated, or unlikely to do what was meant.",
    fix: "Change it as the warning says.",
};
pub const NODE_PORT_OUT_OF_RANGE: Rule = Rule {
    id: "node-port-out-of-range",
    severity: Warning,
    consequence: "A cluster refuses it, unless its range of node ports has been changed.",
    fix: "Choose one from 30000 to 32767, or leave nodePort out to be given one.",
};
pub const DUPLICATE_OBJECT: Rule = Rule {
    id: "duplicate-object",
    severity: Warning,
    consequence: "Applied together, the later one replaces the earlier. Other objects were matched with the last only.",
    fix: "Rename one of them. If they are alternatives, check them apart.",
};

const USUAL_NODE_PORTS: RangeInclusive<i64> = 30000..=32767;

/// The objects that could be decoded, valid or not. Those that name no namespace are put in `namespace`.
pub fn all(kinds: &mut Kinds, manifests: Vec<Manifest>, namespace: &str, findings: &mut Vec<Finding>) -> Vec<Object> {
    // A definition serves the objects of every file, and of those before it too.
    let (definitions, others): (Vec<_>, Vec<_>) =
        manifests.into_iter().partition(|it| it.is("apiextensions.k8s.io", "CustomResourceDefinition"));
    let (mut objects, mut seen) = (Vec::new(), HashMap::new());
    for mut manifest in definitions.into_iter().chain(others) {
        let served = kinds.find(&manifest.api_version, &manifest.kind);
        match served.map(Served::is_namespaced) {
            Some(true) if manifest.namespace.is_empty() => namespace.clone_into(&mut manifest.namespace),
            Some(false) => manifest.namespace.clear(),
            _ => {}
        }
        let manifest = Rc::new(manifest);
        findings.extend(load::duplicate_keys(&manifest));
        findings.extend(super::rules::unknown_ids(&manifest));
        let Some(served) = served else {
            findings.push(versions::unserved(kinds, &manifest));
            continue;
        };
        if let Some(earlier) = manifest.identity().and_then(|identity| seen.insert(identity, manifest.clone())) {
            findings.push(duplicate(&manifest, &earlier));
        }
        let Some((value, is_valid)) = judge(served, &manifest, findings) else { continue };
        if !manifest.is("apiextensions.k8s.io", "CustomResourceDefinition") {
            objects.push(Object { manifest, value });
        } else if is_valid && let Err(error) = kinds.define(value) {
            findings.push(INVALID.at(manifest.place("spec"), error.to_string()));
        }
    }
    objects
}

fn duplicate(manifest: &Rc<Manifest>, earlier: &Manifest) -> Finding {
    let (file, line) =
        (for_people(earlier.file.as_deref().unwrap_or_default()), earlier.line_of("metadata.name").unwrap_or(1));
    DUPLICATE_OBJECT.at(manifest.place("metadata.name"), format!("it is also at {file}:{line}"))
}

/// The object with its defaults, and whether it is valid.
fn judge(served: &Served, manifest: &Rc<Manifest>, findings: &mut Vec<Finding>) -> Option<(Value, bool)> {
    let node = manifest.written.as_ref()?;
    let mut written = node.to_value();
    (written["apiVersion"], written["kind"]) = (manifest.api_version.as_str().into(), manifest.kind.as_str().into());
    let judgement = match served.judge(written, &manifest.namespace) {
        Ok(judgement) => judgement,
        Err(error) => {
            let mut faults = fields::undecodable(node, served.schema());
            if faults.is_empty() {
                faults.push((String::new(), error.to_string()));
            }
            findings.extend(faults.into_iter().map(|(field, why)| WRONG_TYPE.at(manifest.place(field), why)));
            return None;
        }
    };
    // In the output of `kubectl get`, these have what admission added, and nobody will apply them.
    if is_made_by_workload(&judgement.object) && manifest.wrote("metadata.uid") {
        return Some((judgement.object, true));
    }
    if manifest.is("", "Service") {
        findings.extend(node_ports(manifest, &judgement.object));
    }
    for field in &judgement.unknown_fields {
        let message = format!("there is no field {field}{}", fields::hint(field, served.schema()));
        findings.push(UNKNOWN_FIELD.at(manifest.place(field), message));
    }
    for error in &judgement.errors {
        findings.push(INVALID.at(manifest.place(as_written(node, &error.field)), error.to_string()));
    }
    for warning in &judgement.warnings {
        let field = warning.split([':', ' ']).next().filter(|field| node.at(field).is_some() || field.contains('.'));
        findings.push(API_WARNING.at(manifest.place(field.unwrap_or_default()), warning));
    }
    Some((judgement.object, judgement.errors.is_empty()))
}

fn node_ports(manifest: &Rc<Manifest>, service: &Value) -> Vec<Finding> {
    let ports = service["spec"]["ports"].as_array().into_iter().flatten().enumerate();
    let numbers = ports.filter_map(|(index, port)| Some((index, port["nodePort"].as_i64()?)));
    let findings = numbers.filter(|(_, number)| !USUAL_NODE_PORTS.contains(number)).map(|(index, number)| {
        NODE_PORT_OUT_OF_RANGE
            .at(manifest.place(format!("spec.ports[{index}].nodePort")), format!("nodePort is {number}"))
    });
    findings.collect()
}

/// Like upstream's, errors in a definition name its schema as if it were not inside a version.
fn as_written(node: &Node, field: &str) -> String {
    match field.strip_prefix("spec.validation.") {
        Some(rest) if node.at("spec.validation").is_none() => format!("spec.versions[0].schema.{rest}"),
        _ => field.to_owned(),
    }
}
