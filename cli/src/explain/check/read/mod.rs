//! From files to the objects in them, read as kubectl reads them, with the line of every field.

pub mod files;
mod json;
mod node;
mod scalar;
#[cfg(test)]
mod tests;
mod yaml;

use coracle_model::codec::MAX_DEPTH;

use self::node::Allowance;
pub use self::node::Node;

/// Why a document could not be read.
#[derive(Debug, PartialEq)]
pub struct Broken {
    pub line: usize,
    pub why: String,
}

impl Broken {
    fn new(line: usize, why: impl Into<String>) -> Self {
        Self { line, why: why.into() }
    }

    fn too_deep(line: usize) -> Self {
        Self::new(line, format!("lists and maps are nested more than {MAX_DEPTH} levels deep"))
    }
}

/// The documents of a file, without the empty ones. A broken one does not hide those after it.
pub fn documents(bytes: &[u8]) -> Vec<Result<Node, Broken>> {
    // A byte-order mark decides, and without one it is UTF-8.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let is_whole = |documents: &Vec<Result<Node, Broken>>| documents.iter().all(Result::is_ok);
    let mut documents = match text.trim_start().starts_with('{').then(|| json::documents(&text)) {
        None => yaml::documents(&text),
        Some(json) if is_whole(&json) => json,
        // YAML can open with a brace too.
        Some(json) => {
            let yaml = yaml::documents(&text);
            if is_whole(&yaml) || text.contains("\n---") { yaml } else { json }
        }
    };
    documents.retain(|document| !document.as_ref().is_ok_and(Node::is_null));
    documents
}
