//! A document as it was written: its values, and the line that each is on.

use std::collections::BTreeMap;
use std::rc::Rc;

use coracle_model::codec::MAX_DEPTH;
use serde_json::Value;

use super::Broken;

/// What one file may hold once its aliases are expanded.
const MOST_VALUES: usize = 2_000_000;
const MOST_BYTES: usize = 64 << 20;
const MOST_DOCUMENTS: usize = 100_000;
/// A longer key is found only at the end of a path, so that following one takes no longer than reading it.
const LONGEST_INNER_KEY: usize = 512;

/// Cheap to clone, so that an alias costs nothing until its document is known to be within the limits.
#[derive(Clone, Debug)]
pub struct Node {
    /// For a field, that of its name.
    pub line: usize,
    size: Size,
    body: Rc<Body>,
}

#[derive(Debug)]
enum Body {
    Scalar(Value),
    List(Vec<Node>),
    Map(Fields),
}

#[derive(Clone, Copy, Debug, Default)]
struct Size {
    values: usize,
    /// No more than it takes as JSON.
    bytes: usize,
    depth: usize,
}

impl Size {
    fn around<'a>(children: impl Iterator<Item = (usize, &'a Node)>) -> Self {
        children.fold(Self { values: 1, bytes: 1, depth: 1 }, |sum, (key, Node { size, .. })| Self {
            values: sum.values + size.values,
            bytes: sum.bytes + key + size.bytes + 1,
            depth: sum.depth.max(size.depth + 1),
        })
    }
}

#[derive(Debug, Default)]
pub struct Fields {
    entries: BTreeMap<String, Node>,
    repeats: Vec<Repeat>,
}

/// A key that was written twice.
#[derive(Debug)]
pub struct Repeat {
    pub key: String,
    pub lost_line: usize,
    pub kept_line: usize,
}

impl Fields {
    /// The last one wins.
    pub fn set(&mut self, key: String, value: Node) -> Option<Node> {
        self.entries.insert(key, value)
    }

    pub fn note(&mut self, repeat: Repeat) {
        self.repeats.push(repeat);
    }
}

/// How much of a file's limits has been used.
#[derive(Default)]
pub struct Allowance {
    values: usize,
    bytes: usize,
    documents: usize,
}

impl Allowance {
    pub fn begin_document(&mut self, line: usize) -> Result<(), Broken> {
        self.documents += 1;
        if self.is_spent() {
            return Err(Broken::new(line, format!("the file holds more than {MOST_DOCUMENTS} documents")));
        }
        Ok(())
    }

    /// Counts a scalar or an alias.
    pub fn admit(&mut self, node: Node, depth: usize) -> Result<Node, Broken> {
        self.spend(node.line, Size { depth: depth + node.size.depth, ..node.size }).map(|()| node)
    }

    /// Counts a list or a map that opens inside `depth` others.
    pub fn open(&mut self, line: usize, depth: usize) -> Result<(), Broken> {
        self.spend(line, Size { values: 1, bytes: 1, depth: depth + 1 })
    }

    fn spend(&mut self, line: usize, size: Size) -> Result<(), Broken> {
        self.values += size.values;
        self.bytes += size.bytes;
        if self.is_spent() {
            let limits = format!("{MOST_VALUES} values or {} MiB", MOST_BYTES >> 20);
            return Err(Broken::new(line, format!("with its aliases expanded, the file holds more than {limits}")));
        }
        if size.depth > MAX_DEPTH {
            return Err(Broken::too_deep(line));
        }
        Ok(())
    }

    pub fn is_spent(&self) -> bool {
        self.values > MOST_VALUES || self.bytes > MOST_BYTES || self.documents > MOST_DOCUMENTS
    }
}

impl Node {
    pub fn scalar(line: usize, value: Value) -> Self {
        let size = Size { values: 1, bytes: value.as_str().map_or(1, str::len), depth: 0 };
        Self { line, size, body: Rc::new(Body::Scalar(value)) }
    }

    pub fn list(line: usize, items: Vec<Self>) -> Self {
        Self { line, size: Size::around(items.iter().map(|item| (0, item))), body: Rc::new(Body::List(items)) }
    }

    pub fn map(line: usize, fields: Fields) -> Self {
        let mut size = Size::around(fields.entries.iter().map(|(key, value)| (key.len(), value)));
        // They are visited again for each alias of the map.
        size.values += fields.repeats.len();
        Self { line, size, body: Rc::new(Body::Map(fields)) }
    }

    pub fn on_line(self, line: usize) -> Self {
        Self { line, ..self }
    }

    /// A lower bound on its length as JSON.
    pub fn bytes(&self) -> usize {
        self.size.bytes
    }

    pub fn as_scalar(&self) -> Option<&Value> {
        if let Body::Scalar(value) = &*self.body { Some(value) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Self]> {
        if let Body::List(items) = &*self.body { Some(items) } else { None }
    }

    pub fn as_map(&self) -> Option<&BTreeMap<String, Self>> {
        if let Body::Map(fields) = &*self.body { Some(&fields.entries) } else { None }
    }

    pub fn is_null(&self) -> bool {
        self.as_scalar().is_some_and(Value::is_null)
    }

    pub fn to_value(&self) -> Value {
        match &*self.body {
            Body::Scalar(value) => value.clone(),
            Body::List(items) => items.iter().map(Self::to_value).collect(),
            Body::Map(fields) => fields.entries.iter().map(|(key, value)| (key.clone(), value.to_value())).collect(),
        }
    }

    pub fn repeats(&self) -> Vec<&Repeat> {
        match &*self.body {
            Body::Scalar(_) => Vec::new(),
            Body::List(items) => items.iter().flat_map(Self::repeats).collect(),
            Body::Map(fields) => fields.repeats.iter().chain(fields.entries.values().flat_map(Self::repeats)).collect(),
        }
    }

    /// What is at a path such as `spec.containers[0].resources.limits[cpu]`.
    pub fn at(&self, path: &str) -> Option<&Self> {
        let (node, rest) = self.follow(path);
        rest.is_empty().then_some(node)
    }

    /// The text at a path, or else none.
    pub fn text(&self, path: &str) -> &str {
        self.at(path).and_then(Self::as_scalar).and_then(Value::as_str).unwrap_or_default()
    }

    /// The line of a field, or of its nearest parent that was written.
    pub fn line_of(&self, path: &str) -> usize {
        self.follow(path).0.line
    }

    /// As far as the path leads, and what is left of it.
    fn follow<'p>(&self, mut path: &'p str) -> (&Self, &'p str) {
        let mut node = self;
        while let Some((child, rest)) = node.step(path) {
            (node, path) = (child, rest);
        }
        (node, path)
    }

    fn step<'p>(&self, path: &'p str) -> Option<(&Self, &'p str)> {
        let path = Some(path.strip_prefix('.').unwrap_or(path)).filter(|path| !path.is_empty())?;
        let bracketed = path.strip_prefix('[').and_then(|inner| inner.split_once(']'));
        match (&*self.body, bracketed) {
            (Body::List(items), Some((index, rest))) => Some((items.get(index.parse::<usize>().ok()?)?, rest)),
            (Body::Map(fields), Some((key, rest))) => Some((fields.entries.get(key)?, rest)),
            // A key may have dots of its own, so the longest that fits is taken.
            (Body::Map(fields), None) => {
                let inner = path[..path.floor_char_boundary(LONGEST_INNER_KEY)].rmatch_indices(['.', '[']);
                let ends = [path.len()].into_iter().chain(inner.map(|(end, _)| end));
                ends.map(|end| path.split_at(end)).find_map(|(key, rest)| Some((fields.entries.get(key)?, rest)))
            }
            _ => None,
        }
    }
}
