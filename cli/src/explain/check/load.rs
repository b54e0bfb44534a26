//! Takes the objects out of files, and reports what holds none.

use std::rc::Rc;

use coracle_apiserver::offline::MAX_BODY_BYTES;
use serde_json::Value;

use super::finding::Severity::{Error, Warning};
use super::finding::{Finding, Rule};
use super::manifest::Manifest;
use super::read::{self, Node};

pub const UNREADABLE: Rule = Rule {
    id: "unreadable",
    severity: Error,
    consequence: "kubectl cannot apply it, and it was not checked.",
    fix: "Correct the file. If it is a template, check what it renders: helm template . | coracle check -f -",
};
pub const NOT_AN_OBJECT: Rule = Rule {
    id: "not-an-object",
    severity: Error,
    consequence: "kubectl cannot tell what it is and refuses it. It was not checked.",
    fix: "Give it an apiVersion and a kind. If it is no manifest, leave it out of what you apply.",
};
pub const DUPLICATE_KEY: Rule = Rule {
    id: "duplicate-key",
    severity: Warning,
    consequence: "Only the last value counts, and kubectl apply drops the other without a word.",
    fix: "Keep one of the two, or join them. Is a - or a --- missing? A << goes before the keys that override it.",
};

/// More than this from one file, and it is not a manifest with some mistakes.
const MOST_COMPLAINTS: usize = 100;

/// What has been read so far.
#[derive(Default)]
pub struct Loaded {
    /// Each has a kind, an apiVersion and what was written.
    pub manifests: Vec<Manifest>,
    pub findings: Vec<Finding>,
}

impl Loaded {
    /// `is_named` tells a file that was asked for from one that was found in a folder.
    pub fn add(&mut self, name: &str, is_named: bool, contents: std::io::Result<Vec<u8>>) {
        let file = Rc::new(Manifest { file: Some(name.into()), ..Manifest::default() });
        let bytes = match contents {
            Ok(bytes) => bytes,
            Err(error) => return self.findings.push(UNREADABLE.at(file.place(""), error.to_string())),
        };
        let mut complaints = Vec::new();
        for document in read::documents(&bytes) {
            let outcomes = match document {
                Ok(document) => objects(&file, is_named, &document),
                Err(broken) => vec![Err(Box::new(UNREADABLE.at(file.place(""), broken.why).on_line(broken.line)))],
            };
            for outcome in outcomes {
                match outcome {
                    Ok(manifest) => self.manifests.push(manifest),
                    Err(finding) if complaints.len() < MOST_COMPLAINTS => complaints.push(*finding),
                    Err(_) => {}
                }
            }
        }
        self.findings.extend(complaints);
    }
}

/// To kubectl, whatever has a kind and `items` is a list.
fn objects(file: &Rc<Manifest>, is_named: bool, document: &Node) -> Vec<Result<Manifest, Box<Finding>>> {
    let (api_version, kind) = (document.text("apiVersion"), document.text("kind"));
    match document.at("items").filter(|items| !kind.is_empty() && (items.is_null() || items.as_list().is_some())) {
        None => vec![object(file, is_named, document, ("", ""))],
        Some(items) => {
            let implied = (api_version, kind.strip_suffix("List").unwrap_or(kind));
            items.as_list().unwrap_or_default().iter().map(|item| object(file, true, item, implied)).collect()
        }
    }
}

/// `implied` is the type of an item that states none, in a list such as a PodList.
fn object(file: &Rc<Manifest>, is_named: bool, node: &Node, implied: (&str, &str)) -> Result<Manifest, Box<Finding>> {
    let complain = |rule: &'static Rule, why: &str| rule.at(file.place(""), why).on_line(node.line);
    let stated = (node.text("apiVersion"), node.text("kind"));
    let (api_version, kind) = if stated == ("", "") && !implied.1.is_empty() { implied } else { stated };
    let lack = match (api_version, kind) {
        _ if node.as_list().is_some() => "it is a list, where an object belongs",
        _ if node.as_map().is_none() => "it is a single value, where an object belongs",
        ("", "") => "it has neither apiVersion nor kind",
        ("", _) => "it has no apiVersion",
        (_, "") => "it has no kind",
        _ if node.bytes() > MAX_BODY_BYTES => {
            let why = format!("the object is larger than the {} MiB that an apiserver takes", MAX_BODY_BYTES >> 20);
            return Err(complain(&UNREADABLE, &why).into());
        }
        _ => {
            let mut value = node.to_value();
            (value["apiVersion"], value["kind"]) = (Value::from(api_version), Value::from(kind));
            return Ok(Manifest { file: file.file.clone(), written: Some(node.clone()), ..Manifest::of(&value) });
        }
    };
    // Folders hold other things too: a chart's values, a package.json.
    let is_stranger = !is_named && node.at("metadata").is_none() && kind.is_empty();
    Err(complain(&NOT_AN_OBJECT, lack).only_note_if(is_stranger).into())
}

pub fn duplicate_keys(manifest: &Rc<Manifest>) -> Vec<Finding> {
    let mut repeats: Vec<_> = manifest.written.iter().flat_map(Node::repeats).collect();
    // An alias repeats the mistakes of its anchor.
    repeats.sort_by_key(|repeat| (repeat.kept_line, &repeat.key));
    repeats.dedup_by_key(|repeat| (repeat.kept_line, &repeat.key));
    let findings = repeats.into_iter().take(MOST_COMPLAINTS).map(|repeat| {
        let message = format!("this overrides the {:?} of line {}", repeat.key, repeat.lost_line);
        DUPLICATE_KEY.at(manifest.place(""), message).on_line(repeat.kept_line)
    });
    findings.collect()
}
